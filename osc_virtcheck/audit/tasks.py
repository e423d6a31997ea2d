"""The rule on servers whose task does not end."""

import datetime
import shlex

from osc_virtcheck import wording
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.audit.finding import Finding, Severity, or_passed
from osc_virtcheck.audit.rule import Reads, cloud_rule, given
from osc_virtcheck.model.fetch import CloudList

_STUCK_AFTER = datetime.timedelta(hours=2)


@cloud_rule('stuck-server', Reads([CloudList.BUSY_SERVERS]))
def stuck_server(evidence: Evidence) -> list[Finding]:
    """No server has been building, starting, stopping or deleting for hours.

    It holds its resources, and Nova refuses its owner most actions. A message
    to nova-compute was lost, or the service stopped half way.

    :warn: The record of a server that is being built, rebuilt, rebooted,
        started, stopped or deleted has not changed for two hours.
    """
    snapshot, findings = evidence.snapshot, []
    audited = {node.id for node in evidence.nodes}
    for each in given(snapshot.busy_servers):
        server, age = each.server, snapshot.saved_at - each.updated_at
        node = next(
            (n for n in snapshot.nodes_of(server) if n.id in audited), None
        )
        if age >= _STUCK_AFTER and (node or evidence.is_whole_cloud):
            task = server.task_state or server.status
            findings.append(
                Finding(
                    Severity.WARN,
                    f"The server {server.label} has been '{task}' for "
                    f'{wording.duration(age)}.',
                    "If nova-compute's log shows no work on it, end the task, "
                    'and then hard-reboot or delete the server: openstack '
                    f'server set --state error {shlex.quote(server.id)}',
                    server.id,
                    follows=('host-down',) if node else (),
                    node=node,
                )
            )
    return or_passed(findings, 'No server is stuck.')
