"""Seeded flavors and images, sound and malformed, and Nova's view of them."""

import contextlib
import json
import pathlib
import subprocess
import uuid

from tools.environment import LAB_SCRIPT

# Bundles of extra specs that belong together.
CPU_SPECS = (
    {'hw:cpu_policy': 'dedicated'},
    {'hw:cpu_policy': 'dedicated', 'hw:emulator_threads_policy': 'isolate'},
    {'hw:cpu_policy': 'dedicated', 'hw:cpu_thread_policy': 'isolate'},
    {'hw:cpu_policy': 'dedicated', 'hw:cpu_thread_policy': 'require'},
    {'hw:cpu_policy': 'dedicated', 'hw:cpu_thread_policy': 'prefer'},
    {'hw:cpu_policy': 'mixed', 'hw:cpu_dedicated_mask': '^0'},
    {'hw:cpu_policy': 'mixed', 'hw:cpu_dedicated_mask': '0-3,^1-2'},
    {
        'hw:cpu_policy': 'mixed',
        'hw:cpu_realtime': 'yes',
        'hw:cpu_realtime_mask': '^0-1',
    },
    {'hw:cpu_policy': 'shared'},
    {'resources:PCPU': '4'},
    {'resources:VCPU': '3'},
)
OTHER_SPECS = (
    {'resources:VGPU': '1'},
    {'resources:DISK_GB': '0'},
    {'resources:MEMORY_MB': '1000'},
    {'resources1:VGPU': '1', 'resources_b:VGPU': '2', 'group_policy': 'none'},
    {'resources1:VCPU': '2', 'trait1:HW_CPU_X86_AVX2': 'required'},
    {'resources2:DISK_GB': '5', 'group_policy': 'isolate'},
    {'trait:HW_CPU_X86_AVX2': 'forbidden'},
    {'trait:CUSTOM_GOLD': 'required'},
    {'trait:HW_CPU_HYPERTHREADING': 'required'},
    {'hw:tpm_version': '2.0', 'hw:tpm_model': 'tpm-crb'},
    {'hw:tpm_version': '1.2'},
    {'hw:tpm_version': '2.0', 'hw:tpm_secret_security': 'host'},
    {'hw:mem_encryption': 'True'},
    {'hw:mem_encryption': 'on', 'hw:mem_encryption_model': 'amd-sev-es'},
    {'hw:mem_encryption': 'on', 'hw:mem_encryption_model': 'amd-sev-snp'},
    {'hw:mem_encryption': 'on', 'hw:mem_encryption_model': 'intel-tdx'},
    {'hw:pmem': '4GB, small-1,4GB,'},
    {'os:secure_boot': 'required'},
    {'hw:pci_numa_affinity_policy': 'socket'},
    {'hw:maxphysaddr_mode': 'emulate'},
    {'hw:maxphysaddr_mode': 'passthrough'},
    {'hw:virtio_packed_ring': 'true'},
    {'hw:ephemeral_encryption': '1', 'hw:ephemeral_encryption_format': 'luks'},
    {'hw:sound_model': 'virtio'},
    {'accel:device_profile': 'fpga'},
    {'hw:numa_nodes': '2'},
    {'hw:mem_page_size': 'large', 'hw:locked_memory': 'true'},
    {'hw:mem_page_size': '1GB'},
    {'hw:emulator_threads_policy': 'share'},
)
MALFORMED_SPECS = (
    {'resources:VGPU': 'one'},
    {'resources:VGPU': '-1'},
    {'resources:VCPU': '1.5'},
    {'resources:VGPU': ' 2 '},
    {'resources:vgpu': '1'},
    {'resources:GPU': '1'},
    {'resources!:VGPU': '1'},
    {'trait:HW_CPU_X86_AVX2': 'Required'},
    {'trait7:HW_CPU_X86_AVX2': 'required'},
    {'group_policy': 'apart'},
    {'hw:cpu_policy': 'Dedicated'},
    {'hw:cpu_policy': 'mixed'},
    {'hw:cpu_dedicated_mask': '3-1'},
    {'hw:cpu_dedicated_mask': '0-999'},
    {'hw:cpu_realtime': 'true'},
    {'hw:emulator_threads_policy': 'isolate'},
    {'hw:tpm_version': '2'},
    {'hw:tpm_model': 'tpm-crb'},
    {'hw:mem_encryption': 'maybe'},
    {'hw:mem_page_size': '2 MB'},
    {'hw:locked_memory': 'true'},
    {'hw:numa_nodes': '0'},
    {'os:secure_boot': 'yes'},
)
IMAGE_PROPERTIES = (
    {'hw_firmware_type': 'uefi'},
    {'hw_firmware_type': 'uefi', 'hw_firmware_stateless': 'true'},
    {'hw_firmware_type': 'uefi', 'hw_mem_encryption': 'true'},
    {'hw_firmware_stateless': 'true'},
    {
        'hw_firmware_type': 'uefi',
        'hw_firmware_stateless': 'true',
        'hw_video_model': 'none',
    },
    {'hw_machine_type': 'pc'},
    {'hw_cpu_policy': 'dedicated'},
    {'hw_cpu_policy': 'shared'},
    {'hw_cpu_policy': 'pinned'},
    {'hw_cpu_thread_policy': 'isolate'},
    {'hw_cpu_realtime_mask': '1'},
    {'hw_tpm_version': '2.0'},
    {'hw_mem_page_size': '2MB'},
    {'hw_numa_nodes': '1'},
    {'hw_virtio_packed_ring': 'false'},
    {'hw_pci_numa_affinity_policy': 'socket'},
    {'os_secure_boot': 'required'},
    {'trait:HW_CPU_X86_AVX2': 'required'},
    {'trait:CUSTOM_GOLD': 'forbidden'},
)


def some_of(random, *chances):
    """Merge a bundle from each collection, with the chance given for it."""
    merged = {}
    for bundles, chance in chances:
        if random.random() < chance:
            merged.update(random.choice(bundles))
    return merged


def case(name, vcpus, memory_mb, root_gb, extra_specs, **more):
    flavor = {
        'name': name,
        'vcpus': vcpus,
        'memory_mb': memory_mb,
        'root_gb': root_gb,
        'ephemeral_gb': 0,
        'swap': 0,
        'extra_specs': extra_specs,
    }
    return {'flavor': flavor | more, 'image': {}, 'from_volume': False}


def nova_queries(cases):
    """Return Nova's query for each case, or None where it refuses."""
    script = pathlib.Path(__file__).with_name('nova_oracle.py')
    done = subprocess.run(
        [LAB_SCRIPT, 'python', '-I', script],
        input=json.dumps(cases),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)


def unique(prefix='virtcheck'):
    return f'{prefix}-{uuid.uuid4().hex[:8]}'


@contextlib.contextmanager
def created(admin, cases):
    """Create the flavors, and yield their IDs."""
    with contextlib.ExitStack() as undo:
        ids = []
        for flavor in (case['flavor'] for case in cases):
            made = admin.compute.create_flavor(
                name=flavor['name'],
                vcpus=flavor['vcpus'],
                ram=flavor['memory_mb'],
                disk=flavor['root_gb'],
                ephemeral=flavor['ephemeral_gb'],
                swap=flavor['swap'],
            )
            undo.callback(admin.compute.delete_flavor, made)
            ids.append(made.id)
            if flavor['extra_specs']:
                # From 2.86 on, Nova would not store the malformed ones.
                admin.compute.post(
                    f'/flavors/{made.id}/os-extra_specs',
                    json={'extra_specs': flavor['extra_specs']},
                    microversion='2.85',
                ).raise_for_status()
        yield ids
