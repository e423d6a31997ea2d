"""The probe options, and the settings that they stand for."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from osc_virtcheck.cli import options

if TYPE_CHECKING:
    from osc_virtcheck.probe import ProbeSettings

_REMOTE = ('ssh', 'kubectl', 'libvirt')
_ADDRESSES = ('hostname', 'service-host', 'ip')

# Each option's metavar and help.
_OPTIONS = {
    'ssh-config': (
        '<file>',
        "Configuration file for ssh (default: ssh's own)",
    ),
    'ssh-user': (
        '<user>',
        "User to log in as (default: as ssh's configuration says)",
    ),
    'probe-address': (
        '<address>',
        'What to reach a host by: hostname (its hypervisor hostname, the '
        'default), service-host or ip',
    ),
    'kube-context': (
        '<context>',
        'Context for kubectl (default: the current one)',
    ),
    'kube-namespace': (
        '<namespace>',
        'Namespace of the libvirt pods (default: openstack)',
    ),
    'libvirt-uri': (
        '<uri>',
        'URI for --probe libvirt, with {host} for the address (default: '
        'qemu+ssh://{host}/system)',
    ),
}


def add_options(
    parser: argparse.ArgumentParser,
    *,
    local: bool = False,
    what: str = 'each host',
) -> None:
    group = parser.add_argument_group('probe options')
    options.add_value(
        group,
        '--probe',
        '<transport>',
        f'Look at {what}, changing nothing, through ssh, kubectl (the '
        'libvirt pod) or libvirt (a URI)'
        + ('; local looks at this machine, with no cloud' if local else ''),
        choices=(*_REMOTE, 'local') if local else _REMOTE,
    )
    for option, (metavar, text) in _OPTIONS.items():
        options.add_value(
            group,
            f'--{option}',
            metavar,
            f'{text} (Env: VIRTCHECK_{_dest(option).upper()})',
            type=options.name,
            choices=_ADDRESSES if option == 'probe-address' else None,
        )


def add_cpu_models(parser: argparse.ArgumentParser) -> None:
    options.add_flag(
        parser,
        '--cpu-models',
        "With --probe, also save the usable CPU models for 'hypervisor "
        "cpu baseline'; this opens a read-write connection to libvirt, "
        'for queries only',
    )


def misuse(
    args: argparse.Namespace, *, names_hosts: bool = False
) -> str | None:
    """Return what is wrong with the probe options, taken together."""
    if 'probe' not in args:
        return None
    if args.probe is None:
        given = [name for name in _OPTIONS if getattr(args, _dest(name))]
        if getattr(args, 'cpu_models', False):
            given.append('cpu-models')
        return f'--{given[0]} needs --probe' if given else None
    if args.facts is not None:
        return (
            '--probe is not allowed with --facts, which replays the probes '
            "that 'hypervisor facts save --probe' stored"
        )
    if args.probe == 'local' and (
        names_hosts or args.zones or args.aggregates
    ):
        return (
            '--probe local looks at this machine, and takes no hypervisor, '
            'zone or aggregate'
        )
    if _value(args, 'probe-address') not in (None, *_ADDRESSES):
        return f'VIRTCHECK_PROBE_ADDRESS must be {" or ".join(_ADDRESSES)}'
    uri = _value(args, 'libvirt-uri')
    if args.probe == 'libvirt' and uri and '{host}' not in uri:
        name = '--libvirt-uri' if args.libvirt_uri else 'VIRTCHECK_LIBVIRT_URI'
        return name + ' needs {host}, as in qemu+ssh://{host}/system'
    return None


def settings(args: argparse.Namespace) -> ProbeSettings | None:
    """Return how to probe, or None unless the command line asks for it."""
    from osc_virtcheck.probe import ProbeSettings

    if getattr(args, 'probe', None) is None:
        return None
    chosen: dict[str, Any] = {
        _dest(option.removeprefix('probe-')): value
        for option in _OPTIONS
        if (value := _value(args, option))
    }
    timeout_s = args.timeout or options.PROBE_TIMEOUT_S
    chosen['read_write'] = any(
        getattr(args, name, False) for name in ('cpu_models', 'read_write')
    )
    return ProbeSettings(args.probe, timeout_s, **chosen)


def as_words(args: argparse.Namespace) -> tuple[str, ...]:
    """Return the probe options as typed, but no URI: it can hold a secret."""
    return tuple(
        f'--{option}={value}'
        for option in ('probe', *_OPTIONS)
        if (value := getattr(args, _dest(option))) and option != 'libvirt-uri'
    )


def _value(args: argparse.Namespace, option: str) -> str | None:
    return getattr(args, _dest(option)) or options.env(option)


def _dest(option: str) -> str:
    return option.replace('-', '_')
