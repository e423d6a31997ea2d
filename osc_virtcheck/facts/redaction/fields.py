"""What becomes of each field of the model that can hold text.

A field that is not here is never copied. Numbers and times need no rule.
"""

import functools
from collections.abc import Callable

from osc_virtcheck.facts.redaction import public, texts
from osc_virtcheck.facts.redaction.placement import PlacementNames
from osc_virtcheck.facts.redaction.properties import Properties
from osc_virtcheck.facts.redaction.records import (
    Entries,
    Inherited,
    Pairs,
    Rule,
    Rules,
    Text,
)
from osc_virtcheck.facts.redaction.stand_ins import StandIns
from osc_virtcheck.model import (
    allocations,
    base,
    deployment,
    flavors,
    libvirt,
    machine,
    nodes,
    pci,
    probe,
    providers,
    servers,
)
from osc_virtcheck.model.scheduler_config import NOVA_FILTERS, SchedulerConfig
from osc_virtcheck.model.snapshot import Cloud, Snapshot


def rules(snapshot: Snapshot, new: StandIns) -> Rules:
    names = PlacementNames(snapshot, new)
    properties = Properties(snapshot, new, names)
    return {
        **_of_snapshot(new),
        **_of_nodes(new, properties),
        **_of_servers(new, properties),
        **_of_placement(new, names),
        **_of_scheduler(new, names, properties),
        **_of_machine(new),
        **_of_deployment(new),
        **_of_libvirt(new),
    }


def keep(text: str) -> str:
    """The rule for a word of Nova, libvirt or the kernel."""
    return text


def _kept(names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), keep)


def _unless(is_public: Callable[[str], object], rule: Text) -> Text:
    return lambda text: text if is_public(text) else rule(text)


def _of_snapshot(new: StandIns) -> Rules:
    reason = {'reason': functools.partial(texts.reason, new)}
    return {
        Snapshot: {
            # The rule of a list is for the subjects of its read errors.
            'nodes': new.host,
            'servers': _unless('Servers'.__eq__, new.of('server')),
            'flavors': new.of('flavor'),
            'read_errors': new.of('subject'),
            'probes': Entries(new.node_id),
            'disk_formats': Entries(new.id),
            'volumes': Entries(new.id),
            'consumers': Entries(new.id),
            'pairings': Entries(new.id),
            'aggregate_members': Entries(new.id, new.id),
            'quotas': Entries(new.id),
            'flavor_access': Entries(new.id, new.id),
            'server_ids': Entries(new.node_id, new.id),
        },
        Cloud: {
            'project_id': new.id,
            'name': new.of('cloud'),
            'region': new.of('region'),
        },
        base.Listing: {'errors': Inherited()},
        base.ReadError: {'subject': Inherited(), **reason},
        base.Failure: reason,
        base.NotCollected: reason,
        libvirt.LibvirtDown: reason,
    }


def _of_nodes(new: StandIns, properties: Properties) -> Rules:
    return {
        nodes.ComputeNode: {
            'id': new.node_id,
            'hypervisor_hostname': new.host,
            'service_host': new.host,
            'host_ip': new.of('address'),
            'disabled_reason': new.of('reason'),
            **_kept('state status hypervisor_type'),
        },
        nodes.Cpu: _kept('architecture vendor model features'),
        nodes.Service: {'host': new.host, 'zone': new.of('zone')},
        nodes.Aggregate: {
            'uuid': new.id,
            'name': new.of('aggregate'),
            'service_hosts': new.host,
            'metadata': Pairs(properties.of_aggregate),
        },
    }


def _of_servers(new: StandIns, properties: Properties) -> Rules:
    flavor: dict[str, Rule] = {
        'name': new.of('flavor'),
        'extra_specs': Pairs(properties.of_flavor),
    }
    hint = _unless(public.HINTS.__contains__, new.of('hint'))
    return {
        servers.Server: {
            'id': new.id,
            'project_id': new.id,
            'name': new.of('server'),
            'zone': new.of('zone'),
            'pinned_zone': new.of('zone'),
            'image_id': new.id,
            'volume_ids': new.id,
            'service_host': new.host,
            'hypervisor_hostname': new.host,
            'domain_name': new.of('domain'),
            'root_device': _unless(public.DEVICE.fullmatch, new.of('device')),
            'share_ids': new.id,
            'fault': functools.partial(texts.fault, new),
            'hints': Entries(hint, new.id),
            **_kept('status task_state'),
        },
        servers.ServerFlavor: flavor,
        flavors.Flavor: {'id': new.id, **flavor},
        flavors.Image: {'id': new.id, 'name': new.of('image'), 'status': keep},
        servers.BootImage: {
            'properties': Pairs(properties.of_image),
            **_kept('origin disk_format'),
        },
        servers.DiskFormat: _kept('name'),
        servers.Volume: {'zone': new.of('zone')},
        servers.Segment: {
            'id': new.id,
            'service_hosts': new.host,
            'server_ids': new.id,
        },
        servers.ConsoleHint: _kept('platform'),
        servers.Project: {'id': new.id, 'name': new.of('project')},
        flavors.Quota: _kept('name'),
        servers.ServerGroup: {
            'id': new.id,
            'name': new.of('group'),
            'policy': keep,
            'member_ids': new.id,
        },
        servers.ServerIndex: {
            'by_project': Entries(new.id, new.id),
            'idle': new.id,
        },
        allocations.Migration: {
            'uuid': new.id,
            'server_id': new.id,
            'source': new.host,
            'target': new.host,
            **_kept('kind status'),
        },
    }


