"""Runs the operator's command for one empty host, and then enables it."""

import contextlib
import dataclasses
import datetime
import time
from collections.abc import Callable, Sequence

from osc_virtcheck import wording
from osc_virtcheck.collect.cloud import now
from osc_virtcheck.execute import journal
from osc_virtcheck.execute.drain import by_id
from osc_virtcheck.execute.journal import READ_ERRORS, Deadline
from osc_virtcheck.execute.marks import RunningCommand, Step
from osc_virtcheck.execute.patching.command import Command
from osc_virtcheck.execute.patching.results import NotPatched, Result
from osc_virtcheck.execute.run import Run
from osc_virtcheck.maintenance import emptiness
from osc_virtcheck.maintenance.patch import hosts as patch
from osc_virtcheck.maintenance.patch.fix import Fix
from osc_virtcheck.maintenance.patch.hosts import HostPatch, Needs
from osc_virtcheck.model import selection
from osc_virtcheck.model.answer import Outcome
from osc_virtcheck.model.base import CannotAnswer, describe, items, known
from osc_virtcheck.model.fetch import Fetch
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.selection import NodeSelector
from osc_virtcheck.model.snapshot import Snapshot

# The scheduler may have chosen the host just before it was disabled, and
# another run may have read it just before it was marked. Both act within this.
IN_FLIGHT_S = 5.0

_POLLS_BETWEEN_READS = 5


@dataclasses.dataclass(frozen=True)
class Patch:
    fix: Fix
    command: str
    # For the command and the host's return together.
    timeout_s: float


def judge(
    run: Run, nodes: Sequence[ComputeNode], fix: Fix
) -> list[tuple[ComputeNode, HostPatch]]:
    """Return each host as it is now, with what it needs."""

    def read(fetch: Fetch, selector: NodeSelector) -> None:
        patch.read(fetch, fetch.nodes(selector), fix)

    snapshot = run.reader.read(read, by_id(nodes), nodes)
    return [
        (node, patch.judge(snapshot, node, fix))
        for node in selection.select_nodes(snapshot, by_id(nodes))
    ]


class Host:
    """A host that the run has taken out. Its methods raise ``NotPatched``."""

    def __init__(self, run: Run, node: ComputeNode, job: Patch) -> None:
        self._run, self._journal = run, run.journal
        self._node, self._job = node, job
        self._deadline = Deadline(job.timeout_s)

    def patch(self) -> None:
        services, node, job = self._run.services, self._node, self._job
        # An earlier run's command may have left it in the middle of a boot.
        self._await(lambda needs: needs is not None)
        self._stop_if_told('the command has not run')
        self._deadline = Deadline(job.timeout_s)
        until = now() + datetime.timedelta(seconds=job.timeout_s)
        command = Command(job.command, node, self._journal)
        with contextlib.closing(command):
            running = RunningCommand(command.process_group, until)
            services.note(node, Step.COMMAND, running)
            time.sleep(IN_FLIGHT_S)
            self._prove_empty()
            if self._journal.is_stopping:
                services.note(node, Step.DRAINING)
                raise NotPatched(Result.WAITING, 'the command has not run')
            services.require_out(node)
            self._say('it is empty; running the command')
            command.run(self._deadline)
        self._say('the command has ended')
        services.note(node, Step.WAITING)
        self.bring_back()

    def bring_back(self) -> None:
        services = self._run.services
        self._await(lambda needs: needs is Needs.NOTHING)
        # Nova calls a service up for a minute after its last report.
        earlier = services.last_report(self._node)
        while services.last_report(self._node) in (earlier, None):
            self._pause('nova-compute has not reported', 1, may_return=True)
        self._stop_if_told('it needs nothing, and is still disabled')
        services.enable(self._node)

    def _await(self, accepts: Callable[[Needs | None], bool]) -> None:
        """Wait until the host is up, and needs what ``accepts`` takes."""
        told: object = None
        while True:
            try:
                [(node, found)] = judge(self._run, [self._node], self._job.fix)
            except READ_ERRORS as error:
                why, needs = f'cannot read it: {error}', None
            else:
                if node.is_up and accepts(found.needs):
                    return
                why = describe_state(node, found)
                needs = found.needs if node.is_up else None
            if told != (told := needs or why):
                self._say(f'waiting; {why}')
            self._pause(why, _POLLS_BETWEEN_READS, may_return=needs is None)

    def _pause(self, why: str, polls: int, *, may_return: bool) -> None:
        self._stop_if_told(why)
        if self._deadline.has_passed:
            span = journal.duration(self._job.timeout_s)
            why = f'given up after {span}; {why}'
            raise NotPatched(Result.FAILED, why, may_return=may_return)
        self._journal.pause(polls)

    def _stop_if_told(self, state: str) -> None:
        if self._journal.is_stopping:
            raise NotPatched(Result.WAITING, state)

    def _prove_empty(self) -> None:
        node, selector = self._node, by_id([self._node])

        def read(fetch: Fetch, selector: NodeSelector) -> None:
            fetch.probes(fetch.nodes(selector), domains=True)
            emptiness.read(fetch, selector)

        def read_without_errors() -> Snapshot:
            snapshot = self._run.reader.read(read, selector, [node])
            if lines := describe(snapshot.read_errors):
                raise CannotAnswer(
                    f'cannot tell whether it is empty: {lines[0]}'
                )
            return snapshot

        try:
            snapshot = self._journal.patiently(read_without_errors)
        except READ_ERRORS as error:
            raise NotPatched(Result.BLOCKED, str(error)) from error
        left = emptiness.answer(snapshot, selector)
        if left.outcome is not Outcome.CLEAR:
            why = '; '.join([*describe(left.errors), *left.remarks])
            raise NotPatched(Result.BLOCKED, why)
        if names := _running_domains(snapshot, node):
            raise NotPatched(
                Result.BLOCKED,
                f'libvirt runs {wording.some(names)} there, which Nova does '
                'not have on this host',
            )

    def _say(self, text: str) -> None:
        self._journal.say(f'{self._node.service_host}: {text}')


def describe_state(node: ComputeNode, found: HostPatch) -> str:
    if not node.is_up:
        return 'its compute service is down'
    if found.needs is None:
        return found.doubt
    return f'it still needs {found.needs.value}: {found.evidence}'


def _running_domains(snapshot: Snapshot, node: ComputeNode) -> list[str]:
    probe = known(snapshot.probes.get(node.id))
    domains = items(probe.domains) if probe else ()
    return [domain.name for domain in domains if domain.is_active]
