"""Tells compute hosts of different cells apart. No API names a cell.

Nova lists services cell by cell. Up to microversion 2.52 a service's ID is
its row number in the cell's database, so the IDs start again in each cell.
"""

import http
import itertools
from collections.abc import Mapping, Sequence

import msgspec

from osc_virtcheck.collect.http.failures import ApiError
from osc_virtcheck.collect.nova.client import Nova
from osc_virtcheck.model.base import Fact, Unknown
from osc_virtcheck.model.nodes import Service

_WITH_ROW_NUMBERS = (2, 52)


class _Row(msgspec.Struct):
    id: int
    binary: str
    host: str

    @property
    def is_compute(self) -> bool:
        return self.binary == 'nova-compute'


class _Rows(msgspec.Struct):
    services: list[_Row]


def read(nova: Nova) -> dict[str, int]:
    """Return a number for each service host's cell, if that can be told."""
    return {
        row.host: number
        for number, cell in enumerate(_cells(_rows(nova)), 1)
        for row in cell
        if row.is_compute
    }


def add_to(
    services: Sequence[Service], numbers: Fact[Mapping[str, int]]
) -> Fact[tuple[Service, ...]]:
    if isinstance(numbers, Unknown):
        return numbers
    return tuple(
        msgspec.structs.replace(service, cell=numbers.get(service.host))
        for service in services
    )


def _rows(nova: Nova) -> list[_Row]:
    if nova.microversion(_WITH_ROW_NUMBERS) != _WITH_ROW_NUMBERS:
        return []
    try:
        body = nova.get('/os-services', _Rows, wanted=_WITH_ROW_NUMBERS)
    except ApiError as error:
        # A gateway can refuse a version that discovery still offers.
        if error.status == http.HTTPStatus.NOT_ACCEPTABLE:
            return []
        raise
    return body.services


def _cells(rows: Sequence[_Row]) -> list[list[_Row]]:
    """Split the list where the IDs fall, or return nothing if in doubt.

    MySQL gives rows in the order of their IDs, but Nova does not ask for
    that. So a fall counts only if an ID occurs on both sides of it, which
    cannot happen in one database.
    """
    places = [place for place, row in enumerate(rows) if row.is_compute]
    hosts = {rows[place].host for place in places}
    # A host that was moved to another cell can be left in its old one too.
    if not places or len(hosts) < len(places):
        return []
    runs: list[list[_Row]] = []
    # Rows before and after the compute services may be from cell0.
    for row in rows[places[0] : places[-1] + 1]:
        if not runs or row.id <= runs[-1][-1].id:
            runs.append([])
        runs[-1].append(row)
    runs = [run for run in runs if any(row.is_compute for row in run)]
    is_proven = len(runs) > 1 and all(
        {row.id for row in before} & {row.id for row in after}
        for before, after in itertools.pairwise(runs)
    )
    return runs if is_proven else []
