# shellcheck shell=bash
# An emulated Kubernetes node, with pods for libvirt and nova-compute as OpenStack-Helm lays them
# out. The control plane needs no privileges, so it runs outside, on loopback.

KUBERNETES_HOST=kube-01
KUBERNETES=$LAB/trees/kubernetes
KUBERNETES_TREE=$LAB/trees/kubelet
KUBERNETES_PORT=16443

kubectl() { "$KUBERNETES/bin/kubectl" --kubeconfig "$LAB/hosts/$KUBERNETES_HOST/kubeconfig" "$@"; }

install_kubernetes() {  # a release that still works with Debian 12's containerd
    [ -x "$KUBERNETES/bin/kubelet" ] && return
    command -v micromamba >/dev/null || die "Kubernetes comes from conda-forge; install micromamba"
    micromamba create --quiet --yes --prefix "$KUBERNETES" --channel conda-forge etcd \
        kubernetes-{server,node,client}=1.34 >/dev/null
}

write_kubernetes_logins() {  # the context "prober" has only the rights that the manual asks for
    local root=$LAB/hosts/$KUBERNETES_HOST user
    openssl req -x509 -newkey rsa:2048 -noenc -days 3650 -subj /CN=lab \
        -addext subjectAltName=IP:127.0.0.1 -keyout "$root/key" -out "$root/certificate" 2>/dev/null
    printf '%s\n' admin-secret,admin,1,system:masters prober-secret,prober,2 >"$root/tokens"
    kubectl config set-cluster lab --server https://127.0.0.1:$KUBERNETES_PORT \
        --certificate-authority "$root/certificate" --embed-certs
    for user in admin prober; do
        kubectl config set-credentials $user --token $user-secret
        kubectl config set-context $user --cluster lab --user $user
    done
    kubectl config use-context admin
} >/dev/null

import_images() {  # TREE: unpacking an image would take the emulated machine several minutes
    unshare --mount --net --pid --fork --mount-proc="$1/proc" chroot "$1" sh -ec '
        containerd --config /dev/null --log-level fatal &
        ctr --namespace k8s.io images import -' <"$IMAGES/old.tar" >/dev/null
}

create_kubernetes_host() {
    local root=$LAB/hosts/$KUBERNETES_HOST tree=$LAB/hosts/$KUBERNETES_HOST/tree
    local MACHINE_PACKAGES=(systemd-{sysv,container} udev dbus kmod openssh-server python3
        linux-image-cloud-amd64 containerd runc)
    install_kubernetes
    build_tree "$KUBERNETES_TREE" --variant=apt
    build_images
    locked reserve_address $KUBERNETES_HOST >/dev/null
    rm -rf "$tree"
    cp -a "$KUBERNETES_TREE" "$tree"
    mkdir -p "$tree"{"$VENV",/var/lib/{libvirt,nova/instances},/etc/{libvirt/qemu,kubernetes}}
    rsync -a --link-dest="$VENV" "$VENV/" "$tree$VENV/"
    write_kubernetes_logins
    import_images "$tree"
    cp "$KUBERNETES/bin/kubelet" "$tree/usr/local/bin/"
    cp "$root/kubeconfig" "$HERE/kubernetes/kubelet.yaml" "$tree/etc/kubernetes/"
    cp "$HERE/kubernetes/containerd.toml" "$tree/etc/containerd/config.toml"
    printf '%s\n' '[Service]' 'Restart=always' "ExecStart=kubelet --node-ip 10.0.2.15 \
--config /etc/kubernetes/kubelet.yaml --kubeconfig /etc/kubernetes/kubeconfig" \
        >"$tree/etc/systemd/system/kubelet.service"
    create_disk $KUBERNETES_HOST "$tree"
    rm -r "$tree"
}

