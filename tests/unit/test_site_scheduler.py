"""Fit and drain, as the site's own scheduler would decide them."""

import codecs
import json

import pytest

from tests.result import pick
from tests.unit.fake_cloud import ADMIN_PROJECT, OTHER_PROJECT
from tests.unit.maintenance.racks import Rack

DEFAULTS = (
    'ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,'
    'ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter'
)
TENANTS = 'AggregateMultiTenancyIsolation'
LIMIT_TENANTS = '[scheduler]\nlimit_tenants_to_placement_aggregate = true\n'
ISOLATE = '[scheduler]\nenable_isolated_aggregate_filtering = true\n'
NO_VALID_HOST = {'message': 'No valid host was found. '}
SECRET = 'hunter2-planted'


def enabling(*names, more=''):
    return (
        '[filter_scheduler]\nenabled_filters = '
        f'{",".join((DEFAULTS, *names))}\n{more}'
    )


@pytest.fixture
def rack(cloud):
    """The hosts a and b, each with room for 8 of the flavor small."""
    rack = Rack(cloud)
    rack.host('a', running_vms=0)
    rack.host('b', running_vms=0)
    cloud.add_flavor('small')
    return rack


@pytest.fixture
def run(rack, openstack, tmp_path):
    def run(line, *words, config=None, **more):
        if config is not None:
            path = tmp_path / 'nova.conf'
            path.write_bytes(
                config if isinstance(config, bytes) else config.encode()
            )
            words += ('--scheduler-config', path)
        return openstack(line, *words, **more)

    return run


@pytest.fixture
def fits(run):
    """Return how many fit on each host that has room."""

    def fits(*words, config=None):
        rows = run('flavor fit small --by host', *words, config=config).json
        return {
            r['Hypervisor Hostname'][0]: r['Fits'] for r in rows if r['Fits']
        }

    return fits


def cause(result):
    return pick(result.json[-1], 'Step', 'Filter', 'Certainty')


class TestTenants:
    @pytest.fixture(autouse=True)
    def _kept(self, cloud, rack):
        cloud.add_aggregate('kept', ['a'], filter_tenant_id_2=OTHER_PROJECT)

    @pytest.mark.parametrize(
        ('config', 'project', 'hosts'),
        [
            (enabling(TENANTS), 'other', 'ab'),
            (enabling(TENANTS), 'admin', 'b'),
            (LIMIT_TENANTS, 'other', 'a'),
            (LIMIT_TENANTS, 'admin', 'ab'),
            (
                f'{LIMIT_TENANTS}placement_aggregate_required_for_tenants=1',
                'admin',
                '',
            ),
            (enabling(), 'admin', 'ab'),
        ],
    )
    def test_the_two_kinds_point_opposite_ways(
        self, fits, config, project, hosts
    ):
        assert ''.join(fits('--project', project, config=config)) == hosts

    @pytest.mark.parametrize(
        ('newest', 'count', 'unchecked'),
        [
            ('2.95', 16, []),
            ('2.96', 16, ['kept for other projects']),
            ('2.100', 8, []),
        ],
    )
    def test_the_filter_reads_a_suffix_from_nova_30_on(
        self, cloud, run, newest, count, unchecked
    ):
        cloud.versions = ('2.1', newest)
        line, config = 'flavor fit small --project admin', enabling(TENANTS)
        (row,) = run(line, config=config).json
        assert pick(row, 'Fits', 'Not Checked') == (count, unchecked)

        cloud.aggregates[0]['metadata'] = {'filter_tenant_id': OTHER_PROJECT}
        (row,) = run(line, config=config).json
        assert pick(row, 'Fits', 'Not Checked') == (8, [])

    def test_only_the_filter_splits_on_commas(self, cloud, fits):
        both = f'{OTHER_PROJECT}, {ADMIN_PROJECT}'
        cloud.aggregates[0]['metadata'] = {'filter_tenant_id': both}
        for config in (enabling(TENANTS), LIMIT_TENANTS):
            assert fits('--project', 'admin', config=config) == {
                'a': 8,
                'b': 8,
            }

    def test_the_prefilter_asks_placement(self, cloud, rack, run):
        cloud.not_mirrored.add(rack.ids['a'])
        result = run(
            'flavor fit small --project other --explain --long',
            config=LIMIT_TENANTS,
        )
        assert cause(result) == (
            'tenant aggregate',
            'require_tenant_aggregate',
            'inferred',
        )

    @pytest.mark.parametrize(
        ('words', 'unchecked'),
        [
            ((), TENANTS),
            (('--project', 'admin'), TENANTS),
            (('--project', 'other'), 'require_tenant_aggregate'),
        ],
    )
    def test_without_the_file_it_is_not_checked(self, run, words, unchecked):
        result = run('flavor fit small --need 1', *words)
        assert pick(result.json[0], 'Fits', 'Not Checked') == (16, [unchecked])
        assert result.code == 4

    def test_a_full_host_changes_no_answer(self, rack, run):
        rack.guest('big', 'a', vcpus=8)
        assert run('flavor fit small --need 1').code == 0

    def test_a_drain_avoids_it(self, rack, run):
        rack.host('c')
        rack.guest('vm', 'c')
        rack.guest('ballast', 'b', vcpus=4)
        plan = 'hypervisor drain plan c --check'
        assert run(plan).column('Target') == ['b']

        rack.guest('more', 'b', vcpus=4)
        unsure, sure = run(plan), run(plan, config=enabling(TENANTS))
        assert (unsure.code, unsure.column('Target')) == (4, [None])
        assert 'kept for other projects' in unsure.json[0]['Blocker']
        assert (sure.code, sure.column('Target')) == (3, [None])


