# shellcheck shell=bash
# A host with real KVM, inside a machine that QEMU emulates in software. QEMU emulates AMD's
# virtualization extensions too, so that machine has a /dev/kvm of its own and ours is not used.

KVM_HOST=kvm-01
KVM_TREE=$LAB/kvm-tree

build_kvm_tree() {  # Debian 12 with libvirt and the lab's Nova; `wipe` keeps it
    local packages=(systemd-sysv udev dbus kmod linux-image-amd64 libvirt-daemon-system
        libvirt-clients qemu-system-x86 qemu-utils seabios ipxe-qemu openssh-server python3 sudo
        iproute2 dmidecode procps)
    [ -d "$KVM_TREE" ] && return
    apt_install mmdebstrap e2fsprogs
    rm -rf "$KVM_TREE.part"
    mmdebstrap --quiet --variant=apt --include="${packages[*]}" bookworm "$KVM_TREE.part"
    mv "$KVM_TREE.part" "$KVM_TREE"
}

create_kvm_disk() {
    local etc=$KVM_TREE/etc address
    address=$(reserve_address $KVM_HOST)
    mkdir -p "$KVM_TREE"{"$VENV",/var/lib/nova/instances,/root/.ssh} "$etc/nova"
    rsync -a --delete "$VENV/" "$KVM_TREE$VENV/"
    echo $KVM_HOST.lab.test >"$etc/hostname"
    printf '%s\n' '127.0.0.1 localhost' "$address $KVM_HOST.lab.test $KVM_HOST" >"$etc/hosts"
    echo '/dev/vda / ext4 defaults 0 0' >"$etc/fstab"
    # The address that QEMU's user network gives. That network leads nowhere.
    printf '%s\n' '[Match]' 'Type=ether' '[Network]' 'DHCP=ipv4' >"$etc/systemd/network/lab.network"
    rm -f "$etc"/ssh/ssh_host_*
    cp -p "$LAB/etc/host_key" "$etc/ssh/ssh_host_ed25519_key"
    cp "$LAB/etc/user_key.pub" "$KVM_TREE/root/.ssh/authorized_keys"
    cp "$LAB/etc/nova-base.conf" "$etc/nova/nova.conf"
    # Of four CPUs, one in each NUMA node is for pinned guests.
    printf '%s\n' '[DEFAULT]' "host = $KVM_HOST" "my_ip = $address" 'state_path = /var/lib/nova' \
        'compute_driver = libvirt.LibvirtDriver' \
        '[compute]' 'cpu_shared_set = 0,2' 'cpu_dedicated_set = 1,3' \
        '[libvirt]' 'virt_type = qemu' 'tb_cache_size = 32' >"$etc/nova/nova-compute.conf"
    cat >"$etc/systemd/system/nova-compute.service" <<END
[Unit]
After=libvirtd.service
[Service]
ExecStart=$VENV/bin/nova-compute --config-file /etc/nova/nova.conf \\
    --config-file /etc/nova/nova-compute.conf
TimeoutStopSec=10
StandardOutput=journal+console
END
    systemctl --quiet --root "$KVM_TREE" enable systemd-networkd
    mkfs.ext4 -q -d "$KVM_TREE" "$LAB/hosts/$KVM_HOST/disk" 12G >/dev/null
}

on_kvm_host() {  # COMMAND...
    # shellcheck disable=SC2029  # it is quoted for the other side
    ssh -F "$LAB/ssh_config" -o ConnectTimeout=30 $KVM_HOST "${*@Q}"
}

kvm_host() {
    local root=$LAB/hosts/$KVM_HOST port forwards=()
    require_up
    [ "$RELEASE" = newest ] || die "the KVM host runs only the newest release"
    ! pid_of $KVM_HOST >/dev/null || die "$KVM_HOST is running already"
    build_kvm_tree
    [ -f "$root/disk" ] || create_kvm_disk
    spawn $KVM_HOST qemu-system-x86_64 -accel "tcg,thread=${LAB_KVM_THREADS:-multi}" \
        -machine q35 -cpu EPYC,+svm,+npt -smp 4,sockets=2 -m 4G \
        -object memory-backend-ram,id=m0,size=2G -numa node,cpus=0-1,memdev=m0 \
        -object memory-backend-ram,id=m1,size=2G -numa node,cpus=2-3,memdev=m1 \
        -kernel "$KVM_TREE/vmlinuz" -initrd "$KVM_TREE/initrd.img" \
        -append 'root=/dev/vda rw console=ttyS0 hugepages=256' \
        -drive "file=$root/disk,format=raw,if=virtio" -uuid "$(cat /proc/sys/kernel/random/uuid)" \
        -nic "user,model=virtio-net-pci,restrict=on,hostfwd=tcp:$(cat "$root/address"):2222-:22" \
        -nodefaults -display none -serial stdio
    await "sshd on $KVM_HOST" on_kvm_host true
    for port in 15000 15673 18774 18776 18778 19292 19696; do
        forwards+=(-R "$port:127.0.0.1:$port")
    done
    spawn $KVM_HOST-tunnel ssh -F "$LAB/ssh_config" -N "${forwards[@]}" $KVM_HOST
    restart_compute $KVM_HOST
    discover_hosts $KVM_HOST
}
