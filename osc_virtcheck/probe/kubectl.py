"""Reaches a host through its libvirt pod, as OpenStack-Helm labels it."""

import dataclasses
import re
import time
from collections.abc import Callable

import msgspec

from osc_virtcheck.model.base import Failure, Unknown
from osc_virtcheck.model.deployment import Deployment, Runner
from osc_virtcheck.model.libvirt import LibvirtDown
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.probe.script.outcome import Unreadable
from osc_virtcheck.probe.script.programs import Programs, Result
from osc_virtcheck.probe.settings import ProbeSettings
from osc_virtcheck.probe.visit import Shell

_SELECTOR = 'application in (libvirt,nova),component in (libvirt,compute)'
_COLUMNS = (
    'NAME:.metadata.name,APPLICATION:.metadata.labels.application,'
    'NODE:.spec.nodeName,IP:.status.hostIP,'
    # A pod whose container keeps crashing stays in the phase Running.
    'STARTED:.status.containerStatuses[?(@.name=="libvirt")]'
    '.state.running.startedAt'
)
_POD_NAME = re.compile(r'[a-z0-9][a-z0-9.-]*')
_LIBVIRT_DOWN = 'libvirt is not running in its pod'
_NOVA_DOWN = Failure('nova-compute is not running, so its pod cannot be read')


@dataclasses.dataclass(frozen=True)
class _Pod:
    name: str
    application: str
    node: str
    node_ip: str
    libvirt_started_at: str

    @property
    def runs_libvirt(self) -> bool:
        return self.libvirt_started_at != '<none>'


class Cluster:
    """The libvirt and nova-compute pods, listed once for all hosts."""

    def __init__(self, settings: ProbeSettings, programs: Programs) -> None:
        self._namespace = settings.kube_namespace
        self._context = settings.kube_context
        self._command = ['kubectl', f'--namespace={self._namespace}']
        if settings.kube_context:
            self._command.append(f'--context={settings.kube_context}')
        result = programs.run(
            [
                *self._command,
                *('get', 'pods', '--no-headers', f'--selector={_SELECTOR}'),
                f'--output=custom-columns={_COLUMNS}',
            ],
            time.monotonic() + settings.timeout_s,
        )
        if result.status != 0:
            raise Unreadable(
                f'cannot list the pods ({result.complaint}); check kubectl, '
                '--kube-context and --kube-namespace'
            )
        rows = (line.split() for line in result.stdout.splitlines())
        self._pods = [
            _Pod(*row)
            for row in rows
            if len(row) == len(dataclasses.fields(_Pod))
            and _POD_NAME.fullmatch(row[0])
        ]

    def probe(
        self, host: ComputeNode, visit: Callable[[Shell], Probe]
    ) -> Probe:
        pod = self._pod(host, 'libvirt')
        if pod is None:
            raise Unreadable(
                f'no libvirt pod in the namespace {self._namespace} is on a '
                'node of that name or address; check --kube-context and '
                '--kube-namespace'
            )
        if pod.runs_libvirt:
            return self._with_pods(visit(self._shell(pod)), host)
        unread = Failure(_LIBVIRT_DOWN)
        probe = Probe(
            'kubectl',
            machine=unread,
            deployment=Deployment(
                process=unread, config=unread, log_matches=unread
            ),
            libvirt=LibvirtDown(_LIBVIRT_DOWN),
        )
        return self._with_pods(probe, host)

    def _shell(self, pod: _Pod) -> Shell:
        command = [*self._command, 'exec', '-i', '-c', 'libvirt', pod.name]

        def diagnose(result: Result) -> str | None:
            if '(Forbidden)' in result.stderr:
                return (
                    'kubectl may not enter the pod; it needs get on pods, '
                    'and get and create on pods/exec'
                )
            if re.search(
                r'^Error from server|^Unable to', result.stderr, re.M
            ):
                complaint = result.complaint.replace(pod.name, '<pod>')
                return f'kubectl exec failed ({complaint}); check the pod'
            return None

        return Shell(lambda argv: [*command, '--', *argv], diagnose)

    def _with_pods(self, probe: Probe, host: ComputeNode) -> Probe:
        """Add the pods' names, which cannot be seen from inside them."""
        if isinstance(probe.deployment, Unknown):
            return probe
        deployment = msgspec.structs.replace(
            probe.deployment,
            layout='kubernetes',
            nova_runner=self._runner(host, 'nova'),
            libvirt_runner=self._runner(host, 'libvirt'),
        )
        if deployment.process is None:
            deployment = msgspec.structs.replace(
                deployment,
                config=_NOVA_DOWN,
                compute_id=_NOVA_DOWN,
                log_matches=_NOVA_DOWN,
                ceph_fsid=_NOVA_DOWN,
                instances_mount=_NOVA_DOWN,
            )
        return msgspec.structs.replace(probe, deployment=deployment)

    def _runner(self, host: ComputeNode, application: str) -> Runner | None:
        pod = self._pod(host, application)
        if pod is None:
            return None
        return Runner(
            'kubernetes', pod.name, self._namespace, pod.node, self._context
        )

    def _pod(self, host: ComputeNode, application: str) -> _Pod | None:
        """Match the node by full name, else by address, else by short name."""
        names = {host.hypervisor_hostname.lower(), host.service_host.lower()}
        short_names = {name.partition('.')[0] for name in names}
        pods = [pod for pod in self._pods if pod.application == application]
        matches = (
            [pod for pod in pods if pod.node in names]
            or [pod for pod in pods if pod.node_ip == host.host_ip]
            or [p for p in pods if p.node.partition('.')[0] in short_names]
        )
        if len({pod.node for pod in matches}) != 1:
            return None
        # During a rollout a node has the old pod and the new.
        return min(matches, key=lambda pod: not pod.runs_libvirt)
