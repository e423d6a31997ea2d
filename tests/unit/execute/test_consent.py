"""The question has to reach the operator, wherever stderr goes."""

import os
import sys

import pytest

from osc_virtcheck.cli import consent
from osc_virtcheck.model.base import CannotAnswer


@pytest.mark.parametrize('typed', [b'y\n', b' YES \n'])
def test_the_question_stays_out_of_a_log_file(keyboard, capsys, typed):
    keyboard.write(typed)
    consent.ask('Go?')
    shown = b''
    while not shown.endswith(b'Go? [y/N] '):
        shown += keyboard.read(100)
    assert tuple(capsys.readouterr()) == ('', '')


@pytest.mark.parametrize('typed', [b'yes, but\n', b'no\ny\n'])
def test_anything_else_is_no(keyboard, typed):
    keyboard.write(typed)
    with pytest.raises(CannotAnswer, match='Nothing was changed'):
        consent.ask('Go?')


def test_stderr_on_a_terminal_gets_the_question(keyboard, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, 'isatty', lambda: True)
    keyboard.write(b'y\n')
    consent.ask('Go?')
    assert capsys.readouterr().err == 'Go? [y/N] '


@pytest.mark.usefixtures('capsys')
def test_a_terminal_of_another_user(keyboard, monkeypatch, tmp_path):
    own = tmp_path / 'tty'
    monkeypatch.setattr(consent, '_OWN_TERMINAL', str(own))
    monkeypatch.setattr(os, 'access', lambda path, mode: False)
    keyboard.write(b'y\n')
    consent.ask('Go?')
    assert own.read_text() == 'Go? [y/N] '
