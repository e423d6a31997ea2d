"""Can an earlier snapshot be brought up to date?"""

import datetime

from osc_virtcheck.model.base import known
from osc_virtcheck.model.snapshot import Snapshot

# A refresh cannot see an edit in the database. This is how long that can last.
MAX_AGE = datetime.timedelta(days=7)


def why_not(earlier: Snapshot, now: Snapshot) -> str | None:
    """Return why everything has to be read again, or None."""
    old, new = earlier.cloud, now.cloud
    oldest = min(earlier.saved_at, earlier.first_saved_at or earlier.saved_at)
    listing = known(earlier.servers)
    problems = {
        'it does not say when Nova was read': not earlier.servers_read_after,
        'it has another name for the cloud or the region': (
            (old.name, old.region) != (new.name, new.region)
        ),
        "it was saved with another project's login": (
            old.project_id != new.project_id
        ),
        f'it is too old, last read in full over {MAX_AGE.days} days ago': (
            now.saved_at - oldest > MAX_AGE
        ),
        "it is ahead of this machine's clock": earlier.saved_at > now.saved_at,
        'Nova was upgraded since': (
            old.newest_compute_microversion != new.newest_compute_microversion
        ),
        'it lacks some servers, or their hosts': (
            listing is None or earlier.hides_hosts or bool(listing.errors)
        ),
    }
    return next((text for text, is_so in problems.items() if is_so), None)
