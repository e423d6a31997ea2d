"""One visit to one machine: by the script if possible, else by virsh alone."""

import dataclasses
import datetime
import secrets
import time
from collections.abc import Callable, Sequence

import msgspec

from osc_virtcheck.model import decoding
from osc_virtcheck.model.base import Fact, NotCollected
from osc_virtcheck.model.deployment import Deployment
from osc_virtcheck.model.libvirt import LibvirtDown
from osc_virtcheck.model.machine import Machine
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.probe import answers, bundle, code, identity
from osc_virtcheck.probe.script import virsh
from osc_virtcheck.probe.script.outcome import Unreadable
from osc_virtcheck.probe.script.programs import (
    Programs,
    Result,
    remote_command,
)
from osc_virtcheck.probe.settings import ProbeSettings

# The script's part of the timeout. The rest is for connecting, and for
# sending what it has if some part of the host hangs.
_SCRIPT_SHARE = 0.7


@dataclasses.dataclass(frozen=True)
class Shell:
    """A way to run commands on one host."""

    # Turns a command for the host into one for this machine.
    wrap: Callable[[Sequence[str]], list[str]]
    # Says why a run failed if the transport is to blame, and what to do.
    diagnose: Callable[[Result], str | None] = lambda result: None
    pythons: Sequence[str] = bundle.PYTHONS


class _Report(msgspec.Struct):
    machine: Fact[Machine]
    deployment: Fact[Deployment]
    libvirt: Fact[answers.Answers | LibvirtDown]
    code: code.Code
    canonical_name: str | None = None


class Visit:
    """Its methods raise ``Unreadable`` if nothing can be learnt.

    With no ``host``, the machine's identity is not checked.
    """

    def __init__(
        self,
        host: ComputeNode | None,
        settings: ProbeSettings,
        programs: Programs,
    ) -> None:
        self._host = host
        self._settings = settings
        self._programs = programs
        self._deadline = time.monotonic() + settings.timeout_s
        self._started_at = datetime.datetime.now(datetime.timezone.utc)

    def through_shell(self, shell: Shell) -> Probe:
        fence = f'virtcheck-{secrets.token_hex(8)}'
        program = bundle.program(
            {
                'fence': fence,
                'budget_s': self._settings.timeout_s * _SCRIPT_SHARE,
                'hypervisor_id': self._host.id if self._host else None,
                'read_write': self._settings.read_write,
                'in_pod': self._settings.transport == 'kubectl',
            }
        )
        result = self._run(shell.wrap(bundle.launcher(shell.pythons)), program)
        body = bundle.unfence(result.stdout, fence)
        if body is not None:
            return self._to_probe(_decode(body))
        if f'{bundle.NO_PYTHON}\n' not in result.stdout:
            raise Unreadable(shell.diagnose(result) or self._explain(result))

        def remote_virsh(arguments: Sequence[str], stdin: str) -> Result:
            command = remote_command(['virsh', *arguments], self._deadline)
            return self._run(shell.wrap(command), stdin)

        return self._by_virsh(
            remote_virsh,
            virsh.SYSTEM_URI,
            'the host has no Python 3.6 or later',
        )

    def through_uri(self, uri: str, redact: Callable[[str], str]) -> Probe:
        def local_virsh(arguments: Sequence[str], stdin: str) -> Result:
            result = self._run(['env', 'LC_ALL=C', 'virsh', *arguments], stdin)
            return result._replace(stderr=redact(result.stderr))

        return self._by_virsh(
            local_virsh,
            uri,
            'a libvirt URI reads only libvirt; use --probe ssh',
        )

    def _by_virsh(
        self, run: virsh.Virsh, uri: str, why_no_script: str
    ) -> Probe:
        basics = virsh.ask_basics(run, uri)
        libvirt = virsh.report(run, uri, basics, self._settings.read_write)
        rest = msgspec.to_builtins(NotCollected(why_no_script))
        report = {'machine': rest, 'deployment': rest, 'libvirt': libvirt}
        report['code'] = dict.fromkeys(code.Code.__struct_fields__, rest)
        return self._to_probe(decoding.convert(report, _Report))

    def _to_probe(self, report: _Report) -> Probe:
        libvirt = report.libvirt
        probe = Probe(
            self._settings.transport,
            machine=report.machine,
            deployment=report.deployment,
            libvirt=answers.parse(libvirt)
            if isinstance(libvirt, answers.Answers)
            else libvirt,
        )
        probe = code.add_to(probe, report.code, self._started_at)
        if self._host is None:
            return probe
        proof = identity.prove(probe, self._host, report.canonical_name)
        return msgspec.structs.replace(probe, proof=proof)

    def _run(self, argv: Sequence[str], stdin: str) -> Result:
        return self._programs.run(argv, self._deadline, stdin)

    def _explain(self, result: Result) -> str:
        if result.status is None and not result.overflowed:
            return (
                f'no answer within {self._settings.timeout_s:g} s; check the '
                'host and the route, or raise --timeout'
            )
        return (
            f'the probe gave no report ({result.complaint}); check that the '
            'login gives a working shell'
        )


def _decode(body: str) -> _Report:
    try:
        return decoding.from_json(body, _Report)
    except (msgspec.DecodeError, RecursionError):
        # The error can quote the report, which is the host's to choose.
        raise Unreadable(
            "the probe's report is garbled; check that nothing else prints "
            'during the login'
        ) from None
