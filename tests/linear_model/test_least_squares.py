from fractions import Fraction

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import sklearn.linear_model
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sklearn.utils.estimator_checks import check_estimator

from mercer.linear_model import (
    TSVD,
    Landweber,
    LandweberClassifier,
    Ridge,
    RidgeClassifier,
    RidgeCV,
    TSVDClassifier,
    landweber,
)

sides, seeds = st.integers(2, 25), st.integers(0, 999)


def problem(n, d, seed=0, targets=()):
    random = np.random.default_rng(seed)
    return random.normal(size=(n, d)) + 1, random.normal(size=(n, *targets)) + 2, random.random(n) + 0.1


def exact_ridge(X, y, alpha):
    """The normal equations, solved in fractions."""
    X, y = (np.vectorize(Fraction, otypes=[object])(array) for array in (X, y))
    system = np.c_[X.T @ X + Fraction(alpha) * np.eye(X.shape[1], dtype=int), X.T @ y]
    for i in range(len(system)):
        pivot = system[i] / system[i, i]
        system -= np.outer(system[:, i], pivot)
        system[i] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize(
    "kind", [Ridge, RidgeClassifier, RidgeCV, TSVD, TSVDClassifier, Landweber, LandweberClassifier]
)
def test_scikit_learn_contract(kind):
    check_estimator(kind(), on_skip=None)


@given(sides, sides, seeds, st.sampled_from([(), (1,), (3,)]), st.booleans(), st.booleans())
def test_ridge_agrees_with_scikit_learn(n, d, seed, targets, fit_intercept, per_target):
    X, y, weights = problem(n, d, seed, targets)
    alpha = np.arange(1.0, 1 + y[0].size) if per_target else 0.3
    ours = Ridge(alpha, fit_intercept=fit_intercept).fit(X, y, weights)
    theirs = sklearn.linear_model.Ridge(alpha, fit_intercept=fit_intercept, solver="svd").fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-10, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-10, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10, strict=True)


