"""The questions put to libvirt, in as few runs of virsh as will do.

The client asks them too, of a libvirt URI or of a host without Python.
"""

import re
from typing import Callable, Dict, List, Sequence, Set

from .outcome import Json, failure
from .programs import NOT_FOUND, Result

# Runs virsh with these arguments and this standard input.
Virsh = Callable[[Sequence[str], str], Result]

SYSTEM_URI = 'qemu:///system'

_SEPARATOR = 'virtcheck-next-answer'
_UUID = r'[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}'
# Linux allows 128 KiB in one argument.
_DOMAINS_PER_RUN = 1000
_PARALLEL_RUNS = 4
_DOWN = re.compile(
    r"connect socket to '[^']*': (No such file|Connection refused)"
    r'|container.* is not running|exec sessions on running containers',
    re.I,
)


def is_missing(result: Result) -> bool:
    """Whether there was no such program, or no such container."""
    no_container = 'no such container' in result.stderr.lower()
    return result.status == NOT_FOUND or no_container


def ask_basics(virsh: Virsh, uri: str) -> Result:
    """Connect, and ask for everything except the domains' XML."""
    # The exit status is that of the last command. It has to be the list,
    # which prints nothing both when it fails and when there are no domains.
    commands = (
        'hostname',
        'version --daemon',
        'capabilities',
        # Both halves, so that a list that fails is not taken for an answer.
        'list --inactive --uuid --with-managed-save',
        'list --inactive --uuid --without-managed-save',
        'list --all --uuid',
    )
    batch = f'; echo {_SEPARATOR}; '.join(commands)
    return virsh(['--readonly', '--connect', uri, batch], '')


def has_answered(basics: Result) -> bool:
    parts = _parts(basics)
    return len(parts) > 1 and bool(parts[0])


def report(virsh: Virsh, uri: str, basics: Result, read_write: bool) -> Json:
    """Ask the rest, and return libvirt's answers unparsed."""
    if not has_answered(basics):
        return _no_answer(basics)
    parts = _parts(basics) + [''] * 4
    hostname, version, capabilities, saved, unsaved, listed = parts[:6]
    failed = failure(f'virsh failed ({basics.complaint})')
    answers: Json = {
        'type': 'answers',
        # A login script may have printed before virsh did.
        'hostname': hostname.splitlines()[-1],
        'version': version,
        'capabilities': capabilities or failed,
        'domains': failed,
        'suspended': {
            **dict.fromkeys(re.findall(_UUID, unsaved), False),
            **dict.fromkeys(re.findall(_UUID, saved), True),
        },
    }
    if basics.status == 0:
        answers['domains'] = _domains(virsh, uri, re.findall(_UUID, listed))
    if read_write:
        answers['cpus'] = _cpus(virsh, uri)
    return answers


def _parts(basics: Result) -> List[str]:
    return [part.strip() for part in basics.stdout.split(_SEPARATOR)]


def _no_answer(basics: Result) -> Json:
    if is_missing(basics):
        return failure(
            'virsh was not found; install it, or use --probe kubectl if '
            'libvirt runs in a pod'
        )
    if _DOWN.search(basics.stderr):
        reason = f'libvirt is not running ({basics.complaint})'
        return {'type': 'libvirt-down', 'reason': reason}
    if 'permission denied' in basics.stderr.lower():
        advice = 'probe as a user who may connect to it'
    else:
        advice = 'check the daemon and the connection to it'
    return failure(f'cannot ask libvirt ({basics.complaint}); {advice}')


def _domains(virsh: Virsh, uri: str, uuids: List[str]) -> Json:
    documents: List[str] = []
    vanished: Set[str] = set()
    complaint = None
    for start in range(0, len(uuids), _DOMAINS_PER_RUN):
        some = uuids[start : start + _DOMAINS_PER_RUN]
        batch = '; '.join(f'dumpxml {uuid}' for uuid in some)
        result = virsh(['--readonly', '--connect', uri, batch], '')
        # A tenant's text is escaped, so it cannot end a document early.
        for text in result.stdout.split('\n</domain>')[:-1]:
            documents.append(text[text.find('<domain ') :] + '\n</domain>')
        if result.status != 0 or result.stderr:
            complaint = result.complaint
            # virsh says "failed to get domain" whatever the cause, so only
            # a second list tells a deleted domain from an unread one.
            again = virsh(
                ['--readonly', '--connect', uri, 'list --all --uuid'], ''
            )
            if again.status == 0:
                vanished |= set(some) - set(re.findall(_UUID, again.stdout))
    return {
        'type': 'domains',
        'uuids': [uuid for uuid in uuids if uuid not in vanished],
        'documents': documents,
        'complaint': complaint,
        'expansions': {
            model: _expand(virsh, uri, model)
            for model in sorted(_models_in_use(documents))
        },
    }


def _models_in_use(documents: List[str]) -> Set[str]:
    """Return the CPU models of the x86 guests that are active."""
    return {
        model
        for text in documents
        if re.match(r"<domain type='(kvm|qemu)' id=", text)
        and "arch='x86_64'" in text
        for model in re.findall(r'<model fallback=[^<>]*>([\w.-]+)<', text)
    }


def _document(result: Result) -> object:
    if result.status == 0:
        return result.stdout[result.stdout.find('<') :]
    return failure(f'virsh failed ({result.complaint})')


def _expand(virsh: Virsh, uri: str, model: str) -> object:
    # The baseline of one CPU is that CPU. It takes a run for each model,
    # since virsh reads the CPU from a file and the probe writes none.
    command = 'cpu-baseline --features /dev/stdin'
    cpu = f'<cpu><arch>x86_64</arch><model>{model}</model></cpu>'
    return _document(virsh(['--readonly', '--connect', uri, command], cpu))


def _cpus(virsh: Virsh, uri: str) -> Json:
    """Ask which CPU models are usable, and what features each one has."""
    # Slow to import, and only this question needs it.
    from concurrent.futures import ThreadPoolExecutor

    documents: Dict[str, object] = {}
    models: Set[str] = set()
    for domain_type in ('kvm', 'qemu'):
        command = f'domcapabilities --virttype {domain_type}'
        result = virsh(['--connect', uri, command], '')
        documents[domain_type] = _document(result)
        if '<arch>x86_64</arch>' in result.stdout:
            models |= _models_to_expand(result.stdout)
    names = sorted(models)
    with ThreadPoolExecutor(_PARALLEL_RUNS) as pool:
        found = pool.map(lambda name: _expand(virsh, uri, name), names)
        expansions = dict(zip(names, found))
    return {'documents': documents, 'expansions': expansions}


def _models_to_expand(document: str) -> Set[str]:
    """Return the host's model and the usable ones, by canonical name."""
    models = set()
    for attributes, name in re.findall(
        r'<model ([^<>]*)>([\w.-]+)<', document
    ):
        if "usable='yes'" in attributes or 'fallback=' in attributes:
            canonical = re.search(r"canonical='([\w.-]+)'", attributes)
            models.add(canonical.group(1) if canonical else name)
    return models
