"""Reads the scheduler's nova.conf, and keeps only the options listed here."""

import json
import os
import re
from collections.abc import Sequence

import msgspec

from osc_virtcheck.collect.probe.script import ini, values
from osc_virtcheck.collect.probe.script.options import Option, Options
from osc_virtcheck.collect.probe.script.outcome import Unreadable
from osc_virtcheck.model.base import CannotAnswer
from osc_virtcheck.model.pci import parse_alias
from osc_virtcheck.model.scheduler_config import SchedulerConfig

# Nova's sample file, with all its comments, has a quarter of this.
MAX_MIB = 1


def _one_line(text: str) -> str:
    """An indented line below an option is part of it, and may be a secret."""
    if not re.fullmatch(r'[^\n]{0,255}', text):
        raise ValueError
    return text


_OPTIONS = (
    Option('filter_scheduler', 'enabled_filters', values.words),
    Option('filter_scheduler', 'max_instances_per_host', values.count),
    Option('filter_scheduler', 'isolated_hosts', values.words),
    Option('filter_scheduler', 'isolated_images', values.words),
    Option(
        'filter_scheduler',
        'restrict_isolated_hosts_to_isolated_images',
        values.boolean,
    ),
    Option(
        'filter_scheduler',
        'aggregate_image_properties_isolation_namespace',
        _one_line,
    ),
    Option(
        'filter_scheduler',
        'aggregate_image_properties_isolation_separator',
        _one_line,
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
    Option('DEFAULT', 'default_schedule_zone', _one_line),
    Option('DEFAULT', 'allow_resize_to_same_host', values.boolean),
    Option('cinder', 'cross_az_attach', values.boolean),
)
_FIELDS = {'driver': 'has_unified_limits'}


def read(paths: Sequence[str]) -> SchedulerConfig:
    """A later file wins. No message quotes a line, which may be a secret."""
    options = Options([(path, _assignments(path)) for path in paths], {})
    fields = {}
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
        if 'origin' in setting:
            fields[_FIELDS.get(option.name, option.name)] = value
    return msgspec.convert(msgspec.to_builtins(fields), SchedulerConfig)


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
