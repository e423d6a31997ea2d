"""The best named CPU model that some hosts can all give their guests."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence

from osc_virtcheck import wording
from osc_virtcheck.accel.accelerator import HostVerdict
from osc_virtcheck.cpu import cpu_groups
from osc_virtcheck.model import releases
from osc_virtcheck.model.base import (
    NOT_ASKED,
    Fact,
    Failure,
    Microversion,
    Unknown,
    known,
)
from osc_virtcheck.model.libvirt import CpuModel, CpuSupport
from osc_virtcheck.model.nodes import ComputeNode

# The name comes from a host, and goes into a configuration file.
_MODEL_NAME = re.compile(r'[\w.+-]+', re.ASCII)

# QEMU refuses to migrate a guest that has this, unless its TSC is fixed.
_NOT_MIGRATABLE = frozenset({'invtsc'})

# The flags that a guest needs to defend itself against the flaws of
# speculative execution, or to learn that its CPU is free of one.
_MITIGATIONS = frozenset(
    """
    amd-no-ssb amd-psfd amd-ssbd amd-stibp arch-capabilities auto-ibrs
    bhi-ctrl bhi-no fb-clear fbsdp-no flush-l1d gds-no ibpb ibpb-brtype ibrs
    ibrs-all intel-psfd ipred-ctrl its-no lfence-always-serializing md-clear
    mds-no pbrsb-no pcid pschange-mc-no psdp-no rdctl-no rfds-clear rfds-no
    rrsba-ctrl sbdr-ssdp-no sbpb skip-l1dfl-vmentry spec-ctrl srso-no
    srso-user-kernel-no ssb-no ssbd stibp stibp-always-on taa-no tsa-l1-no
    tsa-sq-no tsx-ctrl verw-clear virt-ssbd
    """.split()
)

# KVM gives a guest no other CPU model than the host's on these.
_HOST_CPU_ONLY = ('aarch64', 'ppc64', 'ppc64le')

_NOT_SAVED = Failure(
    'the facts file holds no CPU models for it; save one with --probe and '
    '--cpu-models'
)

# An architecture, a vendor and a virt_type.
_Family = tuple[str | None, str | None, str | None]


@dataclasses.dataclass(frozen=True)
class Baseline:
    architecture: str | None
    vendor: str | None
    virt_type: str | None
    # The hosts that answered. The model may not suit the others.
    nodes: Sequence[ComputeNode]
    model: str | None = None
    # The mitigations that every host has, and the model lacks.
    extra_flags: Sequence[str] = ()
    # Whether guests get the host's own CPU, which is the same on all.
    is_passthrough: bool = False
    # By CPU group: what host-model gives its guests, and ``config`` does not.
    lost_flags: Mapping[str, Sequence[str]] | None = None
    # The lost flags that every host has.
    spare_flags: Sequence[str] | None = None
    notes: tuple[str, ...] = ()

    @property
    def config(self) -> tuple[str, ...] | None:
        if self.is_passthrough:
            return '[libvirt]', 'cpu_mode = host-passthrough'
        if self.model is None:
            return None
        lines = '[libvirt]', 'cpu_mode = custom', f'cpu_models = {self.model}'
        if flags := ','.join(self.extra_flags):
            return *lines, f'cpu_model_extra_flags = {flags}'
        return lines


def support(verdict: HostVerdict) -> Fact[CpuSupport]:
    """Return the CPUs that a host offers with the virt_type that it has."""
    probe = verdict.probe
    daemon = probe if isinstance(probe, Unknown) else probe.daemon
    offers = daemon if isinstance(daemon, Unknown) else daemon.cpu_support
    if isinstance(offers, Unknown):
        return _NOT_SAVED if offers == NOT_ASKED else offers
    if verdict.virt_type is None:
        return Failure('its virt_type is not known; try --probe ssh')
    for offer in offers:
        if offer.domain_type == verdict.virt_type:
            return offer
    return Failure(
        f'its virt_type is {verdict.virt_type}, which libvirt does not offer '
        f'there. To see why: {verdict.show_command}'
    )


def find_baselines(
    verdicts: Sequence[HostVerdict], newest: Microversion
) -> list[Baseline]:
    """Return a baseline for each architecture, vendor and virt_type."""
    group_names = {
        node.id: group.name
        for group in cpu_groups.group_hosts(v.node for v in verdicts)
        for node in group.nodes
    }
    families = collections.defaultdict(list)
    for verdict in verdicts:
        families[_family(verdict)].append(verdict)
    return [
        _baseline(family, families[family], group_names, newest)
        for family in sorted(families, key=lambda f: [n or '~' for n in f])
    ]


def _family(verdict: HostVerdict) -> _Family:
    probe = known(verdict.probe)
    capabilities = known(probe.capabilities) if probe else None
    cpu = capabilities.cpu if capabilities else verdict.node.cpu
    return verdict.architecture, cpu.vendor if cpu else None, verdict.virt_type


def _baseline(
    family: _Family,
    verdicts: Sequence[HostVerdict],
    group_names: Mapping[str, str],
    newest: Microversion,
) -> Baseline:
    read = [(v.node, s) for v in verdicts if (s := known(support(v)))]
    baseline = Baseline(*family, [node for node, _ in read])
    if unread := len(verdicts) - len(read):
        hosts = wording.count(unread, 'host')
        baseline = _with_note(baseline, f'{hosts} not read')
    if not read:
        return baseline
    if baseline.architecture in _HOST_CPU_ONLY and baseline.virt_type == 'kvm':
        return _passthrough(baseline)

    offers = [offer for _, offer in read]
    model = choose(offers, baseline.vendor)
    if isinstance(model, str):
        return _with_note(baseline, model)
    baseline = dataclasses.replace(baseline, model=model.name)
    return _with_flags(
        baseline, known(model.features), offers, group_names, newest
    )


def _with_flags(
    baseline: Baseline,
    flags: frozenset[str] | None,
    offers: Sequence[CpuSupport],
    group_names: Mapping[str, str],
    newest: Microversion,
) -> Baseline:
    """Compare the model's flags with those that host-model gives."""
    nodes = baseline.nodes
    lost = collections.defaultdict(list)
    for node, offer in zip(nodes, offers, strict=True):
        if flags is None or isinstance(offer.host_features, Unknown):
            if baseline.architecture == 'x86_64':
                return _with_note(
                    baseline,
                    'libvirt gave no flags, so the model may lack mitigations',
                )
            return baseline
        name = group_names.get(node.id, node.hypervisor_hostname)
        lost[name].append(offer.host_features - flags)
    spare = frozenset.intersection(*(f for fs in lost.values() for f in fs))
    extra = spare & _MITIGATIONS
    if not releases.EMULATED_CPU_FLAGS.is_in(newest):
        extra = extra.intersection(
            *(node.cpu.features if node.cpu else () for node in nodes)
        )
    lost_flags = {
        name: sorted(frozenset.union(*lost[name]) - extra)
        for name in sorted(lost)
    }
    if dropped := _MITIGATIONS & set().union(*lost_flags.values()):
        baseline = _with_note(
            baseline,
            'guests lose mitigation flags that not every host can give: '
            + ', '.join(sorted(dropped)),
        )
    return dataclasses.replace(
        baseline,
        extra_flags=sorted(extra),
        lost_flags=lost_flags,
        spare_flags=sorted(spare - extra - _NOT_MIGRATABLE),
    )


