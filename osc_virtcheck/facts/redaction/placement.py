"""Stand-ins for the names of providers, traits and resource classes."""

import re
from collections.abc import Iterator

from osc_virtcheck.facts.redaction.stand_ins import StandIns
from osc_virtcheck.model.base import items, known
from osc_virtcheck.model.providers import Provider
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.request import pinning, request

_CUSTOM = 'CUSTOM_'


class PlacementNames:
    def __init__(self, snapshot: Snapshot, stand_ins: StandIns) -> None:
        self._stand_ins = stand_ins
        # Placement requires the prefix on every name that a site adds.
        self.standard = {
            name for name in _names(snapshot) if not name.startswith(_CUSTOM)
        }
        providers = known(snapshot.providers) or ()
        self._not_hosts = {p.name for p in providers if not p.is_root}
        self._not_hosts |= {p.name for p in _sharing(snapshot)}
        self._not_hosts -= {
            n.hypervisor_hostname for n in items(snapshot.nodes)
        }

    def provider(self, name: str) -> str:
        if name in self._not_hosts:
            return self._stand_ins.get('provider-', name)
        return self._stand_ins.host(name)

    def name(self, name: str) -> str:
        """Return the stand-in for a trait or a resource class."""
        if name in self.standard:
            return name
        if name.startswith(request.PMEM_PREFIX):
            stem = request.PMEM_PREFIX
        elif name.startswith(_CUSTOM):
            # Keep the sort order relative to the persistent memory classes.
            stem = (
                'CUSTOM_NAME_'
                if name < request.PMEM_PREFIX
                else 'CUSTOM_SITE_'
            )
        else:
            stem = 'UNKNOWN_'
        return self._stand_ins.get(stem, name)

    def traits(self, text: str) -> str:
        """Keep the marks that Placement reads as part of a query."""
        return re.sub(r'[^,!\s]+', lambda match: self.name(match[0]), text)

    def pmem_label(self, label: str) -> str:
        """Return the label from which Nova makes the class's stand-in."""
        name = request.pmem_class(label)
        return self.name(name).removeprefix(request.PMEM_PREFIX)


def _sharing(snapshot: Snapshot) -> list[Provider]:
    return [s.provider for s in known(snapshot.sharing_providers) or ()]


def _names(snapshot: Snapshot) -> Iterator[str]:
    yield from request.STANDARD_CLASSES
    yield from (request.DISABLED_TRAIT, pinning.HYPERTHREADING)
    if vocabulary := known(snapshot.vocabulary):
        yield from vocabulary.traits
        yield from known(vocabulary.resource_classes) or ()
    for provider in (*(known(snapshot.providers) or ()), *_sharing(snapshot)):
        yield from known(provider.traits) or ()
        yield from (u.resource_class for u in known(provider.usages) or ())
