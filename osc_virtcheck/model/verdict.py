"""The words in which every verdict is given."""

import enum
from collections.abc import Iterable


class Certainty(enum.Enum):
    """How a verdict is known."""

    OBSERVED = 'observed'
    INFERRED = 'inferred'
    HINTED = 'hinted'
    UNKNOWN = 'unknown'


class Outcome(enum.IntEnum):
    """What a check comes to. Of several, the highest stands."""

    CLEAR = enum.auto()
    UNSETTLED = enum.auto()
    FOUND = enum.auto()


def of_check(
    outcomes: Iterable[Outcome], *, is_empty: bool, has_unchecked: bool
) -> Outcome:
    """Return the outcome of a whole check, from that of each row.

    A check passes only on what was checked. So it cannot pass on an empty
    selection, or while something that a server asks for is not checked.
    """
    best = Outcome.UNSETTLED if is_empty or has_unchecked else Outcome.CLEAR
    return max([best, *outcomes])
