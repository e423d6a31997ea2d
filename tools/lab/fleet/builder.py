"""Decide what each node is and runs.

Every choice and UUID comes from one generator, so adding or reordering a
draw changes the fleet that a seed gives.
"""

import collections
import dataclasses
import json
import random
import uuid

from fleet import catalog, groups
from fleet.catalog import Fault, Flavor, TightZone
from fleet.groups import Guest
from fleet.nova import Node, Nova
from fleet.placement import Allocation, Inventory, Placement
from fleet.rows import HOST_PREFIX, UUID_PREFIX, Rows, Templates

IRONIC_HOST = f'{HOST_PREFIX}ironic'
RESERVED_MEMORY_MIB = 16384
GPUS_PER_HOST = 2


@dataclasses.dataclass
class Host:
    """A libvirt host while it is being filled."""

    index: int
    node: Node
    provider_id: int
    kind: str
    fault: Fault | None
    cpus: int
    inventories: dict[str, Inventory]
    guests: int = 0
    used: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter
    )

    @property
    def cpu_class(self) -> str:
        return 'PCPU' if self.kind == 'pinned' else 'VCPU'

    def needs(self, flavor: Flavor) -> dict[str, int]:
        return {
            self.cpu_class: flavor.vcpus,
            'MEMORY_MB': flavor.memory_mib,
            'DISK_GB': flavor.disk_gib,
        }

    def free(self, resource_class: str) -> int:
        capacity = self.inventories[resource_class].capacity
        return capacity - self.used[resource_class]

    def fits(self, flavor: Flavor) -> bool:
        needs = self.needs(flavor)
        return all(needs[name] <= self.free(name) for name in needs)

    def allocations(self, flavor: Flavor) -> list[Allocation]:
        allocations = [
            Allocation(self.provider_id, name, amount)
            for name, amount in self.needs(flavor).items()
        ]
        if flavor is catalog.GPU:
            # The first card's provider is numbered right after its host's.
            allocations.append(Allocation(self.provider_id + 1, 'VGPU', 1))
        return allocations

    def disk_available_least_gib(self) -> int:
        if pool := catalog.pool_of(self.index, self.node.zone):
            # Hosts sample their shared pool at different moments.
            return pool.available_gib + self.index % 4
        return self.free('DISK_GB')


