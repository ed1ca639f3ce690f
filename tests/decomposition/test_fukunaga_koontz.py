import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits

from mercer.decomposition import FukunagaKoontz


@given(st.integers(2, 15), st.integers(2, 15), st.integers(1, 40), st.integers(0, 99))
def test_one_basis_diagonalises_both_classes(n1, n2, d, seed):
    X, y = np.random.default_rng(seed).normal(size=(n1 + n2, d)), np.repeat(["a", "b"], [n1, n2])
    model = FukunagaKoontz().fit(X + 1e4, y)
    scores = model.transform(X + 1e4)
    assert scores.shape[1] == min(d, n1 + n2 - 2)
    for label, expected in (("a", model.eigenvalues_), ("b", 1 - model.eigenvalues_)):
        own = scores[y == label] - scores[y == label].mean(axis=0)
        assert_allclose(own.T @ own, np.diag(expected), atol=1e-7)
    if d >= n1 + n2 - 2:
        assert_allclose(model.eigenvalues_, np.repeat([1, 0], [n1 - 1, n2 - 1]), atol=1e-8)


def test_a_redundant_feature_changes_no_eigenvalue():
    X, y = np.random.default_rng(0).normal(size=(3000, 4)), np.arange(3000) % 2
    X[y == 1] *= [1, 2, 3, 4]
    plain, redundant = FukunagaKoontz().fit(X, y), FukunagaKoontz().fit(np.c_[X, X.sum(axis=1)], y)
    assert_allclose(redundant.eigenvalues_, plain.eigenvalues_)
    assert_allclose(plain.eigenvalues_, 1 / (1 + np.square([1, 2, 3, 4])), rtol=0.1)


def test_distances_that_overflow_give_no_class():
    X = np.random.default_rng(0).normal(size=(40, 4))
    with pytest.raises(ValueError, match="overflow"):
        FukunagaKoontz().fit(X, np.arange(40) % 2).predict(X * 1e200)


def test_it_keeps_both_ends_and_classifies_by_the_gaussian_rule():
    y = np.arange(600) % 3 == 0
    X = np.random.default_rng(0).normal(size=(600, 5)) * np.where(y[:, None], [9, 1, 1, 1, 1], [1, 1, 1, 1, 9])
    ends = FukunagaKoontz(2).fit(X, y)
    assert list(abs(ends.components_).argmax(axis=1)) == [4, 0]
    assert ends.score(X, y) > 0.9
    logs = [
        scipy.stats.multivariate_normal(own.mean(axis=0), np.cov(own.T, ddof=0)).logpdf(X) + np.log(len(own))
        for own in (X[~y], X[y])
    ]
    assert_allclose(FukunagaKoontz(shrinkage=1e-14).fit(X, y).decision_function(X), logs[1] - logs[0])


@pytest.mark.parametrize("count", [None, 6])
def test_wide_data_generalise(count):
    digits = load_digits()
    pair = np.isin(digits.target, [3, 8])
    images, y = digits.images[pair], digits.target[pair]
    model = FukunagaKoontz(count).fit(images[::12], y[::12])
    assert model.components_.shape[1:] == (8, 8)
    assert model.score(images, y) > 0.9
    y = np.arange(400) % 2
    X = np.random.default_rng(0).normal(size=(400, 500)) + 0.5 * y[:, None]
    assert FukunagaKoontz(count).fit(X[:40], y[:40]).score(X[40:], y[40:]) > 0.95
