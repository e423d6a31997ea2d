"""What keeps a server from moving by one method, whatever the target.

This follows the checks of Nova's API and conductor, and libvirt's refusals.
"""

import dataclasses
import shlex
from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.capacity.storage.record import Backend
from osc_virtcheck.model import releases
from osc_virtcheck.model.base import NOT_ASKED, Unknown, known
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler import unchecked
from osc_virtcheck.scheduler.move import target_filters
from osc_virtcheck.scheduler.move.guests import Guest, Method
from osc_virtcheck.scheduler.numa import pci
from osc_virtcheck.scheduler.request.settings import is_true

_UNDER_WAY = {
    'MIGRATING': 'it is migrating; plan again when that ends',
    'RESIZE': 'it is being resized or migrated; plan again when that ends',
    'REVERT_RESIZE': 'its resize is being reverted; plan again when that ends',
    'VERIFY_RESIZE': 'confirm or revert its resize or migration first',
}
_FIRST_STEPS = {
    'ERROR': 'it is in ERROR; repair or delete it first',
    'PAUSED': 'unpause it first',
    'RESCUE': 'unrescue it first',
    'SHELVED': 'offload it, or unshelve it first',
    'SUSPENDED': 'resume it first',
}
_ACCEPTED_STATUSES = {
    Method.LIVE: ('ACTIVE', 'PAUSED'),
    Method.COLD: ('ACTIVE', 'SHUTOFF'),
    Method.RESIZE: ('ACTIVE', 'SHUTOFF'),
    Method.EVACUATE: ('ACTIVE', 'SHUTOFF', 'ERROR'),
}


@dataclasses.dataclass(frozen=True)
class Obstacle:
    """Why a move must not be started."""

    # What the columns Limited By and Not Checked show.
    name: str
    # A clause, with the next step if there is one.
    text: str
    # False if it may end by itself, or if it is only possible.
    is_certain: bool = True
    # Whether someone can remove it, so a plan still keeps room for the guest.
    needs_room: bool = False


def removable(name: str, text: str, *, is_certain: bool = True) -> Obstacle:
    return Obstacle(name, text, is_certain, needs_room=True)


def how_to_reset(server: Server) -> str:
    """Nova 34 sets ERROR on a guest that runs on after a failed migration."""
    return (
        'if libvirt shows that it runs on its host and no other, run: '
        f'openstack server set --state active {shlex.quote(server.id)}'
    )


def from_state(
    guest: Guest, method: Method, snapshot: Snapshot
) -> Iterator[Obstacle]:
    """Yield what follows from the present state of the server and its host."""
    status, task = guest.server.status, guest.server.task_state
    is_accepted = status in _ACCEPTED_STATUSES[method]
    if status in _UNDER_WAY:
        yield Obstacle('status', _UNDER_WAY[status], status == 'VERIFY_RESIZE')
    elif method is Method.EVACUATE:
        if not is_accepted and status in _FIRST_STEPS:
            yield removable('status', f'Nova does not evacuate from {status}')
    elif not guest.source.node.is_up:
        yield Obstacle('host down', 'its host is down; evacuate it')
    elif status == 'SHUTOFF' and not is_accepted:
        yield Obstacle('status', 'it is stopped; migrate it cold')
    elif status == 'ERROR' and guest.server.is_running:
        advice = how_to_reset(guest.server)
        yield removable('status', f'it is in ERROR; {advice}')
    elif status in _FIRST_STEPS and not is_accepted:
        yield removable('status', _FIRST_STEPS[status])
    elif task or not is_accepted:
        text = f'it is busy ({task or status}); wait'
        yield removable('status', text, is_certain=False)

    # A move writes the source's allocation again.
    moves_it = snapshot.nova_has(releases.MOVES_OVER_CAPACITY)
    if guest.over_capacity and not moves_it:
        refuses = (
            'before release 14 refuses' if moves_it is None else 'refuses'
        )
        classes = wording.some(guest.over_capacity)
        yield removable(
            'over capacity',
            f'its host is over capacity for {classes}, so Placement {refuses} '
            'the move; raise the allocation ratio first',
            is_certain=moves_it is False,
        )


def from_devices(
    guest: Guest, method: Method, snapshot: Snapshot
) -> Iterator[Obstacle]:
    """Yield what follows from the server's disks, devices and networks."""
    if (
        guest.specs.get('accel:device_profile')
        and method is not Method.EVACUATE
    ):
        yield Obstacle(
            'accelerator', 'Nova cannot migrate its accelerator; shelve it'
        )
    yield from _shares(guest, method, snapshot)
    if method is Method.LIVE:
        yield from _live(guest, snapshot)
    elif method is Method.EVACUATE:
        if guest.has_tpm:
            yield Obstacle('TPM', 'Nova cannot evacuate a TPM')
    else:
        yield from _cold(guest, method, snapshot)
    if method in (Method.COLD, Method.EVACUATE):
        yield from _encrypted_volumes(guest, snapshot)
    if isinstance(snapshot.segments, Unknown) and snapshot.may_have_segments:
        yield removable(
            unchecked.ROUTED_NETWORKS,
            'cannot tell whether a routed network ties it to some hosts: '
            + snapshot.segments.reason,
            is_certain=False,
        )


def not_checked(
    guest: Guest, method: Method, snapshot: Snapshot
) -> Iterator[str]:
    """Yield what may make Nova refuse the move, without harm to the guest."""
    server = guest.server
    if snapshot.can_have_shares(server) and isinstance(
        server.share_ids, Unknown
    ):
        yield 'Manila shares'
    if guest.has_tpm is None and method in (Method.LIVE, Method.EVACUATE):
        yield 'TPM'
    if method is Method.LIVE:
        yield from _not_checked_live(guest, snapshot)


