"""The lab's hosts and databases, which serve as the tests' oracle."""

import json
import os
import subprocess

import pytest

from tools import environment


class Lab:
    def __init__(self):
        self.dir = environment.LAB_DIR
        self.ssh_config = self.dir / 'ssh_config'

    @property
    def is_the_cloud(self):
        """Whether the login in the environment is one of the lab's."""
        return os.environ.get('OS_CLIENT_CONFIG_FILE') == str(
            self.dir / 'clouds.yaml'
        )

    @property
    def planted(self):
        """What ``lab fleet`` printed: the hosts that have each fault."""
        path = self.dir / 'fleet.json'
        if not path.exists():
            pytest.fail(
                "These tests need 'tools/lab/lab fleet 1200'", pytrace=False
            )
        return json.loads(path.read_text())

    def run(self, *words):
        command = [environment.LAB_SCRIPT, *map(str, words)]
        return subprocess.run(
            command, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def sql(self, query):
        lines = self.run(
            'sql', '--skip-column-names', '-e', query
        ).splitlines()
        return [line.split('\t') for line in lines]

    def nova_manage(self, *words):
        venv = os.environ.get('LAB_VENV') or self.dir / 'venv'
        config = '--config-file', self.dir / 'etc' / 'nova.conf'
        return subprocess.run(
            [f'{venv}/bin/nova-manage', *config, *words],
            capture_output=True,
            text=True,
            timeout=900,
        )
