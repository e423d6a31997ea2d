"""The storage that probes saw."""

from collections.abc import Sequence

from osc_virtcheck.capacity.storage.record import Backend, Storage
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.base import known
from osc_virtcheck.model.deployment import Deployment, NovaConfig
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.snapshot import Snapshot


def backend(config: NovaConfig) -> Backend | None:
    name = known(config.images_type.value)
    if name == 'default':
        is_cow = known(config.use_cow_images.value)
        return {True: Backend.QCOW2, False: Backend.FLAT, None: None}[is_cow]
    return next((each for each in Backend if each.value == name), None)


def observe(
    snapshot: Snapshot, nodes: Sequence[ComputeNode]
) -> dict[str, Storage]:
    """Return by ID what was seen on nodes that all report one disk size."""
    deployments = {
        node.id: deployment
        for node in nodes
        if (probe := known(snapshot.probes.get(node.id)))
        and (deployment := known(probe.deployment))
    }
    # The size is that of the cluster, so it stands in for a missing fsid.
    fsids = {known(each.ceph_fsid) for each in deployments.values()} - {None}
    cluster = fsids.pop() if len(fsids) == 1 else None
    return {
        key: storage
        for key, deployment in deployments.items()
        if (storage := _storage(deployment, cluster, nodes[0].disk_gib))
    }


def _storage(
    deployment: Deployment, likely_fsid: str | None, size_gib: int | None
) -> Storage | None:
    config = known(deployment.config)
    if not (config and (kind := backend(config))):
        return None
    if kind is Backend.LVM:
        return Storage(Certainty.OBSERVED, backend=kind)
    if kind.uses_files:
        if mount := known(deployment.instances_mount):
            return Storage(Certainty.OBSERVED, mount.source, kind, True)
        return Storage(Certainty.INFERRED, None, kind, True)
    if not (pool := known(config.images_rbd_pool.value)):
        return Storage(backend=kind)
    seen = known(deployment.ceph_fsid)
    fsid = seen or likely_fsid
    return Storage(
        Certainty.OBSERVED if seen else Certainty.INFERRED,
        f'{pool}@{fsid.rpartition("-")[2] if fsid else f"{size_gib}GiB"}',
        kind,
    )
