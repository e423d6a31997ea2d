"""Asks Nova's own prefilters, Placement and filters, in the lab's Python.

Its arguments are nova.conf files. It reads a JSON list of configurations on
stdin, each a file with requests, and writes the hosts that each request gets.
Nothing is claimed.
"""

import collections
import contextlib
import json
import sys
import uuid

import nova.conf
from nova import config, context, exception, objects
from oslo_utils import timeutils

objects.register_all()

from nova.scheduler import host_manager, request_filter, utils  # noqa: E402 - needs the objects
from nova.scheduler.client import report  # noqa: E402 - as above


def with_hosts(admin, group):
    group.hosts = utils._get_instance_group_hosts_all_cells(admin, group)
    return group


def request_spec(admin, case):
    if 'server' in case:
        spec = objects.RequestSpec.get_by_instance_uuid(admin, case['server'])
        spec.reset_forced_destinations()
        spec.requested_networks = objects.NetworkRequestList(objects=[])
        with contextlib.suppress(exception.InstanceGroupNotFound):
            group = objects.InstanceGroup.get_by_instance_uuid(
                admin, case['server']
            )
            spec.instance_group = with_hosts(admin, group)
        return spec
    group = None
    if case['group']:
        group = with_hosts(
            admin, objects.InstanceGroup.get_by_uuid(admin, case['group'])
        )
    return objects.RequestSpec(
        instance_uuid=str(uuid.uuid4()),
        flavor=objects.Flavor.get_by_flavor_id(admin, case['flavor']),
        image=objects.ImageMeta.from_dict(case['image']),
        is_bfv=False,
        project_id=case['project'],
        availability_zone=case['zone'],
        instance_group=group,
        scheduler_hints=case['hints'],
        requested_networks=objects.NetworkRequestList(objects=[]),
        **dict.fromkeys(
            (
                'force_hosts',
                'force_nodes',
                'ignore_hosts',
                'requested_destination',
                'numa_topology',
                'pci_requests',
            )
        ),
    )


def hosts(admin, manager, states, spec):
    try:
        request_filter.process_reqspec(admin, spec)
    except exception.RequestFilterFailed:
        return []
    resources = utils.resources_from_request_spec(admin, spec, manager)
    _, summaries, _ = (
        report.report_client_singleton().get_allocation_candidates(
            admin, resources
        )
    )
    offered = [state for state in states if state.uuid in (summaries or ())]
    found = manager.get_filtered_hosts(offered, spec)
    return sorted(state.nodename for state in found)


def main():
    answers = collections.defaultdict(list)
    states = None
    for path, cases in json.load(sys.stdin).items():
        files = [*sys.argv[1:], path]
        if states is None:
            config.parse_args([], default_config_files=files)
        nova.conf.CONF([], default_config_files=files)
        admin, manager = (
            context.get_admin_context(),
            host_manager.HostManager(),
        )
        if states is None:
            states = list(manager.get_host_states_by_uuids(admin, None, None))
            # These hosts get no more heartbeats, and would soon be down.
            timeutils.set_time_override()
        for case in cases:
            answers[path].append(
                hosts(admin, manager, states, request_spec(admin, case))
            )
    json.dump(answers, sys.stdout)


if __name__ == '__main__':
    main()
