"""``hypervisor audit``."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from osc_virtcheck.cli import base, options, probing
from osc_virtcheck.cli.base import Column

if TYPE_CHECKING:
    from osc_virtcheck.audit import audit
    from osc_virtcheck.audit.finding import Finding, Severity

COLUMNS: tuple[Column[Finding], ...] = (
    Column('Severity', lambda f: f.severity),
    Column('Rule', lambda f: f.rule_id),
    Column(
        'Hypervisor Hostname', lambda f: f.node and f.node.hypervisor_hostname
    ),
    Column('Object', lambda f: f.object_id),
    Column('Finding', lambda f: f.text),
    Column('Remedy', lambda f: f.remedy),
    Column('Host', lambda f: f.node and f.node.service_host, long=True),
)


def add_ignore(parser: argparse.ArgumentParser) -> None:
    options.add_list(
        parser,
        '--ignore',
        '<rule>[:<hypervisor>]',
        'Leave out a rule, everywhere or on one hypervisor (repeat option '
        'to ignore more) (Env: VIRTCHECK_IGNORE, separated by commas)',
        dest='ignores',
        type=_ignore,
    )


def add_fail_on(parser: argparse.ArgumentParser) -> None:
    options.add_value(
        parser,
        '--fail-on',
        '<severity>',
        'Exit with 3 on a finding that is at least this bad: fail '
        '(default), warn or never',
        choices=('fail', 'warn', 'never'),
        default='fail',
    )


def fail_on(args: argparse.Namespace) -> Severity | None:
    from osc_virtcheck.audit.finding import Severity

    return None if args.fail_on == 'never' else Severity(args.fail_on)


def ignores(args: argparse.Namespace) -> list[audit.Ignore]:
    """Raises ``ArgumentTypeError`` for a bad value in the environment."""
    return args.ignores or [_ignore(t) for t in options.env_list('ignore')]


def misuse_of_ignore(args: argparse.Namespace) -> str | None:
    try:
        ignores(args)
    except argparse.ArgumentTypeError as error:
        return f'VIRTCHECK_IGNORE: {error}'
    return None


def _ignore(text: str) -> audit.Ignore:
    rule_id, colon, name = text.partition(':')
    return _rule_id(rule_id), options.name(name).strip() if colon else None


def _rule_id(text: str) -> str:
    import difflib

    from osc_virtcheck.audit.catalog import RULES

    rule_ids = [rule.id for rule in RULES]
    wanted = text.strip().lower()
    if wanted in rule_ids:
        return wanted
    close = difflib.get_close_matches(wanted, rule_ids, n=1)
    advice = (
        f'did you mean {close[0]}?'
        if close
        else f'the rules are {", ".join(sorted(rule_ids))}'
    )
    raise argparse.ArgumentTypeError(f'no rule is named {text!r}; {advice}')


class Audit(base.RegionsLister):
    """Check hypervisors for faults, and list each with its remedy"""

    examples = """
        # List the findings in the demo cloud
        openstack hypervisor audit --facts demo

        # Log in to one host, and show every rule's result
        openstack hypervisor audit compute-01 --probe ssh --show-passed
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_hypervisors(parser)
        options.add_host_filters(parser)
        options.add_list(
            parser,
            '--rule',
            '<rule>',
            'Run only this rule (repeat option to add rules)',
            dest='rule_ids',
            type=_rule_id,
        )
        add_ignore(parser)
        add_fail_on(parser)
        options.add_flag(
            parser,
            '--show-passed',
            'List the result of every rule: also those that pass, do not '
            'apply or only follow from another finding',
        )
        options.add_pools(parser)
        options.add_scheduler_config(parser)
        probing.add_options(parser, local=True)

    def misuse(self, args: argparse.Namespace) -> str | None:
        return misuse_of_ignore(args) or probing.misuse(
            args, names_hosts=bool(args.hypervisors)
        )

    def list_region(self, parsed_args: argparse.Namespace) -> base.Table:
        from osc_virtcheck.audit import audit, engine

        asked = audit.Options(
            options.node_selector(parsed_args, *parsed_args.hypervisors),
            parsed_args.rule_ids,
            ignores(parsed_args),
            fail_on(parsed_args),
            parsed_args.show_passed,
            self.session.without_probes,
            is_local=parsed_args.probe == 'local',
            pools=options.pool_options(parsed_args),
            advice=self.session.advice,
        )
        rows = self.session.ask(audit.read, audit.answer, asked)
        if self.is_long_table(parsed_args, rows):
            self.session.answer.remarks += engine.count_by_rule(rows)
        return self.table(parsed_args, COLUMNS, rows)
