"""Random hosts, guests and flavors for the test of claims."""

import json

GIB = 1 << 20

# Product IDs: two GPUs, and a card's physical and virtual functions.
GPU, OTHER_GPU, PF, VF = '1db4', '20b5', '1572', '154c'


def case(rng):
    nodes = rng.choice((1, 2, 2, 2, 3, 4))
    cores = _cores(rng, nodes)
    devices = _devices(rng, nodes) if rng.random() < 0.5 else []
    return {
        'capabilities': _capabilities(rng, cores),
        'options': _options(rng, cores, devices),
        'devices': devices,
        'ratios': {
            'cpu_allocation_ratio': rng.choice((1.0, 1.5, 4.0)),
            'ram_allocation_ratio': rng.choice((0.9, 1.0, 1.5)),
        },
        'guests': [
            _server(rng, nodes, devices) for _ in range(rng.randint(1, 5))
        ],
        'server': _server(rng, nodes, devices),
        'at_most': rng.choice((3, 20, 20)),
    }


def _cores(rng, nodes):
    """Return the cores of each node, numbered in one of the usual ways."""
    each, threads = rng.choice((4, 6, 8)), rng.choice((1, 2, 2, 2, 4))
    step, stride = rng.choice(((1, nodes * each), (threads, 1)))
    return [
        [
            [core * step + thread * stride for thread in range(threads)]
            for core in range(node * each, (node + 1) * each)
        ]
        for node in range(nodes)
    ]


def _join(numbers):
    return ','.join(map(str, numbers))