def _not_checked_live(guest: Guest, snapshot: Snapshot) -> Iterator[str]:
    domain = guest.domain
    yield from (each.name for each in _encrypted_volumes(guest, snapshot))
    devices = domain.host_devices if domain else ()
    if guest.specs.get(pci.KEY):
        if _has_migratable_aliases(guest, snapshot) is None:
            yield 'PCI live migration'
    elif 'pci' in devices:
        yield 'PCI live migration'
    if guest.has_vgpu:
        yield 'vGPU live migration'
    if 'interface' in devices:
        yield 'SR-IOV port'
    if domain and domain.cpu and 'invtsc' in domain.cpu.added:
        yield 'TSC frequency'
    if _is_on_lvm(guest) and guest.has_local_disk:
        yield 'LVM live migration'


def _live(guest: Guest, snapshot: Snapshot) -> Iterator[Obstacle]:
    specs, image = guest.specs, guest.server.certain_image
    if is_true(specs.get('hw:mem_encryption')) or (
        image and is_true(image.properties.get('hw_mem_encryption'))
    ):
        yield Obstacle('encrypted memory', 'its memory is encrypted')
    if guest.has_tpm and not (
        snapshot.nova_has(releases.TPM_SECRET_SECURITY)
        and specs.get('hw:tpm_secret_security') == 'host'
    ):
        yield Obstacle('TPM', 'it has a TPM')
    if specs.get('hw:pmem'):
        yield Obstacle('persistent memory', 'it has persistent memory')
    if specs.get(pci.KEY):
        if snapshot.nova_has(releases.LIVE_MIGRATES_PCI) is False:
            yield Obstacle('PCI alias', 'it has a PCI device')
        elif _has_migratable_aliases(guest, snapshot) is False:
            yield Obstacle('PCI alias', 'its PCI alias is not live_migratable')
    if guest.has_vgpu and False in (
        snapshot.nova_has(releases.LIVE_MIGRATES_VGPU),
        target_filters.can_migrate_vgpu(guest.source),
    ):
        yield Obstacle(
            'vGPU', 'its vGPU needs Nova 29, libvirt 8.6 and QEMU 8.1 for that'
        )
    devices = guest.domain.host_devices if guest.domain else ()
    for kind in sorted({'scsi', 'usb'}.intersection(devices)):
        yield Obstacle(
            'host device', f'it has a {kind.upper()} device of its host'
        )


def _has_migratable_aliases(guest: Guest, snapshot: Snapshot) -> bool | None:
    """Return None if an alias is not in the scheduler's options."""
    config = snapshot.scheduler_config
    aliases = {a.name: a for a in config.alias} if config else {}
    items = guest.specs[pci.KEY].split(',')
    names = {item.partition(':')[0].strip() for item in items}
    if not all(aliases[n].live_migratable for n in names & aliases.keys()):
        return False
    return names <= aliases.keys() or None


def _cold(
    guest: Guest, method: Method, snapshot: Snapshot
) -> Iterator[Obstacle]:
    if _is_on_lvm(guest) and not guest.server.from_volume:
        yield Obstacle(
            'LVM', 'Nova does not resize or cold-migrate a root disk on LVM'
        )
    # A resize is asked for by the owner, who can read the secrets.
    if method is Method.RESIZE:
        return
    if guest.specs.get('hw:pmem'):
        yield removable(
            'persistent memory',
            'a cold migration empties its persistent memory; ask its owner',
        )
    if guest.has_tpm is None:
        yield removable(
            'TPM',
            'cannot tell whether it has a TPM, as its image is deleted or was '
            'edited; add --probe ssh',
            is_certain=False,
        )
    elif guest.has_tpm and not (
        snapshot.nova_has(releases.OWNS_TPM_SECRETS)
        and guest.specs.get('hw:tpm_secret_security') == 'deployment'
    ):
        yield removable(
            'TPM',
            'only its owner can read the secret of its TPM, so a cold '
            'migration by an admin ends in ERROR; ask its owner to resize it',
        )


def _is_on_lvm(guest: Guest) -> bool:
    return guest.source.tree.storage.backend is Backend.LVM


def _shares(
    guest: Guest, method: Method, snapshot: Snapshot
) -> Iterator[Obstacle]:
    if not known(guest.server.share_ids):
        return
    if method is Method.EVACUATE:
        yield Obstacle('Manila share', 'Nova cannot evacuate a Manila share')
    elif not snapshot.nova_has(releases.COLD_MIGRATES_SHARES):
        yield removable(
            'Manila share',
            'it has a Manila share; stop it and detach the share first',
        )
    elif method is Method.LIVE:
        yield Obstacle('Manila share', 'it has a Manila share')


def _encrypted_volumes(guest: Guest, snapshot: Snapshot) -> Iterator[Obstacle]:
    """The target asks Barbican for the key as the user who starts the move."""
    volumes = [
        snapshot.volumes.get(key, NOT_ASKED) for key in guest.server.volume_ids
    ]
    unread = [each for each in volumes if isinstance(each, Unknown)]
    if any(each.is_encrypted for each in filter(None, map(known, volumes))):
        text = (
            'it has an encrypted volume, so the move ends in ERROR unless '
            "Barbican's policy lets this login read the owner's secret"
        )
    elif unread:
        text = f'cannot tell whether a volume is encrypted: {unread[0].reason}'
    else:
        return
    yield removable('encrypted volume', text, is_certain=False)