def test_an_isolated_aggregate(cloud, rack, run, fits):
    cloud.add_aggregate('licensed', ['a'], **{'trait:CUSTOM_X': 'required'})
    cloud.providers[rack.ids['a']]['traits'].append('CUSTOM_X')
    assert fits(config=ISOLATE) == {'b': 8}
    assert run('flavor fit small').column('Not Checked') == [
        ['isolate_aggregates']
    ]

    cloud.flavors[0]['extra_specs'] = {'trait:CUSTOM_X': 'required'}
    assert fits(config=ISOLATE) == {'a': 8}


class TestServerGroups:
    def test_anti_affinity_counts_the_places_left(self, cloud, rack, fits):
        members = [rack.guest('one', 'a')]
        cloud.add_server_group(
            'g', 'anti-affinity', members, max_server_per_host=3
        )
        assert fits('--server-group', 'g') == {'a': 2, 'b': 3}

    def test_several_servers_at_once(self, cloud, run):
        cloud.add_server_group('g', 'anti-affinity', [])
        result = run(
            'flavor fit small --server-group g --need 3 --explain --long'
        )
        assert cause(result)[:2] == (
            'several servers',
            'ServerGroupAntiAffinityFilter',
        )
        assert result.code == 3

    def test_affinity_takes_one_host(self, cloud, rack, run, fits):
        cloud.add_server_group('g', 'affinity', [])
        (row,) = run('flavor fit small --server-group g').json
        assert pick(row, 'Fits', 'Hosts', 'Limited By') == (
            8,
            2,
            'server group',
        )

        cloud.server_groups[0]['members'] = [rack.guest('one', 'b')]
        assert fits('--server-group', 'g') == {'b': 7}

    def test_a_server_brings_its_group(self, cloud, rack, run):
        failed = cloud.add_server('failed', None, 'ERROR', fault=NO_VALID_HOST)
        members = [rack.guest('one', 'a'), rack.guest('two', 'b'), failed]
        cloud.add_server_group('g', 'anti-affinity', members)
        result = run('flavor fit --server failed --long')
        assert cause(result) == (
            'server group',
            'ServerGroupAntiAffinityFilter',
            'inferred',
        )

    def test_its_filter_is_off(self, cloud, run):
        cloud.add_server_group('g', 'affinity', [])
        config = '[filter_scheduler]\nenabled_filters = ComputeFilter'
        result = run(
            'flavor fit small --server-group g --explain --long', config=config
        )
        assert cause(result)[:2] == ('refused by Nova', 'Conductor')


