"""The overviews of one or more regions as Prometheus text.

An unknown figure has no sample. Nor has a sum that lacks a host, since on a
graph it would look like a drop. No label names a server, and each sample has
the labels ``cloud`` and ``region``.
"""

import collections
from collections.abc import Iterable, Mapping

import prometheus_client
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from osc_virtcheck import wording
from osc_virtcheck.audit.finding import Severity
from osc_virtcheck.capacity.rows import GroupRow, NodeRow
from osc_virtcheck.maintenance.patch.hosts import HostPatch, Needs
from osc_virtcheck.model.base import known
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.snapshot import Cloud
from osc_virtcheck.report.overview import Overview, Zone
from osc_virtcheck.scheduler.fit.counting import Fit

PREFIX = 'virtcheck_'

_FIGURES = {
    'capacity': 'that Placement may allocate',
    'used': 'that is allocated',
    'free': 'that is left to allocate',
}
_SCOPES = {'host': 'a hypervisor', 'zone': "a zone's hosts in service"}
# The classes that Prometheus wants in bytes, each with the size of its unit.
_IN_BYTES = {'MEMORY_MB': ('memory', 2**20), 'DISK_GB': ('disk', 2**30)}

# The help of each metric, by its name after the prefix. All are gauges.
METRICS = {
    'run_complete': (
        '1 if the facts are recent and whole, and settle the headroom and '
        'every rule. Rules that need a probe count only with one.'
    ),
    'facts_timestamp_seconds': 'When the facts were read from the cloud.',
    'cloud_info': 'Always 1; the labels name the cloud and its region.',
    'host_info': (
        'Always 1; the labels give the accelerator and hypervisor_version, '
        'and from a probe the running kernel and the installed qemu package.'
    ),
    'host_up': '1 if Nova reports the hypervisor up.',
    'host_enabled': "1 if the hypervisor's compute service is enabled.",
    'host_emulated_guests': 'Active guests that a probe saw emulated.',
    'host_needs_reboot': '1 if a probe saw a newer kernel installed.',
    'host_old_guests': 'Guests that a probe saw running replaced code.',
    'host_nested_guests': 'Active guests that a probe saw with vmx or svm.',
    'host_boot_timestamp_seconds': 'When the host booted, from a probe.',
    **{
        f'{scope}_{kind}_{figure}{unit}': f'{what} of {owner} {meaning}.'
        for scope, owner in _SCOPES.items()
        for kind, unit, what in (
            ('memory', '_bytes', 'Memory'),
            ('disk', '_bytes', 'Disk'),
            ('resource', '', 'The amount of another resource class'),
        )
        for figure, meaning in _FIGURES.items()
    },
    **{
        f'{scope}_disk_writable_bytes': (
            f'Disk space of {owner} that the storage itself has left.'
        )
        for scope, owner in _SCOPES.items()
    },
    'pool_writable_bytes': 'Disk space that a shared pool itself has left.',
    'flavor_fits': 'How many more servers of a flavor fit, at most.',
    'zone_flavor_fits': 'How many more of a flavor fit in a zone, at most.',
    'zone_survives_host_loss': '1 if any one host of a zone can be lost.',
    'zone_stranded_guests': "Guests with no room if a zone's worst host died.",
    'zone_until_full_seconds': 'The forecast time until a class runs out.',
    'findings': 'Findings of an audit rule, by severity.',
    'host_findings': 'Findings of an audit rule on one hypervisor.',
}

_Labels = Mapping[str, str | None]


class _Families(Collector):
    def __init__(self) -> None:
        self.by_name = {
            name: GaugeMetricFamily(PREFIX + name, text)
            for name, text in METRICS.items()
        }

    def collect(self) -> Iterable[GaugeMetricFamily]:
        return [family for family in self.by_name.values() if family.samples]


class _Gauges:
    """Adds the samples of one region."""

    def __init__(self, families: _Families, cloud: Cloud) -> None:
        self._families = families.by_name
        self._labels = {'cloud': cloud.name, 'region': cloud.region}

    def add(self, name: str, value: float | None, labels: _Labels) -> None:
        if value is not None:
            labels = {**self._labels, **labels}
            texts = {k: wording.printable(v) for k, v in labels.items() if v}
            self._families[name].add_sample(PREFIX + name, texts, value)


def render(overviews: Iterable[Overview]) -> bytes:
    families = _Families()
    for overview in overviews:
        _add_region(_Gauges(families, overview.snapshot.cloud), overview)
    registry = prometheus_client.CollectorRegistry()
    registry.register(families)
    return prometheus_client.generate_latest(registry)


def _add_region(gauges: _Gauges, overview: Overview) -> None:
    gauges.add('run_complete', overview.is_complete, {})
    gauges.add(
        'facts_timestamp_seconds', overview.snapshot.saved_at.timestamp(), {}
    )
    cloud = overview.snapshot.cloud
    if cloud.name or cloud.region:
        gauges.add('cloud_info', 1, {})
    # Prometheus would take old figures for those of this moment.
    if not overview.snapshot.is_too_old:
        _add_figures(gauges, overview)


