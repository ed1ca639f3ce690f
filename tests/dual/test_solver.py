import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from mercer.dual import MatrixGram, Settings, solve, solve_path
from mercer.dual.coordinate import descend_coordinates
from mercer.dual.descent import Descent
from mercer.dual.optimality import survey
from mercer.dual.primal import solve_primal
from mercer.dual.problem import nearest_start
from mercer.dual.routes import is_one_set
from mercer.dual.small import attempt_small
from mercer.kernels import RBF
from mercer.qp import solve_qp
from mercer.svm import problems

FORMS = ["c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"]


def make(form, seed, n, d, cost=1.0):
    rng = np.random.default_rng(seed)
    X, weights, rows = rng.normal(size=(n, d)), rng.integers(1, 3, n).astype(float), np.arange(n)
    y = X[:, 0] + np.sin(2 * X[:, -1]) + 0.3 * rng.normal(size=n)
    signs = np.where(y > np.median(y), 1.0, -1.0)
    arguments = {
        "c_svc": (signs, weights), "nu_svc": (signs, weights, 0.5), "one_class": (weights, 0.3),
        "epsilon_svr": (y, weights, 0.1), "nu_svr": (y, weights, 0.4),
    }  # fmt: skip
    return X, getattr(problems, form)(rows, *arguments[form]).scaled(cost)


def groups(problem):
    bound = problem.bound.ravel()
    return np.array([bound > 0, bound < 0] if problem.per_sign else [bound != 0])


def sums(problem):
    return groups(problem) @ (0 * problem.bound if problem.start is None else problem.start).ravel()


def objective(K, problem, beta):
    merged = np.atleast_2d(beta).sum(axis=0)
    return merged @ K @ merged / 2 - (problem.target * beta).sum()


def violation(K, problem, beta):
    """LIBSVM's measure, from the definition. The point must be feasible too."""
    residual = (problem.target - K @ np.atleast_2d(beta).sum(axis=0)).ravel()
    beta, low, high = beta.ravel(), np.minimum(problem.bound, 0).ravel(), np.maximum(problem.bound, 0).ravel()
    assert np.all((low <= beta) & (beta <= high))
    np.testing.assert_allclose(groups(problem) @ beta, sums(problem), atol=1e-9 * np.abs(beta).sum())
    return max(
        residual[group & (beta < high)].max(initial=-np.inf) - residual[group & (beta > low)].min(initial=np.inf)
        for group in groups(problem)
    )


def qp_optimum(K, problem):
    bound = problem.bound.ravel()
    H = np.tile(K, (problem.bound.ndim,) * 2)
    limits = {"lower": np.minimum(bound, 0), "upper": np.maximum(bound, 0)}
    return solve_qp(H, -problem.target.ravel(), A_eq=groups(problem) * 1.0, b_eq=sums(problem), **limits).value


