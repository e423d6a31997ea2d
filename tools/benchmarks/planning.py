"""Time waves and a large drain plan on a facts file, and on ten times that.

usage: python -m tools.benchmarks.planning FACTS_FILE

Save the file from ``fleet 1200``. The large file has each of its hosts,
servers and server groups ten times, in the same zones. It exits 1 if a ratio
misses its limit.
"""

import argparse
import json
import pathlib
import re
import sys
import tempfile

from osc_virtcheck.facts import file
from osc_virtcheck.model.base import items
from tools.benchmarks import timing

_UUID = re.compile(
    r'([0-9a-f]{8}-)[0-9a-f]{4}((?:-[0-9a-f]{4}){2}-[0-9a-f]{12})'
)
_HOST = re.compile(r'"((?:node|compute)-)')
_MOST_MB = 2000


def tenfold(data: bytes) -> bytes:
    facts = json.loads(data)

    def copies(records: object) -> list[object]:
        text = json.dumps(records)
        return [
            record
            for n in range(1, 10)
            for record in json.loads(
                _HOST.sub(rf'"c{n}-\1', _UUID.sub(rf'\g<1>000{n}\2', text))
            )
        ]

    for records in (
        facts['hosts']['items'],
        facts['servers']['items'],
        facts['providers'],
        facts['services'],
        facts['server_groups'],
        *(
            aggregate.get('service_hosts', [])
            for aggregate in facts['aggregates']
        ),
        *facts['aggregate_members'].values(),
    ):
        records += copies(records)
    consumers = facts.get('consumers', {})
    consumers.update(copies(list(consumers.items())))
    return json.dumps(facts).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('facts_file')
    snapshot = file.load(parser.parse_args().facts_file)
    names = [
        n.service_host
        for n in items(snapshot.nodes)
        if n.service_host.startswith('node-') and n.is_qemu
    ]
    with tempfile.TemporaryDirectory() as directory:
        small, large = (pathlib.Path(directory, name) for name in ('1', '10'))
        small.write_bytes(data := file.encode(snapshot, compress=False))
        commands = [
            f'hypervisor {words} -f json --max-age 0 --facts {small}'
            for words in (
                'capacity',
                'drain waves',
                f'drain plan {" ".join(names[:100])}',
            )
        ]
        capacity, waves, drain = timing.medians(
            commands, timing.openstack, 3
        ).values()
        # Not earlier, since a child's peak memory starts from its parent's.
        large.write_bytes(tenfold(data))
        scaled = timing.openstack(
            f'hypervisor drain waves -f json --max-age 0 --facts {large}'
        )

    missed = scaled.peak_mb > _MOST_MB
    for name, ours, yardstick, limit in (
        ('waves / capacity', waves, capacity, 4),
        ('drain plan of 100 hosts / capacity', drain, capacity, 2),
        ('waves of ten times the hosts / waves', scaled, waves, 15),
    ):
        ratio = ours.seconds / yardstick.seconds
        print(f'{ratio:7.2f}  {name} (at most {limit}): {ours}')
        missed |= ratio > limit
    sys.exit(missed)


if __name__ == '__main__':
    main()
