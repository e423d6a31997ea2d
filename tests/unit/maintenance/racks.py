"""Hosts in a fake cloud, with guests that hold what their flavors ask."""

from tests.unit.fake_cloud import KVM_TRAITS, stock

TPM_TRAITS = tuple(
    f'COMPUTE_SECURITY_TPM_{name}'
    for name in (
        '2_0',
        'TIS',
        *(f'SECRET_SECURITY_{s}' for s in ('USER', 'HOST', 'DEPLOYMENT')),
    )
)


def cpu(*flags, vendor='Intel', model='Xeon', arch='x86_64'):
    features = ['sse2', *flags]
    return {
        'arch': arch,
        'vendor': vendor,
        'model': model,
        'features': features,
    }


class Rack:
    def __init__(self, cloud):
        self.cloud = cloud
        self.ids = {}

    def host(self, name, vcpus=8, traits=KVM_TRAITS, disk=100, **fields):
        resources = {
            'VCPU': stock(vcpus),
            'MEMORY_MB': stock(16384),
            'DISK_GB': stock(disk),
        }
        self.ids[name] = self.cloud.add_host(name, traits, resources, **fields)
        return self.ids[name]

    def guest(self, name, host, vcpus=1, specs=None, disk=1, **fields):
        key = self.cloud.add_server(name, host, **fields)
        self.cloud.servers[-1]['flavor'].update(
            vcpus=vcpus, disk=disk, extra_specs=specs or {}
        )
        self.cloud.allocate(
            key, self.ids[host], VCPU=vcpus, MEMORY_MB=512, DISK_GB=disk
        )
        return key
