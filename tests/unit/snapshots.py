"""Snapshots that are built by hand, with no cloud and no file."""

import datetime

from osc_virtcheck.model.base import Listing
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.snapshot import Cloud, Snapshot

NOW = datetime.datetime(2026, 1, 1, tzinfo=datetime.timezone.utc)


def node(name, state='up', **fields):
    disk = {'disk_gib': 1000, 'disk_available_gib': 1000}
    return ComputeNode(
        name, name, name, state, 'enabled', 'QEMU', **disk | fields
    )


def snapshot(nodes, **facts):
    return Snapshot(NOW, Cloud((2, 103)), Listing(tuple(nodes)), **facts)