@pytest.mark.parametrize("form", FORMS)
@given(seed=st.integers(0, 999), n=st.integers(12, 40), d=st.integers(1, 5), cost=st.sampled_from([0.01, 1, 100]))
def test_every_solver_reaches_the_optimum_of_a_general_qp_solver(form, seed, n, d, cost):
    X, problem = make(form, seed, n, d, cost)
    tight, K = Settings(tol=1e-7), np.exp(-0.5 * cdist(X, X, "sqeuclidean"))
    for gram, solution in [
        (K, solve(RBF(0.5).gram(X), problem, tight)),
        (X @ X.T, solve(MatrixGram(X @ X.T), problem, tight)),
        (X @ X.T, solve_primal(X, problem, tight)),
    ]:
        assert objective(gram, problem, solution.beta) == pytest.approx(
            qp_optimum(gram, problem), rel=1e-5, abs=1e-5 * cost
        )
        assert violation(gram, problem, solution.beta) < 2e-7


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n", "d", "gamma"), [(380, 4, 0.3), (1500, 4, 0.3), (1500, 3, 1e-3), (1200, 150, 0.005)])
@pytest.mark.parametrize("tol", [1e-3, 1e-7])
def test_the_violation_in_float64_is_within_twice_tol_along_a_path(form, n, d, gamma, tol):
    X, problem = make(form, 0, n, d)
    K, costs = np.exp(-gamma * cdist(X, X, "sqeuclidean")), [0.1, 3, 300]
    for cost, solution in zip(costs, solve_path(RBF(gamma).gram(X), problem, costs, Settings(tol)), strict=True):
        assert violation(K, problem.scaled(cost), solution.beta) <= 2 * tol


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("one_set", [False, True])
def test_either_route_solves_a_path_whose_last_cost_is_too_high_for_float32(monkeypatch, form, one_set):
    monkeypatch.setattr("mercer.dual.solver.is_one_set", lambda *_: one_set)
    monkeypatch.setattr("mercer.dual.descent.break_even_share", lambda *_: 1.0)
    X, problem = make(form, 0, 1100, 6)
    K, costs = np.exp(-0.3 * cdist(X, X, "sqeuclidean")), [0.1, 10, 1e4]
    for cost, solution in zip(costs, solve_path(RBF(0.3).gram(X), problem, costs), strict=True):
        assert violation(K, problem.scaled(cost), solution.beta) <= 2e-3


@pytest.mark.parametrize(
    ("apart", "memory", "expected"), [(0, 1 << 30, True), (1, 1 << 30, False), (0, 1 << 26, False)]
)
def test_a_problem_is_one_set_if_most_rows_will_be_support_vectors_and_it_fits(apart, memory, expected):
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1], 5000)
    gram = RBF(0.002).gram(rng.normal(size=(5000, 200)) + apart * signs[:, None])
    problem = problems.c_svc(np.arange(5000), signs, np.ones(5000))
    assert is_one_set(gram, problem, np.ones(1), Settings(memory=memory)) == expected


def test_free_variables_that_overflow_a_set_end_up_in_one(monkeypatch):
    def solve_set(descent, active, choice, goal):
        sizes.append(len(choice.variables))
        return plain(descent, active, choice, goal)

    sizes, plain, (X, problem) = [], Descent._solve_set, make("c_svc", 0, 3600, 8, 100)
    problem = problems.c_svc(problem.rows, np.where(np.arange(3600) % 3, 1, -1) * problem.target, abs(problem.bound))
    monkeypatch.setattr("mercer.dual.solver.is_one_set", lambda *_: False)
    monkeypatch.setattr("mercer.dual.descent.break_even_share", lambda *_: 1.0)
    monkeypatch.setattr(Descent, "_solve_set", solve_set)
    solution = solve(RBF(0.5).gram(X), problem, Settings(memory=1 << 30))
    assert max(sizes) > 2500
    assert violation(np.exp(-0.5 * cdist(X, X, "sqeuclidean")), problem, solution.beta) <= 2e-3


def test_a_small_budget_changes_the_route_and_not_the_answer():
    X, problem = make("c_svc", 0, 1500, 150, 10)
    solution = solve(RBF(0.005).gram(X), problem, Settings(memory=1 << 20))
    assert violation(np.exp(-0.005 * cdist(X, X, "sqeuclidean")), problem, solution.beta) <= 2e-3


@pytest.mark.parametrize("form", FORMS)
def test_coordinate_descent_solves_sparse_text(form):
    _, problem = make(form, 0, 500, 2)
    X = sp.random_array((500, 3000), density=0.01, format="csr", rng=0) / 3
    solution = descend_coordinates(X, problem, Settings())
    assert violation((X @ X.T).toarray(), problem, solution.beta) == pytest.approx(solution.gap, abs=1e-9)
    assert solution.gap < 1e-3


@pytest.mark.parametrize("form", FORMS)
@given(seed=st.integers(0, 999))
def test_any_guess_is_mended_to_a_feasible_start(form, seed):
    X, problem = make(form, seed, 20, 2)
    start = nearest_start(problem, np.random.default_rng(seed).normal(size=problem.bound.shape))
    assert np.isfinite(violation(X @ X.T, problem, start))


