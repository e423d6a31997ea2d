"""The command lines that meet the faults."""

import dataclasses
from collections.abc import Callable

from tests.functional.faults import answers
from tests.functional.faults.answers import by


@dataclasses.dataclass(frozen=True)
class Command:
    # It can name {file} and {ssh}.
    line: str
    judge: Callable
    read: Callable = answers.json_rows

    @property
    def output(self):
        return 'json' if self.read is answers.json_rows else None


COMMANDS = (
    Command('hypervisor accel list --long', by('ID')),
    Command('hypervisor accel show compute-02', by('id')),
    Command('server domain-type --all-projects', by('ID')),
    Command('server domain-type --console-log --host compute-01', by('ID')),
    Command(
        'hypervisor capacity --shared-disk ceph-1 --shared-disk ceph-2',
        by('Hypervisor Hostname', 'Resource Class'),
    ),
    Command('hypervisor capacity --by zone', by('Zone', 'Resource Class')),
    Command('flavor fit --by zone --long --image linux', by('Flavor', 'Zone')),
    Command('flavor fit --server tcg-guest --by total --long', by('Flavor')),
    Command('hypervisor drain plan node-1', answers.moves),
    Command('hypervisor drain waves node-1 node-2', answers.waves),
    Command(
        'hypervisor patch list --booted-after 2020-01-01 compute-01',
        by('Hypervisor Hostname'),
    ),
    Command('hypervisor headroom --long', by('Zone')),
    Command('hypervisor cpu list --long', answers.cpu_groups),
    Command(
        'hypervisor cpu baseline compute-01 --probe ssh --ssh-config {ssh}',
        by('Architecture', 'Vendor', 'Virt Type'),
    ),
    Command('hypervisor audit --fail-on never', answers.findings),
    Command('hypervisor capacity --by project', answers.projects),
    Command(
        'hypervisor forecast --aggregate az-b', by('Zone', 'Resource Class')
    ),
    Command('hypervisor overview --fail-on never', answers.summary),
    Command('hypervisor metrics', answers.metrics, answers.samples),
    Command('hypervisor report --file {file}', answers.report, answers.page),
    Command(
        'hypervisor facts save --file {file}', answers.stored, answers.facts
    ),
)
