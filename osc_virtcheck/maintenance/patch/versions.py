"""Reads versions as hosts and advisories write them, and compares them.

A distribution fixes each series on its own, so a higher version of another
series proves nothing.
"""

import dataclasses
import functools
import re
from collections.abc import Iterable

from univers import debian, rpm

from osc_virtcheck.model.patching import Kernel

# What an advisory or a file name has before and after a version. The epoch
# is the same throughout a series, and Red Hat's advisories leave it out.
_BEFORE = re.compile(r'^(?:[a-z][\w+-]*?[-_ =]+(?=\d+[.:]\d))?(?:\d{1,9}:)?')
_AFTER = re.compile(
    r'(?:\.(?:x86_64|aarch64|ppc64le|s390x|noarch|src)(?:\+\w+)?)?(?:\.rpm)?$'
    r'|_(?:amd64|arm64|ppc64el|s390x)\.deb$'
)
_VERSION = re.compile(
    r'(?P<line>\d+\.\d+)(?:\.\d+)*(?P<suffix>[\w.+~-]*)', re.A
)
_RED_HAT = re.compile(
    r'(?P<upstream>[\d.]+)-(?P<build>\d+)(?P<update>[\w.+]*?)[._+]'
    r'(?P<major>el\d+[a-z]*)'
    # el9_4, or el8.10.0 in a module.
    r'(?:(?:_|\.(?=\d+\.0\+))(?P<minor>\d+))?(?P<rest>[\w.+]*)'
)
# 6.1.0-18-amd64, 6.8.0-45-generic and 6.8.0-45.45~22.04.1. Ubuntu's meta
# packages have a dot in place of the first hyphen.
_ABI = re.compile(
    r'\d+\.\d+\.0[-.](?P<abi>\d+)(?:\.\d+)?(?:[~+][\w.]+)?'
    r'(?:-(?P<flavor>[a-z][\w-]*))?'
)
_DEBIAN_KERNEL = re.compile(r'\d+\.\d+\.[1-9]\d*-\d[\w.+~]*')
# Marks a package that was built again for an older release.
_BACKPORT = re.compile(r'~(cloud|[a-z]+\d*|\d+\.\d+)[^-]*$')
# From here on, each of Ubuntu's kernel flavors counts for itself.
_FIRST_OWN_ABI = 1000
_MAX_LENGTH = 200


@dataclasses.dataclass(frozen=True)
class Version:
    """A version that dpkg's rules put in order."""

    series: tuple[str, ...]
    number: str

    def shares_series(self, other: 'Version') -> bool:
        return self.series == other.series

    def is_before(self, other: 'Version') -> bool:
        return _by_dpkg(self.number, other.number) < 0


@dataclasses.dataclass(frozen=True)
class _RpmVersion(Version):
    """Each minor release branches off at a build, which updates then keep."""

    build: str
    minor: str | None
    is_update: bool

    def shares_series(self, other: Version) -> bool:
        if not isinstance(other, _RpmVersion) or self.series != other.series:
            return False
        if self.minor and other.minor:
            return self.minor == other.minor
        on_branch = any(v.minor or v.is_update for v in (self, other))
        return self.build == other.build or not on_branch

    def is_before(self, other: Version) -> bool:
        return bool(rpm.compare_rpm_versions(self.number, other.number) < 0)


@functools.cache
def kernel(text: str) -> Version | None:
    """Return None if the text does not tell a series."""
    if not (whole := _match(text)):
        return None
    line, number = whole['line'], whole[0]
    if red_hat := _red_hat(number):
        return red_hat
    if abi := _ABI.fullmatch(number):
        flavor = abi['flavor'] if int(abi['abi']) >= _FIRST_OWN_ABI else ''
        if flavor is None:
            return None
        return Version(('abi', line, flavor), abi['abi'])
    if _DEBIAN_KERNEL.fullmatch(number):
        return Version(('debian', line, _backport(number)), number)
    # Nothing is known of what the suffix means, so it has to be the same.
    suffix = whole['suffix']
    return Version(('other', line, suffix), number.removesuffix(suffix))


@functools.cache
def qemu(text: str) -> Version | None:
    """Return None unless it is a package's version, with its revision."""
    if not (whole := _match(text)) or not re.search(r'-\d[^-]*$', whole[0]):
        return None
    number = whole[0]
    vendor = 'ubuntu' if 'ubuntu' in number else 'debian'
    return _red_hat(number) or Version(
        (vendor, whole['line'], _backport(number)), number
    )


def of_kernel(found: Kernel) -> list[Version]:
    """An advisory may name a kernel by its release or by its package."""
    texts = filter(None, (found.release, found.package_version))
    return list(filter(None, map(kernel, texts)))


def has_fix(
    versions: Iterable[Version | None], fixes: Iterable[Version | None]
) -> bool | None:
    """Return None if no fix is of the same series."""
    fixed = list(filter(None, fixes))
    is_old = [
        version.is_before(fix)
        for version in filter(None, versions)
        for fix in fixed
        if version.shares_series(fix)
    ]
    return not any(is_old) if is_old else None


def is_newer(one: Kernel, other: Kernel) -> bool:
    """Compare two kernels of one host, in any series."""
    ours, theirs = one.release, other.release
    if ours == theirs and one.package_version and other.package_version:
        ours, theirs = one.package_version, other.package_version
    first, second = _match(ours), _match(theirs)
    if not (first and second):
        return False
    if _red_hat(first[0]):
        return bool(rpm.compare_rpm_versions(first[0], second[0]) > 0)
    return _by_dpkg(first[0], second[0]) > 0


def flavor(found: Kernel) -> str:
    """Return the words that end a release, such as generic or rt-amd64."""
    match = re.search(r'(-[a-z][\w-]*|\+[a-z0-9]+)$', found.release)
    return re.sub(r'\d+', '', match[0]) if match else ''


def _match(text: str) -> re.Match[str] | None:
    if len(text) > _MAX_LENGTH:
        return None
    # An advisory has a full stop after the version.
    text = text.strip().rstrip('.')
    return _VERSION.fullmatch(_AFTER.sub('', _BEFORE.sub('', text)))


def _by_dpkg(one: str, other: str) -> int:
    """A kernel's release can have characters that a package's cannot."""
    first, second = (
        debian.Version(0, *text.replace('_', '.').rsplit('-', 1))
        for text in (one, other)
    )
    return int(debian.compare_version_objects(first, second))


def _red_hat(number: str) -> Version | None:
    if not (match := _RED_HAT.fullmatch(number)):
        return None
    kind = 'rt' if '.rt' in match['update'] else ''
    return _RpmVersion(
        (match['major'], match['upstream'], kind),
        number,
        match['build'],
        match['minor'],
        bool(match['update'] or match['rest']),
    )


def _backport(number: str) -> str:
    match = _BACKPORT.search(number)
    return match[1] if match else ''
