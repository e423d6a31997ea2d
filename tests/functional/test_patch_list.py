"""Guests on a replaced QEMU. Debian's needrestart is the oracle."""

import datetime
import pathlib
import re
import subprocess

import pytest

from tests.result import pick

pytestmark = [pytest.mark.lab, pytest.mark.slow]

QEMU = pathlib.Path('/usr/bin/qemu-system-x86_64')


@pytest.fixture(scope='module')
def host(lab):
    with lab.added_host('compute-upgraded') as name:
        yield name


@pytest.fixture(scope='module')
def needrestart(lab, host, tmp_path_factory):
    """Unpacked, since installing it would let apt restart services."""
    root = tmp_path_factory.mktemp('needrestart')
    for name in ('debs/partial', 'empty'):
        (root / name).mkdir(parents=True)
    subprocess.run(
        [
            *('apt-get', 'install', '-qqy', '--no-install-recommends'),
            *('--download-only', '--reinstall', 'needrestart'),
            *('-o', f'Dir::Cache::archives={root}/debs'),
        ],
        check=True,
    )
    for package in root.glob('debs/*.deb'):
        subprocess.run(['dpkg-deb', '-x', package, root], check=True)
    config = root / 'etc/needrestart/needrestart.conf'
    with config.open('a') as file:
        for name in ('hook_d', 'notify_d', 'restart_d'):
            print(f"$nrconf{{{name}}} = '{root}/empty';", file=file)
    modules = [root / 'usr/share/perl5', *root.glob('usr/lib/*/perl5/*')]
    command = [
        *('env', f'PERL5LIB={":".join(map(str, modules))}'),
        *(root / 'usr/sbin/needrestart', '-c', config),
        # Only list, in batch mode, and name each process.
        *('-r', 'l', '-b', '-l', '-v'),
    ]

    def old_guests():
        log = lab.run('on', host, 'sh', '-c', '"$@" 2>&1', 'sh', *command)
        pids = re.findall(r'#(\d+) uses (?:obsolete|deleted|non-exist)', log)
        found = set()
        for name in lab.run('on', host, 'virsh', 'list', '--name').split():
            pid = lab.run('on', host, 'cat', f'/run/libvirt/qemu/{name}.pid')
            if pid.strip() in pids:
                found.update(
                    lab.run('on', host, 'virsh', 'domuuid', name).split()
                )
        return found

    return old_guests


def test_guests_on_a_replaced_qemu(
    lab, admin, probed, host, boot, needrestart, ordinary_user
):
    def to_restart(*options):
        result = probed(
            'hypervisor patch list --by server --check', host, *options
        )
        assert None not in result.column('Needs'), result.err
        ids = {row['ID'] for row in result.json if row['Needs'] == 'restart'}
        assert result.code == (3 if ids else 0), result.err
        return ids

    def of_host(*options):
        result = probed('hypervisor patch list --check', host, *options)
        return *pick(result.json[0], 'Needs', 'QEMU'), result.code

    machines_own = QEMU.stat()
    old, paused = boot('virtcheck-old', host), boot('virtcheck-paused', host)
    admin.compute.pause_server(paused)
    assert to_restart() == needrestart() == set()
    _, before, _ = of_host()
    fix = '--fixed-qemu', f'{before}+lab1'
    assert of_host(*fix) == ('update', before, 3)

    after = lab.run('upgrade-qemu', host).strip()
    boot('virtcheck-new', host)

    assert to_restart() == needrestart() == {old.id, paused.id}
    assert to_restart(*fix) == {old.id, paused.id}
    assert of_host(*fix) == ('restart-guests', after, 3)
    assert of_host(*fix, '--ssh-user', ordinary_user) == (None, after, 4)
    assert QEMU.stat().st_ctime_ns == machines_own.st_ctime_ns

    for server in (old, paused):
        admin.compute.reboot_server(server, 'HARD')
        admin.compute.wait_for_server(
            admin.compute.get_server(server), interval=1, wait=300
        )
    assert to_restart() == needrestart() == set()
    assert of_host(*fix) == ('nothing', after, 0)


@pytest.mark.parametrize('has_probe', [False, True])
@pytest.mark.parametrize(
    ('minutes', 'needs'), [(-2, 'nothing'), (2, 'reboot')]
)
def test_booted_after(openstack, probed, host, has_probe, minutes, needs):
    stat = pathlib.Path('/proc/stat').read_text()
    booted = int(re.search(r'btime (\d+)', stat)[1])
    time = datetime.datetime.fromtimestamp(booted + minutes * 60).astimezone()

    result = (probed if has_probe else openstack)(
        'hypervisor patch list',
        host,
        '--booted-after',
        time.isoformat(),
    )

    assert (result.column('Needs'), result.code) == ([needs], 0)
