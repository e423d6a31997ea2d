"""Asks for the facts that the check of a move rests on."""

from collections.abc import Sequence

from osc_virtcheck.accel import hosts
from osc_virtcheck.model.fetch import CloudList, Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import PoolOptions
from osc_virtcheck.model.selection import NodeSelector
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Part
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.filters import affinity
from osc_virtcheck.scheduler.request import request_spec
from osc_virtcheck.scheduler.site import Scheduler


def read_targets(
    fetch: Fetch, selector: NodeSelector, pools: PoolOptions
) -> Sequence[ComputeNode]:
    lists = CloudList.VOCABULARY, CloudList.SERVICES, CloudList.SERVER_GROUPS
    nodes = host_state.read(fetch, selector, pools, *lists)
    fetch.lists(CloudList.SEGMENTS)
    fetch.cells()
    return nodes


def read_sources(
    fetch: Fetch, selector: NodeSelector, pools: PoolOptions
) -> Sequence[ComputeNode]:
    hosts.read_evidence(fetch, fetch.nodes(selector, parts=Part.ALLOCATIONS))
    return read_targets(fetch, selector, pools)


def read_guests(
    fetch: Fetch, guests: Sequence[Server], *, cross_zone: bool
) -> None:
    """Ask for what the guests need, and for what their requests name."""
    fetch.nodes_of(guests)
    fetch.guest_facts(guests)
    if cross_zone:
        fetch.zone_pins()
    snapshot = fetch.snapshot
    groups = affinity.groups_by_member(snapshot.server_groups)
    found = (request_spec.from_server(s, groups.get(s.id)) for s in guests)
    if specs := list(filter(None, found)):
        zones = {s.zone for s in guests} | {spec.zone for spec in specs}
        Scheduler(snapshot).read_aggregates(fetch, zones)
        affinity.read_other_servers(fetch, specs)
