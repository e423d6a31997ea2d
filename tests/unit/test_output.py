"""Other people's text stays text, and secrets stay out."""

import csv
import io
import os
import subprocess
import unicodedata

import pytest
import yaml

from tools import environment

HOSTILE = [
    '=HYPERLINK("http://x","y")',
    '+1',
    '-1+2',
    '@SUM(A1)',
    ' =1',
    '\t=1',
    '\x1b[2J\x1b]0;title\x07',
    '\x9b31m',
    'a\nb\rc',
    'gpj.\u202eexe',
    '$(touch pwned)',
    '`touch pwned`',
    '\\"; touch pwned; "',
    'ends in \\',
]


def controls(text):
    return {c for c in text if unicodedata.category(c) in ('Cc', 'Cf')} - {
        '\n'
    }


@pytest.fixture
def servers(cloud):
    cloud.add_host('cmp', traits=())
    for name in HOSTILE:
        cloud.add_server(name, 'cmp')


@pytest.mark.parametrize(
    ('output', 'frame'), [('table', 4), ('value', 0), ('csv', 1)]
)
def test_no_control_character_reaches_a_terminal(
    servers, openstack, monkeypatch, output, frame
):
    monkeypatch.delenv('COLUMNS', raising=False)
    result = openstack('server domain-type', output=output)
    assert not controls(result.out + result.err)
    assert len(result.out.splitlines()) == len(HOSTILE) + frame


def test_no_csv_cell_is_a_formula(servers, openstack):
    result = openstack('server domain-type --long', output='csv')
    rows = list(csv.DictReader(io.StringIO(result.out)))
    assert len(rows) == len(HOSTILE)
    cells = [cell for row in rows for cell in row.values()]
    assert not [
        cell for cell in cells if cell.lstrip().startswith(tuple('=+-@'))
    ]
    assert "'@SUM(A1)" in cells


@pytest.mark.parametrize('quoting', ['nonnumeric', 'minimal', 'none'])
@pytest.mark.parametrize('separator', ',;\t')
def test_nor_is_one_wherever_the_line_is_split(
    cloud, openstack, quoting, separator
):
    cloud.add_host('cmp')
    for name in ('x;=1+1', 'x; @A1', 'x;"=1+1', 'x\t=1+1', 'x,=1+1', 'x;;-1'):
        cloud.add_server(name, 'cmp')

    result = openstack('server domain-type --quote', quoting, output='csv')

    rows = list(csv.reader(io.StringIO(result.out), delimiter=separator))
    assert len(rows) == 7
    starts = {cell.lstrip(' "')[:1] for row in rows for cell in row}
    assert starts.isdisjoint('=+-@')


@pytest.mark.parametrize('output', ['json', 'yaml'])
def test_structured_formats_keep_the_name_exactly(servers, openstack, output):
    result = openstack('server domain-type --long', output=output)
    assert not controls(result.out)
    assert {row['Name'] for row in yaml.safe_load(result.out)} == set(HOSTILE)


@pytest.mark.parametrize('name', [n for n in HOSTILE if n.isprintable()])
def test_a_shell_gets_back_the_same_text(cloud, openstack, tmp_path, name):
    host = cloud.add_host(
        'cmp', hypervisor_hostname=name, hypervisor_type=name
    )
    script = openstack('hypervisor accel show', host, output='shell').out
    done = subprocess.run(
        ['sh', '-ec', script + 'printf %s "$hypervisor_hostname"'],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout == name
    assert not (tmp_path / 'pwned').exists()


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, 'w') as pipe:
        done = subprocess.run(
            [
                environment.OPENSTACK,
                *'hypervisor accel list --facts demo'.split(),
            ],
            stdout=pipe,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, 'PYTHONUNBUFFERED': ''},
        )
    assert done.returncode == 141
    assert [line[:10] for line in done.stderr.splitlines()] == ['Demo facts']


def test_errors_are_text_too(cloud, openstack):
    cloud.add_host('one', hypervisor_hostname='cmp.\x1b[2J')
    cloud.add_host('two', hypervisor_hostname='cmp.b')
    assert 'cmp.\\x1b[2J' in openstack('hypervisor accel show cmp').error()


def test_no_secret_in_debug_output_or_a_facts_file(cloud, openstack, tmp_path):
    cloud.versions = ('2.1', '2.96')
    cloud.add_host('cmp')
    server = cloud.add_server(
        'vm',
        'cmp',
        image=cloud.add_image(admin_password='the-image-secret'),
        metadata={'key': 'the-metadata-secret'},
        **{'OS-EXT-SRV-ATTR:user_data': 'the-user-data'},
    )
    cloud.consoles[server] = 'the-console-secret'
    path = tmp_path / 'facts.json'
    result = openstack(
        '--debug hypervisor facts save --console-log --file', path, output=None
    )
    assert '/servers/detail' in result.err
    written = result.out + result.err + path.read_text()
    for secret in (
        'password',
        'token',
        'image-secret',
        'metadata-secret',
        'user-data',
        'console-secret',
    ):
        assert f'the-{secret}' not in written


@pytest.mark.parametrize(
    'line',
    [
        'hypervisor capacity --by Zone',
        'hypervisor headroom --by Total',
        'hypervisor audit --fail-on NEVER',
        'flavor fit --by Zone',
    ],
)
def test_a_choice_can_be_typed_in_any_case(openstack, line):
    typed = openstack(line, '--facts=demo')
    lower = openstack(line.lower(), '--facts=demo')
    assert (typed.code, typed.out) == (0, lower.out)
