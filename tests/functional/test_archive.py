"""The forecast after a real ``nova-manage db archive_deleted_rows``."""

import datetime
import random
import re
import uuid

import pytest

pytestmark = [pytest.mark.lab, pytest.mark.slow]

HOST = 'virtcheck-retired'
UUIDS = 'a4c41e00-'
SERVERS, MEAN_DAYS = 100, 60
CHILDREN = ('instance_extra', 'instance_info_caches')


def lifetimes():
    """Yield the days of flat use: each server is replaced when it goes."""
    rng = random.Random(1)
    for _ in range(SERVERS):
        day = -120 - rng.expovariate(1 / MEAN_DAYS)
        end = -120 + rng.expovariate(1 / MEAN_DAYS)
        while end < 0:
            yield day, end
            day, end = end, end + rng.expovariate(1 / MEAN_DAYS)
        yield day, None


def at(day):
    now = datetime.datetime.now(datetime.timezone.utc)
    return f'{now + datetime.timedelta(days=day):%Y-%m-%d %H:%M:%S}'


def copy(lab, table, key, changes):
    """Copy the guest's row once for each row of the table ``lives``."""
    rows = lab.sql(f'show columns from nova_cell1.{table}')
    columns = [f'`{row[0]}`' for row in rows if row[0] != 'id']
    values = [changes.get(c.strip('`'), f't.{c}') for c in columns]
    return (
        f'insert into {table} ({",".join(columns)}) select {",".join(values)} '
        f'from {table} t, lives where t.{key} = @guest order by lives.born;'
    )


@pytest.fixture
def flat_use(lab):
    """Give a host that is gone a past, in Nova's own tables."""
    rows = ','.join(
        f"('{UUIDS}{str(uuid.uuid4())[9:]}', '{at(born)}', "
        f'{"null" if end is None else repr(at(end))})'
        for born, end in lifetimes()
    )
    server = {
        'uuid': 'lives.uuid',
        'project_id': repr(HOST),
        'display_name': repr(HOST),
        'host': repr(HOST),
        'node': repr(HOST),
        'compute_id': 'null',
        'created_at': 'lives.born',
        'updated_at': 'coalesce(lives.gone, lives.born)',
        'deleted_at': 'lives.gone',
    }
    link = {'instance_uuid': 'lives.uuid'}
    children = [copy(lab, table, 'instance_uuid', link) for table in CHILDREN]
    try:
        lab.sql(f"""
            use nova_cell1;
            create temporary table lives
                (uuid char(36), born datetime, gone datetime);
            insert into lives values {rows};
            select uuid into @guest from instances
                where display_name = 'tcg-guest' and deleted = 0;
            start transaction;
            {copy(lab, 'instances', 'uuid', server)}
            {''.join(children)}
            update instances set deleted = id, vm_state = 'deleted'
                where host = '{HOST}' and deleted_at is not null;
            insert into nova_api.instance_mappings
                (instance_uuid, cell_id, project_id, user_id,
                 queued_for_delete)
                select uuid, cell_id, '{HOST}', user_id, gone is not null
                from lives, nova_api.instance_mappings
                where instance_uuid = @guest;
            commit;
        """)
        yield
    finally:
        for prefix in ('', 'shadow_'):
            for table in (*CHILDREN, 'instances'):
                key = 'uuid' if table == 'instances' else 'instance_uuid'
                lab.sql(
                    f'delete from nova_cell1.{prefix}{table} '
                    f"where {key} like '{UUIDS}%'"
                )
        lab.sql(
            'delete from nova_api.instance_mappings '
            f"where instance_uuid like '{UUIDS}%'"
        )


def on_record(lab):
    [[count]] = lab.sql(
        'select count(*) from nova_cell1.instances '
        f"where host = '{HOST}' and deleted"
    )
    return int(count)


def archive(lab, *words):
    done = lab.nova_manage('db', 'archive_deleted_rows', '--all-cells', *words)
    assert done.returncode == 1, f'nothing was archived: {done}'


@pytest.fixture
def forecast(openstack, flat_use):
    def run():
        # The servers of a host that is gone count for the default zone.
        result = openstack('hypervisor forecast --resource-class VCPU')
        row = result.by('Zone')['nova']
        assert 'not read' not in row['Note'], result.err
        return row

    return run


def test_archived_by_date_then_in_part_and_then_whole(lab, forecast):
    archive(lab, '--until-complete', '--before', at(-45))
    row = forecast()
    days = int(re.search(r'deletions go back (\d+)', row['Note'])[1])
    assert row['Days Left'] is None and days <= 45

    before = on_record(lab)
    while on_record(lab) > before * 0.7:
        archive(lab, '--max_rows', '120')
    assert on_record(lab) > 0
    row = forecast()
    assert row['Days Left'] is None and 'may be missing' in row['Note']

    archive(lab, '--until-complete')
    assert on_record(lab) == 0
    assert forecast()['Note'] == 'Nova has no deleted server on record'
