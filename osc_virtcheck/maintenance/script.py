"""The line of shell that carries out one move of a drain plan."""

import shlex

from osc_virtcheck import wording
from osc_virtcheck.maintenance.guest_cpu import Match
from osc_virtcheck.maintenance.mobility import Method
from osc_virtcheck.maintenance.moves import Move

# The client's verb, and the server's status while it moves.
_ACTIONS = {
    Method.LIVE: ('migrate --live-migration', 'MIGRATING'),
    Method.COLD: ('migrate', 'RESIZE'),
    Method.EVACUATE: ('evacuate', 'REBUILD'),
}
_CPU_NOTES = {Match.AT_RISK: '  # CPU at risk', None: '  # CPU not known'}


def command(move: Move) -> str | None:
    """Return a line that names the target, and still asks the scheduler.

    A move that has a blocker is a comment, so that a script cannot make it
    by accident.
    """
    if not (move.method and move.target and move.mobility.is_ready):
        return None
    line = _steps(move.method, move, move.target.service_host)
    if move.cpu:
        line += _CPU_NOTES.get(move.cpu.match, '')
    if move.blocker:
        line = f'# {_warning(move)}: {line}'
    # A line break in a name would end the comment.
    return wording.printable(line)


def command_or_comment(move: Move) -> str:
    return command(move) or f'# No command for {move.server.id}: see Blocker'


def _steps(method: Method, move: Move, host: str) -> str:
    verb, status = _ACTIONS[method]
    server = shlex.quote(move.server.id)
    start = (
        f'openstack --os-compute-api-version 2.87 server {verb} '
        + shlex.quote(f'--host={host}')
    )
    if method is Method.LIVE and move.server.status == 'ACTIVE':
        return f'{start} --wait {server}'
    # The client's --wait never ends for a server that stays paused or
    # stopped, nor in some releases for any evacuation.
    show = f'openstack server show -f value -c status {server}'
    steps = [
        f'{start} {server}',
        f'while [ "$({show})" = {status} ]; do sleep 5; done',
    ]
    if method is Method.COLD:
        steps.append(f'openstack server migration confirm {server}')
    return ' && '.join(steps)


def _warning(move: Move) -> str:
    if move.method is Method.EVACUATE:
        return 'Fence the host first. Local disks are lost'
    if move.method is Method.COLD and move.server.status != 'SHUTOFF':
        return 'This stops and starts the guest'
    return 'See Blocker first'
