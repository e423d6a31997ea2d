"""Time the count of a flavor with many request groups on one wide host.

usage: python -m tools.benchmarks.packing [--against FILE]

It needs no cloud. Each figure is CPU time, as a multiple of what a flavor
with no numbered group takes on the same provider tree.
"""

import argparse
import functools
import itertools
import runpy
import time
import timeit
from collections.abc import Callable, Iterator

from osc_virtcheck.capacity.provider_tree import ProviderTree, Resource
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import Provider
from osc_virtcheck.scheduler.allocation_candidates import Packer
from osc_virtcheck.scheduler.request.request import Request, RequestGroup

CHILDREN = 64
GROUPS = 16
ROUNDS = 3
LEAST_ROUND_S = 0.01

VF = 'SRIOV_NET_VF'
ROOT = {'VCPU': 4096, 'MEMORY_MB': 2**23, 'DISK_GB': 2**16}
PLAIN = RequestGroup('', (('DISK_GB', 20), ('MEMORY_MB', 2048), ('VCPU', 2)))

# What is free on each child provider, by its number.
UNITS: dict[str, Callable[[int], int]] = {
    '1': lambda n: 1,
    '8': lambda n: 8,
    '1 to 8': lambda n: 1 + n % 8,
    'nearly full': lambda n: 4 if n < GROUPS - 1 else 0,
}

# The amount and the required traits of each group, by its number.
SHAPES: dict[str, Callable[[int], tuple[int, list[str]]]] = {
    'equal': lambda n: (1, []),
    'equal, trait': lambda n: (1, ['CUSTOM_NET_0']),
    'half with trait': lambda n: (1, ['CUSTOM_NET_0'] * (n % 2)),
    'two traits': lambda n: (1, [f'CUSTOM_NET_{n % 2}']),
    'two amounts': lambda n: (1 + n % 2, []),
    'amounts, traits': lambda n: (1 + n % 3, [f'CUSTOM_NET_{n % 2}']),
    'all unequal': lambda n: (1 + n % 4, [f'CUSTOM_SWITCH_{n // 4}']),
}


def host(units: Callable[[int], int]) -> ProviderTree:
    def resource(provider: Provider, name: str, free: int) -> Resource:
        return Resource(provider, name, free, used=0, max_unit=free)

    root = Provider('root', 'root', 'root', traits=frozenset())
    children = [
        Provider(
            f'pf-{n}',
            f'pf-{n}',
            'root',
            traits=frozenset(
                {f'CUSTOM_NET_{n % 2}', f'CUSTOM_SWITCH_{n % 5}'}
            ),
        )
        for n in range(CHILDREN)
    ]
    resources: dict[str, tuple[Resource, ...]] = {
        name: (resource(root, name, free),) for name, free in ROOT.items()
    }
    resources[VF] = tuple(
        resource(child, VF, units(n)) for n, child in enumerate(children)
    )
    node = ComputeNode('root', 'root', 'root', 'up', 'enabled')
    return ProviderTree(node, (root, *children), resources)


def cases() -> Iterator[tuple[str, Request, ProviderTree]]:
    for shape, policy, units in itertools.product(
        SHAPES, ('none', 'isolate'), UNITS
    ):
        groups = [
            RequestGroup(f'_{n}', ((VF, amount),), frozenset(traits))
            for n, (amount, traits) in enumerate(
                map(SHAPES[shape], range(GROUPS))
            )
        ]
        label = f'{shape:16} {policy:8} {units:12}'
        yield label, Request((PLAIN, *groups), policy), host(UNITS[units])


def cpu_seconds(packer: Packer, tree: ProviderTree) -> float:
    """Return the least time of one count, over a few rounds."""
    count = functools.partial(packer.count, tree)
    timer = timeit.Timer(count, timer=time.process_time)
    calls = 1
    while timer.timeit(calls) < LEAST_ROUND_S:
        calls *= 4
    return min(timer.repeat(ROUNDS, calls)) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        '--against',
        metavar='FILE',
        help='also time this version of scheduler/allocation_candidates.py',
    )
    args = parser.parse_args()
    packers = [Packer]
    if args.against:
        packers.append(runpy.run_path(args.against)['Packer'])

    header = f'{"Groups":16} {"Policy":8} {"Units":12}'
    print(header + f'{"Count":>7}{"Ratio":>9}' * len(packers))
    for label, request, tree in cases():
        plain_s = cpu_seconds(Packer(Request((PLAIN,))), tree)
        for make in packers:
            packer = make(request)
            ratio = cpu_seconds(packer, tree) / plain_s
            label += f'{packer.count(tree).at_most:7}{ratio:9.1f}'
        print(label, flush=True)


if __name__ == '__main__':
    main()
