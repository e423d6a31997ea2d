"""Rules on whether guests can move between hosts."""

import collections
from collections.abc import Iterator

from osc_virtcheck import wording
from osc_virtcheck.accel import remedies
from osc_virtcheck.accel.accelerator import Accelerator, HostVerdict
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import Reads, cloud_rule, given
from osc_virtcheck.cpu import cpu_groups
from osc_virtcheck.model import groups
from osc_virtcheck.model.base import known
from osc_virtcheck.model.fetch import CloudList
from osc_virtcheck.model.snapshot import Part


@cloud_rule('mixed-cpus', Reads([CloudList.SERVICES], Part.ROOT_TRAITS))
def mixed_cpus(evidence: Evidence) -> Iterator[Finding]:
    """The audited hosts of each zone have the same CPU flags.

    By default a guest gets the flags of the host on which it starts, and
    can then migrate live only to a host that has them all. No API shows
    whether a common ``cpu_models`` hides the difference, but a probe does.
    Hosts whose guests are emulated do not count.

    :warn: Hosts of one vendor differ in their flags.
    :info: A zone has several vendors or architectures, between which
        no guest migrates live.
    """
    nodes = [
        verdict.node
        for verdict in evidence.verdicts.values()
        if verdict.node.is_qemu and verdict.accelerator is not Accelerator.TCG
    ]
    zones = []
    if len(nodes) > 1:
        found = groups.by_zone(nodes, given(evidence.snapshot.zones))
        zones = [zone for zone in found if len(zone.nodes) > 1]
    for zone in zones:
        where = f'zone {zone.name}' if zone.name else 'no known zone'
        yield from or_passed(
            _check_zone(evidence, zone, where),
            f'The hosts in {where} give guests one CPU.',
        )
    if not zones:
        yield Finding.not_applicable('No zone has two audited KVM hosts.')


def _check_zone(
    evidence: Evidence, zone: groups.Group, where: str
) -> Iterator[Finding]:
    advice = evidence.advice.in_zone(zone.name)
    families = collections.defaultdict(list)
    for group in cpu_groups.group_hosts(zone.nodes):
        key = group.signature
        family = f'{key.vendor or ""} {key.architecture}'.strip()
        families[family].append(group)

    for family, alike in families.items():
        members = [node for group in alike for node in group.nodes]
        configured = {_custom_cpu(evidence.verdicts[n.id]) for n in members}
        if len(alike) > 1 and (None in configured or len(configured) > 1):
            names = sorted({m for group in alike for m in group.models})
            yield Finding(
                Severity.WARN,
                f'The {len(members):,} {family} hosts in {where} have '
                f'{len(alike):,} sets of CPU flags ({wording.some(names)}), '
                'so some live migrations fail unless they share a custom '
                'model.',
                remedies.in_order(
                    'See which moves work: ' + advice.command('cpu list'),
                    'Find a model for all of them: '
                    + advice.with_probe().command('cpu baseline'),
                ),
                topic=f'{zone.name} {family}' if zone.name else family,
            )
    if len(families) > 1:
        yield Finding(
            Severity.INFO,
            f'The hosts in {where} are {wording.some(families)}, and no '
            'guest migrates live from one kind to another.',
            'Keep spare room in each kind, and give each an aggregate.',
            topic=zone.name,
        )
    if missing := cpu_groups.ungrouped(zone.nodes):
        count = wording.count(len(missing), 'host')
        yield Finding.unknown(
            f'for {count} in {where}, {cpu_groups.NO_CPU_INFO}'
        )


def _custom_cpu(verdict: HostVerdict) -> object:
    """Return the models and flags that a probe saw configured, if any."""
    probe = known(verdict.probe)
    config = known(probe.config) if probe else None
    if config is None or config.cpu_mode.value != 'custom':
        return None
    parts = [
        known(config.cpu_models.value),
        known(config.cpu_model_extra_flags.value),
    ]
    if None in parts:
        return None
    return tuple(frozenset(map(str.lower, part or ())) for part in parts)
