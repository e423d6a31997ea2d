"""A target for each of some guests, with room counted over them all."""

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
from osc_virtcheck.maintenance.targets import Kind, Targets
from osc_virtcheck.scheduler.host_state import HostState
from osc_virtcheck.scheduler.move.check import MoveChecker
from osc_virtcheck.scheduler.move.guests import Guest


def plan(
    guests: Iterable[Guest], checker: MoveChecker, targets: Targets
) -> list[Move]:
    """Return a move for each guest, in order. No source may be a target."""
    found = {guest: moves.prepare(guest, checker) for guest in guests}
    kinds = {
        guest: targets.for_move(move.check.rules)
        for guest, move in found.items()
        if move.check.rules
    }
    packing = pack(list(kinds.values()))
    claims, blockers = Claims(packing.candidates), moves.Blockers()
    is_proven = packing.least_stranded > 0
    for guest, candidate in zip(kinds, packing.candidates, strict=True):
        move, kind = found[guest], kinds[guest]
        if candidate:
            move = moves.placed(move, kind, candidate, checker.scheduler)
        else:
            move = blockers.add(move, kind, claims, is_proven=is_proven)
        found[guest] = move
    return list(found.values())


def pack(guests: Sequence[Kind]) -> Packing:
    """Spread guests as Nova does, unless a tighter packing strands fewer.

    ``least_stranded`` counts only the guests of which that is certain.
    """
    counts = collections.Counter(guests)
    kinds = sorted(counts, key=_hardest_first)
    queue = [kind for kind in kinds for _ in range(counts[kind])]
    best = Packing(
        list(_spread(queue)), sum(not kind.hosts_with_room for kind in queue)
    )
    if not best.is_best:
        tight = search.pack([kind.candidates for kind in queue])
        if tight.stranded >= best.stranded:
            tight = dataclasses.replace(tight, candidates=best.candidates)
        best = tight
    best = best.with_doubts(kind.is_certain for kind in queue)
    # Back into the order in which the guests were given.
    pairs = zip(queue, best.candidates, strict=True)
    chosen = {
        kind: iter([candidate for _, candidate in alike])
        for kind, alike in itertools.groupby(pairs, lambda pair: pair[0])
    }
    candidates = [next(chosen[kind]) for kind in guests]
    return dataclasses.replace(best, candidates=candidates)


def _hardest_first(kind: Kind) -> tuple[int, int]:
    return len(kind.hosts_with_room), -kind.memory_mib


def _spread(queue: Sequence[Kind]) -> Iterator[Candidate | None]:
    """Yield for each guest the best rank with the most free memory."""
    claims = Claims()
    taken_mib: collections.Counter[HostState] = collections.Counter()
    for kind, alike in itertools.groupby(queue):
        missing = len(list(alike))
        for _, hosts in itertools.groupby(kind.hosts_with_room, kind.rank):
            heap = [
                (taken_mib[host] - finder.free_memory_mib(host), place, host)
                for place, host in enumerate(hosts)
            ]
            heapq.heapify(heap)
            while heap and missing:
                key, place, host = heapq.heappop(heap)
                offered = kind.candidates.on(host)
                found = (c for c in offered if claims.allows(c.costs))
                if candidate := next(found, None):
                    claims.claim(candidate.costs)
                    taken_mib[host] += kind.memory_mib
                    heapq.heappush(heap, (key + kind.memory_mib, place, host))
                    missing -= 1
                    yield candidate
            if not missing:
                break
        yield from [None] * missing
