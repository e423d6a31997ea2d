"""Names, counts, sizes, lists and times as they stand in a sentence."""

import datetime
import itertools
import re
from collections.abc import Iterable

# Control characters, line separators, lone surrogates, and the marks that
# reverse the direction of what follows.
_UNPRINTABLE = re.compile(
    r'[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]'
)
_UNITS = ('MiB', 'GiB', 'TiB', 'PiB')


def printable(text: str) -> str:
    """Return text as one line, with each control character spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def count(number: int, noun: str) -> str:
    """Return ``1 host`` or ``1,200 hosts``."""
    if number == 1:
        return f'1 {noun}'
    return f'{number:,} {noun}{"es" if noun.endswith("s") else "s"}'


def some(names: Iterable[str], most: int = 3) -> str:
    """Return ``a, b and c``, or ``a, b, c and 9 more`` for a long list."""
    shown = list(names)
    if len(shown) > most + 1:
        shown[most:] = [f'{len(shown) - most:,} more']
    if len(shown) > 1:
        return f'{", ".join(shown[:-1])} and {shown[-1]}'
    return ''.join(shown)


def size(*, mib: float = 0, gib: float = 0) -> str:
    """Return ``512 MiB`` or ``1.5 TiB``, to about three digits."""
    number = mib + gib * 1024
    if not number:
        return '0 GiB'
    power = sum(abs(number) >= 1024**n for n in range(1, len(_UNITS)))
    number /= 1024**power
    digits = 0 if abs(number) >= 100 else 1
    return f'{round(number, digits):,g} {_UNITS[power]}'


def part_of(part: str, whole: str) -> str:
    """Return two sizes as ``1.5 of 2.4 TiB`` or ``80 GiB of 2.4 TiB``."""
    _, space, unit = whole.partition(' ')
    return f'{part.removesuffix(space + unit)} of {whole}'


def amount(number: int, resource_class: str) -> str:
    """Return an amount of a Placement class: a size, or a plain number."""
    if resource_class == 'MEMORY_MB':
        return size(mib=number)
    return size(gib=number) if resource_class == 'DISK_GB' else f'{number:,}'


def resource(number: int, resource_class: str) -> str:
    """Return ``2 VCPU``, ``4 GiB of memory`` or ``20 GiB of disk``."""
    names = {'MEMORY_MB': 'of memory', 'DISK_GB': 'of disk'}
    name = names.get(resource_class, resource_class)
    return f'{amount(number, resource_class)} {name}'


def duration(span: datetime.timedelta) -> str:
    """Return ``45 seconds``, ``3 hours`` or ``12 days``, rounded down."""
    seconds = int(span.total_seconds())
    for unit, length in (('day', 86400), ('hour', 3600), ('minute', 60)):
        if seconds >= 2 * length:
            return count(seconds // length, unit)
    return count(seconds, 'second')


def ranges(numbers: Iterable[int]) -> str:
    """Return ``1-3,8``, as Nova's options write it."""
    runs = itertools.groupby(
        enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0]
    )
    spans = ([number for _, number in run] for _, run in runs)
    return ','.join(
        f'{span[0]}-{span[-1]}' if len(span) > 1 else str(span[0])
        for span in spans
    )
