"""nova.conf is read as oslo.config reads it, which is the oracle here."""

import os
import random

import pytest
from oslo_config import cfg

from osc_virtcheck.probe.script import values
from osc_virtcheck.probe.script.config import Config
from osc_virtcheck.probe.script.files import Root
from osc_virtcheck.probe.script.layouts import Layout
from osc_virtcheck.probe.script.outcome import Unreadable
from osc_virtcheck.probe.script.processes import Process

# As Nova declares them, less the choices, which are for the audit to judge.
NOVA_OPTIONS = {
    'DEFAULT': [
        cfg.StrOpt('compute_driver'),
        cfg.BoolOpt('use_cow_images', default=True),
    ],
    'libvirt': [
        cfg.StrOpt('virt_type', default='kvm'),
        cfg.StrOpt('cpu_mode'),
        cfg.ListOpt('cpu_models', default=[], deprecated_name='cpu_model'),
        cfg.IntOpt('tb_cache_size', min=0),
    ],
    'pci': [
        cfg.MultiStrOpt(
            'device_spec',
            default=[],
            deprecated_opts=[
                cfg.DeprecatedOpt('passthrough_whitelist', 'pci'),
                cfg.DeprecatedOpt('pci_passthrough_whitelist', 'DEFAULT'),
            ],
        )
    ],
}
SECTIONS = (
    ['DEFAULT'] * 3 + ['libvirt'] * 5 + ['LibVirt', 'default', 'pci', ' pci']
)
VALUES = {
    'compute_driver': ['libvirt.LibvirtDriver', 'fake', ''],
    'use_cow_images': ['False', 'on', '0', 'maybe', ''],
    'virt_type': ['kvm', 'qemu', '"qemu"', "'lxc'", '"', 'qemu # x', '%(a)s'],
    'Virt_Type': ['lxc'],
    'cpu_mode': [
        *('none', '$virt_type', '${libvirt.virt_type}-x', '$compute_driver'),
        *('$$virt_type', '\\$virt_type', 'a=b', 'a:b'),
    ],
    'cpu_models': ['a,b', 'a, b,', '', 'a,\n\tb', '\n  c'],
    'cpu_model': ['old'],
    'tb_cache_size': ['32', '', '-1', '1_0', 'big', '" 7"'],
    'device_spec': ['{"a": "b"}', ''],
    'passthrough_whitelist': ['{"a": "b"}'],
    'pci_passthrough_whitelist': ['{"a": "b"}'],
}
NOISE = ['', '   ', '# virt_type = lxc', '; a', '#\x0cvirt_type = lxc']
FAULTS = ['  stray', 'no assignment', '= a', '[]', '[a', '[a] # b', '[a=b']
FILES = [
    *('.nova/nova.conf', 'nova.conf', 'nova-compute.conf', 'given.conf'),
    *('nova.conf.d/10.conf', 'nova.conf.d/9.conf', 'nova.conf.d/.hidden.conf'),
    *('nova.conf.d/z.bak', 'nova-compute.conf.d/a.conf', 'given.d/a.conf'),
]


def random_file(rng):
    lines = [] if rng.random() < 0.01 else [f'[{rng.choice(SECTIONS)}]']
    for _ in range(rng.randrange(12)):
        key = rng.choice(list(VALUES))
        sign = rng.choice([' = ', '=', ': ', '\t=\t'])
        choices = [
            key + sign + rng.choice(VALUES[key]),
            f'[{rng.choice(SECTIONS)}]',
            rng.choice(NOISE),
            rng.choice(FAULTS),
        ]
        lines += rng.choices(choices, [70, 15, 15, 0.7])
    return rng.choice(['\n', '\r\n', ' \n', '\r']).join(lines)


def read_with_probe(arguments, environment):
    process = Process(os.getpid(), 1, 0.0, arguments, '', environment, '/')
    return Config(process, Layout(None, None, [])).report()