def _add_figures(gauges: _Gauges, overview: Overview) -> None:
    if not any(zone.group.unreadable for zone in overview.zones):
        _add_fits(gauges, 'flavor_fits', overview.fits, {})
    # A host whose zone is not known could be missing from any zone.
    zones_are_known = all(zone.group.name for zone in overview.zones)
    for zone in overview.zones:
        labels = {'zone': zone.group.name}
        if zones_are_known:
            _add_zone(gauges, zone, labels)
        for node in zone.group.nodes:
            _add_host(gauges, overview, node, {**labels, **_node_labels(node)})
    _add_pools(gauges, overview)
    _add_findings(gauges, overview)


def _add_zone(gauges: _Gauges, zone: Zone, labels: _Labels) -> None:
    sums = [row for row in zone.capacity if not row.is_partial]
    _add_capacity(gauges, 'zone', sums, labels)
    gauges.add('zone_survives_host_loss', zone.headroom.survives, labels)
    gauges.add('zone_stranded_guests', zone.headroom.stranded, labels)
    for row in zone.forecast:
        if (days := row.trend.days_left) is not None:
            with_class = {**labels, 'resource_class': row.now.resource_class}
            gauges.add('zone_until_full_seconds', days * 86400, with_class)
    if not zone.group.unreadable:
        _add_fits(gauges, 'zone_flavor_fits', zone.fits, labels)


def _add_fits(
    gauges: _Gauges, name: str, fits: Mapping[str, Fit], labels: _Labels
) -> None:
    for flavor, fit in fits.items():
        if not fit.unread:
            gauges.add(name, fit.fits, {**labels, 'flavor': flavor})


def _node_labels(node: ComputeNode) -> _Labels:
    return {'hypervisor': node.hypervisor_hostname, 'host': node.service_host}


def _add_host(
    gauges: _Gauges, overview: Overview, node: ComputeNode, labels: _Labels
) -> None:
    verdict = overview.verdicts[node.id]
    patch = overview.patches.get(node.id)
    info = {
        'accelerator': verdict.label,
        'certainty': verdict.certainty.value,
        'hypervisor_version': verdict.hypervisor_version,
        'kernel': patch.kernel if patch else None,
        'qemu': known(patch.qemu) if patch else None,
    }
    gauges.add('host_info', 1, {**labels, **info})
    gauges.add('host_up', node.is_up, labels)
    gauges.add('host_enabled', node.is_enabled, labels)
    gauges.add('host_emulated_guests', verdict.emulated_guests, labels)
    _add_capacity(gauges, 'host', overview.capacity[node.id], labels)
    if patch:
        _add_patch(gauges, patch, labels)


def _add_patch(gauges: _Gauges, host: HostPatch, labels: _Labels) -> None:
    if needs := host.without_guests.needs:
        gauges.add('host_needs_reboot', needs is Needs.REBOOT, labels)
    gauges.add('host_old_guests', host.old_guests, labels)
    gauges.add('host_nested_guests', host.nested_guests, labels)
    if when := host.booted_at:
        gauges.add('host_boot_timestamp_seconds', when.timestamp(), labels)


def _add_capacity(
    gauges: _Gauges,
    scope: str,
    rows: Iterable[NodeRow | GroupRow],
    labels: _Labels,
) -> None:
    for row in rows:
        amounts = {figure: getattr(row, figure) for figure in _FIGURES}
        if row.writable_gib is not None:
            amounts['writable'] = row.writable_gib
        for figure, amount in amounts.items():
            if amount is not None and row.resource_class in _IN_BYTES:
                kind, size = _IN_BYTES[row.resource_class]
                gauges.add(
                    f'{scope}_{kind}_{figure}_bytes', amount * size, labels
                )
            else:
                with_class = {**labels, 'resource_class': row.resource_class}
                gauges.add(f'{scope}_resource_{figure}', amount, with_class)


def _add_pools(gauges: _Gauges, overview: Overview) -> None:
    # Each host of a pool has the figure of the whole pool.
    writable_gib = {
        row.pools[0]: row.writable_gib
        for rows in overview.capacity.values()
        for row in rows
        if len(row.pools) == 1 and row.writable_gib is not None
    }
    for pool, gib in writable_gib.items():
        gauges.add('pool_writable_bytes', gib * 2**30, {'pool': pool})


def _add_findings(gauges: _Gauges, overview: Overview) -> None:
    found = [f for f in overview.findings if f.severity.needs_attention]
    totals = collections.Counter((f.rule_id, f.severity) for f in found)
    # A rule that passed has zeros. One that did not run has no sample.
    for rule_id in overview.rule_ids:
        for severity in Severity:
            if severity.needs_attention:
                labels = {'rule': rule_id, 'severity': severity.value}
                gauges.add('findings', totals[rule_id, severity], labels)

    by_host = collections.Counter(
        (f.node, f.rule_id, f.severity) for f in found if f.node
    )
    for (node, rule_id, severity), number in by_host.items():
        labels = {'rule': rule_id, 'severity': severity.value}
        gauges.add('host_findings', number, {**_node_labels(node), **labels})
