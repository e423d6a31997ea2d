"""The same answers from older and newer clouds, and whatever the pin."""

import pytest

from tests.result import pick
from tools.proxy import Response

pytestmark = [pytest.mark.lab, pytest.mark.read_only]

GUESTS = 'server domain-type --long --host compute-01 --host compute-02'
LINES = (
    'hypervisor accel list --long',
    # The signs of a pool are among the figures that 2.88 dropped.
    'hypervisor capacity compute-01 compute-02 node-1 --shared-disk ceph-1',
    GUESTS,
)


def offering(oldest, newest, *, admits_it=True):
    """Return an interceptor with which Nova has only these microversions."""

    def narrow(body):
        for version in body.get('versions') or [body['version']]:
            if version['id'] == 'v2.1':
                version['min_version'] = '{}.{}'.format(*oldest)
                version['version'] = '{}.{}'.format(*newest)

    def intercept(request, forward):
        if request.service != 'nova':
            return forward(request)
        if request.path.strip('/') in ('', 'v2.1'):
            response = forward(request)
            return (
                response.edited(narrow)
                if admits_it and response.body
                else response
            )
        if not oldest <= request.microversion <= newest:
            return Response(406)
        return forward(request)

    return intercept


def require(admin, microversion):
    newest = admin.compute.get_endpoint_data().max_microversion
    if tuple(map(int, microversion.split('.'))) > newest:
        pytest.skip(f'the cloud does not have microversion {microversion}')


def answers(openstack, *options, env=None):
    results = [openstack(line, *options, env=env) for line in LINES]
    assert [result.code for result in results] == [0] * len(LINES), results
    # The evidence says whether Nova or Glance gave the image's properties.
    return [
        [
            {key: value for key, value in row.items() if key != 'Evidence'}
            for row in result.json
        ]
        for result in results
    ]


@pytest.fixture(scope='module')
def expected(openstack):
    return answers(openstack)


def test_the_guests(openstack):
    rows = openstack(GUESTS).by('Name')
    assert {
        name: pick(row, 'Domain Type', 'Cause', 'After Hard Reboot')
        for name, row in rows.items()
    } == {
        'tcg-guest': ('qemu', 'host-configured', 'qemu'),
        'stopped-guest': ('qemu', 'host-configured', 'qemu'),
        'stale-guest': (None, None, 'fails'),
        'i686-guest': ('qemu', 'foreign-architecture', 'qemu'),
    }


@pytest.mark.parametrize(
    'pin',
    [
        '2.1',
        '2.103',
        *(pytest.param(p, marks=pytest.mark.slow) for p in ('2.87', '2.88')),
    ],
)
def test_a_pin_changes_no_answer(openstack, admin, expected, pin):
    require(admin, pin)
    assert answers(openstack, '--os-compute-api-version', pin) == expected


def test_a_cloud_whose_newest_is_2_87(openstack, admin, proxy, expected):
    # Only the traits of Nova 31 then show that it emulates foreign guests.
    require(admin, '2.100')
    proxy.intercept = offering((2, 1), (2, 87))
    assert answers(openstack, env=proxy.environment) == expected
    assert any(request.service == 'glance' for request in proxy.log)


@pytest.mark.parametrize('admits_it', [True, False])
def test_a_cloud_that_refuses_2_87(
    openstack, admin, proxy, expected, admits_it
):
    require(admin, '2.103')
    proxy.intercept = offering((2, 88), (2, 103), admits_it=admits_it)
    assert answers(openstack, env=proxy.environment) == expected
    shown = openstack(
        'hypervisor accel show compute-01', env=proxy.environment
    ).json
    assert pick(shown, 'accelerator', 'host_cpu') == ('tcg', None)
