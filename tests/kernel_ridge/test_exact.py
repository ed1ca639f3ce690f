"""Kernel ridge against scikit-learn, a dense solve of the bordered system, and refits."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.kernel_ridge
import sklearn.model_selection as theirs
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import pairwise_kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer import io, kernels
from mercer.kernel_ridge import KernelRidge, KernelRidgeClassifier, KernelRidgeCV, held_out, solving
from mercer.model_selection import GridSearchCV, sharing


def problem(n_rows=80, n_targets=2, seed=0, n_columns=4):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_columns))
    Y = np.sin(X @ rng.normal(size=(n_columns, n_targets)) * 3) + 0.1 * rng.normal(size=(n_rows, n_targets)) + 5
    return X, Y, rng.integers(0, 4, n_rows) * 0.7 + (np.arange(n_rows) < 3)


def bordered(K, new, Y, weights, alpha, fit_intercept):
    """Predictions from (WK + αI)c + Wb = Wy with Σc = 0, by a general solver."""
    A, sides = weights[:, None] * K + alpha * np.eye(len(K)), weights[:, None] * Y
    if not fit_intercept:
        return new @ np.linalg.solve(A, sides)
    found = np.linalg.solve(np.block([[A, weights[:, None]], [np.ones(len(K)), 0]]), np.r_[sides, 0 * Y[:1]])
    return new @ found[:-1] + found[-1]


@parametrize_with_checks(
    [
        KernelRidge(),
        KernelRidge(kernel="rbf", fit_intercept=True),
        KernelRidge(kernel="precomputed"),
        KernelRidgeClassifier(kernel="rbf"),
        KernelRidgeCV(kernel="rbf", fit_intercept=True),
    ]
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_contract(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "kernel", ["linear", "rbf", "poly", "polynomial", "laplacian", "sigmoid", "cosine", "chi2", "additive_chi2"]
)
def test_agrees_with_scikit_learn(kernel, form):
    X, Y, weights = problem()
    X = X if "chi2" in kernel else form(X)
    alpha = 0.3 if kernel in ("sigmoid", "additive_chi2") else [0.3, 0.01]  # the oracle fails on several, if indefinite
    options = {"alpha": alpha, "kernel": kernel, "gamma": 0.7 if kernel == "chi2" else None}
    ours, oracle = (kind(**options).fit(X, Y, weights) for kind in (KernelRidge, sklearn.kernel_ridge.KernelRidge))
    assert_allclose(ours.dual_coef_, oracle.dual_coef_, rtol=1e-6, atol=1e-7)
    assert_allclose(ours.predict(X[:9] * 0.9), oracle.predict(X[:9] * 0.9), rtol=1e-7)


def test_functions_of_rows_and_of_blocks_and_precomputed_values_agree():
    X, Y, _ = problem(30)
    K = pairwise_kernels(X, metric="rbf", gamma=2.0)
    expected = bordered(K, K, Y, np.ones(30), 1.0, False)
    of_rows = KernelRidge(kernel=lambda x, z, g: np.exp(-g * ((x - z) ** 2).sum()), kernel_params={"g": 2.0})
    assert_allclose(of_rows.fit(X, Y).predict(X), expected)
    assert_allclose(KernelRidge(kernel="precomputed").fit(K, Y).predict(K), expected)
    words = [f"w{at}" for at in range(30)]
    of_blocks = kernels.Function(lambda A, B: K[np.ix_([int(a[1:]) for a in A], [int(b[1:]) for b in B])])
    assert_allclose(KernelRidge(kernel=of_blocks).fit(words, Y).predict(words), expected)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(0, 999),
    st.sampled_from([None, 0.3, 0.02]),  # room for the matrix, for it in float32, and for neither
    st.booleans(),
    st.sampled_from([1e-4, 0.03, 10.0]),
    st.sampled_from([kernels.RBF(0.01), kernels.RBF(30.0), kernels.Matern(1.0, 0.5), kernels.RBF() + kernels.Linear()]),
)
def test_every_budget_gives_the_bordered_systems_answer(seed, cache_size, fit_intercept, alpha, kernel):
    X, Y, weights = problem(300, 1 + seed % 3, seed)
    model = KernelRidge(alpha, kernel=kernel, fit_intercept=fit_intercept, cache_size=cache_size).fit(X, Y, weights)
    expected = bordered(kernel(X), kernel(X[:20] + 0.1, X), Y, weights, alpha, fit_intercept)
    assert_allclose(model.predict(X[:20] + 0.1), expected, rtol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, np.float32])
@pytest.mark.parametrize("kernel", ["linear", "cosine"])
@pytest.mark.parametrize(("alpha", "offset", "fit_intercept"), [(1.0, 0, False), (1e-3, 0, True), (1.0, 100, True)])
def test_a_linear_kernel_of_few_columns_needs_no_matrix(form, kernel, alpha, offset, fit_intercept, monkeypatch):
    X, Y, weights = problem(500)
    X = (X + offset).astype(np.float32).astype(float) * (np.arange(500) > 0)[:, None]
    with monkeypatch.context() as patch:
        patch.delattr("mercer.kernels.formula.sweep")
        model = KernelRidge(alpha, kernel=kernel, fit_intercept=fit_intercept).fit(form(X), Y, weights)
    K = pairwise_kernels(X, metric=kernel)
    expected = bordered(K, K, Y, weights, alpha, fit_intercept)
    assert_allclose(model.predict(form(X)), expected, atol=1e-6)
    assert_allclose(model.predict(form(X[1:2])), expected[1:2], atol=1e-6)


def test_a_row_whose_length_overflows_is_refused():
    X, Y, _ = problem()
    with pytest.raises(ValueError, match="overflow"):
        KernelRidge(kernel="cosine").fit(X, Y).predict(X * 1e200)


@pytest.mark.parametrize("alpha", [0, 1e-18])
def test_a_singular_matrix_gets_the_least_squares_solution(alpha):
    X, Y, _ = problem(400)
    with pytest.warns(UserWarning, match="singular"):
        model = KernelRidge(alpha).fit(X, Y)
    assert_allclose(model.predict(X), X @ np.linalg.lstsq(X, Y)[0])


def test_iteration_that_cannot_finish_is_refused(monkeypatch):
    monkeypatch.setattr(solving, "_MOST_STEPS", 2)
    with pytest.raises(ValueError, match="did not reach a residual"):
        KernelRidge(1e-6, kernel="laplacian", cache_size=0.01).fit(*problem(300)[:2])


@pytest.mark.parametrize("route", ["inverse", "krylov", "refit"])
@pytest.mark.parametrize("n_alphas", [2, 12])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_each_route_to_held_out_rows_equals_refits(route, n_alphas, fit_intercept, monkeypatch):
    monkeypatch.setattr(held_out, "_inverse_time", lambda *_: 0 if route == "inverse" else np.inf)
    monkeypatch.setattr(held_out, "_affordable_steps", lambda *_: 90 * (route == "krylov"))
    (X, Y, weights), kernel, alphas = problem(), kernels.RBF(2.0), np.geomspace(1e-3, 10, n_alphas)
    weights[10:] += 0.5
    drawn = np.random.default_rng(0).integers(0, 60, 70)
    splits = [*theirs.KFold(7).split(X), *theirs.TimeSeriesSplit(2).split(X), (drawn, np.arange(55, 80))]
    found = held_out.held_out_scores(kernel.gram(X), Y, weights, fit_intercept, splits, alphas, 1e9)
    for (train, test), scores in zip(splits, found, strict=True):
        blocks = kernel(X[train]), kernel(X[test], X[train])
        expected = [bordered(*blocks, Y[train], weights[train], alpha, fit_intercept).T for alpha in alphas]
        assert_allclose(scores, expected, rtol=1e-7)


@pytest.mark.parametrize("alphas", [[0.1], np.geomspace(1e-4, 10, 9)])
def test_leave_one_out_equals_refits(alphas):
    X, Y, weights = problem(40)
    model = KernelRidgeCV(alphas, kernel="rbf", fit_intercept=True, store_cv_results=True, scoring="r2")
    K, left_out = pairwise_kernels(X, metric="rbf"), model.fit(X, Y, weights).cv_results_
    for row in range(40):
        others = np.arange(40) != row
        known = K[others][:, others], K[[row]][:, others], Y[others], weights[others]
        assert_allclose(left_out[row].T, [bordered(*known, alpha, True)[0] for alpha in alphas], rtol=1e-7)


def test_grouped_folds_choose_as_a_plain_search_does():
    (X, Y, _), groups, alphas = problem(150), np.arange(150) % 11, np.geomspace(1e-4, 10, 11)
    model = KernelRidgeCV(alphas, kernel="rbf", gamma=3, cv=theirs.GroupKFold(4)).fit(X, Y, groups=groups)
    ridge = sklearn.kernel_ridge.KernelRidge(kernel="rbf", gamma=3)
    oracle = theirs.GridSearchCV(ridge, {"alpha": alphas}, cv=theirs.GroupKFold(4)).fit(X, Y, groups=groups)
    assert (model.alpha_, model.best_score_) == pytest.approx((oracle.best_params_["alpha"], oracle.best_score_))
    assert_allclose(model.predict(X), oracle.predict(X))


@pytest.mark.filterwarnings("ignore:The least populated")
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(
    "model", [KernelRidge(kernel="rbf"), KernelRidgeClassifier(), KernelRidgeClassifier(class_weight="balanced")]
)
def test_a_search_shares_its_work_and_equals_refits(model, scaled):
    X, Y, _ = problem(120)
    y = Y[:, 0] if type(model) is KernelRidge else np.r_[7, np.digitize(Y[1:, 0], [4.7, 5.2])]
    grid = {"alpha": [0.01, 0.1, 3], "kernel": ["rbf", kernels.Matern()]}
    if scaled:
        model = make_pipeline(StandardScaler(), model)
        grid = {f"{model.steps[1][0]}__{name}": values for name, values in grid.items()}
    with sharing() as report:
        ours, oracle = (kind(model, grid).fit(X, y) for kind in (GridSearchCV, theirs.GridSearchCV))
    assert_allclose(ours.cv_results_["mean_test_score"], oracle.cv_results_["mean_test_score"])
    assert len(report.shared) == 30


def test_a_model_is_saved_and_does_not_go_stale(tmp_path):
    X, Y, _ = problem()
    model = KernelRidgeCV(kernel=kernels.Matern(), fit_intercept=True).fit(X, Y)
    new, before = X[:5].copy(), model.predict(X[:5])
    X[:] = 0
    io.save(model, tmp_path / "model.mercer")
    assert_allclose(io.load(tmp_path / "model.mercer").predict(new), before)
    model.X_fit_[:] += 1
    assert_allclose(model.predict(new + 1), before)
    model.dual_coef_ = model.dual_coef_[1:]
    with pytest.raises(ValueError, match="altered"):
        model.predict(new)
