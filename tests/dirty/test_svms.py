import numpy as np
import pytest
import svm_oracle as oracle
import svms
from svm_problems import draw

from mercer.svm import SVC, PrecisionError


@pytest.mark.parametrize("seed", [*range(240), 385, 915, 1380, 2254, 2406, 4289, 15373, 15444, 51481])
def test_a_dirty_problem_is_answered_rightly_or_justly_refused(seed):
    svms.check(seed, largest=1000)


@pytest.mark.parametrize("seed", range(112))
def test_so_is_one_with_each_fields_kernel(seed):
    svms.judge(draw(seed, 700, oracle.FIELDS[seed % len(oracle.FIELDS)]))


def plain_case():
    cases = (draw(seed, 150) for seed in range(1000))
    case = next(case for case in cases if (case.kind, case.kernel, case.dirt, len(case.X)) == ("SVC", "rbf", [], 150))
    return case._replace(options=case.options | {"C": 10.0, "tol": 1e-3})


def test_the_oracle_catches_a_loose_fit(monkeypatch):
    monkeypatch.setattr("mercer.svm.formulations.Formulation.tolerance", lambda *_: 0.3)
    monkeypatch.setattr("mercer.svm.training._RELATIVE", np.inf)
    with pytest.raises(AssertionError, match="the violation is"):
        svms.judge(plain_case())


def test_the_oracle_catches_a_needless_refusal(monkeypatch):
    def refuse(*_):
        raise PrecisionError("too hard")

    monkeypatch.setattr(SVC, "fit", refuse)
    with pytest.raises(AssertionError, match="refused what float64 can do"):
        svms.judge(plain_case())


def test_the_oracles_own_solver_finds_a_known_optimum():
    x, y = np.array([-2.0, -1, 1, 2]), np.array([1.0, -1, -1, 1])
    K = np.outer(x, x) + np.outer(x, x) ** 2
    beta, _ = oracle.interior_point(K, oracle.Dual(np.arange(4), y, 100 * y, np.ones((1, 4), bool), np.zeros(1)))
    assert y @ beta - beta @ K @ beta / 2 == pytest.approx(2 / 9)
