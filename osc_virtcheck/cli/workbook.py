"""The report as a workbook. Each sheet has the columns of a command."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import xlsxwriter

import osc_virtcheck
from osc_virtcheck.accel import servers
from osc_virtcheck.audit import engine
from osc_virtcheck.cli import (
    accel,
    audit,
    capacity,
    domain_type,
    fit,
    forecast,
    headroom,
    text,
)
from osc_virtcheck.cli.base import Column
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import describe, known
from osc_virtcheck.report import summary
from osc_virtcheck.report.overview import Overview
from osc_virtcheck.scheduler.fit.fit import Row

_WIDEST = 60

_Sheet = tuple[str, Sequence[Column[Any]], Iterable[Any]]


def render(overview: Overview, *, with_servers: bool) -> bytes:
    """``with_servers`` adds a sheet that lists every server."""
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {'in_memory': True}) as book:
        bold = book.add_format({'bold': True})
        for title, columns, records in _sheets(overview, with_servers):
            sheet = book.add_worksheet(title)
            rows = [
                [_cell(c.value(record)) for c in columns] for record in records
            ]
            sheet.write_row(0, 0, [column.name for column in columns], bold)
            for number, row in enumerate(rows, 1):
                for place, value in enumerate(row):
                    # write() would make a formula or link of a tenant's text.
                    if isinstance(value, str):
                        sheet.write_string(number, place, value)
                    else:
                        sheet.write(number, place, value)
            for place, column in enumerate(columns):
                widest = max((len(str(row[place])) for row in rows), default=0)
                width = max(widest, len(column.name) + 3) + 1
                sheet.set_column(place, place, min(width, _WIDEST))
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, len(rows), len(columns) - 1)
    return data.getvalue()


def _cell(value: object) -> object:
    value = text.cell(value, 'value')
    # XlsxWriter would take this for its own XML.
    if isinstance(value, str) and value.startswith('<r>'):
        return f' {value}'
    return None if value == '' else value


def _sheets(overview: Overview, with_servers: bool) -> Iterator[_Sheet]:
    snapshot, zones = overview.snapshot, overview.zones
    hosts = overview.verdicts.values()
    field = Column[Any]('Field', lambda r: r[0])
    value = Column[Any]('Value', lambda r: r[1])
    yield 'Cloud', (field, value), _about(overview)
    yield 'Findings', audit.COLUMNS, engine.essential(overview.findings)
    yield 'Hosts', accel.columns(known(snapshot.zones) or {}), hosts

    zone = Column[Any]('Zone', lambda r: r.group)
    by_zone = (row for each in zones for row in each.capacity)
    yield 'Capacity by zone', (zone, *capacity.GROUP_COLUMNS), by_zone
    by_host = (row for rows in overview.capacity.values() for row in rows)
    yield 'Capacity by host', capacity.HOST_COLUMNS, by_host
    yield 'Capacity by project', capacity.PROJECT_COLUMNS, overview.projects

    zone = Column[Any]('Zone', lambda r: r.group.name)
    fits = (
        Row(z.group, z.fits[name]) for name in overview.fits for z in zones
    )
    yield 'Fit', (fit.FLAVOR_COLUMN, zone, *fit.FIT_COLUMNS), fits
    yield 'Headroom', (zone, *headroom.COLUMNS), (z.headroom for z in zones)
    if trends := [row for each in zones for row in each.forecast]:
        zone = Column[Any]('Zone', lambda r: r.now.group)
        yield 'Forecast', (zone, *forecast.COLUMNS), trends
    if with_servers:
        guests = (s for host in hosts for s in snapshot.servers_on(host.node))
        verdicts = servers.verdicts(
            snapshot, selection.sorted_servers(guests), overview.advice
        )
        yield 'Servers', domain_type.COLUMNS, verdicts


def _about(overview: Overview) -> Iterator[tuple[str, object]]:
    snapshot = overview.snapshot
    yield 'Cloud', snapshot.cloud.name
    yield 'Region', snapshot.cloud.region
    yield 'Time', snapshot.saved_at.isoformat(timespec='seconds')
    yield 'Made by', f'osc-virtcheck {osc_virtcheck.__version__}'
    yield 'Complete', overview.is_complete
    if snapshot.is_too_old:
        yield 'Too old', True
    yield from (('Not read', line) for line in describe(overview.errors))
    yield from (('Not checked', rule_id) for rule_id in overview.unchecked)
    yield from ((line.topic, line.summary) for line in summary.lines(overview))
