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

    zones: tuple[str, ...] = ()
    aggregates: tuple[str, ...] = ()
    pools: tuple[str, ...] = ()
    scheduler: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    probe: tuple[str, ...] = ()
    cloud: tuple[str, ...] = ()
    facts: tuple[str, ...] = ()

    def in_zone(self, zone: str | None) -> 'Advice':
        return dataclasses.replace(self, zones=(zone,)) if zone else self

    def with_probe(self) -> 'Advice':
        """Return the advice for a command that has to visit the hosts."""
        probe = self.probe or ('--probe=ssh',)
        return dataclasses.replace(self, probe=probe, facts=())

    def arguments(self, name: str, *own: str) -> str:
        """Return what follows ``openstack``, for ``hypervisor <name>``."""
        words = ['hypervisor', *name.split(), *own]
        words += (f'--availability-zone={zone}' for zone in self.zones)
        words += (f'--aggregate={each}' for each in self.aggregates)
        words += self.pools if words[1] in _WITH_POOLS else ()
        words += self.scheduler if words[1] in _WITH_SCHEDULER else ()
        words += self.ignores if name == 'audit' else ()
        words += self.probe if name != 'cpu list' else ()
        return shlex.join([*words, *(self.facts or self.cloud)])

    def command(self, name: str, *own: str) -> str:
        return f'openstack {self.arguments(name, *own)}'


NO_OPTIONS = Advice()
