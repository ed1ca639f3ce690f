import pytest
from linear_algebra import check


@pytest.mark.parametrize("seed", range(135))
def test_a_dirty_problem_is_answered_rightly(seed):
    check(seed)
