"""The lab's hosts and databases, which serve as the tests' oracle."""

import contextlib
import json
import os
import subprocess

from tools import environment


class Lab:
    def __init__(self):
        self.dir = environment.LAB_DIR
        self.ssh_config = self.dir / 'ssh_config'
        self.fleet_file = self.dir / 'fleet.json'

    @property
    def is_the_cloud(self):
        """Whether the login in the environment is one of the lab's."""
        return os.environ.get('OS_CLIENT_CONFIG_FILE') == str(
            self.dir / 'clouds.yaml'
        )

    @property
    def planted(self):
        """What ``lab fleet`` printed: faulty hosts, and the tight zones."""
        return json.loads(self.fleet_file.read_text())

    def use_fleet(self, nodes, seed):
        """Build this fleet, unless it is there already."""
        if self.fleet_file.exists():
            present = self.planted
            if (present['nodes'], present.get('seed')) == (nodes, seed):
                return
        self.run('fleet', nodes, seed)

    @contextlib.contextmanager
    def added_host(self, name, cell='cell1'):
        """Have one more real host. Its servers have to be deleted first."""
        self.run('add-host', name, cell)
        try:
            yield name
        finally:
            self.run('remove-host', name)

    @contextlib.contextmanager
    def shell_on(self, name, kind):
        """Start a host, and yield a function that runs a line as its root."""
        try:
            self.run(kind)
            yield lambda line: self.run('on', name, 'sh', '-ec', line)
        finally:
            self.run('remove-host', name)

    @contextlib.contextmanager
    def stopped(self, name):
        """Do without an API, or without cell2."""
        self.run('stop', name)
        try:
            yield
        finally:
            self.run('start', name)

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

    def major_version(self, package):
        """Return 26 for Zed's nova, for example."""
        code = f'import importlib.metadata as m; print(m.version({package!r}))'
        return int(self.run('python', '-c', code).split('.')[0])

    def archive(self):
        done = self.nova_manage(
            'db', 'archive_deleted_rows', '--until-complete', '--all-cells'
        )
        assert done.returncode == 1, f'nothing was archived: {done}'

    def nova_manage(self, *words):
        return subprocess.run(
            [environment.LAB_SCRIPT, 'nova-manage', *words],
            capture_output=True,
            text=True,
            timeout=900,
        )
