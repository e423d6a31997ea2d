"""A second cell whose database is stopped and started."""

import pytest

from tests.result import pick

pytestmark = pytest.mark.lab


@pytest.fixture(scope='module')
def far_host(lab):
    with lab.added_host('compute-far', 'cell2') as name:
        yield name


def test_a_cell_goes_down_and_comes_back(lab, openstack, far_host, boot):
    server = boot('virtcheck-far', far_host)
    line = f'server domain-type --host {far_host}'
    before = openstack(line)
    assert [pick(row, 'ID', 'Host') for row in before.json] == [
        (server.id, far_host)
    ]

    with lab.stopped('cell2'):
        during = openstack(line)
        by_name = openstack('server domain-type --all-projects', server.name)

    assert (before.code, during.code in (1, 4)) == (0, True), during
    assert 'cell' in by_name.error()
    assert openstack(line) == before
