"""What a rule has to say."""

import dataclasses
import enum
from collections.abc import Iterable

from osc_virtcheck.model.nodes import ComputeNode


class Severity(enum.Enum):
    """In the order in which findings are listed."""

    FAIL = 'fail'
    WARN = 'warn'
    UNKNOWN = 'unknown'
    INFO = 'info'
    PASS = 'pass'  # noqa: S105  # a verdict, not a password
    NOT_APPLICABLE = 'not-applicable'

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @property
    def needs_attention(self) -> bool:
        return self not in (Severity.PASS, Severity.NOT_APPLICABLE)


_RANKS = {severity: rank for rank, severity in enumerate(Severity)}


@dataclasses.dataclass(frozen=True)
class Finding:
    """A fact that was seen, and what to do about it."""

    severity: Severity
    text: str
    remedy: str | None = None
    # The UUID of a server, consumer or provider.
    object_id: str | None = None
    # Rules whose findings on the same host would explain this one.
    follows: tuple[str, ...] = ()
    # None for a finding about the cloud or a group of hosts.
    node: ComputeNode | None = None
    # The engine fills this in.
    rule_id: str = ''
    # What tells it from the rule's other findings on this node and object,
    # such as a zone. Unlike the text, it stays the same from day to day.
    topic: str | None = None

    def has_reason(self, reason: str) -> bool:
        """Whether it says that something was not checked, for this reason."""
        return self.text == unknown(reason).text


def passed(text: str) -> Finding:
    return Finding(Severity.PASS, text)


def not_applicable(text: str) -> Finding:
    return Finding(Severity.NOT_APPLICABLE, text)


def unknown(reason: str, object_id: str | None = None) -> Finding:
    """Return a finding for missing evidence. ``reason`` is a clause."""
    return Finding(
        Severity.UNKNOWN, f'Not checked: {reason}.', None, object_id
    )


def on(node: ComputeNode | None, finding: Finding) -> Finding:
    return dataclasses.replace(finding, node=node)


def or_passed(findings: Iterable[Finding | None], text: str) -> list[Finding]:
    """Return the findings that there are, or else one pass."""
    return [finding for finding in findings if finding] or [passed(text)]
