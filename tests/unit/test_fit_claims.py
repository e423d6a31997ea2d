"""Fit on probed hosts, for situations that operators have reported."""

from msgspec.structs import replace

from osc_virtcheck.audit import audit
from osc_virtcheck.collect import scheduler_config
from osc_virtcheck.facts import file
from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.base import NOT_ASKED, Listing
from osc_virtcheck.model.flavors import Flavor
from osc_virtcheck.model.machine import Machine
from osc_virtcheck.model.providers import Inventory, Provider, Usage
from osc_virtcheck.model.scheduler_config import SchedulerConfig
from osc_virtcheck.scheduler.fit import explanation, fit, fit_options
from tests.unit import snapshots
from tests.unit.fake_cloud import KVM_TRAITS
from tests.unit.test_claims import GPUS, ONE_GPU, domain, host

PAGES = {'hw:mem_page_size': '1GB'}


def cloud(probe, gib=64, **facts):
    """One host with 4 GiB reserved, and no allocation."""
    inventories = (
        Inventory('VCPU', 400, 0, 1.0, 1, 400, 1),
        Inventory('MEMORY_MB', gib * 1024, 4096, 1.0, 1, gib * 1024, 1),
    )
    usages = tuple(
        Usage(i.resource_class, i.total - i.reserved, 0) for i in inventories
    )
    root = Provider(
        'a', 'a', 'a', None, frozenset(KVM_TRAITS), usages, inventories
    )
    if probe:
        offers = replace(
            probe.capabilities, domain_types={'x86_64': frozenset({'kvm'})}
        )
        probe = replace(
            probe,
            libvirt=replace(probe.libvirt, capabilities=offers),
            machine=Machine('a', 'x86_64', '6.8', huge_pages=()),
        )
    return snapshots.snapshot(
        [snapshots.node('a')],
        providers=(root,),
        aggregates=(),
        probes={'a': probe} if probe else {},
        **facts,
    )


def ask(snapshot, gib, specs, need=1):
    flavor = Flavor('f', 2, gib * 1024, 0, extra_specs=specs, id='f')
    snapshot = replace(snapshot, flavors=Listing((flavor,)))
    result = fit.answer(snapshot, fit_options.Options(need=need))
    return result.rows[0].fit, result.outcome


def test_huge_pages_split_over_two_nodes():
    whole, outcome = ask(cloud(host()), 16, PAGES)
    last = explanation.explain(whole)[-1]
    assert (whole.fits, last.step, outcome) == (0, 'huge pages', Outcome.FOUND)
    assert 'node 0 has 12 and node 1 has 12 free' in ' '.join(last.sentences)

    split, outcome = ask(cloud(host()), 16, PAGES | {'hw:numa_nodes': '2'})
    assert (split.fits, split.not_checked.names, outcome) == (
        1,
        (),
        Outcome.CLEAR,
    )
    assert ask(cloud(None), 16, PAGES)[1] is Outcome.UNSETTLED


def test_a_probe_that_lacks_the_nodes_leaves_them_unchecked():
    probe = host()
    capabilities = replace(probe.capabilities, numa_nodes=NOT_ASKED)
    old = replace(
        probe, libvirt=replace(probe.libvirt, capabilities=capabilities)
    )
    found, outcome = ask(cloud(old), 16, PAGES)
    assert (found.not_checked.names, outcome) == (
        ('NUMA', 'huge pages'),
        Outcome.UNSETTLED,
    )


def test_memory_is_nearly_all_huge_pages():
    probed = cloud(host(gib=128, huge_gib=120), gib=256)
    assert ask(cloud(None, gib=256), 8, {})[0].fits == 31

    found, outcome = ask(probed, 8, {}, need=2)
    assert (found.fits, found.limited_by) == (1, 'ordinary memory')
    assert outcome is Outcome.UNSETTLED
    options = audit.Options(rule_ids=['huge-pages'], without_probes=None)
    (finding,) = audit.answer(probed, options).rows
    assert finding.severity.value == 'warn'
    assert '240 GiB of its 256 GiB' in finding.text


def test_the_gpus_are_all_taken(tmp_path):
    path = tmp_path / 'nova.conf'
    path.write_text(
        '[pci]\nalias = {"name": "gpu", "vendor_id": "10de", "product_id": '
        '"1db4"}'
    )
    config = scheduler_config.read([str(path)])
    holders = [domain(pci_addresses={each.address}) for each in GPUS]
    probe = host(*holders, devices=GPUS)

    found, outcome = ask(cloud(probe, scheduler_config=config), 1, ONE_GPU)
    assert (found.fits, found.limited_by, outcome) == (
        0,
        'PCI alias',
        Outcome.FOUND,
    )
    assert ask(cloud(probe), 1, ONE_GPU)[1] is Outcome.UNSETTLED
    assert (
        ask(cloud(None, scheduler_config=config), 1, ONE_GPU)[1]
        is Outcome.UNSETTLED
    )


def test_only_the_filter_holds_a_node_to_the_ratios():
    """Each node has two shared CPUs, and so has the flavor."""
    config = SchedulerConfig(enabled_filters=('NUMATopologyFilter',))
    specs = {'hw:numa_nodes': '1'}
    assert ask(cloud(host(), scheduler_config=config), 1, specs)[0].fits == 2
    # 64 GiB, less 24 in huge pages and 4 that are reserved.
    assert ask(cloud(host()), 1, specs)[0].fits == 36


def test_a_facts_file_keeps_the_numa_nodes():
    snapshot = cloud(host(devices=GPUS))
    assert file.decode(file.encode(snapshot, compress=False)) == snapshot
