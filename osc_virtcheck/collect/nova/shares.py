"""Reads from Nova which Manila shares are attached to servers."""

from collections.abc import Sequence

import msgspec

from osc_virtcheck.collect.http.failures import attempt
from osc_virtcheck.collect.identity import Identity
from osc_virtcheck.collect.nova.client import Nova, server_path
from osc_virtcheck.model import releases
from osc_virtcheck.model.base import Fact
from osc_virtcheck.model.servers import Server
from osc_virtcheck.workers import Workers

_MANILA = frozenset({'shared-file-system', 'sharev2', 'share'})


class _Share(msgspec.Struct):
    share_id: str


class _Shares(msgspec.Struct):
    shares: list[_Share]


def read(
    nova: Nova, workers: Workers, login: Identity, servers: Sequence[Server]
) -> Sequence[Fact[tuple[str, ...]]]:
    """Return each server's share IDs, at one request for each server."""
    if login.service_types and _MANILA.isdisjoint(login.service_types):
        return [()] * len(servers)

    def read_share_ids(server: Server) -> tuple[str, ...]:
        path = f'{server_path(server.id)}/shares'
        wanted = releases.MANILA_SHARES.certain_from
        body = nova.get(path, _Shares, wanted=wanted)
        return tuple(share.share_id for share in body.shares)

    return workers.map(
        lambda server: attempt(read_share_ids, server),
        servers,
        'Reading shares',
    )
