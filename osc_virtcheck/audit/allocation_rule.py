"""The evidence for the rules on Placement's books."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from osc_virtcheck.audit.finding import Finding, passed, unknown
from osc_virtcheck.audit.suspects import Ledger
from osc_virtcheck.model.allocations import Consumer, Pairing
from osc_virtcheck.model.base import NOT_ASKED, Fact, Unknown
from osc_virtcheck.model.nodes import Host, Service
from osc_virtcheck.model.providers import Provider, Tree
from osc_virtcheck.model.servers import Server


@dataclasses.dataclass(frozen=True)
class Unpaired:
    """Hypervisors and providers that lacked each other when first read."""

    # Of the compute nodes that Nova does not list, by root UUID.
    orphans: Fact[Mapping[str, Fact[Tree]]] = NOT_ASKED
    # The second look at those, and at each host with no provider, by UUID.
    pairings: Mapping[str, Fact[Pairing]] = dataclasses.field(
        default_factory=dict
    )
    # These two are read only if there is a second look.
    roots: Sequence[Provider] = ()
    services: Fact[Sequence[Service]] = NOT_ASKED

    @functools.cached_property
    def roots_by_name(self) -> Mapping[str, Provider]:
        """Placement lets no two providers have one name."""
        return {root.name: root for root in self.roots}


@dataclasses.dataclass(frozen=True)
class Inquiry:
    """The suspects among the consumers and servers of a ledger."""

    ledger: Ledger
    is_whole_cloud: bool
    # The second look at each, by UUID.
    suspects: Mapping[str, Fact[Consumer]]
    # Why a tree could not be compared with its servers, by root UUID.
    unread: Mapping[str, Unknown]
    cloud_has_zun: bool = False

    @functools.cached_property
    def hosts(self) -> Mapping[str, Host]:
        return {host.id: host for host in self.ledger.hosts}

    @functools.cached_property
    def _by_service_host(self) -> Mapping[str | None, Sequence[Host]]:
        nodes: dict[str | None, list[Host]] = collections.defaultdict(list)
        for host in self.ledger.hosts:
            nodes[host.service_host].append(host)
        return nodes

    @functools.cached_property
    def _places(self) -> Mapping[str | None, int]:
        places: dict[str | None, int] = {}
        for place, host in enumerate(self.ledger.hosts):
            places.setdefault(host.hypervisor_hostname, place)
        return places

    @property
    def consumers(self) -> list[Consumer]:
        return [c for c in self.suspects.values() if isinstance(c, Consumer)]

    def host_of(self, server: Server) -> Host | None:
        """Return a server's host, if that is under audit."""
        nodes = self._by_service_host.get(server.service_host, ())
        return next(filter(server.is_on, nodes), None)

    def first_named(self, names: Iterable[str | None]) -> Host | None:
        """Return the first host under audit with one of these hostnames."""
        places = [self._places[name] for name in names if name in self._places]
        return self.ledger.hosts[min(places)] if places else None

    def first_host(self, root_uuids: Iterable[str]) -> Host | None:
        hosts = self.hosts
        return next((hosts[u] for u in root_uuids if u in hosts), None)

    def unknowns(self) -> Iterator[Finding]:
        """Yield a finding for each tree and suspect that cannot be judged."""
        for root, failure in self.unread.items():
            host = self.hosts.get(root)
            yield on(host, unknown(failure.reason, None if host else root))
        for uuid, consumer in self.suspects.items():
            if isinstance(consumer, Unknown):
                host = self.first_host(self.ledger.roots_held.get(uuid, ()))
                yield on(host, unknown(consumer.reason, uuid))


def on(host: Host | None, finding: Finding) -> Finding:
    return dataclasses.replace(finding, host=host)


def or_passed(findings: Iterable[Finding | None], text: str) -> list[Finding]:
    """Return the findings that there are, or else one pass."""
    return [finding for finding in findings if finding] or [passed(text)]
