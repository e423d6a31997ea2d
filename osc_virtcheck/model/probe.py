"""What the probe of one machine found."""

from typing import Literal, TypeAlias

from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    Listing,
    Record,
    Unknown,
)
from osc_virtcheck.model.deployment import Deployment, NovaConfig
from osc_virtcheck.model.libvirt import (
    Capabilities,
    Domain,
    Libvirt,
    LibvirtDown,
)
from osc_virtcheck.model.machine import Machine
from osc_virtcheck.model.patching import BootTime, Kernels
from osc_virtcheck.model.text import VersionText

TransportName: TypeAlias = Literal['ssh', 'kubectl', 'libvirt', 'local']
Proof: TypeAlias = Literal['compute-id', 'hostname']


class Probe(Record, frozen=True, tag='probe'):
    """Where only virsh could run, ``libvirt`` alone is collected."""

    transport: TransportName
    # How the machine was matched to the hypervisor. None in a local probe.
    proof: Proof | None = None
    machine: Fact[Machine] = NOT_ASKED
    deployment: Fact[Deployment] = NOT_ASKED
    libvirt: Fact[Libvirt | LibvirtDown] = NOT_ASKED
    boot_time: Fact[BootTime] = NOT_ASKED
    kernels: Fact[Kernels] = NOT_ASKED
    # The version of the package that libvirt starts guests from, if it is one.
    qemu_package: Fact[VersionText | None] = NOT_ASKED

    @property
    def config(self) -> Fact[NovaConfig]:
        if isinstance(self.deployment, Unknown):
            return self.deployment
        return self.deployment.config

    @property
    def daemon(self) -> Fact[Libvirt]:
        """libvirt's answers, or a failure if the daemon is down."""
        if isinstance(self.libvirt, LibvirtDown):
            return Failure(self.libvirt.reason)
        return self.libvirt

    @property
    def capabilities(self) -> Fact[Capabilities]:
        daemon = self.daemon
        return daemon if isinstance(daemon, Unknown) else daemon.capabilities

    @property
    def domains(self) -> Fact[Listing[Domain]]:
        daemon = self.daemon
        return daemon if isinstance(daemon, Unknown) else daemon.domains