@pytest.mark.parametrize(
    ('hint', 'name', 'hosts'),
    [
        ('same_host', 'SameHostFilter', 'a'),
        ('different_host', 'DifferentHostFilter', 'b'),
    ],
)
def test_a_hint_counts_only_with_its_filter(
    rack, run, fits, hint, name, hosts
):
    key = rack.guest('one', 'a')
    words = '--hint', f'{hint}={key}'
    assert ''.join(fits(*words, config=enabling(name))) == hosts
    assert ''.join(fits(*words, config=enabling())) == 'ab'
    assert run('flavor fit small', *words).column('Not Checked') == [[name]]

    rack.cloud.add_server(
        'failed', None, 'ERROR', scheduler_hints={hint: [key]}
    )
    result = run('flavor fit --server failed --by host', config=enabling(name))
    assert [r['Hypervisor Hostname'][0] for r in result.json if r['Fits']] == [
        hosts
    ]


@pytest.mark.parametrize(
    ('name', 'metadata', 'more', 'expected'),
    [
        (
            'NumInstancesFilter',
            {},
            'max_instances_per_host=3',
            {'a': 3, 'b': 3},
        ),
        (
            'AggregateNumInstancesFilter',
            {'max_instances_per_host': '2'},
            '',
            {'a': 2, 'b': 8},
        ),
        (
            'AggregateTypeAffinityFilter',
            {'instance_type': 'x, y'},
            '',
            {'b': 8},
        ),
        (
            'AggregateTypeAffinityFilter',
            {'instance_type': 'x, small'},
            '',
            {'a': 8, 'b': 8},
        ),
        (
            'AggregateImagePropertiesIsolation',
            {'os_distro': 'windows'},
            '',
            {'b': 8},
        ),
        ('IsolatedHostsFilter', {}, 'isolated_hosts = a', {'b': 8}),
    ],
)
def test_an_optional_filter(cloud, fits, name, metadata, more, expected):
    cloud.add_aggregate('some', ['a'], **metadata)
    image = cloud.add_image(os_distro='debian')
    assert fits('--image', image, config=enabling(name, more=more)) == expected
    assert fits('--image', image, config=enabling(more=more)) == {
        'a': 8,
        'b': 8,
    }


def test_a_drain_keeps_to_the_limit_of_servers(rack, run):
    for name in ('one', 'two'):
        rack.guest(name, 'a')
    config = enabling('NumInstancesFilter', more='max_instances_per_host = 1')
    result = run('hypervisor drain plan a --check', config=config)
    assert result.column('Target') == ['b', None]
    assert result.json[1]['Blocker'].endswith('max_instances_per_host')
    assert result.code == 3


def test_a_filter_of_the_site_is_named_and_a_plain_flavor_passes(run):
    result = run('flavor fit small --need 1', config=enabling('AcmeFilter'))
    assert (result.code, result.column('Not Checked')) == (0, [['AcmeFilter']])


def test_a_forced_host_skips_the_filters(run):
    config = enabling('IsolatedHostsFilter', more='isolated_hosts = a')
    named = run('flavor fit small --host a --explain --long', config=config)
    forced = run('flavor fit small --availability-zone nova:a', config=config)
    assert cause(named)[1] == 'IsolatedHostsFilter'
    assert 'names the host a' in named.json[-1]['Reason']
    assert forced.column('Fits') == [8]


def test_quota(cloud, run):
    cloud.limits[OTHER_PROJECT] = {'maxTotalCores': 10, 'totalCoresUsed': 7}
    line = 'flavor fit small --project other --need 4'
    assert pick(run(line).json[0], 'Fits', 'Limited By') == (3, 'quota cores')
    result = run(line, '--explain', '--long')
    assert (result.code, cause(result)[1]) == (3, 'Quota')
    command = f"'openstack quota set --cores 11 {OTHER_PROJECT}'"
    assert command in result.json[-1]['Reason']


def test_a_file_has_no_quota(run, saved):
    result = run('flavor fit small --project other --need 1 --facts', saved())
    assert (result.code, result.column('Not Checked')) == (4, [['quota']])
    assert '1 server fits. Quota is not in a facts file' in result.err


def test_a_private_flavor(cloud, run):
    cloud.flavors[0]['os-flavor-access:is_public'] = False
    cloud.flavor_access[cloud.flavors[0]['id']] = [ADMIN_PROJECT]
    line = 'flavor fit small --explain --long --project'
    assert cause(run(line, 'other'))[:2] == ('refused by Nova', 'API')
    assert cause(run(line, 'admin'))[0] == 'result'


