"""Versions as advisories print them. dpkg and rpm give the order."""

import itertools
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from osc_virtcheck.maintenance.patch import versions
from osc_virtcheck.model.patching import Kernel

BOOKWORM = Kernel('6.1.0-18-amd64', '6.1.76-1')
TRIXIE = Kernel('6.12.43+deb13-amd64', '6.12.43-1')
BACKPORT = Kernel('6.1.0-0.deb11.17-amd64', '6.1.69-1~bpo11+1')
NOBLE = Kernel('6.8.0-45-generic')
AWS = Kernel('6.8.0-1015-aws')
RHEL = Kernel('5.14.0-427.13.1.el9_4.x86_64')


@pytest.mark.parametrize(
    ('running', 'fix', 'expected'),
    [
        (BOOKWORM, '6.1.76-1', True),
        (BOOKWORM, '6.1.76-1.', True),
        (BOOKWORM, '6.1.9-1', True),
        (BOOKWORM, '6.1.112-1', False),
        (BOOKWORM, 'linux 6.1.76-2', False),
        # An ABI's number is not a package's revision.
        (BOOKWORM, '6.1.0-20', False),
        (BOOKWORM, 'linux-image-6.1.0-20-cloud-amd64', False),
        (BOOKWORM, '6.1.0-9-amd64', True),
        (BOOKWORM, '5.10.209-2', None),
        (BOOKWORM, '6.1.50', None),
        (TRIXIE, '6.12.48-1', False),
        (TRIXIE, '6.12.41+deb13-amd64', True),
        (TRIXIE, '6.1.76-1', None),
        (BACKPORT, '6.1.55-1', None),
        (BACKPORT, '6.1.0-1-amd64', None),
        (BACKPORT, '6.1.76-1~bpo11+1', False),
        (NOBLE, '6.8.0-45.45', True),
        (NOBLE, '6.8.0-45.45~22.04.1', True),
        (NOBLE, 'linux-image-generic - 6.8.0.100.100', False),
        (NOBLE, 'linux-image-6.8.0-47-generic', False),
        (NOBLE, '5.15.0-122.132', None),
        (AWS, '6.8.0-45.45', None),
        (AWS, '6.8.0-1014-gcp', None),
        (AWS, 'linux-image-6.8.0-1016-aws', False),
        (RHEL, 'kernel-5.14.0-427.13.1.el9_4.src.rpm', True),
        (RHEL, 'kernel-core-0:5.14.0-427.13.1.el9_4.aarch64', True),
        (RHEL, 'kernel-5.14.0-427.100.1.el9_4.x86_64.rpm', False),
        (RHEL, '5.14.0-284.66.1.el9_2', None),
        (RHEL, '5.14.0-400.el9', None),
        (RHEL, '5.14.0-427', None),
        (RHEL, '4.18.0-553.5.1.el8_10', None),
        (Kernel('4.18.0-372.9.1.el8.x86_64'), '4.18.0-372.13.1.el8_6', False),
        (Kernel('3.10.0-1160.el7.x86_64'), '3.10.0-957.99.1.el7', None),
        (Kernel('5.14.0-511.el9.x86_64'), '5.14.0-503.el9', True),
        (Kernel('5.14.0-284.11.1.rt14.296.el9_2'), '5.14.0-284.el9_2', None),
        (Kernel('6.6.30'), '6.6.4', True),
        (
            Kernel('5.14.21-150500.55.7-default'),
            '5.14.21-150400.24.100-default',
            None,
        ),
    ],
)
def test_kernels(running, fix, expected):
    parsed = versions.kernel(fix)
    assert parsed
    assert versions.has_fix(versions.of_kernel(running), [parsed]) is expected


