"""Reads a long list of servers in both orders at once, until the two meet.

Nova spends milliseconds on each server, and a marker allows no jump.
"""

import itertools
import threading
from collections.abc import Callable, Iterator

from osc_virtcheck.cloud.http import Params
from osc_virtcheck.cloud.nova import Json
from osc_virtcheck.workers import Workers

Pages = Iterator[list[Json]]


def read(
    workers: Workers,
    pages: Callable[[Params], Pages],
    take: Callable[[list[Json]], object],
    first_size: int,
) -> None:
    """Hand each page to ``take``, one at a time. Some servers come twice.

    ``pages`` starts the list anew, with more parameters. If its first page has
    fewer than ``first_size`` servers, one order is enough.
    """
    reached: dict[str, str] = {}
    lock = threading.Lock()
    complete = threading.Event()

    def read_on(order: str) -> None:
        while not complete.is_set() and (page := next(readers[order], None)):
            last = page[-1]
            with lock:
                take(page)
                # Unscheduled servers head the list in either order.
                if last.get('status') != 'BUILD' and isinstance(
                    last.get('id'), str
                ):
                    reached[order] = last['id']
                if len(reached) == 2 and reached['asc'] >= reached['desc']:
                    break
        complete.set()

    ascending = pages({'sort_key': 'uuid', 'sort_dir': 'asc'})
    first = next(ascending, [])
    readers: dict[str, Pages] = {'asc': itertools.chain([first], ascending)}
    if len(first) >= first_size:
        readers['desc'] = pages({'sort_key': 'uuid', 'sort_dir': 'desc'})
    workers.map(read_on, list(readers))
