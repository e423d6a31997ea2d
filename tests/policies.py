"""The manual's policy files. Each is named for the first release it suits."""

import pathlib

DIRECTORY = pathlib.Path(__file__).parents[1] / 'doc' / 'source' / 'policy'
# The name of each service's package on PyPI.
PACKAGES = {
    'keystone': 'keystone',
    'nova': 'nova',
    'placement': 'openstack-placement',
}


def file_for(service, major_version):
    first = max(
        version
        for path in DIRECTORY.glob(f'{service}-*.yaml')
        if (version := int(path.stem.split('-')[1])) <= major_version
    )
    return DIRECTORY / f'{service}-{first}.yaml'
