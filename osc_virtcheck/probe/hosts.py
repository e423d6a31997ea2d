"""Probes many hosts at once. A host that fails does not stop the others."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Sequence

from osc_virtcheck.model.base import CannotAnswer, Fact, Failure, NotCollected
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.probe import kubectl, ssh
from osc_virtcheck.probe.address import address_of, without_address
from osc_virtcheck.probe.script.outcome import Unreadable
from osc_virtcheck.probe.script.programs import Programs
from osc_virtcheck.probe.settings import ProbeSettings
from osc_virtcheck.probe.visit import Shell, Visit
from osc_virtcheck.workers import Workers

LOG = logging.getLogger(__name__)

# The hypervisor types that Nova's libvirt driver reports, or once did.
_LIBVIRT_TYPES = frozenset({'qemu', 'lxc', 'parallels', 'xen'})
_NO_LIBVIRT = NotCollected('the hypervisor does not use libvirt')
# For the script, if it runs on this machine, to end its own programs.
_GRACE_S = 0.5


def probe_hosts(
    hosts: Sequence[ComputeNode], settings: ProbeSettings, workers: Workers
) -> dict[str, Fact[Probe]]:
    """Return the probe of each host, by its ID.

    Raises ``CannotAnswer`` for settings that cannot work for any host.
    """
    _check(settings)
    probes: dict[str, Fact[Probe]] = {host.id: _NO_LIBVIRT for host in hosts}
    wanted = [
        host
        for host in hosts
        if (host.hypervisor_type or 'qemu').lower() in _LIBVIRT_TYPES
    ]
    if not wanted:
        return probes
    # Ctrl-C does not reach programs in their own sessions, so end them here.
    with contextlib.closing(Programs(grace_s=_GRACE_S)) as programs:
        try:
            probe_one = _prober(settings, programs)
        except Unreadable as error:
            return probes | {host.id: Failure(str(error)) for host in wanted}
        found = workers.map(
            lambda host: _attempt(probe_one, host), wanted, 'Probing hosts'
        )
    return probes | {h.id: p for h, p in zip(wanted, found, strict=True)}


def probe_local(settings: ProbeSettings) -> Fact[Probe]:
    """Return the probe of this machine, whichever hypervisor it may be."""
    if sys.platform != 'linux':
        return Failure('this machine does not run Linux; use --probe ssh')
    with contextlib.closing(Programs(grace_s=_GRACE_S)) as programs:
        try:
            return Visit(None, settings, programs).through_shell(_local())
        except Unreadable as error:
            return Failure(str(error))


def _check(settings: ProbeSettings) -> None:
    if (
        settings.transport == 'libvirt'
        and '{host}' not in settings.libvirt_uri
    ):
        raise CannotAnswer(
            '--libvirt-uri needs {host} in it, as in qemu+ssh://{host}/system'
        )
    path = settings.ssh_config
    if settings.transport == 'ssh' and path is not None and path != 'none':
        try:
            open(path).close()
        except OSError as error:
            raise CannotAnswer(
                f'Cannot read --ssh-config {path}: {error.strerror}'
            ) from error


def _prober(
    settings: ProbeSettings, programs: Programs
) -> Callable[[ComputeNode], Probe]:
    def visit(host: ComputeNode) -> Visit:
        return Visit(host, settings, programs)

    def by_uri(host: ComputeNode) -> Probe:
        address = address_of(host, settings)
        literal = f'[{address}]' if ':' in address else address
        return visit(host).through_uri(
            settings.libvirt_uri.replace('{host}', literal),
            lambda text: without_address(text, address),
        )

    match settings.transport:
        case 'ssh':
            return lambda h: visit(h).through_shell(ssh.shell(h, settings))
        case 'kubectl':
            cluster = kubectl.Cluster(settings, programs)
            return lambda h: cluster.probe(h, visit(h).through_shell)
        case 'libvirt':
            return by_uri
        case 'local':
            return lambda h: visit(h).through_shell(_local())


def _local() -> Shell:
    return Shell(list, pythons=[sys.executable])


def _attempt(
    probe_one: Callable[[ComputeNode], Probe], host: ComputeNode
) -> Fact[Probe]:
    started = time.monotonic()
    try:
        return probe_one(host)
    except Unreadable as error:
        return Failure(str(error))
    finally:
        LOG.debug('Probed %s in %.2f s', host.id, time.monotonic() - started)
