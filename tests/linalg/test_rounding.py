"""Offsets, huge rows, units and storage neither create a direction nor lose one, at sizes that take the fast routes."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from mercer.decomposition import PCA, FukunagaKoontz, KernelPCA
from mercer.linalg import factorising
from mercer.linear_model import TSVD, Landweber, Ridge, RidgeCV

SHAPES = pytest.mark.parametrize("shape", [(900, 40), (110, 300)], ids=["tall", "wide"])


def on_a_grid(shape):
    """Values to which an offset of 10¹² adds exactly."""
    random = np.random.default_rng(0)
    X = np.round(1024 * random.normal(size=shape)) / 1024
    return X, X[:, 0] - 2 * X[:, 1] + random.normal(size=len(X)), 10.0 ** random.integers(4, 13, shape[1])


def singular_values(X, how):
    if how == "kernel":
        return np.sqrt(KernelPCA().fit(X).eigenvalues_)
    model = PCA().fit(sp.csr_array(X)) if how == "sparse" else PCA()
    for batch in {"fit": [X], "sparse": [], "batches": np.array_split(X, 6)}[how]:
        (model.fit if how == "fit" else model.partial_fit)(batch)
    return model.singular_values_[model.singular_values_ > 0]


WAYS = pytest.mark.parametrize("how", ["fit", "sparse", "batches", "kernel"])


@pytest.fixture(autouse=True)
def sparse_stays_sparse(monkeypatch):
    monkeypatch.setattr("mercer.linalg.data._DENSE_FROM", 2)


@SHAPES
@WAYS
def test_offsets_change_no_singular_value(shape, how):
    X, _, offsets = on_a_grid(shape)
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[: len(X) - 1]
    assert_allclose(singular_values(X + offsets, how), expected, rtol=1e-10)


@SHAPES
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_offsets_change_no_score(shape, convert):
    X, _, offsets = on_a_grid(shape)
    plain, moved = PCA(whiten=True).fit(X[5:]), PCA(whiten=True).fit(convert(X[5:] + offsets))
    new = np.r_[X[:5], X[:1] * 2**40]  # a huge row in the batch must not hide the others' need of care
    assert_allclose(moved.transform(convert(new + offsets))[:5], plain.transform(X[:5]), atol=1e-8)


@SHAPES
@pytest.mark.parametrize("model", [Ridge(0), TSVD(7), Landweber(), RidgeCV(), RidgeCV([1e-9], cv=3)], ids=repr)
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_offsets_change_no_coefficient(shape, model, convert):
    X, y, offsets = on_a_grid(shape)
    weights = 1.0 + np.arange(len(X)) % 3
    expected, score = model.fit(X, y, weights).coef_, getattr(model, "best_score_", 0)
    assert_allclose(model.fit(convert(X + offsets), y, weights).coef_, expected, atol=1e-9)
    assert getattr(model, "best_score_", 0) == pytest.approx(score, rel=1e-3 if getattr(model, "cv", 0) else 1e-9)


@SHAPES
@WAYS
@pytest.mark.parametrize(("size", "dtype"), [(1e9, np.float32), (1e14, np.float64), (1e30, np.float32)])
def test_a_huge_row_takes_one_direction_and_leaves_the_others(shape, how, size, dtype):
    X = on_a_grid(shape)[0]
    rest = X[1:] - X[1:].mean(axis=1, keepdims=True)  # in the limit, what lies along that row is projected out
    expected = np.linalg.svd(rest - rest.mean(axis=0), compute_uv=False)[: min(len(X) - 2, shape[1] - 1)]
    X[0] = size
    assert_allclose(singular_values(X.astype(dtype), how)[1:], expected, rtol=1e-6)


@SHAPES
@pytest.mark.parametrize("size", [1e6, 1e12, 1e30])
def test_leaving_out_a_huge_row_is_a_fit_to_the_others(shape, size):
    X, y, _ = on_a_grid(shape)
    A, mean = X[1:] - X[1:].mean(axis=0), X[1:].mean(axis=0)
    w = np.linalg.solve(A.T @ A + np.eye(shape[1]), A.T @ y[1:])
    X[0] *= size
    errors = RidgeCV([1.0], store_cv_results=True).fit(X, y).cv_results_
    assert errors[0, 0] == pytest.approx((y[0] - y[1:].mean() - (X[0] - mean) @ w) ** 2, rel=1e-6)


@SHAPES
@WAYS
@pytest.mark.parametrize("dirt", ["float32", "offset", "units", "float32 units", "float32 row", "float32 widened"])
def test_rounding_in_storage_is_no_direction(shape, how, dirt):
    random = np.random.default_rng(1)
    X = random.normal(size=(shape[0], 12)) @ random.normal(size=(12, shape[1])) + 1e10 * ("offset" in dirt)
    X *= 10 ** random.uniform(-8, 8, shape[1]) if "units" in dirt else 1
    X[3] *= 1e9 if "row" in dirt else 1
    X = X.astype(np.float32) if "float32" in dirt else X
    assert len(singular_values(X.astype(np.float64) if "widened" in dirt else X, how)) == 12


def test_whole_numbers_are_not_taken_for_rounded_ones():
    X = np.vander(np.arange(20), 5).astype(np.float32)
    X[:, 4] = X[:, 0] * 8 + (np.arange(20) == 3)
    assert len(singular_values(X, "fit")) == 5


@SHAPES
def test_fukunaga_koontz_does_not_mind_offsets_or_units(shape):
    X, y, offsets = on_a_grid(shape)
    expected = FukunagaKoontz().fit(X, y > 0).eigenvalues_
    for dirty in (X + offsets, X * offsets**2):
        assert_allclose(FukunagaKoontz().fit(dirty, y > 0).eigenvalues_, expected, atol=1e-9)


def test_a_wide_kernel_keeps_its_small_eigenvalues():
    X = on_a_grid((60, 3))[0]
    expected = 2e-18 * np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    assert_allclose(KernelPCA(kernel="rbf", gamma=1e-18).fit(X).eigenvalues_, expected, rtol=1e-9)


def test_a_huge_row_in_a_precomputed_kernel():
    X = on_a_grid((60, 4))[0]
    X[0] *= 1e12
    model, plain = KernelPCA(kernel="precomputed").fit(X @ X.T), PCA().fit(X)
    assert_allclose(np.sqrt(model.eigenvalues_), plain.singular_values_, rtol=1e-9)
    assert_allclose(abs(model.transform(X[1:] @ X.T)), abs(plain.transform(X[1:])), rtol=1e-7, atol=1e-7)


def with_large_columns(X):
    random = np.random.default_rng(1)
    start = 1.7e12 + np.round(random.uniform(0, 3e10, X.shape[0]))
    return np.c_[start, np.round(random.lognormal(12, 1, X.shape[0])), X]


def ridge_by_qr(X, y, weights, alpha):
    """Householder's QR does not mind the units of the columns."""
    X, root = X - X[0], np.sqrt(weights)
    A = root[:, None] * (X - np.average(X, axis=0, weights=weights))
    Q, R = np.linalg.qr(np.r_[A, np.sqrt(alpha) * np.eye(X.shape[1])])
    return np.linalg.solve(R, Q[: len(y)].T @ (root * (y - np.average(y, weights=weights))))


