"""The real node_exporter and Prometheus, on loopback."""

import contextlib
import json
import pathlib
import socket
import subprocess
import time
import urllib.parse
import urllib.request

from tests import programs

MONITORING = pathlib.Path(__file__).parents[2] / 'doc/source/monitoring'
ALERTS = MONITORING / 'alerts.yml'


@contextlib.contextmanager
def _serving(program, *options):
    with socket.socket() as free:
        free.bind(('127.0.0.1', 0))
        address = '{}:{}'.format(*free.getsockname())
    command = [
        programs.find(program),
        f'--web.listen-address={address}',
        *options,
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield address
        finally:
            process.kill()


def node_exporter(directory):
    return _serving(
        'prometheus-node-exporter',
        '--collector.disable-defaults',
        '--collector.textfile',
        f'--collector.textfile.directory={directory}',
    )


def wait_for(find):
    """Return the first true value, once the server is up."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if found := find():
                return found
        time.sleep(0.1)
    raise TimeoutError


def get(address, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f'http://{address}{path}') as answer:
        return answer.read().decode()


class Prometheus:
    def __init__(self, address):
        self._address = address
        self._when = {}

    def hold_time(self):
        """Query one good scrape from now on. A later one could time out."""
        [(_, seconds)] = wait_for(lambda: self.query('timestamp(up == 1)'))
        self._when = {'time': seconds}

    def api(self, path, **parameters):
        query = urllib.parse.urlencode(parameters)
        return json.loads(get(self._address, f'/api/v1/{path}?{query}'))[
            'data'
        ]

    def query(self, expression):
        """Return the labels and the value of each series."""
        answer = self.api('query', query=expression, **self._when)
        return [
            (each['metric'], float(each['value'][1]))
            for each in answer['result']
        ]


@contextlib.contextmanager
def scraping(directory):
    """Scrape a folder's ``.prom`` files, with the manual's alert rules."""
    with node_exporter(directory) as target:
        job = {'job_name': 'node', 'static_configs': [{'targets': [target]}]}
        times = {'scrape_interval': '1s', 'evaluation_interval': '1s'}
        config = directory / 'prometheus.yml'
        config.write_text(
            json.dumps(
                {
                    'global': times,
                    'rule_files': [str(ALERTS)],
                    'scrape_configs': [job],
                }
            )
        )
        with _serving(
            'prometheus',
            f'--config.file={config}',
            f'--storage.tsdb.path={directory / "data"}',
        ) as address:
            yield Prometheus(address)
