"""``hypervisor facts save``."""

from __future__ import annotations

import argparse
import functools
import os
from typing import TYPE_CHECKING

from osc_virtcheck.cli import base, options, probing

if TYPE_CHECKING:
    from osc_virtcheck.model.base import Fact
    from osc_virtcheck.model.snapshot import Snapshot


class SaveFacts(base.Command):
    """Save all that the other commands need, to answer later with --facts"""

    examples = """
        # Read the cloud once, then answer from the file
        openstack hypervisor facts save --file cloud.json.gz
        openstack hypervisor capacity --by zone --facts cloud.json.gz
        # Bring the file up to date
        openstack hypervisor facts save --file cloud.json.gz --refresh
        # Make a copy for a bug report
        openstack hypervisor facts save --facts cloud.json.gz --redact \\
            --file redacted.json.gz
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        options.add_value(
            parser,
            '--file',
            '<file>',
            'File to write, with mode 0600, or - for standard output; a '
            'file is compressed if its name ends in .gz',
            required=True,
        )
        options.add_flag(
            parser,
            '--console-log',
            'Also save the hint in the console log of each running '
            'server, but not the log',
        )
        options.add_flag(
            parser,
            '--refresh',
            'Start from the file that is there, and read only what has '
            'changed since; give the options that it was saved with',
        )
        options.add_flag(
            parser,
            '--redact',
            'Replace every name, address and ID with a stand-in, so that '
            'the file can go with a bug report; with --facts, make such a '
            'copy of a file',
        )
        options.add_scheduler_config(parser)
        probing.add_options(parser)
        probing.add_cpu_models(parser)

    def misuse(self, args: argparse.Namespace) -> str | None:
        if args.refresh and args.facts is not None:
            return '--refresh reads the cloud, so it cannot go with --facts'
        if args.refresh and args.redact:
            return (
                'a redacted file cannot be refreshed; refresh first, then '
                'make a copy with --facts and --redact'
            )
        if args.refresh and args.file in ('-', '/dev/stdout'):
            return '--refresh needs a file, not standard output'
        if args.redact and options.is_same_file(args.facts, args.file):
            return '--redact would replace its source; give another --file'
        return super().misuse(args)

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        from osc_virtcheck.cli import atomic
        from osc_virtcheck.facts import file, save
        from osc_virtcheck.model.base import known

        name = parsed_args.file
        is_file = not atomic.is_stdout(name)

        def content() -> bytes:
            earlier = functools.cache(lambda: _open_earlier(parsed_args))
            # A refresh opens a facts file while Nova lists the hypervisors.
            can_wait = parsed_args.refresh and file.has_known_header(name)
            if is_file and not can_wait:
                earlier()
            asked = save.Options(
                parsed_args.console_log,
                earlier if parsed_args.refresh else None,
            )
            [snapshot] = self.session.ask(save.read, save.answer, asked)
            if is_file and (old := known(earlier())):
                _check_replacement(old, snapshot, parsed_args)
            if parsed_args.redact:
                from osc_virtcheck.facts import redaction

                snapshot = redaction.redact(snapshot)
            compress = is_file and name.lower().endswith('.gz')
            return file.encode(snapshot, compress=compress)

        self.write_file(name, content, mode=0o600, keep_access=False)


def _open_earlier(args: argparse.Namespace) -> Fact[Snapshot]:
    """Open the file to replace, and refuse what shows in the file alone."""
    from osc_virtcheck.cli import atomic
    from osc_virtcheck.facts import file, replacing
    from osc_virtcheck.model.base import Unknown

    name, why = args.file, None
    earlier = file.read(name)
    if isinstance(earlier, Unknown):
        has_content = os.path.exists(name) and os.path.getsize(name)
        if has_content and not file.has_known_header(name):
            why = f'{earlier.reason}; {atomic.USE_ANOTHER}'
    elif args.refresh:
        given = {
            '--probe': args.probe,
            '--cpu-models': args.cpu_models,
            '--console-log': args.console_log,
            '--scheduler-config': args.scheduler_config,
        }
        why = replacing.dropped_options(
            earlier, [option for option, value in given.items() if value]
        )
    if why:
        raise atomic.not_replaced(name, why)
    return earlier


def _check_replacement(
    old: Snapshot, new: Snapshot, args: argparse.Namespace
) -> None:
    from osc_virtcheck.cli import atomic
    from osc_virtcheck.facts import replacing

    is_redacted = new.is_redacted or args.redact
    if why := (
        replacing.other_redaction(old, is_redacted)
        or replacing.other_cloud(old, new, is_refresh=args.refresh)
        or (replacing.newer_facts(old, new) if args.facts else None)
    ):
        raise atomic.not_replaced(args.file, f'{why}; {atomic.USE_ANOTHER}')
    if why := replacing.lost_facts(old, new):
        raise atomic.not_replaced(args.file, why)
