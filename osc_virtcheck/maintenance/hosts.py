"""Lists of hosts that thousands of guests can share."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

from osc_virtcheck.scheduler.filters.filters import Test
from osc_virtcheck.scheduler.host_state import HostState

_Members = tuple[HostState, ...]
_SortKey = Callable[[HostState], tuple[int, ...]]


class Hosts:
    """A shared list of hosts, less the few that one server group rules out.

    A large cloud has thousands of groups. With a list for each, time and
    memory would grow with the square of its size. So each test and each sort
    runs once on the shared list, and its result is shared too.
    """

    def __init__(
        self,
        members: Iterable[HostState],
        lists: dict[_Members, 'Hosts'] | None = None,
    ) -> None:
        self.shared = self
        self._members = tuple(members)
        self._excluded: frozenset[HostState] = frozenset()
        self._results: dict[object, list[Hosts]] = {}
        # All that were made from the same first list. Equal ones are one.
        self._lists = {self._members: self} if lists is None else lists

    def __iter__(self) -> Iterator[HostState]:
        is_excluded = self._excluded.__contains__
        return itertools.filterfalse(is_excluded, self._members)

    def __len__(self) -> int:
        return len(self._members) - len(self._excluded)

    def __contains__(self, host: object) -> bool:
        return host in self.shared._places and host not in self._excluded

    def has_other_than(self, host: HostState | None) -> bool:
        return any(each is not host for each in self)

    def without(self, hosts: Iterable[HostState]) -> 'Hosts':
        if not (excluded := list(filter(self.__contains__, hosts))):
            return self
        fewer = copy.copy(self)
        fewer._excluded = self._excluded.union(excluded)
        return fewer

    def only(self, hosts: Iterable[HostState]) -> 'Hosts':
        kept = filter(self.__contains__, hosts)
        return self._share(sorted(kept, key=self.shared._places.__getitem__))

    def where(self, test: Callable[[HostState], object]) -> 'Hosts':
        return self._once(test, lambda: [filter(test, self._members)])[0]

    def sorted_by(self, key: _SortKey) -> 'Hosts':
        return self._once(key, lambda: [sorted(self._members, key=key)])[0]

    def split(self, test: Test) -> list['Hosts']:
        """Return the hosts that stay, that fail, and that stay undecided."""

        def parts() -> Iterable[Iterable[HostState]]:
            if all(results := list(map(test, self._members))):
                return self._members, (), ()
            pairs = list(zip(self._members, results, strict=True))
            return (
                (host for host, result in pairs if result is not False),
                (host for host, result in pairs if result is False),
                (host for host, result in pairs if result is None),
            )

        return self._once(test, parts)

    def _once(
        self, key: object, make: Callable[[], Iterable[Iterable[HostState]]]
    ) -> list['Hosts']:
        if key not in self._results:
            self._results[key] = list(map(self._share, make()))
        return [each.without(self._excluded) for each in self._results[key]]

    def _share(self, hosts: Iterable[HostState]) -> 'Hosts':
        if (members := tuple(hosts)) not in self._lists:
            self._lists[members] = Hosts(members, self._lists)
        return self._lists[members]

    @functools.cached_property
    def _places(self) -> Mapping[HostState, int]:
        return {host: place for place, host in enumerate(self._members)}