@pytest.mark.parametrize("labels", [np.arange(40) % 3 == 0, np.array(list("abcca") * 8), np.eye(40, 3, dtype=int)])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_classifier_agrees_with_scikit_learn(labels, class_weight):
    X = problem(40, 6)[0]
    ours = RidgeClassifier(class_weight=class_weight).fit(X, labels)
    theirs = sklearn.linear_model.RidgeClassifier(class_weight=class_weight).fit(X, labels)
    assert_allclose(ours.coef_, theirs.coef_, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_balanced_weights_equal_repetition():
    X, labels, counts = problem(12, 3)[0], np.arange(12) % 3, np.arange(12) % 5
    model = RidgeClassifier(class_weight="balanced")
    assert_allclose(model.fit(X, labels, counts).coef_, model.fit(X.repeat(counts, 0), labels.repeat(counts)).coef_)


def test_positive_coefficients():
    X, y, weights = problem(30, 8)
    expected = sklearn.linear_model.Ridge(positive=True, tol=1e-12).fit(X, y, weights).coef_
    assert_allclose(Ridge(positive=True).fit(X, y, weights).coef_, expected, atol=1e-5)


@given(sides, sides, st.integers(1, 25), seeds)
def test_minimum_norm_at_any_rank(n, d, rank, seed):
    X, y, _ = problem(n, rank, seed)
    X = X @ problem(rank, d, seed + 1)[0]
    for model in (TSVD(), TSVD(rank), Ridge(0), Landweber(10**18)):
        found = model.set_params(fit_intercept=False).fit(X, y).coef_
        assert_allclose(found, np.linalg.pinv(X, 1e-12) @ y, rtol=1e-7, atol=1e-9)


@given(sides, sides, st.integers(1, 30), st.floats(0.01, 1.99), seeds)
def test_filter_factors(n, d, count, step, seed):
    X, y, _ = problem(n, d, seed)
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    step /= s[0] ** 2
    terms = Vt.T * (y @ U / s)
    assert_allclose(TSVD(count, fit_intercept=False).fit(X, y).coef_, terms[:, :count].sum(axis=1), atol=1e-8)
    expected = terms @ (1 - (1 - step * s**2) ** count)
    assert_allclose(Landweber(count, step=step, fit_intercept=False).fit(X, y).coef_, expected, atol=1e-10)
    assert_allclose(landweber(X, y, count, step), expected, atol=1e-10)


def test_redundant_features():
    X, y, _ = problem(40, 9)
    B = problem(9, 3)[0]
    longer = np.c_[X, X @ B]
    assert_allclose(TSVD().fit(longer, y).predict(longer), TSVD().fit(X, y).predict(X))
    w = np.linalg.solve(X.T @ X + 2 * np.linalg.inv(np.eye(9) + B @ B.T), X.T @ y)
    assert_allclose(Ridge(2, fit_intercept=False).fit(longer, y).predict(longer), X @ w)
    assert not np.allclose(TSVD(5).fit(longer, y).predict(longer), TSVD(5).fit(X, y).predict(X))


@pytest.mark.parametrize("shape", [(14, 6), (6, 14)])
@pytest.mark.parametrize("decades", [3, 5, 8, 10])
def test_ill_conditioned_fits_lose_only_the_condition_number(shape, decades):
    U, _, Vt = np.linalg.svd(problem(*shape)[0], full_matrices=False)
    X, alpha = U * np.logspace(0, -decades, 6) @ Vt, 10.0 ** (-2 * decades)
    y = X @ np.ones(shape[1])
    for model in (Ridge(alpha), RidgeCV([alpha]), RidgeCV([alpha] * 6, cv=2)):
        found = model.set_params(fit_intercept=False).fit(X, y).coef_
        assert_allclose(found, exact_ridge(X, y, alpha), atol=1e-8 + 1e-15 * 10**decades)


def test_nearly_equal_columns():
    u, v = np.array([[1.0, 2, -1, 3, -2, 1], [1, -1, 2, 0, 1, -2]])
    X = np.c_[u, u + 2.0**-27 * v]
    y, alpha = X @ [3, -1], 2.0**-70
    assert_allclose(RidgeCV([alpha], fit_intercept=False).fit(X, y).coef_, exact_ridge(X, y, alpha), rtol=1e-6)


def test_features_in_wildly_different_units():
    X, y, _ = problem(30, 3)
    X *= [1e16, 1, 1e-3]
    for model in (Ridge(1e-6), RidgeCV([1e-6] * 6, cv=3)):
        assert_allclose(model.set_params(fit_intercept=False).fit(X, y).coef_, exact_ridge(X, y, 1e-6))


@pytest.mark.parametrize("shape", [(30, 4), (8, 30)])
@pytest.mark.parametrize(("offset", "dtype"), [(1e4, np.float32), (1e9, np.float64), (200, np.uint8)])
@pytest.mark.parametrize("model", [Ridge(), TSVD(), RidgeCV(), RidgeCV(cv=3), Landweber()], ids=repr)
def test_offsets_cost_nothing(shape, offset, dtype, model):
    X, y, _ = problem(*shape)
    X = np.round(4 * X)
    assert_allclose(model.fit((X + offset).astype(dtype), y + 1e6).coef_, model.fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("shape", [(300, 80), (80, 300), (4000, 1500), (1500, 4000)])
@pytest.mark.parametrize("model", [Ridge(0.5), TSVD(3), Landweber(20, step=0.01)], ids=repr)
def test_sparse_equals_dense(shape, model, monkeypatch):
    if max(shape) > 300:  # the iterative routes, on a size that is quick to check
        monkeypatch.setattr("mercer.linear_model.problem._ITERATE_FROM", 300)
        shape = shape[0] // 3, shape[1] // 3
    X = sp.random_array(shape, density=0.01, rng=0, format="coo")
    _, y, weights = problem(shape[0], 1, targets=(2,))
    assert_allclose(model.fit(X, y, weights).predict(X), model.fit(X.toarray(), y, weights).predict(X), atol=1e-8)


@pytest.mark.parametrize("kind", [Landweber, LandweberClassifier])
def test_landweber_on_an_operator(kind):
    X, y, weights = problem(60, 30)
    operator = LinearOperator(X.shape, lambda w: X @ w, lambda r: X.T @ r, dtype=float)
    fits = [kind(15).fit(A, np.round(y), weights) for A in (operator, X)]
    assert_allclose(fits[0].coef_, fits[1].coef_, atol=1e-6)
    assert_allclose(fits[0].predict(operator), fits[1].predict(X), atol=1e-5)


def test_landweber_keeps_the_null_part_of_its_start():
    X, y, _ = problem(4, 9)
    start, inverse = np.arange(9), np.linalg.pinv(X)
    assert_allclose(landweber(X, y, 3000, start=start), inverse @ y + start - inverse @ X @ start)


@pytest.mark.parametrize("convert", [np.asarray, aslinearoperator])
def test_a_diverging_step_is_refused(convert):
    X, y, _ = problem(60, 30)
    with pytest.raises(ValueError, match="diverge"):
        Landweber(step=2 / np.linalg.norm(X, 2) ** 2, fit_intercept=False).fit(convert(X), y)


def test_a_wrong_transpose_is_caught():
    X, y, _ = problem(6, 3)
    with pytest.raises(ValueError, match="transpose"):
        landweber(LinearOperator(X.shape, lambda w: X @ w, lambda r: -X.T @ r), y, 50, 0.01)


@pytest.mark.parametrize("model", [Ridge(0), TSVD(2), Landweber(), RidgeCV(), RidgeCV(cv=2)], ids=repr)
@pytest.mark.parametrize("width", [2, 9])
def test_constant_features_predict_the_mean(model, width):
    assert_allclose(model.fit(np.full((4, width), 0.1), [1, 2, 3, 6]).predict(np.ones((1, width))), [3])


def test_expressions_by_least_squares(data, reference):
    faces = scipy.io.loadmat(data / "classic/face_emotion_data.mat")
    model = TSVDClassifier(fit_intercept=False).fit(faces["X"], faces["y"].ravel())
    assert_allclose(model.coef_, reference["face_emotion"]["least_squares_w_all_data"])


def test_an_empty_fold_and_coefficients_of_another_length_are_named():
    X, rows = np.random.default_rng(0).normal(size=(20, 4)), np.arange(20)
    with pytest.raises(ValueError, match="no rows to test on"):
        RidgeCV(cv=[(rows, rows[:0])]).fit(X, X[:, 0])
    model = Ridge().fit(X, X[:, 0])
    model.coef_ = np.ones(8)
    with pytest.raises(ValueError, match="shape of coef_"):
        model.predict(X)
