"""Where commands get their facts, without knowing if they are live."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import msgspec

from osc_virtcheck import wording
from osc_virtcheck.model import selection
from osc_virtcheck.model.base import (
    NOT_ASKED,
    CannotAnswer,
    Fact,
    Failure,
    Gap,
    Unknown,
    known,
    require,
)
from osc_virtcheck.model.flavors import Flavor, Image
from osc_virtcheck.model.nodes import Aggregate, Host, Service, down_cell
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.providers import (
    Detail,
    Provider,
    SharingProvider,
    Tree,
    Vocabulary,
)
from osc_virtcheck.model.reader import NO_PROVIDER, Cloud, Reader
from osc_virtcheck.model.selection import ALL_HOSTS, HostSelector
from osc_virtcheck.model.servers import DiskFormat, Server, ServerGroup

_T = TypeVar('_T')


class Source:
    """Selects facts from a reader, and keeps a list of what was missing.

    Every failure that is handed out lands in ``gaps`` too, so that no
    command can print part of an answer and forget to say so.
    """

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.gaps: list[Gap] = []
        # Failures that are told, but leave the answer complete.
        self.expected_gaps: list[Gap] = []
        # How many records of hosts a list has lacked.
        self.unreadable_hosts = 0
        self._ids_to_probe: frozenset[str] | None = None

    def noted(self, fact: Fact[_T], subject: str) -> Fact[_T]:
        """Return a fact, after recording a gap if it is a failure."""
        if isinstance(fact, Failure):
            self.gaps.append(Gap(subject, fact.reason))
        return fact

    def cloud(self) -> Cloud:
        return self.reader.cloud()

    def hosts(
        self, selector: HostSelector = ALL_HOSTS, ahead: Detail | None = None
    ) -> tuple[Host, ...]:
        """Return the selected hosts.

        ``ahead`` is what will be asked of their providers. It changes no
        answer, but lets a cloud read those while it waits for the hosts.
        """
        # A mistyped name should fail before the long read of the hosts.
        members = self._members(selector)
        found = self.reader.hosts(
            selector.names, ahead if selector.is_everything else None
        )
        listing = require(found, 'the hypervisors')
        hosts: Iterable[Host] = listing.items
        if selector.names:
            hosts = [
                host
                for name in selector.names
                for host in self._named_hosts(
                    listing.items, name, listing.gaps
                )
            ]
        else:
            self.gaps += listing.gaps
            self.unreadable_hosts = len(set(listing.gaps))
        return selection.sorted_hosts(
            host
            for host in hosts
            if all(host.service_host in group for group in members)
        )

    @staticmethod
    def _named_hosts(
        hosts: Sequence[Host], name: str, gaps: Iterable[Gap]
    ) -> list[Host]:
        if not selection.match_hosts(hosts, name)[1]:
            for gap in gaps:
                if name.lower() in gap.subject.lower():
                    raise CannotAnswer(f'{gap.subject}: {gap.reason}')
        return selection.find_hosts(hosts, name)

    def _members(self, selector: HostSelector) -> list[set[str]]:
        """Return the service hosts that each narrowing option allows."""
        members = []
        if selector.aggregates:
            chosen = self.named_aggregates(selector.aggregates)
            members.append({h for a in chosen for h in a.service_hosts})
        if selector.zones:
            members.append(self._zone_members(selector.zones))
        return members

    def _zone_members(self, wanted: Sequence[str]) -> set[str]:
        services = require(self.services(), 'the availability zones')
        zones = {service.zone for service in services}
        if not zones.issuperset(wanted):
            # A zone with no host yet shows only in its aggregate.
            zones |= {a.zone for a in known(self.reader.aggregates()) or ()}
        for zone in wanted:
            if zone not in zones:
                names = wording.some(sorted(filter(None, zones)), most=10)
                raise CannotAnswer(
                    f"No availability zone is named '{zone}'; the zones are "
                    f'{names or "none"}'
                )
        return {service.host for service in services if service.zone in wanted}

    def services(self) -> Fact[tuple[Service, ...]]:
        """Return the compute services. A down cell hides their zones."""
        services = self.reader.services()
        return down_cell(known(services) or ()) or services

    def aggregates(self) -> Fact[tuple[Aggregate, ...]]:
        return self.noted(self.reader.aggregates(), 'Aggregates')

    def named_aggregates(self, names: Iterable[str]) -> list[Aggregate]:
        aggregates = require(self.reader.aggregates(), 'the aggregates')
        return selection.find_aggregates(aggregates, names)

    def aggregate_members(self, aggregate: Aggregate) -> Fact[frozenset[str]]:
        members = self.reader.aggregate_members(aggregate.uuid)
        return self.noted(members, f'Aggregate {aggregate.name}')

    def zones(self) -> Fact[Mapping[str, str]]:
        """Return the availability zone of each service host."""
        services = self.noted(self.services(), 'Availability zones')
        if isinstance(services, Unknown):
            return services
        return {s.host: s.zone for s in services if s.zone is not None}

    def traits(self, hosts: Sequence[Host]) -> dict[str, Fact[frozenset[str]]]:
        """Return the traits of each host's root provider, by host ID."""
        traits = self.reader.root_traits([host.id for host in hosts])
        return {
            host.id: self.noted(traits[host.id], host.hypervisor_hostname)
            for host in hosts
        }

    def trees(
        self, hosts: Sequence[Host], detail: Detail
    ) -> dict[str, Fact[Tree]]:
        """Return each host's providers by host ID: all of them, or none."""
        names = {host.id: host.hypervisor_hostname for host in hosts}
        return self.trees_by_root(names, detail)

    def trees_by_root(
        self, names: Mapping[str, str], detail: Detail
    ) -> dict[str, Fact[Tree]]:
        """Like ``trees``, given what to call each root, by its UUID."""
        providers = self.reader.providers(list(names), detail)
        by_root = collections.defaultdict(list)
        for provider in known(providers) or ():
            by_root[provider.root_uuid].append(provider)
        return {
            uuid: self.noted(
                providers
                if isinstance(providers, Unknown)
                else _tree(by_root[uuid], detail),
                name,
            )
            for uuid, name in names.items()
        }

    def root_providers(self) -> Fact[tuple[Provider, ...]]:
        providers = self.reader.listed_providers()
        if isinstance(providers, Unknown):
            return self.noted(providers, 'Resource providers')
        return tuple(provider for provider in providers if provider.is_root)

    def sharing_providers(self) -> Fact[tuple[SharingProvider, ...]]:
        return self.noted(self.reader.sharing_providers(), 'Sharing providers')

    def vocabulary(self) -> Fact[Vocabulary]:
        vocabulary = self.reader.vocabulary()
        if not isinstance(vocabulary, Unknown):
            self.noted(vocabulary.resource_classes, 'Class names')
        return self.noted(vocabulary, 'Trait and class names')

    def flavors(self, names: Sequence[str] = ()) -> list[Flavor]:
        """Return the flavors with these names or IDs; with none, all."""
        listing = require(self.reader.flavors(), 'the flavors')
        if not names:
            self.gaps += listing.gaps
            return sorted(
                listing.items, key=lambda f: (selection.natural(f.name), f.id)
            )
        for gap in listing.gaps:
            if gap.subject in names:
                raise CannotAnswer(f'{gap.subject}: {gap.reason}')
        advice = "'openstack flavor list --all' shows them all"
        found = (
            selection.find(listing.items, name, 'flavor', advice)
            for name in names
        )
        return list({flavor.id: flavor for flavor in found}.values())

    def image(self, name: str) -> Image:
        images = require(self.reader.images(name), 'the images')
        # An image is often hidden because a newer one has taken its name.
        meant = (i for i in images if not i.is_hidden or i.id == name.lower())
        advice = "'openstack image list' shows them all"
        return selection.find(meant, name, 'image', advice)

    def server_groups(self) -> Fact[tuple[ServerGroup, ...]]:
        return self.noted(self.reader.server_groups(), 'Server groups')

    def with_boot_images(self, servers: Sequence[Server]) -> list[Server]:
        images = self.reader.boot_images(servers)
        return [
            msgspec.structs.replace(s, boot_image=self.noted(image, s.label))
            for s, image in zip(servers, images, strict=True)
        ]

    def with_boot_details(self, servers: Sequence[Server]) -> list[Server]:
        details = self.reader.boot_details(servers)
        return [
            msgspec.structs.replace(s, boot_details=self.noted(each, s.label))
            for s, each in zip(servers, details, strict=True)
        ]

    def with_consoles(self, servers: Sequence[Server]) -> list[Server]:
        hints = self.reader.consoles(servers)
        return [
            msgspec.structs.replace(s, console=self.noted(hint, s.label))
            for s, hint in zip(servers, hints, strict=True)
        ]

    def disk_formats(
        self, image_ids: Sequence[str]
    ) -> dict[str, Fact[DiskFormat]]:
        formats = self.reader.disk_formats(image_ids)
        return {
            image_id: self.noted(found, f'Image {image_id}')
            for image_id, found in zip(image_ids, formats, strict=True)
        }

    def probe_only(self, hosts: Iterable[Host]) -> None:
        """From now on, leave every other host alone."""
        self._ids_to_probe = frozenset(host.id for host in hosts)

    def probes(self, hosts: Sequence[Host]) -> Mapping[str, Fact[Probe]]:
        """Return each host's probe by host ID; not collected without one."""
        ids = self._ids_to_probe
        probes: dict[str, Fact[Probe]] = {h.id: NOT_ASKED for h in hosts}
        probes.update(
            self.reader.probes(
                [h for h in hosts if ids is None or h.id in ids]
            )
        )
        for host in hosts:
            self.note_probed(host, probes[host.id])
        return probes

    def note_probed(self, host: Host, *parts: object) -> None:
        """Record those parts of a probe that are failures.

        It is no news that a host which Nova reports down does not answer.
        """
        for part in parts:
            if not isinstance(part, Failure):
                continue
            name = host.hypervisor_hostname
            if host.is_up:
                self.gaps.append(Gap(name, part.reason))
            else:
                reason = f'Nova reports it down, and {part.reason}'
                self.expected_gaps.append(Gap(name, reason))


def _tree(providers: Sequence[Provider], detail: Detail) -> Fact[Tree]:
    if not any(provider.is_root for provider in providers):
        return NO_PROVIDER
    for provider in providers:
        if failure := provider.failure(detail):
            return failure
    return tuple(sorted(providers, key=lambda p: (not p.is_root, p.name)))
