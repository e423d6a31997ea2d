"""Moves that do not end."""

import re

import pytest

from tests.unit.allocations.conftest import ago, found


@pytest.mark.parametrize('host', ['', 'a', 'b'])
@pytest.mark.parametrize('has_record', [True, False])
def test_a_migration_is_stuck(site, host, has_record):
    since = ago(days=1) + 'Z'
    server = site.server('a', 'b', 'MIGRATING', 'migrating', updated=since)
    if has_record:
        site.hold('a', site.move(server, 'running', hours=24))

    result = site.audit(*host)

    assert found(result) == [
        ('warn', 'stuck-migration', f'{host or "a"}.test', server)
    ]
    assert '24 hours' in result.json[0]['Finding']
    assert not re.search('delete|unset', result.out)


@pytest.mark.parametrize(
    ('server_status', 'status', 'hours', 'severity', 'advice'),
    [
        ('MIGRATING', 'running', 2.1, 'warn', 'migration abort {} 1'),
        ('MIGRATING', 'post-migrating', 2.1, 'warn', 'event list --long {}'),
        ('ACTIVE', 'running', 2.1, 'warn', 'event list --long {}'),
        ('VERIFY_RESIZE', 'finished', 24.1, 'info', 'resize confirm {}'),
    ],
)
def test_advice(site, server_status, status, hours, severity, advice):
    server = site.server('a', 'b', server_status)
    site.move(server, status, hours=hours)

    (row,) = site.live().json

    assert row['Severity'] == severity
    assert row['Remedy'].endswith(advice.format(server))


def test_age_is_that_of_the_facts(site, saved):
    site.move(site.server('a', 'b', 'MIGRATING'), 'running', hours=1.9)
    path = saved()
    # The same facts, saved four years earlier.
    path.write_text(
        re.sub(
            r'"(\d{4})(-\d\d-\d\dT)',
            lambda time: f'"{int(time[1]) - 4}{time[2]}',
            path.read_text(),
        )
    )

    assert found(site.live('--facts', path)) == []


def test_a_long_history_is_not_read(site, cloud):
    cloud.page_size = 5
    server = site.server('b', 'b', 'VERIFY_RESIZE')
    site.hold('a', site.move(server, 'finished', 'resize', hours=99))
    for _ in range(200):
        site.move(server, 'completed')

    assert found(site.live()) == [
        ('info', 'stuck-migration', 'b.test', server)
    ]
    assert len(cloud.requests('/os-migrations')) < 60
