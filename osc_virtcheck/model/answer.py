"""The answer to a question, and the rule that gives its exit code."""

import copy
import enum
from collections.abc import Iterable, Sequence, Sized
from typing import Generic, TypeVar, cast

from osc_virtcheck import wording
from osc_virtcheck.model import selection
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import NodeSelector
from osc_virtcheck.model.snapshot import Snapshot

_Row = TypeVar('_Row')
_Other = TypeVar('_Other')


class Certainty(enum.Enum):
    """How a verdict is known."""

    # The operator says so, and nothing contradicts it. Used only for storage.
    DECLARED = 'declared'
    OBSERVED = 'observed'
    INFERRED = 'inferred'
    HINTED = 'hinted'
    UNKNOWN = 'unknown'


class Outcome(enum.IntEnum):
    """The result of a check. Of several, the highest counts."""

    CLEAR = enum.auto()
    UNSETTLED = enum.auto()
    FOUND = enum.auto()


class Answer(Generic[_Row]):
    """Rows for stdout, remarks and read errors for stderr, and an outcome."""

    def __init__(self, snapshot: Snapshot, rows: Iterable[_Row]) -> None:
        self.rows = list(rows)
        self.remarks: list[str] = []
        self.errors = list(snapshot.read_errors)
        self.outcomes: set[Outcome] = set()
        self._is_too_old = snapshot.is_too_old

    def with_rows(self, rows: Iterable[_Other]) -> 'Answer[_Other]':
        """Return an answer with other rows, and all else as in this one."""
        other = cast('Answer[_Other]', copy.copy(self))
        other.rows = list(rows)
        return other

    @property
    def is_complete(self) -> bool:
        return all(error.is_expected for error in self.errors)

    @property
    def outcome(self) -> Outcome:
        if self._is_too_old:
            # Even a fault that was certain then may have been repaired.
            return Outcome.UNSETTLED
        best = Outcome.CLEAR if self.is_complete else Outcome.UNSETTLED
        return max([best, *self.outcomes])

    def check(
        self,
        selected: Sized,
        outcomes: Iterable[Outcome],
        unchecked: Iterable[str] = (),
        empty_groups: Sequence[str] = (),
        advice: str | None = None,
    ) -> None:
        """Add a check, which passes only on what was checked.

        ``unchecked`` is what flavors and images ask for, and the outcomes do
        not cover. ``empty_groups`` are the named zones or aggregates that have
        no selected host. ``advice`` replaces the remark on ``unchecked``.
        """
        names, outcomes = list(dict.fromkeys(unchecked)), set(outcomes)
        if empty_groups:
            self.remarks.append(
                f'Nothing was checked in {wording.some(empty_groups)}: no '
                'host is selected there'
            )
        elif not selected:
            self.remarks.append('Nothing was checked: the selection is empty')
        if names and outcomes == {Outcome.CLEAR}:
            self.remarks.append(
                advice
                or f'Not checked: {wording.some(names, most=10)}; add '
                '--accept-unchecked to ignore that'
            )
        if names or empty_groups or not selected:
            outcomes.add(Outcome.UNSETTLED)
        self.outcomes |= outcomes

    def explain_bare_metal(
        self, selector: NodeSelector, nodes: Sequence[ComputeNode]
    ) -> None:
        """Say that it has no row, if it was named or there is nothing else."""
        count = sum(node.is_bare_metal for node in nodes)
        if count and (selector.names or count == len(nodes)):
            left_out = wording.count(count, 'bare-metal node')
            self.remarks.append(f'Left out: {left_out}')

    def name_left_out(
        self, selector: NodeSelector, nodes: Sequence[ComputeNode]
    ) -> None:
        """Remark on the named nodes that the other options do not select."""
        names = [
            n for n in selector.names if not selection.match_nodes(nodes, n)[1]
        ]
        if names:
            self.remarks.append(
                f'{wording.some(names)}: not in the selected zones and '
                'aggregates'
            )
