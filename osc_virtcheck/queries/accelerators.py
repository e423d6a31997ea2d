"""Do these hosts and guests run on KVM or on emulation?"""

from collections.abc import Sequence

import msgspec

from osc_virtcheck.accel import (
    accelerator,
    domain_type,
    live_domain,
    observation,
)
from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.accel.domain_type import GuestVerdict
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import NOT_ASKED, Fact, Failure, Gap, known
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.reader import HIDDEN_HOST
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.source import Source
from osc_virtcheck.queries.servers import hosts_of


def of_hosts(source: Source, hosts: Sequence[Host]) -> list[HostVerdict]:
    """Return verdicts, which are observed if the source has probes."""
    verdicts = judge_hosts(source, hosts)
    for verdict in verdicts:
        if probe := known(verdict.probe):
            note_libvirt(source, verdict.host, probe)
    return verdicts


def judge_hosts(source: Source, hosts: Sequence[Host]) -> list[HostVerdict]:
    """Like ``of_hosts``, for a caller that reports libvirt's faults itself."""
    traits = source.traits([host for host in hosts if host.is_qemu])
    probes = source.probes(hosts)
    return [
        observation.observe(
            accelerator.judge(host, traits.get(host.id, NOT_ASKED)),
            probes[host.id],
        )
        for host in hosts
    ]


def note_libvirt(source: Source, host: Host, probe: Probe) -> None:
    """Record what a probe failed to learn from libvirt."""
    domains = known(probe.domains)
    unread = [Failure(gap.reason) for gap in (domains.gaps if domains else ())]
    source.note_probed(host, probe.capabilities, probe.domains, *unread)


def of_servers(
    source: Source, servers: Sequence[Server], *, console_log: bool = False
) -> list[GuestVerdict]:
    hosts = hosts_of(source, servers)
    present = [host for host in hosts.values() if isinstance(host, Host)]
    verdicts = {
        verdict.host.id: verdict
        for verdict in of_hosts(source, selection.sorted_hosts(present))
    }
    if not console_log:
        reason = f'{HIDDEN_HOST.reason}; --console-log can still give a hint'
        source.gaps += [
            Gap(s.label, reason) for s in servers if s.host_is_hidden
        ]

    newest = source.cloud().newest_compute_microversion

    def judge(server: Server) -> GuestVerdict:
        host = hosts[server.id]
        if not isinstance(host, Host):
            return domain_type.judge(server, host, newest)
        inferred = domain_type.judge(server, verdicts[host.id], newest)
        return live_domain.observe(inferred, verdicts[host.id])

    return [
        judge(server)
        for server in with_evidence(
            source, servers, hosts, console_log=console_log
        )
    ]


def with_evidence(
    source: Source,
    servers: Sequence[Server],
    hosts: dict[str, Fact[Host] | None],
    *,
    console_log: bool,
) -> list[Server]:
    """Add the boot images and console hints that can bear on a verdict."""
    asked = [
        server
        for server in servers
        if console_log
        and domain_type.may_ask_console(server, hosts[server.id])
    ]
    # A facts file can hold hints that this run did not ask for.
    found = {
        s.id: msgspec.structs.replace(s, console=NOT_ASKED) for s in servers
    }
    found.update((server.id, server) for server in source.with_consoles(asked))
    with_image = [
        server
        for server in found.values()
        if server.console is not NOT_ASKED
        or (isinstance(host := hosts[server.id], Host) and host.is_qemu)
    ]
    found.update((s.id, s) for s in source.with_boot_images(with_image))
    return list(found.values())
