"""Time the probe on the lab's hosts, against the same checks made by hand.

usage: python -m tools.benchmarks.probe [--probes COUNT] [--by-hand COUNT]

For a moment it defines extra domains on compute-01. It starts none.
"""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence

from osc_virtcheck.model.base import require
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.probe import ProbeSettings, probe_hosts
from osc_virtcheck.workers import Workers
from tools.environment import LAB_DIR

SSH_CONFIG = str(LAB_DIR / 'ssh_config')
SETTINGS = ProbeSettings('ssh', timeout_s=120, ssh_config=SSH_CONFIG)
PARALLEL = 8
MANY_DOMAINS = 200
ROUNDS = 7

# What the usual guides to KVM hosts have an operator type. The XML of each
# guest comes on top.
BY_HAND = (
    "grep -cE 'vmx|svm' /proc/cpuinfo",
    'lsmod | grep kvm',
    'ls -l /dev/kvm',
    'dmesg | grep -i kvm',
    'virt-host-validate qemu',
    'grep virt_type /etc/nova/*.conf',
    'grep cpu_mode /etc/nova/*.conf',
    'cat /sys/module/kvm_*/parameters/nested',
    'ls /sys/kernel/iommu_groups',
    'grep Huge /proc/meminfo',
    'virsh -r capabilities',
)


def ssh(host: ComputeNode, command: str, stdin: str = '') -> str:
    argv = ['ssh', '-F', SSH_CONFIG, host.service_host, command]
    done = subprocess.run(  # noqa: S603 - the lab's own hosts
        argv, input=stdin, capture_output=True, text=True
    )
    if done.returncode == 255:
        raise SystemExit(f'Is the lab up? {done.stderr.strip()}')
    return done.stdout


def lab_host(name: str) -> ComputeNode:
    path = LAB_DIR / 'hosts' / name / 'var/lib/nova/compute_id'
    if not path.exists():
        raise SystemExit(f'Is the lab up? There is no {path}')
    return ComputeNode(
        path.read_text(), f'{name}.lab.test', name, 'up', 'enabled'
    )


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def by_hand(hosts: Iterable[ComputeNode]) -> None:
    for host in hosts:
        for command in BY_HAND:
            ssh(host, command)
        for uuid in ssh(host, 'virsh -r list --all --uuid').split():
            ssh(host, f'virsh -r dumpxml {uuid}')


def count_domains(host: ComputeNode) -> int:
    """Probe a host. A probe that fails must not pass for a fast one."""
    probe = probe_hosts([host], SETTINGS, Workers(1))[host.id]
    return len(require(require(probe, 'the host').domains, 'domains').items)


def compare_with_hand(hosts: Sequence[ComputeNode], sample: int) -> None:
    probed = seconds(lambda: Workers(PARALLEL).map(count_domains, hosts))
    # One host after another takes the same time for each.
    typed = seconds(lambda: by_hand(hosts[:sample])) * len(hosts) / sample
    print(
        f'{len(hosts)} hosts: probed in {probed:.1f} s, by hand in '
        f'{typed:.1f} s (timed on {sample}): {typed / probed:.1f} times faster'
    )


def compare_domain_counts(host: ComputeNode) -> None:
    def median() -> float:
        return statistics.median(
            seconds(lambda: count_domains(host)) for _ in range(ROUNDS)
        )

    few, few_s = count_domains(host), median()
    names = [f'benchmark-{n}' for n in range(MANY_DOMAINS - few)]
    define = (
        "while read -r name; do echo \"<domain type='qemu'><name>$name</name>"
        '<memory>65536</memory><os><type>hvm</type></os></domain>" '
        '| virsh define /dev/stdin; done'
    )
    try:
        ssh(host, define, ''.join(f'{name}\n' for name in names))
        many, many_s = count_domains(host), median()
    finally:
        ssh(host, 'virsh', ''.join(f'undefine {name}\n' for name in names))
    print(
        f'{few} domains: {few_s:.2f} s; {many} domains: {many_s:.2f} s: '
        f'{many_s / few_s:.1f} times as long'
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--probes', type=int, default=200, metavar='COUNT')
    parser.add_argument(
        '--by-hand',
        type=int,
        metavar='COUNT',
        help='time only so many hosts by hand, and scale (default: all)',
    )
    args = parser.parse_args()
    count = args.probes
    sample = count if args.by_hand is None else args.by_hand
    if not 1 <= sample <= count:
        parser.error('a count must be at least 1, and --by-hand the smaller')
    hosts = [lab_host('compute-01'), lab_host('compute-02')]
    compare_with_hand([hosts[n % len(hosts)] for n in range(count)], sample)
    compare_domain_counts(hosts[0])


if __name__ == '__main__':
    main()
