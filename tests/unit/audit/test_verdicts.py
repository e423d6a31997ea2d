"""Observed verdicts, and the order of the next steps."""

import itertools

import pytest
from msgspec.structs import replace

from osc_virtcheck.accel import live_domain
from osc_virtcheck.model.base import Failure, ReadError
from osc_virtcheck.model.deployment import Process
from tests.result import pick
from tests.unit.audit.hosts import (
    HOST,
    QEMU,
    domain,
    summary,
    vary,
    verdict,
    without_kvm,
)
from tests.unit.fake_cloud import BROKEN_TRAITS, KVM_TRAITS, TCG_TRAITS

GUEST = ('Domain Type', 'Certainty', 'Cause', 'After Hard Reboot')
STALE = domain(1, 'qemu')
# Older than the files, which ``settle`` dates from the epoch.
BEFORE_THE_EDIT = Process(1, -60.0)


def test_guests_stay_emulated_after_the_fix(site, openstack):
    tree = site.add()
    stale = [site.guest(tree, name, 'qemu') for name in ('a', 'b')]
    site.guest(tree, 'c')

    probed = site.run('server domain-type --all-projects --long --check')
    unprobed = openstack('server domain-type --long --check')
    host = site.run('hypervisor accel show cmp --check')

    assert [pick(row, *GUEST) for row in probed.json] == [
        ('qemu', 'observed', 'stale', 'kvm'),
        ('qemu', 'observed', 'stale', 'kvm'),
        ('kvm', 'observed', None, 'kvm'),
    ]
    commands = [f'openstack server reboot --hard --wait {s}' for s in stale]
    assert probed.json[0]['Next Step'].endswith(f'power cut: {commands[0]}')
    assert probed.json[2]['Next Step'] is None
    assert (probed.code, probed.err) == (3, '')

    assert {pick(row, *GUEST[:2]) for row in unprobed.json} == {
        ('kvm', 'inferred')
    }
    assert unprobed.json[0]['Next Step'].endswith(f'{stale[0]} --probe ssh')
    assert unprobed.code == 4

    assert host.json['next_steps'][1:] == commands
    assert host.code == 3
    assert dict(list(host.json.items())[-9:]) == {
        'cpu_virtualization': 'vmx',
        'kvm_module': 'kvm_intel',
        'dev_kvm': 'mode 0660, owner 0:108',
        'kernel_version': '6.8.0',
        'cpu_mode': 'host-model',
        'cpu_models': [],
        'nesting_enabled': True,
        'host_is_vm': False,
        'emulated_guests': 2,
    }


def test_dev_kvm_refused(site):
    without_kvm(site.add(traits=BROKEN_TRAITS), owner='+42436:+42427')

    result = site.run('hypervisor audit')

    row = result.by('Rule')['dev-kvm']
    assert (row['Severity'], result.code) == ('fail', 3)
    assert '0:108' in row['Finding'] and ':42427' in row['Finding']
    assert 'chgrp 42427 /dev/kvm' in row['Remedy']
    assert 'qemu' not in str(result.column('Remedy'))


def test_compute_node_in_a_vm(site):
    tree = without_kvm(site.add(traits=TCG_TRAITS, config=QEMU))
    tree.set_cpu('fpu hypervisor')

    shown = site.run('hypervisor accel show cmp').json

    assert pick(shown, 'accelerator', 'kvm_usable') == ('tcg', False)
    assert 'nesting on the outer host' in shown['next_steps'][0]
    assert 'firmware' not in str(shown)


def test_nesting_there_unused(site):
    before = site.add('before', TCG_TRAITS, QEMU)
    for tree in (before, site.add('after')):
        tree.set_cpu('hypervisor svm', 'AuthenticAMD')
        tree.remove('/sys/module/kvm_intel')
        tree.write('/sys/module/kvm_amd/parameters/nested', '1\n')

    shown = site.run('hypervisor accel show before').json
    afterwards = site.run('hypervisor audit after --fail-on warn')

    assert pick(shown, 'accelerator', 'kvm_usable') == ('tcg', True)
    assert shown['next_steps'][0] == (
        "Set '[libvirt] virt_type = kvm' in /etc/nova/nova.conf (line 5)."
    )
    assert list(afterwards.by('Severity', 'Rule')) == [('info', 'nesting')]
    assert afterwards.code == 0


