"""The packer, against trying every allocation in every order."""

import collections
import functools
import itertools
import random

import pytest

from osc_virtcheck.capacity import provider_tree
from osc_virtcheck.model.pools import BY_PROPERTY
from osc_virtcheck.model.providers import Inventory, Provider, Usage
from osc_virtcheck.model.snapshot import Part
from osc_virtcheck.scheduler import allocation_candidates
from osc_virtcheck.scheduler.request.request import Request, RequestGroup
from tests.unit import snapshots

FAST = frozenset({'FAST'})


def provider(name, traits=frozenset(), max_unit=99, step=1, **totals):
    return Provider(
        name,
        name,
        'root',
        traits=traits,
        usages=tuple(Usage(key, total, 0) for key, total in totals.items()),
        inventories=tuple(
            Inventory(key, total, 0, 1.0, 1, max_unit, step)
            for key, total in totals.items()
        ),
    )


def tree_of(*tree):
    nodes = [snapshots.node('root')]
    snapshot = snapshots.snapshot(nodes, providers=tree)
    return provider_tree.build_trees(
        snapshot, nodes, BY_PROPERTY, Part.USAGES
    )['root']


def every_allocation(request, tree):
    """Follow Placement: take the product, and discard what breaks a rule."""
    limits = {
        (p.name, i.resource_class): i for p in tree for i in p.inventories
    }
    slots = [
        (group, resources)
        for group in request.groups
        for resources in (
            [group.resources] if group.suffix else zip(group.resources)
        )
    ]
    for choice in itertools.product(tree, repeat=len(slots)):
        cost = collections.Counter()
        traits = collections.defaultdict(set)
        numbered, is_valid = [], True
        for (group, resources), chosen in zip(slots, choice, strict=True):
            traits[group] |= chosen.traits
            numbered += [chosen.name] if group.suffix else []
            for name, amount in resources:
                found = limits.get((chosen.name, name))
                is_valid &= bool(found) and amount % found.step_size == 0
                cost[chosen.name, name] += amount
        if (
            is_valid
            and all(n <= limits[key].max_unit for key, n in cost.items())
            and all(g.required <= t for g, t in traits.items())
            and not any(g.forbidden & t for g, t in traits.items())
            and (
                request.group_policy != 'isolate'
                or len(set(numbered)) == len(numbered)
            )
        ):
            yield cost


def most(allocations, tree):
    free = {
        (p.name, i.resource_class): i.total
        for p in tree
        for i in p.inventories
    }

    @functools.cache
    def best(state):
        after = (
            [n - cost[key] for key, n in zip(free, state, strict=True)]
            for cost in allocations
        )
        return max(
            (1 + best(tuple(s)) for s in after if min(s) >= 0), default=0
        )

    return best(tuple(free.values()))


def generated(rng):
    def amounts(most):
        names = rng.choice(('A', 'A', 'B', 'AB'))
        return {name: rng.randint(1, most) for name in names}

    def traits(chance):
        return FAST if rng.random() < chance else frozenset()

    tree = [
        provider(
            name,
            traits(0.5),
            rng.choice((2, 9, 9)),
            rng.choice((1, 1, 1, 2)),
            **amounts(7),
        )
        for name in ('root', 'one', 'two', 'three')[: rng.randint(1, 4)]
    ]
    groups = tuple(
        RequestGroup(
            suffix, tuple(amounts(2).items()), traits(0.2), traits(0.1)
        )
        for suffix in rng.choice(
            ([''], ['', '1'], '12', ['', '1', '2'], '123')
        )
    )
    return Request(groups, rng.choice(('none', 'isolate'))), tree


def with_repeats(rng):
    """Up to four groups of one or two kinds, on providers of one class."""

    def traits(chance):
        return FAST if rng.random() < chance else frozenset()

    tree = [
        provider(
            name,
            traits(0.6),
            rng.choice((1, 2, 3, 9)),
            A=rng.choice((1, 1, 2, 3, 4, 6)),
        )
        for name in ('root', 'one', 'two', 'three')
    ]
    kinds = [
        ((('A', rng.choice((1, 1, 2))),), traits(0.3), traits(0.1))
        for _ in range(rng.randint(1, 2))
    ]
    groups = tuple(
        RequestGroup(suffix, *rng.choice(kinds))
        for suffix in rng.choice(('12', '12', '123', '1234', ['', '1', '2']))
    )
    return Request(groups, rng.choice(('none', 'isolate'))), tree


