"""Reaches a host with the system's ssh, so with the user's own set-up."""

import math
import shlex

from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.probe.address import address_of, without_address
from osc_virtcheck.probe.script.programs import Result
from osc_virtcheck.probe.settings import ProbeSettings
from osc_virtcheck.probe.visit import Shell

# The status of ssh's own failures, rather than those of the remote command.
_SSH_FAILED = 255
_REASONS = {
    'IDENTIFICATION HAS CHANGED': (
        'the ssh host key has changed; verify the new one and update '
        'known_hosts'
    ),
    'Host key verification failed': (
        'the ssh host key is not known; verify it and add it to known_hosts'
    ),
    'Permission denied (': (
        'ssh could not log in; load your key into the agent, or set '
        '--ssh-user or --ssh-config'
    ),
    'Could not resolve hostname': (
        'ssh cannot resolve the name; try --probe-address ip, or map the '
        'name in --ssh-config'
    ),
    'Connection refused': (
        'the ssh connection was refused; check sshd and its port'
    ),
    'timed out': 'ssh timed out; check the route or raise --timeout',
    'No route to host': 'ssh found no route; check the host and the network',
}


def shell(host: ComputeNode, settings: ProbeSettings) -> Shell:
    address = address_of(host, settings)
    command = ['ssh', '-T']
    for option in (
        'BatchMode=yes',
        f'ConnectTimeout={math.ceil(settings.timeout_s)}',
        # Either, if set for interactive logins, would stop the probe.
        'ClearAllForwardings=yes',
        'RemoteCommand=none',
    ):
        command += ['-o', option]
    if settings.ssh_config:
        command += ['-F', settings.ssh_config]
    if settings.ssh_user:
        command += ['-l', settings.ssh_user]

    def diagnose(result: Result) -> str | None:
        if result.stderr == 'ssh: not found':
            return 'ssh is not installed here; install the OpenSSH client'
        if result.status != _SSH_FAILED:
            return None
        for symptom, reason in _REASONS.items():
            if symptom in result.stderr:
                return reason
        complaint = without_address(result.complaint, address)
        return f'ssh failed ({complaint}); try to log in by hand'

    return Shell(
        lambda argv: [*command, '--', address, shlex.join(argv)], diagnose
    )
