"""Gives each region those names on the command line that it has."""

import argparse
import copy
import enum
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from osc_virtcheck import wording
from osc_virtcheck.capacity import capacity
from osc_virtcheck.facts import file
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import CannotAnswer, NotFound, items, known
from osc_virtcheck.model.selection import NodeSelector, ServerSelector
from osc_virtcheck.model.snapshot import Snapshot


class _Role(enum.Enum):
    # A region that has none of the names has no rows.
    SELECTS = enum.auto()
    # The same, but --need asks for each of the names in every region.
    IS_NEEDED = enum.auto()
    # A region that has none of the names does without the option.
    INFORMS = enum.auto()


class _Option(NamedTuple):
    dest: str
    noun: str
    role: _Role
    # Raises ``NotFound`` if it is certain that a region lacks a name.
    find: Callable[[Snapshot, str], object]

    def names(self, args: argparse.Namespace) -> list[str]:
        value = getattr(args, self.dest, None) or []
        return [value] if isinstance(value, str) else value

    def lacks(self, snapshot: Snapshot, name: str) -> bool:
        try:
            self.find(snapshot, name)
        except NotFound:
            # In a redacted file it may be there, under a stand-in.
            return not snapshot.is_redacted
        except CannotAnswer:
            # The question meets this too, and reports it.
            pass
        return False

    def describe(self, names: Sequence[str]) -> str:
        return f'{self.noun} {wording.some(repr(name) for name in names)}'


def _find_host(snapshot: Snapshot, name: str) -> None:
    if not snapshot.unreadable_nodes:
        selection.select_nodes(snapshot, NodeSelector((name.strip(),)))


def _find_zone(snapshot: Snapshot, name: str) -> None:
    # 'flavor fit' also takes <zone>:<host>.
    if ':' in name:
        _find_host(snapshot, name.rpartition(':')[2])
    else:
        selection.allowed_hosts(snapshot, NodeSelector(zones=(name,)))


def _find_aggregate(snapshot: Snapshot, name: str) -> None:
    selection.find_aggregates(snapshot, [name])


def _find_server(snapshot: Snapshot, name: str) -> None:
    if (servers := known(snapshot.servers)) and not servers.errors:
        selector = ServerSelector((name,), all_projects=True)
        selection.select_servers(snapshot, selector)


def _find_flavor(snapshot: Snapshot, name: str) -> None:
    selection.find_flavors(snapshot, [name])


def _find_class(snapshot: Snapshot, name: str) -> None:
    capacity.check_classes(snapshot, [name])


def _options() -> list[_Option]:
    @functools.cache
    def node_ids(name: str) -> set[str]:
        return {node.id for node in items(file.load(name).nodes)}

    def find_history(snapshot: Snapshot, name: str) -> None:
        if node_ids(name).isdisjoint(n.id for n in items(snapshot.nodes)):
            raise NotFound(name)

    selects, informs = _Role.SELECTS, _Role.INFORMS
    return [
        _Option('hypervisors', 'hypervisor', selects, _find_host),
        _Option('host', 'hypervisor', selects, _find_host),
        _Option('zones', 'availability zone', selects, _find_zone),
        _Option('aggregates', 'aggregate', selects, _find_aggregate),
        _Option('server', 'server', selects, _find_server),
        _Option('resource_classes', 'resource class', selects, _find_class),
        _Option('flavors', 'flavor', _Role.IS_NEEDED, _find_flavor),
        _Option('shared_disk', 'aggregate', informs, _find_aggregate),
        _Option('local_disk', 'aggregate', informs, _find_aggregate),
        _Option('history', 'host of the file', informs, find_history),
    ]


class RegionOptions:
    """The options for one region, without the names that it lacks."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = copy.copy(args)
        self.remarks: list[str] = []
        self.selects_nothing = False
        # Whether --need asks for something that this region lacks.
        self.is_unsettled = False

    def drop(self, option: _Option, absent: Sequence[str]) -> None:
        if self.selects_nothing or not absent:
            return
        left = [n for n in option.names(self.args) if n not in absent]
        setattr(self.args, option.dest, left)
        remark = f'It has no {option.describe(absent)}'
        if option.role is _Role.IS_NEEDED:
            self.is_unsettled = self.args.need is not None
        if not left and option.role is not _Role.INFORMS:
            self.selects_nothing = True
            self.remarks.append(f'{remark}, so it is left out')
        elif not left or option.role is _Role.IS_NEEDED:
            self.remarks.append(remark)


def divide(
    args: argparse.Namespace, snapshots: Sequence[Snapshot], *, has_all: bool
) -> list[RegionOptions]:
    """Return the options of each region.

    If it ``has_all`` regions, a name that none of them has is refused.
    """
    regions = [RegionOptions(args) for _ in snapshots]
    for option in _options():
        names = option.names(args)
        absent = [[n for n in names if option.lacks(s, n)] for s in snapshots]
        nowhere = [n for n in names if all(n in each for each in absent)]
        if nowhere and has_all:
            raise CannotAnswer(
                f'No region has any {option.describe(nowhere)}; check the '
                'name, or add the facts file of its region'
            )
        for region, its_absent in zip(regions, absent, strict=True):
            region.drop(option, its_absent)
    return regions
