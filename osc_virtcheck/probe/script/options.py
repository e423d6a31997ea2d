"""The options that the probe may read, and which assignment of each wins."""

import re
from typing import (
    Any,
    Callable,
    Dict,
    List,
    Match,
    NamedTuple,
    Optional,
    Sequence,
    Tuple,
)

from . import values
from .ini import Assignment
from .outcome import Json, failure, not_collected

_REFERENCE = re.compile(
    r'\$(?:\$|([_a-z][._a-z0-9]*)|\{([_a-z][._a-z0-9]*)\})', re.I | re.A
)
_MAX_REFERENCE_DEPTH = 5


class Option(NamedTuple):
    section: str
    name: str
    convert: Callable[[str], Any]
    # As text, so that a reference to the option can use it.
    default: Optional[str] = None
    old_names: Tuple[Tuple[str, str], ...] = ()
    # For an option whose repeats add up: what to make of their values.
    combine: Optional[Callable[[List[Any]], Any]] = None


DEVICE_SPEC = Option(
    'pci',
    'device_spec',
    values.lists_devices,
    old_names=(
        ('pci', 'passthrough_whitelist'),
        ('DEFAULT', 'pci_passthrough_whitelist'),
    ),
    combine=any,
)
# The allow-list: no other option's value leaves the host.
DISCLOSED = (
    Option('DEFAULT', 'compute_driver', values.word),
    Option('DEFAULT', 'force_raw_images', values.boolean, 'true'),
    Option('DEFAULT', 'reserved_host_cpus', values.count, '0'),
    Option(
        'DEFAULT', 'reserved_huge_pages', values.reserved_pages, combine=list
    ),
    Option('DEFAULT', 'use_cow_images', values.boolean, 'true'),
    Option('DEFAULT', 'vcpu_pin_set', values.cpu_set),
    Option('compute', 'cpu_dedicated_set', values.cpu_set),
    Option('compute', 'cpu_shared_set', values.cpu_set),
    Option(
        'compute',
        'packing_host_numa_cells_allocation_strategy',
        values.boolean,
        'false',
    ),
    Option('libvirt', 'cpu_mode', values.word),
    Option('libvirt', 'cpu_model_extra_flags', values.words, ''),
    Option(
        'libvirt', 'cpu_models', values.words, '', (('libvirt', 'cpu_model'),)
    ),
    Option('libvirt', 'cpu_power_management', values.boolean, 'false'),
    Option('libvirt', 'images_rbd_pool', values.word, 'rbd'),
    Option('libvirt', 'images_type', values.word, 'default'),
    Option('libvirt', 'rx_queue_size', values.optional_count),
    Option('libvirt', 'tb_cache_size', values.optional_count),
    Option('libvirt', 'virt_type', values.word, 'kvm'),
    DEVICE_SPEC,
    Option(
        'workarounds',
        'never_download_image_if_on_rbd',
        values.boolean,
        'false',
    ),
    Option('workarounds', 'skip_cpu_compare_on_dest', values.boolean, 'false'),
)
# These only lead the probe to other files.
_PATHS = (
    Option('DEFAULT', 'instances_path', values.path, '$state_path/instances'),
    Option('DEFAULT', 'log_dir', values.path, None, (('DEFAULT', 'logdir'),)),
    Option(
        'DEFAULT', 'log_file', values.path, None, (('DEFAULT', 'logfile'),)
    ),
    Option('DEFAULT', 'state_path', values.path),
    Option('libvirt', 'images_rbd_ceph_conf', values.path, ''),
)
_BY_NAME = {option.name: option for option in DISCLOSED + _PATHS}


class _Text(NamedTuple):
    """One assignment of an option, and where it was made."""

    section: str
    name: str
    value: str
    origin: Json


class _Undisclosed(Exception):
    """A value refers to an option whose value is not known here."""


class Options:
    """The effective options, given the parsed files in the order read."""

    def __init__(
        self,
        files: Sequence[Tuple[str, List[Assignment]]],
        environment: Dict[str, str],
    ) -> None:
        self._files = files
        self._environment = environment

    def setting(self, option: Option) -> Json:
        texts = self._texts(option)
        setting: Json = {'section': option.section, 'name': option.name}
        if texts:
            last = texts[-1]
            setting.update(
                section=last.section, name=last.name, origin=last.origin
            )
        label = '[{section}] {name}'.format(**setting)
        try:
            setting['value'] = self._value(option, texts)
        except ValueError:
            setting['value'] = failure(f'{label} has a malformed value')
        except _Undisclosed:
            setting['value'] = not_collected(
                f'{label} refers to an option that the probe does not read'
            )
        return setting

    def text(self, name: str) -> Optional[str]:
        """Return the value of a textual option, if it is well formed."""
        value = self.setting(_BY_NAME[name])['value']
        return value if isinstance(value, str) else None

    def _value(self, option: Option, texts: List[_Text]) -> Any:
        found = [
            option.convert(self._expand(text.value, option.section))
            for text in texts
        ]
        if option.combine:
            return option.combine(found)
        if found:
            return found[0]
        if option.default is None:
            return None
        return option.convert(self._expand(option.default, option.section))

    def _texts(self, option: Option) -> List[_Text]:
        """Return the assignments that count: one, unless repeats add up."""
        variable = f'OS_{option.section}__{option.name}'.upper()
        if variable in self._environment:
            value = self._environment[variable]
            origin = {'variable': variable}
            return [_Text(option.section, option.name, value, origin)]
        # A later file wins whichever name it uses. Within one file, the
        # current name wins wherever it stands.
        names = (*option.old_names[::-1], (option.section, option.name))
        texts = [
            _Text(*name, each.value, {'path': path, 'line': each.line})
            for path, assignments in self._files
            for name in names
            for each in assignments
            if (each.section, each.key) == name
        ]
        return texts if option.combine else texts[-1:]

    def _expand(self, text: str, section: str, depth: int = 0) -> str:
        """Replace ``$name`` and ``${section.name}`` with their values."""

        def replace(match: Match[str]) -> str:
            reference = match.group(1) or match.group(2)
            if reference is None:
                return '$'
            if depth > _MAX_REFERENCE_DEPTH:
                raise ValueError
            group, _, name = reference.rpartition('.')
            option = _BY_NAME.get(name)
            sections = (group,) if group else (section, 'DEFAULT')
            if not option or option.combine or option.section not in sections:
                raise _Undisclosed
            texts = self._texts(option)
            if not texts and option in _PATHS:
                raise _Undisclosed
            value = texts[0].value if texts else option.default or ''
            return self._expand(value, option.section, depth + 1)

        return _REFERENCE.sub(replace, text.replace('\\$', '$$'))
