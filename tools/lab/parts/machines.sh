# shellcheck shell=bash
# Debian machines that QEMU emulates in software, the CPU's virtualization extensions included.
# So each has a /dev/kvm of its own, and ours is not used. `wipe` keeps their trees of files.

MACHINE_PACKAGES=(systemd-sysv udev dbus kmod libvirt-daemon-system libvirt-clients
    openssh-server python3)

is_machine() { [ -f "$LAB/hosts/$1/disk" ]; }  # NAME

require_stopped() {  # NAME
    require_up
    ! pid_of "$1" >/dev/null || die "$1 is running already"
}

build_tree() {  # TREE MMDEBSTRAP_OPTION...
    [ -d "$1" ] && return
    apt_install mmdebstrap e2fsprogs fdisk
    rm -rf "$1.part"
    mkdir -p "$1.part"
    mmdebstrap --quiet --include="${MACHINE_PACKAGES[*]}" "${@:2}" bookworm "$1.part"
    mv "$1.part" "$1"
}

create_disk() {  # NAME TREE: a disk with one partition. The host has its address already.
    local etc=$2/etc root=$LAB/hosts/$1
    echo "$1.lab.test" >"$etc/hostname"
    printf '%s\n' '127.0.0.1 localhost' "$(cat "$root/address") $1.lab.test $1" >"$etc/hosts"
    echo 'LABEL=root / ext4 defaults 0 0' >"$etc/fstab"
    # The address that QEMU's user network gives. That network leads nowhere.
    printf '%s\n' '[Match]' 'Type=ether' '[Network]' 'DHCP=ipv4' >"$etc/systemd/network/lab.network"
    systemctl --quiet --root "$2" enable systemd-networkd
    rm -f "$etc"/ssh/ssh_host_*
    cp -p "$LAB/etc/host_key" "$etc/ssh/ssh_host_ed25519_key"
    mkdir -p "$2/root/.ssh"
    cp "$LAB/etc/user_key.pub" "$2/root/.ssh/authorized_keys"
    truncate --size=$((12 * 1024 + 1))M "$root/disk"
    echo 'start=1MiB, bootable' | sfdisk --quiet "$root/disk"
    mkfs.ext4 -q -F -L root -E offset=$((1 << 20)) -d "$2" "$root/disk" 12G
}

start_machine() {  # NAME QEMU OPTION...: the options attach the drive "disk" and the netdev "net"
    local root=$LAB/hosts/$1
    # The last login prompt did not end its line.
    echo >>"$LAB/log/$1.log"
    spawn "$@" -display none -serial stdio -uuid "$(cat /proc/sys/kernel/random/uuid)" \
        -drive "id=disk,if=none,format=raw,file=$root/disk" \
        -netdev "user,id=net,restrict=on,hostfwd=tcp:$(cat "$root/address"):2222-:22"
    await_log "$1" 'login:'
    await "sshd on $1" on_machine "$1" true
}

start_tunnel() {  # NAME [SSH_OPTION...]: to the control plane; it connects again after a reboot
    local port forwards=("${@:2}")
    for port in 15000 15673 18774 18776 18778 19292 19696; do
        forwards+=(-R "$port:127.0.0.1:$port")
    done
    spawn "$1-tunnel" sh -c 'while sleep 1; do "$@"; done' - \
        ssh -F "$LAB/ssh_config" -N -o ConnectTimeout=30 -o ServerAliveInterval=20 \
        -o ExitOnForwardFailure=yes "${forwards[@]}" "$1"
}

on_machine() {  # NAME COMMAND...
    local name=$1; shift
    # shellcheck disable=SC2029  # it is quoted for the other side
    ssh -F "$LAB/ssh_config" -o ConnectTimeout=30 "$name" "${*@Q}"
}
