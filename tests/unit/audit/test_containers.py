"""/dev/kvm as libvirt's container sees it, and what real containers answered.

``tools/long-checks kolla kubernetes`` records them. The expected values are
those that the functional tests saw through libvirt.
"""

import pathlib

import msgspec
import pytest

from osc_virtcheck.maintenance.patch.findings import Needs, old_guests
from osc_virtcheck.model.probe import Probe
from tests.unit.audit import hosts
from tests.unit.fake_cloud import KVM_TRAITS, TCG_TRAITS
from tests.unit.probe import documents
from tests.unit.probe.test_code import CONTAINER_PID

DATA = pathlib.Path(__file__).parents[1] / 'data' / 'containers'


def recorded(name):
    return msgspec.json.decode((DATA / f'{name}.json').read_text(), type=Probe)


@pytest.mark.parametrize('layout', ['kolla-podman', 'kubernetes'])
@pytest.mark.parametrize(
    ('gid', 'severities'),
    [(42427, []), (108, ['fail'])],
    ids=['group-of-the-container', 'group-of-the-host'],
)
def test_the_groups_of_the_container_count(site, layout, gid, severities):
    tree = site.add(layout=layout)
    tree.answers['capabilities'] = documents.capabilities(owner='+5:+5')
    root, probe = (
        ('', 'kubectl') if layout == 'kubernetes' else ('/image', 'ssh')
    )
    tree.write('/etc/passwd', 'other:x:5:5::/:\n')
    tree.write('/etc/group', 'kvm:x:108:other\n')
    tree.write(f'{root}/etc/passwd', 'nova:x:5:5::/:\n')
    tree.write(f'{root}/etc/group', 'kvm:x:42427:nova\n')
    tree.write(f'{root}/dev/kvm')
    tree.start(pid=CONTAINER_PID, program=['libvirtd'], root=root or '/')
    for prefix in ('', f'/proc/{CONTAINER_PID}/root'):
        tree.devices[f'{prefix}/dev/kvm'] = 0o660, gid

    result = site.run('hypervisor audit --rule dev-kvm', probe=probe)

    assert result.column('Severity') == severities


def test_kollas_group():
    probe = recorded('group-of-the-container')

    [finding] = hosts.findings(probe, TCG_TRAITS, 'dev-kvm')

    assert probe.deployment.layout == 'kolla-podman'
    assert finding.severity.value == 'pass'


def test_the_hosts_group_under_kolla():
    probe = recorded('group-of-the-host')

    [finding] = hosts.findings(probe, TCG_TRAITS, 'dev-kvm')

    assert 'chgrp 42436 /dev/kvm' in finding.remedy
    assert finding.remedy.endswith('podman restart nova_libvirt')


def test_a_guest_from_the_old_image():
    domains = recorded('new-image').domains

    finding, count = old_guests(domains, with_libraries=False)

    assert (finding.needs, count) == (Needs.RESTART_GUESTS, 1)


def test_a_healthy_pod():
    probe = recorded('pod-healthy')

    assert hosts.verdict(probe, KVM_TRAITS).kvm_usable
    assert all(s.startswith('info') for s in hosts.summary(probe, KVM_TRAITS))


def test_a_pod_offers_kvm_that_qemu_may_not_use():
    probe = recorded('pod-wrong-group')

    [finding] = hosts.findings(probe, KVM_TRAITS, 'dev-kvm')

    assert probe.capabilities.offers_kvm
    assert finding.severity.value == 'fail'
    assert 'kubectl --namespace=openstack delete pod libvirt' in finding.remedy