def test_guests_that_are_not_running(site):
    tree = site.add()
    site.guest(tree, 'a-stopped', 'qemu', 'SHUTOFF')
    site.guest(tree, 'b-suspended', 'qemu', 'SUSPENDED')
    site.guest(tree, 'c-rescued', 'qemu', 'RESCUE')
    site.cloud.add_server('d-without-a-domain', 'cmp')
    tree.answers.pop(f'dumpxml {site.guest(tree, "e-unread", "qemu")}')

    result = site.run('server domain-type --long')

    assert [pick(row, *GUEST) for row in result.json] == [
        ('kvm', 'observed', None, 'kvm'),
        ('qemu', 'observed', 'stale', 'kvm'),
        ('qemu', 'observed', 'stale', 'kvm'),
        (None, 'unknown', None, None),
        ('kvm', 'inferred', None, 'kvm'),
    ]
    assert 'reboot' not in result.json[2]['Next Step']
    assert result.code == 4
    assert 'did not describe the domain' in result.err


def test_the_audit_tells_a_suspended_guest_from_a_stopped_one(site):
    tree = site.add()
    site.guest(tree, 'stopped', 'qemu', 'SHUTOFF')
    suspended = site.guest(tree, 'suspended', 'qemu', 'SUSPENDED')

    told = site.run('hypervisor audit --rule stale-guest')
    del tree.answers['list --inactive --uuid --with-managed-save']
    untold = site.run('hypervisor audit --rule stale-guest')

    assert (told.column('Object'), told.code) == ([suspended], 3)
    assert 'is suspended' in told.json[0]['Finding']
    assert (untold.column('Severity'), untold.code) == (['unknown'], 4)


@pytest.mark.parametrize('status', ['MIGRATING', 'RESIZE', 'REVERT_RESIZE'])
def test_the_host_that_a_guest_is_leaving_does_not_settle_it(site, status):
    site.guest(site.add(), 'vm', 'qemu', 'SHUTOFF')
    site.cloud.servers[0]['status'] = status

    result = site.run('server domain-type --long --check')

    assert pick(result.json[0], *GUEST) == (None, 'unknown', None, None)
    assert result.code == 4


def test_a_rescue_domain_does_not_speak_for_the_guest(site):
    site.guest(site.add(), 'vm', 'kvm', 'RESCUE')

    (row,) = site.run('server domain-type --long').json

    assert 'rescue domain' in row['Evidence'][-1]
    assert 'no longer in status RESCUE' in row['Next Step']


@pytest.mark.parametrize(
    ('newest', 'edited', 'after', 'certainty'),
    [
        ('2.103', '2021', 'qemu', 'inferred'),
        # The servers are from 2020, and this Nova does not show their copy.
        ('2.95', '2019', 'qemu', 'inferred'),
        ('2.95', '2021', None, 'hinted'),
    ],
)
def test_a_foreign_image_from_before_nova_emulated_it(
    site, newest, edited, after, certainty
):
    site.cloud.versions = ('2.1', newest)
    tree = site.add()
    tree.answers['capabilities'] = tree.answers['capabilities'].replace(
        '</capabilities>',
        "<guest><arch name='i686'><domain type='qemu'/></arch></guest>"
        '</capabilities>',
    )
    image = site.cloud.add_image(
        hw_architecture='i686', updated_at=f'{edited}-01-01T00:00:00Z'
    )
    site.guest(tree, 'a-stale', 'qemu')
    site.guest(tree, 'b-on-kvm')
    site.guest(tree, 'c-stopped', status='SHUTOFF')
    for server in site.cloud.servers:
        server['image'] = {'id': image, 'properties': site.cloud.images[image]}

    rows = site.run('server domain-type --long').json

    assert [pick(row, *GUEST) for row in rows] == [
        ('qemu', 'observed', 'stale', after),
        ('kvm', 'observed', None, after),
        ('qemu', certainty, 'foreign-architecture', after),
    ]
    assert all('an image for x86_64' in row['Next Step'] for row in rows)