class Builder:
    def __init__(
        self, rows: Rows, templates: Templates, rng: random.Random
    ) -> None:
        self._nova = Nova(rows, templates)
        self._placement = Placement(rows, templates)
        self._rng = rng
        self._kvm_traits = tuple(
            name for name in templates.node_traits if name != catalog.TCG_TRAIT
        )
        # By name: the aggregate's ID in Nova and in Placement.
        self._aggregates: dict[str, tuple[int, int]] = {}
        self._planted: dict[str, list[str]] = {f.value: [] for f in Fault}
        self._hosts: list[Host] = []
        self._guests: list[Guest] = []

    def build(self, count: int) -> dict[str, list[str]]:
        """Add the rows of a fleet; return the lists of fleet.json."""
        tight_zones = catalog.tight_zones(count)
        tight = {index for zone in tight_zones for index in zone.indexes}
        for flavor in catalog.FLAVORS:
            self._nova.add_flavor(flavor, self._uuid())
        for name in catalog.ZONES:
            self._add_zone(name)
        for name in ('pinned', 'gpu'):
            self._add_aggregate(name)
        ironic_service_id = self._nova.add_service(IRONIC_HOST, self._uuid())
        self._nova.map_host(IRONIC_HOST)
        for index in range(1, count + 1):
            if index in tight:
                continue
            node_uuid = self._uuid()
            (kind,) = self._rng.choices(
                ('general', 'pinned', 'gpu', 'ironic'), (80, 10, 5, 5)
            )
            if kind == 'ironic':
                self._add_ironic_node(node_uuid, ironic_service_id)
            else:
                host = self._draw_host(index, node_uuid, kind)
                self._add_guests(host)
                self._add_host(host)
        self._add_orphan_provider()
        self._add_tight_zones(tight_zones)
        for pool in catalog.POOLS:
            self._add_aggregate(pool.aggregate)
        for host in self._hosts:
            self._join_aggregates(host)
        self._add_servers()
        names = [zone.name for zone in tight_zones]
        return {**self._planted, 'tight_zones': names}

    def _uuid(self) -> str:
        drawn = uuid.UUID(int=self._rng.getrandbits(128), version=4)
        return UUID_PREFIX + str(drawn)[len(UUID_PREFIX) :]

    def _add_aggregate(self, name: str) -> None:
        aggregate_uuid = self._uuid()
        nova_id = self._nova.add_aggregate(name, aggregate_uuid)
        placement_id = self._placement.add_aggregate(aggregate_uuid)
        self._aggregates[name] = nova_id, placement_id

    def _add_zone(self, name: str) -> None:
        self._add_aggregate(name)
        nova_id, _ = self._aggregates[name]
        self._nova.set_zone(nova_id, name)

    def _boot(
        self, flavor: Flavor, node: Node, allocations: list[Allocation]
    ) -> None:
        server_uuid = self._uuid()
        number = self._placement.add_consumer(server_uuid, allocations)
        name = f'vm-{number:06d}'
        self._guests.append(Guest(name, server_uuid, flavor, node))

    def _boot_on(self, host: Host, flavor: Flavor) -> None:
        self._boot(flavor, host.node, host.allocations(flavor))
        host.used.update(host.needs(flavor))
        host.guests += 1

    def _add_servers(self) -> None:
        virtual = [g for g in self._guests if g.node.host != IRONIC_HOST]
        group_of = {}
        drawn = groups.draw(virtual, self._rng)
        for number, (policy, members) in enumerate(drawn, 1):
            uuids = [member.uuid for member in members]
            group = self._nova.add_group(
                f'group-{number:05d}', self._uuid(), policy, uuids
            )
            group_of.update(dict.fromkeys(uuids, group))
        for guest in self._guests:
            self._nova.add_server(*guest, group_of.get(guest.uuid))

    def _add_tight_zones(self, zones: list[TightZone]) -> None:
        for flavor in catalog.ODD_FLAVORS if zones else ():
            self._nova.add_flavor(flavor, self._uuid())
        for zone in zones:
            self._add_zone(zone.name)
            # The hosts of a zone are alike.
            cpus = self._rng.choice((96, 128))
            memory = self._rng.choice((515794, 773612))
            disk = self._rng.choice(catalog.LOCAL_DISKS_GIB[1:])
            for index in zone.indexes:
                host = Host(
                    index=index,
                    node=self._node(index, self._uuid(), zone.name),
                    provider_id=self._placement.next_provider_id(),
                    kind='general',
                    fault=None,
                    cpus=cpus,
                    inventories={
                        'VCPU': Inventory(cpus, allocation_ratio=3.0),
                        'MEMORY_MB': Inventory(memory, RESERVED_MEMORY_MIB),
                        'DISK_GB': Inventory(disk, reserved=10),
                    },
                )
                self._fill(host, zone.memory_share)
                self._add_host(host)

    def _fill(self, host: Host, memory_share: float) -> None:
        """Boot large guests up to the share, and small ones in the rest."""
        limit = host.inventories['MEMORY_MB'].capacity * memory_share
        large = (catalog.LARGE, catalog.HUGE, *catalog.ODD_FLAVORS)
        for flavors in (large, (catalog.SMALL,)):
            while fitting := [
                flavor
                for flavor in flavors
                if host.fits(flavor)
                and host.used['MEMORY_MB'] + flavor.memory_mib <= limit
            ]:
                self._boot_on(host, self._rng.choice(fitting))

    def _add_ironic_node(self, node_uuid: str, service_id: int) -> None:
        state = self._rng.choice(('free', 'used', 'used', 'maintenance'))
        inventory = Inventory(total=1, reserved=int(state != 'free'))
        provider_id = self._placement.add_provider(
            name=node_uuid,
            uuid=node_uuid,
            inventories={'CUSTOM_BAREMETAL': inventory},
            traits=['COMPUTE_NODE'],
        )
        node = Node(
            id=self._nova.next_node_id(),
            uuid=node_uuid,
            host=IRONIC_HOST,
            hypervisor_hostname=node_uuid,
            zone='nova',
        )
        self._nova.add_node(
            node,
            service_id=service_id,
            hypervisor_type='ironic',
            hypervisor_version=1,
            cpu_info='',
            vcpus=0,
            memory_mb=0,
            local_gb=0,
            vcpus_used=0,
            memory_mb_used=0,
            local_gb_used=0,
            running_vms=int(state == 'used'),
        )
        if state == 'used':
            allocation = Allocation(provider_id, 'CUSTOM_BAREMETAL', 1)
            self._boot(catalog.BAREMETAL, node, [allocation])

    def _node(self, index: int, node_uuid: str, zone: str) -> Node:
        return Node(
            id=self._nova.next_node_id(),
            uuid=node_uuid,
            host=f'{HOST_PREFIX}{index}',
            hypervisor_hostname=f'{HOST_PREFIX}{index}.lab.test',
            zone=zone,
        )

    def _draw_host(self, index: int, node_uuid: str, kind: str) -> Host:
        zone = catalog.ZONES[index % len(catalog.ZONES)]
        if fault := catalog.fault_of(index):
            kind = 'general'
        cpus = self._rng.choice((64, 96, 128))
        return Host(
            index=index,
            node=self._node(index, node_uuid, zone),
            provider_id=self._placement.next_provider_id(),
            kind=kind,
            fault=fault,
            cpus=cpus,
            inventories=self._draw_inventories(index, kind, cpus, zone),
        )

    def _draw_inventories(
        self, index: int, kind: str, cpus: int, zone: str
    ) -> dict[str, Inventory]:
        choice = self._rng.choice
        if kind == 'pinned':
            cpu = {'PCPU': Inventory(cpus - 4)}
        else:
            cpu = {'VCPU': Inventory(cpus, choice((0, 4)), choice((2.0, 4.5)))}
        memory = Inventory(
            choice((515794, 773612)), RESERVED_MEMORY_MIB, choice((0.9, 1.0))
        )
        if pool := catalog.pool_of(index, zone):
            disk = Inventory(pool.total_gib)
        else:
            sizes = catalog.LOCAL_DISKS_GIB
            disk = Inventory(sizes[index % len(sizes)], reserved=10)
        return {**cpu, 'MEMORY_MB': memory, 'DISK_GB': disk}

    def _add_host(self, host: Host) -> None:
        self._hosts.append(host)
        if host.fault:
            hostname = host.node.hypervisor_hostname
            self._planted[host.fault.value].append(hostname)
            self._plant_capacity_fault(host)
        self._add_providers(host)
        self._add_compute_node(host)

    def _join_aggregates(self, host: Host) -> None:
        names = [host.node.zone, host.kind]
        if pool := catalog.pool_of(host.index, host.node.zone):
            names.append(pool.aggregate)
        for name in names:
            if name in self._aggregates:
                nova_id, placement_id = self._aggregates[name]
                self._nova.join_aggregate(host.node.host, nova_id)
                self._placement.join_aggregate(host.provider_id, placement_id)

    def _add_guests(self, host: Host) -> None:
        has_service = host.fault is not Fault.NODE_WITHOUT_SERVICE
        for turn in range(self._rng.randint(2, 24)):
            flavor = self._draw_flavor(host.kind, turn)
            if has_service and host.fits(flavor):
                self._boot_on(host, flavor)

    def _draw_flavor(self, kind: str, turn: int) -> Flavor:
        if kind == 'pinned':
            return catalog.PINNED
        (general,) = self._rng.choices(
            (catalog.SMALL, catalog.LARGE, catalog.HUGE), (5, 4, 1)
        )
        return catalog.GPU if kind == 'gpu' and turn < 2 else general

    def _plant_capacity_fault(self, host: Host) -> None:
        if host.fault is Fault.MEMORY_FULL:
            total = host.inventories['MEMORY_MB'].total
            unused = total - host.used['MEMORY_MB']
            host.inventories['MEMORY_MB'] = Inventory(total, reserved=unused)
        elif host.fault is Fault.OVER_CAPACITY:
            host.inventories['VCPU'] = Inventory(host.cpus, host.cpus - 2)
        elif host.fault is Fault.LEAKED_ALLOCATION:
            allocations = host.allocations(catalog.SMALL)
            self._placement.add_consumer(self._uuid(), allocations)

    def _add_providers(self, host: Host) -> None:
        name = host.node.hypervisor_hostname
        traits = list(self._kvm_traits)
        if host.fault is Fault.TCG:
            traits.append(catalog.TCG_TRAIT)
        elif host.fault is Fault.DISABLED:
            traits.append('COMPUTE_STATUS_DISABLED')
        self._placement.add_provider(
            name, host.node.uuid, host.inventories, traits
        )
        if host.kind == 'gpu':
            for card in range(GPUS_PER_HOST):
                self._placement.add_provider(
                    f'{name}_pci_0000_8{card}_00_0',
                    self._uuid(),
                    {'VGPU': Inventory(4)},
                    parent_id=host.provider_id,
                )

    def _add_compute_node(self, host: Host) -> None:
        cpu_info = self._draw_cpu_info(host)
        service_id = self._add_service(host)
        self._nova.map_host(host.node.host)
        self._nova.add_node(
            host.node,
            service_id=service_id,
            host_ip=f'127.1.{host.index // 250}.{host.index % 250 + 1}',
            cpu_info=json.dumps(cpu_info),
            vcpus=0 if host.kind == 'pinned' else host.cpus,
            vcpus_used=host.used[host.cpu_class],
            memory_mb=host.inventories['MEMORY_MB'].total,
            memory_mb_used=host.used['MEMORY_MB'] + RESERVED_MEMORY_MIB,
            local_gb=host.inventories['DISK_GB'].total,
            local_gb_used=host.used['DISK_GB'],
            running_vms=host.guests,
            # Without an uptime here, the API would ask the host for it.
            stats=json.dumps(
                {
                    'num_instances': str(host.guests),
                    'uptime': ' up 41 days, 3:07',
                }
            ),
            disk_available_least=host.disk_available_least_gib(),
        )

    def _draw_cpu_info(self, host: Host) -> dict[str, object]:
        if host.node.zone == catalog.AMD_ZONE:
            cpu = catalog.AMD_CPU
        else:
            cpu = self._rng.choice(catalog.INTEL_CPUS)
        cores = host.cpus // 4
        return {
            'arch': 'x86_64',
            'vendor': cpu.vendor,
            'model': cpu.model,
            'features': f'{catalog.BASE_FEATURES} {cpu.features}'.split(),
            'topology': dict(cells=2, sockets=1, cores=cores, threads=2),
        }

    def _add_service(self, host: Host) -> int | None:
        if host.fault is Fault.NODE_WITHOUT_SERVICE:
            return None
        disabled = host.fault is Fault.DISABLED
        return self._nova.add_service(
            host.node.host,
            self._uuid(),
            forced_down=host.fault is Fault.DOWN,
            disabled=disabled,
            disabled_reason='maintenance' if disabled else None,
        )

    def _add_orphan_provider(self) -> None:
        name = 'retired.lab.test'
        inventories = {
            'VCPU': Inventory(64, allocation_ratio=4.0),
            'MEMORY_MB': Inventory(515794, reserved=512),
        }
        self._placement.add_provider(
            name, self._uuid(), inventories, self._kvm_traits
        )
        self._planted[Fault.ORPHAN_PROVIDER.value].append(name)