def _of_placement(new: StandIns, names: PlacementNames) -> Rules:
    amounts = Entries(names.name)
    return {
        providers.Provider: {
            'uuid': new.id,
            'name': names.provider,
            'root_uuid': new.id,
            'parent_uuid': new.id,
            'traits': names.name,
        },
        providers.SharingProvider: {'served_root_uuids': new.id},
        providers.Inventory: {'resource_class': names.name},
        providers.Usage: {'resource_class': names.name},
        providers.Allocation: {'consumer_uuid': new.id, 'amounts': amounts},
        providers.Vocabulary: {
            'traits': names.name,
            'resource_classes': names.name,
        },
        allocations.ProviderAllocation: {
            'provider_uuid': new.id,
            'root_uuid': new.id,
            'root_name': names.provider,
            'amounts': amounts,
        },
        allocations.Consumer: {
            'uuid': new.id,
            'kind': _unless(
                public.CONSUMER_TYPES.__contains__, new.of('type')
            ),
            'project_id': new.id,
        },
        allocations.Pairing: _kept('node'),
    }


def _of_scheduler(
    new: StandIns, names: PlacementNames, properties: Properties
) -> Rules:
    isolation = 'aggregate_image_properties_isolation'
    return {
        SchedulerConfig: {
            **dict.fromkeys(
                ('enabled_filters', 'available_filters'),
                _unless(NOVA_FILTERS.__contains__, new.of('filter')),
            ),
            **_kept('old_names unified_limits_resource_list'),
            **_kept('unified_limits_resource_strategy'),
            'isolated_hosts': new.host,
            'isolated_images': new.id,
            f'{isolation}_namespace': properties.namespace,
            f'{isolation}_separator': properties.namespace,
            'image_properties_default_architecture': lambda text: (
                properties.of_image('hw_architecture', text)[1]
            ),
            'default_schedule_zone': new.of('zone'),
        },
        pci.PciAlias: {
            'name': new.of('alias'),
            'resource_class': names.name,
            'traits': names.traits,
            **_kept('vendor_id product_id device_type'),
            **_kept('numa_policy capability_type'),
        },
    }


def _of_machine(new: StandIns) -> Rules:
    return {
        probe.Probe: _kept('transport proof'),
        machine.Machine: {
            'hostname': new.host,
            'kernel_version': texts.kernel_version,
            **_kept('architecture modules kernel_messages'),
        },
        machine.Processor: _kept('vendor model flags platform'),
        machine.Nesting: _kept('module'),
        machine.Iommu: _kept('acpi_tables'),
        machine.Validation: {
            'hint': new.of('advice'),
            **_kept('subject result'),
        },
        pci.PciDevice: {
            # The name of an interface can hold its MAC address.
            'names': new.of('device'),
            **_kept('address parent vendor_id product_id device_type'),
        },
    }


def _of_deployment(new: StandIns) -> Rules:
    path = _unless(public.PATH.fullmatch, new.of('/path'))
    choice = _unless(
        lambda text: text.lower() in public.OPTION_VALUES, new.of('option')
    )
    return {
        deployment.Deployment: {
            'layout': keep,
            'compute_id': new.id,
            'ceph_fsid': new.id,
        },
        deployment.Mount: {'type': keep, 'source': new.of('export')},
        deployment.Runner: {
            'manager': keep,
            'name': _unless(public.RUNNER.fullmatch, new.of('runner')),
            'namespace': new.of('namespace'),
            'node': new.host,
            'context': new.of('context'),
        },
        deployment.NovaConfig: {
            'compute_driver': functools.partial(texts.driver, new),
            'virt_type': choice,
            'cpu_mode': choice,
            'images_type': choice,
            'images_rbd_pool': new.of('pool'),
            **_kept('cpu_models cpu_model_extra_flags'),
        },
        deployment.Setting: {'value': Inherited(), **_kept('section name')},
        deployment.ConfigFile: {'path': path, 'source_path': path},
        deployment.Origin: {'path': path, 'variable': keep},
        deployment.LogMatch: _kept('signature last_seen'),
    }


def _of_libvirt(new: StandIns) -> Rules:
    return {
        libvirt.Libvirt: {
            'hostname': new.host,
            'domains': new.id,
            'model_features': Entries(keep, keep),
        },
        libvirt.Capabilities: {
            'architecture': keep,
            'domain_types': Entries(keep, keep),
        },
        libvirt.MachineTypes: {'by_architecture': Entries(keep, keep)},
        libvirt.Domain: {
            'uuid': new.id,
            'name': new.of('domain'),
            'device_names': new.of('device'),
            **_kept('type architecture machine_type'),
            **_kept('host_devices pci_addresses'),
        },
        libvirt.GuestCpu: _kept('mode model vendor added removed'),
        libvirt.CpuModel: _kept('name vendor canonical blockers features'),
        libvirt.CpuSupport: _kept('domain_type architecture host_features'),
    }
