"""A lower bound on the number of waves, found without a search.

Take a set of hosts, and the guests that can never leave it. In every wave,
the hosts that stay in service have to hold them all. So the hosts that are out
cannot be larger together than what is free in the set.
"""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from osc_virtcheck.maintenance.waves.movers import Mover
from osc_virtcheck.scheduler.filters.filters import Slots
from osc_virtcheck.scheduler.host_state import HostState


class _Limit(NamedTuple):
    """One resource class in one set of hosts."""

    # What each host would have free without its guests.
    rooms: Mapping[HostState, int]
    # How many guests take each amount.
    amounts: Mapping[int, int]

    def spare(self) -> Iterator[tuple[int, int]]:
        """Yield each unit to count in, and how many of it are free."""
        rooms = collections.Counter(self.rooms.values())
        for unit in {1, *self.amounts}:
            yield unit, _count(rooms, unit) - _count(self.amounts, unit)


class LowerBound:
    def __init__(self, movers: Sequence[Mover], *, with_risks: bool) -> None:
        self._held: dict[str, collections.Counter[HostState]] = (
            collections.defaultdict(collections.Counter)
        )
        self._slots: dict[str, Slots] = {}
        by_set = collections.defaultdict(list)
        for mover in movers:
            for (_, name), amount, _ in mover.held:
                self._held[name][mover.source] += amount
            for test in mover.guest_class.candidates.limits:
                if test.slots:
                    self._slots[test.slots.key] = test.slots
            hosts = mover.targets(with_risks=with_risks).hosts
            # With risks, this is a proof, which needs every filter to be sure.
            if mover.source in hosts and (
                mover.guest_class.is_certain or not with_risks
            ):
                by_set[hosts].append(mover)
        amounts = {hosts: _amounts(some) for hosts, some in by_set.items()}
        self._limits: list[_Limit] = []
        for hosts in amounts:
            inside = (amounts[other] for other in amounts if other <= hosts)
            self._limits += self._limits_for(
                hosts, sum(inside, collections.Counter())
            )

    def never_empty(self) -> set[HostState]:
        """Return the hosts that cannot be emptied, even one at a time."""
        found: set[HostState] = set()
        for limit in self._limits:
            too_large = min(
                unit * (spare + 1) for unit, spare in limit.spare()
            )
            found.update(
                h for h, room in limit.rooms.items() if room >= too_large
            )
        return found

    def waves(self, hosts: Set[HostState]) -> int:
        """Return the least number of waves in which these can be emptied."""
        least = min(1, len(hosts))
        for limit in self._limits:
            rooms = collections.Counter(
                n for h, n in limit.rooms.items() if h in hosts
            )
            for unit, spare in limit.spare():
                least = max([least, *_least_waves(rooms, unit, spare)])
        return least

    def _limits_for(
        self, hosts: Set[HostState], amounts: Mapping[tuple[str, int], int]
    ) -> Iterator[_Limit]:
        by_name: dict[str, dict[int, int]] = collections.defaultdict(dict)
        for (name, amount), count in amounts.items():
            by_name[name][amount] = count
        for name, counts in by_name.items():
            slots, rooms = self._slots.get(name), {}
            # So small a server group leaves half of the hosts free.
            if slots and 2 * sum(counts.values()) <= len(hosts):
                continue
            for host in hosts:
                free = slots.free(host) if slots else _free(host, name)
                if free is None:
                    break
                rooms[host] = max(0, free) + self._held[name][host]
            else:
                yield _Limit(rooms, counts)


def _free(host: HostState, name: str) -> int | None:
    """Return None for a pool, which stays when one of its hosts is out."""
    resources = host.tree.resources_of_class(name)
    if any(each.pool for each in resources):
        return None
    return sum(max(0, each.free) for each in resources)


def _amounts(movers: Iterable[Mover]) -> collections.Counter[tuple[str, int]]:
    """Count the guests by the least that each takes of a class."""
    found: collections.Counter[tuple[str, int]] = collections.Counter()
    for mover in movers:
        totals = mover.guest_class.chain.request.totals
        limits = mover.guest_class.candidates.limits
        found.update(
            (name, min(amount, totals[name]))
            for (_, name), amount in mover.guest.held.items()
            if name in totals and amount > 0
        )
        found.update((test.slots.key, 1) for test in limits if test.slots)
    return found


def _count(amounts: Mapping[int, int], unit: int) -> int:
    return sum(amount // unit * count for amount, count in amounts.items())


def _least_waves(
    rooms: Mapping[int, int], unit: int, spare: int
) -> Iterator[int]:
    """Yield bounds on the waves, if each can take out ``spare`` units."""
    count = 0
    for room in sorted(rooms, reverse=True):
        count += rooms[room]
        if 0 < room // unit <= spare:
            yield -(-count // (spare // (room // unit)))
    if spare > 0:
        yield -(-_count(rooms, unit) // spare)
