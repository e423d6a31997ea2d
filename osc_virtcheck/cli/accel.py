"""``hypervisor accel show`` and ``hypervisor accel list``."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from osc_virtcheck.cli import base, options, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.accel.accelerator import HostVerdict

ACCELERATORS = ('kvm', 'tcg', 'broken', 'bare-metal', 'other', 'unknown')

_FINDING = "a host's guests are emulated or its KVM is broken"


def _cloud_only_column(name: str) -> Column[HostVerdict]:
    """Return a field that a machine outside any cloud does not have."""
    return Column(
        name, lambda v: None if v.node.is_local else getattr(v.node, name)
    )


def _probed_column(
    name: str, value: Callable[[HostVerdict], object], *, long: bool = False
) -> Column[HostVerdict]:
    return Column(name, value, long=long, probe_fills=lambda v: v.node.is_qemu)


FIELDS: tuple[Column[HostVerdict], ...] = (
    _cloud_only_column('id'),
    Column('hypervisor_hostname', lambda v: v.node.hypervisor_hostname),
    _cloud_only_column('service_host'),
    _cloud_only_column('state'),
    _cloud_only_column('status'),
    Column('hypervisor_type', lambda v: v.node.hypervisor_type),
    Column('hypervisor_version', lambda v: v.hypervisor_version),
    Column('architecture', lambda v: v.architecture),
    Column('host_cpu', lambda v: v.host_cpu),
    _probed_column('virt_type', lambda v: v.virt_type),
    _probed_column('kvm_usable', lambda v: v.kvm_usable),
    _probed_column('accelerator', lambda v: v.accelerator),
    Column('certainty', lambda v: v.certainty),
    Column('evidence', lambda v: v.evidence),
    Column('next_steps', lambda v: v.next_steps),
)


def _probe_fields(verdict: HostVerdict) -> list[Column[HostVerdict]]:
    from osc_virtcheck.accel import host_details
    from osc_virtcheck.model.base import known

    def constant(name: str, value: object) -> Column[HostVerdict]:
        return _probed_column(name, lambda v: value)

    details = vars(host_details.from_probe(known(verdict.probe)))
    details = {**details, 'emulated_guests': verdict.emulated_guests}
    return [constant(name, value) for name, value in details.items()]


def columns(zones: Mapping[str, str]) -> tuple[Column[HostVerdict], ...]:
    return (
        Column('Hypervisor Hostname', lambda v: v.node.hypervisor_hostname),
        Column('State', lambda v: v.node.state),
        Column('Status', lambda v: v.node.status),
        _probed_column('Accelerator', lambda v: v.accelerator),
        Column('Certainty', lambda v: v.certainty),
        _probed_column('Emulated Guests', lambda v: v.emulated_guests),
        Column('ID', lambda v: v.node.id, long=True),
        Column('Host', lambda v: v.node.service_host, long=True),
        Column('Zone', lambda v: zones.get(v.node.service_host), long=True),
        Column('Hypervisor Type', lambda v: v.node.hypervisor_type, long=True),
        Column(
            'Hypervisor Version', lambda v: v.hypervisor_version, long=True
        ),
        Column('Architecture', lambda v: v.architecture, long=True),
        _probed_column('Virt Type', lambda v: v.virt_type, long=True),
        _probed_column('KVM Usable', lambda v: v.kvm_usable, long=True),
    )


class ShowAccel(base.ShowOne):
    """Show whether a hypervisor's guests get KVM or are emulated, and why"""

    examples = """
        # Look at a host of the demo cloud
        openstack hypervisor accel show compute-02 --facts demo

        # Log in to the host, for a verdict that is observed
        openstack hypervisor accel show compute-01 --probe ssh
    """
    long_help = 'Add to the evidence the traits that the verdict rests on'

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_value(
            parser,
            'hypervisor',
            '<hypervisor>',
            f'Hypervisor to show ({options.HYPERVISOR_FORMS}); required, '
            'except with --probe local',
            nargs='?',
        )
        options.add_host_filters(parser)
        probing.add_options(parser, local=True)
        options.add_check(parser, _FINDING)

    def misuse(self, args: argparse.Namespace) -> str | None:
        if args.hypervisor is None and args.probe != 'local':
            return 'the following arguments are required: <hypervisor>'
        return probing.misuse(args, names_hosts=bool(args.hypervisor))

    def take_action(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.accel import hosts
        from osc_virtcheck.model.nodes import LOCAL_ID

        nodes = options.node_selector(
            parsed_args, parsed_args.hypervisor or LOCAL_ID
        )
        asked = hosts.Options(
            nodes, check=parsed_args.check, advice=self.session.advice
        )
        [verdict] = self.session.ask(
            hosts.read_one, hosts.answer_for_one, asked
        )
        if parsed_args.long:
            verdict = verdict.with_trait_evidence()
        return self.fields(
            parsed_args, (*FIELDS, *_probe_fields(verdict)), verdict
        )


class ListAccel(base.RegionsLister):
    """List hypervisors, and whether their guests get KVM or are emulated"""

    examples = """
        # List the hosts of the demo cloud whose guests are emulated
        openstack hypervisor accel list --accelerator tcg --facts demo

        # Exit with 3 if guests are emulated or KVM is broken in one zone
        openstack hypervisor accel list --availability-zone az-a --check
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_list(
            parser,
            '--accelerator',
            '<value>',
            f'Only hosts with this verdict: {", ".join(ACCELERATORS)} '
            '(repeat option to add verdicts)',
            dest='accelerators',
            choices=ACCELERATORS,
        )
        options.add_flag(
            parser, '--out-of-service', 'Only hosts that are down or disabled'
        )
        options.add_host_filters(parser)
        probing.add_options(parser)
        options.add_check(parser, _FINDING)

    def list_region(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.accel import hosts
        from osc_virtcheck.model.base import known

        asked = hosts.Options(
            options.node_selector(parsed_args),
            parsed_args.accelerators,
            with_zones=self.uses(parsed_args, 'Zone'),
            out_of_service=parsed_args.out_of_service,
            check=parsed_args.check,
            advice=self.session.advice,
        )
        rows = self.session.ask(hosts.read, hosts.answer, asked)
        zones = known(self.session.snapshot.zones) or {}
        return self.table(parsed_args, columns(zones), rows)
