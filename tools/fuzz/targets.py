"""What is fuzzed. Each target may refuse its input, but never crash."""

import contextlib
import dataclasses
import functools
import gzip
import importlib.metadata
import io
import pathlib
import random
import tempfile
import types
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from osc_lib.exceptions import CommandError

from osc_virtcheck.facts import file
from osc_virtcheck.model.snapshot import Snapshot
from osc_virtcheck.probe.script.outcome import Unreadable
from tools.fuzz import cloud, host, mutation

_PROBE_COMMANDS = (
    'hypervisor_audit --show-passed --long -f json',
    'hypervisor_accel_show compute-01 -f json',
    'hypervisor_cpu_baseline --long -f json',
    'hypervisor_cpu_list --long -f json',
    'hypervisor_drain_plan compute-01 --check --long -f json',
    'server_domain-type --all-projects --check --long -f json',
)
_COMMANDS = (
    *_PROBE_COMMANDS,
    'flavor_fit --by host --need 2 --long -f json',
    'flavor_fit --explain --image linux-i686 -f json',
    'flavor_fit --server stale-guest',
    'hypervisor_accel_list --check --long -f csv',
    'hypervisor_capacity --long',
    'hypervisor_capacity --by aggregate --shared-disk-all --long -f json',
    'hypervisor_drain_plan node-6 node-18 --long',
    'hypervisor_facts_save --file {output}',
    'hypervisor_headroom --by total --check --long -f json',
    'hypervisor_metrics',
    'hypervisor_report --file {output}',
    'server_domain-type --console-log --long -f json',
)


@dataclasses.dataclass(frozen=True)
class Target:
    run: Callable[[bytes], None]
    seeds: Callable[[], Iterable[bytes]]
    # In place of libFuzzer's own changes to an input.
    mutator: Callable[[bytes, int, int], bytes] | None = None


def _file(data: bytes) -> None:
    """Bytes that may be a facts file. One that opens can be saved again."""
    try:
        snapshot = file.decode(data)
    except ValueError:
        return
    if file.decode(file.encode(snapshot, compress=False)) != snapshot:
        raise AssertionError('the facts changed when they were saved')


def _file_seeds() -> list[bytes]:
    data = file.encode(cloud.small(), compress=False)
    return [data, gzip.compress(data), data.decode().encode('utf-16')]


def _facts(data: bytes) -> None:
    """A choice of command, and then of changes to a sound facts file."""
    if data:
        _ask(mutation.apply(data[1:]), _COMMANDS[data[0] % len(_COMMANDS)])


def _vary_facts(data: bytes, max_size: int, seed: int) -> bytes:
    noise = random.Random(seed)  # noqa: S311 - no secret
    command = data[:1] if noise.random() < 0.5 else noise.randbytes(1)
    return (command + mutation.vary(data[1:], noise))[:max_size]


def _probe(data: bytes) -> None:
    """A host's files and answers, in the form of ``host.txt``."""
    try:
        probe = host.probe(data.decode(errors='replace'))
    except Unreadable:
        return
    facts = cloud.small()
    probes = {**facts.probes, host.HOST.id: probe}
    facts = msgspec.structs.replace(facts, probes=probes)
    # A probe that a facts file cannot hold would make the file useless.
    file.decode(file.encode(facts, compress=False))
    _ask(facts, _PROBE_COMMANDS[sum(data) % len(_PROBE_COMMANDS)])


def _ask(facts: Snapshot, line: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = pathlib.Path(directory, 'facts')
        path.write_bytes(file.encode(facts, compress=False))
        name, *words = line.format(output=path).split()
        command, parser = _command(name)
        command.app.stdout = io.StringIO()
        with contextlib.suppress(CommandError):
            command.run(parser.parse_args([*words, '--facts', str(path)]))
        command.app.stdout.getvalue().encode()


@functools.cache
def _command(name: str) -> tuple[Any, Any]:
    entries = importlib.metadata.entry_points(group='openstack.compute.v2')
    app = types.SimpleNamespace(interactive_mode=False)
    command = entries[name].load()(app, None)
    return command, command.get_parser(name)


TARGETS = {
    'file': Target(_file, _file_seeds),
    'facts': Target(_facts, lambda: [b'\0'], _vary_facts),
    'probe': Target(_probe, lambda: [host.SOUND.encode()]),
}