def _passthrough(baseline: Baseline) -> Baseline:
    groups = cpu_groups.group_hosts(baseline.nodes)
    if not all(node.cpu and node.cpu.model for node in baseline.nodes):
        return _with_note(baseline, 'Nova does not name the CPU of every host')
    if len(groups) > 1:
        return _with_note(
            baseline,
            "guests get the host's own CPU, and migrate live only within a "
            "group of 'openstack hypervisor cpu list': "
            + wording.some(group.name for group in groups),
        )
    return dataclasses.replace(
        baseline,
        is_passthrough=True,
        lost_flags={group.name: () for group in groups},
        spare_flags=(),
    )


def _with_note(baseline: Baseline, note: str) -> Baseline:
    return dataclasses.replace(baseline, notes=(*baseline.notes, note))


def choose(offers: Sequence[CpuSupport], vendor: str | None) -> CpuModel | str:
    """Return the common model with the most features, or why there is none.

    libvirt's list is in no order, and marks other vendors' models usable.
    """
    common = frozenset.intersection(
        *(frozenset(_candidates(offer, vendor)) for offer in offers)
    )
    if not common:
        return 'no current CPU model is usable on all of these hosts'
    models = [m for m in offers[0].models if m.name in common]
    if not any(isinstance(m.features, Unknown) for m in models):
        return max(models, key=_rank)
    if len(models) == 1:
        return models[0]
    # If one host's own model is common, no common model is better.
    own = {offer.host_model.model for offer in offers if offer.host_model}
    return next((m for m in models if m.name in own), None) or (
        'libvirt gave no features by which to rank '
        + wording.some(sorted(common), most=10)
    )


def _candidates(offer: CpuSupport, vendor: str | None) -> Iterable[str]:
    # Before libvirt 8.9 no model has a vendor.
    return (
        model.name
        for model in offer.models
        if model.usable and not model.deprecated
        if model.vendor in (None, vendor) and _MODEL_NAME.fullmatch(model.name)
    )


def _rank(model: CpuModel) -> tuple[int, bool, bool, str]:
    """Of two names for one model, older libvirt knows only the alias."""
    features = known(model.features) or ()
    return len(features), bool(model.vendor), bool(model.canonical), model.name
