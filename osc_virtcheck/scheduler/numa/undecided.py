"""The exception for a claim that the probe's facts cannot decide."""

from typing import TypeVar

from osc_virtcheck.model.base import Fact, Failure, NotCollected, Unknown

_T = TypeVar('_T')


class Undecided(Exception):
    def __init__(self, why: str | Failure | NotCollected) -> None:
        self.fact = NotCollected(why) if isinstance(why, str) else why
        super().__init__(self.fact.reason)


def given(fact: Fact[_T], what: str) -> _T:
    """Return the value of a fact that the count cannot do without."""
    if isinstance(fact, Unknown):
        kind = Failure if isinstance(fact, Failure) else NotCollected
        raise Undecided(kind(f'cannot read {what}: {fact.reason}'))
    return fact
