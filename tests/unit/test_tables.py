"""Tables fit the terminal, and what gets copied from them stays whole."""

import argparse
import io
import re
import types
import typing

import hypothesis
import pytest
import wcwidth
from cliff.formatters import table
from hypothesis import strategies as st

from osc_virtcheck.accel import remedies
from osc_virtcheck.cli import tables, wrapping
from osc_virtcheck.model.deployment import Deployment, Runner

UUID = 'f1ee7000-2718-44a8-ae67-32a63e7aabad'
REBOOT = remedies.hard_reboot(UUID)
SENTENCE = 'It is set up for KVM, which libvirt does not offer on this host.'
PARTS = ('x', 'x' * 50, UUID, '仮想' * 9, ' ', '\n', "'", '- ', '(1) ', ': ')
CELLS = st.none() | st.lists(st.sampled_from(PARTS), max_size=6).map(''.join)


@pytest.fixture(autouse=True)
def _no_width(monkeypatch):
    monkeypatch.delenv('COLUMNS', raising=False)


def draw(names, rows, width=0, *, by=None, **options):
    out = io.StringIO()
    options = {'fit_width': False, 'print_empty': False, **options}
    args = argparse.Namespace(max_width=width, **options)
    (by or tables.Formatter(None)).emit_list(names, iter(rows), out, args)
    return out.getvalue().splitlines()


class TestWrapping:
    @pytest.mark.parametrize(
        'piece',
        [
            REBOOT,
            f'nova-manage placement heal_allocations --instance {UUID}',
            'mknod /dev/kvm c 10 232 && udevadm trigger --name-match=kvm',
            "'chgrp 36 /dev/kvm && chmod g+rw /dev/kvm',",
            "'helm upgrade <release> <chart> --values <file>'.",
            f'virsh destroy {UUID} && virsh undefine {UUID}',
            'for host in a b; do openstack compute service set $host; done',
            'all=$(openstack resource provider aggregate list a) && true',
            'kubectl --context=prod delete pod libvirt-x7',
            'snap set openstack-hypervisor compute.virt-type=kvm',
        ],
    )
    def test_a_command_stays_whole(self, piece):
        assert wrapping.wrap(f'Try this: {piece}', 9) == ['Try this:', piece]
        assert wrapping.wrap(f'- {piece}', 9) == [f'- {piece}']

    @pytest.mark.parametrize(
        'piece',
        [
            UUID,
            '/etc/kolla/nova-compute/nova.conf',
            "'[libvirt] virt_type = kvm'",
        ],
    )
    def test_other_text_is_cut_only_if_no_line_holds_it(self, piece):
        assert wrapping.wrap(f'Try {piece}', len(piece)) == ['Try', piece]
        lines = wrapping.wrap(piece, 9)
        assert max(map(len, lines)) <= 9
        assert ''.join(lines).replace(' ', '') == piece.replace(' ', '')

    @pytest.mark.parametrize(
        'manager', typing.get_args(typing.get_type_hints(Runner)['manager'])
    )
    @pytest.mark.parametrize(
        'remedy', [remedies.restart_libvirt, remedies.libvirt_log]
    )
    def test_so_does_the_command_of_each_deployment(self, remedy, manager):
        deployment = Deployment(libvirt_runner=Runner(manager, 'libvirtd'))
        text = remedy(types.SimpleNamespace(deployment=deployment))
        assert wrapping.wrap(text, 1)[-1] == text.partition(': ')[2]

    @pytest.mark.parametrize(
        ('text', 'lines'),
        [
            ('cpu_mode = custom', ['cpu_mode = custom']),
            ("host's and guests' CPUs", ["host's and", "guests' CPUs"]),
            ('a: kubectl may not go', ['a: kubectl', 'may not go']),
            ('docker failed (no way)', ['docker', 'failed (no', 'way)']),
            ('nova-manage cannot do it', ['nova-manage', 'cannot do it']),
            ('- one two three\n- four', ['- one two', '  three', '- four']),
            (
                f'(1) Now: {REBOOT} (2) Wait for it.',
                ['(1) Now:', f'    {REBOOT}', '(2) Wait for', '    it.'],
            ),
            ('仮想 仮想 仮想', ['仮想 仮想', '仮想']),
            ('It holds 1.5 GiB', ['It holds', '1.5 GiB']),
            (' ' * 13, ['']),
        ],
    )
    def test_lines(self, text, lines):
        assert wrapping.wrap(text, 12) == lines


