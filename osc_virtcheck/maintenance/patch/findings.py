"""What the boot time, the kernel and QEMU each show that a host needs."""

import datetime
import enum
from collections.abc import Sequence
from typing import NamedTuple

from osc_virtcheck import wording
from osc_virtcheck.maintenance.patch import versions
from osc_virtcheck.model.answer import Certainty
from osc_virtcheck.model.base import NOT_ASKED, Fact, Listing, Unknown, known
from osc_virtcheck.model.libvirt import Domain
from osc_virtcheck.model.patching import BootTime, Kernel, Kernels


class Needs(enum.Enum):
    UPDATE = 'update'
    REBOOT = 'reboot'
    RESTART_GUESTS = 'restart-guests'
    NOTHING = 'nothing'


class Finding(NamedTuple):
    needs: Needs | None
    # A clause that says why.
    evidence: str
    certainty: Certainty = Certainty.OBSERVED


_WORST_FIRST = (
    Needs.UPDATE,
    Needs.REBOOT,
    Needs.RESTART_GUESTS,
    None,
    Needs.NOTHING,
)


def unknown(why: str) -> Finding:
    return Finding(None, why, Certainty.UNKNOWN)


def unread(fact: Unknown) -> Finding:
    if fact == NOT_ASKED:
        return unknown('an earlier release saved the facts; save them again')
    return unknown(fact.reason)


def worst(findings: Sequence[Finding]) -> Finding:
    """Return the greatest need, with the evidence of all that show it."""
    needs = min((f.needs for f in findings), key=_WORST_FIRST.index)
    found = [f for f in findings if f.needs is needs]
    return Finding(
        needs,
        ', and '.join(dict.fromkeys(f.evidence for f in found)),
        max((f.certainty for f in found), key=list(Certainty).index),
    )


def of_boot(boot: Fact[BootTime], after: datetime.datetime) -> Finding:
    if isinstance(boot, Unknown):
        return unread(boot)
    certainty = Certainty.OBSERVED if boot.is_from_host else Certainty.INFERRED
    if boot.latest <= after:
        return Finding(Needs.REBOOT, 'it booted before that time', certainty)
    if boot.earliest is None:
        return unknown("Nova's record of the uptime may be old")
    if boot.earliest < after:
        return unknown('the boot was too close to that time to tell')
    return Finding(Needs.NOTHING, 'it booted after that time', certainty)


def newest_installed(kernels: Kernels) -> Kernel | None:
    """Prefer the flavor that runs, since another is seldom meant to boot."""
    installed = known(kernels.installed) or ()
    flavor = versions.flavor(kernels.running)
    alike = [each for each in installed if versions.flavor(each) == flavor]
    newest = None
    for each in alike or installed:
        if newest is None or versions.is_newer(each, newest):
            newest = each
    return newest


def _name(kernel: Kernel) -> str:
    """Add the package's version where the release does not tell it."""
    release, package = kernel.release, kernel.package_version
    if package is None or package.split('-')[0].endswith('.0'):
        return release
    return f'{release} ({package})'


def of_kernel(kernels: Fact[Kernels], fixed: Sequence[str]) -> Finding:
    """With no ``fixed`` version, compare with the newest that is installed."""
    if isinstance(kernels, Unknown):
        return unread(kernels)
    found = _with_fix(kernels, fixed) if fixed else _with_installed(kernels)
    if found.needs in (None, Needs.NOTHING):
        return found
    if isinstance(kernels.live_patches, Unknown):
        return unread(kernels.live_patches)
    if kernels.live_patches:
        return unknown(
            f'the kernel {_name(kernels.running)} is old, but a live '
            f'patch may have the fix ({wording.some(kernels.live_patches)})'
        )
    return found


