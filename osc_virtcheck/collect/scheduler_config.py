"""Reads the scheduler's nova.conf, and keeps only the options listed here."""

import difflib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence

import msgspec

from osc_virtcheck.model import decoding
from osc_virtcheck.model.base import CannotAnswer
from osc_virtcheck.model.flavors import UNIFIED_NAMES
from osc_virtcheck.model.pci import parse_alias
from osc_virtcheck.model.scheduler_config import (
    HOW_TO_SAY_DEFAULTS,
    NO_SCHEDULER_OPTION,
    SchedulerConfig,
)
from osc_virtcheck.probe.script import ini, values
from osc_virtcheck.probe.script.options import Option, Options
from osc_virtcheck.probe.script.outcome import Unreadable

# Nova's sample file, with all its comments, has a quarter of this.
MAX_MIB = 1
# In place of a path: what no file sets has Nova's default.
DEFAULTS = 'defaults'

_Files = Sequence[tuple[str, list[ini.Assignment]]]


def _one_line(text: str) -> str:
    """An indented line below an option is part of it, and may be a secret."""
    if not re.fullmatch(r'[^\n]{0,255}', text):
        raise ValueError
    return text


def _class_name(dotted_name: str) -> str:
    return values.word(dotted_name.rpartition('.')[2])


def _strategy(text: str) -> str:
    if text not in ('require', 'ignore'):
        raise ValueError
    return text


def _shown_limits(text: str) -> list[str]:
    """Keep the limits that Nova's API shows. Others may be private names."""
    names = [name.strip() for name in text.split(',')]
    return [name for name in UNIFIED_NAMES.values() if name in names]


def _filter_option(
    name: str, convert: Callable[[str], object], old_name: str | None = None
) -> Option:
    """Return an option that Nova also reads from [DEFAULT] before 24."""
    old_names = (('DEFAULT', old_name or name),)
    return Option('filter_scheduler', name, convert, old_names=old_names)


_OPTIONS = (
    _filter_option(
        'enabled_filters', values.words, 'scheduler_default_filters'
    ),
    _filter_option(
        'available_filters', _class_name, 'scheduler_available_filters'
    )._replace(combine=tuple),
    _filter_option('max_instances_per_host', values.count),
    _filter_option('isolated_hosts', values.words),
    _filter_option('isolated_images', values.words),
    _filter_option(
        'restrict_isolated_hosts_to_isolated_images', values.boolean
    ),
    _filter_option(
        'aggregate_image_properties_isolation_namespace', _one_line
    ),
    _filter_option(
        'aggregate_image_properties_isolation_separator', _one_line
    ),
    Option(
        'filter_scheduler',
        'image_properties_default_architecture',
        values.word,
    ),
    *(
        Option('scheduler', name, values.boolean)
        for name in (
            'limit_tenants_to_placement_aggregate',
            'placement_aggregate_required_for_tenants',
            'enable_isolated_aggregate_filtering',
            'query_placement_for_image_type_support',
            'query_placement_for_availability_zone',
            'query_placement_for_routed_network_aggregates',
            'image_metadata_prefilter',
        )
    ),
    Option('scheduler', 'max_placement_results', values.count),
    Option('workarounds', 'disable_fallback_pcpu_query', values.boolean),
    Option(
        'workarounds', 'skip_hypervisor_version_check_on_lm', values.boolean
    ),
    Option(
        'pci',
        'alias',
        parse_alias,
        old_names=(('DEFAULT', 'pci_alias'),),
        combine=tuple,
    ),
    Option('quota', 'driver', lambda text: 'UnifiedLimits' in text),
    Option('quota', 'unified_limits_resource_strategy', _strategy),
    Option('quota', 'unified_limits_resource_list', _shown_limits),
    Option('DEFAULT', 'default_schedule_zone', _one_line),
    Option('DEFAULT', 'allow_resize_to_same_host', values.boolean),
    Option('cinder', 'cross_az_attach', values.boolean),
)
_FIELDS = {'driver': 'has_unified_limits'}
_SCHEDULER_SECTIONS = ('filter_scheduler', 'scheduler')
# Each option by all its names, except driver, which many sections have.
_BY_KEY = {
    key: option
    for option in _OPTIONS
    for _, key in (*option.old_names, (option.section, option.name))
    if key != 'driver'
}