@pytest.mark.parametrize(
    ('generate', 'cases'), [(generated, 800), (with_repeats, 400)]
)
def test_the_count_is_the_best_packing_and_no_candidate_is_missed(
    generate, cases
):
    rng, counts = random.Random(4), collections.Counter()
    for _ in range(cases):
        request, tree = generate(rng)
        allocations = list(every_allocation(request, tree))
        expected = most(allocations, tree)
        packer, space = allocation_candidates.Packer(request), tree_of(*tree)

        assert packer.count(space) == (expected, True), (request, tree)
        found, is_all = packer.candidates(space, most=999)
        assert is_all
        assert {
            frozenset(allocation_candidates.claim({}, c).items())
            for c in found
        } == {
            frozenset(cost.items())
            for cost in allocations
            if most([cost], tree)
        }
        counts[expected] += 1
    assert min(counts[n] for n in range(5)) >= 10


@pytest.mark.parametrize('generate', [generated, with_repeats])
def test_a_search_that_is_cut_short_never_counts_too_few(
    monkeypatch, generate
):
    monkeypatch.setattr(allocation_candidates, '_SEARCH_STEPS', 2)
    rng, excesses = random.Random(5), set()
    for _ in range(300):
        request, tree = generate(rng)
        expected = most(list(every_allocation(request, tree)), tree)
        count = allocation_candidates.Packer(request).count(tree_of(*tree))
        assert count.at_most == expected or not count.is_exact
        excesses.add(count.at_most - expected)
    assert min(excesses) == 0 < max(excesses)


@pytest.mark.parametrize('policy', ['none', 'isolate'])
@pytest.mark.parametrize(('groups', 'fits'), [(8, 4), (32, 1), (33, 0)])
def test_a_wide_tree_does_not_explode(policy, groups, fits):
    space = tree_of(
        provider('root'), *(provider(f'vf-{n}', VF=1) for n in range(32))
    )
    request = Request(
        tuple(RequestGroup(f'_{n}', (('VF', 1),)) for n in range(groups)),
        policy,
    )
    assert allocation_candidates.Packer(request).count(space).at_most == fits


def sixteen_groups(policy, *kinds):
    groups = (
        RequestGroup(f'_{n}', (('VF', amount),), frozenset(traits))
        for n, (amount, *traits) in enumerate(kinds * (16 // len(kinds)))
    )
    return allocation_candidates.Packer(Request(tuple(groups), policy))


@pytest.mark.parametrize(
    ('policy', 'kinds', 'fast', 'slow', 'fits'),
    [
        ('none', [(1,)], [], [8] * 64, 32),
        ('isolate', [(1,)], [], [99] * 8 + [1] * 56, 7),
        ('isolate', [(1,), (2,)], [], [8] * 64, 21),
        ('isolate', [(1,), (2,)], [], [4] * 15 + [0] * 49, 0),
        ('none', [(1,), (1, 'FAST')], [1] * 32, [1] * 32, 4),
        ('none', [(1, 'FAST'), (2, 'FAST')], [2] * 11, [2] * 53, 0),
        ('isolate', [(1, 'FAST'), (2, 'FAST')], [8] * 15, [8] * 49, 0),
    ],
    ids=[
        'equal',
        'equal-on-unequal-providers',
        'two-amounts',
        'too-few-providers',
        'half-with-a-trait',
        'too-few-units-with-the-trait',
        'too-few-providers-with-the-trait',
    ],
)
def test_sixteen_groups_on_64_providers(policy, kinds, fast, slow, fits):
    space = tree_of(
        provider('root'),
        *(provider(f'fast-{i}', FAST, VF=n) for i, n in enumerate(fast)),
        *(provider(f'slow-{i}', VF=n) for i, n in enumerate(slow)),
    )
    assert sixteen_groups(policy, *kinds).count(space).at_most == fits


def test_max_unit_limits_equal_groups_on_a_wide_tree():
    space = tree_of(
        provider('root', max_unit=8, VF=999),
        *(provider(f'vf-{n}', VF=1) for n in range(64)),
    )
    assert sixteen_groups('none', (1,)).count(space) == (8, True)
