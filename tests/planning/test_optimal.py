"""Run with -s to see the figures that the manual gives."""

import collections
import subprocess

import pytest

from tests.planning import fleets, plans


def test_stranded_is_the_solvers():
    found = [plans.stranded(seed) for seed in range(200)]
    for name, column in (('headroom', 0), ('drain plan', 1)):
        excess = collections.Counter(row[column] - row[2] for row in found)
        print(f'\n{name}, zones by guests above the optimum: {dict(excess)}')
        assert min(excess) == 0 and excess[0] >= 0.98 * len(found)


def test_the_number_of_waves_is_the_solvers():
    every = [plans.against_the_solver(seed) for seed in range(130)]
    assert all(is_whole for *_, is_whole in every)
    found = [row for row in every if row[0]]
    assert len(found) >= 100
    excess = collections.Counter(ours - best for ours, _, best, _ in found)
    below = collections.Counter(
        best - n for _, n, best, _ in found if n is not None
    )
    print(f'\nFleets by waves above the optimum: {dict(excess)}')
    print(f'Fleets by lower bound below the optimum: {dict(below)}')
    assert max(excess) <= 1 and excess[0] >= 0.9 * len(found)
    assert min(below) == 0 and below[0] >= 0.8 * len(found)


def hroller(hosts, path):
    """Return Ganeti's number of groups, or None if it has no plan."""
    nodes = [
        f'{h.name}|{h.size[1] * 1024}|0|{(h.size[1] - h.used[1]) * 1024}|'
        f'{h.size[2] * 1024}|{(h.size[2] - h.used[2]) * 1024}|{h.size[0]}|'
        f'{"N" if n else "M"}|g|1000'
        for n, h in enumerate(hosts)
    ]
    guests = [
        f'{h.name}-{n}|{memory * 1024}|{disk * 1024}|{vcpus}|running|Y|'
        f'{h.name}||plain||1'
        for h in hosts
        for n, ((vcpus, memory, disk), _) in enumerate(h.guests)
    ]
    parts = ['g|g|preferred||'], nodes, guests, [], []
    path.write_text(
        '\n'.join(''.join(f'{line}\n' for line in p) for p in parts)
    )
    done = subprocess.run(
        ['hroller', '--full-evacuation', '--no-headers', '-t', path],
        capture_output=True,
        text=True,
    )
    if 'Cannot' in done.stderr:
        return None
    assert done.returncode == 0, done.stderr
    return len(done.stdout.split())


@pytest.mark.parametrize('share', [0.5, 0.7, 0.9])
@pytest.mark.parametrize('count', [20, 100, 400, 1200])
def test_no_more_waves_than_ganeti(tmp_path, count, share):
    hosts = fleets.plain_fleet(count, share)
    rows, ours = plans.waves_of(hosts)
    theirs = hroller(hosts, tmp_path / 'cluster.txt')
    print(
        f'\n{count} hosts, {share:.0%} full: {ours} waves, at least '
        f'{rows[0].lower_bound}; hroller {theirs}'
    )
    assert all(row.wave for row in rows)
    assert theirs is None or ours <= theirs
