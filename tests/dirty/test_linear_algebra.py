import pytest
from linear_algebra import check


@pytest.mark.parametrize("seed", [*range(135), 3116, 6154, 6562, 20679, 21465, 21798, 22564, 32617, 41960])
def test_a_dirty_problem_is_answered_rightly(seed):
    check(seed)