@pytest.mark.parametrize(
    ('traits', 'changes', 'accelerator', 'after', 'first_step'),
    [
        (TCG_TRAITS, {}, 'tcg', 'qemu', 'Restart nova-compute'),
        (TCG_TRAITS, {'kvm': False}, 'tcg', 'qemu', 'Do not restart'),
        (KVM_TRAITS, {'virt_type': 'qemu'}, 'kvm', 'kvm', 'virt_type = kvm'),
        (KVM_TRAITS, {'kvm': False}, 'broken', 'fails', 'Do not stop'),
        (BROKEN_TRAITS, {}, 'kvm', 'kvm', 'Restart nova-compute'),
        ((), {}, None, None, 'Restart nova-compute'),
    ],
    ids=[
        'restart-pending',
        'restart-would-break-it',
        'restart-would-lose-kvm',
        'kvm-lost-since-the-start',
        'kvm-mended-since-the-start',
        'no-traits-to-tell',
    ],
)
def test_service_and_files_differ(
    healthy, traits, changes, accelerator, after, first_step
):
    probe = vary(healthy, domains=[STALE], process=BEFORE_THE_EDIT, **changes)

    host = verdict(probe, traits)

    assert (host.accelerator and host.accelerator.value) == accelerator
    assert live_domain.after_hard_reboot(STALE, host) == after
    assert first_step in host.next_steps[0]
    assert 'warn restart-pending' in summary(probe, traits)


def test_a_hard_reboot_takes_the_probe_and_the_traits(healthy):
    advised = []
    for case in itertools.product(
        (KVM_TRAITS, BROKEN_TRAITS, TCG_TRAITS, ()),
        ('kvm', 'qemu'),
        (True, False),
        (healthy.deployment.process, None),
        ('up', 'down'),
    ):
        traits, virt_type, kvm, process, state = case
        probe = vary(
            healthy,
            domains=[STALE],
            virt_type=virt_type,
            kvm=kvm,
            process=process,
        )
        host = verdict(probe, traits, replace(HOST, state=state))
        steps = [*host.next_steps, live_domain.next_step(STALE, host)]
        if any('reboot --hard' in step for step in steps):
            advised.append(case)
        assert host.next_steps, case

    assert advised == [
        (KVM_TRAITS, 'kvm', True, healthy.deployment.process, 'up')
    ]


def test_traits_that_lag_behind_a_restart_promise_nothing(healthy):
    host = verdict(vary(healthy, domains=[STALE]), TCG_TRAITS)

    assert host.certainty.value == 'inferred'
    assert live_domain.after_hard_reboot(STALE, host) is None
    assert host.next_steps[0].startswith('Wait a minute')


def test_emulated_guests_of_an_unknown_virt_type_are_one_finding(healthy):
    probe = vary(
        healthy, domains=[STALE, domain(2, 'qemu')], process=BEFORE_THE_EDIT
    )

    assert summary(probe).count('unknown stale-guest') == 1


def test_a_kvm_guest_on_a_host_set_to_qemu_is_warned(healthy):
    host = verdict(vary(healthy, virt_type='qemu'), TCG_TRAITS)

    assert 'would be emulated' in live_domain.next_step(domain(), host)


def test_a_count_of_some_domains_is_no_count(healthy):
    probe = vary(healthy, domains=[STALE], errors=(ReadError('2', 'it hung'),))

    assert verdict(probe, KVM_TRAITS).emulated_guests is None


def test_a_failed_probe_keeps_the_warning_of_a_broken_host():
    host = verdict(Failure('ssh timed out'), BROKEN_TRAITS)

    assert host.certainty.value == 'inferred'
    assert host.next_steps[0].startswith('Do not stop')
    assert 'ssh timed out' in host.evidence[-1]
