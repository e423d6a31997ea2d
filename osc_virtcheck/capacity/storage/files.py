"""Find the hosts whose available space falls with their own use.

Their disks are files. Such hosts have about the same overhead, whatever they
use. A Ceph host that is mistaken for one could lose a disk in a move, so the
test is stricter when there are few hosts.
"""

import itertools
import statistics
from collections.abc import Collection, Sequence

from osc_virtcheck.capacity.storage import figures
from osc_virtcheck.capacity.storage.figures import ROUNDING_GIB, Figures

# From this many levels of available space, Ceph pools are too unlikely.
_MANY_LEVELS = 4
# How much the overhead may vary, as a share of how much the use does.
_NOISE_OF_FEW, _NOISE_OF_MANY = 0.25, 0.6
# As shares of the size: what cached images add, and a usual overhead in all.
_IMAGE_CACHE, _USUAL_OVERHEAD = 0.05, 0.15
# An overhead this many median deviations from the median is an outlier.
_OUTLIER = 6
_MOST_REPLICAS = 4
# By default, Ceph offers no more than this share of its raw size.
_FULL_RATIO = 0.95


def overhead_range(hosts: Collection[Figures]) -> range:
    """Return the range of overheads that means files. It may be empty."""
    distinct = set(hosts)
    if not distinct:
        return range(0)
    middle = statistics.median(each.overhead for each in distinct)
    deviation = statistics.median(abs(f.overhead - middle) for f in distinct)
    size = min(each.size for each in distinct)
    width = max(ROUNDING_GIB, size * _IMAGE_CACHE, _OUTLIER * deviation)
    found = range(int(middle - width), int(middle + width) + 1)
    usual = [each for each in distinct if each.overhead in found]
    return found if _falls_with_use(usual, size) else range(0)


def _falls_with_use(hosts: Sequence[Figures], size: int) -> bool:
    used = [each.used for each in hosts]
    overheads = [each.overhead for each in hosts]
    levels = _levels(hosts, size)
    if len(levels) == 1 or figures.spread(used) <= ROUNDING_GIB:
        return False
    is_many = len(levels) >= _MANY_LEVELS
    if not is_many and _may_be_pools(levels, overheads, size):
        return False
    if figures.spread(overheads) <= ROUNDING_GIB:
        return True
    # An unusual overhead may be a pool that changed between the reports.
    if not (is_many or _is_usual(overheads, size)):
        return False
    noise = _NOISE_OF_MANY if is_many else _NOISE_OF_FEW
    return statistics.pstdev(overheads) <= noise * statistics.pstdev(used)


def _is_usual(overheads: Sequence[int], size: int) -> bool:
    return all(
        -figures.slack_gib(size) <= overhead <= size * _USUAL_OVERHEAD
        for overhead in overheads
    )


def _levels(hosts: Sequence[Figures], size: int) -> list[int]:
    """Return the amounts of available space that really differ, rising."""
    levels: list[int] = []
    for available in sorted(each.available for each in hosts):
        if not levels or available - levels[-1] > figures.jitter_gib(size):
            levels.append(available)
    return levels


def _may_be_pools(
    levels: Sequence[int], overheads: Sequence[int], size: int
) -> bool:
    """Tell whether replicas explain the levels better than files do."""
    pairs = list(itertools.pairwise(levels))
    if all(_is_ratio_of_replicas(*pair, size) for pair in pairs):
        return True
    return (
        not _is_usual(overheads, size)
        and 0 <= levels[0] <= size / 2
        and all(figures.may_differ_in_replicas(*pair) for pair in pairs)
    )


def _is_ratio_of_replicas(less: int, more: int, size: int) -> bool:
    """The pools of one cluster divide its free space by their replicas."""
    within = figures.jitter_gib(size) + ROUNDING_GIB
    return figures.may_differ_in_replicas(less, more) and any(
        abs(less - more * few / many) <= within
        and less * many <= size * _FULL_RATIO
        for few, many in itertools.combinations(
            range(1, _MOST_REPLICAS + 1), 2
        )
    )
