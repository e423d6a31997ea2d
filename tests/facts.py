"""Facts files in a form that can be compared."""

import msgspec

from osc_virtcheck.facts import file
from osc_virtcheck.model.fetch import without_zone_pins


def timeless(path):
    """Return the facts, without what a refresh is known to change."""
    snapshot = without_zone_pins(file.load(str(path)))
    facts = msgspec.structs.asdict(snapshot)
    for name in ('saved_at', 'servers_read_after', 'first_saved_at'):
        del facts[name]
    del facts['deleted_servers'], facts['boot_times']
    facts['consumers'] = {
        key: msgspec.structs.asdict(consumer) | {'read_at': None}
        for key, consumer in snapshot.consumers.items()
    }
    return facts
