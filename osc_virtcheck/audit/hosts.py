"""Rules on whether a host can take servers."""

import collections
import shlex
from collections.abc import Iterator, Sequence

from osc_virtcheck import wording
from osc_virtcheck.audit.allocation_rule import on, or_passed
from osc_virtcheck.audit.finding import Finding, Severity, unknown
from osc_virtcheck.audit.rule import Evidence, Need, cloud_rule
from osc_virtcheck.capacity import capacity
from osc_virtcheck.model import inventories
from osc_virtcheck.model.base import Unknown
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.providers import Provider
from osc_virtcheck.model.reader import NO_PROVIDER

# The options of nova.conf that set the capacity of a class.
_OPTIONS = {
    'VCPU': 'cpu_allocation_ratio and reserved_host_cpus',
    'PCPU': '[compute] cpu_dedicated_set',
    'MEMORY_MB': 'ram_allocation_ratio and reserved_host_memory_mb',
    'DISK_GB': 'disk_allocation_ratio and reserved_host_disk_mb',
}


@cloud_rule('host-down')
def host_down(evidence: Evidence) -> list[Finding]:
    """Each host's nova-compute is up.

    Nova can neither start, stop nor move the servers of a host that is
    down, whether or not they still run. A service with many hypervisors,
    as with Ironic, has one finding.

    :fail: The service is down or forced down, and still enabled.
    :warn: It is disabled too, but may still have servers.
    :info: It is disabled too, and had no servers when it last reported.
    """
    nodes = collections.defaultdict(list)
    for host in evidence.hosts:
        if not host.is_up:
            nodes[host.service_host].append(host)
    return or_passed(map(_down, nodes.values()), 'No host is down.')


def _down(nodes: Sequence[Host]) -> Finding:
    host = nodes[0]
    count = inventories.total(node.server_count for node in nodes)
    text = f'nova-compute on {host.service_host} is down'
    severity = Severity.FAIL
    if not host.is_enabled:
        reason = f' ({host.disabled_reason})' if host.disabled_reason else ''
        text += f' and disabled{reason}'
        severity = Severity.INFO if count == 0 else Severity.WARN
    text += '.'
    if len(nodes) > 1:
        text += f' It serves {wording.count(len(nodes), "hypervisor")}.'
    if count is not None:
        text += f' It last reported {wording.count(count, "server")}.'
    remedy = (
        'Start nova-compute, or read its log. Its guests may still run, so '
        'power the host off before you evacuate any. To see whether it was '
        'forced down: openstack compute service list --long '
        f'--host={shlex.quote(host.service_host)}'
    )
    return Finding(severity, text, remedy, host=host)


@cloud_rule('over-capacity', Need.USAGES)
def over_capacity(evidence: Evidence) -> list[Finding]:
    """No provider has given out more than its capacity.

    That comes of lowering a ratio or raising a reservation under running
    servers. The host takes no new server that needs the class, and
    Placement may refuse the writes that move its servers away.

    :warn: The use of a class exceeds its capacity on one of a host's
        providers or, in an audit of the whole cloud, on a sharing provider.
        A bare-metal node in use is reserved, which is no fault.
    """
    findings: list[Finding] = []
    for host in evidence.hosts:
        tree = evidence.trees[host.id]
        if isinstance(tree, Unknown):
            if tree != NO_PROVIDER:
                findings.append(on(host, unknown(tree.reason)))
            continue
        for provider in tree:
            findings += _excesses(provider, host)
    if isinstance(evidence.pools, Unknown):
        findings.append(unknown(evidence.pools.reason))
    else:
        for provider in evidence.pools:
            if provider.root_uuid not in evidence.trees:
                findings += _excesses(provider, None)
    return or_passed(findings, 'No provider is over capacity.')


def _excesses(provider: Provider, host: Host | None) -> Iterator[Finding]:
    if isinstance(provider.usages, Unknown):
        yield on(host, unknown(provider.usages.reason, provider.uuid))
        return
    for usage in provider.usages:
        name = usage.resource_class
        supply = inventories.Supply(name, usage.capacity, usage.used)
        if not capacity.is_over_capacity(host, supply):
            continue
        is_host = host is not None and provider.is_root
        source = (
            f"{_OPTIONS[name]} in the host's nova.conf"
            if is_host and name in _OPTIONS
            else "the provider's inventory"
        )
        yield Finding(
            Severity.WARN,
            f'{usage.used:,} {name} are allocated'
            f'{"" if is_host else f" on {provider.name}"}, and the capacity '
            f'is {usage.capacity:,}.',
            f'Check {source}. If the capacity is meant, free '
            f'{usage.used - usage.capacity:,} {name} by moving servers away.',
            provider.uuid,
            host=host,
        )
