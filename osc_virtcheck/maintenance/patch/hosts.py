"""What does a host need, before it runs only fixed code?"""

import dataclasses
import datetime
import functools
from collections.abc import Iterator, Sequence

from osc_virtcheck.accel import nesting
from osc_virtcheck.maintenance.patch import findings
from osc_virtcheck.maintenance.patch.findings import Finding
from osc_virtcheck.maintenance.patch.findings import Needs as Needs
from osc_virtcheck.maintenance.patch.fix import Fix
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.base import (
    Fact,
    Failure,
    Listing,
    NotCollected,
    Unknown,
    items,
    known,
)
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.patching import BootTime, Kernels
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.snapshot import Snapshot

# One line gives a reason for several hosts, so none of these says "it".
_NOT_PROBED = NotCollected('no probe was run; ask or save with --probe ssh')
_NOT_QEMU = NotCollected('the hypervisor is not QEMU')
_DOWN = NotCollected('the compute service is down')
_NO_BOOT_TIME = NotCollected(
    'the facts hold no boot time; save them without --refresh, or with --probe'
)


@dataclasses.dataclass(frozen=True)
class HostPatch:
    """A host's verdict, and the facts behind it."""

    node: ComputeNode
    fix: Fix
    probe: Fact[Probe]
    boot_time: Fact[BootTime]

    @property
    def needs(self) -> Needs | None:
        return self._verdict.needs

    @property
    def certainty(self) -> Certainty:
        return self._verdict.certainty

    @property
    def evidence(self) -> str:
        return self._verdict.evidence

    @property
    def doubt(self) -> str:
        """The clause for a host whose ``needs`` is None."""
        return f'cannot tell what it needs: {self.evidence}'

    @functools.cached_property
    def _verdict(self) -> Finding:
        found = [self.without_guests]
        if self.fix.covers_guests:
            found.append(self._guests[0])
        return findings.worst(found)

    @functools.cached_property
    def without_guests(self) -> Finding:
        """What the host would need if it were empty."""
        return findings.worst(list(self._findings()))

    def _findings(self) -> Iterator[Finding]:
        fix = self.fix
        if fix.booted_after:
            yield findings.of_boot(self.boot_time, fix.booted_after)
        if fix.covers_kernel:
            yield findings.of_kernel(self.kernels, fix.kernels)
        if fix.qemus:
            yield findings.of_qemu(self.qemu, fix.qemus)

    @functools.cached_property
    def _guests(self) -> tuple[Finding, int | None]:
        return findings.old_guests(
            self.domains, with_libraries=self.fix.covers_libraries
        )

    @property
    def old_guests(self) -> int | None:
        return self._guests[1]

    @property
    def guests(self) -> int | None:
        if listing := known(self.domains):
            return len(listing.items) + len(listing.errors)
        return self.node.server_count

    @property
    def nested_guests(self) -> int | None:
        probe, listing = known(self.probe), known(self.domains)
        if not (probe and listing) or listing.errors:
            return None
        active = (domain for domain in listing.items if domain.is_active)
        found = [nesting.can_nest(domain, probe) for domain in active]
        return None if None in found else found.count(True)

    @property
    def domains(self) -> Fact[Listing[Domain]]:
        probe = self.probe
        return probe if isinstance(probe, Unknown) else probe.domains

    @property
    def kernels(self) -> Fact[Kernels]:
        probe = self.probe
        return probe if isinstance(probe, Unknown) else probe.kernels

    @property
    def qemu(self) -> Fact[str | None]:
        """The version of the package that is installed."""
        probe = self.probe
        return probe if isinstance(probe, Unknown) else probe.qemu_package

    @property
    def booted_at(self) -> datetime.datetime | None:
        """To within a minute."""
        boot = known(self.boot_time)
        if not (boot and boot.earliest):
            return None
        return boot.earliest + (boot.latest - boot.earliest) / 2

    @property
    def kernel(self) -> str | None:
        kernels = known(self.kernels)
        return kernels.running.release if kernels else None

    @property
    def installed_kernel(self) -> str | None:
        kernels = known(self.kernels)
        newest = findings.newest_installed(kernels) if kernels else None
        return newest.release if newest else None


def read(fetch: Fetch, nodes: Sequence[ComputeNode], fix: Fix) -> None:
    """Ask for what ``judge`` uses."""
    fetch.probes(nodes)
    if after := fix.booted_after:
        unprobed = read_boot_times(fetch, nodes)
        # Nova's record can show that a host is old. Only the host can prove
        # that it has rebooted.
        boots = (known(fetch.snapshot.boot_times.get(n.id)) for n in unprobed)
        unproven = [
            node
            for node, boot in zip(unprobed, boots, strict=True)
            if boot and boot.latest > after
        ]
        fetch.boot_times(unproven, from_hosts=True)
    for node in nodes:
        if known(fetch.snapshot.probes.get(node.id)):
            fetch.probe_parts(node, *_parts(judge(fetch.snapshot, node, fix)))


def read_boot_times(
    fetch: Fetch, nodes: Sequence[ComputeNode]
) -> list[ComputeNode]:
    """Ask Nova about the hosts whose probe does not tell, and return them."""
    unprobed = [n for n in nodes if not _probed_boot_time(fetch.snapshot, n)]
    fetch.boot_times(unprobed)
    return unprobed


def judge(snapshot: Snapshot, node: ComputeNode, fix: Fix) -> HostPatch:
    if not node.is_qemu:
        return HostPatch(node, fix, _NOT_QEMU, _NOT_QEMU)
    missing = _NO_BOOT_TIME if node.is_up else _DOWN
    return HostPatch(
        node,
        fix,
        snapshot.probes.get(node.id, _NOT_PROBED),
        _probed_boot_time(snapshot, node)
        or snapshot.boot_times.get(node.id, missing),
    )


def _probed_boot_time(
    snapshot: Snapshot, node: ComputeNode
) -> BootTime | None:
    probe = known(snapshot.probes.get(node.id))
    return known(probe.boot_time) if probe else None


def _parts(host: HostPatch) -> Iterator[object]:
    """Yield the parts of a probe that this fix depends on."""
    fix = host.fix
    if fix.covers_kernel:
        yield host.kernels
        kernels = known(host.kernels)
        if kernels and host.without_guests.needs is not Needs.NOTHING:
            yield from (kernels.installed, kernels.live_patches)
    if fix.qemus:
        yield host.qemu
    if fix.covers_guests:
        yield host.domains
        yield from (d.replaced_code for d in items(host.domains))
        listing = known(host.domains) or Listing()
        yield from (Failure(error.reason) for error in listing.errors)
