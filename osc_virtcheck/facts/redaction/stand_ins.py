"""Gives each name a stand-in: its kind, and its rank among that kind.

Ranks keep the order, by which plans break their ties. They tell nothing else
of a name, so there is no hash to test a guess against.
"""

import collections
import functools
import itertools
from collections.abc import Collection, Iterator

from osc_virtcheck.facts.redaction.records import Text
from osc_virtcheck.model.base import items, known
from osc_virtcheck.model.nodes import LOCAL_ID
from osc_virtcheck.model.selection import natural
from osc_virtcheck.model.snapshot import Snapshot

_HOST = 'host-'
_ID = '00000000-0000-4000-8000-'
_ID_DIGITS = 12

# Rows show these kinds in natural order. All others are sorted as text.
_NATURAL = ('aggregate-', 'flavor-', 'group-', 'project-', 'server-', 'zone-')


class StandIns:
    """Until ``assign`` is called, it only notes names, and returns them."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._hypervisors = {
            node.hypervisor_hostname for node in items(snapshot.nodes)
        }
        self._host_ids = set(_named_by_id(snapshot))
        self._is_assigned = False
        self._by_stem: dict[str, dict[str, str]] = collections.defaultdict(
            dict
        )

    def get(self, stem: str, name: str) -> str:
        """Return ``stem`` and a number. An empty name stays empty."""
        if name and not self._is_assigned:
            self._by_stem[stem][name] = name
        return name and self._by_stem[stem][name]

    def for_kind(self, kind: str) -> Text:
        return functools.partial(self.get, f'{kind}-')

    def host(self, name: str) -> str:
        return self.get(_HOST, name)

    def id(self, text: str) -> str:
        # A bare-metal node is named by its ID, and the audit relies on that.
        return self.get(_HOST if text in self._host_ids else _ID, text)

    def node_id(self, text: str) -> str:
        return text if text == LOCAL_ID else self.id(text)

    def assign(self) -> None:
        for stem, names in self._by_stem.items():
            if stem == _HOST:
                names.update(_hosts(list(names), self._hypervisors))
            else:
                order = natural if stem in _NATURAL else None
                names.update(_ranks(stem, sorted(names, key=order)))
        self._is_assigned = True


def _named_by_id(snapshot: Snapshot) -> Iterator[str]:
    pairs = [(n.id, n.hypervisor_hostname) for n in items(snapshot.nodes)]
    pairs += ((root.uuid, root.name) for root in snapshot.roots.values())
    for consumer in filter(None, map(known, snapshot.consumers.values())):
        pairs += ((a.root_uuid, a.root_name) for a in consumer.allocations)
    return (name for uuid, name in pairs if uuid == name)


def _ranks(stem: str, names: Collection[str]) -> dict[str, str]:
    width = _ID_DIGITS if stem == _ID else len(str(len(names)))
    return {
        name: f'{stem}{rank:0{width}}' for rank, name in enumerate(names, 1)
    }


def _hosts(
    names: Collection[str], hypervisors: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Names that share a short name, in any letter case, still do so."""
    spellings: dict[str, dict[str, None]] = collections.defaultdict(dict)
    places: dict[str, tuple[list[str], str]] = {}
    # A hypervisor's name comes first, and decides its short name's place.
    for name in sorted(
        names, key=lambda n: (n not in hypervisors, natural(n))
    ):
        short = name.partition('.')[0]
        spellings[short.lower()][short] = None
        places.setdefault(short.lower(), natural(name))
    numbers = _ranks('', sorted(places, key=places.__getitem__))
    shorts = {
        short: f'{stem}-{numbers[key]}'
        for key, alike in spellings.items()
        for short, stem in zip(alike, _host_stems(), strict=False)
    }
    dotted = {name.partition('.')[2] for name in names if '.' in name}
    domains = _ranks('.dns-', sorted(dotted, key=natural))
    for name in names:
        short, dot, domain = name.partition('.')
        yield name, shorts[short] + (dot and f'{domains[domain]}.invalid')


def _host_stems() -> Iterator[str]:
    yield from map(''.join, itertools.product('hH', 'oO', 'sS', 'tT'))
    yield from (f'host{number}' for number in itertools.count())
