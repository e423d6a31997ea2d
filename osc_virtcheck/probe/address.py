"""Checks a name from the API before it goes into a command line."""

import re

from osc_virtcheck.model.nodes import ComputeNode
from osc_virtcheck.probe.script.outcome import Unreadable
from osc_virtcheck.probe.settings import ProbeSettings

# ssh can hand the name to a shell, in a ProxyCommand or a Match, so being
# one argument is not enough. ipaddress would let any text pass as a scope.
_NAME = re.compile(r'\w[\w.-]{0,252}', re.ASCII)
_IPV6 = re.compile(r'[0-9a-fA-F]{0,4}(:[0-9a-fA-F.]{0,15}){2,8}')


def address_of(host: ComputeNode, settings: ProbeSettings) -> str:
    address = {
        'hostname': host.hypervisor_hostname,
        'service-host': host.service_host,
        'ip': host.host_ip,
    }[settings.address]
    if not address:
        problem = 'Nova gives no such address'
    elif _NAME.fullmatch(address) or _IPV6.fullmatch(address):
        return address
    else:
        problem = 'the address is neither a host name nor an IP address'
    raise Unreadable(f'{problem}; try another --probe-address')


def without_address(text: str, address: str) -> str:
    """Take the host out of a message, so that equal faults read the same."""
    pattern = rf'(?<![\w./-]){re.escape(address)}(?![\w-])'
    return re.sub(pattern, '<host>', text, flags=re.IGNORECASE)
