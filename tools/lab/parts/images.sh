# shellcheck shell=bash
# Container images with libvirt, built from Debian's packages. They have users and groups of their
# own, and get Nova as a volume. `wipe` keeps them.

IMAGES=$LAB/trees/images
IMAGE=localhost/compute
# As in Kolla, QEMU runs as nova, and reaches /dev/kvm through a group that the host lacks.
IMAGE_NOVA_ID=42436
IMAGE_KVM_GID=42427

pack_image() {  # TAG LAYER...: as `docker save` would
    local digests
    digests=$(cd "$IMAGES" && sha256sum "${@:2}" | sed 's/^/sha256:/; s/ .*//')
    jq -n --arg digests "$digests" '{os: "linux", architecture: "amd64",
        config: {Cmd: ["sleep", "infinity"], Env: ["PATH=/usr/sbin:/usr/bin"]},
        rootfs: {type: "layers", diff_ids: ($digests | split("\n"))}}' >"$IMAGES/config.json"
    jq -n --arg tag "$IMAGE:$1" '[{Config: "config.json", RepoTags: [$tag],
        Layers: $ARGS.positional}]' --args "${@:2}" >"$IMAGES/manifest.json"
    tar -C "$IMAGES" -cf "$IMAGES/$1.part" manifest.json config.json "${@:2}"
    mv "$IMAGES/$1.part" "$IMAGES/$1.tar"
}

build_images() {  # "old" has the oldest QEMU that Debian offers, and "new" the newest
    local root=$IMAGES/root versions qemu=(qemu-system-{x86,common,data} qemu-utils)
    local MACHINE_PACKAGES=(libvirt-{daemon,daemon-driver-qemu,clients} seabios ipxe-qemu dmidecode
        iproute2 procps python3)
    [ -f "$IMAGES/new.tar" ] && return
    mapfile -t versions < <(apt-cache madison qemu-system-x86 | awk '{print $3}' | sort -uV)
    rm -rf "$IMAGES"
    mkdir -p "$IMAGES/debs"
    build_tree "$root" --variant=apt --include="${qemu[*]/%/=${versions[0]}}"
    chroot "$root" groupadd --gid $IMAGE_KVM_GID kvm
    chroot "$root" groupadd --gid $IMAGE_NOVA_ID nova
    chroot "$root" useradd --uid $IMAGE_NOVA_ID --gid nova --groups kvm nova
    chroot "$root" useradd --system --user-group libvirt-qemu
    tar -C "$root" --numeric-owner -cf "$IMAGES/base" .
    pack_image old base

    (cd "$IMAGES/debs" && apt_get download -o APT::Sandbox::User=root "${qemu[@]}")
    dpkg --root "$root" --install "$IMAGES"/debs/*.deb >/dev/null
    (cd "$root" && find usr var/lib/dpkg -cnewer "$IMAGES/old.tar" -print0) |
        tar -C "$root" --numeric-owner --no-recursion --null -T - -cf "$IMAGES/update"
    pack_image new base update
    rm -r "$IMAGES"/{root,debs,base,update}
}
