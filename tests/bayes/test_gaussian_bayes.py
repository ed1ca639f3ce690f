import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.covariance import oas
from sklearn.datasets import load_digits, load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer.bayes import BayesRule, GaussianBayes
from mercer.bayes.decisions import NO_CLASS, decide

each_covariance = pytest.mark.parametrize("covariance", ["separate", "shared"])


def blobs(n, d, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3
    return rng.normal(size=(n, d)) @ (np.eye(d) + rng.normal(size=(d, d)) / d) + 0.3 * y[:, None], y


@parametrize_with_checks([GaussianBayes(), GaussianBayes("shared")])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@each_covariance
@pytest.mark.parametrize(("n", "d", "rho"), [(200, 4, 0), (200, 4, 0.3), (31, 12, 0.2), (13, 40, 0.5)])
def test_posteriors_match_dense_gaussians(covariance, n, d, rho):
    (X, y), new = blobs(n, d), blobs(300, d, seed=1)[0]
    own, counts = [np.cov(X[y == k].T) for k in range(3)], np.bincount(y)
    pooled = np.average(own, axis=0, weights=counts - 1)
    logs = []
    for k, S in enumerate(own if covariance == "separate" else [pooled] * 3):
        shrunk = (1 - rho) * S + rho * np.mean(S.diagonal() / pooled.diagonal()) * np.diag(pooled.diagonal())
        logs.append(stats.multivariate_normal(X[y == k].mean(axis=0), shrunk).logpdf(new) + np.log(counts[k]))
    model = GaussianBayes(covariance, shrinkage=rho).fit(X, y)
    np.testing.assert_allclose(model.predict_log_proba(new), special.log_softmax(logs, axis=0).T, atol=1e-9)
    rule = BayesRule(model.densities(), model.priors_)
    np.testing.assert_allclose(rule.predict_proba(new), model.predict_proba(new), atol=1e-9)


def test_automatic_shrinkage_is_oas():
    X, y = load_iris(return_X_y=True)
    model = GaussianBayes().fit(X, y)
    # Centring takes one of the 50 degrees of freedom, which scikit-learn does not count.
    assert model.covariances_[0].shrinkage == pytest.approx(oas(X[:50] / model.scale_)[1] * 51 / 50)


@each_covariance
@given(st.integers(0, 99), st.sampled_from([(90, 5), (12, 30)]))
def test_units_offsets_and_constant_columns_change_nothing(covariance, seed, shape):
    (X, y), new = blobs(*shape, seed), blobs(20, shape[1], seed + 1)[0]
    units = 10.0 ** np.random.default_rng(seed).integers(-30, 30, shape[1])
    model = GaussianBayes(covariance).fit(np.c_[(X + 1e6) * units, np.full(len(X), 0.1)], y)
    expected = GaussianBayes(covariance).fit(X, y).predict_proba(new)
    np.testing.assert_allclose(model.predict_proba(np.c_[(new + 1e6) * units, new[:, 0]]), expected, atol=1e-6)


@each_covariance
def test_nearly_dependent_columns_keep_their_digits(covariance):
    X, y = blobs(300, 3)
    mixed = np.c_[X[:, :2], X[:, 0] + 1e-6 * X[:, 2]]
    model = GaussianBayes(covariance, shrinkage=0)
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.fit(mixed, y).predict_proba(mixed), expected, atol=1e-7)
    repeated = np.c_[X, 3 * X[:, 0]]
    np.testing.assert_allclose(model.fit(repeated, y).predict_proba(repeated), expected, atol=1e-7)


@each_covariance
def test_degenerate_classes(covariance):
    model = GaussianBayes(covariance)
    assert list(model.fit([[0, 5], [9, 5]], ["a", "b"]).predict([[1, 0], [7, 0]])) == ["a", "b"]
    assert model.fit(np.ones((4, 2)), [0, 1, 1, 1]).predict_proba([[1, 2]])[0] == pytest.approx([0.25, 0.75])
    X, y = blobs(60, 3)
    assert model.fit(np.c_[X, y], y).score(np.c_[X, y], y) == 1
    assert model.fit(np.r_[X, [[9, 9, 9]]], np.r_[y, 3]).predict([[8, 9, 9]]) == 3


@pytest.mark.parametrize(("covariance", "accuracy"), [("separate", 0.9), ("shared", 0.88)])
def test_digits_with_singular_classes(covariance, accuracy):
    X, y = load_digits(return_X_y=True)
    assert GaussianBayes(covariance).fit(X[:900], y[:900]).score(X[900:], y[900:]) > accuracy


def test_priors_and_costs():
    X, y, points = [[-2], [0], [0], [2]], [0, 0, 1, 1], [[-1.1], [-0.9]]  # variance 2, so the log odds are x
    odds = np.e / (1 + np.e)
    assert list(GaussianBayes(priors=[1 - odds, odds]).fit(X, y).predict(points)) == [0, 1]
    assert list(GaussianBayes(costs=[[0, 1], [np.e, 0]]).fit(X, y).predict(points)) == [0, 1]
    with pytest.raises(ValueError, match="sum to 1"):
        GaussianBayes(priors=[1, 1]).fit(X, y)
    with pytest.raises(ValueError, match="overflow"):
        GaussianBayes().fit(X, y).predict([[1e200]])


@pytest.mark.parametrize("n_classes", [2, 5])
def test_many_rows_are_decided_like_few(n_classes):
    log_joint = np.random.default_rng(0).choice([-np.inf, -1, 0], (n_classes, 2000)).T
    expected = np.where(np.isinf(log_joint).all(axis=1), NO_CLASS, log_joint.argmax(axis=1))
    assert (decide(log_joint, None) == expected).all()


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray])
def test_a_large_batch_gets_the_densities_posteriors(form):
    y = np.arange(900) % 3
    X = np.random.default_rng(0).normal(size=(900, 101)) * (1 + y[:, None] / 10) + 1e3
    model = GaussianBayes().fit(X, y)
    logs = np.array([density.logpdf(X) for density in model.densities()]).T
    expected = logs - np.logaddexp.reduce(logs, axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_log_proba(form(X)), expected, atol=1e-9)