@pytest.mark.parametrize("shape", [(900, 400), (400, 900)], ids=["tall", "wide"])
def test_sparse_ridge_with_a_timestamp_is_never_factorised(shape, monkeypatch):
    monkeypatch.setattr("mercer.linear_model.problem._ITERATE_FROM", 100)
    monkeypatch.setattr("mercer.linalg.sparse_centring.SparseCentred.gram", None)
    random = np.random.default_rng(0)
    X = with_large_columns(random.random(shape) * (random.random(shape) < 0.01))
    y, weights = X[:, 0] / 1e10 + X[:, 2:].sum(axis=1), random.uniform(0.5, 2, len(X))
    model, expected = Ridge(2.0).fit(sp.csr_array(X), y, weights), ridge_by_qr(X, y, weights, 2.0)
    assert_allclose(model.coef_ * X.std(axis=0), expected * X.std(axis=0), atol=1e-9)
    assert abs(np.average(model.predict(X) - y, weights=weights)) < 1e-9


def test_tall_data_in_mixed_units_need_no_elimination_of_their_rows(monkeypatch):
    monkeypatch.setattr("mercer.linalg.factorising._graded", None)
    X, y, _ = on_a_grid((900, 40))
    X = with_large_columns(np.c_[X, np.eye(4)[np.arange(900) % 4]])
    model, expected = RidgeCV([0.5]).fit(X, y), ridge_by_qr(X, y, np.ones(900), 0.5)
    assert_allclose(model.coef_ * X.std(axis=0), expected * X.std(axis=0), atol=1e-9)
    assert np.count_nonzero(PCA().fit(X).singular_values_) == X.shape[1] - 1


