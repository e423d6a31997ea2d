"""What is asked of libvirt, and what becomes of its answers."""

import msgspec
import pytest

from osc_virtcheck.model.base import NOT_ASKED, Failure
from osc_virtcheck.model.libvirt import Domain, GuestCpu, LibvirtDown, Owner
from osc_virtcheck.probe import libvirt_xml
from tests.unit.probe import documents

DOMAIN_CAPABILITIES = """<domainCapabilities>
  <domain>kvm</domain><arch>x86_64</arch>
  <cpu>
    <mode name='host-model' supported='yes'>
      <model fallback='forbid'>New</model><vendor>AMD</vendor>
      <feature policy='require' name='extra'/>
      <feature policy='disable' name='xsaves'/>
    </mode>
    <mode name='custom' supported='yes'>
      <model usable='yes' vendor='AMD' canonical='Old-v1'>Old</model>
      <model usable='yes' vendor='AMD' deprecated='yes'>Old-v1</model>
      <model usable='no' vendor='AMD'>New</model>
      <blockers model='New'><feature name='xsaves'/></blockers>
      <model usable='unknown' vendor='unknown'>Odd</model>
    </mode>
  </cpu>
</domainCapabilities>"""


def test_domain():
    extra = """
      <memoryBacking><hugepages><page size='2048'/></hugepages></memoryBacking>
      <features><tcg><tb-cache unit='KiB'>32768</tb-cache></tcg></features>
      <cpu mode='custom'>
        <model>EPYC</model>
        <feature policy='require' name='svm'/>
        <feature policy='disable' name='monitor'/>
      </cpu>
      <devices>
        <hostdev type='mdev'/><interface type='hostdev'/>
        <interface type='bridge'/>
      </devices>"""

    assert libvirt_xml.parse_domain(
        documents.domain(1, 'qemu', extra=extra)
    ) == Domain(
        documents.domain_uuid(1),
        'instance-00000001',
        'qemu',
        is_active=True,
        made_by_nova=True,
        architecture='x86_64',
        machine_type='q35',
        cpu=GuestCpu('custom', 'EPYC', None, {'svm'}, {'monitor'}),
        tb_cache_kib=32768,
        host_devices=('mdev', 'interface'),
        huge_page_sizes_kib={2048},
        has_tpm=False,
    )


def test_entities_are_refused():
    text = '<!DOCTYPE d [<!ENTITY a "b">]>' + documents.domain(
        1, nova_name='&a;'
    )

    assert isinstance(libvirt_xml.parse_domain(text), Failure)


@pytest.mark.parametrize('transport', ['ssh', 'libvirt'])
def test_answers(tree, transport):
    tree.add_domain(2, 'qemu', active=False, nova_name=None)
    tree.add_domain(1, nova_name='tenant-text\n&lt;/domain&gt;')

    probe = tree.probe(transport)

    libvirt = probe.libvirt
    assert (libvirt.version, libvirt.qemu_version) == ((10, 0, 0), (8, 2, 2))
    assert libvirt.capabilities.qemu_owner == Owner(64055, 108)
    assert [
        (each.type, each.is_active, each.made_by_nova)
        for each in libvirt.domains.items
    ] == [('kvm', True, True), ('qemu', False, False)]
    assert b'tenant-text' not in msgspec.json.encode(probe)
    assert libvirt.cpu_support == NOT_ASKED
    runs = (tree.path / 'virsh.log').read_text().splitlines()
    assert [run.split()[0] for run in runs] == ['--readonly'] * 2


def test_a_failed_list_is_not_an_empty_one(tree):
    del tree.answers['list --all --uuid']

    assert isinstance(tree.probe().domains, Failure)


def test_an_unread_domain_is_a_gap_but_a_deleted_one_is_not(tree):
    deleted, unread, read = (tree.add_domain(n) for n in (1, 2, 3))
    del tree.answers[f'dumpxml {deleted}'], tree.answers[f'dumpxml {unread}']
    tree.answers['second list'] = f'{unread}\n{read}'

    domains = tree.probe().domains

    assert [domain.uuid for domain in domains.items] == [read]
    assert [gap.subject for gap in domains.errors] == [unread]


def test_a_domain_that_blocks_leaves_the_rest_of_the_probe(tree):
    first, stuck = tree.deploy().add_domain(1), tree.add_domain(2)
    tree.libvirt['hangs'].append(f'dumpxml {stuck}')

    probe = tree.probe(timeout_s=5)

    assert probe.config.virt_type.value == 'kvm'
    assert [domain.uuid for domain in probe.domains.items] == [first]
    assert [gap.subject for gap in probe.domains.errors] == [stuck]


@pytest.mark.parametrize(
    ('cause', 'kind'),
    [
        ('No such file or directory', LibvirtDown),
        ('Connection refused', LibvirtDown),
        ('Permission denied', Failure),
    ],
)
def test_no_connection(tree, cause, kind):
    tree.deploy()
    tree.libvirt['error'] = f"Failed to connect socket to '/run/sock': {cause}"

    probe = tree.probe()

    assert type(probe.libvirt) is kind
    assert cause in probe.domains.reason


@pytest.mark.parametrize('transport', ['ssh', 'libvirt'])
def test_cpu_models(tree, transport):
    tree.answers['capabilities'] = documents.capabilities().replace(
        "<domain type='qemu'/>", ''
    )
    tree.answers['domcapabilities --virttype kvm'] = DOMAIN_CAPABILITIES
    for model, names in {'Old-v1': ['sse'], 'New': ['sse', 'xsaves']}.items():
        features = ''.join(f"<feature name='{name}'/>" for name in names)
        tree.answers[model] = f'<cpu>{features}</cpu>'

    (support,) = tree.probe(transport, read_write=True).libvirt.cpu_support

    assert support.host_features == {'sse', 'extra'}
    assert [
        (m.name, m.usable, m.vendor, m.deprecated, m.blockers, m.features)
        for m in support.models
    ] == [
        ('Old', True, 'AMD', False, set(), {'sse'}),
        ('Old-v1', True, 'AMD', True, set(), {'sse'}),
        ('New', False, 'AMD', False, {'xsaves'}, {'sse', 'xsaves'}),
        ('Odd', None, None, False, set(), NOT_ASKED),
    ]


def test_cpu_models_refused(tree):
    support = tree.probe(read_write=True).libvirt.cpu_support

    assert 'read-write connection' in support.reason


def test_a_tpm():
    extra = "<devices><tpm model='tpm-crb'/></devices>"
    assert libvirt_xml.parse_domain(documents.domain(1, extra=extra)).has_tpm


def test_machine_types_are_shared_between_hosts():
    text = documents.capabilities().replace(
        "<domain type='qemu'/>",
        "<machine canonical='pc-q35-7.2'>q35</machine><machine>none</machine>",
    )
    first, second = (
        libvirt_xml.parse_capabilities(text).machine_types for _ in range(2)
    )
    assert first.by_architecture == {'x86_64': {'q35', 'pc-q35-7.2', 'none'}}
    assert first is second
