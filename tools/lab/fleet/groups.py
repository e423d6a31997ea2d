"""Put guests into server groups whose policies they already satisfy."""

import collections
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fleet.catalog import Flavor
from fleet.nova import Node

MEMBER_SHARE = 0.08
_POLICY_WEIGHTS = {'anti-affinity': 7, 'soft-anti-affinity': 2, 'affinity': 1}


class Guest(NamedTuple):
    name: str
    uuid: str
    flavor: Flavor
    node: Node


def draw(
    guests: Sequence[Guest], rng: random.Random
) -> Iterator[tuple[str, list[Guest]]]:
    """Yield each group's policy and members. A group stays in one zone."""
    by_zone = collections.defaultdict(list)
    by_host = collections.defaultdict(list)
    for guest in guests:
        by_zone[guest.node.zone].append(guest)
        by_host[guest.node.host].append(guest)
    taken: set[str] = set()
    for first in rng.sample(guests, len(guests)):
        if len(taken) >= MEMBER_SHARE * len(guests):
            return
        (policy,) = rng.choices(
            list(_POLICY_WEIGHTS), list(_POLICY_WEIGHTS.values())
        )
        if policy == 'affinity':
            others, size = by_host[first.node.host], rng.randint(2, 3)
        else:
            others, size = by_zone[first.node.zone], rng.randint(2, 5)
        drawn = [first, *rng.sample(others, min(len(others), 4 * size))]
        # One member for each key: under anti-affinity, for each host.
        members: dict[str, Guest] = {}
        for guest in drawn:
            key = guest.uuid if policy == 'affinity' else guest.node.host
            if guest.uuid not in taken and len(members) < size:
                members.setdefault(key, guest)
        if len(members) > 1:
            taken.update(guest.uuid for guest in members.values())
            yield policy, list(members.values())
