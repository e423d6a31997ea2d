"""What each kind of text becomes. The model gives each field its kind.

Free text is replaced whole, since no search finds every name in it.
"""

import functools
from collections.abc import Callable

from osc_virtcheck.facts.redaction import public
from osc_virtcheck.facts.redaction.placement import PlacementNames
from osc_virtcheck.facts.redaction.properties import Properties
from osc_virtcheck.facts.redaction.records import Pairs, Rules, Text
from osc_virtcheck.facts.redaction.stand_ins import StandIns
from osc_virtcheck.model.base import NOT_ASKED
from osc_virtcheck.model.providers import NO_PROVIDER
from osc_virtcheck.model.scheduler_config import NOVA_FILTERS
from osc_virtcheck.model.servers import HIDDEN_HOST, NO_VALID_HOST, WHOLE_LIST
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.filters.enabled_filters import FILTERS

_PUBLIC_FILTERS = frozenset({*NOVA_FILTERS, *FILTERS})

# Questions compare a fact with these constants, so their text has to stay.
_FIXED_REASONS = (NOT_ASKED.reason, NO_PROVIDER.reason, HIDDEN_HOST.reason)


def make_rules(snapshot: Snapshot, stand_ins: StandIns) -> Rules:
    """Any kind that is not named here gets a plain stand-in."""
    names = PlacementNames(snapshot, stand_ins)
    properties = Properties(snapshot, stand_ins, names)

    def keep_if(is_public: Callable[[str], object], kind: str) -> Text:
        replace = stand_ins.for_kind(kind)
        return lambda text: text if is_public(text) else replace(text)

    special: dict[str, Text | Pairs] = {
        'public': lambda text: text,
        'id': stand_ins.id,
        'node-id': stand_ins.node_id,
        'provider': names.provider,
        'placement-name': names.name,
        'trait-list': names.traits,
        'aggregate-metadata': Pairs(properties.redact_aggregate_property),
        'extra-specs': Pairs(properties.redact_extra_spec),
        'image-properties': Pairs(properties.redact_image_property),
        'key-part': properties.namespace,
        'architecture': functools.partial(properties.value, 'hw_architecture'),
        'failure': functools.partial(_reason, stand_ins),
        'fault': functools.partial(_fault, stand_ins),
        'driver': functools.partial(_driver, stand_ins),
        'version': _version,
        'consumer-type': keep_if(public.CONSUMER_TYPES.__contains__, 'type'),
        'filter': keep_if(_PUBLIC_FILTERS.__contains__, 'filter'),
        'hint': keep_if(public.HINTS.__contains__, 'hint'),
        'option': keep_if(lambda t: t.lower() in public.CHOICES, 'option'),
        'path': keep_if(public.PATH.fullmatch, '/path'),
        'root-device': keep_if(public.DEVICE.fullmatch, 'device'),
        'runner': keep_if(public.RUNNER.fullmatch, 'runner'),
        'server-subject': keep_if(WHOLE_LIST.__eq__, 'server'),
    }
    return lambda kind: special.get(kind) or stand_ins.for_kind(kind)


def _reason(stand_ins: StandIns, text: str) -> str:
    if text in _FIXED_REASONS:
        return text
    stand_in = stand_ins.get('reason-', text)
    cause = public.CAUSE.search(text)
    return f'{cause[0]} ({stand_in})' if cause else stand_in


def _fault(stand_ins: StandIns, text: str) -> str:
    stand_in = stand_ins.get('fault-', text)
    if text.startswith(NO_VALID_HOST):
        return f'{NO_VALID_HOST} was found ({stand_in})'
    return stand_in


def _driver(stand_ins: StandIns, text: str) -> str:
    """Keep which of Nova's drivers it is, and hide a class of the site's."""
    match = public.DRIVER.match(text)
    if match and match[0] == text:
        return text
    stand_in = stand_ins.get('driver-', text)
    return f'{match[0]}.{stand_in}' if match else stand_in


def _version(text: str) -> str:
    """Hide the words that a site can add to a kernel or a package."""
    return public.VERSION_WORD.sub(lambda match: match['public'] or 'x', text)