def test_it_was_scheduled_and_then_failed(cloud, run, saved):
    message = 'Exceeded maximum number of retries. Exhausted all hosts'
    fault = {'message': message, 'details': SECRET}
    cloud.add_server('failed', None, 'ERROR', fault=fault)
    result = run('flavor fit --server failed --long')
    assert cause(result) == ('fault', 'Compute', 'observed')
    assert message in result.json[-1]['Reason']
    assert SECRET not in saved().read_text()


def test_what_the_api_does_not_keep_is_named(cloud, run):
    cloud.add_server('failed', None, 'ERROR', fault=NO_VALID_HOST)
    first, *_, last = run('flavor fit --server failed').column('Reason')
    assert first.startswith('No cause found')
    assert 'Did the boot name a host?' in first
    assert '--host' in last
    named = run('flavor fit --server failed --host a').json[0]['Reason']
    assert 'Does the scheduler have other filters?' in named


class TestOperations:
    def test_a_resize_may_stay_only_if_allowed(self, cloud, rack, run):
        rack.guest('vm', 'a')
        rack.guest('ballast', 'b', vcpus=8)
        cloud.add_flavor('large', vcpus=4)
        line = 'flavor fit large --server vm --operation resize --long'
        assert cause(run(line))[:2] == ('VCPU', 'Placement')
        allowed = '[DEFAULT]\nallow_resize_to_same_host = true'
        assert cause(run(line, config=allowed))[0] == 'result'
        reasons = run(line).column('Reason')
        assert "Excluded: the server's current host." in reasons

    def test_only_a_live_migration_minds_the_version(self, cloud, rack, run):
        rack.guest('vm', 'a')
        cloud.hypervisors[1]['hypervisor_version'] = 7000000
        line = 'flavor fit --server vm --long --operation'
        assert cause(run(line, 'live-migrate'))[:2] == (
            'hypervisor version',
            'Conductor',
        )
        assert cause(run(line, 'cold-migrate'))[0] == 'result'

    def test_a_pin_that_this_nova_does_not_show(self, cloud, rack, run):
        cloud.versions = ('2.1', '2.95')
        cloud.add_aggregate('small-zone', ['a'], availability_zone='z')
        rack.guest('vm', 'a', **{'OS-EXT-AZ:availability_zone': 'z'})
        line = 'flavor fit --server vm --long --operation live-migrate'
        result = run(line)
        assert cause(result) == ('own zone', 'Conductor', 'inferred')
        option = '--availability-zone=z'
        assert f'has no host, add {option}.' in result.json[-1]['Reason']
        assert cause(run(line, option))[0] == 'its own host'

        # Only a pinned server would be kept off a host that Placement lacks.
        cloud.aggregates[-1]['hosts'].append('b')
        cloud.edit('member_of', lambda body: body['resource_providers'].pop())
        result = run(line)
        assert cause(result)[2] == 'hinted'
        assert run('hypervisor drain plan a --check').code == 4


class TestTheFile:
    TEXT = enabling('IsolatedHostsFilter', more='isolated_hosts = a\n')

    @pytest.mark.parametrize(
        'data',
        [
            codecs.BOM_UTF8 + TEXT.replace('\n', '\r\n').encode(),
            TEXT.encode('utf-16'),
            b'# caf\xe9\n' + TEXT.replace(',Iso', ',\n    Iso').encode(),
        ],
        ids=['windows', 'utf-16', 'latin-1-and-a-wrapped-list'],
    )
    def test_as_people_save_it(self, fits, data):
        assert fits(config=data) == {'b': 8}

    def test_a_later_file_wins(self, fits, tmp_path):
        (tmp_path / 'first').write_text(self.TEXT)
        later = '[filter_scheduler]\nisolated_hosts = b'
        assert fits(
            '--scheduler-config', tmp_path / 'first', config=later
        ) == {'a': 8}

    def test_facts_keep_it_and_nothing_else(self, run, fits, saved, tmp_path):
        text = (
            f'[database]\npassword = {SECRET}\n{self.TEXT}other = {SECRET}\n'
        )
        result = run('flavor fit --debug --explain', config=text)
        path = saved('--scheduler-config', tmp_path / 'nova.conf')
        assert SECRET not in result.out + result.err + path.read_text()
        assert fits('--facts', path) == {'b': 8}
        assert fits('--facts', path, config=enabling()) == {'a': 8, 'b': 8}

    @pytest.mark.parametrize(
        'text',
        [
            f'[database]\n{SECRET}\n',
            f'[DEFAULT]\ndefault_schedule_zone = az\n  password = {SECRET}\n',
            f'[filter_scheduler]\nenabled_filters = A\n password={SECRET}\n',
            f'[filter_scheduler]\nmax_instances_per_host = {SECRET}\n',
        ],
    )
    def test_a_bad_line_is_named_and_never_shown(self, cloud, run, text):
        line = run('flavor fit', config=text).error()
        assert 'line 2 of' in line and 'nova.conf' in line
        assert SECRET not in line + run('flavor fit --debug', config=text).err
        assert not cloud.requests()

    def test_too_large_or_missing(self, run):
        assert (
            'limit of 1 MiB'
            in run('flavor fit', config='#' * (2 << 20)).error()
        )
        assert (
            'No such file' in run('flavor fit --scheduler-config gone').error()
        )


