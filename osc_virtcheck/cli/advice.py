"""Turns parsed options back into words, for the commands that we suggest."""

import argparse
import os
from collections.abc import Iterable, Iterator
from typing import Any

from osc_virtcheck.cli import options, probing
from osc_virtcheck.model.advice import Advice


def repeat(args: argparse.Namespace, client: argparse.Namespace) -> Advice:
    """``client`` holds the options of ``openstack`` itself."""

    def given(name: str) -> Any:
        """Return an option that not every command has."""
        return getattr(args, name, ())

    ignores = (':'.join(filter(None, each)) for each in given('ignores'))
    return Advice(
        zones=tuple(args.zones),
        aggregates=tuple(args.aggregates),
        pools=_each('shared-disk', given('shared_disk'))
        + _each('local-disk', given('local_disk'))
        + (('--shared-disk-all',) if given('shared_disk_all') else ())
        + (('--no-shared-disk',) if given('no_shared_disk') else ()),
        scheduler=_each('scheduler-config', given('scheduler_config')),
        ignores=_each('ignore', ignores),
        probe=probing.as_words(args),
        cloud=tuple(_cloud(client)),
        facts=tuple(_facts(args)),
    )


def _each(option: str, values: Iterable[str]) -> tuple[str, ...]:
    return tuple(f'--{option}={value}' for value in values)


def _facts(args: argparse.Namespace) -> Iterator[str]:
    if args.facts:
        yield f'--facts={args.facts}'
        if args.max_age_hours != options.DEFAULT_MAX_AGE_HOURS:
            yield f'--max-age={args.max_age_hours:g}'


def _cloud(client: argparse.Namespace) -> Iterator[str]:
    """Yield what the environment would not give the next command."""
    for name in ('cloud', 'region_name'):
        value = getattr(client, name)
        if value and value != os.environ.get(f'OS_{name.upper()}'):
            yield f'--os-{name.replace("_", "-")}={value}'
