# shellcheck shell=bash
# A Ceph cluster of one node. It runs for as long as a host keeps its guests' disks in it.

CEPH_PROGRAMS=$LAB/ceph
CEPH_DATA=$LAB/state/ceph

install_ceph() {  # unpacked and not installed, so that no service starts; `wipe` keeps it
    local root=$CEPH_PROGRAMS/root name
    [ -f "$CEPH_PROGRAMS/installed" ] && return
    rm -rf "$CEPH_PROGRAMS"
    apt_install qemu-block-extra
    unpack_packages "$root" ceph-{mon,mgr,osd,common,base,mgr-modules-core} python3-{rados,rbd}
    mkdir "$CEPH_PROGRAMS"/{bin,python}
    for name in ceph ceph-{mon,mgr,osd} monmaptool rados rbd; do
        cat >"$CEPH_PROGRAMS/bin/$name" <<END
#!/bin/sh
export LD_LIBRARY_PATH=$root/usr/lib/x86_64-linux-gnu:$root/lib/x86_64-linux-gnu
export PYTHONPATH=$root/usr/lib/python3/dist-packages CEPH_CONF=$CEPH_DATA/ceph.conf
PATH=/usr/bin:/usr/sbin exec $root/usr/bin/$name "\$@"
END
    done
    chmod +x "$CEPH_PROGRAMS"/bin/*
    # Only these two are for nova-compute: Debian's other modules would hide the newer ones it has.
    ln -s "$root"/usr/lib/python3/dist-packages/{rados,rbd}.*.so "$CEPH_PROGRAMS/python/"
    touch "$CEPH_PROGRAMS/installed"
}

require_ceph() { pid_of ceph-mon >/dev/null || die "Ceph is not running; see 'lab ceph-host'"; }
ceph() { require_ceph; "$CEPH_PROGRAMS/bin/ceph" "$@"; }
rbd() { require_ceph; "$CEPH_PROGRAMS/bin/rbd" "$@"; }

create_ceph() {
    local fsid libraries=$CEPH_PROGRAMS/root/usr/lib/x86_64-linux-gnu
    local monitor='[v2:127.0.0.1:13300,v1:127.0.0.1:16789]'
    fsid=$(cat /proc/sys/kernel/random/uuid)
    mkdir -p "$CEPH_DATA"/{run,mgr}
    printf '%s\n' '[global]' "fsid = $fsid" "mon_host = $monitor" \
        auth_{cluster,service,client}'_required = none' >"$CEPH_DATA/client.conf"
    cat "$CEPH_DATA/client.conf" - >"$CEPH_DATA/ceph.conf" <<END
run_dir = $CEPH_DATA/run
crash_dir = $CEPH_DATA/crash
admin_socket =
log_file =
mon_cluster_log_to_file = false
plugin_dir = $libraries/ceph
erasure_code_dir = $libraries/ceph/erasure-code
osd_class_dir = $libraries/rados-classes
mgr_module_path = $CEPH_PROGRAMS/root/usr/share/ceph/mgr
mgr_initial_modules =
mgr_stats_period = 2
mon_data = $CEPH_DATA/mon
mgr_data = $CEPH_DATA/mgr
osd_data = $CEPH_DATA/osd-\$id
mon_data_avail_crit = 0
mon_allow_pool_delete = true
mon_allow_pool_size_one = true
osd_pool_default_size = 1
osd_pool_default_pg_autoscale_mode = off
osd_crush_chooseleaf_type = 0
bluestore_block_create = true
bluestore_block_size = $((20 << 30))
paxos_propose_interval = 0.1
[mgr]
public_addr = 127.0.0.1
[osd]
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
END
    "$CEPH_PROGRAMS/bin/monmaptool" --create --fsid "$fsid" --addv a "$monitor" "$CEPH_DATA/monmap"
    "$CEPH_PROGRAMS/bin/ceph-mon" --mkfs -i a --monmap "$CEPH_DATA/monmap"
}

spawn_ceph() {  # NAME DAEMON ID
    pid_of "$1" >/dev/null || spawn "$1" "$CEPH_PROGRAMS/bin/$2" -d -i "$3"
}

start_ceph() {
    local path
    spawn_ceph ceph-mon ceph-mon a
    await "Ceph's monitor" "$CEPH_PROGRAMS/bin/ceph" --connect-timeout 5 fsid
    spawn_ceph ceph-mgr ceph-mgr a
    for path in "$CEPH_DATA"/osd-*; do
        [ ! -d "$path" ] || spawn_ceph "ceph-${path##*/}" ceph-osd "${path##*-}"
    done
}

