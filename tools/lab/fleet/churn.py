"""Change a share of the fleet, and print what changed as JSON.

No process stands behind a fleet's host, so this writes what Nova and
Placement would: the same rows, times and generations.
"""

# ruff: noqa: S608 - only this package's own constants are interpolated

import argparse
import json
import math
import os
import pathlib
import random
import sys
import uuid

from fleet import catalog, database
from fleet.database import OUR_HOST, OUR_UUID, Cursor
from fleet.rows import UUID_PREFIX, Row

# The tables of a server, with the column that holds its UUID.
_TABLES = {
    'nova_cell1.instances': 'uuid',
    'nova_cell1.instance_extra': 'instance_uuid',
    'nova_cell1.instance_info_caches': 'instance_uuid',
    'nova_api.instance_mappings': 'instance_uuid',
    'nova_api.request_specs': 'instance_uuid',
    'placement.consumers': 'uuid',
    'placement.allocations': 'consumer_id',
}


class Churn:
    def __init__(self, cursor: Cursor, seed: int) -> None:
        self._cursor = cursor
        # The fleet's own seed would draw the fleet's UUIDs again.
        self._rng = random.Random(f'churn {seed}')  # noqa: S311 - must repeat

    def apply(self, percent: float) -> dict[str, list[str]]:
        """Boot, delete and migrate as many servers each, and set ratios."""
        servers = self._select(
            'select i.uuid, i.display_name, i.host, i.node, i.vcpus, '
            'i.memory_mb, i.availability_zone, n.id as node_id, '
            'p.id as provider_id from nova_cell1.instances i '
            'join nova_cell1.compute_nodes n '
            'on n.hypervisor_hostname = i.node and not n.deleted '
            'join placement.resource_providers p on p.uuid = n.uuid '
            f'where i.uuid {OUR_UUID} and not i.deleted order by i.uuid'
        )
        members = {
            row['instance_uuid']
            for row in self._select(
                'select instance_uuid from nova_api.instance_group_member'
            )
        }
        # Nothing here checks a policy or a host's room, so it keeps away
        # from server groups and tight zones.
        small = [
            server
            for server in servers
            if server['memory_mb'] == catalog.SMALL.memory_mib
            and server['vcpus'] == catalog.SMALL.vcpus
            and server['availability_zone'] in catalog.ZONES
            and server['uuid'] not in members
        ]
        count = math.ceil(len(servers) * percent / 300)
        chosen = self._rng.sample(small, 3 * count)
        return {
            'booted': [self._boot(server) for server in chosen[::3]],
            'deleted': [self._delete(server) for server in chosen[1::3]],
            'migrated': [self._migrate(each, small) for each in chosen[2::3]],
            'new_ratio': self._set_ratios(percent),
        }

    def _select(self, query: str, *values: object) -> list[Row]:
        self._cursor.execute(query.replace("%'", "%%'"), values)
        return list(self._cursor.fetchall())

    def _update(self, table: str, where: Row, **values: object) -> None:
        columns = ', '.join(f'{column} = %s' for column in values)
        [(column, key)] = where.items()
        self._cursor.execute(
            f'update {table} set updated_at = utc_timestamp(), {columns} '
            f'where {column} = %s',
            [*values.values(), key],
        )

    def _boot(self, like: Row) -> str:
        drawn = str(uuid.UUID(int=self._rng.getrandbits(128), version=4))
        key = UUID_PREFIX + drawn[len(UUID_PREFIX) :]
        for table, column in _TABLES.items():
            query = f'select * from {table} where {column} = %s'
            rows = self._select(query, like['uuid'])
            copies = [row | {'id': None, column: key} for row in rows]
            database.insert_into(self._cursor, table, copies)
        name = f'new-{key[-12:]}'
        self._update('nova_cell1.instances', {'uuid': key}, display_name=name)
        self._count(like, like, 1)
        return name

    def _delete(self, server: Row) -> str:
        key = server['uuid']
        self._cursor.execute(
            "update nova_cell1.instances set vm_state = 'deleted', "
            'deleted = id, deleted_at = utc_timestamp(), '
            'updated_at = utc_timestamp() where uuid = %s',
            [key],
        )
        for table in ('placement.consumers', 'placement.allocations'):
            query = f'delete from {table} where {_TABLES[table]} = %s'
            self._cursor.execute(query, [key])
        self._count(server, server, -1)
        return str(server['display_name'])

    def _migrate(self, server: Row, others: list[Row]) -> str:
        """Move it beside another server of its size and zone."""
        target = self._rng.choice(
            [
                other
                for other in others
                if other['availability_zone'] == server['availability_zone']
                and other['host'] != server['host']
            ]
        )
        self._update(
            'nova_cell1.instances',
            {'uuid': server['uuid']},
            host=target['host'],
            node=target['node'],
        )
        self._update(
            'placement.allocations',
            {'consumer_id': server['uuid']},
            resource_provider_id=target['provider_id'],
        )
        self._count(server, server, -1)
        self._raise_generation(server['provider_id'])
        self._count(server, target, 1)
        return str(server['display_name'])

    def _count(self, server: Row, place: Row, sign: int) -> None:
        self._cursor.execute(
            'update nova_cell1.compute_nodes set '
            'running_vms = running_vms + %s, vcpus_used = vcpus_used + %s, '
            'memory_mb_used = memory_mb_used + %s where id = %s',
            [
                sign,
                sign * server['vcpus'],
                sign * server['memory_mb'],
                place['node_id'],
            ],
        )
        # To delete allocations raises no generation.
        if sign > 0:
            self._raise_generation(place['provider_id'])

    def _raise_generation(self, provider_id: int) -> None:
        self._cursor.execute(
            'update placement.resource_providers '
            'set generation = generation + 1 where id = %s',
            [provider_id],
        )

    def _set_ratios(self, percent: float) -> list[str]:
        memory = self._select(
            'select p.name, p.id as provider_id, i.id, i.allocation_ratio '
            'from nova_cell1.compute_nodes n '
            'join placement.resource_providers p on p.uuid = n.uuid '
            'join placement.inventories i on i.resource_provider_id = p.id '
            'join placement.resource_classes c on c.id = i.resource_class_id '
            f"where c.name = 'MEMORY_MB' and n.{OUR_HOST} order by p.name"
        )
        count = math.ceil(len(memory) * percent / 100)
        chosen = self._rng.sample(memory, count)
        for row in chosen:
            self._update(
                'placement.inventories',
                {'id': row['id']},
                allocation_ratio=row['allocation_ratio'] + 0.25,
            )
            self._raise_generation(row['provider_id'])
        return [row['name'] for row in chosen]


def main() -> None:
    parser = argparse.ArgumentParser(prog='lab churn', description=__doc__)
    parser.add_argument('percent', metavar='PERCENT', type=float)
    parser.add_argument('seed', metavar='SEED', type=int, nargs='?', default=1)
    arguments = parser.parse_args()
    if not 0 < arguments.percent <= 25:
        parser.error('PERCENT is above 0, and at most 25')
    path = pathlib.Path(os.environ['LAB_DIR'], 'fleet.json')
    if not path.exists():
        sys.exit("lab: there is no fleet; run 'lab fleet' first")
    with database.transaction() as cursor:
        changes = Churn(cursor, arguments.seed).apply(arguments.percent)
    # No seed gives this fleet any more.
    path.write_text(json.dumps(json.loads(path.read_text()) | {'seed': None}))
    print(json.dumps(changes))


if __name__ == '__main__':
    main()
