"""Find a target for each guest, so that all of them fit together."""

import collections
import dataclasses
import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence

from osc_virtcheck.maintenance import moves
from osc_virtcheck.maintenance.moves import Move
from osc_virtcheck.maintenance.packing import finder, search
from osc_virtcheck.maintenance.packing.candidates import Candidate, Claims
from osc_virtcheck.maintenance.packing.search import Packing
from osc_virtcheck.maintenance.targets import GuestClass, Targets
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move.check import MoveChecker
from osc_virtcheck.scheduler.move.guests import Guest


def plan(
    guests: Iterable[Guest], checker: MoveChecker, targets: Targets
) -> list[Move]:
    """Return a move for each guest, in order. No source may be a target."""
    found = {guest: moves.choose_method(guest, checker) for guest in guests}
    classes = {
        guest: targets.for_move(move.check.rules)
        for guest, move in found.items()
        if move.check.rules
    }
    packing = pack(list(classes.values()))
    claims, blockers = Claims(packing.candidates), moves.Blockers()
    is_proven = packing.least_stranded > 0
    for guest, candidate in zip(classes, packing.candidates, strict=True):
        move, guest_class = found[guest], classes[guest]
        if candidate:
            move = moves.with_target(move, guest_class, candidate)
        else:
            move = blockers.add(move, guest_class, claims, is_proven=is_proven)
        found[guest] = move
    return list(found.values())


def pack(guests: Sequence[GuestClass]) -> Packing:
    """Spread guests as Nova does, unless a tighter packing strands fewer.

    ``least_stranded`` counts only guests that are stranded for certain.
    """
    places = collections.defaultdict(list)
    for place, guest in enumerate(guests):
        places[guest].append(place)
    order = [n for g in sorted(places, key=_hardest_first) for n in places[g]]
    queue = [guests[place] for place in order]
    without_room = sum(not guest.hosts_with_room for guest in queue)
    best = Packing(list(_spread(queue)), without_room)
    if not best.is_best:
        tight = search.pack([guest.candidates for guest in queue])
        if tight.stranded >= best.stranded:
            tight = dataclasses.replace(tight, candidates=best.candidates)
        best = tight
    best = best.allowing_for(guest.is_certain for guest in queue)
    chosen = dict(zip(order, best.candidates, strict=True))
    candidates = [chosen[place] for place in range(len(guests))]
    return dataclasses.replace(best, candidates=candidates)


def _hardest_first(guest: GuestClass) -> tuple[int, int]:
    return len(guest.hosts_with_room), -guest.memory_mib


def _spread(queue: Sequence[GuestClass]) -> Iterator[Candidate | None]:
    """Give each guest the emptiest of the hosts with the best rank."""
    claims = Claims()
    taken_mib: collections.Counter[HostState] = collections.Counter()
    for guest, alike in itertools.groupby(queue):
        missing = len(list(alike))
        for _, hosts in itertools.groupby(guest.hosts_with_room, guest.rank):
            heap = [
                (taken_mib[host] - finder.free_memory_mib(host), place, host)
                for place, host in enumerate(hosts)
            ]
            heapq.heapify(heap)
            while heap and missing:
                key, place, host = heapq.heappop(heap)
                offered = guest.candidates.on(host)
                found = (c for c in offered if claims.allows(c.costs))
                if candidate := next(found, None):
                    claims.claim(candidate.costs)
                    taken_mib[host] += guest.memory_mib
                    heapq.heappush(heap, (key + guest.memory_mib, place, host))
                    missing -= 1
                    yield candidate
            if not missing:
                break
        yield from [None] * missing
