"""Disables and enables compute services, unless another run has them."""

import shlex
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from osc_virtcheck.collect.http.failures import ApiError
from osc_virtcheck.collect.nova.client import Nova
from osc_virtcheck.execute import marks, writes
from osc_virtcheck.execute.journal import Journal
from osc_virtcheck.execute.marks import Mark, RunningCommand, Step
from osc_virtcheck.model.nodes import ComputeNode

_ATTEMPTS = 3
# nova-compute gives this when it loses libvirt, and later enables itself.
_AUTO = 'AUTO:'


class NotOurs(Exception):
    """Someone else has the host now. The text is a clause that says who."""


class _Service(msgspec.Struct):
    id: str
    disabled_reason: str | None


class _Hypervisor(msgspec.Struct):
    status: str
    service: _Service


class _OneHypervisor(msgspec.Struct):
    hypervisor: _Hypervisor


class _Listed(msgspec.Struct):
    host: str
    state: str | None = None
    disabled_reason: str | None = None
    updated_at: str | None = None


class _Listing(msgspec.Struct):
    services: list[_Listed]


class _State(NamedTuple):
    id: str
    is_enabled: bool
    reason: str | None


def disable(service_id: str, reason: str) -> writes.Write:
    body = {'status': 'disabled', 'disabled_reason': reason}
    return writes.Write('PUT', f'/os-services/{service_id}', body)


def _enable(service_id: str) -> writes.Write:
    body = {'status': 'enabled'}
    return writes.Write('PUT', f'/os-services/{service_id}', body)


def why_not_take(node: ComputeNode) -> str | None:
    """Return why no run can work on a host now, or None."""
    reason = None if node.is_enabled else node.disabled_reason
    return _why_not_take(reason, node.service_host)


def _why_not_take(disabled_reason: str | None, host: str) -> str | None:
    if (disabled_reason or '').startswith(_AUTO):
        return (
            'nova-compute has lost libvirt, and could enable itself at any '
            'time; repair that first'
        )
    if not ((mark := marks.parse(disabled_reason)) and mark.is_in_use):
        return None
    ended = shlex.quote(str(Mark(Step.FAILED, mark.owner, mark.reason)))
    return (
        f'another run is at work on it ({mark.owner}); wait for it, or if it '
        'and its command have ended, run: '
        'openstack compute service set '
        f'--disable --disable-reason {ended} {shlex.quote(host)} nova-compute'
    )


class Services:
    """The hosts that one run has taken out."""

    def __init__(
        self, nova: Nova, journal: Journal, reason: str | None
    ) -> None:
        self._nova, self._journal, self._reason = nova, journal, reason
        # The reasons of the hosts that someone else had disabled, by node ID.
        self.kept_reasons: dict[str, str | None] = {}
        self.disabled_hosts: list[str] = []

    def take_out(self, node: ComputeNode, step: Step) -> None:
        """Disable a host, or take it over from a run that has ended."""
        state, host = self._state(node), node.service_host
        mark = marks.parse(state.reason)
        if state.is_enabled:
            self._journal.say(f'{host}: disabling it')
        elif why := _why_not_take(state.reason, host):
            raise NotOurs(why)
        elif mark and (mark.is_of_patch_run or step is Step.DRAIN_RUN):
            self._journal.say(f'{host}: continuing the work of {mark.owner}')
        else:
            self.kept_reasons[node.id] = state.reason
            self._journal.say(f'{host}: disabled already, and stays so')
            return
        self._set(node, state, self._mark(step))
        self.disabled_hosts.append(host)

    def note(
        self,
        node: ComputeNode,
        step: Step,
        command: RunningCommand | None = None,
    ) -> None:
        """Let the host's mark say what is being done."""
        state = self.require_out(node)
        if node.id not in self.kept_reasons:
            self._set(node, state, self._mark(step, command))

    def enable(self, node: ComputeNode) -> None:
        state = self.require_out(node)
        if node.id not in self.kept_reasons:
            self._set(node, state, None)

    def require_out(self, node: ComputeNode) -> _State:
        """Raise ``NotOurs`` unless the service is as this run has left it."""
        state = self._state(node)
        if state.is_enabled:
            raise NotOurs('someone else has enabled it')
        mark = marks.parse(state.reason)
        if node.id in self.kept_reasons or (mark and mark.is_own):
            return state
        if mark:
            raise NotOurs(f'another run has taken it over ({mark.owner})')
        raise NotOurs(f'someone else has disabled it: {state.reason}')

    def require_no_other_run(self, hosts: Collection[str]) -> None:
        """Two patch runs would together take out too many of these hosts."""
        for service in self._list():
            mark = marks.parse(service.disabled_reason)
            if service.host in hosts and mark and mark.is_of_patch_run:
                if not mark.is_own:
                    raise NotOurs(
                        f'another run has taken out {service.host} '
                        f'({mark.owner})'
                    )

    def last_report(self, node: ComputeNode) -> str | None:
        """Return when its nova-compute last reported, if it is up."""
        listed = self._list(host=node.service_host)
        return next((s.updated_at for s in listed if s.state == 'up'), None)

    def _mark(self, step: Step, command: RunningCommand | None = None) -> Mark:
        return Mark(step, marks.this_run(), self._reason, command)

    def _list(self, **filters: str) -> list[_Listed]:
        params = {'binary': 'nova-compute', **filters}
        return self._journal.patiently(
            lambda: self._nova.get('/os-services', _Listing, params).services
        )

    def _state(self, node: ComputeNode) -> _State:
        path = f'/os-hypervisors/{node.id}'
        wire = self._journal.patiently(
            lambda: self._nova.get(path, _OneHypervisor).hypervisor
        )
        is_enabled = wire.status == 'enabled'
        reason = None if is_enabled else wire.service.disabled_reason
        return _State(wire.service.id, is_enabled, reason)

    def _set(
        self, node: ComputeNode, before: _State, mark: Mark | None
    ) -> None:
        """Write again only if the service is seen to be as it was."""
        write = disable(before.id, str(mark)) if mark else _enable(before.id)
        if mark and before.reason == str(mark):
            return
        for _ in range(_ATTEMPTS):
            if writes.send_or_look_up(
                self._nova,
                self._journal,
                write,
                lambda: self._state(node) != before,
            ):
                return
        verb = 'disable' if mark else 'enable'
        raise ApiError(
            f'Nova did not take the request to {verb} {node.service_host}; '
            'see its log'
        )