def test_an_ill_conditioned_problem_takes_a_fraction_of_libsvms_steps():
    X, problem = make("c_svc", 0, 2500, 8)
    noisy = np.where(np.arange(2500) % 4, problem.target, -problem.target)
    solution = solve(RBF(0.1).gram(X), problems.c_svc(problem.rows, noisy, np.full(2500, 100.0)))
    assert solution.n_iter < SVC(C=100, gamma=0.1).fit(X, noisy).n_iter_[0] / 2


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_residual_that_overflowed_is_never_taken_for_converged(bad):
    residual = np.zeros(40)
    residual[17] = bad
    assert survey(residual, np.zeros(40), np.ones(40), False, np.zeros((2, 3)))[0] == np.inf


def test_a_guess_that_just_misses_its_bounds_is_put_on_them():
    problem = problems.c_svc(np.arange(4), np.array([1.0, 1, -1, -1]), np.ones(4))
    assert nearest_start(problem, problem.bound * (1 - 1e-15)).tolist() == [1, 1, -1, -1]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("distinct", "layout"), [(40, np.asarray), (1500, np.asarray), (1500, sp.csr_array)])
def test_repeated_rows_are_solved_as_one_and_shared_out_again(form, distinct, layout):
    X, problem = make(form, 0, 2500, 3)
    X = X[np.random.default_rng(0).integers(distinct, size=2500)]
    problem = problem._replace(target=np.round(problem.target, 1), bound=problem.bound / 3)
    problem = problem._replace(start=None if problem.start is None else problem.start / 3)
    gram, K, costs = RBF(0.5).gram(layout(X)), np.exp(-0.5 * cdist(X, X, "sqeuclidean")), [0.1, 7]
    assert len(np.unique(gram.twins)) == len(np.unique(X, axis=0))
    for cost, solution in zip(costs, solve_path(gram, problem, costs), strict=True):
        assert violation(K, problem.scaled(cost), solution.beta) <= 2e-3


def test_rows_that_differ_by_a_hair_are_not_twins():
    X = np.repeat([[1e20, 0.0], [1e20, 1.0]], 1500, axis=0)
    twins = RBF().gram(X).twins
    np.testing.assert_array_equal(X[twins], X)
    assert RBF().gram(np.random.default_rng(0).normal(size=(3000, 2))).twins is None


def test_a_small_cost_starts_from_the_corner_where_it_ends():
    X, problem = make("c_svc", 0, 1000, 10, 1e-3)
    solution = solve(RBF(0.1).gram(X), problem)
    assert violation(np.exp(-0.1 * cdist(X, X, "sqeuclidean")), problem, solution.beta) <= 2e-3
    assert solution.n_iter < np.count_nonzero(solution.beta) / 4  # from zero, a step moves only two


def test_a_solution_on_no_bound_serves_costs_that_are_too_high_for_float32():
    X, problem = make("c_svc", 0, 1100, 30)
    costs, K = np.array([10, 1e4, 1e6]), np.exp(-0.2 * cdist(X, X, "sqeuclidean"))
    attempt = attempt_small(RBF(0.2).gram(X), problem, np.array([0, 1100]), [0, 1], costs, Settings())
    assert attempt.proved.all()
    assert not attempt.steps[0, 1:].any()
    assert violation(K, problem.scaled(costs[-1]), attempt.beta[-1]) <= 2e-3


@pytest.mark.parametrize("seed", range(10))
def test_rounding_errors_in_the_kernel_do_not_choose_the_steps(seed):
    rng, (X, y) = np.random.default_rng(seed), load_iris(return_X_y=True)
    rows = rng.permutation(np.flatnonzero(y != 1))
    problem = problems.c_svc(np.arange(100), y[rows] - 1.0, np.ones(100))
    K = (X[rows] @ X[rows].T / 16) ** 3
    nudged = solve(MatrixGram(K * (1 + 1e-14)), problem)
    np.testing.assert_allclose(nudged.beta, solve(MatrixGram(K), problem).beta, atol=1e-9)
