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
        **_snapshot_rules(new),
        **_nodes_rules(new, properties),
        **_servers_rules(new, properties),
        **_placement_rules(new, names),
        **_scheduler_rules(new, names, properties),
        **_machine_rules(new),
        **_deployment_rules(new),
        **_libvirt_rules(new),
    }


def keep(text: str) -> str:
    """The rule for a word of Nova, libvirt or the kernel."""
    return text


def _kept(names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), keep)


def _unless(is_public: Callable[[str], object], rule: Text) -> Text:
    return lambda text: text if is_public(text) else rule(text)


def _snapshot_rules(new: StandIns) -> Rules:
    reason = {'reason': functools.partial(texts.reason, new)}
    return {
        Snapshot: {
            # The rule of a list is for the subjects of its read errors.
            'nodes': new.host,
            'servers': _unless('Servers'.__eq__, new.for_kind('server')),
            'flavors': new.for_kind('flavor'),
            'read_errors': new.for_kind('subject'),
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
            'name': new.for_kind('cloud'),
            'region': new.for_kind('region'),
        },
        base.Listing: {'errors': Inherited()},
        base.ReadError: {'subject': Inherited(), **reason},
        base.Failure: reason,
        base.NotCollected: reason,
        libvirt.LibvirtDown: reason,
    }


def _nodes_rules(new: StandIns, properties: Properties) -> Rules:
    return {
        nodes.ComputeNode: {
            'id': new.node_id,
            'hypervisor_hostname': new.host,
            'service_host': new.host,
            'host_ip': new.for_kind('address'),
            'disabled_reason': new.for_kind('reason'),
            **_kept('state status hypervisor_type'),
        },
        nodes.Cpu: _kept('architecture vendor model features'),
        nodes.Service: {'host': new.host, 'zone': new.for_kind('zone')},
        nodes.Aggregate: {
            'uuid': new.id,
            'name': new.for_kind('aggregate'),
            'service_hosts': new.host,
            'metadata': Pairs(properties.redact_aggregate_property),
        },
    }


def _servers_rules(new: StandIns, properties: Properties) -> Rules:
    flavor: dict[str, Rule] = {
        'name': new.for_kind('flavor'),
        'extra_specs': Pairs(properties.redact_extra_spec),
    }
    hint = _unless(public.HINTS.__contains__, new.for_kind('hint'))
    return {
        servers.Server: {
            'id': new.id,
            'project_id': new.id,
            'name': new.for_kind('server'),
            'zone': new.for_kind('zone'),
            'pinned_zone': new.for_kind('zone'),
            'image_id': new.id,
            'volume_ids': new.id,
            'service_host': new.host,
            'hypervisor_hostname': new.host,
            'domain_name': new.for_kind('domain'),
            'root_device': _unless(
                public.DEVICE.fullmatch, new.for_kind('device')
            ),
            'share_ids': new.id,
            'fault': functools.partial(texts.fault, new),
            'hints': Entries(hint, new.id),
            **_kept('status task_state'),
        },
        servers.ServerFlavor: flavor,
        flavors.Flavor: {'id': new.id, **flavor},
        flavors.Image: {
            'id': new.id,
            'name': new.for_kind('image'),
            'status': keep,
        },
        servers.BootImage: {
            'properties': Pairs(properties.redact_image_property),
            **_kept('origin disk_format'),
        },
        servers.DiskFormat: _kept('name'),
        servers.Volume: {'zone': new.for_kind('zone')},
        servers.Segment: {
            'id': new.id,
            'service_hosts': new.host,
            'server_ids': new.id,
        },
        servers.ConsoleHint: _kept('platform'),
        servers.Project: {'id': new.id, 'name': new.for_kind('project')},
        flavors.Quota: _kept('name'),
        servers.ServerGroup: {
            'id': new.id,
            'name': new.for_kind('group'),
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


def _placement_rules(new: StandIns, names: PlacementNames) -> Rules:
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
                public.CONSUMER_TYPES.__contains__, new.for_kind('type')
            ),
            'project_id': new.id,
        },
        allocations.ProviderRecheck: _kept('node'),
    }


def _scheduler_rules(
    new: StandIns, names: PlacementNames, properties: Properties
) -> Rules:
    isolation = 'aggregate_image_properties_isolation'
    return {
        SchedulerConfig: {
            **dict.fromkeys(
                ('enabled_filters', 'available_filters'),
                _unless(NOVA_FILTERS.__contains__, new.for_kind('filter')),
            ),
            **_kept('old_names unified_limits_resource_list'),
            **_kept('unified_limits_resource_strategy'),
            'isolated_hosts': new.host,
            'isolated_images': new.id,
            f'{isolation}_namespace': properties.namespace,
            f'{isolation}_separator': properties.namespace,
            'image_properties_default_architecture': lambda text: (
                properties.redact_image_property('hw_architecture', text)[1]
            ),
            'default_schedule_zone': new.for_kind('zone'),
        },
        pci.PciAlias: {
            'name': new.for_kind('alias'),
            'resource_class': names.name,
            'traits': names.traits,
            **_kept('vendor_id product_id device_type'),
            **_kept('numa_policy capability_type'),
        },
    }


def _machine_rules(new: StandIns) -> Rules:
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
            'hint': new.for_kind('advice'),
            **_kept('subject result'),
        },
        pci.PciDevice: {
            # The name of an interface can hold its MAC address.
            'names': new.for_kind('device'),
            **_kept('address parent vendor_id product_id device_type'),
        },
    }


def _deployment_rules(new: StandIns) -> Rules:
    path = _unless(public.PATH.fullmatch, new.for_kind('/path'))
    choice = _unless(
        lambda text: text.lower() in public.OPTION_VALUES,
        new.for_kind('option'),
    )
    return {
        deployment.Deployment: {
            'layout': keep,
            'compute_id': new.id,
            'ceph_fsid': new.id,
        },
        deployment.Mount: {'type': keep, 'source': new.for_kind('export')},
        deployment.Runner: {
            'manager': keep,
            'name': _unless(public.RUNNER.fullmatch, new.for_kind('runner')),
            'namespace': new.for_kind('namespace'),
            'node': new.host,
            'context': new.for_kind('context'),
        },
        deployment.NovaConfig: {
            'compute_driver': functools.partial(texts.driver, new),
            'virt_type': choice,
            'cpu_mode': choice,
            'images_type': choice,
            'images_rbd_pool': new.for_kind('pool'),
            **_kept('cpu_models cpu_model_extra_flags'),
        },
        deployment.Setting: {'value': Inherited(), **_kept('section name')},
        deployment.ConfigFile: {'path': path, 'source_path': path},
        deployment.Origin: {'path': path, 'variable': keep},
        deployment.LogMatch: _kept('signature last_seen'),
    }


def _libvirt_rules(new: StandIns) -> Rules:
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
            'name': new.for_kind('domain'),
            'device_names': new.for_kind('device'),
            **_kept('type architecture machine_type'),
            **_kept('host_devices pci_addresses'),
        },
        libvirt.GuestCpu: _kept('mode model vendor added removed'),
        libvirt.CpuModel: _kept('name vendor canonical blockers features'),
        libvirt.CpuSupport: _kept('domain_type architecture host_features'),
    }
