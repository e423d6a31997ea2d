import pytest

from osc_virtcheck import wording


@pytest.mark.parametrize(
    ('mib', 'text'),
    [
        (0, '0 GiB'),
        (512, '512 MiB'),
        (1023, '1,023 MiB'),
        (1024, '1 GiB'),
        (1536, '1.5 GiB'),
        (-1536, '-1.5 GiB'),
        (257_500, '251 GiB'),
        (1_593_049, '1.5 TiB'),
        (2**41, '2,048 PiB'),
    ],
)
def test_a_size_has_the_largest_unit_that_fits(mib, text):
    assert wording.size(mib=mib) == wording.size(gib=mib / 1024) == text


@pytest.mark.parametrize(
    ('gib', 'text'), [(1536, '1.5 of 2.4 TiB'), (80, '80 GiB of 2.4 TiB')]
)
def test_a_shared_unit_is_said_once(gib, text):
    whole = wording.size(gib=2458)
    assert wording.part_of(wording.size(gib=gib), whole) == text


@pytest.mark.parametrize(
    ('resource_class', 'text'),
    [
        ('VCPU', '1,338 of 2,338'),
        ('MEMORY_MB', '1.3 of 2.3 GiB'),
        ('DISK_GB', '1.3 of 2.3 TiB'),
    ],
)
def test_only_memory_and_disk_are_sizes(resource_class, text):
    amounts = (wording.amount(n, resource_class) for n in (1338, 2338))
    assert wording.part_of(*amounts) == text
