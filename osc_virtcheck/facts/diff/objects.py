"""The hosts, servers, inventories and aggregates of one file, by field."""

from osc_virtcheck.accel import hosts as accel
from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.facts.diff.changes import Item, Side
from osc_virtcheck.facts.diff.names import Names
from osc_virtcheck.maintenance.patch import hosts as patch
from osc_virtcheck.maintenance.patch.fix import Fix
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    Listing,
    T,
    Unknown,
    grouped,
    items,
    known,
)
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import Provider
from osc_virtcheck.model.servers import Server
from osc_virtcheck.model.snapshot import Snapshot

# A provider's UUID and a resource class, or None for the provider's traits.
_InventoryKey = tuple[str, str | None]


def has_every_node(snapshot: Snapshot) -> bool:
    """Nova's list can end early, which only Placement's list shows."""
    return _is_whole(snapshot, snapshot.nodes) and not isinstance(
        snapshot.providers, Failure
    )


def has_every_server(snapshot: Snapshot) -> bool:
    return _is_whole(snapshot, snapshot.servers) and not any(
        server.cell_is_down for server in items(snapshot.servers)
    )


def _is_whole(snapshot: Snapshot, listing: Fact[Listing[T]]) -> bool:
    """Only the list of services shows that a cell is down."""
    return not (
        isinstance(listing, Unknown)
        or listing.errors
        or isinstance(snapshot.services, Failure)
    )


def hosts(snapshot: Snapshot, names: Names, *, other: Snapshot) -> Side[str]:
    verdicts = accel.verdicts(snapshot, items(snapshot.nodes))
    is_whole = has_every_node(snapshot)
    return Side(
        {
            key: Item(
                names.hosts[key],
                _host_fields(snapshot, v)
                | _patch_fields(snapshot, other, v.node),
                frozenset([key]),
            )
            for key, v in verdicts.items()
        },
        lambda key: is_whole,
    )


def _host_fields(
    snapshot: Snapshot, verdict: HostVerdict
) -> dict[str, object]:
    node, zones = verdict.node, known(snapshot.zones) or {}
    traits = snapshot.root_traits(node)
    accelerator = verdict.accelerator
    if node.is_qemu and isinstance(traits, Unknown):
        # Even a probe's verdict depends on the traits.
        accelerator = None
    probe = known(verdict.probe)
    machine = known(probe.machine) if probe else None
    return {
        'Zone': zones.get(node.service_host, NOT_ASKED),
        'Hypervisor Hostname': node.hypervisor_hostname,
        'Host': node.service_host,
        'Host IP': node.host_ip,
        'State': node.state,
        'Status': node.status,
        'Disabled Reason': node.disabled_reason,
        'Accelerator': accelerator.value if accelerator else NOT_ASKED,
        'Hypervisor Type': node.hypervisor_type,
        'Hypervisor Version': verdict.hypervisor_version,
        'Kernel Version': machine.kernel_version if machine else NOT_ASKED,
        'Host CPU': verdict.host_cpu if node.cpu else NOT_ASKED,
        'CPU Flags': node.cpu.features if node.cpu else NOT_ASKED,
        'Traits': traits,
    }


def _patch_fields(
    snapshot: Snapshot, other: Snapshot, node: ComputeNode
) -> dict[str, object]:
    host, theirs = (patch.judge(s, node, Fix()) for s in (snapshot, other))
    kernels = known(host.kernels)
    live_patches = known(kernels.live_patches) if kernels else None
    has_installed = kernels and known(kernels.installed) is not None
    fields: dict[str, object] = {
        'Kernel Package': (
            kernels.running.package_version if kernels else NOT_ASKED
        ),
        'Installed Kernel': (
            host.installed_kernel if has_installed else NOT_ASKED
        ),
        'Live Patches': (
            NOT_ASKED if live_patches is None else frozenset(live_patches)
        ),
        'QEMU Package': host.qemu,
        'Old Guests': NOT_ASKED
        if host.old_guests is None
        else host.old_guests,
    }
    # Two reads of one boot differ by up to a minute.
    boots = known(host.boot_time), known(theirs.boot_time)
    if host.booted_at and boots[0] and boots[1] and boots[0].differs(boots[1]):
        fields['Booted'] = host.booted_at.isoformat(timespec='minutes')
    return fields


