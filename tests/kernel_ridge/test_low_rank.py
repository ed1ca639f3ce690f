import tracemalloc

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import sklearn.model_selection
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, RepeatedKFold
from sklearn.utils.estimator_checks import check_estimator

from mercer import io
from mercer.kernel_ridge import KernelRidge, KernelRidgeClassifier, KernelRidgeCV
from mercer.kernel_ridge.low_rank import LowRank, Route
from mercer.kernels import RBF, Function, Linear, Matern, Polynomial
from mercer.model_selection import GridSearchCV, sharing

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.normal(size=(3000, 3)), RANDOM.normal(size=(50, 3))
Y = np.column_stack([np.sin(X[:, 0] * X[:, 1]), 100 + np.tanh(X[:, 2])]) + RANDOM.normal(0, 0.2, (len(X), 2))
LABELS = np.array(["ant", "bee", "wasp"])[np.digitize(Y[:, 0], [-0.4, 0.7])]
WEIGHTS = RANDOM.integers(0, 4, len(X)) / 2
ROUGH = Matern(2.0, nu=0.5)
KERNELS = [ROUGH, RBF(0.5), RBF(0.05), Linear(), Polynomial(), ROUGH + 2 * RBF(1.0).on([0])]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("mercer._parts.opening._MOST_ROWS", 1100)
    monkeypatch.setattr("mercer.kernel_ridge.passes._RUN", 320)


@pytest.fixture(params=["one pass", "iteration"])
def route(request, monkeypatch):
    """At this size the model would always choose the one pass."""
    if request.param == "iteration":
        monkeypatch.setattr(LowRank, "_route", lambda self, *_: Route(1.0, 8 * self.width))
        monkeypatch.setattr(LowRank, "_step_time", lambda *_: 10.0)
        monkeypatch.setattr(LowRank, "_from_sums", None)


def test_an_iteration_that_runs_out_of_steps_gives_way_to_the_one_pass(monkeypatch):
    model, tries = KernelRidge(kernel=ROUGH, n_centres=60, random_state=0), []
    expected = clone(model).fit(X, Y).predict(NEW)
    monkeypatch.setattr(LowRank, "_route", lambda self, *_: Route(1.0, 8 * self.width))
    monkeypatch.setattr("mercer.kernel_ridge.low_rank.solve_lines", lambda *asked: tries.append(asked))
    assert_allclose(model.fit(X, Y).predict(NEW), expected)
    assert len(tries) == 1


def oracle(kernel, centres, rows, y, weights, alpha, fit_intercept, new):
    """Least squares by the SVD, on the features K V Λ^-½ with √α I stacked below them."""
    values, vectors = np.linalg.eigh(kernel(centres))
    axes = vectors[:, values > 2e-15 * values[-1]] / np.sqrt(values[values > 2e-15 * values[-1]])
    known, new = (np.c_[kernel(some, centres) @ axes, np.full(len(some), fit_intercept)] for some in (rows, new))
    root, penalty = np.sqrt(weights)[:, None], np.sqrt(alpha) * np.eye(axes.shape[1], axes.shape[1] + 1)
    right = np.r_[root * y.reshape(len(y), -1), np.zeros((len(penalty), y[0].size))]
    return (new @ scipy.linalg.lstsq(np.r_[root * known, penalty], right)[0]).reshape(-1, *y.shape[1:])


