"""How many more servers of these kinds fit, and where?"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from osc_virtcheck import wording
from osc_virtcheck.capacity.storage.record import describe_doubt
from osc_virtcheck.model import groups, selection
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import ReadError, known
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.flavors import Flavor
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.filters import affinity, chain, prefilters
from osc_virtcheck.scheduler.filters.chain import FilterChain
from osc_virtcheck.scheduler.fit import fit_move
from osc_virtcheck.scheduler.fit.counting import Counter, Fit
from osc_virtcheck.scheduler.fit.fit_move import FitMove
from osc_virtcheck.scheduler.fit.fit_options import (
    Options,
    quota_project,
    server_of,
    specs_of,
)
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move import reads
from osc_virtcheck.scheduler.request import quota, request_spec
from osc_virtcheck.scheduler.request.quota import QuotaLimit
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler


class Row(NamedTuple):
    group: Group
    fit: Fit
    # The server that was named, if the question is about its boot.
    server: Server | None = None

    @property
    def notes(self) -> Iterator[str]:
        yield from self.group.notes
        if self.fit.unread:
            yield f'{wording.count(len(self.fit.unread), "host")} not read'
        if self.fit.cut:
            yield f'shared pool {wording.some(self.fit.cut.pools)} runs out'
        if self.fit.doubt:
            yield 'disks may be shared or local'


def read(fetch: Fetch, options: Options) -> None:
    server = _read_request(fetch, options)
    # A mistyped name should fail before the long read of the nodes.
    specs = specs_of(fetch.snapshot, options)
    lists = CloudList.VOCABULARY, *groups.lists(options.by)
    host_state.read(fetch, options.nodes, options.pools, *lists, observed=True)
    if server and options.operation != 'boot':
        source = fit_move.source_of(fetch.snapshot, server)
        reads.read_sources(fetch, selection.these([source]), options.pools)
        if options.operation == 'resize' and server.image_id:
            fetch.image(server.image_id)
    affinity.read_other_servers(fetch, specs)
    if project_id := quota_project(fetch.snapshot, options):
        private = [
            spec.flavor.id
            for spec in specs
            if isinstance(spec.flavor, Flavor)
            and spec.flavor.is_public is False
        ]
        fetch.quota(project_id, private)
    zones = {spec.zone for spec in specs}
    if options.by == 'zone' or options.nodes.zones:
        found = groups.select(fetch.snapshot, options.nodes, 'zone')
        zones.update(group.name for group in found)
    Scheduler(fetch.snapshot).read_aggregates(fetch, zones)


def _read_request(fetch: Fetch, options: Options) -> Server | None:
    if options.flavors or not options.server:
        fetch.lists(CloudList.FLAVORS)
    if options.server or options.server_group:
        fetch.lists(CloudList.SERVER_GROUPS)
    if options.is_forced:
        fetch.lists(CloudList.SERVICES)
    if options.image:
        fetch.image(options.image)
    if options.project:
        fetch.project(options.project)
    if not options.server:
        return None
    servers = fetch.servers(options.servers)
    if options.operation == 'boot':
        fetch.server_facts(servers, 'boot_image')
        fetch.server_facts(servers, 'boot_details')
    else:
        fetch.root_traits(fetch.nodes_of(servers))
        fetch.guest_facts(servers)
        fetch.zone_pins()
    return server_of(fetch.snapshot, options)


def answer(snapshot: Snapshot, options: Options) -> Answer[Row]:
    specs, server = specs_of(snapshot, options), server_of(snapshot, options)
    nodes = selection.select_nodes(snapshot, options.nodes)
    found = groups.select(snapshot, options.nodes, options.by)
    states = host_state.build_states(
        snapshot, nodes, options.pools, options.advice
    )
    move = None
    if server and options.operation != 'boot':
        move = FitMove(snapshot, server, options)
        states = {key: move.as_target(s) for key, s in states.items()}
    rows = []
    for group, fit, _ in count_by_group(snapshot, specs, found, states, move):
        fit = fit.with_quota(_quota(snapshot, fit.spec, server, options))
        rows.append(Row(group, fit, None if move else server))
    result = Answer(snapshot, rows)
    result.errors += errors(
        snapshot, specs, of_all=not (options.flavors or options.server)
    )
    doubts = filter(None, (row.fit.doubt for row in result.rows))
    if doubtful := [node for doubt in doubts for node in doubt.nodes]:
        result.remarks.append(_describe_ranges(result.rows))
        result.remarks.append(describe_doubt(doubtful))
    if options.need:
        names = [n for row in rows for n in row.fit.not_checked.blocking]
        advice = None
        if set(names) == {quota.NOT_READ} and not snapshot.quotas:
            advice = (
                f'{_servers_fit(options.need)}. Quota is not in a facts file; '
                'ask the cloud to check it, or add --accept-unchecked'
            )
        result.check(
            result.rows,
            _outcomes(result, options.need),
            () if options.accept_unchecked else names,
            groups.empty(snapshot, options.nodes, options.by, found),
            advice,
        )
    return result


def _describe_ranges(rows: Sequence[Row]) -> str:
    ranges = []
    for fit in (row.fit for row in rows):
        if fit.doubt:
            # A quota can be lower.
            most = min(fit.doubt.if_local, fit.at_most or fit.doubt.if_local)
            name = fit.spec.flavor.name
            ranges.append(f'{name} ({fit.doubt.if_shared:,} to {most:,})')
    return f'No exact count for {wording.some(ranges)}'


def count_by_group(
    snapshot: Snapshot,
    specs: Sequence[RequestSpec],
    found: Sequence[Group],
    states: Mapping[str, HostState],
    move: FitMove | None = None,
) -> Iterator[Row]:
    """Yield the fit of each request, taken alone, in each group."""
    scheduler = Scheduler(snapshot, with_claims=True)
    counter = Counter(scheduler)
    # A move names no zone, unless the server is pinned to one.
    in_own_zone = None if move else prefilters.in_own_zone(scheduler)
    members = [[states[node.id] for node in group.nodes] for group in found]
    for spec in specs:
        anywhere = (
            move.chain(spec) if move else chain.build_chain(spec, scheduler)
        )
        in_zone = anywhere
        if isinstance(anywhere, FilterChain) and in_own_zone and not spec.zone:
            in_zone = anywhere.with_filters([in_own_zone])
        for group, its_states in zip(found, members, strict=True):
            filters = in_zone if group.is_by_zone else anywhere
            yield Row(group, counter.count(spec, filters, its_states))


def errors(
    snapshot: Snapshot, specs: Sequence[RequestSpec], *, of_all: bool
) -> Iterator[ReadError]:
    """Yield what could not be read of these flavors, or of their list."""
    if of_all and (listing := known(snapshot.flavors)):
        yield from listing.errors
    for spec in specs:
        if spec.flavor.extra_specs is None:
            yield ReadError(spec.flavor.name, request_spec.HIDDEN_SPECS)


def _quota(
    snapshot: Snapshot,
    spec: RequestSpec,
    server: Server | None,
    options: Options,
) -> QuotaLimit | None:
    if options.operation == 'boot':
        return quota.boot_limit(spec, snapshot)
    if options.operation == 'resize' and server and server.flavor:
        return quota.resize_refusal(spec, server.flavor, snapshot)
    return None


def _servers_fit(count: int) -> str:
    return '1 server fits' if count == 1 else f'{count:,} servers fit'


def _outcomes(result: Answer[Row], need: int) -> list[Outcome]:
    """Return the outcomes of ``--need``, and remark on the rows that fail."""
    labels: dict[Outcome, list[str]] = {outcome: [] for outcome in Outcome}
    all_read = result.is_complete
    for group, fit, _ in result.rows:
        where = f' in {group.name}' if group.name else ''
        labels[fit.outcome(need, all_read=all_read)].append(
            fit.spec.flavor.name + where
        )
    for outcome, verdict in (
        (Outcome.FOUND, f'no room for {wording.count(need, "server")}'),
        (Outcome.UNSETTLED, f'cannot tell whether {_servers_fit(need)}'),
    ):
        if names := wording.some(labels[outcome]):
            result.remarks.append(f'{names}: {verdict}')
    return [outcome for outcome in Outcome if labels[outcome]]
