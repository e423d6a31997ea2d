"""How many more servers of these kinds fit, and where?"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck import wording
from osc_virtcheck.model import groups, selection
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import CannotAnswer, ReadError, known
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.needs import Needs
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.selection import (
    ALL_NODES,
    NodeSelector,
    ServerSelector,
)
from osc_virtcheck.model.snapshot import Need, Snapshot
from osc_virtcheck.scheduler import chain, host_state, request_spec, unchecked
from osc_virtcheck.scheduler.chain import FilterChain
from osc_virtcheck.scheduler.counting import Counter, Fit
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.request_spec import RequestSpec


@dataclasses.dataclass(frozen=True)
class Options:
    # With none of them and no server, every flavor.
    flavors: Sequence[str] = ()
    image: str | None = None
    from_volume: bool = False
    server: str | None = None
    nodes: NodeSelector = ALL_NODES
    by: str = 'total'
    pools: PoolOptions = BY_PROPERTY
    need: int | None = None
    accept_unchecked: bool = False

    @property
    def servers(self) -> ServerSelector:
        return ServerSelector((self.server or '',), all_projects=True)


class Row(NamedTuple):
    group: Group
    fit: Fit

    @property
    def notes(self) -> Iterator[str]:
        yield from self.group.notes
        if self.fit.unread:
            yield f'{wording.count(len(self.fit.unread), "host")} not read'
        if self.fit.cut:
            yield f'shared pool {wording.some(self.fit.cut.pools)} runs out'
        if self.fit.doubtful_disks:
            yield 'suspected shared pool'


def _read_request(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    if options.server:
        yield Needs(
            Need.BOOT_IMAGES | Need.BOOT_DETAILS | Need.VOLUMES,
            servers=options.servers,
        )
    else:
        yield Needs(Need.FLAVORS, image=options.image)


def _read_nodes(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    # A mistyped name should fail before the long read of the nodes.
    _specs(snapshot, options)
    facts = host_state.FACTS | Need.VOCABULARY | groups.needs(options.by)
    yield Needs(facts, options.nodes, pools=options.pools)


def _read_zones(snapshot: Snapshot, options: Options) -> Iterator[Needs]:
    zones = {spec.zone for spec in _specs(snapshot, options)}
    if options.by == 'zone' or options.nodes.zones:
        zones.update(
            g.name for g in groups.select(snapshot, options.nodes, 'zone')
        )
    return chain.zone_needs(snapshot, zones)


READS = (_read_request, _read_nodes, _read_zones)


def answer(snapshot: Snapshot, options: Options) -> Answer[Row]:
    specs = _specs(snapshot, options)
    nodes = selection.select_nodes(snapshot, options.nodes)
    found = groups.select(snapshot, options.nodes, options.by)
    states = host_state.of_nodes(snapshot, nodes, options.pools)
    result = Answer(snapshot, of_groups(snapshot, specs, found, states))
    result.errors += errors(
        snapshot, specs, of_all=not (options.flavors or options.server)
    )
    if any(row.fit.doubtful_disks for row in result.rows):
        result.remarks.append(
            'Some hosts seem to share a disk pool, so fewer may fit; '
            'declare it with --shared-disk'
        )
    if options.need:
        names = (name for row in result.rows for name in row.fit.not_checked)
        result.check(
            result.rows,
            _outcomes(result, options.need),
            () if options.accept_unchecked else unchecked.asked_for(names),
            groups.empty(snapshot, options.nodes, options.by, found),
        )
    return result


def of_groups(
    snapshot: Snapshot,
    specs: Sequence[RequestSpec],
    found: Sequence[Group],
    states: Mapping[str, HostState],
) -> Iterator[Row]:
    """Yield the fit of each request, taken alone, in each group."""
    scheduler, counter = chain.scheduler_of(snapshot), Counter()
    members = [[states[node.id] for node in group.nodes] for group in found]
    for spec in specs:
        anywhere = in_zone = chain.of_spec(spec, scheduler)
        if isinstance(anywhere, FilterChain) and not spec.zone:
            in_zone = anywhere.with_filter(scheduler.in_placement_zone)
        for group, its_states in zip(found, members, strict=True):
            filters = in_zone if group.is_by_zone else anywhere
            yield Row(group, counter.count(spec, filters, its_states))


def errors(
    snapshot: Snapshot, specs: Sequence[RequestSpec], *, of_all: bool
) -> Iterator[ReadError]:
    """Yield what is missing from these flavors, or from the list of all."""
    if of_all and (listing := known(snapshot.flavors)):
        yield from listing.errors
    for spec in specs:
        if spec.flavor.extra_specs is None:
            yield ReadError(spec.flavor.name, request_spec.HIDDEN_SPECS)


def _specs(snapshot: Snapshot, options: Options) -> list[RequestSpec]:
    if not options.server:
        flavors = selection.find_flavors(snapshot, options.flavors)
        image = (
            selection.find_image(snapshot, options.image)
            if options.image
            else None
        )
        return [RequestSpec(f, image, options.from_volume) for f in flavors]
    [server] = selection.select_servers(snapshot, options.servers)
    if spec := request_spec.of_server(server):
        return [spec]
    why = 'its cell is down' if server.cell_is_down else 'Nova does not say'
    raise CannotAnswer(
        f'Cannot tell the flavor of {server.label}: {why}; name the flavor '
        'in place of --server'
    )


def _outcomes(result: Answer[Row], need: int) -> list[Outcome]:
    """Return the outcomes of ``--need``, and remark on the rows that fail."""
    labels: dict[Outcome, list[str]] = {outcome: [] for outcome in Outcome}
    all_read = result.is_complete
    for group, fit in result.rows:
        where = f' in {group.name}' if group.name else ''
        labels[fit.outcome(need, all_read=all_read)].append(
            fit.spec.flavor.name + where
        )
    for outcome, verdict in (
        (Outcome.FOUND, f'no room for {need:,}'),
        (Outcome.UNSETTLED, f'room for {need:,} is not ruled out'),
    ):
        if labels[outcome]:
            result.remarks.append(
                f'{wording.some(labels[outcome])}: {verdict}'
            )
    return [outcome for outcome in Outcome if labels[outcome]]