@given(st.sampled_from([*KERNELS, RBF(0.001)]), st.sampled_from([1e-3, 1.0]), st.booleans(), st.booleans())
def test_with_all_rows_as_centres_it_is_the_exact_model(kernel, alpha, fit_intercept, weighted):
    exact, data = KernelRidge(alpha, kernel=kernel, fit_intercept=fit_intercept), (X[:150], Y[:150])
    weights = WEIGHTS[:150] if weighted else None
    low_rank = clone(exact).set_params(n_centres=1000).fit(*data, weights)
    assert_allclose(low_rank.predict(NEW), exact.fit(*data, weights).predict(NEW), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize(("alpha", "fit_intercept"), [(1e-4, True), (1.0, True), (0.1, False)])
def test_the_fit_is_within_tol_of_the_minimum(route, kernel, alpha, fit_intercept):
    model = KernelRidge(alpha, kernel=kernel, fit_intercept=fit_intercept, n_centres=60, random_state=0)
    model.fit(X, Y, WEIGHTS)
    best = oracle(kernel, model.X_fit_, X, Y, WEIGHTS, alpha, fit_intercept, X)
    objective = WEIGHTS @ (best - Y) ** 2 + alpha * np.vecdot(
        model.dual_coef_.T, model.dual_coef_.T @ kernel(model.X_fit_)
    )
    assert (WEIGHTS @ (model.predict(X) - best) ** 2 < (2 * model.tol) ** 2 * objective).all()
    assert model.X_fit_.shape == (60, 3) and model.dual_coef_.shape == (60, 2) and model.intercept_.shape == (2,)
    assert {tuple(row) for row in model.X_fit_} < {tuple(row) for row in X[WEIGHTS > 0]}


def test_each_target_may_have_its_own_penalty(route):
    model = KernelRidge([30.0, 0.01], kernel=ROUGH, fit_intercept=True, n_centres=40, tol=1e-8).fit(X, Y)
    for target, alpha in enumerate(model.alpha):
        expected = oracle(ROUGH, model.X_fit_, X, Y[:, target], np.ones(len(X)), alpha, True, NEW)
        assert_allclose(model.predict(NEW)[:, target], expected, atol=1e-6)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"bee": 0.0, "wasp": 3.0}])
def test_the_classifier_fits_signs_with_class_weights(route, class_weight):
    model = KernelRidgeClassifier(kernel=ROUGH, class_weight=class_weight, n_centres=40, tol=1e-8)
    signs = np.where(LABELS[:, None] == model.fit(X, LABELS, WEIGHTS).classes_, 1.0, -1.0)
    factors = [1, 1, 1] if class_weight is None else [1, 0, 3]
    factors = WEIGHTS.sum() / 3 / (WEIGHTS @ (signs > 0)) if class_weight == "balanced" else factors
    expected = oracle(ROUGH, model.X_fit_, X, signs, WEIGHTS * ((signs > 0) @ factors), 1.0, True, NEW)
    assert_allclose(model.decision_function(NEW), expected, atol=1e-6)
    assert_array_equal(model.predict(NEW), model.classes_[expected.argmax(axis=1)])


def test_sparse_rows_small_types_and_functions_give_the_dense_answers(route):
    counts = RANDOM.poisson(0.1, (1500, 40)).astype(np.uint8)
    model, y = (
        KernelRidge(kernel=RBF(0.1), n_centres=600, tol=1e-8, random_state=0),
        np.sin(counts[:, :9].sum(axis=1) * 1.0),
    )
    expected = model.fit(counts.astype(float), y).predict(counts[:50])
    for rows in counts, sp.csr_array(counts), sp.coo_matrix(counts * 1.0):
        assert_allclose(model.fit(rows, y).predict(counts[:50]), expected, atol=1e-6)
    model.set_params(kernel=Function(RBF(0.1)), n_centres=30)
    assert_allclose(model.fit(X, Y).predict(NEW), model.set_params(kernel=RBF(0.1)).fit(X, Y).predict(NEW), atol=1e-5)


@pytest.mark.parametrize("rows", [np.zeros((40, 2)), np.ones((40, 2)), np.eye(2)[np.arange(40) % 2]])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_repeated_rows_get_their_mean(rows, kernel, alpha):
    y = np.arange(40.0) % 4
    model = KernelRidge(alpha, kernel=kernel, fit_intercept=True, n_centres=20, random_state=0).fit(rows, y)
    assert_allclose(model.predict(rows[:2]), [y[(rows == row).all(axis=1)].mean() for row in rows[:2]], atol=1e-6)


def test_iteration_that_stalls_gives_way_to_the_one_pass(monkeypatch):
    model = KernelRidge(1e-3, kernel=RBF(3.0), n_centres=80, random_state=0)
    expected = model.fit(X, Y).dual_coef_
    monkeypatch.setattr(LowRank, "_route", lambda *_: Route(1.0, 20))
    assert_array_equal(model.fit(X, Y).dual_coef_, expected)


@pytest.mark.parametrize("cv", [KFold(3), RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)], ids=repr)
def test_cross_validation_equals_refits_on_the_same_centres(route, cv):
    alphas, y = [1e-3, 3.0, 100.0], Y[:, 0]
    model = KernelRidgeCV(alphas, kernel=ROUGH, fit_intercept=True, cv=cv, n_centres=40, tol=1e-8).fit(X, y, WEIGHTS)

    def refit(alpha, train, new):
        return oracle(ROUGH, model.X_fit_, X[train], y[train], WEIGHTS[train], alpha, True, new)

    scores = [
        np.mean([r2_score(y[b], refit(alpha, a, X[b]), sample_weight=WEIGHTS[b]) for a, b in cv.split(X)])
        for alpha in alphas
    ]
    assert (model.alpha_, model.best_score_) == (alphas[np.argmax(scores)], pytest.approx(max(scores), abs=1e-7))
    assert_allclose(model.predict(NEW), refit(model.alpha_, slice(None), NEW), atol=1e-6)