def servers(snapshot: Snapshot, names: Names) -> Side[str]:
    is_whole = has_every_server(snapshot)
    return Side(
        {
            server.id: Item(
                names.servers.get(server.id, server.id),
                _server_fields(server),
                frozenset(node.id for node in snapshot.nodes_of(server)),
            )
            for server in items(snapshot.servers)
            if not server.cell_is_down
        },
        lambda key: is_whole,
    )


def _server_fields(server: Server) -> dict[str, object]:
    flavor, is_hidden = server.flavor, server.host_is_hidden
    return {
        'Host': NOT_ASKED if is_hidden else server.service_host,
        'Hypervisor Hostname': (
            NOT_ASKED if is_hidden else server.hypervisor_hostname
        ),
        'Name': server.name,
        'Status': server.status,
        'Flavor': flavor.name if flavor else NOT_ASKED,
        'VCPUs': flavor.vcpus if flavor else NOT_ASKED,
        'RAM': flavor.ram_mib if flavor else NOT_ASKED,
        'Disk': flavor.root_gib if flavor else NOT_ASKED,
        'Image': server.image_id,
    }


def inventories(
    snapshot: Snapshot, names: Names, *, other: Snapshot
) -> Side[_InventoryKey]:
    """A host that came or went has one row, and none for its inventories."""
    ours, theirs = ({n.id for n in items(f.nodes)} for f in (snapshot, other))
    in_both = {p.uuid for p in known(other.providers) or ()}
    served = {
        each.provider.uuid: each.served_root_uuids
        for each in known(snapshot.sharing_providers) or ()
    }
    found: dict[_InventoryKey, Item] = {}
    unread = set()
    for provider in known(snapshot.providers) or ():
        uuid, root = provider.uuid, provider.root_uuid
        if root in ours and root not in theirs and root not in in_both:
            continue
        name = names.providers[uuid]
        node_ids = served.get(uuid, frozenset()) | {root}
        if isinstance(provider.inventories, Unknown):
            unread.add(uuid)
        for resource_class, fields in _by_class(provider).items():
            found[uuid, resource_class] = Item(
                f'{name} {resource_class}', fields, node_ids
            )
        if uuid in in_both and uuid not in ours and uuid not in theirs:
            traits = {'Traits': provider.traits}
            found[uuid, None] = Item(name, traits, node_ids)
    is_listed = not isinstance(snapshot.providers, Unknown)
    return Side(found, lambda key: is_listed and key[0] not in unread)


def _by_class(provider: Provider) -> dict[str, dict[str, object]]:
    return {
        inventory.resource_class: {
            'Total': inventory.total,
            'Reserved': inventory.reserved,
            'Ratio': inventory.allocation_ratio,
            'Min Unit': inventory.min_unit,
            'Max Unit': inventory.max_unit,
            'Step Size': inventory.step_size,
        }
        for inventory in known(provider.inventories) or ()
    }


def aggregates(snapshot: Snapshot, names: Names) -> Side[str]:
    node_ids = grouped((n.service_host, n.id) for n in items(snapshot.nodes))
    found = {}
    for aggregate in known(snapshot.aggregates) or ():
        members = aggregate.service_hosts
        properties = sorted(aggregate.metadata.items())
        found[aggregate.uuid] = Item(
            names.aggregates[aggregate.uuid],
            {'Hosts': members, 'Name': aggregate.name}
            | {f'Property {key}': value for key, value in properties},
            frozenset(key for host in members for key in node_ids[host]),
        )
    is_listed = not isinstance(snapshot.aggregates, Unknown)
    return Side(found, lambda key: is_listed)
