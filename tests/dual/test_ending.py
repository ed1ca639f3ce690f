"""Every solve ends, with a proof or with the cause."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mercer.dual import MatrixGram, PrecisionError, Problem, Settings, solve
from mercer.dual.descent import Descent
from mercer.dual.effort import Effort
from mercer.dual.interior import interior_point
from mercer.dual.proof import prove_residuals
from mercer.kernels import RBF
from mercer.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, certify, problems


def noisy(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, X[:, 0] + rng.normal(size=n)


def every_problem(y):
    rows, ones, signs = np.arange(len(y)), np.ones(len(y)), np.where(y > 0, 1.0, -1.0)
    return [
        problems.c_svc(rows, signs, ones),
        problems.nu_svc(rows, signs, ones, 0.6),
        problems.one_class(rows, ones, 0.3),
        problems.epsilon_svr(rows, y, ones, 0.1),
        problems.nu_svr(rows, y, ones, 0.5),
    ]


@pytest.mark.parametrize("form", range(5))
@pytest.mark.parametrize("cost", [1, 1e7])
def test_the_interior_point_alone_meets_the_optimality_conditions(form, cost):
    X, y = noisy(200, 3)
    K, problem = np.exp(-0.3 * cdist(X, X, "sqeuclidean")), every_problem(y)[form].scaled(cost)
    target, bound = np.atleast_2d(problem.target, problem.bound)
    start = 0 * bound if problem.start is None else np.atleast_2d(problem.start)
    part = Problem(problem.rows, target - K @ start.sum(axis=0), bound, start, problem.per_sign)
    beta = interior_point(K - 1, part, 1e-3, np.abs(target).max(), Effort(200))
    residual = target - K @ beta.sum(axis=0)
    for group in (bound > 0, bound < 0) if problem.per_sign else (bound != 0,):
        assert beta[group].sum() == pytest.approx(start[group].sum(), abs=1e-9 * cost)
        rises, falls = group & (beta < np.maximum(bound, 0)), group & (beta > np.minimum(bound, 0))
        assert residual[rises].max() - residual[falls].min() < 1e-3


@pytest.mark.parametrize("model", [SVR(C=np.inf), NuSVR(C=1e8), SVR(C=np.inf, gamma=1e-3)], ids=repr)
def test_what_descent_would_crawl_through_is_solved(model):
    X, y = noisy(800, 5 if model.gamma == "scale" else 20)
    assert certify(model.fit(X, y), X, y).kkt_violation <= 2e-3


@pytest.mark.parametrize(
    ("model", "offset"),
    [
        (SVR(C=np.inf), 0),
        (SVR(C=1e15), 0),
        (NuSVR(C=1e15), 0),
        (SVC(C=1e15), 0),
        (SVC(kernel="poly", degree=4), 1e5),
        (NuSVC(kernel="poly", degree=4, nu=0.1), 1e5),
        (OneClassSVM(kernel="poly", degree=4, nu=0.333), 1e5),
        (SVR(kernel="sigmoid", C=np.inf), 0),
        (SVR(kernel="linear", C=np.inf), 0),
    ],
    ids=repr,
)
def test_what_float64_cannot_hold_is_refused_with_a_remedy(model, offset):
    X, y = noisy(500, 2)
    with pytest.raises(ValueError, match=r"(?s)loat64.*(ower C|Raise nu)"):
        model.fit(X + offset, y > 0 if isinstance(model, SVC | NuSVC) else y)


def test_a_tube_of_no_width_needs_no_digits_of_a_huge_cost():
    X, y = noisy(60, 10)
    np.testing.assert_allclose(NuSVR(C=1e16).fit(X, y).predict(X), y, atol=2e-3)


def test_a_solver_that_gets_nowhere_still_ends(monkeypatch):
    def undone(descent, *arguments, **options):
        run(descent, *arguments, **options)
        descent.rewind()
        descent.gap, descent.has_stalled = 1.0, True

    run, (X, y) = Descent.run, noisy(1100, 2)
    monkeypatch.setattr("mercer.dual.effort._LEAST", 1e7)
    monkeypatch.setattr("mercer.dual.solver.is_one_set", lambda *_: False)
    monkeypatch.setattr(Descent, "run", undone)
    monkeypatch.setattr(Descent, "may_leap", lambda _: True)
    monkeypatch.setattr(Descent, "leap", lambda *_: None)
    with pytest.raises(PrecisionError, match="ill-conditioned"):
        solve(RBF().gram(X), every_problem(y)[0])


def test_a_proof_counts_doubts_against_a_point_and_needs_its_sums():
    problem, beta = problems.c_svc(np.arange(2), np.array([1.0, -1]), np.ones(2)), np.array([0.5, -0.5])
    assert prove_residuals(problem, np.array([0.1, 0]), beta, np.array([0.01, 0.02])).gap == pytest.approx(0.13)
    assert prove_residuals(problem, np.zeros(2), beta, np.array([np.nan, 0])).gap > 1e100
    assert prove_residuals(problem, np.zeros(2), beta + 0.1, np.zeros(2)).gap == np.inf


@pytest.mark.parametrize(
    ("rows", "size", "message"),
    [([0, 3], 2, "positions"), ([0, -1], 2, "positions"), ([], 0, "positions"), ([0, 1], 3, "shape")],
)
def test_a_problem_that_does_not_fit_its_matrix_is_refused(rows, size, message):
    with pytest.raises(ValueError, match=message):
        solve(MatrixGram(np.eye(3)), Problem(np.array(rows), np.ones(size), np.ones(size)), Settings())
