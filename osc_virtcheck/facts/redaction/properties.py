"""Stand-ins in extra specs, image properties and aggregate metadata.

Filters match these against each other, so a key, and a value under that key,
have the same stand-in in all three.
"""

import collections
import functools
import re
from collections.abc import Collection, Mapping

from osc_virtcheck.facts.redaction import public
from osc_virtcheck.facts.redaction.placement import PlacementNames
from osc_virtcheck.facts.redaction.records import Text
from osc_virtcheck.facts.redaction.stand_ins import StandIns
from osc_virtcheck.model.base import items, known
from osc_virtcheck.model.nodes import TENANT_KEY
from osc_virtcheck.model.selection import is_uuid
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.scheduler.filters import operators
from osc_virtcheck.scheduler.filters.spec_filters import (
    AGGREGATE_SCOPE,
    names_host_attribute,
)
from osc_virtcheck.scheduler.request.request import GROUP_KEY

_NUMA_KEY = re.compile(r'hw[:_]numa_(cpus|mem)\.\d{1,4}')
_PROJECT_ID = re.compile('[0-9a-f]{32}')
_PREFIXES = (TENANT_KEY, 'hw:', 'hw_', 'img_hv_', 'img_', 'os_', 'quota:')

_CAPABILITIES = 'capabilities:'
_HOST_KEYS = ('capabilities:host', 'capabilities:hypervisor_hostname')
_HARDWARE_KEY = re.compile(
    'capabilities:(hypervisor_(type|version)|'
    'cpu_info:(arch|features|model|vendor))'
)

_EQUALITY = ('s==', 's!=', '<or>')
# These look inside a value, or at its size.
_COMPARISONS = (
    *('=', '==', '!=', '>=', '<=', 's<', 's<=', 's>', 's>='),
    *('<in>', '<all-in>'),
)


