"""A snapshot with stand-ins for every name, address and ID."""

import msgspec

from osc_virtcheck.facts.redaction import records
from osc_virtcheck.facts.redaction.rules import make_rules
from osc_virtcheck.facts.redaction.stand_ins import StandIns
from osc_virtcheck.model.snapshot import Snapshot


def redact(snapshot: Snapshot) -> Snapshot:
    """Return the same cloud under other names."""
    stand_ins = StandIns(snapshot)
    rules = make_rules(snapshot, stand_ins)
    # A stand-in is a rank, so a first pass has to see all the names.
    records.rewrite(snapshot, rules)
    stand_ins.assign()
    redacted = records.rewrite(snapshot, rules)
    return msgspec.structs.replace(redacted, is_redacted=True)
