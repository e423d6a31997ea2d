"""``hypervisor facts save``."""

import argparse

from osc_virtcheck.commands import base, options, probing


class SaveFacts(base.Command):
    """Save all that the other commands need, to answer later with --facts"""

    examples = """
        # Read the cloud once, then answer from the file
        openstack hypervisor facts save --file cloud.json.gz
        openstack hypervisor capacity --by zone --facts cloud.json.gz
    """

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            '--file',
            metavar='<file>',
            required=True,
            type=options.name,
            help=(
                'File to write, with mode 0600; it is compressed if its name '
                'ends in .gz'
            ),
        )
        parser.add_argument(
            '--console-log',
            action='store_true',
            help=(
                'Also save the hint in the console log of each running '
                'server, but not the log'
            ),
        )
        probing.add_options(parser)
        probing.add_cpu_models(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        from osc_virtcheck.commands import atomic
        from osc_virtcheck.facts import file
        from osc_virtcheck.queries import snapshot

        def content() -> bytes:
            facts = snapshot.take(
                self.session.source,
                self.session.facts_time,
                console_log=parsed_args.console_log,
            )
            compress = parsed_args.file.lower().endswith('.gz')
            return file.encode(facts, compress=compress)

        atomic.write(parsed_args.file, content, mode=0o600)
