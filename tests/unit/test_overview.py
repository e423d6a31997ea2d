"""``hypervisor overview``, and the report as a workbook."""

import shlex
import shutil
import subprocess

import openpyxl
import pytest

from tests.unit.fake_cloud import TCG_TRAITS
from tests.unit.maintenance.conftest import rack

__all__ = ['rack']

OVERVIEW = 'hypervisor overview'
SHEETS = {
    'Findings': 'hypervisor audit --fail-on never',
    'Hosts': 'hypervisor accel list',
    'Capacity by zone': 'hypervisor capacity --by zone',
    'Capacity by host': 'hypervisor capacity',
    'Capacity by project': 'hypervisor capacity --by project',
    'Fit': 'flavor fit --by zone',
    'Headroom': 'hypervisor headroom',
    'Forecast': 'hypervisor forecast',
    'Servers': 'server domain-type --all-projects',
}


def severities(result):
    return {row['Topic']: row['Severity'] for row in result.json}


def test_a_healthy_cloud(rack, cloud, openstack, tmp_path):
    rack.host('a')
    rack.host('b')
    rack.guest('vm', 'a')

    result = openstack(OVERVIEW, '--fail-on=warn')

    assert (set(severities(result).values()), result.code) == ({'pass'}, 0)
    ours = len(cloud.requests())
    openstack('hypervisor report --file', tmp_path / 'page', output=None)
    assert ours <= len(cloud.requests()) - ours


def test_warnings_and_their_details(rack, cloud, openstack):
    rack.host('a', traits=TCG_TRAITS)
    rack.host('b', status='disabled')
    rack.guest('vm', 'a', 8)

    result = openstack(OVERVIEW, '--availability-zone=nova')

    assert list(severities(result).values()) == [
        'warn',
        'warn',
        'warn',
        'info',
        'warn',
    ]
    assert (result.code, openstack(OVERVIEW, '--fail-on=warn').code) == (0, 3)
    for details in result.column('Details'):
        assert (
            details.endswith('--availability-zone=nova')
            and openstack(details).json
        )


def test_a_pass_names_what_headroom_ignores(
    rack, openstack, tmp_path, monkeypatch
):
    rack.host('a')
    rack.host('b')
    (tmp_path / 'nova.conf').write_text(
        '[filter_scheduler]\nenabled_filters=IoOpsFilter'
    )
    monkeypatch.setenv(
        'VIRTCHECK_SCHEDULER_CONFIG', str(tmp_path / 'nova.conf')
    )
    assert openstack('hypervisor headroom').column('Not Checked') == [
        ['IoOpsFilter']
    ]

    for result in (
        openstack(OVERVIEW),
        openstack('hypervisor audit --rule no-headroom --show-passed'),
        openstack('hypervisor report --file -', output=None),
    ):
        assert 'Not checked: IoOpsFilter' in result.out


def test_details_repeat_the_options(rack, cloud, openstack, tmp_path):
    rack.host('a')
    cloud.add_aggregate('my pool', 'a')
    (tmp_path / 'nova.conf').write_text('[scheduler]\nmax_placement_results=9')
    pool, ignore = '--shared-disk=my pool', '--ignore=driver:a'
    config = f'--scheduler-config={tmp_path / "nova.conf"}'

    details = openstack(OVERVIEW, pool, config, ignore).column('Details')

    assert [shlex.split(line)[1:] for line in details] == [
        ['accel', 'list'],
        ['capacity', '--by', 'zone', pool],
        ['headroom', pool, config],
        ['accel', 'list', '--out-of-service'],
        ['audit', pool, config, ignore],
    ]


def test_details_list_only_the_hosts_that_the_summary_counts(openstack):
    rows = openstack(OVERVIEW, '--facts=demo').by('Topic')
    slow = openstack(rows['Acceleration']['Details'])
    assert sorted(slow.column('Accelerator')) == ['broken', 'tcg', 'tcg']
    out = openstack(rows['Out of service']['Details'])
    assert sorted((row['State'], row['Status']) for row in out.json) == [
        ('down', 'enabled'),
        ('up', 'disabled'),
    ]


