"""Stand-ins for the names of providers, traits and resource classes."""

import re
from collections.abc import Iterator

from osc_virtcheck.facts.redaction.stand_ins import StandIns
from osc_virtcheck.model.base import items, known
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.request import pinning, request

_CUSTOM = 'CUSTOM_'
_PMEM = 'CUSTOM_PMEM_NAMESPACE_'


class PlacementNames:
    def __init__(self, snapshot: Snapshot, stand_ins: StandIns) -> None:
        self._stand_ins = stand_ins
        # Placement requires the prefix on every name that a site adds.
        self.standard = {
            name for name in _names(snapshot) if not name.startswith(_CUSTOM)
        }
        self._not_hosts = {
            *(
                p.name
                for p in known(snapshot.providers) or ()
                if not p.is_root
            ),
            *(
                s.provider.name
                for s in known(snapshot.sharing_providers) or ()
            ),
        } - {node.hypervisor_hostname for node in items(snapshot.nodes)}

    def provider(self, name: str) -> str:
        if name in self._not_hosts:
            return self._stand_ins.get('provider-', name)
        return self._stand_ins.host(name)

    def name(self, name: str) -> str:
        """Return the stand-in for a trait or a resource class."""
        if name in self.standard:
            return name
        if name.startswith(_PMEM):
            stem = _PMEM
        elif name.startswith(_CUSTOM):
            # Keep the sort order relative to the persistent memory classes.
            stem = 'CUSTOM_NAME_' if name < _PMEM else 'CUSTOM_SITE_'
        else:
            stem = 'UNKNOWN_'
        return self._stand_ins.get(stem, name)

    def traits(self, text: str) -> str:
        """Keep the marks that Placement reads as part of a query."""
        return re.sub(r'[^,!\s]+', lambda match: self.name(match[0]), text)

    def pmem_label(self, label: str) -> str:
        """Return the label from which Nova makes the class's stand-in."""
        name = re.sub('[^0-9A-Za-z]+', '_', _PMEM + label).upper()
        return self.name(name).removeprefix(_PMEM)


def _names(snapshot: Snapshot) -> Iterator[str]:
    yield from request.STANDARD_CLASSES
    yield from (request.DISABLED_TRAIT, pinning.HYPERTHREADING)
    if vocabulary := known(snapshot.vocabulary):
        yield from vocabulary.traits
        yield from known(vocabulary.resource_classes) or ()
    sharing = [s.provider for s in known(snapshot.sharing_providers) or ()]
    for provider in (*(known(snapshot.providers) or ()), *sharing):
        yield from known(provider.traits) or ()
        yield from (u.resource_class for u in known(provider.usages) or ())
