"""Make only the reads that a question cannot do without, and judge nothing.

usage: python -m tools.benchmarks.bare [PART ...]

Its time is the floor that the client, Nova and Placement set. It always logs
in as any command does, and reads the hypervisors and Placement's summaries.
Each PART adds a read: zones, inventories, allocations, servers (the ID of
every server) or details (of the servers on as many hosts as headroom reads).
"""

import concurrent.futures
import itertools
import math
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import requests

from tools import environment

_NOVA = 'http://127.0.0.1:18774/v2.1'
_PLACEMENT = 'http://127.0.0.1:18778'
# As the plugin has by default.
_THREADS = 8
# Headroom reads the servers of so many hosts on 'fleet 1200'.
_DOUBTFUL_HOSTS = 25

Job = concurrent.futures.Future[Any]


class Cloud:
    def __init__(self) -> None:
        token = subprocess.check_output(  # noqa: S603  # a fixed command
            [environment.OPENSTACK, 'token', 'issue', '-fvalue', '-cid'],
            text=True,
        )
        self._session = requests.Session()
        self._session.headers['X-Auth-Token'] = token.strip()
        self._session.headers['OpenStack-API-Version'] = (
            'compute 2.87, placement 1.36'
        )

    def get(self, url: str, **params: object) -> Any:
        query = {key: str(value) for key, value in params.items() if value}
        response = self._session.get(url, params=query)
        response.raise_for_status()
        return response.json()

    def part(self, url: str, key: str, after: str, ends: set[str]) -> None:
        """Read one of Nova's lists from one marker to the next."""
        while page := self.get(url, marker=after)[key]:
            if ends.intersection(record['id'] for record in page):
                return
            after = page[-1]['id']


def main(parts: list[str]) -> None:
    cloud = Cloud()
    url = f'{_PLACEMENT}/resource_providers'
    providers = cloud.get(url)['resource_providers']
    roots = [p['uuid'] for p in providers if not p['parent_provider_uuid']]
    with (
        concurrent.futures.ThreadPoolExecutor(_THREADS // 2) as nova,
        concurrent.futures.ThreadPoolExecutor(_THREADS // 2) as placement,
    ):

        def in_parts(path: str, key: str, markers: list[str]) -> Iterator[Job]:
            for place, after in enumerate(['', *markers]):
                yield nova.submit(
                    cloud.part, _NOVA + path, key, after, set(markers)
                )
                # Requests that arrive together go to one process of Nova's.
                time.sleep(0.1 if place < 3 else 0)

        summaries = placement.submit(
            cloud.get,
            f'{_PLACEMENT}/allocation_candidates?resources=MEMORY_MB:1',
        )
        jobs = [summaries]
        if 'zones' in parts:
            path = '/os-services?binary=nova-compute'
            jobs.append(placement.submit(cloud.get, _NOVA + path))
        reads = {
            part: [
                placement.submit(cloud.get, f'{url}/{each["uuid"]}/{part}')
                for each in providers
            ]
            for part in ('allocations', 'inventories')
            if part in parts
        }
        step = math.ceil(len(roots) / 12)
        path = f'/os-hypervisors/detail?limit={step + 3}'
        jobs += in_parts(path, 'hypervisors', roots[step::step])
        if parts:
            # Full hosts and bare metal have no summary.
            found = summaries.result()['provider_summaries']
            jobs += [
                placement.submit(cloud.get, f'{url}/{each["uuid"]}/{part}')
                for each in providers
                for part in {'inventories', 'usages'}.difference(reads)
                if each['uuid'] not in found
            ]
        if 'servers' in parts:
            ids = sorted(
                key
                for job in reads['allocations']
                for key in job.result()['allocations']
            )
            path = '/servers?all_tenants=1&sort_key=uuid&sort_dir=asc'
            jobs += in_parts(path, 'servers', ids[980::980])
        if 'details' in parts:
            names = [p['name'] for p in providers if p['uuid'] in roots]
            hosts = [n.split('.')[0] for n in names if n.startswith('node-')]
            path = f'{_NOVA}/servers/detail?all_tenants=1'
            jobs += [
                nova.submit(cloud.get, path, host=host)
                for host in hosts[:_DOUBTFUL_HOSTS]
            ]
        for job in itertools.chain(jobs, *reads.values()):
            job.result()


if __name__ == '__main__':
    main(sys.argv[1:])
