"""How a server can leave its host, whatever room there is elsewhere.

This follows the checks of Nova's API and conductor, and libvirt's refusals.
"""

import dataclasses
import enum
from collections.abc import Iterator, Sequence

from osc_virtcheck import wording
from osc_virtcheck.model.base import Fact, Microversion, Unknown
from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import Server
from osc_virtcheck.scheduler.settings import Settings, is_true

# Nova 31 shares its newest microversion with 32. Neither 30 nor any older
# release can migrate a PCI device live, and none before 33 a TPM.
_NOVA_31 = (2, 97)
_NOVA_33 = (2, 101)

_UNDER_WAY = {
    'MIGRATING': 'it is migrating; plan again when that ends',
    'RESIZE': 'it is being resized or migrated; plan again when that ends',
    'REVERT_RESIZE': 'its resize is being reverted; plan again when that ends',
    'VERIFY_RESIZE': 'confirm or revert its resize or migration first',
}
_FIRST_STEPS = {
    'ERROR': 'it is in ERROR; repair or delete it first',
    'RESCUE': 'unrescue it first',
    'SHELVED': 'offload it, or unshelve it first',
    'SUSPENDED': 'resume it first',
}


class Method(enum.Enum):
    LIVE = 'live'
    COLD = 'cold'
    EVACUATE = 'evacuate'


@dataclasses.dataclass(frozen=True)
class Mobility:
    # None if there is no point in looking for a target.
    method: Method | None
    blocker: str | None = None
    # False if the blocker may pass by itself, or may not be one.
    is_certain: bool = True
    # Whether Nova would take the command as things stand.
    is_ready: bool = True
    not_checked: tuple[str, ...] = ()


def of(
    server: Server,
    node: ComputeNode,
    domain: Domain | None,
    newest: Microversion,
) -> Mobility:
    if node.is_bare_metal:
        return Mobility(None, 'a bare-metal server cannot be moved')
    if server.flavor is None:
        return Mobility(None, 'its flavor is not known', is_certain=False)
    if server.status in _UNDER_WAY:
        awaits_operator = server.status == 'VERIFY_RESIZE'
        return Mobility(None, _UNDER_WAY[server.status], awaits_operator)
    settings = Settings(server.flavor, server.certain_image)
    if not node.is_up:
        return _from_down_host(server, settings)
    if settings.specs.get('accel:device_profile'):
        return Mobility(None, 'Nova cannot migrate its accelerator; shelve it')

    if server.status == 'SHUTOFF':
        mobility = Mobility(Method.COLD)
    elif obstacle := next(_obstacles(settings, domain, newest), None):
        mobility = Mobility(Method.COLD, f'cannot live-migrate: {obstacle}')
    else:
        doubts = tuple(_doubts(settings, domain))
        mobility = Mobility(Method.LIVE, not_checked=doubts)
    return _once_ready(mobility, server)


def with_shares(
    mobility: Mobility, share_ids: Fact[tuple[str, ...]]
) -> Mobility:
    """Nova neither migrates nor evacuates a server that has a share."""
    if isinstance(share_ids, Unknown):
        not_checked = (*mobility.not_checked, 'Manila shares')
        return dataclasses.replace(mobility, not_checked=not_checked)
    if not share_ids:
        return mobility
    step = 'it has a Manila share; stop it and detach the share first'
    return _blocked(mobility, step, is_certain=True, is_ready=False)


def over_capacity(
    mobility: Mobility, classes: Sequence[str], newest: Microversion
) -> Mobility:
    """``classes`` are those that the server holds on a provider over capacity.

    A move writes the source's allocation again, which Placement refuses on
    such a provider before release 14. That came with Nova 32.
    """
    if not (classes and mobility.method) or newest >= _NOVA_33:
        return mobility
    is_certain = newest < _NOVA_31
    step = (
        f'its host is over capacity for {wording.some(classes)}, so Placement '
        f'{"refuses" if is_certain else "before release 14 refuses"} the '
        'move; raise the allocation ratio first'
    )
    return _blocked(
        mobility, step, is_certain=is_certain, is_ready=not is_certain
    )


def _blocked(
    mobility: Mobility, step: str, *, is_certain: bool, is_ready: bool
) -> Mobility:
    """Add a blocker. The server still needs room, so it keeps its method."""
    was_certain = bool(mobility.blocker) and mobility.is_certain
    return dataclasses.replace(
        mobility,
        blocker='; '.join(filter(None, (mobility.blocker, step))),
        is_certain=is_certain or was_certain,
        is_ready=is_ready and mobility.is_ready,
    )


def _from_down_host(server: Server, settings: Settings) -> Mobility:
    down = 'its host is down'
    if any(settings.pair('hw:tpm_version')):
        return Mobility(None, f'{down}, and Nova cannot evacuate a TPM')
    if server.status in ('PAUSED', 'RESCUE', 'SHELVED', 'SUSPENDED'):
        blocker = f'{down}, and Nova does not evacuate from {server.status}'
        return Mobility(Method.EVACUATE, blocker, is_ready=False)
    return Mobility(
        Method.EVACUATE,
        f'{down}; fence it and evacuate, which loses local disks',
    )


def _once_ready(mobility: Mobility, server: Server) -> Mobility:
    step = _FIRST_STEPS.get(server.status)
    if server.status == 'PAUSED' and mobility.method is Method.COLD:
        step = 'unpause it first'
    is_certain = bool(step)
    if not step and (
        server.task_state
        or server.status not in ('ACTIVE', 'PAUSED', 'SHUTOFF')
    ):
        step = f'it is busy ({server.task_state or server.status}); wait'
    if not step:
        return mobility
    return _blocked(mobility, step, is_certain=is_certain, is_ready=False)


def _obstacles(
    settings: Settings, domain: Domain | None, newest: Microversion
) -> Iterator[str]:
    if any(map(is_true, settings.pair('hw:mem_encryption'))):
        yield 'its memory is encrypted'
    if any(settings.pair('hw:tpm_version')) and (
        newest < _NOVA_33
        or settings.specs.get('hw:tpm_secret_security') != 'host'
    ):
        yield 'it has a TPM'
    has_alias = bool(settings.specs.get('pci_passthrough:alias'))
    if has_alias and newest < _NOVA_31:
        yield 'it has a PCI device'
    devices = domain.host_devices if domain else ()
    for kind in sorted({'scsi', 'usb'}.intersection(devices)):
        yield f'it has a {kind.upper()} device of its host'


def _doubts(settings: Settings, domain: Domain | None) -> Iterator[str]:
    """Yield what migrates live only with the right device or settings."""
    devices = domain.host_devices if domain else ()
    if settings.specs.get('pci_passthrough:alias') or 'pci' in devices:
        yield 'PCI live migration'
    if 'mdev' in devices or any(
        key.startswith('resources') and key.endswith(':VGPU') and value != '0'
        for key, value in settings.specs.items()
    ):
        yield 'vGPU live migration'
    if 'interface' in devices:
        yield 'SR-IOV port'
    if domain and domain.cpu and 'invtsc' in domain.cpu.added:
        yield 'TSC frequency'
