"""Replaces free text whole, since no search finds every name in it."""

import re

from osc_virtcheck.facts.redaction import public
from osc_virtcheck.facts.redaction.stand_ins import StandIns
from osc_virtcheck.model.base import NOT_ASKED
from osc_virtcheck.model.providers import NO_PROVIDER
from osc_virtcheck.model.servers import HIDDEN_HOST

# Questions know these by their text.
_FIXED_REASONS = (NOT_ASKED.reason, NO_PROVIDER.reason, HIDDEN_HOST.reason)
_NO_VALID_HOST = 'No valid host'
_RELEASE = re.compile(r'\d{1,6}(\.\d{1,6}){0,2}')


def reason(stand_ins: StandIns, text: str) -> str:
    if text in _FIXED_REASONS:
        return text
    stand_in = stand_ins.get('reason-', text)
    cause = public.CAUSE.search(text)
    return f'{cause[0]} ({stand_in})' if cause else stand_in


def fault(stand_ins: StandIns, text: str) -> str:
    stand_in = stand_ins.get('fault-', text)
    if text.startswith(_NO_VALID_HOST):
        return f'{_NO_VALID_HOST} was found ({stand_in})'
    return stand_in


def driver(stand_ins: StandIns, text: str) -> str:
    """Keep which of Nova's drivers it is, and hide a class of the site's."""
    match = public.DRIVER.match(text)
    if match and match[0] == text:
        return text
    stand_in = stand_ins.get('driver-', text)
    return f'{match[0]}.{stand_in}' if match else stand_in


def kernel_version(text: str) -> str:
    """Drop the suffix, which whoever builds the kernel chooses."""
    match = _RELEASE.match(text)
    return match[0] if match else ''
