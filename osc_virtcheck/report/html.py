"""An overview as one HTML page that loads nothing else."""

import base64
import collections
import dataclasses
import hashlib
import importlib.resources
from collections.abc import Iterable, Sequence

import jinja2
import markupsafe

import osc_virtcheck
from osc_virtcheck import wording
from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.audit import engine
from osc_virtcheck.audit.finding import Finding
from osc_virtcheck.capacity.rows import NodeRow
from osc_virtcheck.model.base import describe
from osc_virtcheck.report import chart
from osc_virtcheck.report.overview import Overview

_FILES = importlib.resources.files('osc_virtcheck.report') / 'page'

_CLASS_NAMES = {
    'VCPU': 'Shared CPUs',
    'PCPU': 'Pinned CPUs',
    'MEMORY_MB': 'Memory',
    'DISK_GB': 'Disk',
}
# The percentage from which each shade of a host or a bar begins.
_SHADES = {'low': 0, 'half': 50, 'high': 75, 'full': 90}


@dataclasses.dataclass(frozen=True)
class _HostView:
    verdict: HostVerdict
    zone: str | None
    rows: Sequence[NodeRow]

    def percent(self, *classes: str) -> float | None:
        """Return the use of the fullest of these classes, or of all."""
        percents = [
            # Use with no capacity has no percentage, but counts as full.
            100 if row.capacity == 0 and row.used else row.used_percent
            for row in self.rows
            if not classes or row.resource_class in classes
        ]
        return max((p for p in percents if p is not None), default=None)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(n for row in self.rows for n in row.notes))

    @property
    def shade(self) -> str:
        # A bare-metal node in maintenance is enabled, but has no capacity.
        is_in_maintenance = self.rows and all(
            r.capacity == r.used == 0 for r in self.rows
        )
        if is_in_maintenance or not self.verdict.node.in_service:
            return 'off'
        if any(row.free is not None and row.free < 0 for row in self.rows):
            return 'over'
        if any(row.is_nearly_full for row in self.rows):
            return _shade(100)
        return _shade(self.percent())

    @property
    def rank(self) -> tuple[bool, float]:
        """A sort key for the map: the fullest first, those out of use last."""
        return self.shade == 'off', -(self.percent() or 0)


def render(overview: Overview) -> bytes:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        amount=_amount,
        class_name=lambda name: _CLASS_NAMES.get(name, name or 'Resources'),
        count=wording.count,
        digest=_digest,
        headline=_headline,
        number=_number,
        shade=_shade,
    )
    nodes = [
        _HostView(
            overview.verdicts[h.id], zone.group.name, overview.capacity[h.id]
        )
        for zone in overview.zones
        for h in zone.group.nodes
    ]
    findings = engine.essential(overview.findings)
    charts = (chart.draw(zone.forecast) for zone in overview.zones)
    page = environment.from_string(_read('page.html')).render(
        overview=overview,
        errors=describe(overview.errors),
        nodes=nodes,
        charts=list(filter(None, charts)),
        accelerators=collections.Counter(h.verdict.label for h in nodes),
        severities=collections.Counter(f.severity.value for f in findings),
        finding_groups=_by_rule(findings),
        version=osc_virtcheck.__version__,
        # The package's own files, which must not be escaped.
        style=markupsafe.Markup(_read('page.css')),  # noqa: S704
        script=markupsafe.Markup(_read('page.js')),  # noqa: S704
    )
    return page.encode()


def _read(name: str) -> str:
    return (_FILES / name).read_text(encoding='utf-8')


def _as_text(value: object) -> object:
    """Escaping stops markup, but not characters that reverse a line."""
    if isinstance(value, str) and not isinstance(value, markupsafe.Markup):
        return wording.printable(value)
    return value


def _digest(text: str) -> str:
    """Return the hash that the page's Content-Security-Policy needs."""
    digest = hashlib.sha256(text.encode()).digest()
    return f'sha256-{base64.b64encode(digest).decode()}'


def _by_rule(findings: Iterable[Finding]) -> list[list[Finding]]:
    groups = collections.defaultdict(list)
    for finding in findings:
        groups[finding.severity, finding.rule_id].append(finding)
    return list(groups.values())


def _headline(findings: Sequence[Finding]) -> str:
    """Return the line that is shown while a rule's findings are folded."""
    text, node = findings[0].text, findings[0].node
    if node:
        text = f'{node.hypervisor_hostname}: {text}'
    if len(findings) > 1:
        text += f' ({len(findings):,} such findings)'
    return text


def _shade(percent: float | None) -> str:
    if percent is None:
        return 'unknown'
    reached = [n for n, start in _SHADES.items() if max(percent, 0) >= start]
    return reached[-1]


def _number(number: float | None) -> str:
    return 'unknown' if number is None else f'{number:,.0f}'


def _amount(units: int | None, resource_class: str) -> str:
    if units is None:
        return 'unknown'
    return wording.amount(units, resource_class)
