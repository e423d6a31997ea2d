"""One guest's move: its target and what is not checked, or its blocker."""

import dataclasses
from collections.abc import Iterator

from osc_virtcheck.maintenance.guest_cpu import CpuVerdict, Match
from osc_virtcheck.maintenance.guests import Guest
from osc_virtcheck.maintenance.mobility import Method, Mobility
from osc_virtcheck.maintenance.packing.candidates import Candidate, Claims
from osc_virtcheck.maintenance.targets import Kind, Targets
from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.base import Unknown
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.servers import HOST_HINTS, Server
from osc_virtcheck.scheduler import request_spec, unchecked
from osc_virtcheck.scheduler.chain import Refusal
from osc_virtcheck.scheduler.filters import Filter
from osc_virtcheck.scheduler.host_state import HostState

MOVE_TO_ZONE = 'move to zone'


@dataclasses.dataclass(frozen=True)
class Move:
    server: Server
    source: ComputeNode
    mobility: Mobility
    outcome: Outcome
    blocker: str | None = None
    candidate: Candidate | None = None
    cpu: CpuVerdict | None = None
    not_checked: tuple[str, ...] = ()
    # The entries of ``not_checked`` that every request has.
    for_all: tuple[str, ...] = ()
    # Whether this guest, or another of the plan, is proven to have no room.
    lacks_room: bool = False

    @property
    def target(self) -> ComputeNode | None:
        return self.candidate.target.node if self.candidate else None

    @property
    def unchecked(self) -> list[str]:
        """The entries of ``not_checked`` that keep a check from passing."""
        return unchecked.asked_for(
            (n for n in self.not_checked if not n.startswith(MOVE_TO_ZONE)),
            self.for_all,
        )

    @property
    def method(self) -> Method | None:
        return self.mobility.method if self.target else None


def prepare(guest: Guest, targets: Targets) -> tuple[Move, Kind | None]:
    """Return the move with no target, and a kind if it is worth a search."""
    can = guest.mobility
    outcome = _outcome(can.is_certain) if can.blocker else Outcome.CLEAR
    move = Move(guest.server, guest.source.node, can, outcome, can.blocker)
    spec = request_spec.of_server(guest.server, guest.group)
    if can.method is None or spec is None:
        return move, None
    chain = targets.chain(spec)
    if chain is None:
        why = "its flavor's extra specs are hidden"
        return blocked(move, why, is_certain=False), None
    if isinstance(chain, Refusal):
        why = f'{chain.name}: {chain.reasons[0]}'
        return blocked(move, why, is_certain=True), None
    return move, targets.kind(chain, guest.move_from(guest.source))


def placed(
    move: Move,
    guest: Guest,
    kind: Kind,
    candidate: Candidate,
    targets: Targets,
) -> Move:
    cpu = kind.move and kind.move.judge_cpu(candidate.target)
    is_likely = cpu and cpu.match is Match.LIKELY
    outcome = Outcome.CLEAR if is_likely else Outcome.UNSETTLED
    return dataclasses.replace(
        move,
        outcome=max(move.outcome, outcome),
        candidate=candidate,
        cpu=cpu,
        not_checked=tuple(
            _not_checked(guest, kind, candidate.target, targets)
        ),
        for_all=kind.chain.for_all,
    )


class Blockers:
    """Says why guests have no target, once for each kind, as that is slow."""

    def __init__(self) -> None:
        self._reasons: dict[tuple[Kind, bool], str] = {}

    def add(
        self,
        move: Move,
        kind: Kind,
        claims: Claims,
        *,
        is_proven: bool,
        source: HostState | None = None,
    ) -> Move:
        """``source`` has to be given if it can be among the kind's targets."""
        fits_alone = has_room(kind, source)
        if (key := (kind, fits_alone)) not in self._reasons:
            self._reasons[key] = _reason(kind, claims, source)
        is_certain = is_proven if fits_alone else kind.is_certain
        not_checked = (unchecked.PCPU_FALLBACK,) if kind.may_fall_back else ()
        move = dataclasses.replace(
            move, not_checked=not_checked, lacks_room=is_certain
        )
        return blocked(move, self._reasons[key], is_certain=is_certain)


def _reason(kind: Kind, claims: Claims, source: HostState | None) -> str:
    steps = [
        s for s in kind.found.steps if any(h is not source for h in s.out)
    ]
    why = 'there is no other host'
    if has_room(kind, source):
        why = kind.candidates.shortage(claims, source)
        why = f'no room beside the rest of the plan: {why}'
    elif any(host is not source for host in kind.found.left):
        why = f'no room: {kind.candidates.shortage(Claims(), source)}'
    elif steps and isinstance(last := steps[-1].test, Filter):
        why = f'only hosts {last.fault} are left'
    if kind.hosts_are_missing:
        why += '; some hosts could not be read'
    return why


def has_room(kind: Kind, source: HostState | None) -> bool:
    return any(host is not source for host in kind.hosts_with_room)


def _not_checked(
    guest: Guest, kind: Kind, target: HostState, targets: Targets
) -> Iterator[str]:
    server = guest.server
    yield from guest.mobility.not_checked
    yield from kind.chain.not_checked
    yield from (
        step for step, hosts in kind.found.undecided.items() if target in hosts
    )
    if server.hypervisor_hostname != guest.source.name:
        yield f'old node name {server.hypervisor_hostname}'
    if isinstance(targets.scheduler.snapshot.server_groups, Unknown):
        yield unchecked.SERVER_GROUPS
    # The servers that a hint names may move in this plan too.
    yield from (
        f'hint {key}' for key in server.hints or () if key in HOST_HINTS
    )
    # Ports and PCI aliases add classes that the flavor does not name.
    yield from sorted(
        {name for _, name in guest.held} - kind.chain.request.totals.keys()
    )
    zone = targets.zones.get(target.node.service_host)
    if zone and server.zone not in (None, zone):
        yield f'{MOVE_TO_ZONE} {zone}'
    if kind.ranks[target].other_pool:
        yield 'other disk pool'


def blocked(move: Move, why: str, *, is_certain: bool) -> Move:
    return dataclasses.replace(
        move,
        blocker='; '.join(filter(None, (why, move.blocker))),
        outcome=max(move.outcome, _outcome(is_certain)),
    )


def _outcome(is_certain: bool) -> Outcome:
    return Outcome.FOUND if is_certain else Outcome.UNSETTLED
