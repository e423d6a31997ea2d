"""Replace the fleet, and print what is planted in it as JSON."""

import argparse
import datetime
import json
import os
import pathlib
import random
import sys

from fleet import database
from fleet.builder import Builder
from fleet.rows import Rows


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog='lab fleet', description=__doc__)
    parser.add_argument(
        'count',
        metavar='N',
        type=int,
        help='number of compute nodes; 0 removes the fleet',
    )
    parser.add_argument(
        'seed',
        metavar='SEED',
        type=int,
        nargs='?',
        default=1,
        help='the same seed gives the same fleet (default: %(default)s)',
    )
    arguments = parser.parse_args()
    if arguments.count < 0:
        parser.error('N cannot be negative')
    return arguments


def plant(cursor: database.Cursor, count: int, seed: int) -> str:
    """Insert a fleet and return its description as JSON."""
    database.create_baremetal_class(cursor)
    rng = random.Random(seed)  # noqa: S311 - must repeat for a given seed
    now = datetime.datetime.now(datetime.timezone.utc)
    rows = Rows(
        created_at=now.replace(microsecond=0, tzinfo=None),
        taken_ids=lambda table: database.taken_ids(cursor, table),
    )
    planted = Builder(rows, database.read_templates(cursor), rng).build(count)
    database.insert(cursor, rows)
    database.start_heartbeat(cursor)
    guests = rows.count('nova_cell1.instances')
    return json.dumps(
        {'nodes': count, 'seed': seed, 'guests': guests, **planted}
    )


def main() -> None:
    arguments = parse_arguments()
    path = pathlib.Path(os.environ['LAB_DIR'], 'fleet.json')
    with database.transaction() as cursor:
        database.remove_fleet(cursor)
        report = None
        if arguments.count:
            report = plant(cursor, arguments.count, arguments.seed)
    if report is None:
        path.unlink(missing_ok=True)
    else:
        path.write_text(report + '\n')
        print(report)


if __name__ == '__main__':
    try:
        main()
    except database.MissingTemplate as error:
        sys.exit(f"lab: {error}; run 'lab guests' first")