class TestAFileThatMisleads:
    """The scheduler keeps host a for another project, so only 8 fit."""

    CHECK = 'flavor fit small --project admin --need 9'
    RIGHT = f'enabled_filters = {DEFAULTS},{TENANTS}\n'
    OLD = f'[DEFAULT]\nscheduler_default_filters = {DEFAULTS},{TENANTS}\n'

    @pytest.fixture(autouse=True)
    def _kept(self, cloud, rack):
        cloud.add_aggregate('kept', ['a'], filter_tenant_id=OTHER_PROJECT)

    @pytest.mark.parametrize(
        ('text', 'why'),
        [
            ('', 'sets no option at all'),
            (f'[filter_scheduler]\n#{RIGHT}', 'sets no option at all'),
            ('[scheduler]\nworkers = 2', 'sets none of the options'),
            ('[DEFAULT]\ncompute_driver = a.B', "a compute node's"),
            (
                '[libvirt]\nimages_type=rbd\n[cinder]\ncross_az_attach=True',
                "a compute node's",
            ),
            (f'{LIMIT_TENANTS}{RIGHT}', 'another section'),
            (f'[filter-scheduler]\n{RIGHT}', 'another section'),
            (
                enabling(more='limit_tenants_to_placement_aggregate = 1'),
                'another section',
            ),
            (f'[filter_scheduler]\nhost_subset_size=1\n  {RIGHT}', 'Line 3'),
            (f'[api]\nx = {SECRET}\n [filter_scheduler]\n {RIGHT}', 'indent'),
            (f'[filter_scheduler]\n  {RIGHT}', 'indented'),
            ('[filter_scheduler]\nenable_filters = X', 'misspelt'),
            (enabling('AggregateMultiTenantIsolation'), f'to {TENANTS},'),
            (enabling(f'{TENANTS}Filter'), f'to {TENANTS},'),
            (enabling(TENANTS.lower()), f'to {TENANTS},'),
            (enabling(f'nova.scheduler.filters.{TENANTS}'), f'to {TENANTS},'),
            (
                enabling('AcmFilter', more='available_filters = a.AcmeFilter'),
                'to AcmeFilter,',
            ),
        ],
    )
    def test_the_cause_is_named(self, run, text, why):
        line = run(self.CHECK, config=text).error()
        assert why in line and SECRET not in line

    def test_a_stray_line_beside_the_right_one_is_ignored(self, run):
        config = f'[DEFAULT]\nenabled_filters = X\n{enabling(TENANTS)}'
        assert run(self.CHECK, config=config).code == 3

    def test_the_operator_can_vouch_for_the_defaults(self, run, saved):
        words = '--scheduler-config', 'defaults'
        all_in_one = '[DEFAULT]\ncompute_driver = libvirt.LibvirtDriver'
        result = run(self.CHECK, *words, config=all_in_one)
        assert result.code == 0 and 'scheduler' not in result.err
        stored = run('flavor fit small --need 9 --facts', saved(*words))
        assert stored.code == 0

    def test_a_filter_of_the_site_may_resemble_one_of_novas(self, run):
        name = 'AggregateInstanceTypeFilter'
        config = enabling(name, more=f'available_filters = site.own.{name}')
        result = run(self.CHECK, config=config)
        assert (result.code, result.column('Not Checked')) == (0, [[name]])

    def test_the_file_of_nova_api_settles_no_filter(self, run):
        result = run(self.CHECK, config='[DEFAULT]\ndefault_schedule_zone =')
        assert (result.code, result.column('Not Checked')) == (4, [[TENANTS]])
        assert 'the filters are not known' in result.err

    @pytest.mark.parametrize(
        ('stored', 'why'),
        [
            ({}, 'the filters are not known'),
            ({'enabled_filters': [TENANTS[:-1]]}, f'to {TENANTS},'),
        ],
    )
    def test_in_an_older_facts_file(self, run, saved, stored, why):
        path = saved()
        facts = json.loads(path.read_text()) | {'scheduler_config': stored}
        path.write_text(json.dumps(facts))
        result = run('flavor fit small --need 9 --facts', path)
        assert result.code == 4 and why in result.err

    @pytest.mark.parametrize('newest', ['2.87', '2.88'])
    def test_nova_21_to_23_read_the_old_names(self, cloud, run, newest):
        cloud.versions = ('2.1', newest)
        result = run(self.CHECK, config=self.OLD)
        assert (result.code, result.column('Fits')) == (3, [8])

        limit = '[DEFAULT]\nmax_instances_per_host = 2\n'
        config = limit + enabling('NumInstancesFilter')
        assert run(self.CHECK, config=config).column('Fits') == [4]

    def test_nova_24_does_not(self, cloud, run, tmp_path):
        cloud.versions = ('2.1', '2.90')
        assert 'release 24' in run(self.CHECK, config=self.OLD).error()
        save = 'hypervisor facts save --file', tmp_path / 'facts.json'
        assert 'release 24' in run(*save, config=self.OLD, output=None).error()
        assert run(self.CHECK, config=self.OLD + enabling()).code == 0


