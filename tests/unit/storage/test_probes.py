"""The storage that the real probe script finds in made-up hosts."""

import pytest
from msgspec.structs import replace

from osc_virtcheck.capacity.storage.hosts import storage_by_node
from osc_virtcheck.facts import file
from osc_virtcheck.model.base import NOT_ASKED, items
from osc_virtcheck.model.pools import BY_PROPERTY
from tests.result import pick
from tests.unit.storage.hosts import add_files, add_hosts, add_rbd, pools

LINE = 'hypervisor capacity --resource-class DISK_GB --long'
VMS, FAST = 'vms@3f6a2a9c7d10', 'fast@3f6a2a9c7d10'
EMPTY = '60/0/55'


def storage(snapshot):
    found = storage_by_node(snapshot, items(snapshot.nodes), BY_PROPERTY)
    return {node.service_host: each for node, each in found.items()}


@pytest.fixture
def save(site, saved):
    def run(code=0):
        site.fleet.save()
        return saved('--probe', 'ssh', code=code)

    return run


def test_each_back_end(site, openstack, save):
    for name, pool in (('a', 'vms'), ('b', 'vms'), ('c', 'fast')):
        add_rbd(site, name, '60/5/55', pool)
    for name in 'de':
        add_files(site, name, '900/10/800', 'nfs4 nas:/nova')
    add_files(site, 'f', '900/10/800')
    add_files(site, 'g', '900/10/800', kind='lvm')

    names = VMS, VMS, FAST, 'nas:/nova', 'nas:/nova', None, None
    assert list(pools(site.run(LINE)).values()) == [
        (name, 'observed') for name in names
    ]
    path = save()
    for command in (LINE, 'hypervisor forecast --resource-class DISK_GB'):
        result = openstack(command, '--by=total', '--facts', path)
        assert result.column('Used Percent') == [round(5500 / 2820, 1)]
    # The file's probes of the other hosts count too.
    assert openstack(LINE, 'a', '--facts', path).column('Used') == [10]

    found = storage(file.load(path))
    assert {
        source + target
        for source in found
        for target in found
        if source < target and found[source].keeps_disks_on(found[target])
    } == {'ab', 'de', 'df', 'ef'}


def test_a_failed_probe_leaves_the_signs(cloud, site):
    add_rbd(site, 'a', '60/5/55')
    add_hosts(cloud, b=EMPTY)
    result = site.run(LINE)
    assert result.code == 4
    assert pools(result) == {'a': (VMS, 'observed'), 'b': (VMS, 'inferred')}


def test_figures_that_two_pools_have_prove_nothing(cloud, site, save):
    add_rbd(site, 'a', EMPTY)
    add_rbd(site, 'b', EMPTY, 'fast')
    add_hosts(cloud, c=EMPTY, d=EMPTY)
    found = storage(file.load(save(code=4)))
    assert [found['c'].keeps_disks_on(found[n]) for n in 'abd'] == [None] * 3


def test_a_host_beside_one_on_nfs_is_not_called_local(cloud, site):
    add_files(site, 'a', '900/100/700', 'nfs4 nas:/nova')
    add_hosts(cloud, b='900/0/800')
    assert site.run(LINE, '--by=total').column('Capacity') == [None]


def test_pools_of_one_name_with_no_fsid(site):
    for name, figures in (('a', EMPTY), ('b', EMPTY), ('c', '60/0/18')):
        add_rbd(site, name, figures, fsid=None)
    found = pools(site.run(LINE))
    assert found['a'] == found['b'] == ('vms@a', 'inferred') != found['c']


def test_an_older_file_has_neither_pool_nor_mount(site, save):
    add_rbd(site, 'a', '60/5/55')
    add_rbd(site, 'b', EMPTY)
    for name in 'cd':
        add_files(site, name, '900/10/800')
    snapshot = file.load(save())
    for key, probe in snapshot.probes.items():
        pool = replace(probe.config.images_rbd_pool, value=NOT_ASKED)
        deployment = replace(
            probe.deployment,
            config=replace(probe.config, images_rbd_pool=pool),
            ceph_fsid=NOT_ASKED,
            instances_mount=NOT_ASKED,
        )
        snapshot.probes[key] = replace(probe, deployment=deployment)

    a, b, c, d = pick(storage(snapshot), *'abcd')

    assert a.pool == b.pool == 'pool-of-a'
    # They may be on NFS.
    assert not c.is_known
    assert (c.keeps_disks_on(d), c.keeps_disks_on(a)) == (True, False)


@pytest.mark.parametrize(
    ('options', 'reason'),
    [
        ('--shared-disk=abc', 'a probe shows c on another pool than the rest'),
        ('--shared-disk=abd', 'a probe shows local disks on d'),
        ('--local-disk=abd', 'a probe shows a and b on a pool'),
        ('--shared-disk=a --shared-disk=b', 'The disk pools a and b are one'),
    ],
)
def test_a_probe_contradicts_a_declaration(cloud, site, options, reason):
    for name, pool in (('a', 'vms'), ('b', 'vms'), ('c', 'fast')):
        add_rbd(site, name, EMPTY, pool)
    add_files(site, 'd', EMPTY)
    for hosts in ('abc', 'abd', 'a', 'b'):
        cloud.add_aggregate(hosts, hosts)
    assert reason in site.run(f'{LINE} {options}').error()
