import runpy
from pathlib import Path

import pytest

check = runpy.run_path(str(Path(__file__).with_name("linear_algebra.py")))["check"]


@pytest.mark.parametrize("seed", range(135))
def test_a_dirty_problem_is_answered_rightly(seed):
    check(seed)
