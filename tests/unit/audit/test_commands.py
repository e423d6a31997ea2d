"""``hypervisor audit`` and ``--probe``, through the real shell."""

import re

import pytest

from osc_virtcheck import probe
from osc_virtcheck.audit.catalog import RULES
from osc_virtcheck.probe import ProbeSettings
from tests.result import pick
from tests.unit.audit.hosts import QEMU, settle, without_kvm
from tests.unit.fake_cloud import BROKEN_TRAITS, TCG_TRAITS

REFUSED = "echo 'connect: Connection refused' >&2; exit 255"
CEPH = '[libvirt]\nimages_type = rbd\n'


def listed(result):
    columns = 'Severity', 'Rule', 'Hypervisor Hostname'
    return [' '.join(filter(None, pick(row, *columns))) for row in result.json]


@pytest.fixture
def faulty(cloud):
    cloud.add_host('good')
    cloud.add_host('slow', TCG_TRAITS)
    cloud.add_host('unfit', BROKEN_TRAITS)
    cloud.add_bare_metal()


def test_without_a_probe(faulty, openstack):
    result = openstack('hypervisor audit')

    assert listed(result) == [
        'fail kvm-broken unfit.test',
        'warn emulated-host slow.test',
    ]
    assert result.json[1]['Remedy'].endswith('show slow.test --probe ssh')
    assert result.code == 3
    assert result.lines == [
        'Skipped 23 rules: add --probe ssh to look at the hosts themselves'
    ]


@pytest.mark.parametrize(
    ('options', 'rows', 'code'),
    [
        ('slow', 1, 0),
        ('slow --fail-on warn', 1, 3),
        ('--fail-on never', 2, 0),
        ('--ignore kvm-broken', 1, 0),
        ('--ignore KVM-broken:UNFIT --ignore emulated-host:good', 1, 0),
        ('--rule emulated-host --rule driver', 1, 0),
        ('good --rule kvm-broken --show-passed', 1, 0),
        ('--rule cpu-sets', 0, 4),
    ],
)
def test_selection_and_exit_code(faulty, openstack, options, rows, code):
    result = openstack(f'hypervisor audit {options}')

    assert (len(result.json), result.code) == (rows, code)


def test_ignore_from_the_environment(faulty, openstack, monkeypatch):
    monkeypatch.setenv('VIRTCHECK_IGNORE', 'kvm-broken:unfit, driver:gone')
    result = openstack('hypervisor audit')
    assert listed(result) == ['warn emulated-host slow.test']
    assert 'gone: no such hypervisor to ignore' in result.lines

    monkeypatch.setenv('VIRTCHECK_IGNORE', 'nope')
    result = openstack('hypervisor audit')
    assert result.code == 2
    assert "VIRTCHECK_IGNORE: no rule is named 'nope'" in result.err


@pytest.mark.parametrize(
    ('line', 'words'),
    [
        ('hypervisor audit --rule cpu-set', 'did you mean cpu-sets?'),
        ('hypervisor audit --ignore driver:', 'the value is empty'),
        ('hypervisor audit --probe ssh --facts demo', 'not allowed with'),
        ('hypervisor audit cmp --probe local', 'takes no hypervisor'),
        ('hypervisor audit --ssh-user ops', '--ssh-user needs --probe'),
        ('hypervisor audit --probe libvirt --libvirt-uri x', 'needs {host}'),
        ('hypervisor accel show', 'required: <hypervisor>'),
        ('hypervisor accel list --probe local', 'invalid choice'),
        ('server domain-type --probe local', 'invalid choice'),
    ],
)
def test_usage_error(cloud, openstack, line, words):
    result = openstack(line)

    assert (result.code, result.out) == (2, '')
    assert words in result.lines[-1]
    assert cloud.requests() == []


def test_driver_by_hypervisor_type(cloud, openstack):
    severities = {
        'hyperv': 'fail',
        'VMware vCenter Server': 'warn',
        'out-of-tree': 'warn',
        'QEMU': 'pass',
        'ironic': 'not-applicable',
    }
    for number, kind in enumerate(severities):
        cloud.add_host(f'cmp{number}', hypervisor_type=kind)

    result = openstack('hypervisor audit --rule driver --show-passed')

    assert result.column('Severity') == list(severities.values())


