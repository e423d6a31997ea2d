"""Options that several commands share, and what they stand for."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from osc_virtcheck.maintenance.what_if.changes import Change
    from osc_virtcheck.model.pools import PoolOptions
    from osc_virtcheck.model.selection import NodeSelector

    # A parser, or a group of its options.
    Parser = argparse._ActionsContainer

DEFAULT_MAX_AGE_HOURS = 24
DEFAULT_TIMEOUT_S = 90
DEFAULT_PARALLEL = 8
# A probe waits on one host, not on an API that all of them share.
PROBE_TIMEOUT_S = 30
PROBE_PARALLEL = 32
_MAX_TIMEOUT_S = 86400
_MAX_PARALLEL = 256

HYPERVISOR_FORMS = 'ID, hypervisor hostname, service host or short name'
_CHANGES = (
    'remove-host=<hypervisor>, remove-aggregate=<aggregate>, '
    'add-hosts=<hypervisor>:<count>, ratio=<class>:<ratio> or '
    'boot=<flavor>:<count>'
)


def env(option: str) -> str | None:
    """Return the site's default for an option, from VIRTCHECK_<OPTION>."""
    return os.environ.get(_variable(option), '').strip() or None


def _variable(option: str) -> str:
    return 'VIRTCHECK_' + option.upper().replace('-', '_')


def env_list(option: str) -> list[str]:
    """Return the default for a repeatable option, separated by commas."""
    return _items(env(option) or '')


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(',') if item.strip()]


def name(text: str) -> str:
    """Refuse an empty name, which is what an unset shell variable gives."""
    if not text.strip():
        raise argparse.ArgumentTypeError('the value is empty')
    return text


def is_same_file(source: str | None, target: str) -> bool:
    """Whether a command would write over a file that it reads."""
    try:
        return source is not None and os.path.samefile(source, target)
    except OSError:
        return False


def count(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f'{text!r} is not a whole number above 0')


def number(text: str, most: int) -> float:
    try:
        if 0 < (value := float(text)) <= most:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f'{text!r} is not a number above 0 and up to {most}'
    )


def _seconds(text: str) -> float:
    return number(text, _MAX_TIMEOUT_S)


def _hours(text: str) -> float:
    try:
        if 0 <= (hours := float(text)) < math.inf:
            return hours
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f'{text!r} is not a number of hours, 0 or more'
    )


def _thread_count(text: str) -> int:
    if text.isdecimal() and 1 <= int(text) <= _MAX_PARALLEL:
        return int(text)
    raise argparse.ArgumentTypeError(
        f'{text!r} is not a whole number from 1 to {_MAX_PARALLEL}'
    )


def _boolean(text: str) -> bool:
    from oslo_utils import strutils

    return bool(strutils.bool_from_string(text, strict=True))


def apply_environment(args: argparse.Namespace) -> str | None:
    """Take unset options from the environment. Return an error, if any."""
    parsers: dict[str, Callable[[str], object]] = {
        'timeout': _seconds,
        'parallel': _thread_count,
        'no_cache': _boolean,
        'local_disk': _items,
        'scheduler_config': _items,
    }
    if 'shared_disk' in args and not (
        args.shared_disk or args.shared_disk_all or args.no_shared_disk
    ):
        parsers |= {'shared_disk': _items, 'shared_disk_all': _boolean}
    for option, parse in parsers.items():
        if (text := env(option)) and not getattr(args, option, True):
            try:
                setattr(args, option, parse(text))
            except (argparse.ArgumentTypeError, ValueError) as error:
                return f'{_variable(option)}: {error}'
    return None


def add_flag(parser: Parser, option: str, text: str) -> None:
    parser.add_argument(option, action='store_true', help=text)


def add_value(
    parser: Parser, option: str, metavar: str, text: str, **more: Any
) -> None:
    """Add an option that takes a value: a name, unless ``type`` is given."""
    more.setdefault('type', str.lower if 'choices' in more else name)
    parser.add_argument(option, metavar=metavar, help=text, **more)


def add_list(
    parser: Parser, option: str, metavar: str, text: str, **more: Any
) -> None:
    """Add an option that can be repeated."""
    more = {'action': 'append', 'default': [], **more}
    add_value(parser, option, metavar, text, **more)


def add_by(parser: Parser, choices: Sequence[str], text: str) -> None:
    """Add ``--by``. The first choice is the default."""
    add_value(
        parser, '--by', '<grouping>', text, choices=choices, default=choices[0]
    )