def read(paths: Sequence[str]) -> SchedulerConfig:
    """A later file wins. No message quotes a line, which may be a secret."""
    files = [(path, _assignments(path)) for path in paths if path != DEFAULTS]
    options = Options(files, {})
    for fault in _ignored_lines(files, options):
        raise CannotAnswer(fault)
    fields = _fields(options)
    if DEFAULTS in paths:
        fields['has_known_defaults'] = True
    else:
        _require_a_controller(files, fields)
    config = decoding.convert(msgspec.to_builtins(fields), SchedulerConfig)
    if config.misspelt_filters:
        raise CannotAnswer(next(config.faults()))
    return config


def _fields(options: Options) -> dict[str, object]:
    """Return the fields of ``SchedulerConfig`` that the files set."""
    fields: dict[str, object] = {}
    old_names = []
    for option in _OPTIONS:
        setting = options.setting(option)
        if isinstance(value := setting['value'], dict):
            origin = setting['origin']
            # Of an option that repeats, the origin is the last line.
            where = 'the lines up to' if option.combine else 'line'
            raise CannotAnswer(
                f'Cannot read {where} {origin["line"]} of {origin["path"]}: '
                f'[{option.section}] {option.name} has a malformed value, or '
                'refers to another option'
            )
        if 'origin' not in setting:
            continue
        fields[_FIELDS.get(option.name, option.name)] = value
        if option.section in _SCHEDULER_SECTIONS:
            fields['has_known_defaults'] = True
            if setting['section'] != option.section and not option.combine:
                old_names.append(setting['name'])
    return fields | {'old_names': old_names} if old_names else fields


def _require_a_controller(files: _Files, fields: dict[str, object]) -> None:
    """Refuse a file that is not the scheduler's: it would imply defaults."""
    if 'enabled_filters' in fields:
        return
    for path, assignments in files:
        if any(
            each.key == 'compute_driver' or each.section == 'libvirt'
            for each in assignments
        ):
            raise CannotAnswer(
                f"{path} looks like a compute node's file, and no file sets "
                f'[filter_scheduler] enabled_filters. {HOW_TO_SAY_DEFAULTS}'
            )
    if not fields:
        path, assignments = files[-1]
        cause = NO_SCHEDULER_OPTION if assignments else 'sets no option at all'
        raise CannotAnswer(f'{path} {cause}. {HOW_TO_SAY_DEFAULTS}')


def _ignored_lines(files: _Files, options: Options) -> Iterator[str]:
    """Describe each line that seems to set an option that stays unset."""
    for path, assignments in files:
        for each in assignments:
            for line, option, cause in _options_in(each):
                if 'origin' not in options.setting(option):
                    yield (
                        f'Line {line} of {path} does not set '
                        f'[{option.section}] {option.name}, as {cause}. '
                        'Correct the line, or delete it if Nova has it so too'
                    )


def _options_in(each: ini.Assignment) -> Iterator[tuple[int, Option, str]]:
    """Yield each option that seems meant, and why Nova would not take it."""
    if option := _option_like(each.key):
        is_elsewhere = each.section != option.section
        cause = (
            'it is in another section' if is_elsewhere else 'it is misspelt'
        )
        yield each.line, option, cause
    for line, text in enumerate(each.value.split('\n')[1:], each.line + 1):
        if option := _option_like(re.split('[=:]', text)[0].strip()):
            yield line, option, 'it is indented, and so continues a line above'


def _option_like(key: str) -> Option | None:
    # No other option of Nova's is this close to one of these.
    close = difflib.get_close_matches(
        key.lower().replace('-', '_'), _BY_KEY, n=1, cutoff=0.92
    )
    return _BY_KEY[close[0]] if close else None


def _assignments(path: str) -> list[ini.Assignment]:
    try:
        with open(os.path.expanduser(path), 'rb') as file:
            data = file.read((MAX_MIB << 20) + 1)
    except OSError as error:
        raise CannotAnswer(f'Cannot read {path}: {error.strerror}') from error
    if len(data) > MAX_MIB << 20:
        raise CannotAnswer(
            f'Cannot read {path}: it is larger than the limit of {MAX_MIB} MiB'
        )
    try:
        return ini.parse(
            data.decode(json.detect_encoding(data), 'replace'), path, 'Nova'
        )
    except Unreadable as error:
        raise CannotAnswer(
            f'Cannot read the scheduler config: {error}'
        ) from error
