"""How a host's turn can end."""

import dataclasses
import enum

from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.nodes import ComputeNode


class Result(enum.Enum):
    PATCHED = 'patched'
    FAILED = 'failed'
    BLOCKED = 'blocked'
    WAITING = 'waiting'

    @property
    def outcome(self) -> Outcome:
        if self is Result.WAITING:
            return Outcome.UNSETTLED
        return Outcome.CLEAR if self is Result.PATCHED else Outcome.FOUND


@dataclasses.dataclass(frozen=True)
class Row:
    node: ComputeNode
    result: Result
    detail: str | None = None
    wave: int | None = None


class NotPatched(Exception):
    """A host's turn has ended early. The text is a clause that says why."""

    def __init__(
        self, result: Result, why: str, *, may_return: bool = False
    ) -> None:
        super().__init__(why)
        self.result = result
        # Whether the command has done its part, so a later run only waits.
        self.may_return = may_return
