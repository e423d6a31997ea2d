"""Run with -s to see the figures that the manual gives."""

import pytest

from tests.planning import histories

COUNT = 100


@pytest.mark.parametrize('kind', histories.RATES)
def test_the_true_day_is_within_the_range(kind):
    found = histories.back_test(kind, COUNT)
    print(f'\n{kind}: {dict(found)}')
    assert found['within'] >= 0.8 * found['answered']
    if kind == 'steady':
        assert found['answered'] == found['narrow'] == COUNT
    if 'churn' in kind or kind == 'shrinking':
        assert found['grows'] == 0
