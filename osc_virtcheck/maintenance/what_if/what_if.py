"""How would the cloud look after these changes?"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, TypeVar

from osc_virtcheck import wording
from osc_virtcheck.maintenance import drain, planner, unlisted
from osc_virtcheck.maintenance.packing.candidates import Claims
from osc_virtcheck.maintenance.targets import GuestClass, Targets
from osc_virtcheck.maintenance.what_if import edits
from osc_virtcheck.maintenance.what_if.changes import (
    AddHosts,
    Boot,
    Change,
    Ratio,
    Remove,
)
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Answer, Outcome
from osc_virtcheck.model.base import CannotAnswer, ReadError, known
from osc_virtcheck.model.flavors import Flavor
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.pools import BY_PROPERTY, PoolOptions
from osc_virtcheck.model.selection import ALL_NODES, NodeSelector
from osc_virtcheck.model.servers import RUNNING, BootDetails, BootImage, Server
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler import host_state
from osc_virtcheck.scheduler.filters.chain import Refusal, build_chain
from osc_virtcheck.scheduler.request import request_spec
from osc_virtcheck.scheduler.request.request_spec import RequestSpec
from osc_virtcheck.scheduler.site import Scheduler

_C = TypeVar('_C')


@dataclasses.dataclass(frozen=True)
class Options:
    changes: Sequence[Change]
    # For a ratio and for a boot.
    nodes: NodeSelector = ALL_NODES
    pools: PoolOptions = BY_PROPERTY
    accept_unchecked: bool = False
    cross_zone: bool = False

    def changes_of_type(self, change_type: type[_C]) -> list[_C]:
        return [
            change
            for change in self.changes
            if isinstance(change, change_type)
        ]


class WhatIf:
    """The snapshot after the changes, with remarks on them."""

    def __init__(self, snapshot: Snapshot, options: Options) -> None:
        self.snapshot, self._options = edits.unchanged(snapshot), options
        self._assumed: list[str] = []
        self._remarks: list[str] = []
        self._errors: list[ReadError] = []
        self._outcomes: set[Outcome] = set()
        self._unchecked: list[str] = []
        # Once guests are placed, another choice might have left more room.
        self._has_placed = False
        for change_type, alike in itertools.groupby(options.changes, type):
            changes: list[Any] = list(alike)
            if change_type is Remove:
                self._remove(changes)
            elif change_type is Boot:
                self._boot(changes)
            else:
                apply = self._add if change_type is AddHosts else self._ratio
                for change in changes:
                    apply(change)

    def add_to(self, answer: Answer[Any]) -> None:
        answer.remarks[:0] = (
            f'What if: {"; ".join(self._assumed)}',
            *self._remarks,
        )
        answer.errors += self._errors
        if names := list(dict.fromkeys(self._unchecked)):
            answer.remarks.append(
                f'Not checked for the what-if: {wording.some(names, most=10)}'
            )
            # Only a check has outcomes.
            if answer.outcomes and not self._options.accept_unchecked:
                answer.outcomes.add(Outcome.UNSETTLED)
        answer.outcomes |= self._outcomes

    def _remove(self, changes: Sequence[Remove]) -> None:
        snapshot = self.snapshot
        nodes = selection.sorted_nodes(
            n for c in changes for n in to_remove(snapshot, c)
        )
        plan = drain.plan(
            snapshot,
            drain.Options(
                selection.these(nodes),
                pools=self._options.pools,
                cross_zone=self._options.cross_zone,
            ),
        )
        placed = [(m.server, m.candidate) for m in plan if m.candidate]
        left = [move for move in plan if not move.candidate]
        names = wording.some(node.hypervisor_hostname for node in nodes)
        self._assumed.append(
            f'{names or "no host"} removed, and '
            f'{wording.count(len(placed), "guest")} moved'
        )
        self._errors += unlisted.errors(snapshot, nodes)
        for move in plan:
            if move.candidate:
                self._unchecked += move.not_checked.blocking
                self._unchecked += (each.name for each in move.check.obstacles)
        if away := sum(bool(move.new_zone) for move in plan):
            self._assumed[-1] += f' ({away:,} to another zone)'
        if left:
            worst = max(left, key=lambda move: move.lacks_room)
            why = f'{worst.server.label}: {worst.blocker}'
            self._strand(len(left), why, is_proven=worst.lacks_room)
        self.snapshot = edits.with_servers(
            edits.without_nodes(snapshot, nodes), placed
        )
        self._has_placed |= bool(placed)

    def _boot(self, changes: Sequence[Boot]) -> None:
        snapshot, options = self.snapshot, self._options
        nodes = selection.select_nodes(snapshot, options.nodes)
        states = host_state.build_states(snapshot, nodes, options.pools)
        targets = Targets(list(states.values()), Scheduler(snapshot))
        wanted: list[tuple[Flavor, GuestClass]] = []
        for change in changes:
            (flavor,) = selection.find_flavors(snapshot, [change.flavor])
            wanted += [(flavor, _guest_class(flavor, targets))] * change.count
            self._assumed.append(f'{change.count:,} more of {flavor.name}')
        packing = planner.pack([guest for _, guest in wanted])
        pairs = list(zip(wanted, packing.candidates, strict=True))
        for guest in dict.fromkeys(g for (_, g), found in pairs if found):
            self._unchecked += guest.chain.not_checked.blocking
            self._unchecked += (test.step for test, _ in guest.undecided)
        if left := [each for each, found in pairs if not found]:
            flavor, guest = left[0]
            why = guest.candidates.shortage(Claims(packing.candidates))
            if last := guest.last_filter(None):
                why = last.step
            self._strand(
                len(left),
                f'{flavor.name}: {why}',
                is_proven=packing.least_stranded > 0,
            )
        # This keeps the names apart from those of another boot.
        step = len(self._assumed)
        self.snapshot = edits.with_servers(
            snapshot,
            (
                (_new_server(flavor, f'what-if-{step}-{n}'), found)
                for n, ((flavor, _), found) in enumerate(pairs, 1)
                if found
            ),
        )
        self._has_placed |= len(left) < len(wanted)

    def _add(self, change: AddHosts) -> None:
        found = selection.select_nodes(
            self.snapshot, NodeSelector((change.name,))
        )
        node = selection.only_node(found, change.name)
        self.snapshot = edits.with_copies(self.snapshot, node, change.count)
        self._assumed.append(
            f'{wording.count(change.count, "empty host")} added like '
            f'{node.hypervisor_hostname}'
        )

    def _ratio(self, change: Ratio) -> None:
        name, snapshot = change.resource_class, self.snapshot
        ids = {
            node.id
            for node in selection.select_nodes(snapshot, self._options.nodes)
        }
        having = {
            provider.root_uuid
            for provider in known(snapshot.providers) or ()
            if any(
                u.resource_class == name for u in known(provider.usages) or ()
            )
        }
        if not (ids & having or snapshot.read_errors):
            raise CannotAnswer(
                f"No selected host has the resource class '{name}'"
            )
        self.snapshot = edits.with_ratio(
            snapshot, ids & having, name, change.ratio
        )
        self._assumed.append(
            f'{name} ratio {change.ratio:g} on '
            f'{wording.count(len(ids & having), "host")}'
        )

    def _strand(self, count: int, why: str, *, is_proven: bool) -> None:
        is_proven &= not self._has_placed
        self._outcomes.add(Outcome.FOUND if is_proven else Outcome.UNSETTLED)
        self._remarks.append(
            f'No room {"" if is_proven else "found "}for '
            f'{wording.count(count, "guest")} ({why}); the rows leave them out'
        )


def to_remove(snapshot: Snapshot, change: Remove) -> Sequence[ComputeNode]:
    names = (change.name,)
    selector = (
        NodeSelector(aggregates=names)
        if change.is_aggregate
        else NodeSelector(names)
    )
    return selection.select_nodes(snapshot, selector)


def _guest_class(flavor: Flavor, targets: Targets) -> GuestClass:
    chain = build_chain(RequestSpec(flavor), targets.scheduler)
    if chain is None:
        raise CannotAnswer(f'{flavor.name}: {request_spec.HIDDEN_SPECS}')
    if isinstance(chain, Refusal):
        raise CannotAnswer(
            f'{flavor.name} is {chain.name}: {chain.reasons[0]}'
        )
    return targets.classify(chain)


def _new_server(flavor: Flavor, name: str) -> Server:
    return Server(
        edits.new_id(name),
        'ACTIVE',
        project_id='what-if',
        name=name,
        power_state=RUNNING,
        pinned_zone=None,
        flavor=flavor,
        image_id='what-if',
        boot_image=BootImage('nova'),
        share_ids=(),
        boot_details=BootDetails(),
        has_config_drive=False,
    )