class _AddFactsFile(argparse.Action):
    """Adds to ``facts_files``. ``facts`` is the file to answer from."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if namespace.facts_files and not parser.get_default('takes_regions'):
            raise argparse.ArgumentError(
                self, 'this command takes one file; run it for each region'
            )
        namespace.facts = values
        namespace.facts_files += (values,)


def add_source(parser: Parser, *, takes_regions: bool = False) -> None:
    parser.set_defaults(facts_files=(), takes_regions=takes_regions)
    add_value(
        parser,
        '--facts',
        '<file>',
        "Answer from a file that 'hypervisor facts save' wrote, with no login "
        "and no network; 'demo' is a made-up cloud"
        + (' (repeat option to add regions)' if takes_regions else ''),
        action=_AddFactsFile,
    )
    add_value(
        parser,
        '--max-age',
        '<hours>',
        'Exit with 4 if the file of --facts is older than this; no check '
        f'passes on it (default: {DEFAULT_MAX_AGE_HOURS}; 0 for any age)',
        dest='max_age_hours',
        type=_hours,
        default=DEFAULT_MAX_AGE_HOURS,
    )
    add_reading(parser)


def add_reading(parser: Parser) -> None:
    """Add the options of a read of the cloud itself."""
    add_flag(
        parser,
        '--no-cache',
        'Neither use nor update the last read of the whole cloud, which is '
        "kept in the user's cache folder (Env: VIRTCHECK_NO_CACHE)",
    )
    add_value(
        parser,
        '--timeout',
        '<seconds>',
        f'How long to wait for each answer (default: {DEFAULT_TIMEOUT_S} for '
        f'an API, {PROBE_TIMEOUT_S} for a probe) (Env: VIRTCHECK_TIMEOUT)',
        type=_seconds,
    )
    add_value(
        parser,
        '--parallel',
        '<count>',
        f'How many to run at once (default: {DEFAULT_PARALLEL} API requests, '
        f'{PROBE_PARALLEL} probes) (Env: VIRTCHECK_PARALLEL)',
        type=_thread_count,
    )


def add_hypervisors(parser: Parser, verb: str = 'look at') -> None:
    text = f'Hypervisors to {verb} ({HYPERVISOR_FORMS}) (default: all)'
    add_value(parser, 'hypervisors', '<hypervisor>', text, nargs='*')


def add_host(parser: Parser, text: str) -> None:
    text += f' ({HYPERVISOR_FORMS}) (repeat option to add hosts)'
    add_list(parser, '--host', '<hypervisor>', text, dest='hypervisors')


def add_host_filters(parser: Parser, what: str = 'hosts') -> None:
    add_list(
        parser,
        '--availability-zone',
        '<zone>',
        f'Only {what} in this zone (repeat option to add zones)',
        dest='zones',
    )
    add_list(
        parser,
        '--aggregate',
        '<aggregate>',
        f'Only {what} in this aggregate (name or ID) (repeat option to add '
        'aggregates)',
        dest='aggregates',
    )


def node_selector(args: argparse.Namespace, *names: str) -> NodeSelector:
    from osc_virtcheck.model.selection import NodeSelector

    return NodeSelector(
        tuple(name.strip() for name in names),
        tuple(args.zones),
        tuple(args.aggregates),
    )


def add_resource_classes(parser: argparse.ArgumentParser) -> None:
    add_list(
        parser,
        '--resource-class',
        '<class>',
        'Only this class, such as VCPU or MEMORY_MB (repeat option to add '
        'classes)',
        dest='resource_classes',
        type=lambda text: name(text).upper(),
    )


def add_history(parser: argparse.ArgumentParser) -> None:
    add_list(
        parser,
        '--history',
        '<file>',
        'Earlier facts files of this cloud, from which to tell how its '
        'use has grown (repeat option to add files)',
        nargs='+',
        action='extend',
    )


def add_pools(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    add_list(
        group,
        '--shared-disk',
        '<aggregate>',
        'Declare that the hosts in this aggregate share one disk pool '
        '(name or ID) (repeat option for each pool); an aggregate with '
        'the property virtcheck_shared_disk=true is a pool anyway '
        '(Env: VIRTCHECK_SHARED_DISK, separated by commas)',
    )
    add_flag(
        group,
        '--shared-disk-all',
        'Declare that all hosts share one disk pool '
        '(Env: VIRTCHECK_SHARED_DISK_ALL=true)',
    )
    add_flag(
        group,
        '--no-shared-disk',
        "Declare that no hosts share a pool, whatever the aggregates' "
        'properties and the environment say',
    )
    add_list(
        parser,
        '--local-disk',
        '<aggregate>',
        'Declare that each host in this aggregate keeps its disks in '
        'local files (name or ID) (repeat option to add aggregates) '
        '(Env: VIRTCHECK_LOCAL_DISK, separated by commas)',
    )


def pool_options(args: argparse.Namespace) -> PoolOptions:
    from osc_virtcheck.model.pools import PoolOptions

    return PoolOptions(
        tuple(args.shared_disk),
        args.shared_disk_all,
        args.no_shared_disk,
        tuple(args.local_disk),
    )


def add_scheduler_config(parser: argparse.ArgumentParser) -> None:
    add_list(
        parser,
        '--scheduler-config',
        '<file>',
        "The scheduler's nova.conf, whole or in part, or 'defaults' if "
        "it leaves the filters at Nova's defaults; only the options "
        'that steer scheduling are kept (repeat option to add files, of '
        'which later ones win) (Env: VIRTCHECK_SCHEDULER_CONFIG, '
        'separated by commas)',
    )


def _change(text: str) -> Change:
    from osc_virtcheck.maintenance.what_if import changes

    try:
        return changes.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(
            f'cannot read {text!r}: {error}; give {_CHANGES}'
        ) from error


def add_planning(parser: argparse.ArgumentParser) -> None:
    """Add the options of a command that sums capacity or places guests."""
    add_pools(parser)
    add_list(
        parser,
        '--what-if',
        '<change>',
        f'Answer as if after this change: {_CHANGES} (repeat option to '
        'apply several in order)',
        dest='changes',
        type=_change,
    )
    # A what-if can move guests, so each command that has it takes this too.
    add_cross_zone(parser)
    add_scheduler_config(parser)


def add_cross_zone(parser: argparse.ArgumentParser) -> None:
    add_flag(
        parser,
        '--cross-zone',
        'Let a guest that is not pinned to its availability zone move to '
        'another (default: each guest stays in its zone)',
    )


def add_check(parser: argparse.ArgumentParser, finding: str) -> None:
    add_flag(
        parser,
        '--check',
        f'Exit with 3 if {finding}, and with 4 if that is not settled',
    )


def add_accept_unchecked(parser: argparse.ArgumentParser, check: str) -> None:
    add_flag(
        parser,
        '--accept-unchecked',
        f'Let {check} pass although a flavor or image asks for something '
        'that is not checked, such as huge pages or a PCI alias',
    )
