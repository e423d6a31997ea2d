# shellcheck shell=bash
# Hosts with swtpm, and the Barbican that keeps the secrets of TPMs and of encrypted volumes.

create_barbican() {
    apt_install swtpm swtpm-tools cryptsetup-bin
    "$VENV/bin/uv" pip install -q -p "$VENV" barbican==23.0.0
    sql -e 'create database if not exists barbican character set utf8'
    populate key-manager
    { common_conf barbican; cat <<END
[DEFAULT]
host_href = http://127.0.0.1:19311
db_auto_create = true
[simple_crypto_plugin]
kek = $(head -c 32 /dev/urandom | basenc --base64url)
END
    } >"$LAB/etc/barbican.conf"
}

provide_barbican() {
    [ -f "$LAB/etc/barbican.conf" ] || create_barbican
    start_apis barbican
}

tpm_host() {  # NAME
    local root=$LAB/hosts/$1
    require_new_host "$1"
    [ "$RELEASE" = newest ] || die "Barbican runs only with the newest release"
    locked provide_barbican
    locked create_host "$1" cell1
    printf '%s\n' swtpm_{user,group}' = "root"' >>"$root/etc/libvirt/qemu.conf"
    printf '%s\n' 'swtpm_enabled = true' swtpm_{user,group}' = root' \
        >>"$root/etc/nova/nova-compute.conf"
    start_host "$1"
    discover_hosts "$1"
}
