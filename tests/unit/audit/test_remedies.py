"""Findings are true of the host, and their remedies suit it and clear them."""

import json

import pytest

from tests.result import pick
from tests.unit.audit.hosts import QEMU, without_kvm
from tests.unit.fake_cloud import TCG_TRAITS
from tests.unit.maintenance.racks import cpu

NO_MODE = '[libvirt]\ncpu_mode = none\n'
CLUSTER = '--kube-context prod --kube-namespace os'


def audit(site, rule, *words, **more):
    line = f'hypervisor audit --show-passed --rule {rule}'
    return site.run(line, *words, **more).json


def test_a_chart_is_changed_for_one_node_of_the_probed_cluster(site):
    site.add('cmp', TCG_TRAITS, QEMU, 'kubernetes')

    shown = site.run(f'hypervisor accel show cmp {CLUSTER}', probe='kubectl')

    change, again = shown.json['next_steps']
    assert 'for cmp.test in conf.overrides.nova_compute.hosts' in change
    assert 'helm upgrade --kube-context=prod --namespace=os ' in change
    assert 'restarts nova-compute on all nodes' in change
    assert again.startswith('Run this command again')


def test_a_printed_probe_keeps_the_cluster(site):
    site.guest(site.add('cmp', TCG_TRAITS, QEMU, 'kubernetes'), 'web', 'qemu')

    shown = site.run(f'server domain-type --long {CLUSTER}', probe='kubectl')

    assert shown.json[0]['Next Step'].endswith(
        '--probe=kubectl --kube-context=prod --kube-namespace=os'
    )


def test_a_saved_probe_gives_the_cluster(site, openstack, tmp_path):
    site.guest(site.add('cmp', TCG_TRAITS, QEMU, 'kubernetes'), 'web', 'qemu')
    path = tmp_path / 'facts.json'
    site.run(
        f'hypervisor facts save {CLUSTER} --file',
        path,
        probe='kubectl',
        output=None,
    )

    shown = openstack('server domain-type --long --facts', path)

    assert shown.json[0]['Next Step'].endswith(
        '--probe kubectl --kube-context=prod --kube-namespace=os'
    )


@pytest.mark.parametrize(
    'line',
    [
        'server domain-type --long',
        'hypervisor audit --long',
        'flavor fit --explain',
    ],
)
def test_a_printed_probe_reaches_the_host_in_the_same_way(site, line):
    tree = site.add('cmp')
    site.guest(without_kvm(tree), 'web', 'qemu')
    site.cloud.add_flavor('small')

    shown = site.run(line, '--ssh-user', 'ops', '--probe-address', 'hostname')

    options = '--probe=ssh --ssh-user=ops --probe-address=hostname'
    assert f'accel show cmp.test {options}' in shown.out + shown.err


def test_a_printed_probe_stays_in_the_cloud(cloud, openstack, tmp_path):
    (tmp_path / 'clouds.yaml').write_text('clouds: {prod: {}}\n')
    cloud.add_host('cmp')
    cloud.add_server('web', 'cmp')

    [row] = openstack('--os-cloud prod server domain-type --long').json

    assert row['Next Step'].endswith(' --probe ssh --os-cloud=prod')


def test_a_crashed_libvirt_pod_fails(site):
    site.add(layout='kubernetes')
    site.fleet.state['pods'][0]['row'][-1] = '<none>'

    result = site.run(f'hypervisor audit {CLUSTER}', probe='kubectl')

    (row,) = result.json
    assert pick(row, 'Severity', 'Rule') == ('fail', 'libvirt')
    assert 'kubectl --context=prod --namespace=os logs libv' in row['Remedy']
    assert result.code == 3


def test_a_crashed_nova_pod_is_not_running(site):
    site.add(layout='kubernetes').stop()

    result = site.run(f'hypervisor audit {CLUSTER}', probe='kubectl')

    row = result.by('Rule')['restart-pending']
    assert row['Finding'] == 'nova-compute is not running.'
    assert 'kubectl --context=prod --namespace=os logs nova-1' in row['Remedy']
    assert 'installed' not in result.out + result.err


def test_a_charm_is_changed_through_juju(site):
    without_kvm(site.add('cmp', TCG_TRAITS, QEMU + NO_MODE, 'charm'))

    rows = site.run('hypervisor audit').by('Rule')

    assert "'juju config'" in rows['cpu-mode']['Remedy']
    assert 'option cpu-mode.' in rows['cpu-mode']['Remedy']
    assert 'in /etc/nova/nova.conf.d.' in rows['tb-cache']['Remedy']


@pytest.mark.parametrize('layout', ['kolla-docker', 'kolla-podman'])
def test_kolla_is_restarted_through_its_unit(site, layout):
    tree = site.add('cmp', TCG_TRAITS, QEMU, layout)
    unit = 'kolla-nova_compute-container.service'
    tree.write(f'/etc/systemd/system/{unit}')

    steps = site.run('hypervisor accel show cmp').json['next_steps']

    assert steps[1].endswith(f': systemctl restart {unit}')


