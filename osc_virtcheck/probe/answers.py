"""Turns what virsh printed into facts."""

import re

import msgspec

from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    Listing,
    ReadError,
    Unknown,
    known,
)
from osc_virtcheck.model.libvirt import (
    Capabilities,
    CpuSupport,
    Domain,
    Libvirt,
    Version,
)
from osc_virtcheck.probe import libvirt_xml


class _Domains(msgspec.Struct, tag='domains'):
    uuids: list[str]
    documents: list[str]
    complaint: str | None
    # Full CPUs, by the models that the domains have.
    expansions: dict[str, str | Failure]


class _Cpus(msgspec.Struct):
    # Domain capabilities by domain type, and full CPUs by model.
    documents: dict[str, str | Failure]
    expansions: dict[str, str | Failure]


class Answers(msgspec.Struct, tag='answers'):
    """The form in which ``script.virsh`` reports."""

    hostname: str
    version: str
    capabilities: str | Failure
    domains: _Domains | Failure
    cpus: _Cpus | None = None
    # By the UUID of each domain that is not active.
    suspended: dict[str, bool] = {}


def parse(answers: Answers) -> Libvirt:
    capabilities = (
        answers.capabilities
        if isinstance(answers.capabilities, Failure)
        else libvirt_xml.parse_capabilities(answers.capabilities)
    )
    return Libvirt(
        hostname=answers.hostname,
        version=_version(answers.version, 'Running against daemon:'),
        qemu_version=_version(answers.version, 'Running hypervisor: QEMU'),
        capabilities=capabilities,
        domains=_domains(answers.domains, answers.suspended),
        model_features=_model_features(answers.domains),
        cpu_support=_cpu_support(answers.cpus, capabilities),
    )


def _version(text: str, label: str) -> Version | None:
    match = re.search(label + r' (\d{1,4})\.(\d{1,4})\.(\d{1,4})', text)
    return (int(match[1]), int(match[2]), int(match[3])) if match else None


def _domains(
    answer: _Domains | Failure, suspended: dict[str, bool]
) -> Fact[Listing[Domain]]:
    if isinstance(answer, Failure):
        return answer
    parsed = map(libvirt_xml.parse_domain, answer.documents)
    found = {each.uuid: each for each in parsed if isinstance(each, Domain)}
    for uuid in found.keys() & suspended.keys():
        found[uuid] = msgspec.structs.replace(
            found[uuid], is_suspended=suspended[uuid]
        )
    cause = answer.complaint or 'its XML does not parse'
    reason = f'libvirt did not describe the domain ({cause}); probe again'
    return Listing(
        tuple(found[uuid] for uuid in sorted(found)),
        tuple(
            ReadError(uuid, reason)
            for uuid in answer.uuids
            if uuid not in found
        ),
    )


def _model_features(answer: _Domains | Failure) -> dict[str, frozenset[str]]:
    expansions = {} if isinstance(answer, Failure) else answer.expansions
    return {
        model: features
        for model, text in expansions.items()
        if isinstance(text, str)
        and (features := known(libvirt_xml.parse_features(text)))
    }


def _cpu_support(
    answer: _Cpus | None, capabilities: Fact[Capabilities]
) -> Fact[tuple[CpuSupport, ...]]:
    if answer is None:
        return NOT_ASKED
    if isinstance(capabilities, Unknown):
        return capabilities
    found = []
    for domain_type, document in answer.documents.items():
        if domain_type not in capabilities.native_domain_types:
            continue
        if isinstance(document, Failure):
            return Failure(
                f'{document.reason}; CPU models need a read-write connection '
                'to libvirt'
            )
        support = libvirt_xml.parse_domain_capabilities(document)
        if isinstance(support, Failure):
            return support
        found.append(_with_features(support, answer.expansions))
    return tuple(found)


def _with_features(
    support: CpuSupport, expansions: dict[str, str | Failure]
) -> CpuSupport:
    def features(model: str | None) -> Fact[frozenset[str]]:
        expansion = expansions.get(model or '', NOT_ASKED)
        if isinstance(expansion, Unknown):
            return expansion
        return libvirt_xml.parse_features(expansion)

    host = support.host_model
    host_features = features(host.model if host else None)
    if host and not isinstance(host_features, Unknown):
        host_features = (host_features | host.added) - host.removed
    models = tuple(
        msgspec.structs.replace(m, features=features(m.canonical or m.name))
        for m in support.models
    )
    return msgspec.structs.replace(
        support, models=models, host_features=host_features
    )
