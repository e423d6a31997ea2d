"""How do these hosts stand, all questions taken together?"""

import datetime
from collections.abc import Collection, Mapping, Sequence

from osc_virtcheck.capacity import capacity
from osc_virtcheck.model import groups
from osc_virtcheck.model.base import CannotAnswer, Gap, known
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.providers import Detail
from osc_virtcheck.model.selection import HostSelector
from osc_virtcheck.model.source import Source
from osc_virtcheck.queries import audit, fit, grouping, headroom
from osc_virtcheck.queries.capacity import stock as read_stock
from osc_virtcheck.report.overview import Overview, Zone
from osc_virtcheck.scheduler.fit import Fit
from osc_virtcheck.scheduler.host_state import NO_ROOM, HostState
from osc_virtcheck.scheduler.request_spec import Boot


def gather(
    source: Source,
    selector: HostSelector,
    pools: PoolOptions,
    ignores: Collection[audit.Ignore],
    facts_time: datetime.datetime,
) -> Overview:
    """Answer as much as can be. Only the list of hosts is indispensable."""
    hosts = source.hosts(selector, ahead=Detail.EVERYTHING)
    zones = _zones(source, hosts)
    stock = read_stock(source, hosts, pools, Detail.ALL)
    states = fit.states_of(source, stock)
    boots = _boots(source)
    headrooms = headroom.of_states(source, zones, states)
    total, *zone_fits = _fits(
        source, boots, [*groups.total(hosts), *zones], states
    )
    result = audit.audit(
        source, hosts, is_whole_cloud=selector.is_everything, ignores=ignores
    )
    return Overview(
        facts_time,
        verdicts={host.id: states[host.id].verdict for host in hosts},
        capacity={h.id: list(capacity.by_host([h], stock)) for h in hosts},
        zones=[
            Zone(zone, list(capacity.by_group([zone], stock)), fits, room)
            for zone, fits, room in zip(
                zones, zone_fits, headrooms, strict=True
            )
        ],
        fits=total,
        findings=result.findings,
        rule_ids=[rule.id for rule in result.ran],
        skipped_rule_ids=[rule.id for rule in result.skipped],
        gaps=tuple(source.gaps),
        host_ids_without_provider={
            host_id
            for host_id, state in states.items()
            if state.room is NO_ROOM and not state.failure
        },
    )


def _zones(source: Source, hosts: Sequence[Host]) -> list[groups.Group]:
    zones = known(source.zones())
    if zones is not None:
        source.gaps += [
            Gap(host.hypervisor_hostname, 'Nova lists no zone for its service')
            for host in hosts
            if host.service_host not in zones
        ]
    return grouping.with_doubts(source, groups.by_zone(hosts, zones or {}))


def _fits(
    source: Source,
    boots: Sequence[Boot],
    wanted: Sequence[groups.Group],
    states: Mapping[str, HostState],
) -> list[dict[str, Fit]]:
    """Return the fits in each of the groups, by flavor name."""
    found = [a for _, a in fit.of_groups(source, boots, wanted, states)]
    return [
        {a.boot.flavor.name: a for a in found[place :: len(wanted)]}
        for place in range(len(wanted))
    ]


def _boots(source: Source) -> Sequence[Boot]:
    try:
        return [Boot(flavor) for flavor in source.flavors(())]
    except CannotAnswer as error:
        source.gaps.append(Gap('Flavor fit', str(error)))
        return ()
