"""Extrapolate a history of use, with an earliest and a latest day.

Use is taken to grow by a steady amount each week, plus chance. The range
allows for both: the weeks to come will differ, and the steady amount is known
only from a few weeks.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

# Compare a Monday with a Monday. Under 7, as a file may be an hour late.
_WEEK = 6.9
_LEAST_WEEKS = 3


class Point(NamedTuple):
    # 0 for now, and negative before.
    day: float
    used: int


@dataclasses.dataclass(frozen=True)
class Trend:
    growth_per_day: float | None = None
    days_left: int | None = None
    earliest: int | None = None
    latest: int | None = None
    # Why there are no days left to give.
    note: str | None = None


def extrapolate(points: Sequence[Point], room: int) -> Trend:
    """The points go from now into the past."""
    weekly = list(points[:1])
    for point in points:
        if weekly[-1].day - point.day >= _WEEK:
            weekly.append(point)
    if len(weekly) <= _LEAST_WEEKS:
        return Trend(note='the history is too short')

    span, freedom = -weekly[-1].day, len(weekly) - 2
    growth = (weekly[0].used - weekly[-1].used) / span
    variance = _variance(weekly, growth)
    if not (growth or variance):
        return Trend(0.0, note='use does not change')
    # These are close to Student's t, at 99.9 and at 95 percent.
    sure = 3.1 + 10 / freedom + 110 / freedom**3
    likely = 1.645 + 1.5 / freedom + 2 / freedom**2
    # A few weeks can agree by chance, so check the single days too.
    noise = max(sure**2 * variance, 4**2 * _variance(points, growth))
    if growth**2 < noise / span:
        return Trend(note='use is too erratic to show growth')
    if growth < 0:
        return Trend(growth, note='use shrinks')

    # The busiest day of a week is the first to reach the limit.
    peak = max(p.used - growth * p.day for p in points if p.day > -_WEEK)
    room = max(0, round(room - (peak - points[0].used)))
    earliest, latest = _days(growth, likely**2 * variance, span, room)
    return Trend(growth, int(room / growth), int(earliest), math.ceil(latest))


def _variance(points: Sequence[Point], growth: float) -> float:
    """Return the variance of one day's growth."""
    steps = [
        (a.day - b.day, a.used - b.used)
        for a, b in itertools.pairwise(points)
        if a.day > b.day
    ]
    squares = sum((more - growth * days) ** 2 / days for days, more in steps)
    return squares / (len(steps) - 1)


def _days(
    growth: float, spread: float, span: float, room: int
) -> tuple[float, float]:
    """Solve (growth * d - room)^2 = spread * (d + d^2 / span) for d."""
    square, half = growth**2 - spread / span, growth * room + spread / 2
    root = math.sqrt(max(0, half**2 - square * room**2))
    return (half - root) / square, (half + root) / square