@pytest.mark.parametrize('layout', ['kolla-docker', 'kolla-podman'])
def test_kolla_logs_to_files(site, layout):
    site.add('a', layout=layout).stop()
    site.add('b', layout=layout).state['containers']['nova_libvirt'] = False

    rows = site.run('hypervisor audit').json

    remedies = ' '.join(row['Remedy'] or '' for row in rows)
    assert '/var/log/kolla/nova/nova-compute.log' in remedies
    assert '/var/log/kolla/libvirt/libvirtd.log' in remedies


@pytest.mark.parametrize(
    ('newest', 'unset', 'limited'),
    [
        ('2.93', 'not-applicable', 'info'),
        ('2.95', 'info', 'info'),
        ('2.96', 'warn', 'pass'),
    ],
    ids=['nova-26', 'nova-27-or-28', 'nova-29'],
)
def test_tb_cache_size_needs_nova_28(site, newest, unset, limited):
    site.cloud.versions = ('2.1', newest)
    site.add('a', TCG_TRAITS, QEMU)
    site.add('b', TCG_TRAITS, f'{QEMU}tb_cache_size = 128')

    rows = audit(site, 'tb-cache')

    assert {r['Hypervisor Hostname']: r['Severity'] for r in rows} == {
        'a.test': unset,
        'b.test': limited,
    }


# Whether Nova's Whitelist takes 0000:3b:02.1, a function of 0000:3b:00.0.
DEVICE_SPECS = [
    ({'vendor_id': '8086', 'product_id': '154C'}, True),
    ({'vendor_id': '10de', 'product_id': '154c'}, False),
    ([{'vendor_id': '10de'}, {'address': '3b:02.*'}], True),
    ({'address': '0000:3b:00.0', 'product_id': '154c'}, True),
    ({'address': '*:af:*.*'}, False),
    ({'address': {'bus': '3[ab]', 'function': '[0-1]'}}, True),
    ({'address': {'bus': 'af'}}, False),
    ({'devname': 'ens9', 'physical_network': 'a'}, False),
]


def test_iommu_is_needed_only_where_a_listed_device_is(site):
    device = '/sys/bus/pci/devices/0000:3b:02.1'
    for number, (spec, _) in enumerate(DEVICE_SPECS):
        config = f'[pci]\ndevice_spec = {json.dumps(spec)}'
        tree = site.add(f'cmp{number}', config=config)
        tree.write(f'{device}/vendor', '0x8086\n')
        file = tree.write(f'{device}/device', '0x154c\n')
        file.with_name('physfn').symlink_to('../0000:3b:00.0')

    rows = sorted(audit(site, 'iommu'), key=lambda r: r['Hypervisor Hostname'])

    assert [row['Severity'] for row in rows] == [
        'fail' if is_listed else 'not-applicable'
        for _, is_listed in DEVICE_SPECS
    ]


def test_an_aggregate_for_each_model_clears_host_passthrough(site):
    for model in ('Skylake', 'Icelake'):
        config = '[libvirt]\ncpu_mode = host-passthrough\n'
        site.add(model.lower(), config=config, cpu_info=cpu(model=model))
    site.cloud.add_aggregate('all', ['skylake', 'icelake'])
    site.cloud.add_aggregate('new', ['icelake'])

    rows = audit(site, 'cpu-mode')

    assert [pick(r, 'Severity', 'Hypervisor Hostname') for r in rows] == [
        ('warn', 'skylake.test'),
        ('pass', 'icelake.test'),
    ]


def test_a_host_for_pinned_guests_alone_is_sound(site):
    site.add(config='[compute]\ncpu_dedicated_set = 1-3\n')

    assert audit(site, 'cpu-sets')[0]['Severity'] == 'pass'


def test_a_comment_after_a_value_fails(site):
    lines = {
        'virt-type': '[libvirt]\nvirt_type = kvm',
        'cpu-mode': '[libvirt]\ncpu_mode = host-model',
        'disk-backend': '[libvirt]\nimages_type = qcow2',
        'tb-cache': '[libvirt]\ntb_cache_size = 128',
        'cpu-sets': '[compute]\ncpu_shared_set = 0-3',
        'driver': '[DEFAULT]\ncompute_driver = libvirt.LibvirtDriver',
    }
    site.add(config=''.join(f'{line}  # x\n' for line in lines.values()))

    result = site.run('hypervisor audit')
    steps = site.run('hypervisor accel show cmp').json['next_steps']

    failed = {r['Rule'] for r in result.json if r['Severity'] == 'fail'}
    assert (failed, result.code) == (set(lines), 3)
    assert "virt_type = kvm' in /etc/nova/nova.conf (line 5)" in steps[0]


def test_a_mistyped_disk_backend_is_not_unset(site):
    """The default is qcow2, and these guests have their disks in Ceph."""
    site.add(config='[libvirt]\nimages_type = rdb\n')

    assert 'Unset' not in audit(site, 'disk-backend')[0]['Remedy']


def test_a_volume_backed_servers_image_is_not_copied_to_ceph(site):
    site.add(config='[libvirt]\nimages_type = rbd\n')
    cloud = site.cloud
    image = cloud.add_image(disk_format='qcow2')
    cloud.add_server('vm', 'cmp', image=image, volumes=[cloud.add_volume()])

    assert audit(site, 'image-format')[0]['Severity'] == 'pass'
