"""Rules on whether a host can take servers."""

import collections
import shlex
from collections.abc import Iterator, Sequence

from osc_virtcheck import wording
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import Reads, cloud_rule
from osc_virtcheck.capacity import rows
from osc_virtcheck.capacity.provider_tree import Resource, total
from osc_virtcheck.model.base import Unknown, known
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import NO_PROVIDER, Provider
from osc_virtcheck.model.snapshot import Part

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
    down = collections.defaultdict(list)
    for node in evidence.nodes:
        if not node.is_up:
            down[node.service_host].append(node)
    return or_passed(map(_down, down.values()), 'No host is down.')


def _down(down: Sequence[ComputeNode]) -> Finding:
    node = down[0]
    count = total(each.server_count for each in down)
    text = f'nova-compute on {node.service_host} is down'
    severity = Severity.FAIL
    if not node.is_enabled:
        reason = f' ({node.disabled_reason})' if node.disabled_reason else ''
        text += f' and disabled{reason}'
        severity = Severity.INFO if count == 0 else Severity.WARN
    text += '.'
    if len(down) > 1:
        text += f' It serves {wording.count(len(down), "hypervisor")}.'
    if count is not None:
        text += f' It last reported {wording.count(count, "server")}.'
    remedy = (
        'Start nova-compute, or read its log. Its guests may still run, so '
        'power the host off before you evacuate any. To see whether it was '
        'forced down: openstack compute service list --long '
        f'--host={shlex.quote(node.service_host)}'
    )
    return Finding(severity, text, remedy, node=node)


@cloud_rule('over-capacity', Reads(parts=Part.USAGES))
def over_capacity(evidence: Evidence) -> list[Finding]:
    """No provider has given out more than its capacity.

    That happens if a ratio is lowered or a reservation raised while servers
    run. The host takes no new server that needs the class, and
    Placement may refuse the writes that move its servers away.

    :warn: The use of a class exceeds its capacity on one of a host's
        providers or, in an audit of the whole cloud, on a sharing provider.
        A bare-metal node in use is reserved, which is no fault.
    """
    findings: list[Finding] = []
    for node in evidence.nodes:
        tree = evidence.tree(node)
        if isinstance(tree, Unknown):
            if tree != NO_PROVIDER:
                findings.append(Finding.unknown(tree, node=node))
            continue
        for provider in tree:
            findings += _excesses(provider, node)
    sharing = (
        evidence.snapshot.sharing_providers if evidence.is_whole_cloud else ()
    )
    if isinstance(sharing, Unknown):
        findings.append(Finding.unknown(sharing))
    audited = {node.id for node in evidence.nodes}
    for each in known(sharing) or ():
        if each.provider.root_uuid not in audited:
            findings += _excesses(each.provider, None)
    return or_passed(findings, 'No provider is over capacity.')


def _excesses(
    provider: Provider, node: ComputeNode | None
) -> Iterator[Finding]:
    if isinstance(provider.usages, Unknown):
        yield Finding.unknown(provider.usages, provider.uuid, node=node)
        return
    for usage in provider.usages:
        name = usage.resource_class
        resource = Resource(provider, name, usage.capacity, usage.used)
        if not rows.is_over_capacity(node, resource):
            continue
        is_host = node is not None and provider.is_root
        source = (
            f"{_OPTIONS[name]} in the host's nova.conf"
            if is_host and name in _OPTIONS
            else "the provider's inventory"
        )
        yield Finding(
            Severity.WARN,
            f'{"The host" if is_host else provider.name} has '
            f'{wording.resource(usage.used, name)} allocated, but a capacity '
            f'of {wording.amount(usage.capacity, name)}.',
            f'Check {source}. If the capacity is right, move servers away to '
            f'free {wording.resource(-resource.free, name)}.',
            provider.uuid,
            node=node,
            topic=name,
        )