def test_details_repeat_the_region_and_the_probe(rack, openstack, tmp_path):
    rack.host('a')
    (tmp_path / 'ssh').write_text('#!/bin/sh\nexit 255\n')
    (tmp_path / 'ssh').chmod(0o755)
    given = ['--probe=ssh', '--ssh-user=ops', '--os-region-name=RegionOne']
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('PATH', str(tmp_path))
        result = openstack(OVERVIEW, *given, '--libvirt-uri=x://me:secret@y')
    assert len(result.json) == 5
    for details in result.column('Details'):
        assert details.split()[-3:] == given
    assert 'secret' not in result.out + result.err


def test_what_was_not_read_is_no_pass(rack, cloud, openstack):
    rack.host('a')
    cloud.fail(f'{rack.host("b")}/', 500)
    result = openstack(OVERVIEW)
    found = severities(result)
    assert (found['Capacity'], found['Headroom'], result.code) == (
        'unknown',
        'unknown',
        4,
    )


def read(path):
    book = openpyxl.load_workbook(path)
    return {
        sheet.title: [
            dict(zip(next(sheet.values), row, strict=True))
            for row in list(sheet.values)[1:]
        ]
        for sheet in book
    }


def test_the_cells_equal_the_json(openstack, tmp_path):
    path = tmp_path / 'demo.XLSX'
    assert (
        openstack(
            'hypervisor report --facts demo --file', path, output=None
        ).code
        == 0
    )
    sheets = read(path.rename(tmp_path / 'demo.xlsx'))

    assert list(sheets) == ['Cloud', *SHEETS]
    assert [row['Field'] for row in sheets['Cloud'][:3]] == [
        'Cloud',
        'Region',
        'Time',
    ]
    for title, line in SHEETS.items():
        rows = openstack(line, '--long', '--facts', 'demo').json
        cells = sorted(
            sheets[title], key=lambda row: str(list(row.values())[:2])
        )
        rows.sort(key=lambda row: str(list(row.values())[:2]))
        for ours, theirs in zip(cells, rows, strict=True):
            assert list(ours) == list(theirs), title
            for name, value in theirs.items():
                if isinstance(value, list):
                    assert all(
                        each.rstrip('.') in ours[name] for each in value
                    )
                else:
                    assert ours[name] == (None if value == '' else value), (
                        title,
                        name,
                    )


NAMES = ['=1+1', '{=1+1}', 'http://example.test', '007', '<r>&</r>']


@pytest.fixture
def workbook(rack, openstack, saved, tmp_path):
    rack.host('a')
    for name in NAMES:
        rack.guest(name, 'a')
    path = tmp_path / 'report.xlsx'
    openstack(
        'hypervisor report --file', path, '--facts', saved(), output=None
    )
    return path


def test_names_stay_text(workbook):
    sheet = openpyxl.load_workbook(workbook)['Servers']
    cells = {
        (c.value.strip(), c.data_type, c.hyperlink) for c in sheet['B'][1:]
    }
    assert cells == {(name, 's', None) for name in NAMES}
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ('A2', 'A1:L6')


@pytest.mark.skipif(not shutil.which('soffice'), reason='needs LibreOffice')
def test_libreoffice_reads_the_same_cells(workbook, tmp_path):
    profile = f'-env:UserInstallation={(tmp_path / "profile").as_uri()}'
    convert = (
        '--headless',
        '--convert-to',
        'xlsx',
        '--outdir',
        tmp_path / 'out',
    )
    subprocess.run(
        ['soffice', profile, *convert, workbook],
        check=True,
        capture_output=True,
    )

    def plain(sheets):
        """LibreOffice saves a boolean as a formula."""
        return (
            str(sheets)
            .replace("'=TRUE()'", 'True')
            .replace("'=FALSE()'", 'False')
        )

    assert plain(read(tmp_path / 'out' / workbook.name)) == plain(
        read(workbook)
    )
