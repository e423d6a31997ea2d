"""Every answer about some hosts at one time."""

import dataclasses
import datetime
from collections.abc import Collection, Mapping, Sequence

from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.audit import engine
from osc_virtcheck.audit.finding import Finding
from osc_virtcheck.capacity.capacity import GroupRow, HostRow
from osc_virtcheck.maintenance.headroom import Headroom
from osc_virtcheck.model.base import Gap, NotCollected
from osc_virtcheck.model.groups import Group
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.verdict import Outcome
from osc_virtcheck.scheduler.fit import Fit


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
    host_ids_without_provider: Collection[str]

    @property
    def unchecked(self) -> list[str]:
        """The rules that could not be checked, by ID."""
        rule_ids = (
            finding.rule_id
            for finding in self.findings
            if engine.outcome([finding], fail_on=None) is Outcome.UNSETTLED
            and not (finding.host and self._has_no_evidence(finding.host))
        )
        return list(dict.fromkeys(rule_ids))

    def _has_no_evidence(self, host: Host) -> bool:
        """A missing provider is a finding, and leaves no traits to read."""
        return host.id in self.host_ids_without_provider and isinstance(
            self.verdicts[host.id].probe, NotCollected
        )

    @property
    def is_complete(self) -> bool:
        """Whether all was read, and every rule could be checked."""
        return not (self.gaps or self.unchecked)
