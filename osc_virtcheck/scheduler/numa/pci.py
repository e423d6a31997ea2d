"""The PCI devices that a flavor's aliases ask for, and those that are free."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.model.pci import PciAlias, PciDevice
from osc_virtcheck.scheduler.request.settings import Refused, Settings, integer

KEY = 'pci_passthrough:alias'


@dataclasses.dataclass(frozen=True)
class Request:
    name: str
    count: int
    # A device has to match one of these.
    specs: tuple[PciAlias, ...]
    numa_policy: str

    def matches(self, device: PciDevice) -> bool:
        return any(
            (spec.vendor_id, spec.product_id)
            == (device.vendor_id, device.product_id)
            and spec.device_type in (None, device.device_type)
            and spec.live_migratable in (None, device.live_migratable)
            for spec in self.specs
        )

    def may_take(self, device: PciDevice) -> bool:
        """PF, vDPA and remote-managed devices need a request for that kind."""
        if device.device_type == 'type-PF':
            is_asked_for = self.specs[0].device_type == 'type-PF'
        else:
            is_asked_for = device.device_type != 'vdpa'
        return is_asked_for and not device.remote_managed

    def usable(self, devices: Iterable[PciDevice]) -> list[PciDevice]:
        return [d for d in devices if self.matches(d) and self.may_take(d)]


class Affinity(NamedTuple):
    """The host nodes of a guest, and all those in the same sockets."""

    nodes: Collection[int]
    socket_nodes: Collection[int]


class Miss(NamedTuple):
    request: Request
    # The free devices that it could take, on whichever NUMA node.
    usable: Sequence[PciDevice]


def requests(
    settings: Settings, aliases: Sequence[PciAlias]
) -> tuple[Request, ...] | None:
    """Return None if an alias selects by more than vendor and product ID."""
    _check(aliases)
    policy = settings.choice('hw:pci_numa_affinity_policy')
    found = []
    for item in settings.specs[KEY].split(','):
        name, _, number = map(str.strip, item.partition(':'))
        if (count := integer(number)) is None:
            raise Refused(f"{KEY} has '{item}', which is not name:count")
        specs = tuple(alias for alias in aliases if alias.name == name)
        if not specs:
            raise Refused(f"the PCI alias '{name}' is not in [pci] alias")
        found.append(
            Request(name, count, specs, policy or specs[0].numa_policy)
        )
    is_modelled = all(
        each.count > 0 and all(map(_selects_by_ids, each.specs))
        for each in found
    )
    return tuple(found) if is_modelled else None


def _selects_by_ids(alias: PciAlias) -> bool:
    return bool(alias.vendor_id and alias.product_id) and not (
        alias.resource_class or alias.traits or alias.capability_type
    )


def _check(aliases: Sequence[PciAlias]) -> None:
    """One bad alias makes Nova refuse every flavor that names any."""
    first: dict[str, PciAlias] = {}
    for alias in aliases:
        if (other := first.get(alias.name)) is None:
            first[alias.name] = alias
        elif not (
            alias.device_type
            and alias.device_type == other.device_type
            and alias.numa_policy == other.numa_policy
        ):
            raise Refused(
                f"the values of [pci] alias named '{alias.name}' have to "
                'state the same device_type and have the same numa_policy'
            )


def free(
    devices: Sequence[PciDevice], domains: Sequence[Domain]
) -> list[PciDevice]:
    addresses = {each for domain in domains for each in domain.pci_addresses}
    names = {each for domain in domains for each in domain.device_names}
    held = [d for d in devices if d.address in addresses or d.names & names]
    return _without(devices, held)


def orders(devices: Sequence[PciDevice]) -> list[Sequence[PciDevice]]:
    """Return the devices with each kind first, and with each kind last."""

    def kind(device: PciDevice) -> tuple[object, ...]:
        return device.numa_node, device.product_id, device.live_migratable

    kinds = list(dict.fromkeys(map(kind, devices)))
    if len(kinds) <= 1:
        return [devices]
    found: list[Sequence[PciDevice]] = []
    for start in range(len(kinds)):
        turned = kinds[start:] + kinds[:start]
        order = sorted(devices, key=lambda d: turned.index(kind(d)))
        found += [order, order[::-1]]
    return found


def claim(
    wanted: Sequence[Request],
    devices: Sequence[PciDevice],
    affinity: Affinity | None,
) -> list[PciDevice] | Miss:
    """Return the devices that are left after one server."""
    left = list(devices)
    for request in wanted:
        offered = [device for device in left if request.matches(device)]
        if affinity:
            offered = _near(offered, request, affinity)
        offered = [device for device in offered if request.may_take(device)]
        if len(offered) < request.count:
            return Miss(request, request.usable(left))
        left = _without(left, offered[: request.count])
    return left


def _near(
    devices: list[PciDevice], request: Request, affinity: Affinity
) -> list[PciDevice]:
    """Widen the choice as far as the policy allows, until it is enough."""
    policy = request.numa_policy
    local = [d for d in devices if d.numa_node in affinity.nodes]
    if policy == 'required' or len(local) >= request.count:
        return local
    if policy == 'socket':
        return [d for d in devices if d.numa_node in affinity.socket_nodes]
    near = {None, *affinity.nodes}
    close = [d for d in devices if d.numa_node in near]
    if policy == 'legacy' or len(close) >= request.count:
        return close
    return sorted(devices, key=lambda device: device.numa_node not in near)


def _without(
    devices: Sequence[PciDevice], taken: Sequence[PciDevice]
) -> list[PciDevice]:
    """A physical function and its virtual functions exclude each other."""
    addresses = {device.address for device in taken}
    gone = addresses | {device.parent for device in taken}
    return [
        device
        for device in devices
        if device.address not in gone and device.parent not in addresses
    ]
