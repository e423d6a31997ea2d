"""Lists of hosts that thousands of guests can share."""

import collections
import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

from osc_virtcheck.scheduler.filters.filters import Filter, Test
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
        root: 'Hosts | None' = None,
    ) -> None:
        self.shared = self
        self._members = tuple(members)
        self._excluded: frozenset[HostState] = frozenset()
        self._results: dict[object, list[Hosts]] = {}
        # The list that this one was made from, which keeps all such lists.
        self._root = self if root is None else root
        self._lists = {self._members: self}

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

    def where(self, test: Callable[[HostState], object]) -> 'Hosts':
        return self._once(test, lambda: [filter(test, self._members)])[0]

    def sorted_by(self, key: _SortKey) -> 'Hosts':
        return self._once(key, lambda: [sorted(self._members, key=key)])[0]

    def split(self, test: Filter, passes: Test | None = None) -> list['Hosts']:
        """Return the hosts that stay, that fail, and that stay undecided.

        ``passes`` replaces the filter's own test.
        """
        passes = passes or test.passes
        if test.member_hosts is not None:
            return [
                *self._split_by_group(test.member_hosts, passes),
                self._share(()),
            ]

        def parts() -> Iterable[Iterable[HostState]]:
            if all(results := list(map(passes, self._members))):
                return self._members, (), ()
            pairs = list(zip(self._members, results, strict=True))
            return (
                (host for host, result in pairs if result is not False),
                (host for host, result in pairs if result is False),
                (host for host, result in pairs if result is None),
            )

        return self._once((Hosts.split, passes), parts)

    def _split_by_group(
        self, member_hosts: Iterable[str], passes: Test
    ) -> tuple['Hosts', 'Hosts']:
        by_name = self._root._by_service_host
        named = [h for n in member_hosts for h in by_name[n] if h in self]
        named.sort(key=self.shared._places.__getitem__)
        # One other host answers for all of them.
        if all(map(passes, itertools.islice(self.without(named), 1))):
            failed = [host for host in named if not passes(host)]
            return self.without(failed), self._share(failed)
        passed = list(filter(passes, named))
        return self._share(passed), self.without(passed)

    def _once(
        self, key: object, make: Callable[[], Iterable[Iterable[HostState]]]
    ) -> list['Hosts']:
        if key not in self._results:
            self._results[key] = list(map(self._share, make()))
        return [each.without(self._excluded) for each in self._results[key]]

    def _share(self, hosts: Iterable[HostState]) -> 'Hosts':
        members, lists = tuple(hosts), self._root._lists
        if members not in lists:
            lists[members] = Hosts(members, self._root)
        return lists[members]

    @functools.cached_property
    def _by_service_host(self) -> Mapping[str, list[HostState]]:
        found = collections.defaultdict(list)
        for host in self._members:
            found[host.node.service_host].append(host)
        return found

    @functools.cached_property
    def _places(self) -> Mapping[HostState, int]:
        return {host: place for place, host in enumerate(self._members)}
