"""A fact is a value, a failure to read it, or not collected."""

import collections
from collections.abc import Iterable
from typing import Annotated, Generic, TypeAlias, TypeVar

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.model.text import INHERITED, Reason

T = TypeVar('T')
_Key = TypeVar('_Key')

Microversion = tuple[int, int]

# The range of a database's integers. Sums of these still fit in a float.
Amount = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class CannotAnswer(Exception):
    """The question has no answer. The message says why and what to do."""


class NotFound(CannotAnswer):
    """Nothing has a name that was given."""


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """A typed, immutable record that a facts file can hold.

    Stored names, defaults and tags are part of the file format. A record
    that is the value of a ``Fact`` needs a ``tag``, which tells it from a
    ``Failure``.
    """


class Unknown(Record, frozen=True):
    """A missing value. ``reason`` is a clause that tells an operator why."""

    reason: Reason


class Failure(Unknown, frozen=True, tag='failure'):
    """The read failed, so an answer that needs the value is incomplete."""


class NotCollected(Unknown, frozen=True, tag='not-collected'):
    """The value was not asked for, or there was nowhere to read it."""


Fact: TypeAlias = T | Failure | NotCollected

NOT_ASKED = NotCollected('it was not collected')


class ReadError(Record, frozen=True):
    """A failed read, and the host, server or list that it is about."""

    subject: Annotated[str, INHERITED]
    reason: Reason
    # An expected error is shown, but leaves the answer complete.
    is_expected: bool = False


class Listing(Record, Generic[T], frozen=True, tag='listing'):
    """The records of a list that could be read, and what is missing."""

    items: tuple[T, ...] = ()
    errors: Annotated[tuple[ReadError, ...], INHERITED] = msgspec.field(
        default=(), name='gaps'
    )


def grouped(pairs: Iterable[tuple[_Key, T]]) -> dict[_Key, list[T]]:
    """Return the values of each key, in order. Other keys give no values."""
    groups = collections.defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def describe(errors: Iterable[ReadError]) -> list[str]:
    """Return one line for each reason, with all the subjects that have it."""
    subjects = grouped(dict.fromkeys((e.reason, e.subject) for e in errors))
    return [f'{wording.some(names)}: {why}' for why, names in subjects.items()]


def errors_of(subject: str, *facts: object) -> list[ReadError]:
    """Return a read error for each of these facts that is a failure."""
    return [
        ReadError(subject, f.reason) for f in facts if isinstance(f, Failure)
    ]


def items(listing: Fact[Listing[T]]) -> tuple[T, ...]:
    """Return those records of a list that were read."""
    return () if isinstance(listing, Unknown) else listing.items


def known(fact: Fact[T]) -> T | None:
    """Return the value of a fact, or None if there is none."""
    return None if isinstance(fact, Unknown) else fact


def require(fact: Fact[T], what: str) -> T:
    """Return the value of a fact, or raise ``CannotAnswer``."""
    if isinstance(fact, Unknown):
        raise CannotAnswer(f'Cannot read {what}: {fact.reason}')
    return fact
