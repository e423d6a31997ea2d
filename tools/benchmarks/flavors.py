"""Fills the cloud with flavors for the length of a benchmark."""

import contextlib
import random
from collections.abc import Iterator

import openstack

_EXTRA_SPECS: tuple[dict[str, str], ...] = (
    *[{}] * 5,
    {'hw:cpu_policy': 'dedicated'},
    {'resources:VGPU': '1'},
    {'resources1:VGPU': '1', 'resources2:VGPU': '1', 'group_policy': 'none'},
    {'trait:COMPUTE_NET_VIF_MODEL_VIRTIO': 'required'},
    {'capabilities:cpu_info:vendor': 'Intel'},
)


@contextlib.contextmanager
def added(count: int) -> Iterator[None]:
    rng = random.Random(1)  # noqa: S311  # only has to be repeatable
    with contextlib.ExitStack() as undo:
        compute = undo.enter_context(openstack.connect()).compute
        for index in range(count):
            vcpus = rng.choice((1, 2, 4, 6, 8, 12, 16, 24, 32, 48))
            flavor = compute.create_flavor(
                name=f'benchmark-{index}',
                vcpus=vcpus,
                ram=vcpus * 1024 * rng.choice((1, 2, 4, 8)),
                disk=rng.choice((0, 10, 20, 40, 80, 160, 320)),
            )
            undo.callback(compute.delete_flavor, flavor)
            if specs := rng.choice(_EXTRA_SPECS):
                compute.create_flavor_extra_specs(flavor, specs)
        yield
