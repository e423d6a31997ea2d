"""Every question, asked of a snapshot that is built by hand."""

import pytest

from osc_virtcheck.accel import hosts, servers
from osc_virtcheck.audit import audit
from osc_virtcheck.capacity import capacity
from osc_virtcheck.cpu import baseline, listing
from osc_virtcheck.facts import save
from osc_virtcheck.maintenance import drain, headroom
from osc_virtcheck.maintenance.patch import listing as patch
from osc_virtcheck.maintenance.waves import waves
from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.base import NOT_ASKED, Failure, Listing
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.flavors import Flavor
from osc_virtcheck.model.nodes import Cpu, Service
from osc_virtcheck.model.providers import (
    Allocation,
    Inventory,
    Provider,
    Usage,
)
from osc_virtcheck.model.selection import (
    ALL_NODES,
    NodeSelector,
    ServerSelector,
)
from osc_virtcheck.model.servers import BootImage, Server
from osc_virtcheck.report import overview
from osc_virtcheck.scheduler.fit import fit, fit_options
from tests.unit import snapshots
from tests.unit.fake_cloud import KVM_TRAITS

SMALL = Flavor('small', 2, 1024, 0, extra_specs={}, id='1')
AMOUNTS = {'VCPU': 2, 'MEMORY_MB': 1024}
CPU = Cpu('x86_64', 'Intel', 'Skylake', frozenset({'vmx'}))
ONLY_A = NodeSelector(('a',))


def provider(name, consumers):
    """A host with 8 CPUs and 8 GiB."""
    totals = {'VCPU': 8, 'MEMORY_MB': 8192}
    return Provider(
        name,
        name,
        name,
        traits=frozenset(KVM_TRAITS),
        usages=tuple(
            Usage(c, n, AMOUNTS[c] * len(consumers)) for c, n in totals.items()
        ),
        inventories=tuple(
            Inventory(c, n, 0, 1.0, 1, n, 1) for c, n in totals.items()
        ),
        allocations=tuple(Allocation(uuid, AMOUNTS) for uuid in consumers),
    )


def cloud(**changes):
    """Two hosts, and one server on the first."""
    server = Server(
        'vm',
        'ACTIVE',
        'project',
        'vm',
        power_state=1,
        flavor=SMALL,
        image_id='image',
        service_host='a',
        hypervisor_hostname='a',
        boot_image=BootImage('glance', is_unedited=True),
    )
    fields = {
        'services': (Service('a', 'az'), Service('b', 'az')),
        'aggregates': (),
        'providers': (provider('a', ['vm']), provider('b', [])),
        'sharing_providers': (),
        'servers': Listing((server,)),
        'server_groups': (),
        'flavors': Listing((SMALL,)),
        'migrations': (),
    }
    nodes = [
        snapshots.node(name, cpu=CPU, hypervisor_version=8) for name in 'ab'
    ]
    return snapshots.snapshot(nodes, **fields | changes)


QUESTIONS = {
    'accel list': (
        hosts.answer,
        hosts.Options(),
        lambda r: r.label,
        ['kvm'] * 2,
    ),
    'accel show': (
        hosts.answer_for_one,
        hosts.Options(ONLY_A),
        lambda r: r.label,
        ['kvm'],
    ),
    'domain-type': (
        servers.answer,
        servers.Options(ServerSelector(all_projects=True)),
        lambda r: r.domain_type,
        ['kvm'],
    ),
    'capacity': (
        capacity.answer,
        capacity.Options(by='total'),
        lambda r: r.free,
        [14, 15360],
    ),
    'cpu list': (listing.answer, ALL_NODES, lambda r: len(r.nodes), [2]),
    'fit': (
        fit.answer,
        fit_options.Options(need=7),
        lambda r: r.fit.fits,
        [7],
    ),
    'drain': (
        drain.answer,
        drain.Options(ONLY_A),
        lambda r: r.target.id,
        ['b'],
    ),
    'waves': (
        waves.answer,
        waves.Options(ONLY_A),
        lambda r: (r.wave, len(r.moves)),
        [(1, 1)],
    ),
    'headroom': (
        headroom.answer,
        headroom.Options(),
        lambda r: r.survives,
        [True],
    ),
    'patch list': (
        patch.answer_for_hosts,
        patch.Options(),
        lambda r: r.needs,
        [None, None],
    ),
    'audit': (
        audit.answer,
        audit.Options(rule_ids=['leaked-allocation'], show_passed=True),
        lambda r: r.severity.value,
        ['pass'],
    ),
    'overview': (
        overview.answer,
        overview.Options(
            ignores=[('allocation-size', None), ('stuck-server', None)]
        ),
        lambda r: r.fits['small'].fits,
        [7],
    ),
    'facts': (save.answer, save.Options(), lambda r: len(r.roots), [2]),
}


@pytest.mark.parametrize('name', QUESTIONS)
def test_a_question_needs_only_a_snapshot(name):
    answer, options, value, expected = QUESTIONS[name]

    result = answer(cloud(), options)

    assert list(map(value, result.rows)) == expected
    assert result.outcome is Outcome.CLEAR


def test_a_baseline_without_probes_is_not_settled():
    result = baseline.answer(cloud(), baseline.Options(ALL_NODES))

    assert [row.config for row in result.rows] == [None]
    assert result.outcome is Outcome.UNSETTLED


def test_only_a_failure_that_is_needed_is_a_read_error():
    stored = cloud(services=Failure('no answer'))

    def errors(by):
        capacity.read(fetch := Fetch(stored), capacity.Options(by=by))
        return [error.reason for error in fetch.result().read_errors]

    assert (errors('total'), errors('zone')) == ([], ['no answer'])


@pytest.mark.parametrize('rule_ids', [(), ['mixed-cpus']])
def test_a_rule_that_lacks_its_facts_is_no_pass(rule_ids):
    result = audit.answer(
        cloud(services=NOT_ASKED),
        audit.Options(rule_ids=rule_ids, ignores=[('allocation-size', None)]),
    )

    assert 'the file lacks facts' in ' '.join(result.remarks)
    assert (result.rows, result.outcome) == ([], Outcome.UNSETTLED)
