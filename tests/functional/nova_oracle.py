"""Builds Placement requests with Nova's own code, in the lab's Python.

Reads a JSON list of cases on stdin. For each it writes the query, or null
where Nova's API or scheduler raises an error.
"""

import json
import sys
import urllib.parse

import nova.conf
from nova import exception, objects

objects.register_all()

from nova.compute import api  # noqa: E402 - needs the objects registered
from nova.scheduler import request_filter, utils  # noqa: E402 - as above


def query(case):
    flavor = objects.Flavor(**case['flavor'])
    image = {'id': '0' * 32, 'name': 'image', 'properties': case['image']}
    api.API._validate_flavor_image_numa_pci(image, flavor)
    spec = objects.RequestSpec(
        flavor=flavor,
        image=objects.ImageMeta.from_dict(image),
        is_bfv=case['from_volume'],
        availability_zone=None,
        requested_networks=objects.NetworkRequestList(objects=[]),
    )
    request_filter.process_reqspec(None, spec)
    text = utils.resources_from_request_spec(None, spec, None).to_querystring()
    params = dict(urllib.parse.parse_qsl(text, keep_blank_values=True))
    del params['limit']
    return params


def main():
    nova.conf.CONF([], default_config_files=[])
    # From Nova 34 a prefilter reads the services' versions from the database.
    # Only if all are new does it ask for OWNER_NOVA, which they then report.
    objects.service.get_minimum_version_all_cells = lambda *args: 0
    answers = []
    for case in json.load(sys.stdin):
        try:
            answers.append(query(case))
        except (exception.NovaException, ValueError):
            answers.append(None)
    json.dump(answers, sys.stdout)


if __name__ == '__main__':
    main()
