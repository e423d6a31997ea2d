"""Exact answers from integer programs, solved by HiGHS."""

import collections
import itertools

import highspy


def _model():
    model = highspy.Highs()
    model.silent()
    model.setOptionValue('threads', 1)
    model.setOptionValue('time_limit', 120.0)
    return model


def _is_feasible(model):
    status = model.getModelStatus()
    assert status in (status.kOptimal, status.kInfeasible), status
    return status == status.kOptimal


def fewest_stranded(rooms, guests):
    model, counts = _model(), collections.Counter(guests)
    placed = {
        (size, n): model.addIntegral(ub=counts[size])
        for size in counts
        for n in range(len(rooms))
    }
    for size, count in counts.items():
        model.addConstr(
            sum(placed[size, n] for n in range(len(rooms))) <= count
        )
    for (n, room), column in itertools.product(enumerate(rooms), range(3)):
        model.addConstr(
            sum(size[column] * placed[size, n] for size in counts)
            <= room[column]
        )
    model.maximize(sum(placed.values()))
    assert _is_feasible(model)
    return len(guests) - round(model.getObjectiveValue())


def has_plan(hosts, names, waves):
    """Whether the named hosts can each be out in one of so many waves.

    A guest moves only when its host is out.
    """
    model = _model()
    kinds = collections.Counter(
        guest for host in hosts for guest in host.guests
    )
    out = {
        (host.name, wave): model.addIntegral(ub=int(host.name in names))
        for host in hosts
        for wave in range(waves)
    }
    for name in names:
        model.addConstr(sum(out[name, wave] for wave in range(waves)) == 1)
    before = {
        (kind, h.name): h.guests.count(kind) for kind in kinds for h in hosts
    }
    for wave in range(waves):
        after = {key: model.addIntegral(ub=kinds[key[0]]) for key in before}
        for kind, count in kinds.items():
            flows = {
                (a.name, b.name): model.addVariable(ub=count)
                for a, b in itertools.permutations(hosts, 2)
                if a.can_send_to(b)
            }
            for host in hosts:
                key, is_out = (kind, host.name), out[host.name, wave]
                leave = model.qsum(
                    n for (a, _), n in flows.items() if a == host.name
                )
                come = model.qsum(
                    n for (_, b), n in flows.items() if b == host.name
                )
                model.addConstr(after[key] + leave - come - before[key] == 0)
                model.addConstr(leave - count * is_out <= 0)
                model.addConstr(come + count * is_out <= count)
        _limit_hosts(
            model,
            hosts,
            kinds,
            after,
            {h.name: out[h.name, wave] for h in hosts},
        )
        before = after
    model.run()
    return _is_feasible(model)


def _limit_hosts(model, hosts, kinds, counts, out):
    for host in hosts:
        for column, size in enumerate(host.size):
            used = sum(
                kind[0][column] * counts[kind, host.name] for kind in kinds
            )
            model.addConstr(used + size * out[host.name] <= size)
        if members := [counts[kind, host.name] for kind in kinds if kind[1]]:
            model.addConstr(sum(members) + out[host.name] <= 1)


def fewest_waves(hosts, names, most):
    """``most`` is that of a plan that has been replayed."""
    while most > 1 and has_plan(hosts, names, most - 1):
        most -= 1
    return most
