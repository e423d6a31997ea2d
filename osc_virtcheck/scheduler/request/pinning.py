"""Which of a guest's CPUs are pinned, by the rules of nova.virt.hardware."""

import dataclasses
import re

from osc_virtcheck.scheduler.request.settings import (
    Refused,
    Settings,
    integer,
    is_true,
)

HYPERTHREADING = 'HW_CPU_HYPERTHREADING'

_STRICTNESS = ('shared', 'mixed', 'dedicated')

# More than any guest has. A typo in a mask must not cost gigabytes.
_MAX_CPUS = 1 << 16


@dataclasses.dataclass(frozen=True)
class Pinning:
    policy: str | None
    thread_policy: str | None
    isolates_emulator: bool

    @property
    def is_pinned(self) -> bool:
        return self.policy in ('dedicated', 'mixed')


def from_settings(settings: Settings) -> Pinning:
    emulator = settings.flavor_value('hw:emulator_threads_policy')
    return Pinning(
        _policy(settings), _thread_policy(settings), emulator == 'isolate'
    )


def pinned_cpus(settings: Settings, pinning: Pinning) -> set[int]:
    if pinning.policy == 'mixed':
        dedicated, realtime = _dedicated(settings), _realtime(settings)
        return dedicated or realtime
    return set(range(settings.flavor.vcpus if pinning.is_pinned else 0))


def cpus(settings: Settings, pinning: Pinning) -> dict[str, int]:
    """Return the CPUs of a pinned guest by class, and nothing for others."""
    vcpus, emulator = settings.flavor.vcpus, pinning.isolates_emulator
    if pinning.policy == 'mixed':
        pinned = len(pinned_cpus(settings, pinning))
        return {'VCPU': vcpus - pinned, 'PCPU': pinned + emulator}
    return {'PCPU': vcpus + emulator} if pinning.is_pinned else {}


def check(settings: Settings) -> Pinning:
    """Refuse contradictory settings, and return the policies in effect.

    ``resources:PCPU`` and the hyperthreading trait are other ways to set
    the policies. They cannot be combined with the ``hw:`` settings.
    """
    stated = from_settings(settings)
    pinning = dataclasses.replace(
        stated,
        policy=_policy_by_resources(settings, stated),
        thread_policy=_thread_policy_by_trait(settings, stated),
    )
    dedicated, realtime = _dedicated(settings), _realtime(settings)
    if dedicated and pinning.policy != 'mixed':
        raise Refused('hw:cpu_dedicated_mask needs hw:cpu_policy=mixed')
    if pinning.policy == 'mixed' and bool(dedicated) == bool(realtime):
        raise Refused(
            'hw:cpu_policy=mixed needs either hw:cpu_dedicated_mask or '
            'real-time CPUs, and not both'
        )
    for asked, what in (
        (pinning.thread_policy, f'a CPU thread policy or {HYPERTHREADING}'),
        (pinning.isolates_emulator, 'hw:emulator_threads_policy=isolate'),
        (realtime, 'hw:cpu_realtime'),
    ):
        if asked and not pinning.is_pinned:
            raise Refused(f'{what} needs hw:cpu_policy=dedicated or mixed')
    return pinning


def _policy(settings: Settings) -> str | None:
    key = 'hw:cpu_policy'
    ours, theirs = settings.flavor_value(key), settings.pair(key)[1]
    if ours and theirs in _STRICTNESS[_STRICTNESS.index(ours) + 1 :]:
        raise settings.conflict(key)
    return ours or theirs


def _thread_policy(settings: Settings) -> str | None:
    key = 'hw:cpu_thread_policy'
    if settings.flavor_value(key) == 'prefer':
        return 'prefer'
    return settings.choice(key)


def _numbered(settings: Settings, prefix: str, name: str) -> list[str]:
    """Nova's checks here overlook a group whose suffix is not a number."""
    pattern = re.compile(f'{prefix}([1-9][0-9]*)?:{name}')
    return [text for key, text in settings.specs.items() if pattern.match(key)]


def _policy_by_resources(settings: Settings, stated: Pinning) -> str | None:
    vcpus, pcpus = (
        sum(integer(t) or 0 for t in _numbered(settings, 'resources', name))
        for name in ('VCPU', 'PCPU')
    )
    if stated.policy and (vcpus or pcpus):
        raise Refused(
            'a CPU policy cannot be combined with resources:VCPU or '
            'resources:PCPU'
        )
    if vcpus and pcpus:
        raise Refused('resources:VCPU cannot be combined with resources:PCPU')
    if not pcpus:
        return stated.policy
    needed = settings.flavor.vcpus + stated.isolates_emulator
    if pcpus != needed:
        raise Refused(f'resources:PCPU is {pcpus}, and has to be {needed}')
    return 'dedicated'


def _thread_policy_by_trait(settings: Settings, stated: Pinning) -> str | None:
    values = _numbered(settings, 'trait', HYPERTHREADING)
    if HYPERTHREADING in settings.image_traits:
        values.append('required')
    if not (values and values[0]):
        return stated.thread_policy
    if stated.thread_policy:
        raise Refused(
            f'a CPU thread policy cannot be combined with {HYPERTHREADING}'
        )
    return {'forbidden': 'isolate', 'required': 'require'}.get(values[0])


def _dedicated(settings: Settings) -> set[int]:
    key, vcpus = 'hw:cpu_dedicated_mask', settings.flavor.vcpus
    if not (mask := settings.specs.get(key)):
        return set()
    if len(named := _guest_cpus(key, mask, vcpus)) == vcpus:
        raise Refused(f'{key}={mask} leaves no CPU shared')
    return named


def _realtime(settings: Settings) -> set[int]:
    if not is_true(settings.specs.get('hw:cpu_realtime')):
        return set()
    key, vcpus = 'hw:cpu_realtime_mask', settings.flavor.vcpus
    ours, theirs = settings.pair(key)
    mask = theirs or ours
    named = _guest_cpus(key, mask, vcpus) if mask else set(range(vcpus))
    emulator = 'hw:emulator_threads_policy'
    if len(named) == vcpus and not settings.flavor_value(emulator):
        raise Refused(
            f'hw:cpu_realtime needs a {key} that leaves a CPU out, or a '
            f'{emulator}'
        )
    return named


def _guest_cpus(key: str, mask: str, vcpus: int) -> set[int]:
    # A mask that begins with an exclusion starts from all CPUs.
    start = f'0-{vcpus - 1},' if mask.strip().startswith('^') else ''
    named = expand(key, start + mask)
    if not named or max(named) >= vcpus:
        raise Refused(
            f'{key}={mask} has to name some of the CPUs 0 to {vcpus - 1}'
        )
    return named


def expand(key: str, mask: str) -> set[int]:
    """Return the CPUs that a mask such as ``0-3,^2`` names."""
    named: set[int] = set()
    excluded: set[int] = set()
    for rule in filter(None, map(str.strip, mask.split(','))):
        ends = [integer(end) for end in rule.removeprefix('^').split('-', 1)]
        first, last = ends[0], ends[-1]
        if first is None or last is None or first > last:
            raise Refused(f"{key} has '{rule}', which is not a CPU or range")
        span = range(min(first, _MAX_CPUS), min(last, _MAX_CPUS) + 1)
        (excluded if rule.startswith('^') else named).update(span)
    return named - excluded
