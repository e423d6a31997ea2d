# shellcheck shell=bash
# Upgrade QEMU on one host. The machine's own files stay as they are.

use_own_directory() {  # NAME PATH: from here on, what the host writes there is its own
    local layer=$LAB/hosts/$1/layers/${2##*/}
    ! grep -qF "upperdir=$layer/upper," /proc/self/mounts || return 0
    mkdir -p "$layer"/{upper,work}
    mount -t overlay -o "lowerdir=$2,upperdir=$layer/upper,workdir=$layer/work" overlay "$2"
}

use_own_packages() {  # NAME
    use_own_directory "$1" /usr/bin
    use_own_directory "$1" /var/lib/dpkg
}

inside_upgrade() {  # NAME
    local program=/usr/bin/qemu-system-x86_64 package=qemu-system-x86 version count=0
    [ ! /proc/self/ns/mnt -ef "/proc/$PPID/ns/mnt" ] || die "run 'lab upgrade-qemu $1'"
    use_own_packages "$1"
    version=$(dpkg-query --show --showformat '${Version}' $package)
    [[ $version != *+lab* ]] || count=${version##*+lab}
    version=${version%+lab*}+lab$((count + 1))
    cp $program $program.dpkg-new
    echo "$version" >>$program.dpkg-new
    mv $program.dpkg-new $program
    sed -i "/^Package: $package\$/,/^\$/s/^Version: .*/Version: $version/" /var/lib/dpkg/status
    echo "$version"
}

upgrade_qemu() {  # HOST: prints the new version
    [[ $1 == compute-* && $1 != */* && -d $LAB/hosts/$1 ]] || die "there is no host like compute-03 named '$1'"
    on "$1" "$HERE/lab" inside-upgrade "$1"
}
