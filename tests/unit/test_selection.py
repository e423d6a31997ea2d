"""Naming hosts and servers, live and from a file alike."""

import pytest

from tests.unit.fake_cloud import OTHER_PROJECT


@pytest.fixture(params=['live', 'file'])
def ask(request, cloud, openstack, saved):
    def run(line, *words):
        facts = ('--facts', saved()) if request.param == 'file' else ()
        return openstack(line, *words, *facts)

    return run


@pytest.fixture
def hosts(cloud):
    ids = {name: cloud.add_host(name) for name in ('cmp1', 'cmp10', 'cmp2')}
    cloud.add_host('alias', hypervisor_hostname='Rack7-U3.example')
    cloud.add_aggregate('east', ['cmp1', 'cmp2'], availability_zone='az-east')
    cloud.add_aggregate('gpu', ['cmp2', 'cmp10'])
    cloud.add_aggregate('new', [], availability_zone='az-new')
    return ids


@pytest.mark.parametrize(
    ('name', 'service_host'),
    [
        ('cmp1', 'cmp1'),
        ('CMP1.Test', 'cmp1'),
        (' cmp1 ', 'cmp1'),
        ('alias', 'alias'),
        ('rack7-u3', 'alias'),
    ],
)
def test_forms_of_a_name(hosts, ask, name, service_host):
    assert (
        ask('hypervisor accel show', name).json['service_host'] == service_host
    )


def test_uuid_in_any_case(hosts, ask):
    shown = ask('hypervisor accel show', hosts['cmp2'].upper()).json
    assert shown['id'] == hosts['cmp2']


@pytest.mark.parametrize(
    'name', ['cmp', 'mp1', 'cmp_', '%', 'cmp1.te', 'çmp1', '../x']
)
def test_never_a_substring(hosts, ask, name):
    assert (
        ask('hypervisor accel show', name)
        .error()
        .startswith(
            f"No hypervisor has the ID, hostname or service host '{name}'"
        )
    )


def test_ambiguous_short_name(cloud, ask):
    cloud.add_host('one', hypervisor_hostname='cmp.east')
    cloud.add_host('two', hypervisor_hostname='cmp.west')
    assert ask('hypervisor capacity cmp').error() == (
        "More than one hypervisor matches 'cmp': cmp.east and cmp.west; "
        'give one of these'
    )


def test_a_service_host_wins_over_a_short_name(cloud, ask):
    cloud.add_host('other', hypervisor_hostname='cmp.east')
    wanted = cloud.add_host('cmp', hypervisor_hostname='unlike')
    assert ask('hypervisor accel show cmp').json['id'] == wanted


def test_a_service_with_many_nodes(cloud, ask):
    nodes = {cloud.add_bare_metal(), cloud.add_bare_metal()}
    assert (
        set(ask('hypervisor capacity ironic').column('Hypervisor Hostname'))
        == nodes
    )
    assert 'More than one' in ask('hypervisor accel show ironic').error()


@pytest.mark.parametrize(
    ('options', 'expected'),
    [
        ('', ['cmp1', 'cmp2', 'cmp10', 'alias']),
        ('--availability-zone nova', ['cmp10', 'alias']),
        ('--availability-zone az-new', []),
        ('--aggregate east --aggregate gpu', ['cmp1', 'cmp2', 'cmp10']),
        ('--aggregate gpu --availability-zone az-east', ['cmp2']),
        ('--aggregate 2', ['cmp2', 'cmp10']),
    ],
)
def test_repeats_add_and_options_intersect(hosts, ask, options, expected):
    result = ask(f'hypervisor accel list -c Host {options}')
    assert (result.column('Host'), result.code) == (expected, 0)


@pytest.mark.parametrize(
    ('option', 'message'),
    [
        ('--aggregate', "No aggregate has the name or ID 'x'"),
        ('--shared-disk', "No aggregate has the name or ID 'x'"),
        (
            '--availability-zone',
            "No availability zone is named 'x'; the zones are az-east, "
            'az-new and nova',
        ),
    ],
)
def test_a_name_that_does_not_exist(hosts, ask, option, message):
    assert ask(f'hypervisor capacity {option} x').error().startswith(message)


def test_a_named_host_is_not_dropped_in_silence(hosts, ask):
    result = ask('hypervisor capacity cmp1 cmp2 --aggregate gpu')
    assert set(result.column('Hypervisor Hostname')) == {'cmp2.test'}
    assert result.lines[-1] == 'cmp1: not in the selected zones and aggregates'


@pytest.fixture
def servers(cloud, hosts):
    return {
        'web': cloud.add_server('web', 'cmp1'),
        'web-2': cloud.add_server('web-2', 'cmp2'),
        'a.b (c|d)': cloud.add_server('a.b (c|d)', 'cmp2'),
        'theirs': cloud.add_server('theirs', 'cmp1', tenant_id=OTHER_PROJECT),
    }


@pytest.mark.parametrize(
    ('options', 'expected'),
    [
        ('', ['a.b (c|d)', 'web', 'web-2']),
        ('web web', ['web']),
        ('"a.b (c|d)"', ['a.b (c|d)']),
        ('--all-projects', ['a.b (c|d)', 'theirs', 'web', 'web-2']),
        ('--all-projects theirs', ['theirs']),
        ('--project other', ['theirs']),
        (f'--project {OTHER_PROJECT}', ['theirs']),
        ('--host cmp1', ['theirs', 'web']),
        ('--host cmp1 --project admin', ['web']),
        ('--host cmp10', []),
        ('--aggregate gpu', ['a.b (c|d)', 'web-2']),
        ('--aggregate new', []),
    ],
)
def test_servers(servers, ask, options, expected):
    result = ask(f'server domain-type {options}')
    assert (result.column('Name'), result.code) == (expected, 0)


def test_an_id_reaches_into_other_projects(servers, ask):
    assert ask('server domain-type', servers['theirs']).column('Name') == [
        'theirs'
    ]
    assert '--all-projects' in ask('server domain-type theirs').error()


def test_ambiguous_server(cloud, servers, ask):
    twin = cloud.add_server('web', 'cmp2')
    line = ask('server domain-type web').error()
    assert line.startswith("More than one server is named 'web'")
    assert twin in line
    assert servers['web'] in line


def test_unknown_project(servers, ask):
    assert (
        ask('server domain-type --project x')
        .error()
        .startswith('No project has')
    )


def test_servers_of_one_bare_metal_node(cloud, ask):
    nodes = cloud.add_bare_metal(), cloud.add_bare_metal()
    for node in nodes:
        cloud.add_server(
            f'on-{node}',
            'ironic',
            **{'OS-EXT-SRV-ATTR:hypervisor_hostname': node},
        )
    assert ask('server domain-type --host', nodes[0]).column('Name') == [
        f'on-{nodes[0]}'
    ]


@pytest.mark.parametrize(
    ('line', 'meant'),
    [
        ('hypervisor accel show compute-2', 'compute-02'),
        ('flavor fit m1.lrage', 'm1.large'),
    ],
)
def test_a_mistyped_name_gets_the_nearest(openstack, line, meant):
    error = openstack(line, '--facts=demo').lines[-1]
    assert error.endswith(f'; did you mean {meant}?')
