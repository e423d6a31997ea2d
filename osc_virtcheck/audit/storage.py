"""Rules on where guests' local disks are kept."""

from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.accel import remedies
from osc_virtcheck.audit.finding import (
    Finding,
    Severity,
    not_applicable,
    passed,
    unknown,
)
from osc_virtcheck.audit.rule import Need, Subject, given, probe_rule
from osc_virtcheck.model.base import Fact, Failure, Unknown, known
from osc_virtcheck.model.probe import Probe

_BACKENDS = ('default', 'flat', 'lvm', 'ploop', 'qcow2', 'raw', 'rbd')


def uses_ceph(probe: Fact[Probe]) -> bool:
    config = None if isinstance(probe, Unknown) else known(probe.config)
    return config is not None and config.images_type.value == 'rbd'


@probe_rule('disk-backend')
def disk_backend(host: Subject) -> Iterator[Finding]:
    """``[libvirt] images_type`` works with the other disk options.

    Servers that boot from a volume are not affected.

    :fail: What nova-compute refuses: an unknown type, or ``rbd`` with
        ``force_raw_images`` off.
    :warn: ``lvm``, with which Nova refuses to resize or cold-migrate.
    """
    probe, config = host.probe, host.config
    backend = host.value(config.images_type)
    if backend not in _BACKENDS:
        yield Finding(
            Severity.FAIL,
            f"images_type is '{backend}', which nova-compute refuses.",
            # With another type, Nova would not find the disks of its guests.
            remedies.edit(
                probe,
                config.images_type,
                "Set images_type to the type that this host's disks have",
            ),
        )
    elif backend == 'rbd' and not host.value(config.force_raw_images):
        yield Finding(
            Severity.FAIL,
            'images_type is rbd with force_raw_images off, which '
            'nova-compute refuses.',
            remedies.set_option(probe, config.force_raw_images, 'true'),
        )
    elif backend == 'lvm':
        yield Finding(
            Severity.WARN,
            'images_type is lvm, so servers with local disks cannot be '
            'resized or cold-migrated.',
            'Boot from volumes, or empty the host and change images_type.',
        )
    else:
        if backend == 'default':
            is_cow = host.value(config.use_cow_images)
            backend = 'qcow2' if is_cow else 'flat'
        yield passed(f'Local disks are {backend}.')


@probe_rule('image-format', Need.CEPH_IMAGES)
def image_format(host: Subject) -> Iterator[Finding]:
    """The images of a host that keeps disks in Ceph are raw.

    Ceph clones a raw image at once. Any other is downloaded, converted and
    imported for each build. The guest then runs no slower. The rule looks
    at the images of the host's present servers, bar those that are deleted
    or hidden from the login.

    :fail: One is not raw, and ``never_download_image_if_on_rbd`` is on.
    :warn: One is not raw.
    """
    config, evidence = host.config, host.evidence
    if given(config.images_type.value) != 'rbd':
        yield not_applicable('Its disks are not in Ceph.')
        return
    by_host = given(evidence.ceph_servers)
    servers = by_host.get(host.verdict.host.service_host, ())
    formats = {
        server.image_id: evidence.disk_formats[server.image_id]
        for server in servers
        if server.image_id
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
        yield unknown(failures[0].reason)
    elif others:
        return
    elif unseen := sum(isinstance(f, Unknown) for f in formats.values()):
        # Most are deleted, and a deleted image slows no further build.
        images = wording.count(unseen, 'image')
        yield not_applicable(
            f'Glance does not show {images}; the rest are raw.'
        )
    else:
        yield passed('None of its servers has an image to convert.')
