"""Every answer about some hosts at one time."""

import dataclasses
import datetime
from collections.abc import Mapping, Sequence

from osc_virtcheck.analysis.accelerator import HostVerdict
from osc_virtcheck.analysis.audit import engine
from osc_virtcheck.analysis.audit.finding import Finding
from osc_virtcheck.analysis.capacity import GroupRow, HostRow
from osc_virtcheck.analysis.groups import Group
from osc_virtcheck.analysis.maintenance.headroom import Headroom
from osc_virtcheck.analysis.scheduling.fit import Fit
from osc_virtcheck.analysis.verdict import Outcome
from osc_virtcheck.facts.base import Gap


@dataclasses.dataclass(frozen=True)
class Zone:
    group: Group
    capacity: Sequence[GroupRow]
    # By flavor name.
    fits: Mapping[str, Fit]
    headroom: Headroom


@dataclasses.dataclass(frozen=True)
class Overview:
    facts_time: datetime.datetime
    # By host ID, in the order of the hosts.
    verdicts: Mapping[str, HostVerdict]
    capacity: Mapping[str, Sequence[HostRow]]
    zones: Sequence[Zone]
    # In all zones together, by flavor name.
    fits: Mapping[str, Fit]
    # All of them, passes too.
    findings: Sequence[Finding]
    rule_ids: Sequence[str]
    skipped_rule_ids: Sequence[str]
    gaps: Sequence[Gap]

    @property
    def is_complete(self) -> bool:
        """Whether all was read, and every rule could be checked."""
        checked = engine.outcome(self.findings, fail_on=None) is Outcome.CLEAR
        return checked and not self.gaps
