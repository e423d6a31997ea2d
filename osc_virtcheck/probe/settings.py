"""How to probe the hosts, and how much to ask of them."""

import dataclasses
from typing import Literal

from osc_virtcheck.model.probe import TransportName


@dataclasses.dataclass(frozen=True)
class ProbeSettings:
    transport: TransportName
    # For all that is asked of one host, connecting included.
    timeout_s: float = 30.0
    # Which of a hypervisor's names to give to ssh, or to put in the URI.
    address: Literal['hostname', 'service-host', 'ip'] = 'hostname'
    ssh_config: str | None = None
    ssh_user: str | None = None
    kube_context: str | None = None
    kube_namespace: str = 'openstack'
    libvirt_uri: str = 'qemu+ssh://{host}/system'
    # Also ask for the usable CPU models, which libvirt gives only over a
    # read-write connection.
    read_write: bool = False
