"""Moves that do not end."""

import re

import pytest

from tests.unit.books.conftest import ago, found


@pytest.mark.parametrize('host', ['', 'a', 'b'])
@pytest.mark.parametrize('has_record', [True, False])
def test_a_migration_is_stuck(books, host, has_record):
    since = ago(days=1) + 'Z'
    server = books.server('a', 'b', 'MIGRATING', 'migrating', updated=since)
    if has_record:
        books.hold('a', books.move(server, 'running', hours=24))

    result = books.audit(*host)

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
def test_advice(books, server_status, status, hours, severity, advice):
    server = books.server('a', 'b', server_status)
    books.move(server, status, hours=hours)

    (row,) = books.live().json

    assert row['Severity'] == severity
    assert row['Remedy'].endswith(advice.format(server))


def test_age_is_that_of_the_facts(books, saved):
    books.move(books.server('a', 'b', 'MIGRATING'), 'running', hours=1.9)
    path = saved()
    # The same facts, saved four years earlier.
    path.write_text(
        re.sub(
            r'"(\d{4})(-\d\d-\d\dT)',
            lambda time: f'"{int(time[1]) - 4}{time[2]}',
            path.read_text(),
        )
    )

    assert found(books.live('--facts', path)) == []


def test_a_long_history_is_not_read(books, cloud):
    cloud.page_size = 5
    server = books.server('b', 'b', 'VERIFY_RESIZE')
    books.hold('a', books.move(server, 'finished', 'resize', hours=99))
    for _ in range(200):
        books.move(server, 'completed')

    assert found(books.live()) == [
        ('info', 'stuck-migration', 'b.test', server)
    ]
    assert len(cloud.requests('/os-migrations')) < 60
