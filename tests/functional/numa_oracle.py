"""Boots servers in turn with Nova's own code, in the lab's Python.

Reads a JSON list of cases on stdin. For each it boots the guests that are
there already, and then the flavor until the claim fails. It writes the XML
of those guests as Nova's driver makes it, and the count: null where the API
refuses the flavor. It also writes the columns that nova-compute would store
for the host.
"""

import json
import sys
import types
import uuid

import nova.conf
from nova import exception, objects

objects.register_all()

from nova.pci import request as pci_request  # noqa: E402 - needs the objects
from nova.pci import stats, whitelist  # noqa: E402 - as above
from nova.virt import hardware  # noqa: E402 - as above
from nova.virt.libvirt import config, driver  # noqa: E402 - as above

CONF = nova.conf.CONF


class Driver(driver.LibvirtDriver):
    """The libvirt driver, with a capabilities document for its libvirt."""

    def __init__(self, document):
        capabilities = config.LibvirtConfigCaps()
        capabilities.parse_str(document)
        cells = capabilities.host.topology.cells
        cpus = {cpu.id for cell in cells for cpu in cell.cpus}
        self._host = types.SimpleNamespace(
            get_capabilities=lambda: capabilities,
            get_online_cpus=lambda: cpus,
            has_min_version=lambda **_: True,
        )
        self._reserved_hugepages = hardware.numa_get_reserved_huge_pages()

    def domain(self, number, server, placed, devices):
        guest = config.LibvirtConfigGuest()
        guest.virt_type, guest.os_type = 'kvm', 'hvm'
        guest.name, guest.uuid = f'guest-{number}', str(uuid.UUID(int=number))
        guest.memory = server.flavor.memory_mb * 1024
        guest.vcpus = server.flavor.vcpus
        guest.metadata = [config.LibvirtConfigGuestMetaNovaInstance()]
        guest.metadata[0].package = 'nova'
        guest.cpu = config.LibvirtConfigGuestCPU()
        guest.cpuset, guest.cputune, guest.cpu.numa, guest.numatune = (
            self._get_guest_numa_config(placed, server.flavor, server.image)
        )
        guest.membacking = self._get_guest_memory_backing_config(
            placed, guest.numatune, server.flavor, server.image
        )
        for device in devices:
            guest.add_device(self._get_guest_pci_device(device))
        return guest.to_xml()


class Server:
    def __init__(self, case):
        self.flavor = objects.Flavor(**case['flavor'])
        self.image = objects.ImageMeta.from_dict(
            {'properties': dict(case['image'])}
        )
        self.topology = hardware.numa_get_constraints(self.flavor, self.image)
        self.requests = pci_request.get_pci_requests_from_flavor(
            self.flavor,
            hardware.get_pci_numa_policy_constraint(self.flavor, self.image),
        ).requests


class Host:
    def __init__(self, case):
        for group, options in case['options'].items():
            for name, value in options.items():
                section = None if group == 'DEFAULT' else group
                CONF.set_override(name, value, section)
        # Newer releases read the aliases only once.
        getattr(pci_request.get_alias_from_config, 'cache_clear', int)()
        self.driver = Driver(case['capabilities'])
        self.topology = self.driver._get_host_numa_topology()
        self.limits = objects.NUMATopologyLimits(**case['ratios'])
        self.pci = stats.PciDeviceStats(
            self.topology, dev_filter=whitelist.Whitelist(CONF.pci.device_spec)
        )
        devices = {
            fields['address']: objects.PciDevice.create(None, dict(fields))
            for fields in case['devices']
        }
        for device in devices.values():
            if parent := devices.get(device.parent_addr):
                device.parent_device = parent
                parent.child_devices.append(device)
            self.pci.add_device(device)

    def claim(self, server):
        """Return the server's NUMA nodes and devices, or None."""
        placed = None
        if server.topology:
            placed = hardware.numa_fit_instance_to_host(
                self.topology,
                server.topology.obj_clone(),
                provider_mapping=None,
                limits=self.limits,
                pci_requests=server.requests,
                pci_stats=self.pci,
            )
            if not placed:
                return None
        elif not self.pci.support_requests(server.requests, None):
            return None
        # A failure half way would leave these changed.
        topology = self.topology.obj_clone()
        pools = [
            pool | {'devices': list(pool['devices'])}
            for pool in self.pci.pools
        ]
        try:
            topology = hardware.numa_usage_from_instance_numa(topology, placed)
            devices = self.pci.consume_requests(
                server.requests, placed.cells if placed else None
            )
        except (
            exception.CPUPinningInvalid,
            exception.CPUPinningUnknown,
            exception.PciDeviceRequestFailed,
        ):
            self.pci.pools = pools
            return None
        self.topology = topology
        return placed, devices


def server_of(case):
    try:
        return Server(case)
    except (exception.NovaException, ValueError):
        return None


def answer(case):
    host = Host(case)
    columns = {
        'numa_topology': host.topology._to_json(),
        'pci_stats': json.dumps(
            host.pci.to_device_pools_obj().obj_to_primitive(), default=list
        ),
    }
    domains = []
    for guest in filter(None, map(server_of, case['guests'])):
        if claimed := host.claim(guest):
            number = len(domains) + 1
            domains.append(host.driver.domain(number, guest, *claimed))
    count = None
    if server := server_of(case['server']):
        count = 0
        while count < case['at_most'] and host.claim(server):
            count += 1
    return {'domains': domains, 'count': count, 'columns': columns}


def main():
    CONF([], default_config_files=[])
    nova.conf.neutron.register_dynamic_opts(CONF)
    json.dump(list(map(answer, json.load(sys.stdin))), sys.stdout)


if __name__ == '__main__':
    main()
