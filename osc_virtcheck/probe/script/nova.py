"""Picks the nova-compute that drives this machine's libvirt."""

from typing import NamedTuple, Optional

from . import layouts, processes
from .config import Config
from .outcome import Json, Unreadable, attempt, failure


class Nova(NamedTuple):
    """``process`` and ``report`` are facts, ready to be sent."""

    process: Optional[Json]
    layout: layouts.Layout
    report: Json
    config: Optional[Config] = None

    def option(self, name: str) -> Optional[str]:
        return self.config.options.text(name) if self.config else None

    def readable_config(self) -> Config:
        if self.config is None:
            raise Unreadable(self.report['reason'])
        return self.config

    def running_config(self) -> Config:
        """Return the config, unless its paths are in a stopped container."""
        config = self.readable_config()
        if self.layout.is_contained and self.process is None:
            raise Unreadable("nova-compute's container is not running")
        return config

    def compute_id(self) -> Optional[str]:
        return self.readable_config().compute_id()


def find(hypervisor_id: Optional[str]) -> Nova:
    try:
        found = [_examine(each) for each in processes.nova_computes()]
    except Unreadable as error:
        return _examine(None)._replace(process=failure(str(error)))
    # A host can run a second service, for bare metal. Never take it for
    # the hypervisor's service, even while that one is stopped.
    others = [
        nova
        for nova in found
        if 'ironic' not in (nova.option('compute_driver') or '').lower()
    ]
    if others or hypervisor_id:
        found = others
    if len(found) <= 1:
        return found[0] if found else _examine(None)
    for nova in found:
        if hypervisor_id and attempt(nova.compute_id) == hypervisor_id:
            return nova
    unsure = failure(
        f'{len(found)} nova-compute services run here, and none has this '
        "hypervisor's compute_id; stop the spare ones"
    )
    return Nova(unsure, found[0].layout, unsure)


def _examine(process: Optional[processes.Process]) -> Nova:
    layout = layouts.recognise(process)
    summary = None
    if process:
        summary = {
            'type': 'process',
            'pid': process.pid,
            'started_at': process.started_at,
        }
    config = attempt(Config, process, layout)
    if isinstance(config, Config):
        return Nova(summary, layout, attempt(config.report), config)
    return Nova(summary, layout, config)
