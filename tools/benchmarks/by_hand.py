"""The ways to get each host's capacity without the plugin.

Run as a program, it is the openstacksdk script.
"""

import sys
from collections.abc import Mapping

import openstack

from tools.benchmarks import timing
from tools.benchmarks.timing import Sample

# The whole loop takes over 20 minutes on 1,200 hosts.
_LOOP_SAMPLE = 10


def placement_loop(env: Mapping[str, str]) -> Sample:
    """Time osc-placement on some providers, and scale it to all of them."""
    with openstack.connect() as cloud:
        uuids = [each.id for each in cloud.placement.resource_providers()]
    samples = [
        timing.openstack(f'resource provider inventory list {uuid}', env)
        for uuid in uuids[:_LOOP_SAMPLE]
    ]
    return Sample(
        sum(sample.seconds for sample in samples) * len(uuids) / len(samples),
        max(sample.peak_mb for sample in samples),
    )


def sdk_script(env: Mapping[str, str]) -> Sample:
    return timing.run([sys.executable, '-m', __name__], env)


def main() -> None:
    with openstack.connect() as cloud:
        placement = cloud.placement
        # Without a limit, the SDK stops at the first short page.
        for host in cloud.compute.hypervisors(details=True, limit=1000):
            answer = placement.get(f'/resource_providers/{host.id}/usages')
            used = answer.json()['usages']
            for entry in placement.resource_provider_inventories(host.id):
                name = entry.resource_class
                print(host.name, name, entry.total, used[name])


if __name__ == '__main__':
    main()
