"""Probes of hosts with NUMA nodes and PCI devices, built without a host."""

import msgspec

from osc_virtcheck.model.base import Fact, Listing
from osc_virtcheck.model.deployment import Deployment, NovaConfig
from osc_virtcheck.model.libvirt import Libvirt
from osc_virtcheck.model.probe import Probe
from osc_virtcheck.model.servers import BootImage, ServerFlavor
from osc_virtcheck.probe.script import ini, options
from osc_virtcheck.scheduler.request.settings import Settings


def probe(capabilities, nova_conf='', domains=(), devices=()):
    found = options.Options([('f', ini.parse(nova_conf, 'f'))], {})
    report = {each.name: found.setting(each) for each in options.DISCLOSED}
    config = msgspec.convert(
        report | {'type': 'nova-config', 'files': []}, Fact[NovaConfig]
    )
    return Probe(
        'ssh',
        deployment=Deployment(
            config=msgspec.structs.replace(config, pci_devices=tuple(devices))
        ),
        libvirt=Libvirt(
            'cmp', capabilities=capabilities, domains=Listing(tuple(domains))
        ),
    )


def settings(vcpus, ram_mib, specs, properties=None):
    flavor = ServerFlavor('flavor', vcpus, ram_mib, 1, extra_specs=specs)
    return Settings(flavor, BootImage('glance', properties or {}))
