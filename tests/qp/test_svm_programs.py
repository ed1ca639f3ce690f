import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.io import loadmat
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris

from mercer.qp import InfeasibleError, solve_qp, svm_dual, svm_primal

IRIS, SPECIES = load_iris(return_X_y=True)
both_forms = pytest.mark.parametrize("form", [svm_primal, svm_dual])


def overlapping(seed, n=40):
    y = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, 3)) + y[:, None], y


def test_primal_blocks():
    qp = svm_primal(IRIS[50:, 2:], SPECIES[50:], C=1)
    assert (qp.H.shape, qp.H.sum(), qp.f.sum(), qp.A.shape, qp.b.sum()) == (
        (103, 103),
        2,
        100,
        (100, 103),
        -100,
    )


@pytest.mark.parametrize(("form", "sign"), [(svm_primal, 1), (svm_dual, -1)])
def test_the_blocks_are_the_program_that_is_solved(form, sign):
    qp = form(*overlapping(0), C=2)
    direct = solve_qp(qp.H, qp.f, qp.A, qp.b, qp.A_eq, qp.b_eq, qp.lower, qp.upper)
    assert sign * direct.value == pytest.approx(qp.solve().value, rel=1e-12)


@given(st.integers(0, 10**6), st.floats(-4, 4))
def test_primal_and_dual_agree_and_are_optimal(seed, log_C):
    (X, y), C = overlapping(seed), 10**log_C
    primal, dual = svm_primal(X, y, C).solve(), svm_dual(X, y, C).solve()
    assert primal.value == pytest.approx(dual.value, rel=1e-9)
    assert primal.value == pytest.approx(primal.w @ primal.w / 2 + C * primal.slack.sum(), rel=1e-9)
    assert_allclose(primal.decision_function(X), dual.decision_function(X), atol=1e-8)
    margins = (2 * y - 1) * dual.decision_function(X)
    assert (margins[dual.alpha < C] > 1 - 1e-8).all()
    assert (margins[dual.alpha > 0] < 1 + 1e-8).all()


@both_forms
def test_cost_sweep(form, reference):
    for expected in reference["cost_sweep"]["results"]:
        machine = form(IRIS[50:, 2:], SPECIES[50:], expected["C"]).solve()
        assert_allclose(machine.w, expected["w"], rtol=1e-5)
        assert machine.value == pytest.approx(expected["objective"], rel=1e-8)


@both_forms
def test_hard_margin_on_iris(form):
    names = np.array(["setosa", "versicolor"])[SPECIES[:100]]
    machine = form(IRIS[:100, 2:], names, np.inf).solve()
    assert_allclose(machine.w, [22 / 17, 14 / 17], rtol=1e-12)
    assert machine.b == pytest.approx(-3.788235, abs=1e-6)
    assert machine.alpha.sum() == pytest.approx(machine.w @ machine.w)
    assert list(machine.predict(IRIS[:100, 2:])) == list(names)
    with pytest.raises(InfeasibleError, match="not separable"):
        form(IRIS[50:], SPECIES[50:], np.inf).solve()


@pytest.mark.parametrize("n", [4, 7])
def test_parabola(n):
    def kernel(A, B):
        return A @ B.T + A**2 @ B.T**2

    x, y = np.c_[[-2, -1, 1, 2, -3, 0, 4]], [1, -1, -1, 1, 1, -1, 1]
    qp = svm_dual(x[:n], y[:n], np.inf, kernel)
    assert qp.K[:4, :4].tolist() == [[20, 6, 2, 12], [6, 2, 0, 2], [2, 0, 2, 6], [12, 2, 6, 20]]
    machine = qp.solve()
    assert machine.w is None
    assert machine.value == pytest.approx(2 / 9, rel=1e-12)
    assert_allclose(machine.decision_function(x), (2 * x[:, 0] ** 2 - 5) / 3, rtol=1e-12)


def test_diabetes_to_the_exact_optimum(data, reference):
    file = loadmat(data / "classic/diabetes_scaled.mat")
    X, y = file["X"], file["y"].ravel()
    machine = svm_dual(X[:500], y[:500], 256, lambda A, B: 1 / (1 + cdist(A, B, "sqeuclidean") / 256)).solve()
    expected = reference["diabetes_cauchy_svm"]["exact_float64"]["final"]
    assert (sum(machine.alpha > 0), sum(machine.alpha == 256)) == (expected["n_sv"], expected["n_sv_at_C"])
    assert_allclose(machine.decision_function(X[500:505]), expected["first_test_decisions"], rtol=1e-8)


@both_forms
@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1.7e9)])
def test_units_and_offsets_change_nothing(form, scale, offset):
    X, y = overlapping(1)
    moved = X * scale + offset
    got = form(moved, y, 1 / scale**2).solve().decision_function(moved)
    assert_allclose(got, form(X, y, 1).solve().decision_function(X), atol=1e-5)


def test_a_dual_beyond_double_precision_is_refused():
    X, y = overlapping(0)
    with pytest.raises(ArithmeticError, match="ill-conditioned"):
        svm_dual(X * 1e4, y, 1e8).solve()


@both_forms
@pytest.mark.parametrize(("y", "C", "cause"), [([0, 1, 2], 1, "two classes"), ([0, 1, 1], 0, "C must be")])
def test_bad_input_is_named(form, y, C, cause):
    with pytest.raises(ValueError, match=cause):
        form(np.eye(3), y, C)


@both_forms
def test_a_machine_scores_its_accuracy(form):
    machine = form([[-2], [-1], [1], [2]], ["a", "a", "b", "b"]).solve()
    assert machine.score([[-3], [3], [4], [5]], ["a", "b", "b", "a"]) == 0.75
    assert machine.score([[-3], [3]], ["a", "a"], sample_weight=[1, 4]) == 0.2
