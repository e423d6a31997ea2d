# shellcheck shell=bash
# A host that runs Ironic with fake hardware, and a nova-compute for its nodes.

write_ironic_conf() {  # NAME: one process with SQLite, and no login
    local root=$LAB/hosts/$1 address
    address=$(cat "$root/address")
    cat >"$root/ironic.conf" <<END
[DEFAULT]
auth_strategy = noauth
rpc_transport = none
my_ip = $address
enabled_hardware_types = fake-hardware
$(printf 'enabled_%s_interfaces = fake\n' bios boot deploy firmware inspect management power raid vendor)
enabled_network_interfaces = noop
[api]
host_ip = $address
api_workers = 1
[conductor]
automated_clean = false
[database]
connection = sqlite:///$root/ironic.sqlite
[dhcp]
dhcp_provider = none
[oslo_messaging_notifications]
driver = noop
END
    cat >>"$root/etc/nova/nova-compute.conf" <<END
[DEFAULT]
compute_driver = ironic.IronicDriver
update_resources_interval = 10
[ironic]
endpoint_override = http://$address:6385
$(credentials)
END
}

start_ironic() {  # NAME: nova-compute gives up if Ironic does not answer at first
    local root=$LAB/hosts/$1
    spawn "ironic-$1" "$VENV/bin/ironic" --config-file "$root/ironic.conf"
    await_log "ironic-$1" 'Successfully started conductor'
    await "Ironic on $1" curl -sf --noproxy '*' "http://$(cat "$root/address"):6385/v1/nodes"
}

ironic_host() {  # NAME
    local root=$LAB/hosts/$1
    require_new_host "$1"
    [ "$RELEASE" = newest ] || die "Ironic runs only with the newest release"
    locked "$VENV/bin/uv" pip install -q -p "$VENV" ironic==39.0.0 python-{ironic,openstack}client
    locked create_host "$1" cell1
    write_ironic_conf "$1"
    "$VENV/bin/ironic-dbsync" --config-file "$root/ironic.conf" create_schema \
        >>"$LAB/log/schema.log" 2>&1
    start_host "$1"
    await "the service of $1" has_service "$1"
    locked nova_manage cell_v2 discover_hosts --by-service >>"$LAB/log/schema.log" 2>&1
}

has_service() {  # NAME
    [ "$(sql -Ne "select 1 from nova_cell1.services where host = '$1' and not deleted")" ]
}
