"""Tables fit the terminal, and what gets copied from them stays whole."""

import argparse
import io
import os
import types
import typing

import pytest
from cliff.formatters import table

from osc_virtcheck.analysis import remedies
from osc_virtcheck.commands import tables, wrapping
from osc_virtcheck.facts.deployment import Deployment, Runner

UUID = 'f1ee7000-2718-44a8-ae67-32a63e7aabad'
REBOOT = remedies.hard_reboot(UUID)
SENTENCE = 'It is set up for KVM, which libvirt does not offer on this host.'


@pytest.fixture(autouse=True)
def _no_width(monkeypatch):
    monkeypatch.delenv('COLUMNS', raising=False)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def draw(names, rows, width=0, *, by=tables.Formatter, out=None, **options):
    out = out or io.StringIO()
    options = {'fit_width': False, 'print_empty': False, **options}
    args = argparse.Namespace(max_width=width, **options)
    by().emit_list(names, iter(rows), out, args)
    return out.getvalue().splitlines()


class TestWrapping:
    @pytest.mark.parametrize(
        'piece',
        [
            UUID,
            '/etc/kolla/nova-compute/nova.conf',
            REBOOT,
            f'nova-manage placement heal_allocations --instance {UUID}',
            'mknod /dev/kvm c 10 232 && udevadm trigger --name-match=kvm',
            "'chgrp 36 /dev/kvm && chmod g+rw /dev/kvm',",
            "'[libvirt] virt_type = kvm'",
        ],
    )
    def test_what_is_copied_stays_whole(self, piece):
        assert wrapping.wrap(f'Try this: {piece}', 9) == ['Try this:', piece]
        assert wrapping.wrap(f'- {piece}', 9) == [f'- {piece}']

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
            ('nova-manage cannot do it', ['nova-manage', 'cannot do it']),
            ('- one two three\n- four', ['- one two', '  three', '- four']),
            (
                f'(1) Now: {REBOOT} (2) Wait for it.',
                ['(1) Now:', f'    {REBOOT}', '(2) Wait for', '    it.'],
            ),
            ('仮想 仮想 仮想', ['仮想 仮想', '仮想']),
            (' ' * 13, ['']),
        ],
    )
    def test_lines(self, text, lines):
        assert wrapping.wrap(text, 12) == lines


class TestLayout:
    NAMES = ('Host', 'Used Percent', 'Note')
    ROWS = (('cmp-1', 12.5, 'over its capacity'), ('cmp-10', None, ''))

    @pytest.mark.parametrize('width', [0, 200])
    @pytest.mark.parametrize('print_empty', [False, True])
    @pytest.mark.parametrize(
        'rows', [(), ROWS, [('仮想', 1, '- a b\n- c'), ('e\u0301', 10, True)]]
    )
    def test_with_room_it_is_cliffs_table(self, rows, width, print_empty):
        ours, cliffs = (
            draw(self.NAMES, rows, width, by=by, print_empty=print_empty)
            for by in (tables.Formatter, table.TableFormatter)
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
        assert draw(self.NAMES, self.ROWS, 31)[4:6] == [
            '| cmp-1  |    12.5 | over its |',
            '|        |         | capacity |',
        ]

    def test_then_the_padding_goes(self):
        assert draw(self.NAMES, self.ROWS, 25)[4:6] == [
            '|cmp-1 |   12.5|over its|',
            '|      |       |capacity|',
        ]

    def test_a_command_runs_on_with_no_border_after_it(self):
        lines = draw(['Host', 'Remedy'], [('a', f'Do this: {REBOOT}')], 50)
        assert len(lines[0]) == 50
        assert lines[4] == f'|      | {REBOOT}'

    @pytest.mark.parametrize(
        ('text', 'count'), [(SENTENCE, 11), ('down', 10)], ids=['prose', 'few']
    )
    def test_rows_become_blocks(self, text, count):
        lines = draw(['A', 'B', 'C'], [(UUID, UUID, text)] * count, 60)
        assert max(map(len, lines)) <= 60
        assert lines.count(lines[0]) == count + 2
        assert sum(UUID in line for line in lines) == 2 * count

    def test_many_rows_that_cannot_fit_stay_as_they_are(self):
        names, rows = ['A', 'B', 'C D'], [(UUID, UUID, 'e f')] * 11
        assert draw(names, rows, 60) == draw(names, rows)
        assert len(draw(names, rows, 60, fit_width=True)[0]) <= 60

    def test_only_a_terminal_has_a_width(self, monkeypatch):
        size = os.terminal_size((40, 24))
        monkeypatch.setattr(os, 'get_terminal_size', lambda *fd: size)
        assert len(draw(['A'], [[SENTENCE]], out=Terminal())[0]) == 40
        assert len(draw(['A'], [[SENTENCE]], 50, out=Terminal())[0]) == 50
        assert draw(['A'], [[SENTENCE]])[3] == f'| {SENTENCE} |'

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
        return out, set(out.replace('|', ' ').split())

    out, fitted = words('--max-width', width)
    assert {word for word in words()[1] if word[0] != '+'} <= fitted
    for row in out.splitlines():
        assert len(row) <= width or 'openstack ' in row


def test_rows_are_sorted_by_their_whole_text(openstack):
    out = openstack(
        'hypervisor audit --facts demo -c Rule --sort-column Finding '
        '--sort-descending --max-width 30',
        output='table',
    ).out
    rules = [line.strip('| ') for line in out.splitlines()[3:6]]
    assert rules == ['emulated-host', 'emulated-host', 'kvm-broken']


@pytest.mark.parametrize('output', ['json', 'yaml', 'csv', 'value'])
def test_no_other_format_has_a_width(openstack, output):
    line = 'hypervisor audit --facts demo'
    narrow = openstack(line, '--max-width=40', output=output)
    assert narrow.out == openstack(line, output=output).out
