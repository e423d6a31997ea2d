"""Options that several commands share, and what they stand for."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from osc_virtcheck.maintenance.what_if.changes import Change
    from osc_virtcheck.model.pools import PoolOptions
    from osc_virtcheck.model.selection import NodeSelector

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
    items = (item.strip() for item in (env(option) or '').split(','))
    return [item for item in items if item]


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


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) <= _MAX_TIMEOUT_S:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f'{text!r} is not a number above 0 and up to {_MAX_TIMEOUT_S}'
    )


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
    """Fill in what the command line leaves open, or name a bad variable."""
    parsers: dict[str, Callable[[str], object]] = {
        'timeout': _seconds,
        'parallel': _thread_count,
    }
    if 'shared_disk' in args and not (
        args.shared_disk or args.shared_disk_all or args.no_shared_disk
    ):
        args.shared_disk = env_list('shared-disk')
        parsers['shared_disk_all'] = _boolean
    if 'local_disk' in args and not args.local_disk:
        args.local_disk = env_list('local-disk')
    if 'scheduler_config' in args and not args.scheduler_config:
        args.scheduler_config = env_list('scheduler-config')
    for option, parse in parsers.items():
        if (text := env(option)) and not getattr(args, option, True):
            try:
                setattr(args, option, parse(text))
            except (argparse.ArgumentTypeError, ValueError) as error:
                return f'{_variable(option)}: {error}'
    return None


def add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--facts',
        metavar='<file>',
        type=name,
        help=(
            "Answer from a file that 'hypervisor facts save' wrote, with no "
            "login and no network; 'demo' is a made-up cloud"
        ),
    )
    parser.add_argument(
        '--max-age',
        metavar='<hours>',
        dest='max_age_hours',
        type=_hours,
        default=DEFAULT_MAX_AGE_HOURS,
        help=(
            'Exit with 4 if the file of --facts is older than this; no check '
            f'passes on it (default: {DEFAULT_MAX_AGE_HOURS}; 0 for any age)'
        ),
    )
    parser.add_argument(
        '--timeout',
        metavar='<seconds>',
        type=_seconds,
        help=(
            f'How long to wait for each answer (default: {DEFAULT_TIMEOUT_S} '
            f'for an API, {PROBE_TIMEOUT_S} for a probe) '
            '(Env: VIRTCHECK_TIMEOUT)'
        ),
    )
    parser.add_argument(
        '--parallel',
        metavar='<count>',
        type=_thread_count,
        help=(
            f'How many to run at once (default: {DEFAULT_PARALLEL} API '
            f'requests, {PROBE_PARALLEL} probes) (Env: VIRTCHECK_PARALLEL)'
        ),
    )


def add_hypervisors(
    parser: argparse.ArgumentParser, verb: str = 'look at'
) -> None:
    parser.add_argument(
        'hypervisors',
        metavar='<hypervisor>',
        nargs='*',
        type=name,
        help=f'Hypervisors to {verb} ({HYPERVISOR_FORMS}) (default: all)',
    )


def add_host_filters(
    parser: argparse.ArgumentParser, what: str = 'hosts'
) -> None:
    parser.add_argument(
        '--availability-zone',
        metavar='<zone>',
        dest='zones',
        action='append',
        default=[],
        type=name,
        help=f'Only {what} in this zone (repeat option to add zones)',
    )
    parser.add_argument(
        '--aggregate',
        metavar='<aggregate>',
        dest='aggregates',
        action='append',
        default=[],
        type=name,
        help=(
            f'Only {what} in this aggregate (name or ID) (repeat option to '
            'add aggregates)'
        ),
    )


def node_selector(args: argparse.Namespace, *names: str) -> NodeSelector:
    from osc_virtcheck.model.selection import NodeSelector

    return NodeSelector(
        tuple(name.strip() for name in names),
        tuple(args.zones),
        tuple(args.aggregates),
    )


def add_resource_classes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--resource-class',
        metavar='<class>',
        dest='resource_classes',
        action='append',
        default=[],
        type=lambda text: name(text).upper(),
        help=(
            'Only this class, such as VCPU or MEMORY_MB (repeat option to add '
            'classes)'
        ),
    )


def add_history(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--history',
        metavar='<file>',
        action='extend',
        nargs='+',
        default=[],
        type=name,
        help=(
            'Earlier facts files of this cloud, from which to tell how its '
            'use has grown (repeat option to add files)'
        ),
    )


def add_pools(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        '--shared-disk',
        metavar='<aggregate>',
        action='append',
        type=name,
        help=(
            'Declare that the hosts in this aggregate share one disk pool '
            '(name or ID) (repeat option for each pool); an aggregate with '
            'the property virtcheck_shared_disk=true is a pool anyway '
            '(Env: VIRTCHECK_SHARED_DISK, separated by commas)'
        ),
    )
    group.add_argument(
        '--shared-disk-all',
        action='store_true',
        help=(
            'Declare that all hosts share one disk pool '
            '(Env: VIRTCHECK_SHARED_DISK_ALL=true)'
        ),
    )
    group.add_argument(
        '--no-shared-disk',
        action='store_true',
        help=(
            "Declare that no hosts share a pool, whatever the aggregates' "
            'properties and the environment say'
        ),
    )
    parser.add_argument(
        '--local-disk',
        metavar='<aggregate>',
        action='append',
        type=name,
        help=(
            'Declare that each host in this aggregate keeps its disks in '
            'local files (name or ID) (repeat option to add aggregates) '
            '(Env: VIRTCHECK_LOCAL_DISK, separated by commas)'
        ),
    )


def pool_options(args: argparse.Namespace) -> PoolOptions:
    from osc_virtcheck.model.pools import PoolOptions

    return PoolOptions(
        tuple(args.shared_disk or ()),
        args.shared_disk_all,
        args.no_shared_disk,
        tuple(args.local_disk),
    )


def add_scheduler_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--scheduler-config',
        metavar='<file>',
        action='append',
        type=name,
        help=(
            "The scheduler's nova.conf, whole or in part, or 'defaults' if "
            "it leaves the filters at Nova's defaults; only the options "
            'that steer scheduling are kept (repeat option to add files, of '
            'which later ones win) (Env: VIRTCHECK_SCHEDULER_CONFIG, '
            'separated by commas)'
        ),
    )


def _change(text: str) -> Change:
    from osc_virtcheck.maintenance.what_if import changes

    try:
        return changes.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(
            f'cannot read {text!r}: {error}; give {_CHANGES}'
        ) from error


def add_what_if(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--what-if',
        metavar='<change>',
        dest='changes',
        action='append',
        default=[],
        type=_change,
        help=(
            f'Answer as if after this change: {_CHANGES} (repeat option to '
            'apply several in order)'
        ),
    )
    # A what-if can move guests, so each command that has it takes this too.
    parser.add_argument(
        '--cross-zone',
        action='store_true',
        help=(
            'Let a guest that is not pinned to its availability zone move to '
            'another (default: each guest stays in its zone)'
        ),
    )


def add_check(parser: argparse.ArgumentParser, finding: str) -> None:
    parser.add_argument(
        '--check',
        action='store_true',
        help=f'Exit with 3 if {finding}, and with 4 if that is not settled',
    )


def add_accept_unchecked(parser: argparse.ArgumentParser, check: str) -> None:
    parser.add_argument(
        '--accept-unchecked',
        action='store_true',
        help=(
            f'Let {check} pass although a flavor or image asks for something '
            'that is not checked, such as huge pages or a PCI alias'
        ),
    )
