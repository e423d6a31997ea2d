"""Keeps what a real host answered, for the unit tests."""

import os
import pathlib

import msgspec

from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.probe import ProbeSettings, probe_hosts
from osc_virtcheck.workers import Workers


def record_probe(admin, host, name, transport, **settings):
    """Save a probe of the host, if LAB_RECORD names a directory."""
    if directory := os.environ.get('LAB_RECORD'):
        [found] = admin.compute.hypervisors(hypervisor_hostname_pattern=host)
        node = ComputeNode(found.id, found.name, host, 'up', 'enabled', 'QEMU')
        settings = ProbeSettings(transport, timeout_s=400, **settings)
        [probe] = probe_hosts([node], settings, Workers(1)).values()
        path = pathlib.Path(directory, f'{name}.json')
        path.write_bytes(msgspec.json.encode(probe) + b'\n')
