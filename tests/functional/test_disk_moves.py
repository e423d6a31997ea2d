"""No move that a plan offers loses a disk. Real migrations are the oracle."""

import contextlib

import pytest

from tests.functional.marked_disks import HOSTS, MarkedDisks
from tests.functional.moving import Site, is_offered, run_script, side_by_side

pytestmark = pytest.mark.lab

# Each starts where the last has left the guests that are on volumes.
PAIRS = (
    ('rbd', 'qcow2'),
    ('qcow2', 'qcow2'),
    ('qcow2', 'other-pool'),
    ('other-pool', 'qcow2'),
    ('qcow2', 'rbd'),
    ('rbd', 'other-pool'),
    ('other-pool', 'rbd'),
    ('rbd', 'rbd'),
)
# Two pools of one cluster, with as many replicas, report the same figures.
ALIKE_IN_THE_APIS = {'rbd', 'other-pool'}


def cases():
    for evidence in ('apis', 'probe'):
        for source, target in PAIRS:
            if evidence == 'apis' and {source, target} == ALIKE_IN_THE_APIS:
                yield source, target, 'declaration'
            else:
                yield source, target, evidence
    yield 'rbd', 'rbd', 'declaration'
    yield 'rbd', 'qcow2', 'declaration'


@pytest.fixture(scope='module')
def disks(admin, lab):
    with contextlib.closing(Site(admin, lab)) as site:
        yield MarkedDisks(site)


@pytest.fixture
def declaration(disks, aggregate):
    """The options that declare, truly, the storage of every added host."""

    def options():
        for kind, commands in HOSTS.items():
            hosts = [c[1] for c in commands if c[1] in disks.site.hosts]
            if hosts:
                yield '--local-disk' if kind == 'qcow2' else '--shared-disk'
                yield aggregate(hosts).name

    return options


def run_offered_lines(disks, plan):
    rows = [row for row in plan.json if is_offered(row)]
    for done in side_by_side(lambda row: run_script(row['Command']), rows):
        assert done.returncode == 0, done.stdout + done.stderr
    for row in rows:
        server = disks.site.admin.compute.get_server(row['ID'])
        assert server.compute_host == row['Target'], row


def assert_marks_are_kept(disks, guests):
    kept = side_by_side(disks.keeps_its_mark, guests)
    assert [g.name for g, k in zip(guests, kept, strict=True) if not k] == []


def test_guests_stay_on_ceph_though_local_disks_have_more_room(
    openstack, disks, aggregate
):
    source, spare = disks.home('rbd'), disks.spare('rbd')
    local = disks.home('qcow2')
    disks.provide(source, spare, local)
    guests = disks.guests_at_home('rbd')
    disks.boot_ballast(spare)
    disks.await_reports()
    line = f'hypervisor drain plan {source} --long --check --aggregate'

    local_only = openstack(line, local)
    plan = openstack(line, aggregate([spare, local]).name)
    run_offered_lines(disks, plan)

    assert_marks_are_kept(disks, guests)
    assert [is_offered(row) for row in plan.json] == [True] * 4, plan
    assert local_only.code in (3, 4), local_only
    for guest in guests:
        row = local_only.by('ID')[guest.id]
        assert is_offered(row) == guest.is_on_volume, row
        if not guest.is_on_volume:
            assert row['Blocker']
            assert disks.site.host_of(guest) == spare


@pytest.mark.slow
@pytest.mark.parametrize(
    ('source_kind', 'target_kind', 'evidence'), [*cases()]
)
def test_the_safe_moves_are_offered_and_keep_the_disk(
    openstack, probed, disks, declaration, source_kind, target_kind, evidence
):
    is_same_kind = source_kind == target_kind
    source = disks.home(source_kind)
    target = (disks.spare if is_same_kind else disks.home)(target_kind)
    disks.provide(*(c[1] for commands in HOSTS.values() for c in commands))
    guests = disks.guests_at_home(source_kind)
    disks.await_reports()
    ask = probed if evidence == 'probe' else openstack
    options = declaration() if evidence == 'declaration' else ()

    plan = ask(
        f'hypervisor drain plan {source} --long --aggregate {target}', *options
    )

    rows = plan.by('ID')
    offered = [guest for guest in guests if is_offered(rows[guest.id])]
    run_offered_lines(disks, plan)
    assert_marks_are_kept(disks, offered)
    assert offered == [g for g in guests if is_same_kind or g.is_on_volume]
    assert all(row['Blocker'] for row in plan.json if not is_offered(row))
