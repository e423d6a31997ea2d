"""Choose a candidate for each guest, so that as few as possible have none.

This is bin packing in several dimensions, for which no quick method is
exact. First fit settles nearly every case, and counting most others. The rest
get an exhaustive search: of all hosts, or of a few at a time. The work is
counted in steps and not in seconds, so the result is always the same.
"""

import contextlib
import dataclasses
import functools
import itertools
import random
from collections.abc import Callable, Iterable, Sequence

from osc_virtcheck.maintenance.packing import bounds
from osc_virtcheck.maintenance.packing.candidates import Candidate, Claims
from osc_virtcheck.maintenance.packing.exhaustive import OutOfSteps, Search
from osc_virtcheck.scheduler.host_state import HostState

# A step is one look at one candidate. These take a few seconds.
STEPS = 20_000_000

# For one search of a few hosts.
_FEW_HOSTS = 4
_FEW_STRANDED = 4
_FEW_STEPS = 20_000

_Guests = Sequence[Sequence[Candidate]]


@dataclasses.dataclass(frozen=True)
class Packing:
    # For each guest, in the order given.
    candidates: Sequence[Candidate | None]
    # No packing leaves out fewer.
    least_stranded: int
    steps: int = 0

    @property
    def stranded(self) -> int:
        return self.candidates.count(None)

    @property
    def is_best(self) -> bool:
        return self.stranded == self.least_stranded

    def allowing_for(self, are_certain: Iterable[bool]) -> 'Packing':
        """Lower the bound for each guest that may have further candidates."""
        if not self.stranded:
            return self
        doubtful = sum(not is_certain for is_certain in are_certain)
        least = max(0, self.least_stranded - doubtful)
        return dataclasses.replace(self, least_stranded=least)


def pack(
    guests: Sequence[Iterable[Candidate]],
    without: HostState | None = None,
    steps: int = STEPS,
    *,
    all_or_none: bool = False,
) -> Packing:
    """Place as many guests as can be, on any host but ``without``.

    A guest is given as its candidates, the best first. Guests of one kind
    share one object and stand together, and large ones should come first.
    With ``all_or_none``, it ends once one guest is sure to be stranded.
    """

    def elsewhere(candidates: Iterable[Candidate]) -> list[Candidate]:
        return [each for each in candidates if each.target is not without]

    found = _first_fit(guests, without)
    # Start with the stranded kinds, as the others can have many candidates.
    pairs = zip(guests, found, strict=True)
    stranded = {id(kind) for kind, candidate in pairs if not candidate}
    few = _by_kind(
        elsewhere, [each for each in guests if id(each) in stranded]
    )
    best = Packing(found, bounds.least_stranded(few))
    enough = 1 if all_or_none else len(guests)

    def is_settled(packing: Packing) -> bool:
        return packing.least_stranded >= min(packing.stranded, enough)

    if is_settled(best):
        return best
    listed = _by_kind(elsewhere, guests)
    best = Packing(
        found, max(best.least_stranded, bounds.least_stranded(listed))
    )
    all_hosts = functools.partial(_all_hosts, enough=enough)
    # Each search gets 1/50, 1/3 or all of the steps that are left.
    for improve, parts in ((all_hosts, 50), (_few_hosts, 3), (all_hosts, 1)):
        share = (steps - best.steps) // parts
        if share > 0 and not is_settled(best):
            best = improve(listed, best, share)
    return best


def _by_kind(
    select: Callable[[Iterable[Candidate]], list[Candidate]],
    guests: Sequence[Iterable[Candidate]],
) -> list[list[Candidate]]:
    """Apply a function to each kind once, so that its guests stay alike."""
    kinds = {id(candidates): candidates for candidates in guests}
    found = {key: select(candidates) for key, candidates in kinds.items()}
    return [found[id(candidates)] for candidates in guests]


def _first_fit(
    guests: Sequence[Iterable[Candidate]], without: HostState | None
) -> list[Candidate | None]:
    claims = Claims()
    chosen: list[Candidate | None] = []
    for _, alike in itertools.groupby(guests, key=id):
        first, *others = alike
        # What one guest found full is full for the next of its kind.
        candidates = (each for each in first if each.target is not without)
        candidate = next(candidates, None)
        for _ in range(1 + len(others)):
            while candidate and not claims.allows(candidate.costs):
                candidate = next(candidates, None)
            if candidate:
                claims.claim(candidate.costs)
            chosen.append(candidate)
    return chosen


def _all_hosts(
    guests: _Guests, best: Packing, steps: int, enough: int
) -> Packing:
    """Raise the least number of stranded guests until a packing has it."""
    if not Search.can_take(guests):
        return best
    search, least, found = Search(guests), best.least_stranded, None
    with contextlib.suppress(OutOfSteps):
        while least < min(best.stranded, enough):
            if found := search.find(least, steps - search.steps):
                break
            least += 1
    return Packing(found or best.candidates, least, best.steps + search.steps)


def _few_hosts(guests: _Guests, best: Packing, steps: int) -> Packing:
    """Repack a few hosts with some stranded guests, many times.

    An equally good packing is taken too, as it opens other choices.
    """
    rng = random.Random(1)  # noqa: S311  # only has to be repeatable
    chosen, spent = list(best.candidates), 0
    while spent < steps and chosen.count(None) > best.least_stranded:
        out = [n for n, kind in enumerate(guests) if kind and not chosen[n]]
        out = rng.sample(out, min(len(out), _FEW_STRANDED))
        kinds = [
            guests[out[0]],
            *rng.choices(guests, k=rng.randint(1, _FEW_HOSTS - 1)),
        ]
        hosts = {rng.choice(kind).target for kind in kinds if kind}
        places = out + [
            n for n, c in enumerate(chosen) if c and c.target in hosts
        ]
        rng.shuffle(places)
        spent += _repack(guests, chosen, places, hosts)
    return Packing(chosen, best.least_stranded, best.steps + spent)


def _repack(
    guests: _Guests,
    chosen: list[Candidate | None],
    places: Sequence[int],
    hosts: set[HostState],
) -> int:
    """Change these places of ``chosen``, and return the steps that it took."""
    claims = Claims(c for c in chosen if c and c.target not in hosts)
    some = [guests[n] for n in places]

    def on_hosts(kind: Iterable[Candidate]) -> list[Candidate]:
        return claims.remaining(c for c in kind if c.target in hosts)

    search = Search(_by_kind(on_hosts, some))
    stranded = sum(not chosen[n] for n in places)
    for goal in (stranded - 1, stranded):
        with contextlib.suppress(OutOfSteps):
            if found := search.find(goal, _FEW_STEPS):
                for n, candidate in zip(places, found, strict=True):
                    chosen[n] = candidate
                break
    return search.steps + 10 * len(guests) + sum(map(len, some))
