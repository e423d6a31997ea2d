"""Makes sure that the machine reached is the hypervisor asked about.

A stale DNS record or ssh alias would otherwise put one host's facts in
another host's row.
"""

from osc_virtcheck.model.base import Unknown, known
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe, Proof
from osc_virtcheck.probe.script.outcome import Unreadable

_ADVICE = 'check DNS and the ssh config, or try another --probe-address'


def prove(
    probe: Probe, host: ComputeNode, canonical_name: str | None
) -> Proof:
    """``canonical_name`` is used if libvirt did not give its host name."""
    deployment = known(probe.deployment)
    compute_id = known(deployment.compute_id) if deployment else None
    if compute_id == host.id.lower():
        return 'compute-id'
    # Two clouds can each have a compute-01, so a matching name is not enough.
    if compute_id:
        raise Unreadable(
            f'the machine reached is another hypervisor, {compute_id}; '
            f'{_ADVICE}'
        )

    daemon = probe.daemon
    if not isinstance(daemon, Unknown):
        name = daemon.hostname
    elif canonical_name:
        name = canonical_name
    else:
        raise Unreadable(daemon.reason)
    if name.lower() != host.hypervisor_hostname.lower():
        raise Unreadable(
            f'the machine reached calls itself {name[:253]!a}; {_ADVICE}'
        )
    return 'hostname'