class TestLayout:
    NAMES = ('Host', 'Used Percent', 'Note')
    ROWS = (('cmp-1', 12.5, 'over its capacity'), ('cmp-10', 0, ''))

    @pytest.mark.parametrize('width', [0, 200])
    @pytest.mark.parametrize('print_empty', [False, True])
    @pytest.mark.parametrize(
        'rows', [(), ROWS, [('仮想', 1, '- a b\n- c'), ('e\u0301', 10, True)]]
    )
    def test_with_room_it_is_cliffs_table(self, rows, width, print_empty):
        ours, cliffs = (
            draw(self.NAMES, rows, width, by=by, print_empty=print_empty)
            for by in (None, table.TableFormatter())
        )
        assert ours == cliffs

    def test_headers_wrap_first(self):
        assert draw(self.NAMES, self.ROWS, 40)[1:5] == [
            '| Host   |    Used | Note              |',
            '|        | Percent |                   |',
            '+--------+---------+-------------------+',
            '| cmp-1  |    12.5 | over its capacity |',
        ]

    def test_then_prose(self):
        assert draw(self.NAMES, self.ROWS, 38)[4:6] == [
            '| cmp-1  |    12.5 | over its        |',
            '|        |         | capacity        |',
        ]

    def test_then_the_padding_goes(self):
        assert draw(self.NAMES, self.ROWS, 32)[4:6] == [
            '|cmp-1 |   12.5|over its       |',
            '|      |       |capacity       |',
        ]

    def test_a_command_runs_on_with_no_border_after_it(self):
        lines = draw(['Host', 'Remedy'], [('a', f'Do this: {REBOOT}')], 50)
        assert len(lines[0]) == 50
        assert lines[4] == f'|      | {REBOOT}'

    def test_a_column_of_commands_goes_below_the_rows(self):
        lines = draw(['Summary', 'Details'], [(SENTENCE, REBOOT)], 90)
        assert [line.strip('| ') for line in lines[3:5]] == [
            SENTENCE,
            f'Details: {REBOOT}',
        ]

    def test_rows_of_prose_become_blocks(self):
        lines = draw(['A', 'B', 'C'], [(UUID, UUID, SENTENCE)] * 11, 60)
        assert max(map(len, lines)) <= 60
        assert lines.count(lines[0]) == 13
        assert sum(UUID in line for line in lines) == 22

    def test_the_widest_cells_get_lines_of_their_own(self):
        rows = [
            ('cmp-1', 'VCPU', None, 'a' * 30),
            (UUID, 'VCPU', None, 'b'),
            (UUID, 'PCPU', None, None),
        ]
        assert draw(['Host', 'Class', 'Note', 'Name'], rows, 46) == [
            '+-----+-----+--------------------------------+',
            '|Host |Class|Name                            |',
            '+-----+-----+--------------------------------+',
            '|cmp-1|VCPU |aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa  |',
            '+-----+-----+--------------------------------+',
            f'|Host: {UUID}  |',
            '|...  |VCPU |b                               |',
            '|...  |PCPU |                                |',
            '+-----+-----+--------------------------------+',
            'Empty in every row: Note',
        ]

    @hypothesis.settings(derandomize=True, deadline=None, database=None)
    @hypothesis.given(
        st.lists(
            st.lists(CELLS, min_size=6, max_size=6), min_size=1, max_size=3
        ),
        st.integers(1, 100),
    )
    def test_any_text_fits_and_no_letter_is_lost(self, rows, width):
        text = '\n'.join(draw(list('ABCDEF'), rows, width))
        assert max(map(wcwidth.wcswidth, text.split('\n'))) <= max(width, 42)
        # Rows can share their first cell.
        assert text.count('x') >= str([row[1:] for row in rows]).count('x')

    def test_null_is_blank_but_a_name_is_not(self):
        assert draw(['Name', 'Used'], [('None', None), (None, 0)])[3:5] == [
            '| None |      |',
            '|      |    0 |',
        ]

    def test_a_long_list_wraps_in_a_pipe_too(self):
        assert len(draw(['A'], [[', '.join([UUID] * 400)]])[0]) < 250


@pytest.mark.parametrize('width', [80, 120])
@pytest.mark.parametrize(
    'line',
    [
        'hypervisor accel show compute-02',
        'hypervisor audit',
        'hypervisor capacity --by total',
        'hypervisor cpu list --long',
        'hypervisor drain plan compute-01 --long',
        'hypervisor headroom --long',
        'flavor fit --explain m1.large',
        'server domain-type --host compute-01 --host compute-02',
    ],
)
def test_the_demo_fits_and_loses_no_word(openstack, line, width):
    def words(*options):
        out = openstack(line, '--facts=demo', *options, output='table').out
        return out, set(re.split(r'[|:\s]+', out))

    out, fitted = words('--max-width', width)
    assert {word for word in words()[1] if word[:1] != '+'} <= fitted
    for row in out.splitlines():
        assert len(row) <= width or 'openstack ' in row


@pytest.mark.parametrize('width', [80, 100])
@pytest.mark.parametrize('more', ['', '--show-passed'])
def test_a_finding_is_not_squeezed(openstack, more, width):
    line = f'hypervisor audit compute-01 --facts demo {more} --max-width'
    out = openstack(line, width, output='table').out
    assert 'Guests are emulated: virt_type' in out


def test_the_command_of_a_move_stays_whole(openstack):
    line = 'hypervisor drain plan node-1 --facts demo --long --max-width 80'
    out = openstack(line, output='table').out
    for command in openstack(line).column('Command'):
        assert f' {command}\n' in out


def test_the_overview_shows_whole_commands(openstack):
    line = 'hypervisor overview --facts demo --max-width 80'
    out = openstack(line, output='table').out
    for details in openstack(line).column('Details'):
        assert re.search(f' openstack {details}\\s', out)


def test_rows_are_sorted_by_their_whole_text(openstack):
    out = openstack(
        'hypervisor audit --facts demo -c Rule --sort-column Finding '
        '--sort-descending --max-width 30',
        output='table',
    ).out
    rows = openstack('hypervisor audit --facts demo').json
    rows.sort(key=lambda row: row['Finding'], reverse=True)
    rules = [line.strip('| ') for line in out.splitlines()[3:-1]]
    assert rules == [row['Rule'] for row in rows]


@pytest.mark.parametrize('output', ['json', 'yaml', 'csv', 'value'])
def test_no_other_format_has_a_width(openstack, output):
    line = 'hypervisor audit --facts demo'
    narrow = openstack(line, '--max-width=40', output=output)
    assert narrow.out == openstack(line, output=output).out