@pytest.mark.parametrize(
    ('installed', 'fix', 'expected'),
    [
        ('1:7.2+dfsg-7+deb12u18+b3', '1:7.2+dfsg-7+deb12u3', True),
        # The epoch must not make up for the revision.
        ('1:7.2+dfsg-7+deb12u2', '7.2+dfsg-7+deb12u3', False),
        (
            '1:7.2+dfsg-7',
            'qemu-system-x86_7.2+dfsg-7+deb12u3_amd64.deb',
            False,
        ),
        ('1:7.2+dfsg-7', '1:5.2+dfsg-11+deb11u3', None),
        ('1:7.2+dfsg-7~bpo11+1', '1:7.2+dfsg-1', None),
        ('1:10.0.2+ds-1', '1:10.0.6+ds-0+deb13u2', False),
        ('1:6.2+dfsg-2ubuntu6.9', '1:6.2+dfsg-2ubuntu6.22', False),
        ('1:8.2.2+ds-0ubuntu1.2', 'qemu-system - 1:8.2.2+ds-0ubuntu1.2', True),
        ('1:8.2.2+ds-2', '1:8.2.2+ds-0ubuntu1.2', None),
        ('17:8.2.0-11.el9_4', 'qemu-kvm-8.2.0-11.el9_4.3.x86_64.rpm', False),
        ('17:8.2.0-11.el9_4.3', 'qemu-kvm-17:8.2.0-11.el9_4.3', True),
        ('17:8.2.0-11.el9_4', '7.2.0-14.el9_2.11', None),
        ('17:6.2.0-12.el9.1', '6.2.0-11.el9_1', None),
        ('17:9.1.0-15.el9', '9.1.0-15.el9_6.4', False),
        (
            '15:6.2.0-49.module+el8.10.0+21533+3df3c4b6',
            'qemu-kvm-6.2.0-50.module+el8.10.0+22027+db0a70a4.src.rpm',
            False,
        ),
        (
            '15:6.2.0-49.module+el8.10.0+21533+3df3c4b6',
            '6.2.0-11.module+el8.6.0+21121+a6c1e3b2.9',
            None,
        ),
    ],
)
def test_qemu(installed, fix, expected):
    parsed = versions.qemu(fix)
    assert parsed
    assert versions.has_fix([versions.qemu(installed)], [parsed]) is expected


def test_two_fixes_of_one_series_both_count():
    fixes = map(versions.kernel, ('6.1.69-1', '6.1.85-1'))
    assert versions.has_fix(versions.of_kernel(BOOKWORM), fixes) is False


def dpkg_puts_first(one, other):
    argv = ['dpkg', '--compare-versions', one, 'lt', other]
    return subprocess.run(argv).returncode == 0


def rpm_puts_first(one, other):
    lua = f'%{{lua:print(rpm.vercmp("{one}", "{other}"))}}'
    return int(subprocess.check_output(['rpm', '--eval', lua])) < 0


@pytest.mark.parametrize(
    ('program', 'puts_first', 'texts'),
    [
        (
            'dpkg',
            dpkg_puts_first,
            '7.2~rc1+dfsg-1 7.2+dfsg-7 7.2+dfsg-7+b1 7.2+dfsg-7+deb12u2 '
            '7.2+dfsg-7+deb12u10 7.2+dfsg-7+deb12u10+b3 7.2+dfsg-7.1 '
            '7.2+dfsg-10 7.2+ds-1 7.2.1+ds-0+deb12u1',
        ),
        (
            'rpm',
            rpm_puts_first,
            '8.2.0-2.el9 8.2.0-11.el9 8.2.0-11.el9.1 8.2.0-11.el9_4 '
            '8.2.0-11.el9_4.alma.1 8.2.0-11.el9_4.3 8.2.0-11.el9_4.10 '
            '8.2.0-11.0.1.el9_4 8.2.0-11.2.el9_4 8.2.0-11.10.el9_4',
        ),
    ],
)
def test_the_order_is_the_distributions(program, puts_first, texts):
    """Each list is in the order that the program gives."""
    for (m, one), (n, other) in itertools.product(
        enumerate(texts.split()), repeat=2
    ):
        assert versions.qemu(one).is_before(versions.qemu(other)) is (m < n)
        if shutil.which(program):
            assert puts_first(one, other) is (m < n), (one, other)


TEXTS = st.from_regex(
    r'[0-9]\.[0-9](\.0)?[-0-9.~+_:aelZ]{0,9}', fullmatch=True
)


@given(TEXTS | st.text(), TEXTS)
def test_any_text_can_be_compared(one, other):
    for parse in (versions.kernel, versions.qemu):
        versions.has_fix([parse(one), parse(other)], [parse(other)])
    ours, theirs = Kernel(one), Kernel(other)
    assert not (
        versions.is_newer(ours, theirs) and versions.is_newer(theirs, ours)
    )
