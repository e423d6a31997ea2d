# shellcheck shell=bash
# A host on which podman runs libvirt and nova-compute, laid out as Kolla-Ansible does. The host is
# a Debian tree without libvirt, in namespaces of its own. Its /dev/kvm is a null device.

KOLLA_HOST=kolla-01
KOLLA_TREE=$LAB/hosts/$KOLLA_HOST/tree
KOLLA_FILES=/var/lib/kolla/config_files

write_kolla_conf() {  # ADDRESS
    local etc=$KOLLA_TREE/etc
    mkdir -p "$etc"/kolla/nova-{compute,libvirt/hooks} "$KOLLA_TREE"/var/log/kolla/{nova,libvirt}
    {
        sed '/^\[api_database]/,+1d' "$LAB/etc/nova-base.conf"
        printf '%s\n' '[DEFAULT]' "host = $KOLLA_HOST" "my_ip = $1" 'state_path = /var/lib/nova' \
            'log_dir = /var/log/kolla/nova' 'compute_driver = libvirt.LibvirtDriver' \
            '[libvirt]' 'virt_type = qemu' 'tb_cache_size = 32'
    } >"$etc/kolla/nova-compute/nova.conf"
    printf '%s\n' {user,group}' = "nova"' 'stdio_handler = "file"' 'cgroup_controllers = []' \
        >"$etc/kolla/nova-libvirt/qemu.conf"
    printf '%s\n' auth_unix_{ro,rw}' = "none"' "host_uuid = \"$(cat /proc/sys/kernel/random/uuid)\"" \
        'log_outputs = "3:file:/var/log/kolla/libvirt/libvirtd.log"' \
        >"$etc/kolla/nova-libvirt/libvirtd.conf"
    # The host has neither systemd nor the controllers of cgroups. So a hook does what libvirt
    # would: it takes a guest out of the container's cgroup, and the guest outlives the container.
    cat >"$etc/kolla/nova-libvirt/hooks/qemu" <<'END'
#!/bin/sh
[ "$2" != started ] || cat "/run/libvirt/qemu/$1.pid" >/sys/fs/cgroup/machine/cgroup.procs
END
    chmod +x "$etc/kolla/nova-libvirt/hooks/qemu"
    printf '%s\n' '[engine]' 'cgroup_manager = "cgroupfs"' 'events_logger = "file"' \
        '[containers]' 'log_driver = "k8s-file"' 'pids_limit = 0' \
        'default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]' >"$etc/containers/containers.conf"
    printf '%s\n' '127.0.0.1 localhost' "$1 $KOLLA_HOST.lab.test $KOLLA_HOST" >"$etc/hosts"
}

kolla_cgroup() {  # below the caller's, and only in the unified hierarchy
    echo "$(findmnt -nft cgroup2 -o TARGET)$(sed -n 's/^0:://p' /proc/self/cgroup)/lab-$KOLLA_HOST"
}

inside_kolla() {  # as the first process of its namespaces
    local path
    cd "$KOLLA_TREE" || exit
    hostname $KOLLA_HOST.lab.test
    mount --bind . . && cd "$PWD" || exit
    mount -t proc proc proc
    mount --bind -o ro proc/sys proc/sys
    mount -t sysfs -o ro sysfs sys
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    mount -t tmpfs -o mode=755 tmpfs run
    mount -t tmpfs -o mode=755 tmpfs dev
    mkdir -p run/sshd dev/{pts,shm} sys/fs/cgroup/machine
    cp -a /dev/{null,zero,full,random,urandom,tty,ptmx,fd,stdin,stdout,stderr} dev/
    mount -t devpts devpts dev/pts
    cp -a /dev/null dev/kvm
    chown 0:$IMAGE_KVM_GID dev/kvm
    chmod 660 dev/kvm
    for path in "$VENV" "$IMAGES"; do mount --mkdir --bind -o ro "$path" ".$path"; done
    cp -p "$LAB"/etc/{host_key,user_key.pub} etc/ssh/
    pivot_root . .
    umount --lazy .
    exec sh -c '"$@" & wait' - /usr/sbin/sshd -D -e -f /dev/null -h /etc/ssh/host_key \
        -o "ListenAddress $1:2222" -o 'AuthorizedKeysFile /etc/ssh/user_key.pub' \
        -o PasswordAuthentication=no
}

on_kolla() { on_machine $KOLLA_HOST "$@"; }

run_kolla_container() {  # SERVICE TAG SCRIPT [OPTION...]
    on_kolla podman --log-level error run --detach --replace --name "nova_$1" --privileged --network host \
        --volume={/dev:/dev,/run:/run,/var/log/kolla:/var/log/kolla} \
        --volume={libvirtd:/var/lib/libvirt,nova_compute:/var/lib/nova} \
        --volume="/etc/kolla/nova-$1:$KOLLA_FILES:ro" "${@:4}" "$IMAGE:$2" sh -ec "$3" >/dev/null
}

kolla_libvirt() {  # TAG: replace the container, as an upgrade does
    [[ $1 == old || $1 == new ]] || die "the images are old and new, not '$1'"
    pid_of $KOLLA_HOST >/dev/null || die "$KOLLA_HOST is not running"
    run_kolla_container libvirt "$1" "cp -r $KOLLA_FILES/* /etc/libvirt; exec libvirtd" \
        --pid host --cgroupns host \
        --volume={/sys/fs/cgroup:/sys/fs/cgroup,nova_libvirt_qemu:/etc/libvirt/qemu}
    await "libvirtd on $KOLLA_HOST" on_kolla podman exec nova_libvirt virsh version
}

kolla_host() {
    local address cgroup tag MACHINE_PACKAGES=(openssh-server python3 podman crun mount udev)
    require_up
    [ "$RELEASE" = newest ] || die "$KOLLA_HOST runs only the newest release"
    [ ! -d "$KOLLA_TREE" ] || die "$KOLLA_HOST exists already; remove it first"
    build_tree "$LAB/trees/podman" --variant=apt
    build_images
    address=$(locked reserve_address $KOLLA_HOST)
    cp -a "$LAB/trees/podman" "$KOLLA_TREE"
    write_kolla_conf "$address"
    cgroup=$(kolla_cgroup | tee "$KOLLA_TREE.cgroup")
    mkdir -p "$cgroup"
    # shellcheck disable=SC2016  # it is for the new shell
    spawn $KOLLA_HOST sh -ec 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$cgroup" \
        unshare --mount --uts --ipc --cgroup --pid --fork "$0" inside-kolla "$address"
    await_log $KOLLA_HOST 'Server listening'
    for tag in old new; do on_kolla podman load --quiet --input "$IMAGES/$tag.tar" >/dev/null; done
    kolla_libvirt old
    run_kolla_container compute old "mkdir -p /etc/nova /var/lib/nova/instances
        cp $KOLLA_FILES/* /etc/nova
        exec $VENV/bin/nova-compute" --ipc host --volume="$VENV:$VENV:ro"
    await "$KOLLA_HOST to report to Placement" has_inventory $KOLLA_HOST
    discover_hosts $KOLLA_HOST
}

stop_kolla() {  # the containers and the guests end with the host's first process
    local cgroup
    end $KOLLA_HOST
    cgroup=$(cat "$KOLLA_TREE.cgroup")
    [ ! -d "$cgroup" ] || await "$KOLLA_HOST to end" find "$cgroup" -type d -delete
}