@pytest.mark.parametrize(
    ('specs', 'count', 'unchecked'),
    [
        ({'hypervisor_type': 'QEMU'}, 16, []),
        ({'hypervisor_type': 'ironic'}, 0, []),
        ({'hypervisor_hostname': 'a.test'}, 8, []),
        ({'free_ram_mb': '>= 9'}, 16, ['capability free_ram_mb']),
        ({'num_proj_x': '== 0'}, 16, ['capability num_proj_x']),
        ({'ssd': 'true'}, 16, []),
        ({'capabilities:ssd': 'true'}, 0, []),
    ],
)
def test_a_capability_needs_no_scope(cloud, run, specs, count, unchecked):
    cloud.flavors[0]['extra_specs'] = specs
    (row,) = run('flavor fit small', config=enabling()).json
    assert pick(row, 'Fits', 'Not Checked') == (count, unchecked)


@pytest.mark.parametrize(
    ('key', 'code'),
    [('hypervisor_type', 0), ('host', 4), ('capabilities:cpu_info:x', 4)],
)
def test_redaction_makes_no_capability_fail(cloud, run, saved, key, code):
    cloud.flavors[0]['extra_specs'] = {key: 'QEMU'}
    path = saved('--redact', '--scheduler-config', 'defaults')
    assert run('flavor fit --need 1 --facts', path).code == code


@pytest.mark.parametrize(
    ('words', 'count', 'unchecked', 'code'),
    [
        ('--project other', 0, [], 4),
        ('--project admin', 16, ['zero disk'], 4),
        ('', 16, ['zero disk'], 4),
        ('--project other --boot-from-volume', 16, [], 0),
    ],
)
def test_only_an_admin_boots_an_image_with_no_disk(
    cloud, run, words, count, unchecked, code
):
    cloud.flavors[0]['disk'] = 0
    image = cloud.add_image()
    result = run(f'flavor fit small --need 1 --image {image} {words}')
    assert pick(result.json[0], 'Fits', 'Not Checked') == (count, unchecked)
    assert result.code == code


@pytest.mark.parametrize(
    'words',
    [
        '--operation evacuate',
        '--server vm --operation resize',
        '--hint group=1',
        '--host a --availability-zone nova:b',
        '--availability-zone nova:',
    ],
)
def test_misuse(run, words):
    assert run(f'flavor fit {words}').code == 2
