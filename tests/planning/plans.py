"""The plugin's answers for a seeded fleet. Every plan is replayed."""

from osc_virtcheck.facts import file
from osc_virtcheck.maintenance import drain, headroom
from osc_virtcheck.maintenance.waves import waves
from osc_virtcheck.model.selection import NodeSelector
from tests import replay
from tests.planning import fleets, solver


def waves_of(hosts, max_hosts=None):
    """Return the rows of the hosts, and the number of waves."""
    snapshot = fleets.snapshot(hosts)
    rows = waves.answer(snapshot, waves.Options(max_hosts=max_hosts)).rows
    by_host = [
        {
            'Wave': r.wave,
            'Host': r.node.id,
            'Guests': len(r.moves),
            'Blocker': r.blocker,
        }
        for r in rows
    ]
    moves = [
        {
            'Wave': r.wave,
            'ID': m.server.id,
            'Source': m.source.id,
            'Target': m.target.id,
            'CPU': m.cpu.match.value,
        }
        for r in rows
        for m in r.moves
    ]
    facts = file.encode(snapshot, compress=False)
    return rows, replay.check(facts, by_host, moves, max_hosts)


def stranded(seed):
    """Return the figures of headroom, of a drain plan and of the solver."""
    rooms, guests = fleets.tight_zone(seed)
    lost = fleets.Host(
        'lost', (10**6,) * 3, guests=[(size, None) for size in guests]
    )
    snapshot = fleets.snapshot(
        [lost, *(fleets.Host(f'h{n}', room) for n, room in enumerate(rooms))]
    )
    [row] = headroom.answer(snapshot, headroom.Options()).rows
    plan = drain.answer(snapshot, drain.Options(NodeSelector(('lost',)))).rows
    # Without the added guests, the cuts themselves are a packing.
    is_planted = sum(map(sum, guests)) - sum(map(sum, rooms)) == 202
    best = 1 if is_planted else solver.fewest_stranded(rooms, guests)
    return row.stranded, sum(not move.target for move in plan), best


def against_the_solver(seed):
    """Return our waves, our lower bound, the optimum, and if all is right.

    The last is false if a host was left out, or a CPU put at risk, without
    need.
    """
    hosts = fleets.small_fleet(seed)
    rows, count = waves_of(hosts)
    risky = [
        r.wave
        for r in rows
        if any(m.cpu.match.value != 'likely' for m in r.moves)
    ]
    count = min(risky, default=count + 1) - 1
    names = {r.node.id for r in rows if r.wave and r.wave <= count}
    best = solver.fewest_waves(hosts, names, count)
    is_whole = len(names) == len(hosts) or not solver.has_plan(
        hosts, {h.name for h in hosts}, len(hosts)
    )
    return count, None if risky else rows[0].lower_bound, best, is_whole
