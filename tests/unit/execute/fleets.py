"""A campaign on a fleet of any size, with its limits checked."""

import collections
import itertools
import statistics

# Half of the hosts are in one zone, so the fewest waves need each limit.
ZONES = ('az-a', 'az-a', 'az-b', 'az-c')


def check_campaign(cloud, patch_run, hosts, max_hosts, max_per_zone):
    """Return the hosts and the requests of each wave but the last."""
    zones = {f'n{n}': ZONES[n % len(ZONES)] for n in range(hosts)}
    for zone in sorted(set(ZONES)):
        members = [host for host in zones if zones[host] == zone]
        cloud.add_aggregate(zone, members, availability_zone=zone)
    image = cloud.add_image()
    for host in zones:
        cloud.host(host)
        cloud.guest(f'{host}-running', host, image=image)
        cloud.guest(f'{host}-stopped', host, 'SHUTOFF', image=image)
    before = cloud.statuses()
    starts = []

    def on_write(write, apply):
        if write[0] == 'status' and not cloud.disabled:
            starts.append((cloud.mocker.call_count, len(cloud.writes)))
        apply()

    cloud.on_write = on_write

    result = patch_run(
        f'--max-hosts {max_hosts} --max-per-zone {max_per_zone} --max-moves 8'
    )

    assert result.code == 0, result.err[-2000:]
    assert sorted(cloud.handed) == sorted(zones)
    assert (cloud.disabled, cloud.statuses()) == ({}, before)
    by_zone = (
        collections.Counter(map(zones.get, out)) for out in cloud.out_together
    )
    most = (
        max(map(len, cloud.out_together)),
        max(max(each.values()) for each in by_zone),
    )
    print('\nmost hosts out, in all and in one zone:', most)
    assert most[0] <= max_hosts and most[1] <= max_per_zone, most
    sizes = collections.Counter(result.column('Wave'))
    assert sizes[1] == 1
    spans = itertools.pairwise(count for count, _ in starts)
    return [
        (sizes[number], end - start)
        for number, (start, end) in enumerate(spans, 1)
    ]


def assert_no_growth(waves):
    """Compare the waves of the usual size."""
    print('hosts and requests of each wave:', waves)
    usual = statistics.mode(hosts for hosts, _ in waves)
    counts = [requests for hosts, requests in waves if hosts == usual]
    half = len(counts) // 2
    assert half >= 2, waves
    assert max(counts[half:]) <= 1.1 * max(counts[:half]), waves
