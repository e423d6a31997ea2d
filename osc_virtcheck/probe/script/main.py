"""Gathers the report, prints it between two fence lines, and exits."""

import contextlib
import json
import os
import select
import signal
import sys
import threading
import time
from typing import Any, Callable, List, Sequence

from . import logs, machine, nova, packages, qemu, storage, virsh
from .outcome import Json, Unreadable, attempt, failure
from .programs import Programs
from .tools import Tools, connect

_TIMED_OUT = failure('the host did not answer in time; raise --timeout')
# For turning what a killed program had printed into a report.
_GRACE = 1.1
_POLL_S = 0.05
_URIS = {'lxc': 'lxc:///system', 'parallels': 'parallels:///system'}
_SYSTEM_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'


class _Survey:
    """Fills in a report from several threads.

    Each part starts as timed out. So a read that never returns, as from a
    dead NFS server, loses only that part.
    """

    def __init__(self, request: Json, programs: Programs) -> None:
        self._request = request
        self._programs = programs
        self._deadline = time.monotonic() + request['budget_s']
        self.threads: List[threading.Thread] = []
        self.report: Json = {
            'machine': _TIMED_OUT,
            'deployment': _TIMED_OUT,
            'libvirt': _TIMED_OUT,
            'canonical_name': None,
            'code': dict.fromkeys(
                ('uptime_s', 'kernels', 'qemu_package', 'guests'), _TIMED_OUT
            ),
        }

    def start(self) -> None:
        self.report['machine'] = {
            **machine.report(),
            'kernel_messages': _TIMED_OUT,
            'validations': _TIMED_OUT,
        }
        self._fill(
            'machine', 'kernel_messages', logs.kernel_messages, self._output
        )
        self._fill('code', 'uptime_s', machine.uptime_s)
        self._fill(
            'code', 'kernels', packages.kernels, self._request['in_pod']
        )
        self._spawn(self._find_nova)

    def _find_nova(self) -> None:
        found = attempt(nova.find, self._request['hypervisor_id'])
        if not isinstance(found, nova.Nova):
            self.report.update(deployment=found, libvirt=found)
            return
        self.report['deployment'] = {
            'type': 'deployment',
            'layout': found.layout.name,
            'nova_runner': found.layout.nova_runner,
            'libvirt_runner': None,
            'process': found.process,
            'config': found.report,
            'compute_id': _TIMED_OUT,
            'log_matches': _TIMED_OUT,
            'ceph_fsid': _TIMED_OUT,
            'instances_mount': _TIMED_OUT,
        }
        self._fill('deployment', 'ceph_fsid', storage.ceph_fsid, found)
        self._fill(
            'deployment', 'instances_mount', storage.instances_mount, found
        )
        self._fill('deployment', 'compute_id', found.compute_id)
        self._fill(
            'deployment', 'log_matches', logs.nova_matches, found, self._output
        )
        self.report['libvirt'] = attempt(self._ask_libvirt, found)

    def _ask_libvirt(self, found: nova.Nova) -> Json:
        candidates = [
            Tools(location, self._programs, self._deadline)
            for location in found.layout.libvirt_locations
        ]
        uri = _URIS.get(found.option('virt_type') or '', virsh.SYSTEM_URI)
        tools, basics = connect(candidates, uri)
        self.report['deployment']['libvirt_runner'] = tools.location.runner
        self._fill('machine', 'validations', tools.validations)
        read_write = self._request['read_write']
        answers = virsh.report(tools.virsh, uri, basics, read_write)
        # A libvirt that wakes up opens /dev/kvm, which can load the module.
        self.report['machine'].update(machine.modules_report())
        if 'hostname' not in answers:
            self._spawn(self._resolve_name)
            return answers
        capabilities = str(answers['capabilities'])
        self._fill(
            'code', 'qemu_package', qemu.package_version, tools, capabilities
        )
        uuids = answers['domains'].get('uuids', [])
        self._fill('code', 'guests', qemu.replaced_code, tools, uuids)
        if tools.location.enter or self._request['in_pod']:
            self._spawn(lambda: self._look_into_container(tools))
        return answers

    def _look_into_container(self, tools: Tools) -> None:
        """Keep the host's /dev/kvm if the container shows none."""
        with contextlib.suppress(Unreadable):
            device = machine.dev_kvm_in_container(tools.root())
            if device:
                self.report['machine']['dev_kvm'] = device

    def _resolve_name(self) -> None:
        """Find the name that libvirt would give, since it cannot be asked."""
        # Slow to import, and a healthy host never needs it.
        import socket

        name = os.uname().nodename
        if '.' not in name:
            with contextlib.suppress(OSError, UnicodeError):
                flags = socket.AI_CANONNAME
                name = socket.getaddrinfo(name, None, flags=flags)[0][3]
        self.report['canonical_name'] = name

    def _output(self, argv: Sequence[str]) -> str:
        return self._programs.output(argv, self._deadline)

    def _fill(
        self, part: str, key: str, read: Callable[..., Any], *args: Any
    ) -> None:
        def fill() -> None:
            self.report[part][key] = attempt(read, *args)

        self._spawn(fill)

    def _spawn(self, function: Callable[[], None]) -> None:
        thread = threading.Thread(target=function, daemon=True)
        thread.start()
        self.threads.append(thread)


def main(request: Json) -> None:
    limit = time.monotonic() + request['budget_s'] * _GRACE
    path = os.environ.get('PATH')
    path = f'{path}:{_SYSTEM_PATH}' if path else _SYSTEM_PATH
    programs = Programs({**os.environ, 'PATH': path, 'LC_ALL': 'C'})
    survey = _Survey(request, programs)
    # No signal arrives when the client goes away, but the output breaks.
    hangup = select.poll()
    hangup.register(sys.stdout, 0)
    # Dying at once would orphan the programs, each in its own session.
    ended: List[bool] = []
    signal.signal(signal.SIGTERM, lambda *_: ended.append(True))
    try:
        survey.start()
        # Only a listed thread adds to the list, so the loop misses none.
        for thread in survey.threads:
            while thread.is_alive() and time.monotonic() < limit:
                if ended or hangup.poll(0):
                    return
                thread.join(_POLL_S)
        body = json.dumps(survey.report, ensure_ascii=False)
    finally:
        programs.close()
    fence = request['fence']
    text = f'\n{fence}\n{body}\n{fence}\n'
    sys.stdout.buffer.write(text.encode('utf-8', 'replace'))
    sys.stdout.buffer.flush()
