"""The check of a move, as the steps that ``flavor fit`` counts with."""

import dataclasses

from osc_virtcheck.model.base import CannotAnswer, require
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler import host_state, unchecked
from osc_virtcheck.scheduler.filters.chain import FilterChain, Refusal, Service
from osc_virtcheck.scheduler.filters.filters import Filter
from osc_virtcheck.scheduler.fit.fit_options import Options
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move import guests, target_filters
from osc_virtcheck.scheduler.move.check import MoveChecker, TargetRules
from osc_virtcheck.scheduler.move.guest_cpu import Match
from osc_virtcheck.scheduler.move.guests import Method
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler

_METHODS = {
    'cold-migrate': Method.COLD,
    'evacuate': Method.EVACUATE,
    'live-migrate': Method.LIVE,
    'resize': Method.RESIZE,
}


def source_of(snapshot: Snapshot, server: Server) -> ComputeNode:
    node = require(snapshot.node_of(server), f'the host of {server.label}')
    if node is None:
        raise CannotAnswer(f'{server.label} is on no host, so it cannot move')
    return node


class FitMove:
    """One server that is to move in the way that the options name."""

    def __init__(
        self, snapshot: Snapshot, server: Server, options: Options
    ) -> None:
        node = source_of(snapshot, server)
        states = host_state.build_states(snapshot, [node], options.pools)
        self._guest = guests.on_host(snapshot, states[node.id], server)
        self._method = _METHODS[options.operation]
        self._checker = MoveChecker(
            Scheduler(snapshot, with_claims=True),
            cross_zone=options.cross_zone,
        )

    def as_target(self, state: HostState) -> HostState:
        """A resize can make the disk larger, so it counts against its pool."""
        if self._method is Method.RESIZE:
            return state
        pool = self._guest.source.tree.storage.pool
        tree = state.tree.without_pool(pool)
        # If the hosts do share a pool, that has the disk already.
        tree = dataclasses.replace(tree, possible_pool=None)
        return dataclasses.replace(state, tree=tree)

    def chain(self, spec: RequestSpec) -> FilterChain | Refusal | None:
        """Return None if the flavor's extra specs are hidden."""
        check = self._checker.check(self._guest, self._method, spec)
        if certain := [each for each in check.obstacles if each.is_certain]:
            reasons = tuple(each.text for each in certain)
            return Refusal(Service.API, reasons, obstacle=certain[0].name)
        if check.rules is None:
            if spec.flavor.extra_specs is None:
                return None
            server, why = self._guest.server, check.obstacles[-1].text
            raise CannotAnswer(f'Cannot tell where {server.label} fits: {why}')
        found = check.rules.chain
        doubts = unchecked.blocking(each.name for each in check.obstacles)
        is_resize = self._method is Method.RESIZE
        config = self._checker.scheduler.config
        first = [target_filters.not_own_host(self._guest.source)]
        if is_resize and config.allow_resize_to_same_host:
            first = []
        return dataclasses.replace(
            found.with_filters(first, [_cpu(check.rules)]),
            not_checked=found.not_checked + check.not_checked + doubts,
            # Nova refuses a resize before it changes anything.
            risks=() if is_resize else tuple(o.text for o in check.obstacles),
        )


def _cpu(rules: TargetRules) -> Filter:
    """Only libvirt can decide, so a CPU at risk excludes no host."""
    return Filter(
        'Compute',
        'CPU',
        lambda state: rules.judge_cpu(state).match is Match.LIKELY or None,
    )
