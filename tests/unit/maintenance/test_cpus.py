import pytest

from osc_virtcheck.cpu import models
from osc_virtcheck.model.libvirt import CpuModel, CpuSupport, GuestCpu
from tests.result import pick
from tests.unit.audit.hosts import without_kvm
from tests.unit.fake_cloud import TCG_TRAITS
from tests.unit.maintenance.racks import cpu

FEATURES = {
    'Old': 'a',
    'Good': 'ab',
    'Newest': 'abcd',
    'Foreign': 'abxyz',
    'Retired': 'abxyz',
}


def test_groups_go_by_flags_in_each_direction(rack, cloud, openstack):
    rack.host('old', cpu_info=cpu('rtm', model='Broadwell'))
    rack.host('new', cpu_info=cpu('avx512f', 'pku', model='Icelake'))
    rack.host('masked', cpu_info=cpu(model='Icelake'))
    rack.host('twin', cpu_info=cpu(model='Skylake'))
    rack.host('amd', cpu_info=cpu('rtm', vendor='AMD', model='EPYC'))
    rack.host('mute', cpu_info={})
    cloud.add_bare_metal()

    result = openstack('hypervisor cpu list --long')

    columns = ('Group', 'Model', 'Hosts', 'Can Move To', 'Missing Flags')
    assert [pick(row, *columns) for row in result.json] == [
        ('amd-1', 'EPYC', 1, [], {}),
        ('intel-1', 'Icelake, Skylake', 2, ['intel-2', 'intel-3'], {}),
        (
            'intel-2',
            'Broadwell',
            1,
            [],
            {'intel-1': ['rtm'], 'intel-3': ['rtm']},
        ),
        (
            'intel-3',
            'Icelake',
            1,
            [],
            {'intel-1': ['avx512f', 'pku'], 'intel-2': ['avx512f', 'pku']},
        ),
        (None, None, 1, None, None),
    ]
    assert result.lines[0].startswith('mute.test: Nova reports no CPU flags')


def test_mixed_cpus_is_judged_zone_by_zone(rack, cloud, openstack):
    others = {
        'flags': {'cpu_info': cpu('rtm')},
        'mute': {'cpu_info': {}},
        'vendors': {'cpu_info': cpu(vendor='AMD')},
        'same': {'cpu_info': cpu(model='Renamed')},
        'emulated': {'cpu_info': cpu('rtm'), 'traits': TCG_TRAITS},
    }
    for zone, fields in others.items():
        rack.host(f'{zone}1', cpu_info=cpu())
        rack.host(f'{zone}2', **fields)
        hosts = [f'{zone}1', f'{zone}2']
        cloud.add_aggregate(zone, hosts, availability_zone=zone)

    rows = openstack('hypervisor audit --rule mixed-cpus --show-passed').json

    assert [row['Severity'] for row in rows] == [
        'warn',
        'unknown',
        'info',
        'pass',
    ]
    for row, zone in zip(rows, others, strict=False):
        assert f'zone {zone}' in row['Finding']


def test_a_common_custom_model_is_no_mix(site):
    config = '[libvirt]\ncpu_mode = custom\ncpu_models = Old\n'
    site.add('a', config=config, cpu_info=cpu())
    site.add('b', config=config, cpu_info=cpu('rtm'))

    result = site.run('hypervisor audit --rule mixed-cpus --show-passed')

    assert result.column('Severity') == ['pass']


def offer(tree, own, usable, flags=('md-clear', 'vmx')):
    attributes = {'Foreign': "vendor='AMD'", 'Retired': "deprecated='yes'"}
    models = ''.join(
        f"<model usable='{'yes' if name in usable else 'no'}' "
        f'{attributes.get(name, "")}>{name}</model>'
        for name in FEATURES
    )
    extra = ''.join(f"<feature policy='require' name='{f}'/>" for f in flags)
    for kind in ('kvm', 'qemu'):
        tree.answers[f'domcapabilities --virttype {kind}'] = (
            f'<domainCapabilities><domain>{kind}</domain><arch>x86_64</arch>'
            "<cpu><mode name='host-model' supported='yes'>"
            f"<model fallback='forbid'>{own}</model>"
            f'{extra}</mode>'
            f"<mode name='custom'>{models}</mode></cpu></domainCapabilities>"
        )
    for name, flags in FEATURES.items():
        features = ''.join(f"<feature name='{flag}'/>" for flag in flags)
        tree.answers[name] = f'<cpu>{features}</cpu>'


