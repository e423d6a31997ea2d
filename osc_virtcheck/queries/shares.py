"""Which Manila shares do these servers have?"""

from collections.abc import Sequence

from osc_virtcheck.model.base import Fact, known
from osc_virtcheck.model.nodes import Host
from osc_virtcheck.model.servers import WITH_SHARES, Server
from osc_virtcheck.model.source import Source


def of_servers(
    source: Source, servers: Sequence[Server], hosts: Sequence[Host]
) -> dict[str, Fact[tuple[str, ...]]]:
    """Return the share IDs, by server ID, of those that can have a share.

    Nova attaches one only to a server whose flavor names a page size, or
    whose host backs memory with files.
    """
    if source.cloud().newest_compute_microversion < WITH_SHARES:
        return {}
    hosts = [host for host in hosts if host.is_qemu]
    traits = source.traits(hosts)
    file_backed = {
        host.service_host
        for host in hosts
        if 'COMPUTE_MEM_BACKING_FILE' in (known(traits[host.id]) or ())
    }
    able = [
        s
        for s in servers
        if s.service_host in file_backed
        or (s.flavor and 'hw:mem_page_size' in (s.flavor.extra_specs or ()))
    ]
    return {
        server.id: source.noted(share_ids, server.label)
        for server, share_ids in zip(
            able, source.reader.share_ids(able), strict=True
        )
    }
