"""The rule on hosts that are configured unlike their peers."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

from osc_virtcheck.accel import remedies
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import Reads, cloud_rule, given, on_host
from osc_virtcheck.model.base import NotCollected, Unknown
from osc_virtcheck.model.deployment import Setting
from osc_virtcheck.model.fetch import CloudList
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.snapshot import Part

# Hosts that differ in these cannot always take each other's guests.
_OPTIONS = (
    'virt_type',
    'cpu_mode',
    'cpu_models',
    'cpu_model_extra_flags',
    'images_type',
    'use_cow_images',
    'force_raw_images',
)

# By an option's name, the aggregates and the CPU or architecture.
_Peers = dict[tuple[str, object, object], dict[ComputeNode, Probe]]


@cloud_rule(
    'config-drift',
    Reads([CloudList.AGGREGATES], Part.ROOT_TRAITS, probes=True),
)
def config_drift(evidence: Evidence) -> list[Finding]:
    """No host is configured unlike its peers.

    Peers are audited hosts in the same aggregates, of one architecture. They
    are compared in ``virt_type``, ``images_type``, ``use_cow_images`` and
    ``force_raw_images``, and those with one CPU also in ``cpu_mode``,
    ``cpu_models`` and ``cpu_model_extra_flags``. A host is never told to
    give up KVM.

    :warn: Two thirds or more of the peers have one value, and this host has
        another.
    """
    aggregates = given(evidence.snapshot.aggregates)
    peers: _Peers = collections.defaultdict(dict)
    findings: list[Finding] = []
    for verdict in evidence.verdicts.values():
        node, probe = verdict.node, verdict.probe
        config = probe if isinstance(probe, Unknown) else probe.config
        if isinstance(probe, NotCollected):
            continue
        if isinstance(config, Unknown):
            findings.append(on_host(Finding.unknown(config), verdict))
            continue
        own = frozenset(
            a.uuid for a in aggregates if node.service_host in a.service_hosts
        )
        for name in _OPTIONS:
            # A model or flag that suits one CPU can stop another's service.
            cpu = node.cpu if name.startswith('cpu_') else verdict.architecture
            peers[name, own, cpu][node] = given(probe)
    for (name, _, _), probes in peers.items():
        findings += _outliers(probes, name)
    return or_passed(
        findings, 'No probed host is configured unlike its peers.'
    )


def _outliers(
    probes: Mapping[ComputeNode, Probe], name: str
) -> Iterator[Finding]:
    settings: dict[ComputeNode, Setting[Any]] = {
        n: getattr(p.config, name) for n, p in probes.items()
    }
    values = {
        n: _normalized(s)
        for n, s in settings.items()
        if not isinstance(s.value, Unknown)
    }
    if not values:
        return
    ((usual, count),) = collections.Counter(values.values()).most_common(1)
    if 3 * count < 2 * len(values):
        return
    for node, value in values.items():
        if value not in (usual, 'kvm'):
            yield Finding(
                Severity.WARN,
                f'{remedies.option(settings[node])} is {value or "not set"}, '
                f'but {usual or "not set"} on {count:,} of {len(values):,} '
                'similar hosts.',
                _remedy(probes[node], settings[node], usual),
                node=node,
                topic=name,
            )


def _remedy(probe: Probe, setting: Setting[Any], value: str) -> str:
    change = remedies.unset_option(probe, setting)
    if value:
        change = remedies.set_option(probe, setting, value)
    return remedies.in_order(
        'Unless that is intended, empty the host.',
        change,
        *remedies.restart_after_edit(probe),
    )


def _normalized(setting: Setting[Any]) -> str:
    value = setting.value
    if isinstance(value, tuple):
        # The order of the models counts, and that of the flags does not.
        is_flags = setting.name.endswith('flags')
        return ','.join(sorted(map(str.lower, value)) if is_flags else value)
    return '' if value is None else str(value).lower()
