"""``hypervisor patch list``, and the options that say what is fixed."""

from __future__ import annotations

import argparse
import datetime
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from osc_virtcheck.cli import base, options, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.maintenance.patch.fix import Fix
    from osc_virtcheck.maintenance.patch.hosts import HostPatch
    from osc_virtcheck.maintenance.patch.servers import ServerPatch

_KERNELS = '6.1.76-1, 6.8.0-45-generic or 5.14.0-427.13.1.el9_4'
_QEMUS = '1:7.2+dfsg-7+deb12u3 or 8.2.0-11.el9_4.3'
_TIME = '2026-03-01T18:00Z'


def _kernel(text: str) -> str:
    from osc_virtcheck.maintenance.patch import versions

    if versions.kernel(text) is None:
        raise argparse.ArgumentTypeError(
            f'{text!r} names no kernel; give one version, such as {_KERNELS}, '
            "and for Ubuntu's other kernels the flavor too, as in "
            '6.8.0-1015-aws'
        )
    return text


def _qemu(text: str) -> str:
    from osc_virtcheck.maintenance.patch import versions

    if versions.qemu(text) is None:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a package's version; give one with the "
            f"distribution's revision, such as {_QEMUS}"
        )
    return text


def _time(text: str) -> datetime.datetime:
    import iso8601

    try:
        when = iso8601.parse_date(text.strip(), default_timezone=None)
        # Without a zone, it is this machine's time.
        when = when.astimezone(datetime.timezone.utc)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            f'{text!r} is not a time in ISO 8601, such as {_TIME}'
        ) from None
    # No reboot could then ever be enough.
    if when > datetime.datetime.now(datetime.timezone.utc):
        raise argparse.ArgumentTypeError(
            f'{text!r} is in the future; check its time zone'
        )
    return when


def add_fix_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group('fix options')
    for name, parse, examples in (
        ('kernel', _kernel, _KERNELS),
        ('QEMU', _qemu, _QEMUS),
    ):
        options.add_list(
            group,
            f'--fixed-{name.lower()}',
            '<version>',
            f'The first {name} package that has the fix, as the advisory '
            f'names it, such as {examples}; needs --probe (repeat option for '
            'each series)',
            type=parse,
        )
    options.add_value(
        group,
        '--booted-after',
        '<time>',
        'A host is fixed only if it booted after this time (ISO 8601, such '
        f'as {_TIME}; local time if it has no zone); needs no probe',
        type=_time,
    )


def fix(args: argparse.Namespace) -> Fix:
    from osc_virtcheck.maintenance.patch.fix import Fix

    return Fix(
        tuple(args.fixed_kernel), tuple(args.fixed_qemu), args.booted_after
    )


def _probed(
    name: str, value: Callable[[HostPatch], object], *, long: bool = False
) -> Column[HostPatch]:
    return Column(name, value, long=long, probe_fills=lambda r: r.node.is_qemu)


def _host_columns(zones: Mapping[str, str]) -> tuple[Column[HostPatch], ...]:
    from osc_virtcheck.model.base import known

    def booted(row: HostPatch) -> str | None:
        when = row.booted_at
        return when.isoformat(timespec='minutes') if when else None

    return (
        Column('Hypervisor Hostname', lambda r: r.node.hypervisor_hostname),
        Column('Needs', lambda r: r.needs),
        Column('Certainty', lambda r: r.certainty),
        _probed('Kernel', lambda r: r.kernel),
        _probed('QEMU', lambda r: known(r.qemu)),
        Column('Guests', lambda r: r.guests),
        _probed('Nested Guests', lambda r: r.nested_guests),
        Column('Host', lambda r: r.node.service_host, long=True),
        Column('Zone', lambda r: zones.get(r.node.service_host), long=True),
        Column('Booted', booted, long=True),
        _probed('Installed Kernel', lambda r: r.installed_kernel, long=True),
        _probed('Old Guests', lambda r: r.old_guests, long=True),
        Column('Evidence', lambda r: r.evidence, long=True),
    )


def _server_columns(
    projects: Mapping[str, str],
) -> tuple[Column[ServerPatch], ...]:
    def project(row: ServerPatch) -> str:
        return projects.get(row.server.project_id, row.server.project_id)

    return (
        Column('ID', lambda r: r.server.id),
        Column('Name', lambda r: r.server.name),
        Column('Host', lambda r: r.server.service_host),
        Column('Needs', lambda r: r.needs),
        Column('Certainty', lambda r: r.certainty),
        Column(
            'Nested',
            lambda r: r.is_nested,
            probe_fills=lambda r: not r.server.is_stopped,
        ),
        Column('Project', project, long=True),
        Column('Evidence', lambda r: r.evidence, long=True),
    )


class ListPatch(base.RegionsLister):
    """List the hosts or servers that still run code without a fix

    A host needs an update, a reboot, restart-guests or nothing. A server
    needs a move, a restart (a live migration does that too) or nothing. With
    no fix option, a probe compares what runs with what is installed.
    """

    examples = r"""
        # See which hosts of the demo cloud have rebooted since a day
        openstack hypervisor patch list --booted-after 2026-03-01 --facts demo

        # Compare what runs on each host with what is installed there
        openstack hypervisor patch list --probe ssh

        # Find the servers that are exposed to a flaw in QEMU
        openstack hypervisor patch list --by server --probe ssh \
            --fixed-qemu 1:7.2+dfsg-7+deb12u3
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_by(
            parser,
            ('host', 'server'),
            'Give a row for each host (default) or server',
        )
        options.add_check(parser, 'anything is needed')
        options.add_hypervisors(parser)
        options.add_host_filters(parser)
        add_fix_options(parser)
        probing.add_options(parser)

    def list_region(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.maintenance.patch import listing
        from osc_virtcheck.model.base import known

        by_host = parsed_args.by == 'host'
        asked = listing.Options(
            options.node_selector(parsed_args, *parsed_args.hypervisors),
            fix(parsed_args),
            parsed_args.check,
            with_zones=by_host and self.uses(parsed_args, 'Zone'),
            with_boot_times=by_host and self.uses(parsed_args, 'Booted'),
            with_projects=self.uses(parsed_args, 'Project'),
        )
        ask = self.session.ask
        if by_host:
            hosts = ask(listing.read_hosts, listing.answer_for_hosts, asked)
            zones = known(self.session.snapshot.zones) or {}
            return self.table(parsed_args, _host_columns(zones), hosts)
        servers = ask(listing.read_servers, listing.answer_for_servers, asked)
        projects = known(self.session.snapshot.projects) or ()
        columns = _server_columns({p.id: p.name for p in projects})
        return self.table(parsed_args, columns, servers)
