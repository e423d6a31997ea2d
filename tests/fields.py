"""Drops or nulls a field in an answer of the APIs."""

# Their keys are data, and nothing can show that one of them is missing.
MAPS = {
    'allocations',
    'extra_specs',
    'inventories',
    'mappings',
    'metadata',
    'properties',
    'provider_summaries',
    'resources',
    'usages',
    'volume_image_metadata',
}
# What a sound cloud can leave out. An image has only the properties that its
# owner set, and a token only the scope that its login asked for.
OPTIONAL = {
    'architecture',
    'consumer_type',
    'disk_format',
    'fault',
    'hw_architecture',
    'max_server_per_host',
    'project',
    'region',
    'roles',
}
# What a sound cloud can send as null.
NULLABLE = {
    *OPTIONAL,
    'OS-EXT-AZ:availability_zone',
    'OS-EXT-SRV-ATTR:root_device_name',
    'OS-EXT-STS:task_state',
    'config_drive',
    'cpu_info.model',
    'cpu_info.vendor',
    'dest_node',
    'disabled_reason',
    'disk_available_least',
    'host_ip',
    'images.name',
    'images.size',
    'migration_type',
    'pinned_availability_zone',
    'running_vms',
    'source_node',
    'updated_at',
}


def holders(body, path=()):
    """Yield the path of each field, and the object that has it."""
    if isinstance(body, list):
        for item in body:
            yield from holders(item, path)
    elif isinstance(body, dict) and path and path[-1] in MAPS:
        for item in body.values():
            yield from holders(item, (*path, '*'))
    elif isinstance(body, dict):
        for name, value in body.items():
            yield (*path, name), body
            yield from holders(value, (*path, name))


def paths(body, *, null):
    """Return the fields whose loss a reader has some way to notice."""
    exempt = NULLABLE if null else OPTIONAL
    return sorted(
        {
            path
            for path, _ in holders(body)
            if exempt.isdisjoint([*path, '.'.join(path[-2:])])
        }
    )


def spoil(body, path, *, null, only=None):
    """Spoil a field in every record, or in the one with this number."""
    records = [record for found, record in holders(body) if found == path]
    if records and only is not None:
        records = [records[only % len(records)]]
    for record in records:
        if null:
            record[path[-1]] = None
        else:
            del record[path[-1]]
