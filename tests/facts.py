"""Facts files in a form that can be compared."""

import msgspec

from osc_virtcheck.facts import file


def timeless(path):
    """Return the facts, without the times of the reads and the history."""
    snapshot = file.load(str(path))
    facts = msgspec.structs.asdict(snapshot)
    for name in ('saved_at', 'servers_read_after', 'first_saved_at'):
        del facts[name]
    del facts['deleted_servers']
    facts['consumers'] = {
        key: msgspec.structs.asdict(consumer) | {'read_at': None}
        for key, consumer in snapshot.consumers.items()
    }
    return facts