def test_every_penalty_and_fold_and_the_final_fit_come_from_one_pass(monkeypatch):
    passes, sums = [], LowRank._sums
    monkeypatch.setattr(LowRank, "_sums", lambda *given, **named: passes.append(1) or sums(*given, **named))
    KernelRidgeCV(kernel=ROUGH, cv=5, n_centres=40).fit(X, Y)
    assert len(passes) == 1
    with sharing() as report:
        search = GridSearchCV(KernelRidgeClassifier(kernel=ROUGH, n_centres=200), {"alpha": [0.1, 1e5]}, refit=False)
        scores = search.fit(X, LABELS).cv_results_["mean_test_score"]
    assert len(passes) == 2 and not report.refitted and scores[0] > 0.8 > scores[1]


@pytest.mark.parametrize("kernel", [ROUGH, RBF(0.02)], ids=repr)
def test_leave_one_out_equals_refits_on_the_same_centres(kernel):
    alphas, rows, y, weights = [1e-4, 1.0, 50.0], X[:60], Y[:60], WEIGHTS[:60]
    model = KernelRidgeCV(alphas, kernel=kernel, fit_intercept=True, scoring="r2", store_cv_results=True, n_centres=20)
    model.fit(rows, y, weights)
    for row, at in np.ndindex(12, 3):
        others = weights * (np.arange(60) != row)
        expected = oracle(kernel, model.X_fit_, rows, y, others, alphas[at], True, rows[[row]])
        assert_allclose(model.cv_results_[row, :, at], expected[0], atol=1e-6)


@pytest.mark.parametrize("kind", [KernelRidge, KernelRidgeClassifier])
def test_a_seeded_search_equals_scikit_learns_refits(kind):
    model, y = kind(kernel="rbf", n_centres=30, random_state=0), Y if kind is KernelRidge else LABELS
    grid = {"alpha": [0.01, 10.0], "gamma": [0.1, 1.0]}
    with sharing() as report:
        ours = GridSearchCV(model, grid, cv=3).fit(X, y).cv_results_["mean_test_score"]
    theirs = sklearn.model_selection.GridSearchCV(model, grid, cv=3).fit(X, y).cv_results_["mean_test_score"]
    assert not report.refitted
    assert_allclose(ours, theirs, rtol=1e-6)


def test_progress_rises_to_its_total(route):
    heard = []
    KernelRidge(kernel=ROUGH, n_centres=40, progress=lambda *work: heard.append(work)).fit(X, Y)
    done, total = np.array(heard).T
    assert done[0] == 0 and (np.diff(done) > 0).all() and (done[:-1] < total[:-1]).all() and done[-1] == total[-1]


def test_the_kernel_values_are_never_all_held():
    rows, model = RANDOM.normal(size=(60_000, 3)), KernelRidge(kernel=ROUGH, n_centres=200)
    model.fit(rows, rows[:, 0])  # compiles
    tracemalloc.start()
    model.fit(rows, rows[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 60_000 * 200 / 10


def test_a_model_is_saved_without_its_connections(tmp_path):
    model = KernelRidgeClassifier(kernel=ROUGH, n_centres=30, progress=lambda *_: None).fit(X, LABELS)
    io.save(model, tmp_path / "model.mercer")
    assert_array_equal(io.load(tmp_path / "model.mercer").decision_function(NEW), model.decision_function(NEW))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"kernel": "precomputed", "n_centres": 5}, "cannot be precomputed"),
        ({"kernel": "sigmoid", "n_centres": 50}, "positive semidefinite"),
        ({"client": object()}, "needs n_centres"),
        ({"n_centres": 0}, "'n_centres' parameter"),
    ],
)
def test_refusals_name_their_cause(parameters, message):
    with pytest.raises(ValueError, match=message):
        KernelRidge(**parameters).fit(X, Y)


@pytest.mark.parametrize("kind", [KernelRidge, KernelRidgeClassifier, KernelRidgeCV])
def test_scikit_learns_checks(kind):
    check_estimator(kind(n_centres=60), on_skip=None)
