"""Finds in a guest's console log whether its kernel detected KVM.

The guest writes the log. Only a hint leaves this module, never the text.
"""

from collections.abc import Sequence

import msgspec

from osc_virtcheck.collect.http.failures import ApiError
from osc_virtcheck.collect.nova.client import Nova, server_path
from osc_virtcheck.model.base import Fact, Failure, grouped
from osc_virtcheck.model.servers import ConsoleHint, Server
from osc_virtcheck.workers import Workers

_BOOT_STARTS = 'Linux version '
_ON_KVM = (
    'Booting paravirtualized kernel on KVM',
    'Hypervisor detected: KVM',
    'kvm-clock: Using msrs',
)
_ON_BARE_HARDWARE = 'Booting paravirtualized kernel on bare hardware'


class _Output(msgspec.Struct):
    output: str


def parse(log: str) -> ConsoleHint:
    """Return what the last boot in a log says."""
    last_boot = log.rpartition(_BOOT_STARTS)[2]
    on_kvm = max(last_boot.rfind(line) for line in _ON_KVM)
    on_bare_hardware = last_boot.rfind(_ON_BARE_HARDWARE)
    if on_kvm > on_bare_hardware:
        return ConsoleHint('kvm')
    return ConsoleHint(
        'not-stated' if on_bare_hardware < 0 else 'bare-hardware'
    )


def read(
    nova: Nova, workers: Workers, servers: Sequence[Server]
) -> list[Fact[ConsoleHint]]:
    by_host = grouped((s.service_host or s.id, s) for s in servers)
    hints: dict[str, Fact[ConsoleHint]] = {}
    for found in workers.map(
        lambda guests: _read_host(nova, guests),
        list(by_host.values()),
        'Reading console logs',
    ):
        hints.update(found)
    return [hints[server.id] for server in servers]


def _read_host(
    nova: Nova, guests: Sequence[Server]
) -> dict[str, Fact[ConsoleHint]]:
    """Ask about one host's guests in turn, until it fails to answer.

    Each request holds a thread of Nova's until the compute service
    replies, which for one that hangs is a minute.
    """
    hints: dict[str, Fact[ConsoleHint]] = {}
    silent = None
    for server in guests:
        try:
            hints[server.id] = silent or parse(_log(nova, server))
        except ApiError as error:
            failure = Failure(f'cannot read the console log: {error}')
            hints[server.id] = failure
            silent = failure if error.status is None else None
    return hints


def _log(nova: Nova, server: Server) -> str:
    # No length: that would keep the last lines, and the boot is the first.
    return nova.api.post_once(
        f'{server_path(server.id)}/action',
        _Output,
        nova.microversion(),
        {'os-getConsoleOutput': {}},
    ).output
