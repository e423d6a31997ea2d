"""The core commands on any cloud with a QEMU host, DevStack included."""

import csv
import io
import uuid

import pytest

from tests.functional.waiting import wait_until
from tests.result import pick

HOSTILE_NAME = '=SUM(1)$(touch pwned)`id`"'


@pytest.fixture
def shown(openstack, compute_host):
    return openstack('hypervisor accel show', compute_host).json


def test_verdicts_agree_with_the_compute_service(
    admin, openstack, boot, shown
):
    server = boot(f'virtcheck-{uuid.uuid4()}')
    # Diagnostics give virt_type, which a new guest's domain type equals.
    virt_type = admin.compute.get_server_diagnostics(server).hypervisor
    assert pick(shown, 'virt_type', 'accelerator', 'certainty') == (
        virt_type,
        {'qemu': 'tcg', 'kvm': 'kvm'}[virt_type],
        'inferred',
    )
    result = openstack(
        'server domain-type --check --accept-inferred', server.name
    )
    (row,) = result.json
    assert pick(row, 'ID', 'Host', 'Domain Type') == (
        server.id,
        server.compute_host,
        virt_type,
    )
    assert result.code == {'qemu': 3, 'kvm': 0}[virt_type]


def test_the_console_log_agrees(admin, openstack, boot, shown):
    if shown['architecture'] != 'x86_64':
        pytest.skip('only x86 kernels say what they run on')
    server = boot('virtcheck-console')
    wait_until(
        lambda: (
            'Booting paravirtualized kernel'
            in admin.compute.get_server_console_output(server)['output']
        ),
        'the kernel to say what it runs on',
    )
    (row,) = openstack(
        'server domain-type --console-log --long', server.id
    ).json
    assert row['Domain Type'] == shown['virt_type']
    assert row['Evidence'][-1].startswith('Its console log says')


def test_capacity_follows_placement(admin, openstack, boot, shown):
    def read(part):
        return admin.placement.get(
            f'/resource_providers/{shown["id"]}/{part}'
        ).json()[part]

    before = openstack('hypervisor capacity', shown['id']).by('Resource Class')
    boot('virtcheck-capacity')
    rows = openstack('hypervisor capacity', shown['id']).by('Resource Class')
    assert rows['MEMORY_MB']['Free'] == before['MEMORY_MB']['Free'] - 256
    used = read('usages')
    assert {
        name: pick(row, 'Total', 'Reserved', 'Ratio', 'Used')
        for name, row in rows.items()
    } == {
        name: (
            *pick(entry, 'total', 'reserved', 'allocation_ratio'),
            used[name],
        )
        for name, entry in read('inventories').items()
    }


def test_a_hostile_name_stays_text(openstack, boot):
    server = boot(HOSTILE_NAME)
    assert openstack('server domain-type', HOSTILE_NAME).column('ID') == [
        server.id
    ]
    table = openstack('server domain-type', server.id, output='csv').out
    assert (
        next(csv.DictReader(io.StringIO(table)))['Name'] == f"'{HOSTILE_NAME}"
    )


def steady(answer):
    """Drop the amount of ``Writable``, which changes as a real disk fills."""
    if not isinstance(answer, list):
        return answer
    return [row | {'Writable': row.get('Writable') is None} for row in answer]


@pytest.mark.parametrize(
    'line',
    [
        'hypervisor accel list --long',
        'hypervisor capacity --by zone',
        'hypervisor capacity --by aggregate',
        'hypervisor capacity --long',
        'hypervisor accel show {host}',
        'server domain-type --long --host {host}',
    ],
)
@pytest.mark.read_only
def test_a_file_answers_as_the_cloud_does(
    openstack, facts_file, compute_host, line
):
    line = line.format(host=compute_host)
    live = openstack(line)
    no_cloud = {'OS_CLOUD': '', 'OS_AUTH_URL': ''}
    stored = openstack(line, '--facts', facts_file, env=no_cloud)
    assert steady(stored.json) == steady(live.json)
    assert (stored.lines[1:], stored.code) == (live.lines, 0)


@pytest.mark.parametrize(
    'line', ['hypervisor accel show', 'server domain-type']
)
@pytest.mark.read_only
def test_an_unknown_name(openstack, line):
    assert (
        "'virtcheck-nothing'" in openstack(line, 'virtcheck-nothing').error()
    )


def test_an_ambiguous_name(openstack, boot):
    twins = boot('virtcheck-twin'), boot('virtcheck-twin')
    line = openstack('server domain-type virtcheck-twin').error()
    assert all(server.id in line for server in twins)
