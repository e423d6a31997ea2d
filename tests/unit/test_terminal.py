"""What an operator sees in a real pseudo-terminal."""

import concurrent.futures
import contextlib
import fcntl
import os
import re
import struct
import subprocess
import termios

import pytest
import wcwidth

from tests.unit.audit.conftest import fleet, site
from tests.unit.fake_cloud import BROKEN_TRAITS, TCG_TRAITS, stock
from tests.unit.maintenance.test_cpus import FEATURES, offer
from tools import environment

__all__ = ['fleet', 'site']

WIDTHS = pytest.mark.parametrize('width', [80, 120])
LONG_HOST = 'overcloud-novacompute-with-a-long-name-12.internalapi.example'
LONG_NAMES = (
    'x' * 255,
    '仮想' * 60,
    "it's 'a name " + 'in quotes ' * 20 + "'",
)
LINES = [
    'flavor fit',
    'flavor fit --by host',
    'flavor fit --explain',
    'hypervisor accel list',
    'hypervisor accel show {host}',
    'hypervisor audit',
    'hypervisor capacity',
    'hypervisor capacity --by aggregate',
    'hypervisor cpu list',
    'hypervisor drain plan {host}',
    'hypervisor headroom',
    'server domain-type --all-projects',
]
# The borders and at most a label, and then a command up to the line's end.
COMMAND = re.compile(r"[| ]*(\w[\w ]*[|:] +)?(- |\(\d\) |')?openstack [^|]*")


@pytest.fixture(autouse=True)
def _no_width(monkeypatch):
    monkeypatch.delenv('COLUMNS', raising=False)


def read_all(descriptor):
    data = b''
    # Linux ends a pseudo-terminal's output with an error.
    with contextlib.suppress(OSError):
        while chunk := os.read(descriptor, 65536):
            data += chunk
    os.close(descriptor)
    return data.decode()


def screen(width, run):
    """Give ``run`` a terminal, and return the lines that it is left with."""
    reader, writer = os.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack('4H', 24, width, 0, 0))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        text = pool.submit(read_all, reader)
        with open(writer, 'w', encoding='utf-8') as terminal:
            run(terminal)
    # A progress bar is overwritten.
    return [line.split('\r')[-1] for line in text.result().split('\r\n')]


@pytest.fixture
def shown(openstack):
    def run(line, width):
        return screen(
            width,
            lambda tty: openstack(line, output=None, stdout=tty, stderr=tty),
        )

    return run


def assert_fits(lines, width):
    assert any(line.startswith('+-') for line in lines), lines
    wide = [line for line in lines if wcwidth.wcswidth(line) > width]
    assert [line for line in wide if not COMMAND.fullmatch(line)] == []
    assert not re.search(r'(\||: ) *None *(\||$)', '\n'.join(lines), re.M)


@pytest.fixture
def long_names(cloud):
    """More rows than a screen holds, with names as long as Nova allows."""
    host = cloud.add_host(LONG_HOST, TCG_TRAITS)
    cloud.add_host('b' * 200, BROKEN_TRAITS)
    cloud.add_host(
        'off',
        resources={'CUSTOM_' + 'LONG_' * 20: stock(10**9, 2 * 10**9)},
        state='down',
        status='disabled',
        service={'host': 'off', 'disabled_reason': 'Ask the vendor. ' * 15},
    )
    del cloud.providers[cloud.add_host('c' * 90)]
    for number in range(11):
        cloud.add_bare_metal(used=number % 2)
    cloud.add_aggregate('a' * 255, [LONG_HOST], availability_zone='z' * 255)
    for name in (*LONG_NAMES, *'abcdefgh'):
        cloud.add_flavor(name)
        cloud.allocate(cloud.add_server(name, LONG_HOST), host, VCPU=1)


@WIDTHS
@pytest.mark.parametrize('line', LINES)
def test_long_names_fit(long_names, shown, line, width):
    assert_fits(shown(line.format(host=LONG_HOST), width), width)


@pytest.mark.parametrize('line', LINES)
def test_the_demo_fits_and_no_word_is_cut(openstack, shown, line):
    def words(text):
        return set(re.findall(r'\w[\w.-]*\w', text))

    line = line.format(host='compute-02') + ' --facts demo'
    lines = shown(line, 80)
    assert_fits(lines, 80)
    cells = openstack(line, output='table').out.split('\n', 2)[2]
    assert words(cells) <= words('\n'.join(lines))


@WIDTHS
def test_what_a_probe_adds_fits(site, shown, width):
    offer(
        site.add(LONG_HOST, config='[libvirt]\nvirt_type=qemu'),
        'Good',
        FEATURES,
    )
    site.fleet.save()
    for line in ('cpu baseline', f'accel show {LONG_HOST}', 'audit'):
        assert_fits(shown(f'hypervisor {line} --probe ssh', width), width)


def test_the_installed_command_fits():
    line = 'hypervisor audit --facts demo'
    lines = screen(
        80,
        lambda tty: subprocess.run(
            [environment.OPENSTACK, *line.split()], stdout=tty, stderr=tty
        ),
    )
    assert_fits(lines, 80)


@pytest.mark.parametrize(
    ('options', 'columns', 'width'),
    [('', '', 70), ('', '90', 90), ('--max-width 100', '90', 100)],
)
def test_which_width_counts(shown, monkeypatch, options, columns, width):
    monkeypatch.setenv('COLUMNS', columns)
    line = f'-q hypervisor audit --facts demo -c Finding {options}'
    assert len(shown(line, 70)[0]) == width


@pytest.mark.parametrize('output', ['json', 'yaml', 'csv', 'value'])
def test_no_other_format_is_fitted_or_blanked(openstack, shown, output):
    line = f'-q hypervisor audit --facts demo -f {output}'
    piped = openstack(line, output=None).out
    assert '\n'.join(shown(line, 80)) == piped
    assert {'csv': '""', 'value': 'None'}.get(output, 'null') in piped


def test_a_warning_stays_one_line_in_a_log(long_names, openstack, monkeypatch):
    monkeypatch.setenv('COLUMNS', '80')
    (line,) = openstack('hypervisor accel list').lines
    assert len(line) > 80
