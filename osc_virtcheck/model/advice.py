"""The options of this run, for the commands of ours that it suggests."""

import dataclasses
import shlex

_WITH_POOLS = ('audit', 'capacity', 'drain', 'headroom')
_WITH_SCHEDULER = ('audit', 'drain', 'headroom')


@dataclasses.dataclass(frozen=True)
class Advice:
    """Without these options, a command would answer from other facts.

    A drain plan without the probe could even mistake two pools for one.
    """

    hosts: tuple[str, ...] = ()
    pools: tuple[str, ...] = ()
    scheduler: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    probe: tuple[str, ...] = ()
    # The cloud, or the facts file.
    source: tuple[str, ...] = ()

    def arguments(self, name: str, *own: str) -> str:
        """Return what follows ``openstack``, for ``hypervisor <name>``."""
        words = ['hypervisor', *name.split(), *own, *self.hosts]
        words += self.pools if words[1] in _WITH_POOLS else ()
        words += self.scheduler if words[1] in _WITH_SCHEDULER else ()
        words += self.ignores if name == 'audit' else ()
        words += self.probe if name != 'cpu list' else ()
        return shlex.join([*words, *self.source])

    def command(self, name: str, *own: str) -> str:
        return f'openstack {self.arguments(name, *own)}'


NO_OPTIONS = Advice()
