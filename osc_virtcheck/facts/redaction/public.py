"""The words of Nova, libvirt and the installers, which name no site.

A word that a question looks for has to be here, or redacting changes the
answer. Any other word may be left out.
"""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


BOOLEANS = _words('true false')

# Each is an extra spec with a colon, and an image property with an underscore.
_HARDWARE = _words(
    """
    architecture cdrom_bus cpu_cores cpu_dedicated_mask cpu_policy
    cpu_realtime cpu_realtime_mask cpu_sockets cpu_thread_policy cpu_threads
    disk_bus emulation_architecture emulator_threads_policy
    ephemeral_encryption ephemeral_encryption_format firmware_stateless
    firmware_type hide_hypervisor_id input_bus locked_memory machine_type
    maxphysaddr_bits maxphysaddr_mode mem_encryption mem_encryption_model
    mem_page_size numa_cpus numa_mem numa_nodes pci_numa_affinity_policy pmem
    pointer_model sound_model tpm_model tpm_secret_security tpm_version
    video_model vif_model viommu_model virtio_packed_ring vm_mode
    """
)

# The keys whose values are numbers, or among ``VALUES``.
SETTINGS = _words(
    """
    architecture cpu_allocation_ratio disk_allocation_ratio group_policy
    hide_hypervisor_id hypervisor_type hypervisor_version_requires
    img_hide_hypervisor_id img_hv_requested_version img_hv_type
    max_instances_per_host os:secure_boot os_secure_boot ram_allocation_ratio
    virtcheck_shared_disk vm_mode
    """
) | {f'hw{mark}{name}' for name in _HARDWARE for mark in ':_'}

# The keys whose values the site makes up.
LABELS = _words(
    """
    accel:device_profile availability_zone instance_type os_distro os_type
    pci_passthrough:alias
    """
)

VALUES = BOOLEANS | _words(
    """
    t f y n yes no on off
    aarch64 alpha amd64 armv6 armv7b armv7l cris i386 i486 i586 i686 ia64 lm32
    m68k microblaze microblazeel mips mips64 mips64el mipsel openrisc parisc
    parisc64 ppc ppc64 ppc64le ppcemb ppcle riscv64 s390 s390x sh4 sh4eb sparc
    sparc64 unicore32 x86_32 x86_32p x86_64 xtensa xtensaeb
    ac97 amd-sev amd-sev-es amd-sev-snp any baremetal bios dedicated
    deployment disabled emulate es1370 forbidden host hv hvm ich6 ich9
    intel-tdx isolate kvm large legacy luks luksv2 mixed none optional
    passthrough pcspk plain prefer preferred qemu require required sb16 share
    shared small socket tpm-crb tpm-tis uefi usb usbtablet user virtio
    """
)

# Numbers, sizes, CPU masks and version rules. No address or ID fits.
_NUMBER = r'\d{1,11}(\.\d{1,9}){0,2}|\.\d{1,9}'
_FIGURE = (
    rf'\s*(([-+^<>]|[<>=!]=)\s*)?({_NUMBER})'
    r'(\s*-\s*\d{1,5}|([KMGTPEZYRQ]i?)?(b|bit|B))?\s*'
)
FIGURES = re.compile(rf'{_FIGURE}(,{_FIGURE})*,?')
MACHINE_TYPE = re.compile(
    r'(pc|q35|virt|pseries|s390-ccw-virtio)(-q35|-i440fx)?'
    rf'(-(rhel)?({_NUMBER}))?'
)

# Of virt_type, cpu_mode and images_type.
CHOICES = _words(
    """
    custom default flat host-model host-passthrough kvm lvm lxc none parallels
    ploop qcow2 qemu raw rbd uml xen
    """
)
DRIVER = re.compile(
    r'(nova\.virt\.)?(fake|hyperv|ironic|libvirt|powervm|vmwareapi|xenapi|zvm)'
    r'(?=\.|$)((\.driver)?\.(Fake|Ironic|Libvirt|VMwareVC)Driver$)?'
)

HINTS = _words(
    """
    build_near_host_ip cidr different_cell different_host group query
    same_host target_cell
    """
)
CONSUMER_TYPES = _words('INSTANCE MIGRATION')

PATH = re.compile(
    r'(/etc/kolla/nova-compute|/var/lib/openstack(/config)?/nova|'
    r'(/var/snap/openstack-hypervisor/common|'
    r'/var/lib/config-data/puppet-generated/nova_libvirt)?/etc/nova)'
    r'/nova(-compute|-cpu)?\.conf'
)
RUNNER = re.compile(
    r'(kolla-|tripleo_|edpm_|openstack-|openstack-hypervisor\.)?'
    r'(nova[-_](compute|libvirt|virtqemud)|libvirtd|virtqemud|devstack@n-cpu)'
    r'(-container)?(\.service)?'
)
DEVICE = re.compile(r'/dev/(h|s|v|xv)d[a-z]')

_SERVICE = '(Nova|Placement|Keystone|Glance|Cinder)'
# What may be quoted from the reason for a failed read.
CAUSE = re.compile(
    rf'{_SERVICE} (answered \d{{3}}\b|cannot be reached|did not answer|'
    'is not in the service catalog|sent an answer that cannot be read)|'
    "a cell is down|Nova's record cannot be read|has a malformed value|"
    'the hypervisor does not use libvirt|nova-compute is not running|'
    'nova-compute logs to no file and to no unit|[Pp]ermission denied|'
    'timed out|Connection refused|Host key verification failed'
)

# A word in a version. The public ones are those that distributions use.
VERSION_WORD = re.compile(
    r'(?P<public>(?<=\d\+)[0-9a-f]{8}\b|(?:amd|arm|aarch|ppc|s|x|b|u|k|el|le|rt'
    r'|uek|deb|bpo|dfsg|ds|ubuntu|esm|build|cloud|module|generic|lowlatency'
    r'|powerpc|kvm|aws|azure|gcp|oracle|oem|nvidia|fips|debug)(?![^\d.:+~_-]))'
    r'|[^\d.:+~_-]+'
)