@SHAPES
def test_large_columns_leave_the_others_their_singular_values(shape):
    X = with_large_columns(on_a_grid(shape)[0])
    Q = np.linalg.qr(np.c_[np.ones(len(X)), X[:, :2] - X[0, :2]])[0]
    found = singular_values(X, "fit")[2:]
    assert_allclose(found, np.linalg.svdvals(X[:, 2:] - Q @ (Q.T @ X[:, 2:]))[: len(found)], rtol=1e-8)
    assert len(found) == min(len(X) - 3, shape[1])


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(800, 520), (520, 800)], ids=["tall", "wide"])
def test_a_few_components_beside_large_columns_need_no_whole_spectrum(shape, convert, monkeypatch):
    random = np.random.default_rng(0)
    X = random.random(shape) * (random.random(shape) < 0.01)
    X[:, 0] = random.integers(18, 90, len(X))
    X = with_large_columns(X)
    Q = np.linalg.qr(np.c_[np.ones(len(X)), X[:, :2] - X[0, :2]])[0]
    U, values, _ = np.linalg.svd(X[:, 2:] - Q @ (Q.T @ X[:, 2:]), False)
    completed = factorising._completed
    monkeypatch.setattr(factorising, "_completed", lambda data, *rest: data.short < 100 and completed(data, *rest))
    model = PCA(6).fit(convert(X))
    assert_allclose(model.singular_values_[2:], values[:4], rtol=1e-8)
    assert_allclose(model.residuals_[-1], np.square(values[4:]).sum(), rtol=1e-8)
    assert_allclose(abs(model.transform(convert(X))[:, 2:]), abs(U * values)[:, :4], atol=1e-6)
    targets = X[:, 2:].sum(axis=1)
    span = np.c_[Q, U[:, :4]]
    assert_allclose(TSVD(6).fit(convert(X), targets).predict(X), span @ (span.T @ targets), atol=1e-5)


@pytest.mark.parametrize("size", [10, 1e3, 1e6])
def test_an_outlying_row_leaves_a_polynomial_kernel_its_components(size):
    X = on_a_grid((600, 40))[0]
    X[7] *= size
    features = np.einsum("ij,ik->ijk", X, X)[:, *np.triu_indices(40)] * np.sqrt(2 - np.eye(40))[np.triu_indices(40)]
    model, plain = KernelPCA(4, kernel="poly", degree=2, gamma=1, coef0=0).fit(X), PCA().fit(features)
    assert_allclose(model.eigenvalues_, plain.singular_values_[:4] ** 2, rtol=1e-8)
    assert_allclose(abs(model.transform(X[:5])), abs(plain.transform(features[:5])[:, :4]), rtol=1e-6, atol=1e-6)
