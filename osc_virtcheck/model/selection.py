"""Which hosts and servers a command line means.

These functions decide, for a live cloud and for a facts file alike. A
filter sent to an API only narrows what they are given.
"""

import enum
import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

from osc_virtcheck import wording
from osc_virtcheck.model.base import CannotAnswer, Record
from osc_virtcheck.model.flavors import Flavor, Image
from osc_virtcheck.model.nodes import Aggregate, Host
from osc_virtcheck.model.servers import Project, Server

_Named = TypeVar('_Named', Aggregate, Flavor, Image, Project, Server)

_UUID = re.compile(r'[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}', re.IGNORECASE)


class HostSelector(Record, frozen=True):
    """Values within a field add, and the fields intersect."""

    names: tuple[str, ...] = ()
    zones: tuple[str, ...] = ()
    aggregates: tuple[str, ...] = ()

    @property
    def is_everything(self) -> bool:
        return not (self.names or self.zones or self.aggregates)


ALL_HOSTS = HostSelector()


class ServerSelector(Record, frozen=True):
    """With nothing set, the servers of the project that logged in."""

    names: tuple[str, ...] = ()
    hosts: HostSelector = ALL_HOSTS
    project: str | None = None
    all_projects: bool = False


class Match(enum.IntEnum):
    """The ways in which a name can mean a host. The lowest one wins."""

    ID = enum.auto()
    HYPERVISOR_HOSTNAME = enum.auto()
    SERVICE_HOST = enum.auto()
    SHORT_NAME = enum.auto()


def is_uuid(text: str) -> bool:
    return _UUID.fullmatch(text) is not None


def natural(name: str) -> tuple[list[str], str]:
    """Return a sort key that puts node-2 before node-10."""
    parts = re.split(r'([0-9]+)', name.lower())
    parts[1::2] = [digits.zfill(20) for digits in parts[1::2]]
    return parts, name


def sorted_hosts(hosts: Iterable[Host]) -> tuple[Host, ...]:
    """Return hosts once each, in the order in which rows show them."""
    unique = {host.id: host for host in hosts}.values()
    return tuple(
        sorted(unique, key=lambda h: (natural(h.hypervisor_hostname), h.id))
    )


def sorted_servers(servers: Iterable[Server]) -> tuple[Server, ...]:
    """Return servers once each, in the order in which rows show them."""
    unique = {server.id: server for server in servers}.values()
    return tuple(sorted(unique, key=lambda s: (natural(s.label), s.id)))


def match_hosts(
    hosts: Sequence[Host], name: str
) -> tuple[Match | None, list[Host]]:
    """Return the best way in which a name matches, and the hosts it does."""
    wanted = name.lower()
    for match in Match:
        if found := [h for h in hosts if _name(h, match).lower() == wanted]:
            return match, found
    return None, []


def _name(host: Host, match: Match) -> str:
    if match is Match.ID:
        return host.id
    if match is Match.SERVICE_HOST:
        return host.service_host
    if match is Match.SHORT_NAME:
        return host.hypervisor_hostname.partition('.')[0]
    return host.hypervisor_hostname


def find_hosts(hosts: Sequence[Host], name: str) -> list[Host]:
    """Return the host with this name, or every node of this service host."""
    match, found = match_hosts(hosts, name)
    if match is None:
        raise CannotAnswer(
            f"No hypervisor has the ID, hostname or service host '{name}'; "
            "'openstack hypervisor accel list' shows them all"
        )
    if match is Match.SERVICE_HOST:
        return found
    return [only_host(found, name)]


def only_host(hosts: Sequence[Host], name: str) -> Host:
    """Return the single host that a name has to mean."""
    if len(hosts) == 1:
        return hosts[0]
    if not hosts:
        raise CannotAnswer(
            f"Hypervisor '{name}' is not in the selected zones and aggregates"
        )
    ordered = sorted_hosts(hosts)
    names = [host.hypervisor_hostname for host in ordered]
    if len(set(names)) < len(names):
        names = [host.id for host in ordered]
    raise CannotAnswer(
        f"More than one hypervisor matches '{name}': {wording.some(names)}; "
        'give one of these'
    )


def find(
    records: Iterable[_Named], name: str, noun: str, advice: str
) -> _Named:
    """Return the one record with this ID, or else with this name."""
    records = list(records)
    found = [record for record in records if name.lower() in _ids(record)]
    named = [record for record in records if record.name == name]
    # An aggregate's ID is a small number, which can also be a name.
    is_number = name.isdigit() and noun == 'aggregate'
    if named and (is_number or not found):
        found = named
    if not found:
        raise CannotAnswer(f"No {noun} has the name or ID '{name}'; {advice}")
    if len(found) > 1:
        ids = wording.some(sorted(str(record.id) for record in found))
        raise CannotAnswer(
            f"More than one {noun} is named '{name}': {ids}; give the ID"
        )
    return found[0]


def _ids(
    record: Aggregate | Flavor | Image | Project | Server,
) -> tuple[str, ...]:
    if isinstance(record, Aggregate):
        return str(record.id), record.uuid
    return (record.id.lower(),)


def find_aggregates(
    aggregates: Sequence[Aggregate], names: Iterable[str]
) -> list[Aggregate]:
    advice = "'openstack aggregate list' shows them all"
    return [find(aggregates, name, 'aggregate', advice) for name in names]
