"""The storage that probes saw."""

import collections
from collections.abc import Mapping, Sequence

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
    snapshot: Snapshot,
    nodes: Sequence[ComputeNode],
    inferred: Mapping[str, Storage],
) -> dict[str, Storage]:
    """Return by ID what was seen, which may be no more than the back end."""
    deployments = {
        node.id: deployment
        for node in nodes
        if (probe := known(snapshot.probes.get(node.id)))
        and (deployment := known(probe.deployment))
    }
    groups = collections.defaultdict(list)
    for node_id in deployments:
        groups[inferred[node_id].could_share].append(node_id)
    found = {}
    for node_ids in groups.values():
        cluster = _likely_cluster(
            [deployments[each] for each in node_ids],
            {inferred[each].same_figures for each in node_ids},
        )
        for node_id in node_ids:
            if storage := _storage(deployments[node_id], cluster):
                found[node_id] = storage
    return found


def _likely_cluster(
    deployments: Sequence[Deployment], same_figures: set[str | None]
) -> str | None:
    """Without an fsid, take hosts with equal figures to be one cluster."""
    seen = set(filter(None, map(_cluster, deployments)))
    if len(same_figures) > 1 or None in same_figures or len(seen) > 1:
        return None
    return next(iter(seen or same_figures))


def _cluster(deployment: Deployment) -> str | None:
    fsid = known(deployment.ceph_fsid)
    return fsid and fsid.rpartition('-')[2]


def _storage(
    deployment: Deployment, likely_cluster: str | None
) -> Storage | None:
    config = known(deployment.config)
    if not (config and (kind := backend(config))):
        return None
    if kind is Backend.LVM:
        return Storage(Certainty.OBSERVED, backend=kind)
    if kind.uses_files:
        if mount := known(deployment.instances_mount):
            return Storage(Certainty.OBSERVED, mount.source, kind, True)
        return Storage(backend=kind, uses_files=True)
    pool, seen = known(config.images_rbd_pool.value), _cluster(deployment)
    if not (pool and (cluster := seen or likely_cluster)):
        return Storage(backend=kind, rbd_pool=pool)
    certainty = Certainty.OBSERVED if seen else Certainty.INFERRED
    return Storage(certainty, f'{pool}@{cluster}', kind, rbd_pool=pool)
