"""The manual's policy files against the rules of every supported release."""

import json
import pathlib
import subprocess
import sys

import pytest

from tests import policies

pytestmark = [pytest.mark.lab, pytest.mark.slow, pytest.mark.read_only]

ORACLE = pathlib.Path(__file__).with_name('policy_oracle.py')
# From Ussuri to 2026.2.
RELEASES = [
    *(('keystone', major) for major in range(17, 31)),
    *(('nova', major) for major in range(21, 35)),
    *(('placement', major) for major in range(3, 17)),
]


@pytest.mark.parametrize(('service', 'major'), RELEASES)
def test_it_only_adds_the_role(lab, tmp_path, service, major):
    subprocess.run(
        [
            *(sys.executable, '-m', 'pip', 'download', '--quiet', '--no-deps'),
            *('--only-binary=:all:', '--dest', tmp_path),
            f'{policies.PACKAGES[service]}=={major}.*',
        ],
        check=True,
    )
    [wheel] = tmp_path.iterdir()
    path = policies.file_for(service, major)

    answer = json.loads(lab.run('python', '-I', ORACLE, service, wheel, path))

    assert (answer['unknown'], answer['references_exist']) == ([], True)
    assert answer['lost'] == []
    gained = {rule for who, rule in answer['gained'] if who == 'virtcheck'}
    assert gained == set(answer['overridden'])
    # Under enforce_new_defaults, some old releases refuse some admins.
    others = {who for who, _ in answer['gained']} - {'virtcheck'}
    assert others <= {'admin', 'system admin'}