def test_probe_options_and_their_defaults(cloud, openstack, monkeypatch):
    calls = []

    def record(hosts, settings, workers):
        calls.append((settings, workers.count))
        return {}

    cloud.add_host('cmp')
    monkeypatch.setattr(probe, 'probe_hosts', record)
    monkeypatch.setenv('VIRTCHECK_PROBE', 'ssh')
    monkeypatch.setenv('VIRTCHECK_SSH_USER', 'site')
    monkeypatch.setenv('VIRTCHECK_PROBE_ADDRESS', 'ip')

    openstack('hypervisor accel list')
    openstack('hypervisor accel list --probe ssh')
    openstack(
        'hypervisor accel list --probe kubectl --ssh-user me --timeout 5 '
        '--parallel 2 --kube-context c --kube-namespace n'
    )

    assert calls == [
        (ProbeSettings('ssh', 30, 'ip', ssh_user='site'), 32),
        (ProbeSettings('kubectl', 5, 'ip', None, 'me', 'c', 'n'), 2),
    ]


def test_a_healthy_host_says_nothing(site):
    site.guest(site.add(), 'web')
    site.add('spare')
    site.cloud.add_bare_metal()

    result = site.run('hypervisor audit --fail-on warn')

    assert (result.json, result.code) == ([], 0)
    assert result.lines == [
        f'No findings from {len(RULES)} rules on 3 hypervisors'
    ]


def test_a_bad_host_costs_its_own_rows_live_and_replayed(
    site, openstack, tmp_path
):
    site.guest(site.add('good'), 'stale', 'qemu')
    for name, login in (('garbled', 'echo "{]"; exit'), ('refuses', REFUSED)):
        tree = site.add(name)
        tree.state['login'] = login
        site.guest(tree, f'on-{name}')
    file = tmp_path / 'facts.json'
    lines = 'hypervisor accel list', 'server domain-type', 'hypervisor audit'

    hosts, servers, audit = live = [site.run(line) for line in lines]
    saved = site.run('hypervisor facts save --file', file, output=None)

    assert [pick(r, 'Certainty', 'Emulated Guests') for r in hosts.json] == [
        ('inferred', None),
        ('observed', 1),
        ('inferred', None),
    ]
    assert servers.column('Certainty') == ['inferred', 'inferred', 'observed']
    assert listed(audit) == [
        'fail stale-guest good.test',
        'unknown cpu-virtualization garbled.test',
        'unknown cpu-virtualization refuses.test',
        'unknown mixed-storage',
        'unknown no-headroom',
    ]
    assert [result.code for result in (*live, saved)] == [4, 4, 3, 4]
    assert [line.split(':')[0] for line in hosts.lines] == [
        'garbled.test',
        'refuses.test',
    ]
    for line, result in zip(lines, live, strict=True):
        replayed = openstack(line, '--facts', file)
        assert (replayed.out, replayed.code) == (result.out, result.code)
        assert replayed.lines[1:] == result.lines
    # A command that never probes is not told of a probe that failed.
    assert openstack('hypervisor cpu list --facts', file).code == 0


@pytest.mark.parametrize('line', ['hypervisor accel list', 'hypervisor audit'])
def test_a_host_that_is_down_need_not_answer(site, line):
    site.add(state='down').state['login'] = REFUSED

    result = site.run(line, *(['--rule=libvirt'] if 'audit' in line else []))

    assert result.code == 0
    assert result.lines[0].startswith('cmp.test: Nova reports it down, and')


def test_a_libvirt_uri_leaves_the_files_unknown(site):
    site.guest(site.add(), 'stale', 'qemu')

    result = site.run('hypervisor audit cmp', probe='libvirt')

    assert result.column('Severity') == ['fail', 'unknown']
    assert 'reboot --hard' in result.json[0]['Remedy']
    assert 'use --probe ssh' in result.json[1]['Finding']


def test_a_planted_password_appears_nowhere(site, tmp_path):
    secret = 'hunter2'
    site.add(
        'parses',
        config=f'transport_url = rabbit://nova:{secret}@mq\n'
        f'[libvirt]\ncpu_mode = custom\n  password = {secret}\n',
    )
    site.add('garbled', config=f'[database]\npassword {secret}\n')
    file = tmp_path / 'facts.json'

    results = [
        site.run('--debug hypervisor audit --show-passed'),
        site.run('--debug hypervisor accel show garbled'),
        site.run('--debug hypervisor facts save --file', file, output=None),
    ]

    assert 'cpu_mode has a malformed value' in results[0].out
    assert [result.code for result in results] == [3, 4, 4]
    assert 'nova-config' in file.read_text()
    assert secret not in f'{results} {file.read_text()}'


