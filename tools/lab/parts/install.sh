# shellcheck shell=bash
# Install the services of each release, and build the guest image.

PYPI_SERVICES=(nova==34.0.0 openstack-placement==16.0.0 keystone==30.0.0 glance==33.0.0
    neutron==29.0.0 cinder==29.0.0)

apt_get() {
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300 "$@"
}

unpack_packages() {  # ROOT PACKAGE...: these, and whatever they need that the machine lacks
    local debs=$1.debs path
    mkdir -p "$debs/partial"
    apt_get install -y --no-install-recommends --download-only --reinstall \
        -o Dir::Cache::archives="$debs" "${@:2}" >/dev/null
    for path in "$debs"/*.deb; do dpkg-deb -x "$path" "$1"; done
    rm -r "$debs"
}

apt_install() { apt_get install -y --no-install-recommends --no-upgrade "$@" >/dev/null; }

install() {  # every step can be repeated, so a second run finishes an interrupted one
    [ "$EUID" -eq 0 ] || die "install needs root"
    apt_get update
    apt_install libvirt-daemon libvirt-daemon-driver-qemu libvirt-clients dmidecode \
        qemu-system-x86 qemu-utils seabios ipxe-qemu \
        rabbitmq-server mariadb-server memcached openssh-server rsync \
        python3-venv python3-dev gcc libc6-dev libvirt-dev pkg-config \
        busybox-static syslinux syslinux-common mtools dosfstools cpio \
        ca-certificates curl jq
    id libvirt-qemu >/dev/null 2>&1 ||
        useradd --system --user-group --no-create-home libvirt-qemu
    [ -x "$VENV/bin/pip" ] || /usr/bin/python3 -m venv "$VENV"
    [ -x "$VENV/bin/uv" ] || "$VENV/bin/pip" install -q uv
    "$VENV/bin/uv" pip install -q --compile-bytecode -p "$VENV" "${PYPI_SERVICES[@]}" \
        libvirt-python==11.10.0 pymysql gunicorn python-memcached
    [ "$RELEASE" != zed ] || install_zed
}

install_zed() {  # Debian 12's own packages, unpacked and not installed, so that no service starts
    local debs=$SERVICES/debs root=$SERVICES/root path
    [ -f "$SERVICES/installed" ] && return
    rm -rf "$SERVICES"
    /usr/bin/python3 -m venv --system-site-packages --without-pip "$SERVICES"
    mkdir -p "$debs/partial"
    apt_install --download-only -o Dir::Cache::archives="$debs" gunicorn \
        python3-{nova,placement,keystone,glance,neutron,cinder,libvirt,pymysql,memcache}
    (cd "$debs" && apt_get download -o APT::Sandbox::User=root {nova,glance,neutron,cinder}-common \
        nova-{compute,conductor,scheduler} cinder-{scheduler,volume})
    for path in "$debs"/*.deb; do dpkg-deb -x "$path" "$root"; done
    rm -r "$debs"
    echo "$root/usr/lib/python3/dist-packages" >"$SERVICES/lib/python3.11/site-packages/zed.pth"
    for path in "$root"/usr/bin/{{nova,placement,keystone,glance,neutron,cinder}-*,gunicorn}; do
        sed "1c#!$BIN/python" "$path" >"$BIN/${path##*/}"
    done
    printf '%s\n' "#!$BIN/python" 'from oslo_privsep.daemon import helper_main' 'helper_main()' \
        >"$BIN/privsep-helper"
    chmod +x "$BIN"/{*-*,gunicorn}
    mkdir "$SERVICES/etc"
    for path in nova glance neutron cinder; do
        ln -s "$root/usr/share/$path-common" "$SERVICES/etc/$path"
    done
    touch "$SERVICES/installed"
}

guest_image() {  # a 24 MiB disk that boots Debian's kernel to an idle init and logs to the console
    local dir=$LAB/guest kernel
    [ -f "$dir/guest.img" ] && return
    rm -rf "$dir"
    mkdir -p "$dir/root/bin"
    kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/{print $2}')
    (
        cd "$dir"
        apt-get download -qq "$kernel"
        dpkg-deb --fsys-tarfile linux-image*.deb | tar -x --wildcards './boot/vmlinuz*'
        cp /bin/busybox root/bin/
        printf '%s\n' '#!/bin/busybox sh' 'echo guest is up' \
            'while :; do /bin/busybox sleep 3600; done' >root/init
        chmod +x root/init
        (cd root && find . | cpio -o -H newc --quiet | gzip) >initrd
        printf '%s\n' 'DEFAULT l' 'LABEL l' 'KERNEL vmlinuz' \
            'APPEND initrd=initrd console=ttyS0' >syslinux.cfg
        cp boot/vmlinuz* vmlinuz
        mkfs.vfat -C disk 24576 >/dev/null
        syslinux disk
        mcopy -i disk vmlinuz initrd syslinux.cfg ::
        mv disk guest.img
    )
}