def read_with_oslo(arguments):
    conf = cfg.ConfigOpts()
    for section, options in NOVA_OPTIONS.items():
        conf.register_opts(options, None if section == 'DEFAULT' else section)
    conf(arguments, project='nova', prog='nova-compute')
    found = {}
    for section, options in NOVA_OPTIONS.items():
        group = conf if section == 'DEFAULT' else conf[section]
        for option in options:
            try:
                found[option.name] = group[option.name]
            except ValueError:
                found[option.name] = ValueError
    found['device_spec'] = any(found['device_spec'])
    return found


def is_malformed(value):
    """Whether Nova would refuse a value, or a secret could hide in it."""
    texts = value if isinstance(value, list) else [value]
    return value is ValueError or any(
        isinstance(text, str) and set(text) & set(' \n"#%$=:')
        for text in texts
    )


@pytest.mark.parametrize('seed', range(10))
def test_agrees_with_oslo_config(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(Process, 'root', Root())
    compared = 0
    for case in range(40):
        home = tmp_path / str(case)
        # A hit for every default name, so that this machine's /etc is unread.
        for name in ('.nova', 'nova.conf.d', 'nova-compute.conf.d', 'given.d'):
            (home / name).mkdir(parents=True)
        for name in FILES:
            if name in FILES[1:4] or rng.random() < 0.5:
                (home / name).write_bytes(random_file(rng).encode())
        given = [
            ['--config-file', f'{home}/given.conf'],
            [f'--config-file={home}/nova.conf'],
            ['--config-dir', f'{home}/given.d'],
        ]
        arguments = [a for g in rng.sample(given, rng.randrange(4)) for a in g]
        environment = {'HOME': str(home)}
        if rng.random() < 0.2:
            environment['OS_LIBVIRT__VIRT_TYPE'] = 'parallels'
        monkeypatch.setattr(os, 'environ', environment)

        try:
            expected = read_with_oslo(arguments)
        except cfg.ConfigFileParseError as error:
            with pytest.raises(Unreadable, match=error.config_file):
                read_with_probe(arguments, environment)
            continue
        report = read_with_probe(arguments, environment)
        for name, value in expected.items():
            actual = report[name]['value']
            if is_malformed(value):
                assert actual['type'] == 'failure', (case, name)
            else:
                assert actual == value, (case, name)
        compared += 1
    assert compared >= 20


@pytest.mark.parametrize(
    ('content', 'reason'),
    [
        ('[DEFAULT]\n\n  a = b', r'line 3 of .* \(it is indented\)'),
        ('\ufeff[DEFAULT]', 'byte order mark'),
        ('[DEFAULT]'.encode('utf-16'), 'not UTF-8'),
    ],
)
def test_unseen_faults_are_named(tmp_path, monkeypatch, content, reason):
    monkeypatch.setattr(Process, 'root', Root())
    file = tmp_path / 'nova.conf'
    file.write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )

    with pytest.raises(Unreadable, match=reason):
        read_with_probe([f'--config-file={file}'], {})


def test_old_name_is_reported_as_written(tree):
    setting = (
        tree.deploy(config='[libvirt]\ncpu_model=a').probe().config.cpu_models
    )

    assert (setting.name, setting.value) == ('cpu_model', ('a',))


@pytest.mark.parametrize(
    ('text', 'cpus'),
    [('1-4,^3,6', [1, 2, 4, 6]), ('^1-2, 0 - 3,,', [0, 3]), ('', None)],
)
def test_cpu_set(text, cpus):
    assert values.cpu_set(text) == cpus


@pytest.mark.parametrize('text', ['4-1', '-1', '1-', 'a', '0-99999999999'])
def test_malformed_cpu_set(text):
    with pytest.raises(ValueError):
        values.cpu_set(text)


@pytest.mark.parametrize(
    ('size', 'kib'), [('2048', 2048), ('2MB', 2048), ('1GB', 1048576)]
)
def test_reserved_pages(size, kib):
    assert values.reserved_pages(f'node:1, size:{size},count:4') == {
        'node': 1,
        'size_kib': kib,
        'count': 4,
    }
