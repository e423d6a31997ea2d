# shellcheck shell=bash
# Write the configuration of the services and of their clients.

credentials() {
    cat <<END
auth_type = password
auth_url = $KEYSTONE
username = admin
password = secret
project_name = admin
user_domain_id = default
project_domain_id = default
region_name = RegionOne
END
}

policy_conf() {  # SERVICE: each has a policy file of its own, at first empty
    [ -f "$LAB/etc/$1-policy.yaml" ] || echo '{}' >"$LAB/etc/$1-policy.yaml"
    printf '%s\n' '[oslo_policy]' "policy_file = $LAB/etc/$1-policy.yaml"
}

key_manager_conf() {  # nothing asks for Barbican until a server or a volume has a secret
    printf '%s\n' '[key_manager]' 'backend = barbican' '[barbican]' "auth_endpoint = $KEYSTONE"
}

common_conf() {  # SERVICE [DATABASE]
    policy_conf "$1"
    cat <<END
[DEFAULT]
transport_url = $AMQP
state_path = $LAB/state
[database]
connection = $DB/${2:-$1}
max_retries = 1
[oslo_concurrency]
lock_path = $LAB/state
[keystone_authtoken]
www_authenticate_uri = $KEYSTONE
memcached_servers = 127.0.0.1:11311
interface = public
service_token_roles_required = true
$(credentials)
END
}

write_conf() {
    cat >"$LAB/etc/keystone.conf" <<END
$(policy_conf keystone)
[database]
connection = $DB/keystone
[identity]
password_hash_rounds = 4
[token]
expiration = 86400
[fernet_tokens]
key_repository = $LAB/state/fernet
[fernet_receipts]
key_repository = $LAB/state/fernet
[credential]
key_repository = $LAB/state/fernet
END
    { common_conf placement; cat <<END
[placement_database]
connection = $DB/placement
END
    } >"$LAB/etc/placement.conf"
    { common_conf glance; cat <<END
[DEFAULT]
enabled_backends = file:file
[glance_store]
default_backend = file
[file]
filesystem_store_datadir = $LAB/state/images
[image_format]
require_image_format_match = false
[paste_deploy]
flavor = keystone
config_file = $SERVICES/etc/glance/glance-api-paste.ini
END
    } >"$LAB/etc/glance-api.conf"
    { common_conf neutron; cat <<END
[DEFAULT]
core_plugin = ml2
service_plugins = segments
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
api_paste_config = $SERVICES/etc/neutron/api-paste.ini
[ml2]
mechanism_drivers = lab_tap
[ml2_type_vlan]
network_vlan_ranges = $(IFS=,; echo "${PHYSICAL_NETWORKS[*]}")
[nova]
$(credentials)
[placement]
$(credentials)
END
    } >"$LAB/etc/neutron.conf"
    { common_conf cinder; key_manager_conf; cat <<END
[DEFAULT]
api_paste_config = $SERVICES/etc/cinder/api-paste.ini
glance_api_servers = http://127.0.0.1:19292
enabled_backends = nfs
[nfs]
volume_driver = cinder.volume.drivers.nfs.NfsDriver
nas_host = localhost
nas_share_path = $LAB/state/volumes
nfs_mount_point_base = /run/volumes
END
    } >"$LAB/etc/cinder.conf"
    { common_conf nova nova_cell1; key_manager_conf; cat <<END
[DEFAULT]
my_ip = 127.0.0.1
vif_plugging_timeout = 0
vif_plugging_is_fatal = false
[nova_sys_admin]
helper_command = $BIN/privsep-helper
[privsep_osbrick]
helper_command = $BIN/privsep-helper
[api_database]
connection = $DB/nova_api
[conductor]
workers = 1
[scheduler]
workers = 1
[quota]
driver = nova.quota.NoopQuotaDriver
[vnc]
enabled = false
[wsgi]
api_paste_config = $SERVICES/etc/nova/api-paste.ini
[placement]
$(credentials)
[neutron]
$(credentials)
[service_user]
send_service_user_token = true
$(credentials)
END
    } >"$LAB/etc/nova-base.conf"
    printf '%s\n' '[DEFAULT]' "transport_url = $CELL2_AMQP" '[database]' \
        "connection = $CELL2_DB" >"$LAB/etc/cell2.conf"
    # Copies, so that a running lab does not depend on the checkout.
    cp -r "$HERE/volume-helpers" "$HERE"/neutron-driver/* "$LAB/etc/"
    gcc -shared -fPIC -o "$LAB/etc/statfs.so" "$HERE/volume-helpers/statfs.c"
    touch "$LAB/etc/scheduler.conf"
    write_nova_conf
    cp "$SERVICES"/etc/{nova/api-paste.ini,glance/glance-api-paste.ini} "$LAB/etc/"
}

write_nova_conf() {  # for the API, the conductor and the scheduler; later values win
    cat "$LAB/etc/nova-base.conf" "$LAB/etc/scheduler.conf" >"$LAB/etc/nova.conf"
}

cloud() {  # NAME USER PROJECT
    cat <<END
  $1:
    region_name: RegionOne
    auth:
      auth_url: $KEYSTONE
      username: $2
      password: secret
      project_name: $3
      user_domain_id: default
      project_domain_id: default
END
}

write_client_conf() {
    {
        echo "clouds:"
        cloud devstack-admin admin admin
        cloud devstack-reader reader admin
        cloud devstack demo demo
    } >"$LAB/clouds.yaml"
    [ -f "$LAB/etc/host_key" ] && return
    local key
    for key in host_key user_key; do ssh-keygen -q -t ed25519 -N '' -C lab -f "$LAB/etc/$key"; done
    printf '%s\n' 'User root' 'Port 2222' "IdentityFile $LAB/etc/user_key" \
        "UserKnownHostsFile $LAB/known_hosts" "Include $LAB/hosts/*/ssh_config" >"$LAB/ssh_config"
    echo "[127.0.0.*]:2222 $(cat "$LAB/etc/host_key.pub")" >"$LAB/known_hosts"
}
