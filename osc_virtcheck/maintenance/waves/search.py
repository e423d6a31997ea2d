"""Try orders of the hosts, and keep the one that needs the fewest waves."""

import collections
import contextlib
import dataclasses
import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from osc_virtcheck.maintenance.packing import finder
from osc_virtcheck.maintenance.packing.candidates import Claims
from osc_virtcheck.maintenance.waves.lower_bound import LowerBound
from osc_virtcheck.maintenance.waves.movers import Mover, Movers
from osc_virtcheck.maintenance.waves.wave import Budget, Rules, Wave
from osc_virtcheck.scheduler.host_state import HostState

# For the orders after the first two, and for the full search in each order.
_STEPS = 15_000_000
_STEPS_PER_ORDER = 3_000_000

# Takes a label and a total, and gives a function that counts work as done.
Progress = Callable[
    [str, int], contextlib.AbstractContextManager[Callable[[int], object]]
]


@dataclasses.dataclass
class Plan:
    waves: list[Wave]
    # The hosts that were not emptied, and what is taken in the end.
    left: dict[HostState, list[Mover]]
    claims: Claims
    lower_bound: int = 0

    @property
    def cost(self) -> tuple[int, ...]:
        """A sort key. The lowest is the best plan."""
        risky = sum(
            len(wave.hosts) for wave in self.waves if wave.rules.with_risks
        )
        moves = sum(len(wave.moves) for wave in self.waves)
        return len(self.left), bool(risky), len(self.waves), risky, moves


class Limits(NamedTuple):
    """How many hosts one wave can take out."""

    hosts: int | None = None
    per_zone: int | None = None


class Search:
    """``guests`` has an entry for each host that is to be emptied.

    ``zones`` has the zone of each. ``patched`` has the IDs of the nodes that
    guests go to if they can.
    """

    def __init__(
        self,
        guests: Mapping[HostState, Sequence[Mover]],
        targets: Sequence[HostState],
        movers: Movers,
        limits: Limits,
        zones: Mapping[HostState, str | None],
        patched: Set[str],
    ) -> None:
        self._guests, self._movers = guests, movers
        self._zones, self._patched = zones, patched
        self._max_hosts = limits.hosts or len(guests) or 1
        self._max_per_zone = limits.per_zone or self._max_hosts
        every = [mover for some in guests.values() for mover in some]
        self._safe_bound = LowerBound(every, with_risks=False)
        self._bound = LowerBound(every, with_risks=True)
        self.never_empty = {
            h for h in self._bound.never_empty() if guests.get(h)
        }

        # The hosts that some guests depend on go first, and are filled last.
        sets = sorted(dict.fromkeys(m.safe.hosts for m in every), key=len)
        self._set_of = {
            host: next(
                (n for n, hosts in enumerate(sets) if host in hosts), -1
            )
            for host in targets
        }
        self._order = sorted(targets, key=self._first_out)

    def best(self, progress: Progress) -> Plan:
        best, spent = None, 0
        for number, (order, keeps_room) in enumerate(self._orders()):
            budget = Budget(_STEPS_PER_ORDER)
            with progress('Planning waves', len(self._guests)) as advance:
                plan = self._plan(order, Rules(keeps_room), budget, advance)
            if best is None or plan.cost < best.cost:
                best = plan
                best.lower_bound = self._lower_bound(plan)
            spent += _STEPS_PER_ORDER - budget.steps
            ideal = len(self.never_empty), False, best.lower_bound
            is_best = best.cost[:3] == ideal
            after_next = spent + spent // (number + 1)
            if is_best or not plan.waves or (number and after_next > _STEPS):
                break
        return best or plan

    def _first_out(self, host: HostState) -> tuple[int, int, int]:
        size = sum(
            each.capacity or 0
            for each in host.tree.resources_of_class('MEMORY_MB')
        )
        return self._set_of[host], -size, -finder.free_memory_mib(host)

    def _orders(self) -> Iterator[tuple[Sequence[HostState], bool]]:
        yield self._order, True
        # The same share of each set in each wave.
        shares = {}
        for _, group in itertools.groupby(self._order, self._set_of.get):
            hosts = list(group)
            shares.update({h: n / len(hosts) for n, h in enumerate(hosts)})
        yield sorted(shares, key=shares.__getitem__), False
        rng = random.Random(1)  # noqa: S311  # only has to be repeatable
        while True:
            hosts = rng.sample(self._order, len(self._order))
            if rng.randrange(2):
                hosts.sort(key=self._set_of.__getitem__)
            yield hosts, bool(rng.randrange(2))

    def _plan(
        self,
        order: Sequence[HostState],
        rules: Rules,
        budget: Budget,
        advance: Callable[[int], object],
    ) -> Plan:
        left = {h: list(self._guests[h]) for h in order if h in self._guests}
        plan = Plan([], left, Claims())
        while wave := self._next_wave(plan, order, rules, budget):
            plan.waves.append(wave)
            for host in wave.hosts:
                del plan.left[host]
            for mover, candidate in wave.moves.items():
                plan.claims.claim(mover.held, -1)
                if candidate.target in plan.left:
                    plan.left[candidate.target].append(
                        self._movers.after(mover, candidate)
                    )
            advance(len(wave.hosts))
        return plan

    def _next_wave(
        self,
        plan: Plan,
        order: Sequence[HostState],
        first: Rules,
        budget: Budget,
    ) -> Wave | None:
        # A guest moves only once if its target is patched, or never goes out.
        targets = sorted(
            reversed(order),
            key=lambda host: (
                host in plan.left,
                host not in self._guests,
                host.node.id not in self._patched,
            ),
        )
        places = {host: place for place, host in enumerate(targets)}
        for rules in dict.fromkeys((first, Rules(), Rules(with_risks=True))):
            wave = Wave(plan.claims, places, rules, budget)
            out: collections.Counter[str | None] = collections.Counter()
            for host, movers in plan.left.items():
                if len(wave.hosts) == self._max_hosts:
                    break
                zone = self._zones[host]
                if (
                    host not in self.never_empty
                    and out[zone] < self._max_per_zone
                ):
                    wave.add(host, movers)
                    out[zone] += host in wave.hosts
            if wave.hosts:
                return wave
        return None

    def _lower_bound(self, plan: Plan) -> int:
        safe = itertools.takewhile(
            lambda wave: not wave.rules.with_risks, plan.waves
        )
        hosts = {host for wave in plan.waves for host in wave.hosts}
        by_zone = collections.Counter(self._zones[host] for host in hosts)
        return max(
            self._safe_bound.waves(
                {host for wave in safe for host in wave.hosts}
            ),
            self._bound.waves(hosts),
            -(-len(hosts) // self._max_hosts),
            *(-(-count // self._max_per_zone) for count in by_zone.values()),
        )