def test_images_on_ceph(site, openstack, tmp_path):
    strict = '[workarounds]\nnever_download_image_if_on_rbd = true\n'
    qcow2 = site.cloud.add_image(disk_format='qcow2')
    raw = site.cloud.add_image(disk_format='raw')
    deleted = site.cloud.add_image()
    for name, config, image in (
        ('gone', CEPH, deleted),
        ('local', '', qcow2),
        ('raw', CEPH, raw),
        ('slow', CEPH, qcow2),
        ('strict', CEPH + strict, qcow2),
    ):
        site.add(name, config=config)
        site.cloud.add_server('web', name, image=image)
    del site.cloud.images[deleted]
    file = tmp_path / 'facts.json'
    line = 'hypervisor audit --rule image-format --show-passed'

    result = site.run(line)

    assert listed(result) == [
        'fail image-format strict.test',
        'warn image-format slow.test',
        'pass image-format raw.test',
        'not-applicable image-format gone.test',
        'not-applicable image-format local.test',
    ]
    assert f'{qcow2} (qcow2)' in result.json[0]['Finding']
    assert len(site.cloud.requests('/v2/images/')) == 3
    site.run('hypervisor facts save --file', file, output=None)
    assert openstack(line, '--facts', file).out == result.out


def test_passthrough_among_unlike_cpus(site):
    site.add(config='[libvirt]\ncpu_mode = host-passthrough\n')
    for name, vendor in (('Skylake', 'Intel'), ('EPYC', 'AMD')):
        cpu = {'arch': 'x86_64', 'vendor': vendor, 'model': name}
        site.add(name.lower(), cpu_info={**cpu, 'features': []})

    (row,) = site.run('hypervisor audit --rule cpu-mode').json

    assert row['Finding'].endswith('the hosts with Skylake.')


@pytest.fixture
def this_machine(fleet, monkeypatch):
    """A file tree in place of the machine that runs the tests."""
    tree = fleet.add('laptop')
    monkeypatch.setattr('sys.executable', str(tree.path / 'bin/python3'))
    monkeypatch.setenv('PATH', str(tree.path / 'bin'))
    return tree


def test_local_before_any_cloud(this_machine, openstack):
    this_machine.save()

    shown = openstack('hypervisor accel show --probe local --check')
    audit = openstack('hypervisor audit --probe local')

    assert pick(
        shown.json, 'id', 'hypervisor_hostname', 'hypervisor_version', 'state'
    ) == (None, 'laptop', '8.2.2', None)
    assert pick(shown.json, 'accelerator', 'next_steps') == ('kvm', [])
    assert (shown.code, shown.err) == (0, '')
    assert (audit.json, audit.code) == ([], 0)


def test_local_without_kvm(this_machine, openstack):
    without_kvm(this_machine).set_cpu('fpu')
    this_machine.save()

    result = openstack('hypervisor audit --probe local')

    assert 'fail cpu-virtualization laptop' in listed(result)
    assert result.code == 3


def test_local_reads_novas_files(this_machine, openstack):
    settle(this_machine.deploy(config=QEMU)).save()

    shown = openstack('hypervisor accel show --probe local').json

    assert pick(shown, 'accelerator', 'certainty') == ('tcg', 'observed')


def test_a_long_table_ends_with_the_count_of_each_rule(openstack):
    line = 'hypervisor audit --facts demo'
    rows = openstack(line).json
    summary = openstack(line, output='table').err
    for severity in ('fail', 'warn'):
        rules = [row['Rule'] for row in rows if row['Severity'] == severity]
        [text] = re.findall(f'^{len(rules)} {severity}: .*', summary, re.M)
        assert all(f' {rule} ({rules.count(rule)})' in text for rule in rules)


def test_the_remedy_for_mixed_cpus_stays_in_its_zone(openstack):
    rows = openstack('hypervisor audit --rule mixed-cpus --facts demo').json
    row = next(row for row in rows if row['Severity'] == 'warn')
    zone = re.search(r'in zone (\S+)', row['Finding'])[1]
    groups, baseline = re.findall(r'openstack (.*?)(?: \(|$)', row['Remedy'])
    assert (
        groups
        == f'hypervisor cpu list --availability-zone={zone} --facts=demo'
    )
    assert len(openstack(groups).json) > 1
    assert baseline.endswith(f'--availability-zone={zone} --probe=ssh')
