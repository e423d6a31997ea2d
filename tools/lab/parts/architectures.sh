# shellcheck shell=bash
# Emulated Arm and POWER machines with libvirt, and with Nova's configuration but not Nova.
# Their programs cannot run here, so the packages are only unpacked, and not configured.

unpack_tree() {  # TREE ARCHITECTURE PACKAGE...
    [ -f "$1/boot/initrd" ] && return
    apt_install kmod systemd
    build_tree "$1" --variant=extract --architectures="$2" --include='?essential' \
        --include="usr-is-merged busybox-static ${*:3}"
    configure_tree "$1"
    build_initrd "$1"
}

configure_tree() {  # TREE: the little that is needed of what the packages' scripts do
    cp "$1/usr/share/base-passwd/passwd.master" "$1/etc/passwd"
    cp "$1/usr/share/base-passwd/group.master" "$1/etc/group"
    printf '%s\n' 'u sshd -' 'u libvirt-qemu 64055' 'm libvirt-qemu kvm' 'g libvirt -' \
        >"$1/usr/lib/sysusers.d/lab.conf"
    rm -f "$1"/etc/{,g}shadow
    systemd-sysusers --root "$1" 2>/dev/null
    rm -r "$1/var/run"
    ln -s /run "$1/var/run"
    touch "$1"/etc/{machine-id,ssh/sshd_config}
    # libvirt starts when it is first asked.
    SYSTEMCTL_SKIP_SYSV=1 systemctl --quiet --root "$1" enable ssh.service libvirtd{,-ro}.socket
    mkdir -p "$1/etc/nova"
    printf '%s\n' '[DEFAULT]' 'compute_driver = libvirt.LibvirtDriver' \
        '[libvirt]' 'virt_type = kvm' >"$1/etc/nova/nova.conf"
}

build_initrd() {  # TREE: it loads the drivers of the disk, and mounts that
    local dir=$1.initrd release path
    release=$(ls "$1/lib/modules")
    depmod --basedir "$1" "$release"
    mkdir -p "$dir"/{dev,root}
    cp "$1/bin/busybox" "$dir/"
    {
        echo '#!/busybox sh'
        while read -r path; do
            cp "$path" "$dir/"
            echo "/busybox insmod /${path##*/}"
        done < <(modprobe --dirname "$1" --set-version "$release" --show-depends --all \
            crc32c_generic nvme ext4 | awk '$1 == "insmod" && !seen[$2]++ {print $2}')
        printf '%s\n' '/busybox mount -t devtmpfs dev /dev' \
            'until /busybox mount -t ext4 /dev/nvme0n1p1 /root; do /busybox sleep 1; done' \
            'exec /busybox switch_root /root /lib/systemd/systemd'
    } >"$dir/init"
    chmod +x "$dir/init"
    (cd "$dir" && find . | cpio -o -H newc --quiet) >"$1/boot/initrd"
    rm -r "$dir"
}

start_tree() {  # NAME TREE QEMU OPTION...
    if ! is_machine "$1"; then
        locked reserve_address "$1" >/dev/null
        create_disk "$1" "$2"
    fi
    # On a busy machine, systemd's usual limits are too short.
    start_machine "$1" "${@:3}" -accel tcg -m 2G \
        -kernel "$2"/boot/vmlinu?-* -initrd "$2/boot/initrd" \
        -append 'quiet systemd.default_timeout_start_sec=900 systemd.default_device_timeout_sec=900'
}

arm_host() {  # LEVEL: the exception level at which the kernel starts
    local tree=$LAB/trees/arm64 virtualization
    case $1 in
        el2) virtualization=on ;;
        el1) virtualization=off ;;
        *) die "the levels are el2 and el1, not '$1'" ;;
    esac
    require_stopped arm-01
    apt_install qemu-system-arm
    unpack_tree "$tree" arm64 linux-image-arm64 qemu-system-arm
    start_tree arm-01 "$tree" qemu-system-aarch64 -cpu cortex-a72 \
        -machine "virt,gic-version=3,virtualization=$virtualization" \
        -device nvme,drive=disk,serial=lab -device e1000e,netdev=net
}

power_host() {  # PLATFORM
    local tree=$LAB/trees/ppc64el machine buses=(pci.0 pci.0)
    case $1 in
        powernv) machine=powernv9 buses=(pcie.0 pcie.1) ;;
        pseries) machine=pseries,x-vof=on ;;
        pseries-nested) machine=pseries,x-vof=on,cap-nested-hv=on ;;
        *) die "the platforms are powernv, pseries and pseries-nested, not '$1'" ;;
    esac
    require_stopped power-01
    apt_install qemu-system-ppc
    unpack_tree "$tree" ppc64el linux-image-powerpc64le qemu-system-ppc
    start_tree power-01 "$tree" qemu-system-ppc64 -machine "$machine" -cpu power9 -vga none \
        -device "nvme,drive=disk,serial=lab,bus=${buses[0]}" \
        -device "e1000e,netdev=net,bus=${buses[1]}"
}
