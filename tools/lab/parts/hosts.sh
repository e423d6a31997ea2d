# shellcheck shell=bash
# Compute hosts: a libvirtd, an sshd and a nova-compute in mount and UTS namespaces of their own.

reserve_address() {  # NAME: prints the first loopback address that no host has
    local number=11 root=$LAB/hosts/$1
    while grep -qsx "127.0.0.$number" "$LAB"/hosts/*/address; do ((number++)); done
    mkdir -p "$root"
    printf '%s\n' "Host $1 $1.lab.test" "  HostName 127.0.0.$number" >"$root/ssh_config"
    echo "127.0.0.$number" | tee "$root/address"
}

create_host() {  # NAME CELL [DEFAULT_OPTION...]
    local name=$1 root=$LAB/hosts/$1 address
    address=$(reserve_address "$name")
    mkdir -p "$root"/{etc/{nova,ceph},var/lib/nova/instances,{etc,var/lib,var/log,var/cache}/libvirt}
    echo "$2" >"$root/cell"
    printf '%s\n' 'user = "root"' 'group = "root"' 'security_driver = "none"' \
        'cgroup_controllers = []' 'namespaces = []' 'stdio_handler = "logd"' \
        "migration_address = \"$address\"" >"$root/etc/libvirt/qemu.conf"
    printf '%s\n' 'auth_unix_ro = "none"' 'auth_unix_rw = "none"' \
        "host_uuid = \"$(cat /proc/sys/kernel/random/uuid)\"" >"$root/etc/libvirt/libvirtd.conf"
    printf '%s\n' '127.0.0.1 localhost' "$address $name.lab.test $name" >"$root/etc/hosts"
    {
        printf '%s\n' '[DEFAULT]' "host = $name" "my_ip = $address" 'state_path = /var/lib/nova' \
            'compute_driver = libvirt.LibvirtDriver' "${@:3}" \
            "update_resources_interval = ${LAB_REPORT_SECONDS:-0}" \
            '[libvirt]' 'virt_type = qemu' 'nfs_mount_point_base = /run/volumes' \
            'live_migration_scheme = ssh' "live_migration_inbound_addr = $address" \
            'remote_filesystem_transport = rsync'
        [ "$RELEASE" = zed ] || echo 'tb_cache_size = 32'
    } >"$root/etc/nova/nova-compute.conf"
    # Given the API's database, nova-compute asks every cell at its start, and can crash in a race.
    sed '/^\[api_database]/,+1d' "$LAB/etc/nova-base.conf" >"$root/etc/nova/nova.conf"
    [ "$2" = cell1 ] || cat "$LAB/etc/cell2.conf" >>"$root/etc/nova/nova.conf"
}

start_host() {  # NAME
    if [ "$(cat "$LAB/hosts/$1/cell")" = cell2 ] && ! pid_of cell2-conductor >/dev/null; then
        spawn_nova cell2-conductor nova-conductor --config-file "$LAB/etc/cell2.conf"
    fi
    [ ! -f "$LAB/hosts/$1/ironic.conf" ] || start_ironic "$1"
    spawn "$1" unshare --mount --uts "$0" inside-host "$1"
    await "libvirtd on $1" on "$1" virsh version
    restart_compute "$1"
}

inside_host() {  # NAME
    local path root=$LAB/hosts/$1
    hostname "$1.lab.test"
    mount -t tmpfs tmpfs /run
    mkdir /run/sshd
    for path in etc/ceph {etc,var/lib}/nova {etc,var/lib,var/log,var/cache}/libvirt; do
        mkdir -p "/$path" "$root/$path"
        mount --bind "$root/$path" "/$path"
    done
    mount --bind "$root/etc/hosts" /etc/hosts
    mount --bind "$LAB/ssh_config" /etc/ssh/ssh_config
    use_own_packages "$1"
    use_volume_helpers
    # A /dev of this host's own, without kvm: nothing in the lab may reach the machine's.
    mkdir /run/dev
    mount -t tmpfs tmpfs /run/dev
    mkdir /run/dev/{pts,shm,net}
    mknod /run/dev/net/tun c 10 200
    cp -a /dev/{null,zero,full,random,urandom,tty,ptmx,fd,stdin,stdout,stderr} /run/dev/
    mount --bind /dev/pts /run/dev/pts
    mount --move /run/dev /dev
    # An empty home, so that no start-up file of this machine's slows each login.
    mkdir /run/home
    /usr/sbin/sshd -D -e -f /dev/null -h "$LAB/etc/host_key" -o "ListenAddress $(cat "$root/address"):2222" \
        -o StrictModes=no -o PasswordAuthentication=no -o 'SetEnv HOME=/run/home' \
        -o "AuthorizedKeysFile $LAB/etc/user_key.pub" &
    virtlogd &
    LD_PRELOAD=$LAB/etc/statfs.so libvirtd &
    wait
}

on() {  # HOST COMMAND...
    local pid; pid=$(pid_of "$1") || { echo "lab: $1 is not running" >&2; return 1; }
    if is_machine "$1" || [ "$1" = "$KOLLA_HOST" ]; then
        on_machine "$@"
    else
        nsenter --target "$pid" --mount --uts "${@:2}"
    fi
}

restart_compute() {  # HOST
    local pid
    pid=$(pid_of "$1") || die "$1 is not running"
    if is_machine "$1"; then
        on_machine "$1" systemctl restart nova-compute
        return
    fi
    end "nova-$1"
    spawn "nova-$1" nsenter --target "$pid" --mount --uts \
        env -u OS_NOVA_DISABLE_EVENTLET_PATCHING PATH="$BIN:$CEPH_PROGRAMS/bin:$PATH" \
        PYTHONPATH="$CEPH_PROGRAMS/python" \
        "$BIN/nova-compute" --config-file /etc/nova/nova.conf \
        --config-file /etc/nova/nova-compute.conf
}

has_inventory() {  # NAME
    [ "$(sql -Ne "select 1 from placement.inventories i join placement.resource_providers p
        on p.id = i.resource_provider_id where p.name = '$1.lab.test'")" ]
}

has_inventory_or_ended() {  # NAME
    has_inventory "$1" || { ! is_machine "$1" && ! pid_of "nova-$1"; }
}

discover_hosts() {  # NAME...
    local name
    for name; do
        await "$name to report to Placement" has_inventory_or_ended "$name"
        has_inventory "$name" || die "nova-compute did not start; see $LAB/log/nova-$name.log"
    done
    locked nova_manage cell_v2 discover_hosts >>"$LAB/log/schema.log" 2>&1
}

require_new_host() {  # NAME
    require_up
    # The fleet owns node-*. The prefix also keeps a host apart from the services in pid/.
    [[ $1 =~ ^compute-[a-z0-9-]{1,40}$ ]] || die "name the host like compute-03, not '$1'"
    [ ! -d "$LAB/hosts/$1" ] || die "$1 exists already"
}

add_host() {  # NAME [CELL]
    local cell=${2:-cell1}
    require_new_host "$1"
    [[ $cell == cell[12] ]] || die "the cells are cell1 and cell2, not '$cell'"
    locked create_host "$1" "$cell"
    start_host "$1"
    discover_hosts "$1"
}

stop_host() {  # NAME: libvirt's guests are not in its process group
    local domain
    if is_machine "$1"; then
        end "$1-tunnel"
        end "$1-control-plane"
        end "$1"
        return
    fi
    [ "$1" != "$KOLLA_HOST" ] || stop_kolla
    end "nova-$1"
    end "ironic-$1"
    for domain in $(on "$1" virsh -q list --name 2>/dev/null); do
        on "$1" virsh -q destroy "$domain" || true
    done
    end "$1"
}

delete_host_files() {  # NAME
    local pool
    pool=$(cat "$LAB/hosts/$1/pool" 2>/dev/null || true)
    rm -r "${LAB:?}/hosts/$1"
    [ -z "$pool" ] || release_pool "$pool"
}

remove_host() {  # NAME
    require_up
    [[ $1 != compute-0[12] ]] || die "$1 belongs to the default lab"
    [[ $1 != */* && -f $LAB/hosts/$1/address ]] || die "there is no host '$1'"
    populate require-empty "$1"
    # A running nova-compute would create its provider again.
    stop_host "$1"
    populate delete-service "$1"
    disconnect "$1"
    locked delete_host_files "$1"
}
