"""The result of a rule: a severity, a sentence and perhaps a remedy."""

import dataclasses
import enum
from collections.abc import Iterable

from osc_virtcheck.model.base import Failure, Unknown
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
    # Tells apart a rule's findings on one node and object: a zone, say. A diff
    # matches findings by it, since their text changes from day to day.
    topic: str | None = None
    # If the severity is unknown: the fact that the rule had to do without.
    missing: Unknown | None = None

    @staticmethod
    def passed(text: str) -> 'Finding':
        return Finding(Severity.PASS, text)

    @staticmethod
    def refused(fault: str, remedy: str) -> 'Finding':
        text = f'{fault}, which nova-compute refuses.'
        return Finding(Severity.FAIL, text, remedy)

    @staticmethod
    def not_applicable(text: str) -> 'Finding':
        return Finding(Severity.NOT_APPLICABLE, text)

    @staticmethod
    def unknown(
        missing: Unknown | str,
        object_id: str | None = None,
        node: ComputeNode | None = None,
    ) -> 'Finding':
        """Return a finding for a missing fact, or for a reason as a clause."""
        fact = Failure(missing) if isinstance(missing, str) else missing
        text = f'Not checked: {fact.reason}.'
        return Finding(
            Severity.UNKNOWN, text, None, object_id, node=node, missing=fact
        )


def or_passed(findings: Iterable[Finding | None], text: str) -> list[Finding]:
    """Return the findings that there are, or else one pass."""
    return list(filter(None, findings)) or [Finding.passed(text)]
