"""Hosts for the audit: as file trees in a fake cloud, or as varied records."""

import os

from msgspec.structs import replace

from osc_virtcheck.accel import accelerator, observation
from osc_virtcheck.audit import engine
from osc_virtcheck.audit.catalog import RULES
from osc_virtcheck.audit.evidence import Evidence
from osc_virtcheck.model.base import Listing
from osc_virtcheck.model.deployment import Origin
from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.model.providers import Provider
from osc_virtcheck.model.snapshot import Part
from tests.unit import snapshots
from tests.unit.fake_cloud import KVM_TRAITS
from tests.unit.probe import documents

HOST = ComputeNode('1', 'cmp', 'cmp', 'up', 'enabled', 'QEMU')
QEMU = '[libvirt]\nvirt_type = qemu\n'


def settle(tree):
    """Give the service a quiet journal, and files that are older than it."""
    tree.program('journalctl', 'true')
    for file in tree.path.rglob('*.conf'):
        os.utime(file, (0, 0))
    return tree


def without_kvm(tree, **more):
    architecture = tree.state['uname'][-1]
    tree.answers['capabilities'] = documents.capabilities(
        architecture, kvm=False, **more
    )
    return tree


class Site:
    """A fake cloud whose hypervisors the real probe script can visit."""

    def __init__(self, cloud, fleet, openstack):
        self.cloud = cloud
        self.fleet = fleet
        self._openstack = openstack

    def add(
        self,
        name='cmp',
        traits=KVM_TRAITS,
        config='',
        layout='packages',
        **fields,
    ):
        tree = self.fleet.add(f'{name}.test').deploy(layout, config)
        self.cloud.add_host(name, traits, id=tree.host.id, **fields)
        return settle(tree)

    def guest(self, tree, name, kind='kvm', status='ACTIVE', **domain):
        number = len(self.cloud.servers) + 1
        is_active = status not in ('SHUTOFF', 'SUSPENDED')
        domain['suspended'] = status == 'SUSPENDED'
        uuid = tree.add_domain(number, kind, active=is_active, **domain)
        host = tree.name.removesuffix('.test')
        self.cloud.allocate(uuid, tree.host.id, VCPU=1, MEMORY_MB=512)
        return self.cloud.add_server(name, host, status, id=uuid)

    def run(self, line, *words, probe='ssh', **more):
        self.fleet.save()
        return self._openstack(line, *words, '--probe', probe, **more)


def domain(number=1, kind='kvm', **fields):
    fields = {
        'is_active': True,
        'made_by_nova': True,
        'architecture': 'x86_64',
        **fields,
    }
    return Domain(documents.domain_uuid(number), f'vm{number}', kind, **fields)


def vary(probe, *, kvm=True, domains=(), errors=(), **changes):
    """Return a probe with other options, machine facts or CPU fields."""
    machine, config = probe.machine, probe.config
    capabilities, deployment = probe.capabilities, probe.deployment
    libvirt = replace(probe.libvirt, domains=Listing(tuple(domains), errors))
    for name, value in changes.items():
        if name == 'has_listed_device':
            config = replace(config, has_listed_device=value)
        elif hasattr(config, name):
            origin = Origin('/etc/nova/nova.conf', 9)
            setting = replace(
                getattr(config, name), value=value, origin=origin
            )
            config = replace(config, **{name: setting})
        elif hasattr(machine, name):
            machine = replace(machine, **{name: value})
        elif hasattr(machine.processor, name):
            processor = replace(machine.processor, **{name: value})
            machine = replace(machine, processor=processor)
        elif hasattr(capabilities, name):
            capabilities = replace(capabilities, **{name: value})
        elif hasattr(deployment, name):
            deployment = replace(deployment, **{name: value})
        else:
            libvirt = replace(libvirt, **{name: value})
    if 'domain_types' not in changes:
        offered = frozenset({'qemu', 'kvm'} if kvm else {'qemu'})
        capabilities = replace(
            capabilities,
            architecture=machine.architecture,
            domain_types={'i686': offered, machine.architecture: offered},
        )
    return replace(
        probe,
        machine=machine,
        deployment=replace(deployment, config=config),
        libvirt=replace(libvirt, capabilities=capabilities),
    )


def verdict(probe, traits=(), host=HOST):
    """Without traits, the files speak for the running service."""
    inferred = accelerator.judge(host, frozenset(traits))
    return observation.observe(inferred, probe)


# These compare a probe with Nova's lists, and have tests of their own.
NEED_THE_CLOUD = ('ghost-domain', 'config-drift')


def findings(probe, traits=(), rule_id=None):
    rules = [
        rule
        for rule in RULES
        if Part.ROOT_TRAITS in rule.reads.parts
        and rule_id in (None, rule.id)
        and rule.id not in NEED_THE_CLOUD
    ]
    root = Provider(HOST.id, 'cmp', HOST.id, traits=frozenset(traits))
    snapshot = snapshots.snapshot(
        [HOST], providers=(root,), probes={HOST.id: probe}, servers=Listing()
    )
    return engine.run(rules, Evidence(snapshot, [HOST], is_whole_cloud=True))


def summary(probe, traits=()):
    """Return what the audit would list, as ``severity rule``."""
    return [
        f'{finding.severity.value} {finding.rule_id}'
        for finding in engine.essential(findings(probe, traits))
    ]
