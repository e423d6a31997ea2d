"""Looks for known messages in logs. No line of a log leaves the host."""

import re
from typing import Callable, List, Sequence, Union

from .files import is_root, permission_error
from .nova import Nova
from .outcome import Json, Unreadable, not_collected

Output = Callable[[Sequence[str]], str]

_TAIL_BYTES = 1024 * 1024
_TAIL_LINES = '5000'
_KERNEL_MESSAGES = {
    # The kernel says "disabled by BIOS" of SGX and other features too.
    'disabled-in-firmware': r'\b(kvm|vmx|svm).{0,60}disabled \(?by bios',
    'disabled-on-command-line': r'kvm disabled from command line',
    'no-hyp-mode': r'hyp mode not available',
}
_NOVA_SIGNATURES = (
    "no supported architecture for os type 'hvm'",
    "does not support virt type 'kvm'",
    "the accel 'kvm' is not supported",
    'could not find capabilities for',
)
_TIME = re.compile(r'\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d')


def kernel_messages(output: Output) -> List[str]:
    try:
        log = output(['dmesg']).lower()
    except Unreadable:
        if is_root():
            raise
        raise permission_error('the kernel log') from None
    return [
        name
        for name, pattern in _KERNEL_MESSAGES.items()
        if re.search(pattern, log)
    ]


def nova_matches(nova: Nova, output: Output) -> Union[List[Json], Json]:
    config = nova.readable_config()
    path = config.log_path()
    runner = nova.layout.nova_runner
    if path:
        log = config.root.text(path, tail=_TAIL_BYTES)
        if log is None:
            return not_collected(f'there is no log at {path}')
    elif runner and runner['manager'] in ('systemd', 'snap'):
        # To other users journalctl shows an empty log, not an error.
        if not is_root():
            raise permission_error('the journal')
        prefix = 'snap.' if runner['manager'] == 'snap' else ''
        unit = prefix + runner['name']
        journal = ['journalctl', '--quiet', '--output=short-iso']
        log = output([*journal, f'--lines={_TAIL_LINES}', f'--unit={unit}'])
    else:
        return not_collected('nova-compute logs to no file and to no unit')
    return _matches(log.splitlines())


def _matches(lines: List[str]) -> List[Json]:
    matches = []
    for signature in _NOVA_SIGNATURES:
        hits = [line for line in lines if signature in line]
        if hits:
            time = _TIME.search(hits[-1])
            matches.append(
                {
                    'signature': signature,
                    'count': len(hits),
                    'last_seen': time and time.group().replace('T', ' '),
                }
            )
    return matches
