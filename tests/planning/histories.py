"""Made-up histories of a cloud, which go on until its memory is full."""

import collections
import datetime
import math
import random

from osc_virtcheck.forecast import forecast
from osc_virtcheck.model.base import Listing
from osc_virtcheck.model.providers import Provider, Usage
from osc_virtcheck.model.servers import Server, ServerAt, ServerFlavor
from tests.unit import snapshots

FLAVORS = [
    ServerFlavor(str(n), 1, 1024 * n, 0, extra_specs={}) for n in (1, 2, 4)
]
PAST = 120

# By kind, the boots and deletions to expect on a day. Today is day 0.
RATES = {
    'steady': lambda day: (30, 10),
    'seasonal': lambda day: (
        (38 if day % 7 < 5 else 10)
        * (1 + 0.15 * math.sin(day * math.tau / 30)),
        10,
    ),
    'step': lambda day: (30 + 600 * (day == -40), 10),
    'shrinking': lambda day: (10, 20),
    'churn': lambda day: (20, 20),
    'archived': lambda day: (30, 10),
    'churn and archived': lambda day: (20, 20),
    'churn and partly archived': lambda day: (20, 20),
}


def _poisson(rng, mean):
    count, time = 0, rng.expovariate(1)
    while time < mean:
        count, time = count + 1, time + rng.expovariate(1)
    return count


def _at(rng, day):
    return snapshots.NOW + datetime.timedelta(days=day + rng.random())


def simulate(kind, seed):
    """Return today's snapshot, and the day on which it is full, if any."""
    rng = random.Random(f'{kind} {seed}')
    live = [(rng.choice(FLAVORS), _at(rng, -400)) for _ in range(2000)]
    gone, today = [], None
    used = sum(flavor.ram_mib for flavor, _ in live)
    for day in range(-PAST, 300):
        if day == 0:
            capacity = used + rng.randint(30, 150) * 20 * 2400
            today = snapshot_of(live, _on_record(kind, gone), used, capacity)
        if today and (
            used >= capacity or 'churn' in kind or kind == 'shrinking'
        ):
            return today, day if used >= capacity else None
        boots, deletions = (_poisson(rng, mean) for mean in RATES[kind](day))
        for _ in range(deletions):
            flavor, created = live.pop(rng.randrange(len(live)))
            gone.append((flavor, created, _at(rng, day)))
            used -= flavor.ram_mib
        for flavor in rng.choices(FLAVORS, k=boots):
            live.append((flavor, _at(rng, day)))
            used += flavor.ram_mib
    return today, None


def _on_record(kind, gone):
    if 'partly archived' in kind:
        # --max_rows goes by the rows' IDs, which rise as servers are created.
        return sorted(gone, key=lambda each: each[1])[1000:]
    days = 30 if 'archived' in kind else PAST
    before = snapshots.NOW - datetime.timedelta(days=days)
    return [each for each in gone if each[2] > before]


def snapshot_of(live, gone, used, capacity):
    def server(key, flavor, created):
        return Server(
            key,
            'ACTIVE',
            'p',
            key,
            flavor=flavor,
            image_id='i',
            service_host='a',
            created_at=created,
        )

    return snapshots.snapshot(
        [snapshots.node('a')],
        providers=(
            Provider(
                'a', 'a', 'a', usages=(Usage('MEMORY_MB', capacity, used),)
            ),
        ),
        aggregates=(),
        servers=Listing(
            tuple(server(str(n), *each) for n, each in enumerate(live))
        ),
        deleted_servers=tuple(
            ServerAt(server(f'gone-{n}', flavor, created), deleted)
            for n, (flavor, created, deleted) in enumerate(gone)
        ),
    )


def back_test(kind, count):
    """Count how the forecasts of one kind turn out."""
    found = collections.Counter()
    for seed in range(count):
        snapshot, day = simulate(kind, seed)
        [row] = forecast.answer(snapshot, forecast.Options(by='total')).rows
        trend = row.trend
        found['grows'] += (trend.growth_per_day or 0) > 0
        if trend.days_left is not None:
            found['answered'] += 1
            found['within'] += (
                day is not None and trend.earliest <= day <= trend.latest
            )
            found['narrow'] += (
                day is not None and trend.latest - trend.earliest < day / 2
            )
    return found