add_osd() {
    local id uuid
    uuid=$(cat /proc/sys/kernel/random/uuid)
    id=$(ceph osd new "$uuid")
    mkdir "$CEPH_DATA/osd-$id"
    "$CEPH_PROGRAMS/bin/ceph-osd" --mkfs -i "$id" --osd-uuid "$uuid"
    spawn_ceph "ceph-osd-$id" ceph-osd "$id"
}

hosts_on_pool() { grep -lsx -- "$1" "$LAB"/hosts/*/pool; }  # PATTERN

pool_has_room() {  # POOL: `ceph df` knows a pool only once the manager has heard from every OSD
    ceph df -f json | jq -e --arg pool "$1" --argjson osds "$(ceph osd ls | wc -l)" \
        '.stats.total_bytes >= $osds * 20 * pow(2; 30)
        and any(.pools[]; .name == $pool and .stats.max_avail > 0)'
}

provide_pool() {  # POOL [REPLICAS]
    local pool=$1 replicas=${2:-1}
    if hosts_on_pool "$pool" >/dev/null; then
        [ -z "${2:-}" ] || [ "$(ceph osd pool get "$pool" size)" = "size: $replicas" ] ||
            die "the pool $pool exists, with another number of replicas"
        return
    fi
    install_ceph
    [ -d "$CEPH_DATA" ] || create_ceph >>"$LAB/log/ceph.log" 2>&1
    start_ceph
    {
        while [ ! -d "$CEPH_DATA/osd-$((replicas - 1))" ]; do add_osd; done
        ceph osd pool create "$pool" 8 --size "$replicas"
        rbd pool init "$pool"
    } >>"$LAB/log/ceph.log" 2>&1
    await "the pool $pool" pool_has_room "$pool"
}

create_ceph_host() {  # NAME POOL [REPLICAS]
    local root=$LAB/hosts/$1
    provide_pool "${@:2}"
    create_host "$1" cell1
    echo "$2" >"$root/pool"
    cp "$CEPH_DATA/client.conf" "$root/etc/ceph/ceph.conf"
    printf '%s\n' 'images_type = rbd' "images_rbd_pool = $2" \
        'images_rbd_ceph_conf = /etc/ceph/ceph.conf' >>"$root/etc/nova/nova-compute.conf"
}

ceph_host() {  # NAME [POOL [REPLICAS]]
    local pool=${2:-vms}
    require_new_host "$1"
    [[ $pool =~ ^[a-z][a-z0-9-]{0,40}$ ]] || die "name the pool like vms-2, not '$pool'"
    [[ ${3:-1} == [123] ]] || die "a pool has 1, 2 or 3 replicas, not '$3'"
    locked create_ceph_host "$1" "$pool" "${3:-}"
    start_host "$1"
    discover_hosts "$1"
}

release_pool() {  # POOL: it goes with its last host, and the cluster with its last pool
    local path
    if ! hosts_on_pool '.*' >/dev/null; then
        for path in "$LAB"/pid/ceph-*; do end "${path##*/}"; done
        rm -rf "$CEPH_DATA"
    elif ! hosts_on_pool "$1" >/dev/null; then
        ceph osd pool rm "$1" "$1" --yes-i-really-really-mean-it 2>>"$LAB/log/ceph.log"
    fi
}