def _capabilities(rng, cores):
    cells, per_socket = '', rng.choice((1, 2))
    for node, own in enumerate(cores):
        huge = {
            2048: rng.choice((0, 1024, 3000, 4096)),
            GIB: rng.choice((0, 3, 8, 12)),
        }
        pages = {4: rng.choice((4, 8, 16)) * GIB // 4 - 999, **huge}
        memory = sum(size * count for size, count in pages.items())
        cells += f"<cell id='{node}'><memory unit='KiB'>{memory}</memory>"
        for size, count in pages.items():
            cells += f"<pages unit='KiB' size='{size}'>{count}</pages>"
        cpus = ''.join(
            f"<cpu id='{cpu}' socket_id='{node // per_socket}' "
            f"core_id='{core[0]}' siblings='{_join(core)}'/>"
            for core in own
            for cpu in core
        )
        cells += f'<cpus>{cpus}</cpus></cell>'
    return (
        '<capabilities><host><cpu><arch>x86_64</arch></cpu>'
        f'<topology><cells>{cells}</cells></topology></host></capabilities>'
    )


def _options(rng, cores, devices):
    sets = {'shared': [], 'dedicated': [], 'host': []}
    for own in cores:
        for index, core in enumerate(own):
            usual = 'shared' if index < len(own) // 3 else 'dedicated'
            for cpu in core:
                odd = rng.random() < 0.08
                sets[rng.choice(list(sets)) if odd else usual].append(cpu)
    shared, dedicated = _join(sets['shared']), _join(sets['dedicated'])
    both = _join(sets['shared'] + sets['dedicated'])
    old, shared, dedicated = rng.choice(
        [('', shared, dedicated)] * 12
        + [('', both, ''), ('', '', both), (both, '', ''), ('', '', '')]
        + [(dedicated, shared, '')]
    )
    return {
        'DEFAULT': {
            'vcpu_pin_set': old or None,
            'reserved_huge_pages': [
                {'node': str(node), 'size': size, 'count': count}
                for node in range(len(cores))
                for size, count in (('1GB', '1'), ('2048', '600'), ('4', '9'))
                if rng.random() < 0.2
            ],
        },
        'compute': {
            'cpu_shared_set': shared or None,
            'cpu_dedicated_set': dedicated or None,
            'packing_host_numa_cells_allocation_strategy': rng.random() < 0.5,
        },
        'pci': {
            'alias': _aliases(rng),
            'device_spec': [
                json.dumps({'address': each['address'], **_tags(rng, each)})
                for each in devices
            ],
        },
    }


def _tags(rng, device):
    if device['product_id'] != GPU:
        return {}
    return rng.choice(({}, *[{'live_migratable': v} for v in ('yes', 'no')]))


def _aliases(rng):
    policies = ('required', 'preferred', 'legacy', 'socket')
    either = {'device_type': 'type-PCI', 'numa_policy': rng.choice(policies)}
    aliases = [
        ('gpu', GPU, rng.choice(({}, either))),
        ('either', GPU, either),
        ('either', OTHER_GPU, either if rng.random() < 0.97 else {}),
        ('movable', GPU, {'live_migratable': 'true'}),
        ('pf', PF, rng.choice(({}, *[{'device_type': 'type-PF'}] * 3))),
        ('vf', VF, {'numa_policy': rng.choice(policies)}),
    ]
    return [
        json.dumps(
            {'name': name, 'vendor_id': '10DE', 'product_id': product, **more}
        )
        for name, product, more in aliases
    ]


def _devices(rng, nodes):
    devices = []
    for bus in range(rng.randint(3, 10)):
        product = rng.choice((GPU, GPU, GPU, OTHER_GPU, PF))
        device = {
            'address': f'0000:{bus + 10:02x}:00.0',
            'vendor_id': '10de',
            'product_id': product,
            'dev_type': 'type-PF' if product == PF else 'type-PCI',
            'numa_node': rng.randrange(nodes) if rng.random() < 0.9 else None,
            'parent_addr': None,
        }
        devices.append(device)
        for function in range(rng.randint(0, 4) if product == PF else 0):
            devices.append(
                device
                | {
                    'address': f'0000:{bus + 10:02x}:02.{function}',
                    'product_id': VF,
                    'dev_type': 'type-VF',
                    'parent_addr': device['address'],
                }
            )
    # libvirt lists devices in no fixed order.
    rng.shuffle(devices)
    return devices


def _server(rng, host_nodes, devices):
    nodes = rng.choice((0, 0, 1, 2, 2, host_nodes, rng.randint(1, 3)))
    vcpus = (nodes or 1) * rng.choice((1, 2, 2, 3, 4))
    ram_mib = (nodes or 1) * rng.choice((512, 1024, 1024, 2048, 3072))
    specs = _cpu_specs(rng, vcpus)
    image = {}
    if nodes:
        layout = {'numa_nodes': str(nodes)}
        if nodes > 1 and rng.random() < 0.3:
            layout |= _layout(rng, nodes, vcpus, ram_mib)
        target, prefix = rng.choice([(specs, 'hw:')] * 4 + [(image, 'hw_')])
        target.update({prefix + key: text for key, text in layout.items()})
    if rng.random() < 0.5:
        sizes = ('small', 'large', 'any', '2MB', '2048', '1GB', '4')
        specs['hw:mem_page_size'] = rng.choice((*sizes * 4, '16MB'))
        if specs['hw:mem_page_size'] == 'any' and rng.random() < 0.3:
            image['hw_mem_page_size'] = rng.choice(sizes)
    if rng.random() < (0.6 if devices else 0.02):
        names = ('gpu', 'gpu', 'gpu', 'either', 'movable', 'pf', 'vf', 'vf')
        specs['pci_passthrough:alias'] = ', '.join(
            f'{rng.choice((*names * 5, "typo"))}:{rng.choice((1, 1, 1, 2))}'
            for _ in range(rng.choice((1, 1, 1, 1, 2)))
        )
        if rng.random() < 0.3:
            policy = rng.choice(('required', 'preferred', 'socket'))
            specs['hw:pci_numa_affinity_policy'] = policy
    flavor = {'vcpus': vcpus, 'memory_mb': ram_mib, 'extra_specs': specs}
    return {'flavor': flavor, 'image': image}


def _cpu_specs(rng, vcpus):
    policy = rng.choice((None, 'shared', 'dedicated', 'dedicated', 'mixed'))
    specs = {'hw:cpu_policy': policy} if policy else {}
    if policy in (None, 'shared'):
        return specs
    if policy == 'mixed':
        if vcpus == 1:
            return {'resources:PCPU': '1'}
        mask = rng.choice(('^0', _join(range(0, vcpus, 2))))
        specs |= rng.choice(
            (
                {'hw:cpu_dedicated_mask': mask},
                {'hw:cpu_realtime': 'yes', 'hw:cpu_realtime_mask': mask},
            )
        )
    if threads := rng.choice((None, None, 'prefer', 'isolate', 'require')):
        specs['hw:cpu_thread_policy'] = threads
    emulators = ('isolate',) if 'hw:cpu_realtime' in specs else ('share',)
    if emulator := rng.choice((None, None, 'isolate', *emulators)):
        specs['hw:emulator_threads_policy'] = emulator
    return specs


def _layout(rng, nodes, vcpus, ram_mib):
    def split(total):
        cuts = [0, *sorted(rng.sample(range(1, total), nodes - 1)), total]
        return [range(cuts[node], cuts[node + 1]) for node in range(nodes)]

    layout = {}
    for node, (cpus, memory) in enumerate(
        zip(split(vcpus), split(ram_mib // 512), strict=True)
    ):
        layout[f'numa_cpus.{node}'] = _join(cpus)
        layout[f'numa_mem.{node}'] = str(len(memory) * 512)
    if rng.random() < 0.1:
        layout[rng.choice(list(layout))] = rng.choice(('0-99', '1', 'x'))
    elif rng.random() < 0.05:
        del layout[rng.choice(list(layout))]
    return layout
