"""A forecast as the points of a small chart, 100 wide and 40 high."""

from collections.abc import Iterable
from typing import NamedTuple

from osc_virtcheck.forecast.forecast import Row

_WIDTH, _HEIGHT, _TOP = 100, 40, 4


class Chart(NamedTuple):
    row: Row
    # SVG's lists of points.
    past: str
    ahead: str
    range: str
    limit: str


def draw(rows: Iterable[Row]) -> Chart | None:
    """Return the chart of the class that runs out first, if any does."""
    row = min(
        (r for r in rows if r.trend.days_left is not None),
        key=lambda r: r.trend.days_left or 0,
        default=None,
    )
    if row is None:
        return None
    trend, (_, used) = row.trend, row.points[0]
    first, last = row.points[-1].day, max(1, trend.latest or 0)
    limit = used + row.room
    most = max(limit, *(point.used for point in row.points), 1)

    def line(*points: tuple[float | None, int]) -> str:
        return ' '.join(
            f'{((day or 0) - first) / (last - first) * _WIDTH:.1f},'
            f'{_HEIGHT - max(0, amount) / most * (_HEIGHT - _TOP):.1f}'
            for day, amount in points
        )

    return Chart(
        row,
        line(*row.points),
        line((0, used), (trend.days_left, limit)),
        line((0, used), (trend.earliest, limit), (trend.latest, limit)),
        line((first, limit), (last, limit)),
    )
