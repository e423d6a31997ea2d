"""What to call an object, in the same way for both files."""

import collections
from collections.abc import Iterable, Sequence

from osc_virtcheck.model.base import items, known
from osc_virtcheck.model.snapshot import Snapshot


class Names:
    """By ID, the name in the last file, with the ID if others share it."""

    def __init__(self, files: Sequence[Snapshot], *, with_ids: bool) -> None:
        self._with_ids = with_ids
        self.hosts = self._labels(
            (n.id, n.hypervisor_hostname)
            for f in files
            for n in items(f.nodes)
        )
        self.servers = self._labels(
            (s.id, s.name) for f in files for s in items(f.servers)
        )
        self.providers = self._labels(
            (p.uuid, p.name) for f in files for p in known(f.providers) or ()
        )
        self.aggregates = self._labels(
            (a.uuid, a.name) for f in files for a in known(f.aggregates) or ()
        )

    def find_name(self, uuid: str) -> str:
        """Return the name of a server, provider or aggregate, or the UUID."""
        kinds = self.servers, self.providers, self.aggregates
        return next((names[uuid] for names in kinds if uuid in names), uuid)

    def _labels(
        self, pairs: Iterable[tuple[str, str | None]]
    ) -> dict[str, str]:
        names = {uuid: name for uuid, name in pairs if name}
        counts = collections.Counter(names.values())
        return {
            uuid: f'{name} ({uuid})'
            if name != uuid and (self._with_ids or counts[name] > 1)
            else name
            for uuid, name in names.items()
        }
