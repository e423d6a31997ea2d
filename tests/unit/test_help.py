"""Each command's help has examples, and they run as printed."""

import importlib.metadata
import re

import pytest

from tests.unit.audit.conftest import fleet, site
from tests.unit.maintenance.test_cpus import FEATURES, offer

__all__ = ['fleet', 'site']

COMMANDS = [
    entry.name.replace('_', ' ')
    for entry in importlib.metadata.distribution('osc-virtcheck').entry_points
]


@pytest.fixture
def _named_in_examples(cloud, site):
    """Give the fake cloud all that an example names."""
    for name in ('compute-01', 'compute-02'):
        offer(site.add(name), 'Good', FEATURES)
    site.fleet.save()
    cloud.add_aggregate(
        'az-a', ['compute-01', 'compute-02'], availability_zone='az-a'
    )
    cloud.add_flavor('m1.small')
    cloud.add_server('web-1', None, status='ERROR')


@pytest.mark.usefixtures('_named_in_examples')
@pytest.mark.parametrize('command', COMMANDS)
def test_the_examples_run_as_printed(
    openstack, command, tmp_path, monkeypatch, keyboard
):
    monkeypatch.chdir(tmp_path)
    text = openstack('help', *command.split(), output=None).out
    examples = text.partition('\nExamples:\n')[2]
    lines = re.findall('^  openstack (.*)', examples.replace('\\\n', ''), re.M)

    assert command in lines[0]
    assert max(map(len, examples.splitlines())) < 80
    for line in lines:
        keyboard.write(b'n\n')
        result = openstack(line, output=None)
        # The demo cloud has faults for the audit to find.
        expected = 3 if line == 'hypervisor audit --facts demo' else 0
        if command == 'hypervisor drain run':
            assert result.lines[-1] == 'Nothing was changed'
            expected = 1
        assert result.code == expected, (line, result.err)