class Properties:
    def __init__(
        self, snapshot: Snapshot, stand_ins: StandIns, names: PlacementNames
    ) -> None:
        self._snapshot = snapshot
        self._stand_ins = stand_ins
        self._names = names

    def redact_image_property(self, key: str, value: str) -> tuple[str, str]:
        return self._key(key), self.value(key, value)

    def redact_aggregate_property(
        self, key: str, value: str
    ) -> tuple[str, str]:
        if key == 'availability_zone':
            return key, self.value(key, value)
        rule = functools.partial(self.value, key)
        return self._key(key), _map_items(rule, value)

    def redact_extra_spec(self, key: str, value: str) -> tuple[str, str]:
        if key == 'hw:pmem':
            return key, _map_items(self._names.pmem_label, value)
        if key == 'pci_passthrough:alias':
            return key, _map_items(self._pci_request, value)
        if _HARDWARE_KEY.fullmatch(key):
            return key, re.sub(r'\S+', self._hardware_word, value)
        if key.startswith(AGGREGATE_SCOPE):
            name = key.removeprefix(AGGREGATE_SCOPE)
            return AGGREGATE_SCOPE + self._key(name), self._condition(
                name, value
            )
        if key in _HOST_KEYS or ':' not in key:
            return self._key(key), self._condition(key, value)
        return self.redact_image_property(key, value)

    def namespace(self, text: str) -> str:
        """Keep a prefix of Nova's keys, or a separator: filters match them."""
        keys = (*public.SETTINGS, *public.LABELS)
        if len(text) == 1 or any(key.startswith(text) for key in keys):
            return text
        return self._stand_ins.get('namespace-', text)

    def _key(self, key: str) -> str:
        if match := GROUP_KEY.fullmatch(key):
            kind, suffix, name = match.groups('')
            if not re.fullmatch('[0-9]{1,4}', suffix):
                suffix = self._stand_ins.get('_group-', suffix)
            rule = self._names.traits if kind == 'trait' else self._names.name
            return f'{kind}{suffix}:{rule(name)}'
        if _is_setting(key) or key in (
            *public.LABELS,
            *_HOST_KEYS,
            TENANT_KEY,
        ):
            return key
        prefixes = (*_PREFIXES, _CAPABILITIES)
        prefix = next(filter(key.startswith, prefixes), '')
        if names_host_attribute(key):
            # A stat that no API shows, so that the key stays not checked.
            prefix += 'num_vm_'
        # Whether a key has a scope decides which filter reads it.
        scope = ':name' if ':' in key and ':' not in prefix else ''
        return prefix + self._stand_ins.get('key-', key) + scope

    def value(self, key: str, value: str) -> str:
        if key == 'availability_zone':
            return self._stand_ins.get('zone-', value)
        if key == 'instance_type':
            return self._stand_ins.get('flavor-', value)
        if key in _HOST_KEYS:
            return self._stand_ins.host(value)
        if key.startswith(TENANT_KEY) or _is_id(value):
            return self._stand_ins.id(value)
        return (
            value
            if self._is_public(key, value)
            else self._private_value(value)
        )

    def _is_public(self, key: str, value: str) -> bool:
        if key == 'hypervisor_type' and value in self._hardware.split():
            return True
        word = value.strip().lower()
        if not (_is_setting(key) or GROUP_KEY.fullmatch(key)):
            return word in public.BOOLEANS
        return bool(
            word in public.VALUES
            or public.FIGURES.fullmatch(value)
            or public.MACHINE_TYPE.fullmatch(value)
            or word.replace('-', '_').upper() in self._device_models
        )

    def _private_value(self, value: str) -> str:
        """Keep what Nova looks for in any value: upper case, and q35."""
        stem = 'value-' if value == value.lower() else 'Value-'
        return self._stand_ins.get(stem, value) + '-q35' * ('q35' in value)

    def _condition(self, key: str, wanted: str) -> str:
        """Return a condition that the same hosts meet."""
        sign, *words = wanted.split() or ['']
        if sign in _COMPARISONS:
            words = [
                self.value(key, value)
                for value in sorted(self._offered.get(key, ()))
                if value and operators.matches(value, wanted)
            ]
            words = words or [self._private_value(wanted)]
            return ' '.join(f'<or> {word}' for word in words)
        if sign in _EQUALITY:
            words = [w if w == sign else self.value(key, w) for w in words]
            return ' '.join([sign, *words])
        return self.value(key, wanted)

    def _pci_request(self, text: str) -> str:
        name, mark, count = map(str.strip, text.partition(':'))
        if not public.FIGURES.fullmatch(count):
            count = self._private_value(count)
        return self._stand_ins.get('alias-', name) + mark + count

    def _hardware_word(self, match: re.Match[str]) -> str:
        word = match[0]
        if (
            word in (*_EQUALITY, *_COMPARISONS)
            or word in self._hardware
            or public.FIGURES.fullmatch(word)
        ):
            return word
        return self._private_value(word)

    @functools.cached_property
    def _offered(self) -> Mapping[str, Collection[str]]:
        """The values that some host has, by key."""
        found: dict[str, set[str]] = collections.defaultdict(set)
        for aggregate in known(self._snapshot.aggregates) or ():
            for key, text in aggregate.metadata.items():
                found[key].update(map(str.strip, text.split(',')))
        for node in items(self._snapshot.nodes):
            found['hypervisor_type'].add(node.hypervisor_type or '')
            found[_HOST_KEYS[0]].add(node.service_host)
            found[_HOST_KEYS[1]].add(node.hypervisor_hostname)
        return found

    @functools.cached_property
    def _hardware(self) -> str:
        """All that hosts say of their hypervisors and CPUs, which is kept."""
        words = set()
        for node in items(self._snapshot.nodes):
            words.add(node.hypervisor_type)
            if cpu := node.cpu:
                words |= {cpu.architecture, cpu.model, cpu.vendor}
                words |= cpu.features
        return ' '.join(filter(None, words))

    @functools.cached_property
    def _device_models(self) -> Collection[str]:
        """The buses and models for which there is a standard trait."""
        pattern = re.compile('COMPUTE_(?:.*_(?:BUS|MODEL)|VIOMMU)_(.*)')
        matches = map(pattern.fullmatch, self._names.standard)
        return {match[1] for match in matches if match}


def _is_setting(key: str) -> bool:
    return key in public.SETTINGS or bool(_NUMA_KEY.fullmatch(key))


def _is_id(text: str) -> bool:
    return is_uuid(text) or bool(_PROJECT_ID.fullmatch(text))


def _map_items(rule: Text, text: str) -> str:
    """Apply a rule to each item of a list, and keep the spaces around it."""
    return re.sub(r'[^,\s]([^,]*[^,\s])?', lambda m: rule(m[0]), text)
