"""The snapshot of this machine, which belongs to no cloud."""

from osc_virtcheck import probe
from osc_virtcheck.collect import cloud
from osc_virtcheck.model.base import Listing, NotCollected, known, require
from osc_virtcheck.model.nodes import LOCAL_ID, ComputeNode
from osc_virtcheck.model.snapshot import Cloud, Snapshot


def snapshot(settings: probe.ProbeSettings) -> Snapshot:
    found = require(probe.probe_local(settings), 'this machine')
    hostname = require(found.machine, 'this machine').hostname
    daemon, capabilities = known(found.daemon), known(found.capabilities)
    version = daemon.qemu_version if daemon else None
    node = ComputeNode(
        LOCAL_ID,
        hostname,
        hostname,
        'up',
        'enabled',
        hypervisor_type='QEMU',
        hypervisor_version=version
        and version[0] * 10**6 + version[1] * 1000 + version[2],
        cpu=capabilities.cpu if capabilities else None,
    )
    return Snapshot(
        cloud.now(),
        Cloud((0, 0)),
        Listing((node,)),
        providers=NotCollected('a local probe asks no cloud'),
        probes={node.id: found},
    )
