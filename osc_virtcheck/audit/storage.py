"""Rules on where guests' local disks are kept."""

from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.accel import remedies
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity
from osc_virtcheck.audit.rule import Reads, Subject, given, probe_rule
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import NOT_ASKED, Failure, Unknown, known
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import ServerSelector
from osc_virtcheck.model.servers import HIDDEN_HOST

_BACKENDS = ('default', 'flat', 'lvm', 'ploop', 'qcow2', 'raw', 'rbd')


def _read_images(fetch: Fetch, evidence: Evidence) -> None:
    """Ask for the images of the servers on hosts that keep disks in Ceph."""

    def uses_ceph(node: ComputeNode) -> bool:
        probe = known(evidence.snapshot.probes.get(node.id))
        config = known(probe.config) if probe else None
        return config is not None and config.images_type.value == 'rbd'

    nodes = selection.these(filter(uses_ceph, evidence.nodes))
    if nodes.ids:
        guests = ServerSelector(nodes=nodes)
        fetch.server_facts(fetch.servers(guests), 'boot_details')
        ids = {s.image_id for s in fetch.servers(guests) if not s.from_volume}
        fetch.disk_formats(sorted(filter(None, ids)))


@probe_rule('disk-backend')
def disk_backend(host: Subject) -> Finding:
    """``[libvirt] images_type`` works with the other disk options.

    Servers that boot from a volume are not affected.

    :fail: What nova-compute refuses: an unknown type, or ``rbd`` with
        ``force_raw_images`` off.
    :warn: ``lvm``, with which Nova refuses to resize or cold-migrate.
    """
    probe, config = host.probe, host.config
    backend = host.value(config.images_type)
    if backend not in _BACKENDS:
        return Finding.refused(
            f"images_type is '{backend}'",
            # With another type, Nova would not find the disks of its guests.
            host.edit(
                config.images_type,
                "Set images_type to the type that this host's disks have",
            ),
        )
    if backend == 'rbd' and not host.value(config.force_raw_images):
        return Finding.refused(
            'images_type is rbd with force_raw_images off',
            remedies.set_option(probe, config.force_raw_images, 'true'),
        )
    if backend == 'lvm':
        return Finding(
            Severity.WARN,
            'images_type is lvm, so servers with local disks cannot be '
            'resized or cold-migrated.',
            'Boot from volumes, or empty the host and change images_type.',
        )
    if backend == 'default':
        is_cow = host.value(config.use_cow_images)
        backend = 'qcow2' if is_cow else 'flat'
    return Finding.passed(f'Local disks are {backend}.')


@probe_rule('image-format', Reads(servers=True, more=_read_images))
def image_format(host: Subject) -> Iterator[Finding]:
    """The images of a host that keeps disks in Ceph are raw.

    Ceph clones a raw image at once. Any other is downloaded, converted and
    imported for each build. The guest then runs no slower. The rule looks
    at the images of the host's present servers, except those that are
    deleted or hidden from the login.

    :fail: One is not raw, and ``never_download_image_if_on_rbd`` is on.
    :warn: One is not raw.
    """
    config, snapshot = host.config, host.evidence.snapshot
    if given(config.images_type.value) != 'rbd':
        yield Finding.not_applicable('Its disks are not in Ceph.')
        return
    if errors := given(snapshot.servers).errors:
        given(Failure(f'some servers were not read: {errors[0].reason}'))
    given(HIDDEN_HOST if snapshot.hides_hosts else None)
    formats = {
        server.image_id: snapshot.disk_formats.get(server.image_id, NOT_ASKED)
        for server in snapshot.servers_on(host.verdict.node)
        if server.image_id and not server.from_volume
    }
    others = sorted(
        f'{image_id} ({found.name})'
        for image_id, found in formats.items()
        if not isinstance(found, Unknown) and found.name != 'raw'
    )
    if others:
        is_fatal = host.value(config.never_download_image_if_on_rbd)
        yield Finding(
            Severity.FAIL if is_fatal else Severity.WARN,
            f'Its servers use images that are not raw, so new builds '
            f'{"fail" if is_fatal else "copy instead of cloning"}: '
            f'{wording.some(others)}.',
            "Convert each with 'qemu-img convert -O raw' and upload it again.",
        )
    failures = [each for each in formats.values() if isinstance(each, Failure)]
    if failures:
        yield Finding.unknown(failures[0])
    elif others:
        return
    elif unseen := sum(isinstance(f, Unknown) for f in formats.values()):
        # Most are deleted, and a deleted image slows no further build.
        images = wording.count(unseen, 'image')
        yield Finding.not_applicable(
            f'Glance does not show {images}; the rest are raw.'
        )
    else:
        yield Finding.passed('None of its servers has an image to convert.')
