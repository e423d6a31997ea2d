"""Every SQL statement that the fleet runs."""

# ruff: noqa: S608 - only this package's own constants are interpolated

import contextlib
from collections.abc import Iterator, Sequence
from typing import Protocol

import pymysql

from fleet.rows import FIRST_ID, HOST_PREFIX, UUID_PREFIX, Row, Rows, Templates

OUR_UUID = f"like '{UUID_PREFIX}%'"
OUR_HOST = f"host like '{HOST_PREFIX}%'"
OUR_PROVIDER = f'resource_provider_id >= {FIRST_ID}'
OUR_GROUP = (
    'group_id in '
    f'(select id from nova_api.instance_groups where uuid {OUR_UUID})'
)

# A table that is matched through a subquery comes before the one it reads.
FLEET_ROWS = {
    'nova_cell1.services': f'uuid {OUR_UUID}',
    'nova_cell1.compute_nodes': f'uuid {OUR_UUID}',
    'nova_cell1.instances': f'uuid {OUR_UUID}',
    'nova_cell1.instance_extra': f'instance_uuid {OUR_UUID}',
    'nova_cell1.instance_info_caches': f'instance_uuid {OUR_UUID}',
    # Where nova-manage archives the deleted ones.
    'nova_cell1.shadow_instances': f'uuid {OUR_UUID}',
    'nova_cell1.shadow_instance_extra': f'instance_uuid {OUR_UUID}',
    'nova_cell1.shadow_instance_info_caches': f'instance_uuid {OUR_UUID}',
    'nova_api.instance_mappings': f'instance_uuid {OUR_UUID}',
    'nova_api.request_specs': f'instance_uuid {OUR_UUID}',
    'nova_api.instance_group_member': OUR_GROUP,
    'nova_api.instance_group_policy': OUR_GROUP,
    'nova_api.instance_groups': f'uuid {OUR_UUID}',
    'nova_api.host_mappings': OUR_HOST,
    'nova_api.aggregate_hosts': OUR_HOST,
    'nova_api.aggregate_metadata': (
        'aggregate_id in '
        f'(select id from nova_api.aggregates where uuid {OUR_UUID})'
    ),
    'nova_api.aggregates': f'uuid {OUR_UUID}',
    'nova_api.flavor_extra_specs': (
        'flavor_id in '
        f'(select id from nova_api.flavors where flavorid {OUR_UUID})'
    ),
    'nova_api.flavors': f'flavorid {OUR_UUID}',
    'placement.consumers': f'uuid {OUR_UUID}',
    'placement.allocations': OUR_PROVIDER,
    'placement.inventories': OUR_PROVIDER,
    'placement.resource_provider_traits': OUR_PROVIDER,
    'placement.resource_provider_aggregates': OUR_PROVIDER,
    'placement.placement_aggregates': f'uuid {OUR_UUID}',
    'placement.resource_providers': f'uuid {OUR_UUID}',
}


class Cursor(Protocol):
    """The part of pymysql's DictCursor in use; pymysql ships no types."""

    def execute(self, query: str, args: Sequence[object] = ...) -> int: ...

    def executemany(self, query: str, args: Sequence[object]) -> int: ...

    def fetchall(self) -> Sequence[Row]: ...


class MissingTemplate(Exception):
    """The lab lacks a row that the fleet copies."""


@contextlib.contextmanager
def transaction() -> Iterator[Cursor]:
    with pymysql.connect(
        host='127.0.0.1',
        port=13306,
        user='root',
        cursorclass=pymysql.cursors.DictCursor,
    ) as connection:
        cursor = connection.cursor()
        # Rows come and go a table at a time, not in order of reference.
        cursor.execute('set foreign_key_checks = 0')
        yield cursor
        connection.commit()


def read_templates(cursor: Cursor) -> Templates:
    node = _find(cursor, 'nova_cell1.compute_nodes', host='compute-01')
    guest = _find(
        cursor, 'nova_cell1.instances', display_name='tcg-guest', deleted=0
    )

    def of_guest(table: str) -> Row:
        return _find(cursor, table, instance_uuid=guest['uuid'])

    return Templates(
        resource_class_ids=_ids(cursor, 'placement.resource_classes'),
        trait_ids=_ids(cursor, 'placement.traits'),
        node_traits=_traits(cursor, node['uuid']),
        compute_node=node,
        service=_find(cursor, 'nova_cell1.services', host='compute-01'),
        host_mapping=_find(
            cursor, 'nova_api.host_mappings', host='compute-01'
        ),
        instance=guest,
        instance_extra=of_guest('nova_cell1.instance_extra'),
        info_cache=of_guest('nova_cell1.instance_info_caches'),
        instance_mapping=of_guest('nova_api.instance_mappings'),
        request_spec=of_guest('nova_api.request_specs'),
        consumer=_find(cursor, 'placement.consumers', uuid=guest['uuid']),
    )


def _find(cursor: Cursor, table: str, **values: object) -> Row:
    where = ' and '.join(f'{column} = %s' for column in values)
    cursor.execute(f'select * from {table} where {where}', [*values.values()])
    if not (found := cursor.fetchall()):
        raise MissingTemplate(f'{table} has no row with {values}')
    return found[0]


def _ids(cursor: Cursor, table: str) -> dict[str, int]:
    cursor.execute(f'select id, name from {table}')
    return {row['name']: row['id'] for row in cursor.fetchall()}


def _traits(cursor: Cursor, provider_uuid: str) -> tuple[str, ...]:
    cursor.execute(
        'select t.name from placement.traits t '
        'join placement.resource_provider_traits pt on pt.trait_id = t.id '
        'join placement.resource_providers p '
        'on p.id = pt.resource_provider_id where p.uuid = %s',
        [provider_uuid],
    )
    return tuple(row['name'] for row in cursor.fetchall())


def taken_ids(cursor: Cursor, table: str) -> set[int]:
    cursor.execute(f'select id from {table} where id >= {FIRST_ID}')
    return {row['id'] for row in cursor.fetchall()}


def remove_fleet(cursor: Cursor) -> None:
    for table, where in FLEET_ROWS.items():
        cursor.execute(f'delete from {table} where {where}')


def create_baremetal_class(cursor: Cursor) -> None:
    # Placement numbers custom resource classes from 10000, and answers 500
    # for the list of them if one has no time of creation.
    cursor.execute(
        'insert ignore into placement.resource_classes (id, name, created_at) '
        "values (10000, 'CUSTOM_BAREMETAL', now())"
    )


def insert(cursor: Cursor, rows: Rows) -> None:
    for table, batch in rows.tables.items():
        insert_into(cursor, table, batch)


def insert_into(cursor: Cursor, table: str, batch: Sequence[Row]) -> None:
    columns = list(batch[0])
    names = ', '.join(f'`{column}`' for column in columns)
    slots = ', '.join(['%s'] * len(columns))
    cursor.executemany(
        f'insert into {table} ({names}) values ({slots})',
        [[row[column] for column in columns] for row in batch],
    )


def start_heartbeat(cursor: Cursor) -> None:
    """Have MariaDB report for the fleet, or Nova would show it as down."""
    cursor.execute(
        'create event if not exists nova_cell1.fleet_heartbeat '
        'on schedule every 15 second do update nova_cell1.services '
        f'set last_seen_up = utc_timestamp() where {OUR_HOST}'
    )