def test_the_baseline_live_and_from_a_file(site, openstack, tmp_path):
    offer(site.add('a', cpu_info=cpu()), 'Good', FEATURES.keys() - {'Newest'})
    offer(site.add('b', cpu_info=cpu('c', 'd')), 'Newest', FEATURES)

    result = site.run('hypervisor cpu baseline --long')

    [row] = result.json
    assert row['Config'] == [
        '[libvirt]',
        'cpu_mode = custom',
        'cpu_models = Good',
        'cpu_model_extra_flags = md-clear',
    ]
    assert row['Lost Flags'] == {
        'intel-1': ['vmx'],
        'intel-2': ['c', 'd', 'vmx'],
    }
    assert pick(row, 'Hosts', 'Spare Flags') == (2, ['vmx'])
    assert (result.code, result.err) == (0, '')

    path = tmp_path / 'facts.json'
    replay = f'hypervisor cpu baseline --long --facts {path}'
    site.run('hypervisor facts save --cpu-models --file', path, output=None)
    assert openstack(replay).json == result.json
    site.run('hypervisor facts save --file', path, output=None)
    without = openstack(replay)
    assert (without.column('Model'), without.code) == ([None], 4)
    assert '--cpu-models' in without.err


@pytest.mark.parametrize(
    ('newest', 'kept', 'lost'),
    [
        ('2.95', 'md-clear,ssbd,virt-ssbd', 'stibp'),
        # Nova 26 compares the flags with those of the CPU itself.
        ('2.93', 'md-clear,ssbd', 'stibp, virt-ssbd'),
    ],
)
def test_the_baseline_keeps_common_mitigations(site, newest, kept, lost):
    site.cloud.versions = ('2.1', newest)
    common = ('md-clear', 'ssbd')
    for name, flags in (('a', common), ('b', (*common, 'stibp'))):
        tree = site.add(name, cpu_info=cpu(*flags))
        offer(tree, 'Good', ['Good'], (*flags, 'virt-ssbd'))

    result = site.run('hypervisor cpu baseline')

    assert result.json[0]['Config'][-1] == f'cpu_model_extra_flags = {kept}'
    assert result.lines[0].endswith(f'not every host can give: {lost}')


@pytest.mark.parametrize(
    ('architecture', 'models'),
    [
        ('aarch64', ['Neoverse-N1', 'Neoverse-V1']),
        ('ppc64le', ['POWER9', 'POWER10']),
    ],
)
def test_arm_and_power_pass_the_hosts_cpu_through(site, architecture, models):
    for name, model in zip('abc', [models[0], *models], strict=True):
        tree = site.fleet.add(f'{name}.test', architecture).deploy()
        info = {**cpu(model=model), 'arch': architecture}
        site.cloud.add_host(name, id=tree.host.id, cpu_info=info)
        for kind in ('kvm', 'qemu'):
            # On these, libvirt does not know which models are usable.
            tree.answers[f'domcapabilities --virttype {kind}'] = (
                f'<domainCapabilities><domain>{kind}</domain>'
                f"<arch>{architecture}</arch><cpu><mode name='custom'>"
                f"<model usable='unknown'>{model}</model></mode></cpu>"
                '</domainCapabilities>'
            )

    alike = site.run('hypervisor cpu baseline a b')
    mixed = site.run('hypervisor cpu baseline')

    config = ['[libvirt]', 'cpu_mode = host-passthrough']
    assert (alike.column('Config'), alike.code) == ([config], 0)
    assert (mixed.column('Config'), mixed.code) == ([None], 4)
    assert 'migrate live only within a group' in mixed.err


@pytest.mark.parametrize('state', ['up', 'down'])
def test_a_host_that_does_not_answer_is_named(site, state):
    offer(site.add('a'), 'Newest', FEATURES)
    site.add('b', state=state)

    result = site.run('hypervisor cpu baseline --long')

    assert pick(result.json[0], 'Hosts', 'Note') == (1, '1 host not read')
    assert result.code == 4
    assert 'b.test: ' in result.err
    assert 'virsh failed' in result.err


@pytest.mark.parametrize(
    'line',
    ['hypervisor cpu baseline', 'hypervisor facts save --file x --cpu-models'],
)
def test_no_model_without_a_probe(openstack, line):
    result = openstack(line, output=None)
    assert result.code == 2
    assert '--probe' in result.lines[-1]


def support(own, **usable):
    models = tuple(CpuModel(name, is_so) for name, is_so in usable.items())
    return CpuSupport('kvm', 's390x', models, GuestCpu('host-model', own))


def test_without_features_only_a_hosts_own_model_is_chosen():
    old = support('z14', z13=True, z14=True, z15=False)
    new = support('z15', z13=True, z14=True, z15=True)
    odd = support('z16', z13=True, z14=True)
    mute = support('z15', z13=None)

    assert models.choose([new, old], 'IBM').name == 'z14'
    assert 'no features' in models.choose([new, odd], 'IBM')
    assert 'no current CPU model' in models.choose([new, mute], 'IBM')


def test_a_host_without_kvm_gets_the_command_that_shows_why(site):
    offer(without_kvm(site.add('a')), 'Newest', FEATURES)

    result = site.run('hypervisor cpu baseline --ssh-user ops')

    assert 'accel show a.test --probe=ssh --ssh-user=ops' in result.err
    assert result.code == 4
