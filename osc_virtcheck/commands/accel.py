"""``hypervisor accel show`` and ``hypervisor accel list``."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from osc_virtcheck.commands import base, options
from osc_virtcheck.commands.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.analysis.accelerator import HostVerdict

ACCELERATORS = ('kvm', 'tcg', 'broken', 'bare-metal', 'other', 'unknown')

_FINDING = 'a host emulates its guests or its KVM is broken'

# Only a look at the host itself can fill these.
_PROBE_FIELDS = (
    'cpu_virtualization',
    'kvm_module',
    'dev_kvm',
    'kernel_version',
    'cpu_mode',
    'cpu_models',
    'nesting_enabled',
    'host_is_vm',
    'emulated_guests',
)

FIELDS: tuple[Column[HostVerdict], ...] = (
    Column('id', lambda v: v.host.id),
    Column('hypervisor_hostname', lambda v: v.host.hypervisor_hostname),
    Column('service_host', lambda v: v.host.service_host),
    Column('state', lambda v: v.host.state),
    Column('status', lambda v: v.host.status),
    Column('hypervisor_type', lambda v: v.host.hypervisor_type),
    Column('hypervisor_version', lambda v: v.hypervisor_version),
    Column('architecture', lambda v: v.architecture),
    Column('host_cpu', lambda v: v.host_cpu),
    Column('virt_type', lambda v: v.virt_type),
    Column('kvm_usable', lambda v: v.kvm_usable),
    Column('accelerator', lambda v: v.accelerator),
    Column('certainty', lambda v: v.certainty),
    Column('evidence', lambda v: v.evidence),
    Column('next_steps', lambda v: v.next_steps),
    *(Column(name, lambda v: None) for name in _PROBE_FIELDS),
)


def _columns(zones: Mapping[str, str]) -> tuple[Column[HostVerdict], ...]:
    return (
        Column('Hypervisor Hostname', lambda v: v.host.hypervisor_hostname),
        Column('State', lambda v: v.host.state),
        Column('Status', lambda v: v.host.status),
        Column('Accelerator', lambda v: v.accelerator),
        Column('Certainty', lambda v: v.certainty),
        Column('Emulated Guests', lambda v: None),
        Column('ID', lambda v: v.host.id, long=True),
        Column('Host', lambda v: v.host.service_host, long=True),
        Column('Zone', lambda v: zones.get(v.host.service_host), long=True),
        Column('Hypervisor Type', lambda v: v.host.hypervisor_type, long=True),
        Column(
            'Hypervisor Version', lambda v: v.hypervisor_version, long=True
        ),
        Column('Architecture', lambda v: v.architecture, long=True),
        Column('Virt Type', lambda v: v.virt_type, long=True),
        Column('KVM Usable', lambda v: v.kvm_usable, long=True),
    )


class ShowAccel(base.ShowOne):
    """Show whether a hypervisor gives guests KVM or emulation, and why"""

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            'hypervisor',
            metavar='<hypervisor>',
            type=options.name,
            help=f'Hypervisor to show ({options.HYPERVISOR_FORMS})',
        )
        options.add_host_filters(parser)
        options.add_check(parser, _FINDING)

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[list[str], list[Any]]:
        from osc_virtcheck.facts import selection
        from osc_virtcheck.queries import accelerators

        source = self.session.source
        name = parsed_args.hypervisor
        hosts = source.hosts(options.host_selector(parsed_args, name))
        (verdict,) = accelerators.of_hosts(
            source, [selection.only_host(hosts, name)]
        )
        if parsed_args.check:
            self.session.conclude([verdict.outcome])
        return self.fields(parsed_args, FIELDS, verdict)


class ListAccel(base.Lister):
    """List hypervisors with what they give guests: KVM or emulation"""

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            '--accelerator',
            metavar='<value>',
            dest='accelerators',
            action='append',
            type=str.lower,
            choices=ACCELERATORS,
            help=(
                f'Only hosts with this verdict: {", ".join(ACCELERATORS)} '
                '(repeat option to add verdicts)'
            ),
        )
        options.add_host_filters(parser)
        options.add_check(parser, _FINDING)

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[list[str], list[list[Any]]]:
        from osc_virtcheck import wording
        from osc_virtcheck.facts.base import known
        from osc_virtcheck.queries import accelerators

        session = self.session
        hosts = session.hosts(options.host_selector(parsed_args))
        verdicts = accelerators.of_hosts(session.source, hosts)
        wanted = parsed_args.accelerators or ACCELERATORS
        shown = [v for v in verdicts if _filter_value(v) in wanted]

        # A host with no verdict could be one that the filter asks for.
        unknown = [v for v in verdicts if v.accelerator is None]
        if unknown and not session.source.gaps:
            names = wording.some(v.host.hypervisor_hostname for v in unknown)
            session.remark(
                f"{names}: no verdict; 'hypervisor accel show' says why"
            )
        if parsed_args.check:
            session.conclude(verdict.outcome for verdict in shown + unknown)
        zones = None
        if self.uses(parsed_args, 'Zone'):
            zones = known(session.source.zones())
        return self.table(parsed_args, _columns(zones or {}), shown)


def _filter_value(verdict: HostVerdict) -> str:
    return verdict.accelerator.value if verdict.accelerator else 'unknown'
