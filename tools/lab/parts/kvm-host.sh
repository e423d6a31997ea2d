# shellcheck shell=bash
# An emulated x86 machine with real KVM and Nova. It boots from its own disk, on an older kernel
# than its apt offers, and joins the cloud again after a reboot.

KVM_HOST=kvm-01
KVM_TREE=$LAB/trees/amd64
# This flavour has KVM too, and is much quicker to install than the usual one.
KVM_KERNEL=linux-image-cloud-amd64

build_kvm_tree() {
    local versions packages=(qemu-system-x86 qemu-utils seabios ipxe-qemu grub-pc-bin python3-apt
        sudo iproute2 dmidecode procps)
    mapfile -t versions < <(apt-cache madison $KVM_KERNEL | awk '{print $3}' | sort -uV)
    [ ${#versions[@]} -gt 1 ] || die "Debian has only one version of $KVM_KERNEL at present"
    build_tree "$KVM_TREE" --variant=apt --include="${packages[*]} $KVM_KERNEL=${versions[0]}"
    [ -f "$KVM_TREE/srv/updates/Packages" ] || offer_newest_kernel
}

offer_newest_kernel() (  # from a repository on the host's own disk, which has nothing else
    apt_install dpkg-dev
    echo 'deb [trusted=yes] file:/srv/updates ./' >"$KVM_TREE/etc/apt/sources.list"
    # The usual initrd, with every driver, takes minutes to build under emulation.
    echo MODULES=list >"$KVM_TREE/etc/initramfs-tools/conf.d/lab"
    printf '%s\n' virtio_pci virtio_blk >"$KVM_TREE/etc/initramfs-tools/modules"
    mkdir -p "$KVM_TREE/srv/updates"
    cd "$KVM_TREE/srv/updates" || exit
    apt_get download -o APT::Sandbox::User=root $KVM_KERNEL \
        "$(apt-cache depends $KVM_KERNEL | awk '/Depends: linux-image/{print $2}')"
    dpkg-scanpackages . >Packages 2>/dev/null
)

install_nova() {  # ADDRESS
    local etc=$KVM_TREE/etc
    mkdir -p "$KVM_TREE"{"$VENV",/var/lib/nova/instances} "$etc/nova"
    rsync -a --delete "$VENV/" "$KVM_TREE$VENV/"
    sed '/^\[api_database]/,+1d' "$LAB/etc/nova-base.conf" >"$etc/nova/nova.conf"
    # Of four CPUs, one in each NUMA node is for pinned guests.
    printf '%s\n' '[DEFAULT]' "host = $KVM_HOST" "my_ip = $1" 'state_path = /var/lib/nova' \
        'compute_driver = libvirt.LibvirtDriver' \
        '[compute]' 'cpu_shared_set = 0,2' 'cpu_dedicated_set = 1,3' \
        '[libvirt]' 'virt_type = qemu' 'tb_cache_size = 32' >"$etc/nova/nova-compute.conf"
    cat >"$etc/systemd/system/nova-compute.service" <<END
[Unit]
After=libvirtd.service ssh.service
[Service]
ExecStart=$VENV/bin/nova-compute --config-file /etc/nova/nova.conf \\
    --config-file /etc/nova/nova-compute.conf
Restart=on-failure
TimeoutStopSec=10
StandardOutput=journal+console
[Install]
WantedBy=multi-user.target
END
    systemctl --quiet --root "$KVM_TREE" enable nova-compute
}

install_grub() {  # DISK: before its partition. Debian points /vmlinuz at the kernel installed last.
    printf '%s\n' 'linux /vmlinuz root=LABEL=root rw console=ttyS0 hugepages=256' \
        'initrd /initrd.img' boot >"$KVM_TREE/boot/lab.cfg"
    chroot "$KVM_TREE" grub-mkimage --format=i386-pc --config=/boot/lab.cfg --output=/boot/core.img \
        --prefix='(hd0,msdos1)/boot' biosdisk part_msdos ext2 linux
    # The rest of the first sector is the partition table.
    dd if="$KVM_TREE/usr/lib/grub/i386-pc/boot.img" of="$1" bs=440 count=1 conv=notrunc status=none
    dd if="$KVM_TREE/boot/core.img" of="$1" seek=1 conv=notrunc status=none
}

kvm_host() {
    require_stopped $KVM_HOST
    [ "$RELEASE" = newest ] || die "the KVM host runs only the newest release"
    if ! is_machine $KVM_HOST; then
        build_kvm_tree
        install_nova "$(locked reserve_address $KVM_HOST)"
        create_disk $KVM_HOST "$KVM_TREE"
        install_grub "$LAB/hosts/$KVM_HOST/disk"
    fi
    start_machine $KVM_HOST qemu-system-x86_64 -accel "tcg,thread=${LAB_KVM_THREADS:-multi}" \
        -nodefaults -machine q35 -cpu EPYC,+svm,+npt -smp 4,sockets=2 -m 4G \
        -object memory-backend-ram,id=m0,size=2G -numa node,cpus=0-1,memdev=m0 \
        -object memory-backend-ram,id=m1,size=2G -numa node,cpus=2-3,memdev=m1 \
        -device virtio-blk-pci,drive=disk,bootindex=0 -device virtio-net-pci,netdev=net
    start_tunnel $KVM_HOST
    discover_hosts $KVM_HOST
}
