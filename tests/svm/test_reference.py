"""Published and reference answers."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, load_svmlight_file
from sklearn.model_selection import KFold

from mercer.kernels import Cauchy, FeatureMap
from mercer.model_selection import GridSearchCV
from mercer.svm import SVC, NotSeparableError, certify, margins

IRIS, SPECIES = load_iris(return_X_y=True)


@pytest.mark.parametrize("tol", [1e-3, 1e-8])
def test_the_diabetes_experiment(data, reference, tol):
    content = scipy.io.loadmat(data / "classic" / "diabetes_scaled.mat")
    X, y = content["X"], content["y"].ravel()
    grid = {"kernel__sigma": 2.0 ** np.arange(6), "C": 2.0 ** np.arange(6, 12)}
    search = GridSearchCV(SVC(kernel=Cauchy(), tol=tol), grid, cv=KFold(5)).fit(X[:500], y[:500])
    assert search.best_params_ == {"kernel__sigma": 16, "C": 256}
    assert 1 - search.best_score_ == pytest.approx(0.236)
    assert np.sum(search.predict(X[500:]) != y[500:]) == 52
    if tol == 1e-8:
        exact, model = reference["diabetes_cauchy_svm"]["exact_float64"], search.best_estimator_
        assert_array_equal(
            np.rint(500 * (1 - search.cv_results_["mean_test_score"])).reshape(6, 6).T, exact["cv_mistakes"]
        )
        assert len(model.support_) == exact["final"]["n_sv"]
        assert_allclose(model.decision_function(X[500:505]), exact["final"]["first_test_decisions"], atol=1e-6)
        assert certify(model, X[:500], y[:500]).dual_objective == pytest.approx(exact["final"]["dual_objective"])


def test_heart_scale(data, reference):
    X, y = load_svmlight_file(data / "bench" / "heart_scale")
    model, expected = SVC(gamma=1 / 13, tol=1e-6).fit(X, y), reference["benchmarks"]["heart_scale"]
    assert (len(model.support_), np.sum(model.predict(X) != y)) == (
        expected["n_sv"],
        expected["train_mistakes"],
    )
    assert model.intercept_[0] == pytest.approx(expected["b"], abs=1e-5)
    assert certify(model, X, y).dual_objective == pytest.approx(expected["dual_objective"])


def test_usps(data, reference):
    with h5py.File(data / "bench" / "usps.h5") as file:
        X, y, X_test, y_test = (file[f"{part}/{name}"][:] for part in ("train", "test") for name in ("data", "target"))
    model, expected = SVC(gamma=1 / 32, C=10).fit(X, y), reference["benchmarks"]["usps"]
    assert np.sum(model.predict(X_test) != y_test) == expected["test_mistakes_of_2007"]
    assert len(model.support_) == pytest.approx(expected["n_sv"], abs=5)
    assert certify(model, X, y).kkt_violation <= 2e-3


def test_linear_svm_on_zeros_and_ones(data, reference):
    content = scipy.io.loadmat(data / "classic" / "mnist_01.mat")
    model = SVC(kernel="linear", tol=1e-6).fit(content["train_data_01"].T, content["train_labels_01"].ravel())
    expected = reference["mnist01"]["linear_svm"]
    assert_array_equal(model.n_support_, expected["n_sv"])
    assert_allclose([np.linalg.norm(model.coef_), model.intercept_[0]], [expected["w_norm"], expected["b"]], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("linear", {"kernel": "linear"}),
        ("rbf", {"gamma": 0.5}),
        ("poly2", {"kernel": "poly", "degree": 2, "gamma": 1, "coef0": 1}),
    ],
)
def test_iris(data, reference, name, params):
    table = pd.read_csv(data / "classic" / "iris_uci.csv", header=None)
    X, y, expected = table.iloc[:, :4].to_numpy(), table[4], reference["iris"]["three_class"][name]
    model = SVC(tol=1e-8, **params).fit(X[::2], y[::2])
    assert_array_equal(model.n_support_, expected["n_sv"])
    assert np.sum(model.predict(X[1::2]) != y[1::2]) == expected["test_mistakes_of_75"]


@pytest.mark.parametrize("extra", [{}, {-3: 1, 0: -1, 4: 1}])
def test_the_parabola(extra):
    points = {-2: 1, -1: -1, 1: -1, 2: 1} | extra
    X, y, line = np.array([list(points)]).T, list(points.values()), np.linspace(-3, 3, 13)[:, None]
    model = SVC(kernel=FeatureMap(lambda x: np.hstack([x, x**2])), C=np.inf, tol=1e-9).fit(X, y)
    assert_allclose(model.decision_function(line), (2 * line[:, 0] ** 2 - 5) / 3, atol=1e-7)
    assert certify(model, X, y).dual_objective == pytest.approx(2 / 9)


def test_the_hard_margin_on_iris():
    model = SVC(kernel="linear", C=np.inf, tol=1e-9).fit(IRIS[:100, 2:], SPECIES[:100])
    assert_allclose([*model.coef_[0], *model.intercept_], [22 / 17, 14 / 17, -3.788235], atol=1e-6)
    assert np.abs(model.dual_coef_).sum() == pytest.approx(np.square(model.coef_).sum())
    with pytest.raises(NotSeparableError, match="not separable") as caught:
        SVC(kernel="linear", C=np.inf).fit(IRIS[50:], SPECIES[50:])
    rows, weights = caught.value.rows, caught.value.weights
    assert_allclose(weights @ IRIS[50:][rows], 0, atol=1e-5)
    assert_allclose(np.bincount(SPECIES[50:][rows], weights), [0, 1, -1])


def test_the_role_of_the_cost(reference):
    X, y = IRIS[50:, 2:], SPECIES[50:]
    for expected in reference["cost_sweep"]["results"]:
        model = SVC(kernel="linear", C=expected["C"], tol=1e-8).fit(X, y)
        found = margins(model, X, y)
        assert_allclose(model.coef_[0], expected["w"], atol=1e-4)
        assert_allclose(
            [found.width / 2, found.primal_objective],
            [expected["margin_half_width"], expected["objective"]],
            1e-5,
        )
        assert np.sum(found.position == "inside") == expected["n_positive_slack"]
