"""The changes that can be assumed, and how each is written."""

import contextlib
import dataclasses
import math

# Far more than the largest clouds would add at once.
_MOST_HOSTS = 20_000
_MOST_SERVERS = 200_000
_MOST_RATIO = 1_000_000


@dataclasses.dataclass(frozen=True)
class Remove:
    name: str
    is_aggregate: bool = False


@dataclasses.dataclass(frozen=True)
class AddHosts:
    name: str
    count: int


@dataclasses.dataclass(frozen=True)
class Ratio:
    resource_class: str
    ratio: float


@dataclasses.dataclass(frozen=True)
class Boot:
    flavor: str
    count: int


Change = Remove | AddHosts | Ratio | Boot


def parse(text: str) -> Change:
    """Raises ``ValueError`` with the cause."""
    key, _, value = map(str.strip, text.partition('='))
    name, _, number = map(str.strip, value.rpartition(':'))
    key = key.lower()
    if key in ('remove-host', 'remove-aggregate') and value:
        return Remove(value, is_aggregate=key == 'remove-aggregate')
    if key == 'add-hosts' and name:
        return AddHosts(name, _count(number, _MOST_HOSTS))
    if key == 'boot' and name:
        return Boot(name, _count(number, _MOST_SERVERS))
    if key == 'ratio' and name:
        return Ratio(name.upper(), _ratio(number))
    raise ValueError('it is not a known form')


def _count(text: str, most: int) -> int:
    if text.isdecimal() and len(text) < 10 and 1 <= int(text) <= most:
        return int(text)
    raise ValueError(f'the count is not a whole number from 1 to {most}')


def _ratio(text: str) -> float:
    ratio = math.nan
    with contextlib.suppress(ValueError):
        ratio = float(text)
    if 0 < ratio <= _MOST_RATIO:
        return ratio
    raise ValueError(
        f'the ratio is not a number above 0 and up to {_MOST_RATIO}'
    )
