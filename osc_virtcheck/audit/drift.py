"""The rule on hosts that are configured unlike their peers."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

from osc_virtcheck.accel import remedies
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import cloud_rule, given
from osc_virtcheck.model.base import Unknown, known
from osc_virtcheck.model.deployment import Setting
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.snapshot import Need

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


@cloud_rule('config-drift', Need.ROOT_TRAITS | Need.PROBES | Need.AGGREGATES)
def config_drift(evidence: Evidence) -> list[Finding]:
    """No host is configured unlike its peers.

    Peers are audited hosts in the same aggregates, with the same architecture
    and CPU vendor. Compared are ``virt_type``, ``cpu_mode``, ``cpu_models``,
    ``cpu_model_extra_flags``, ``images_type``, ``use_cow_images`` and
    ``force_raw_images``.

    :warn: Two thirds or more of the peers have one value, and this host has
        another.
    """
    aggregates = given(evidence.snapshot.aggregates)
    peers: dict[object, dict[ComputeNode, Probe]] = collections.defaultdict(
        dict
    )
    for verdict in evidence.verdicts.values():
        node, probe = verdict.node, known(verdict.probe)
        if probe and known(probe.config):
            own = frozenset(
                a.uuid
                for a in aggregates
                if node.service_host in a.service_hosts
            )
            peers[own, verdict.architecture, node.cpu and node.cpu.vendor][
                node
            ] = probe
    return or_passed(
        (
            found
            for probes in peers.values()
            for name in _OPTIONS
            for found in _outliers(probes, name)
        ),
        'No probed host is configured unlike its peers.',
    )


def _outliers(
    probes: Mapping[ComputeNode, Probe], name: str
) -> Iterator[Finding]:
    settings: dict[ComputeNode, Setting[Any]] = {
        n: getattr(p.config, name) for n, p in probes.items()
    }
    values = {
        n: _text(s)
        for n, s in settings.items()
        if not isinstance(s.value, Unknown)
    }
    for usual, count in collections.Counter(values.values()).most_common(1):
        for node, value in values.items():
            if value != usual and 3 * count >= 2 * len(values):
                probe, setting = probes[node], settings[node]
                change = (
                    remedies.set_option(probe, setting, usual)
                    if usual
                    else remedies.unset_option(probe, setting)
                )
                yield Finding(
                    Severity.WARN,
                    f'{remedies.option(setting)} is {value or "not set"}, but '
                    f'{usual or "not set"} on '
                    f'{count:,} of {len(values):,} like hosts.',
                    remedies.in_order(
                        'Unless that is meant, empty the host.',
                        change,
                        *remedies.restart_after_edit(probe),
                    ),
                    node=node,
                )


def _text(setting: Setting[Any]) -> str:
    value = setting.value
    if isinstance(value, tuple):
        # The order of the models counts, and that of the flags does not.
        is_flags = setting.name.endswith('flags')
        return ','.join(sorted(map(str.lower, value)) if is_flags else value)
    return '' if value is None else str(value).lower()
