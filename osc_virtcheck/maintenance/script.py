"""The line of shell that carries out one move of a plan.

A line starts the move only if the guest is still as the plan found it. It
fails unless the guest is then at rest on the target. The client's own --wait
cannot do that: it reports a failed live migration as a success, and never ends
for a guest that stays paused or stopped.
"""

import shlex

from osc_virtcheck import wording
from osc_virtcheck.maintenance import moves
from osc_virtcheck.maintenance.moves import Move
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.scheduler.move.guest_cpu import Match
from osc_virtcheck.scheduler.move.guests import Method

# The client's verb, and the server's status while it moves.
_ACTIONS = {
    Method.LIVE: ('migrate --live-migration', 'MIGRATING'),
    Method.COLD: ('migrate', 'RESIZE'),
    Method.EVACUATE: ('evacuate', 'REBUILD'),
}
_CPU_NOTES = {Match.AT_RISK: 'CPU at risk', None: 'CPU not known'}


def command(move: Move) -> str | None:
    """Return a line that names the target, and still asks the scheduler.

    A move that needs the operator's consent is a comment, so that a script
    cannot make it by accident. One that could harm the guest has no line.
    """
    if move.target is None or move.check.obstacles or move.not_actual:
        return None
    line = f'({"; ".join(_steps(move, move.target))})'
    notes = [_CPU_NOTES.get(move.cpu.match)] if move.cpu else []
    if move.not_checked:
        notes.append(f'Not checked: {", ".join(move.not_checked)}')
    if any(notes):
        line += f'  # {". ".join(filter(None, notes))}'
    if move.blocker:
        line = f'# {_warning(move)}: {line}'
    # A line break in a name would end the comment.
    return wording.printable(line)


def command_or_comment(move: Move) -> str:
    why = move.not_actual or 'see Blocker'
    return command(move) or wording.printable(
        f'# No command for {move.server.id}: {why}'
    )


def _steps(move: Move, target: ComputeNode) -> list[str]:
    method, server = move.check.method, shlex.quote(move.server.id)
    verb, moving = _ACTIONS[method]
    source, host = move.source.service_host, target.service_host
    start = (
        f'openstack --os-compute-api-version 2.87 server {verb} '
        f'{shlex.quote(f"--host={host}")} {server} || exit; '
        f'wait_while {moving}'
    )
    if method is Method.COLD:
        start += '; ' + _if_now(
            host,
            'VERIFY_RESIZE',
            f'openstack server migration confirm {server} || exit; '
            'wait_while VERIFY_RESIZE',
        )
    arrived = dict.fromkeys(
        shlex.quote(f'{name} {status}')
        for name in (host, *move.later_hosts)
        for status in ('ACTIVE', 'PAUSED', 'SHUTOFF')
        if name != source
    )
    message = shlex.quote(f'{move.server.id} did not arrive on {host}:')
    return [
        # This leaves the server's host and status in $now.
        'wait_while() { while now=$(openstack server show -f value -c '
        f'OS-EXT-SRV-ATTR:host -c status {server} | paste -sd" " -); '
        '[ "${now##* }" = "$1" ]; do sleep 2; done; }',
        # An earlier run may have been interrupted in the middle of this move.
        f'wait_while {moving}',
        _if_now(source, move.server.status, start),
        f'case $now in {"|".join(arrived)}) ;; '
        f'*) echo {message} "$now" >&2; exit 1; esac',
    ]


def _if_now(host: str, status: str, steps: str) -> str:
    state = shlex.quote(f'{host} {status}')
    return f'if [ "$now" = {state} ]; then {steps}; fi'


def _warning(move: Move) -> str:
    if move.method is Method.COLD:
        return 'This stops and starts the guest'
    loss = moves.disk_loss(move.check.guest)
    return 'Fence the host first' + (f'. {loss.capitalize()}' if loss else '')
