"""The words in which every verdict is given."""

import enum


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