inside_kubernetes() {  # in a mount namespace, where the node's name leads to its tunnel
    local root=$LAB/hosts/$KUBERNETES_HOST etcd=http://127.0.0.1:12379
    echo "$(cat "$root/address") $KUBERNETES_HOST.lab.test" >"$root/hosts"
    mount --bind "$root/hosts" /etc/hosts
    "$KUBERNETES/bin/etcd" --data-dir "$root/etcd" --listen-peer-urls http://127.0.0.1:12380 \
        --{listen,advertise}-client-urls=$etcd &
    no_proxy='*' "$KUBERNETES/bin/kube-apiserver" --etcd-servers $etcd \
        --{bind,advertise}-address=127.0.0.1 --secure-port $KUBERNETES_PORT \
        --endpoint-reconciler-type none --kubelet-preferred-address-types Hostname \
        --tls-cert-file "$root/certificate" --tls-private-key-file "$root/key" \
        --service-account-{key,signing-key}-file="$root/key" --service-account-issuer lab \
        --token-auth-file "$root/tokens" --authorization-mode RBAC --allow-privileged \
        --disable-admission-plugins ServiceAccount,TaintNodesByCondition &
    await 'the Kubernetes API' kubectl get --raw /readyz
    "$KUBERNETES/bin/kube-controller-manager" --kubeconfig "$root/kubeconfig" --secure-port 0 \
        --leader-elect=false --controllers daemonset &
    wait
}

pod_nova_conf() {
    sed '/^\[api_database]/,+1d' "$LAB/etc/nova-base.conf"
    printf '%s\n' '[DEFAULT]' "host = $KUBERNETES_HOST" 'state_path = /var/lib/nova' \
        "my_ip = $(cat "$LAB/hosts/$KUBERNETES_HOST/address")" 'compute_driver = libvirt.LibvirtDriver'
}

create_pods() {
    kubectl create namespace openstack
    kubectl --namespace openstack create secret generic etc \
        --from-literal "nova.conf=$(pod_nova_conf)" \
        --from-literal "qemu.conf=$(printf '%s\n' {user,group}' = "nova"' 'stdio_handler = "file"')" \
        --from-literal "libvirtd.conf=$(printf '%s\n' auth_unix_{ro,rw}' = "none"')"
    sed "s|@VENV@|$VENV|" "$HERE/kubernetes/openstack.yaml" | kubectl --namespace openstack apply -f -
} >/dev/null

kubernetes_host() {
    local root=$LAB/hosts/$KUBERNETES_HOST
    require_stopped $KUBERNETES_HOST
    [ "$RELEASE" = newest ] || die "$KUBERNETES_HOST runs only the newest release"
    is_machine $KUBERNETES_HOST || create_kubernetes_host
    spawn $KUBERNETES_HOST-control-plane unshare --mount "$0" inside-kubernetes
    start_machine $KUBERNETES_HOST qemu-system-x86_64 -accel "tcg,thread=${LAB_KVM_THREADS:-multi}" \
        -nodefaults -machine q35 -cpu EPYC,+svm,+npt -smp 2 -m 4G \
        -kernel "$KUBERNETES_TREE/vmlinuz" -initrd "$KUBERNETES_TREE/initrd.img" \
        -append 'root=LABEL=root rw console=ttyS0 mitigations=off' \
        -device virtio-blk-pci,drive=disk -device virtio-net-pci,netdev=net
    start_tunnel $KUBERNETES_HOST -R $KUBERNETES_PORT:127.0.0.1:$KUBERNETES_PORT \
        -L "$(cat "$root/address"):10250:127.0.0.1:10250"
    await 'the Kubernetes API' kubectl get --raw /readyz
    kubectl get namespace openstack >/dev/null 2>&1 || create_pods
    on_machine $KUBERNETES_HOST systemctl start kubelet
    await 'the pod of nova-compute' kubectl --namespace openstack exec daemonset/nova-compute-default -- true
    discover_hosts $KUBERNETES_HOST
    echo "export KUBECONFIG=$root/kubeconfig PATH=$KUBERNETES/bin:\$PATH"
}
