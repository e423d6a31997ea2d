"""Logins that are not an admin's, and a cloud without Placement."""

import re

import pytest

from tests import policies
from tests.result import pick

pytestmark = pytest.mark.lab

READER = {'OS_CLOUD': 'devstack-reader'}
TENANT = {'OS_CLOUD': 'devstack'}
READ_ONLY_LINES = (
    # Only an admin sees other projects' server groups.
    'hypervisor audit compute-02 node-132 --ignore broken-affinity',
    'hypervisor forecast --availability-zone nova',
    'hypervisor capacity compute-01 --by zone',
    'server domain-type --all-projects stale-guest',
    'flavor fit tiny --availability-zone nova',
    'hypervisor patch list --booted-after 2020-01-01 compute-01',
    'server domain-type --long --host compute-02 --project admin',
)


@pytest.mark.parametrize('login', [READER, TENANT], ids=['reader', 'tenant'])
@pytest.mark.parametrize(
    ('line', 'rule'),
    [
        ('hypervisor accel show compute-01', 'os-hypervisors:list-detail'),
        ('hypervisor capacity', 'os-hypervisors:list-detail'),
        (
            'server domain-type --all-projects',
            'servers:index:get_all_tenants',
        ),
    ],
)
@pytest.mark.read_only
def test_a_403_names_the_rule_and_the_role(openstack, login, line, rule):
    error = openstack(line, env=login).error()
    assert f'os_compute_api:{rule} needs the admin role' in error


@pytest.fixture
def member(admin):
    """The tenant's login, as a member of the project that has the guests."""
    identity = admin.identity
    grant = (
        admin.current_project_id,
        identity.find_user('demo'),
        identity.find_role('member'),
    )
    identity.assign_project_role_to_user(*grant)
    yield {'OS_USERNAME': 'demo'}
    identity.unassign_project_role_from_user(*grant)


def test_a_tenant_has_only_the_console(openstack, proxy, member):
    env = {**proxy.environment, **member}
    plain = openstack('server domain-type stale-guest', env=env)
    assert pick(plain.json[0], 'Host', 'Domain Type') == (None, None)
    assert (plain.code, len(plain.lines)) == (4, 1)
    assert '--console-log' in plain.err

    hinted = openstack('server domain-type stale-guest --console-log', env=env)
    assert pick(hinted.json[0], 'Domain Type', 'Certainty') == (
        'qemu',
        'hinted',
    )
    assert (hinted.code, hinted.err) == (0, '')


@pytest.fixture
def auditor(admin, lab):
    """The tenant's login, with the manual's role and policy overrides."""
    identity = admin.identity
    role = identity.create_role(name='virtcheck')
    identity.assign_project_role_to_user(
        identity.find_project('demo'), identity.find_user('demo'), role
    )
    for service, package in policies.PACKAGES.items():
        path = policies.file_for(service, lab.major_version(package))
        set_policy(lab, service, path.read_text())
    yield TENANT
    identity.delete_role(role)
    for service in policies.PACKAGES:
        set_policy(lab, service, '{}')


def set_policy(lab, service, text):
    # A service can refuse requests while it reloads its policy.
    with lab.stopped('nova-api' if service == 'nova' else service):
        (lab.dir / 'etc' / f'{service}-policy.yaml').write_text(text)


@pytest.mark.slow
def test_the_manuals_overrides_are_enough(openstack, auditor, boot):
    for line in READ_ONLY_LINES:
        result = openstack(line, env=auditor)
        expected = openstack(line)
        assert result.err == expected.err, line
        assert result == expected, line
        assert result.json
    # No override shows it the server groups, and the metrics say so.
    metrics = openstack(
        'hypervisor metrics --availability-zone nova', env=auditor, output=None
    )
    assert metrics.code == 4
    assert re.search(r'virtcheck_run_complete\{.*\} 0', metrics.out)
    # Nor do they take anything from the admin, or from Nova itself.
    providers = openstack('resource provider list').column('name')
    assert 'compute-01.lab.test' in providers
    assert boot('virtcheck-policy').status == 'ACTIVE'


def assert_totals_alone(openstack, cause, env=None):
    result = openstack('hypervisor capacity compute-01', env=env)
    assert result.column('Resource Class') == ['VCPU', 'MEMORY_MB', 'DISK_GB']
    assert all(row['Total'] > 0 and row['Free'] is None for row in result.json)
    assert (result.code, len(result.lines)) == (4, 1)
    assert cause in result.err

    shown = openstack('hypervisor accel show compute-01', env=env)
    assert (shown.json['accelerator'], shown.code, len(shown.lines)) == (
        None,
        4,
        1,
    )


def test_placement_is_stopped(lab, openstack):
    with lab.stopped('placement'):
        assert_totals_alone(openstack, 'Placement cannot be reached')


@pytest.mark.read_only
def test_placement_is_not_in_the_catalog(openstack, proxy):
    def drop(body):
        catalog = body['token']['catalog']
        catalog[:] = [
            entry for entry in catalog if entry['type'] != 'placement'
        ]

    def intercept(request, forward):
        response = forward(request)
        return response.edited(drop) if request.method == 'POST' else response

    proxy.intercept = intercept
    assert_totals_alone(
        openstack, 'Placement is not in the service catalog', proxy.environment
    )
