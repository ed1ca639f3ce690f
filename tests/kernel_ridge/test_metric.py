"""The learned metric: its slopes against differences of an independent likelihood, and planted answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer import io
from mercer.kernel_ridge import LearnedMetricClassifier, LearnedMetricRegressor
from mercer.kernel_ridge.metric_learning import _piece_slopes
from mercer.kernel_ridge.metric_likelihood import SHAPES, loss_slopes
from mercer.kernel_ridge.metric_map import starting_metric
from mercer.kernels import Matern
from mercer.svm import SVC

KERNELS = {
    "exponential": lambda Z: np.exp(-cdist(Z, Z)),
    "laplacian": lambda Z: np.exp(-cdist(Z, Z, "cityblock")),
    "cauchy": lambda Z: 1 / (1 + cdist(Z, Z) ** 2),
    "rbf": lambda Z: np.exp(-(cdist(Z, Z) ** 2)),
}


def two_of_fifty(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 50))
    return X, np.sin(2 * X[:, 7]) + X[:, 31] ** 2 / 2 + 0.1 * rng.normal(size=n_rows)


@parametrize_with_checks([LearnedMetricRegressor("full", n_steps=4), LearnedMetricClassifier("warped", n_steps=4)])
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", SHAPES)
def test_the_slopes_are_those_of_the_likelihood(name, weighted):
    rng = np.random.default_rng(1)
    Z, y = rng.normal(size=(25, 3)) / 2, rng.normal(size=25)
    weights = rng.uniform(0.2, 1, 25) if weighted else None

    def loss(values):
        alpha = np.exp(values[-1])
        G = KERNELS[name](values[:-1].reshape(Z.shape)) + 1 + alpha * np.diag(1 / weights if weighted else np.ones(25))
        variance = 1 / alpha if weighted else y @ np.linalg.solve(G, y) / 25
        return (y @ np.linalg.solve(variance * G, y) + np.linalg.slogdet(variance * G)[1]) / 2

    found = loss_slopes(SHAPES[name], Z, y[:, None], 0.3, weights)
    expected = approx_fprime(np.r_[Z.ravel(), np.log(0.3)], loss, 1e-7)
    assert_allclose(np.r_[found.rows.ravel(), found.log_alpha], expected, atol=2e-3)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32])
def test_a_warp_is_numpys_interpolation(form):
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(size=200), rng.integers(2, size=200), rng.poisson(2, 200)]
    metric = starting_metric(X, "rank", True, 2, 1.0).extended()
    new = form(np.r_[X, 30 * rng.normal(size=(50, 3)), [[np.nan, 0, np.inf]]])
    expected = new * metric.scales
    for column, knots, heights in zip([0, 2], metric.knots, metric.heights, strict=True):
        expected[:, column] = np.interp(new[:, column], knots, heights)
    assert_allclose(metric.map(new), expected, atol=1e-14)


def test_the_slopes_along_a_warp_follow_from_those_of_the_rows():
    rng = np.random.default_rng(2)
    X = np.c_[rng.lognormal(size=60), rng.integers(0, 2, 60), rng.integers(0, 4, 60)]
    metric, slopes = starting_metric(X, "rank", True, 1, 1.0), rng.normal(size=X.shape)

    def total(logs):
        rises = np.diff(metric.heights) * np.exp(logs.reshape(2, -1))
        return np.vdot(slopes, metric._replace(heights=np.c_[[0, 0], rises.cumsum(axis=1)]).map(X))

    assert_allclose(_piece_slopes(metric, X, slopes).ravel(), approx_fprime(np.zeros(64), total, 1e-7), atol=1e-6)


@pytest.mark.parametrize("metric", ["diagonal", "full", "warped"])
def test_two_columns_of_fifty_lead(metric):
    (X, y), (new, truth) = two_of_fifty(500), two_of_fifty(500, 1)
    model = LearnedMetricRegressor(metric).fit(X, y)
    assert set(np.argsort(-model.feature_importances_)[:2]) == {7, 31}
    assert model.score(new, truth) > 0.9 > 0.4 > LearnedMetricRegressor("single").fit(X, y).score(new, truth)


def test_a_full_metric_finds_a_direction_that_no_column_has():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 10))
    y = np.sin(0.6 * X.sum(axis=1))
    scores = [
        LearnedMetricRegressor(form).fit(X[:500], y[:500]).score(X[500:], y[500:]) for form in ("full", "diagonal")
    ]
    assert scores[0] > 0.95 > 0.7 > scores[1]


def test_an_svm_gains_from_the_metric():
    (X, y), (new, truth) = two_of_fifty(500), two_of_fifty(500, 1)
    svm = SVC(C=10, kernel=Matern(1.0, nu=0.5))
    learned = make_pipeline(LearnedMetricClassifier(), svm).fit(X, y > 0.5).score(new, truth > 0.5)
    assert learned > 0.88 > 0.75 > SVC(C=10).fit(X, y > 0.5).score(new, truth > 0.5)


def test_two_classes_minimise_the_probit_loss():
    X, y = two_of_fifty(80)
    model = LearnedMetricClassifier(n_steps=8).fit(X := X[:, [7, 31, 0]], y > 0.5)
    root, signs = np.linalg.cholesky(KERNELS["exponential"](model.transform(X))), np.where(y > 0.5, 1, -1)
    best = minimize(
        lambda v: model.alpha_ / 2 * v[1:] @ v[1:] - norm.logcdf(signs * (v[0] + root @ v[1:])).sum(), np.zeros(81)
    )
    assert_allclose(model.decision_function(X), best.x[0] + root @ best.x[1:], atol=5e-3)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([1e-9, 1e9]), st.sampled_from(["standard", "rank"]))
def test_units_change_nothing(seed, unit, scaling):
    X, y = two_of_fifty(60, seed)
    X, model = np.abs(X[:, 5:9]), LearnedMetricRegressor("warped", scaling=scaling, n_steps=5)
    plain = model.fit(X, y).predict(X + 0.1)
    assert_allclose(model.fit(X * unit, y / unit).predict((X + 0.1) * unit) * unit, plain, atol=1e-3)


@pytest.mark.parametrize("route", [{"n_centres": 300}, {"cell_size": 400}])
def test_many_rows_are_fitted_by_low_rank_or_in_cells(route, tmp_path):
    (X, y), (new, truth) = two_of_fifty(4000), two_of_fifty(500, 1)
    model = LearnedMetricClassifier(batch_size=400, **route).fit(X, y > 0.5)
    io.save(model, tmp_path / "model.mercer")
    assert io.load(tmp_path / "model.mercer").score(new, truth > 0.5) > 0.92


def test_a_table_keeps_its_names_and_other_classes_are_refused():
    X, y = two_of_fifty(60)
    table = pd.DataFrame(X[:, :3], columns=list("abc"))
    model = LearnedMetricClassifier(n_steps=3).set_output(transform="pandas").fit(table, y > 0.5)
    assert list(model.transform(table)) == list("abc") and model.predict(table).dtype == bool
    with pytest.raises(ValueError, match="other classes"):
        model.solve(table, np.arange(60) % 3)
    assert model.classes_.tolist() == [False, True]