def _with_fix(kernels: Kernels, fixed: Sequence[str]) -> Finding:
    def has_fix(kernel: Kernel) -> bool | None:
        fixes = map(versions.kernel, fixed)
        return versions.has_fix(versions.of_kernel(kernel), fixes)

    running = f'the kernel {_name(kernels.running)}'
    is_fixed = has_fix(kernels.running)
    if is_fixed is None:
        return unknown(_other_series('kernel', running))
    if is_fixed:
        return Finding(Needs.NOTHING, f'{running} is fixed')
    if isinstance(kernels.installed, Unknown):
        return _reboot_at_least(running, kernels.installed.reason)
    if any(map(has_fix, kernels.installed)):
        return Finding(
            Needs.REBOOT, f'{running} runs, and a fixed one is installed'
        )
    newest = newest_installed(kernels)
    if newest and has_fix(newest) is None:
        why = _other_series('kernel', _name(newest))
        return _reboot_at_least(running, why)
    return Finding(
        Needs.UPDATE, f'{running} is not fixed, and no fixed one is installed'
    )


def _other_series(package: str, found: str) -> str:
    return f'{found} is of another series; add a --fixed-{package} for it'


def _reboot_at_least(running: str, why: str) -> Finding:
    return Finding(
        Needs.REBOOT,
        f'{running} is not fixed, and an update may be needed first: {why}',
        Certainty.INFERRED,
    )


def _with_installed(kernels: Kernels) -> Finding:
    if isinstance(kernels.installed, Unknown):
        return unread(kernels.installed)
    newest = newest_installed(kernels)
    if newest is None:
        return Finding(
            Needs.NOTHING,
            'no kernel is on the disk to compare with',
            Certainty.INFERRED,
        )
    if versions.is_newer(newest, kernels.running):
        return Finding(
            Needs.REBOOT,
            f'the newer kernel {_name(newest)} is installed',
        )
    return Finding(Needs.NOTHING, 'no newer kernel is installed')


def of_qemu(version: Fact[str | None], fixed: Sequence[str]) -> Finding:
    if isinstance(version, Unknown):
        return unread(version)
    if version is None:
        return unknown('QEMU is not from a package that dpkg or rpm installed')
    is_fixed = versions.has_fix(
        [versions.qemu(version)], map(versions.qemu, fixed)
    )
    if is_fixed is None:
        return unknown(_other_series('qemu', f'QEMU {version}'))
    if is_fixed:
        return Finding(Needs.NOTHING, f'QEMU {version} is fixed')
    return Finding(Needs.UPDATE, f'QEMU {version} is not fixed')


def of_guest(domain: Domain, *, with_libraries: bool) -> Finding:
    replaced = domain.replaced_code
    if not domain.is_active:
        return Finding(Needs.NOTHING, 'it has no QEMU process')
    if isinstance(replaced, Unknown):
        return unread(replaced)
    if replaced == 'program':
        return Finding(Needs.RESTART_GUESTS, 'it runs a replaced QEMU')
    if replaced and with_libraries:
        return Finding(Needs.RESTART_GUESTS, 'it runs a replaced library')
    return Finding(Needs.NOTHING, 'it runs the installed QEMU')


def old_guests(
    domains: Fact[Listing[Domain]], *, with_libraries: bool
) -> tuple[Finding, int | None]:
    """Return what the guests need, and how many do if all were read."""
    if isinstance(domains, Unknown):
        return unread(domains), None
    found = [of_guest(d, with_libraries=with_libraries) for d in domains.items]
    found += (unknown(error.reason) for error in domains.errors)
    doubts = [f for f in found if f.needs is None]
    count = sum(f.needs is Needs.RESTART_GUESTS for f in found)
    if count:
        evidence = f'replaced code runs in {wording.count(count, "guest")}'
        finding = Finding(Needs.RESTART_GUESTS, evidence)
    elif doubts:
        finding = doubts[0]
    else:
        what = 'replaced code' if with_libraries else 'a replaced QEMU'
        finding = Finding(Needs.NOTHING, f'no guest runs {what}')
    return finding, None if doubts else count
