import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mercer._machine.threads import limit_threads
from mercer.linalg import centred, factorise, leading_eigenpairs


def planted(shape, values, seed=0):
    random = np.random.default_rng(seed)
    U, V = (np.linalg.qr(random.normal(size=(side, len(values))))[0] for side in shape)
    return U * values @ V.T


@given(st.integers(1, 60), st.integers(1, 60), st.floats(0, 12), st.floats(0.1, 1), st.integers(0, 99))
def test_any_conditioning_and_rank_is_as_accurate_as_an_svd(n, d, decades, share, seed):
    count = min(n, d)
    values = np.logspace(0, -decades, max(1, int(share * count)))
    X = planted((n, d), values, seed)
    spectrum = factorise(centred(X, centre=False))
    assert spectrum.rank == len(values)
    assert_allclose(spectrum.values[: len(values)], values, rtol=1e-8, atol=2e-15)
    U, V = spectrum.left_vectors(count), spectrum.right_vectors(count)
    assert_allclose(U.T @ U, np.eye(count), atol=1e-8)
    assert_allclose(V.T @ V, np.eye(count), atol=1e-8)
    assert_allclose(U * spectrum.values @ V.T, X, atol=1e-11)


@pytest.mark.parametrize("shape", [(1500, 600), (600, 1500)])
@pytest.mark.parametrize("keep", [5, 100, 0.5, None])
def test_sparse_weighted_rows_at_an_offset(shape, keep):
    X = sp.random_array(shape, density=0.01, rng=0).toarray()
    X[:, 3] = np.arange(len(X)) % 3
    weights, rows = np.random.default_rng(0).random(len(X)), np.arange(20, len(X))
    weighted = np.sqrt(weights[rows, None]) * (X[rows] - np.average(X[rows], 0, weights[rows]))
    X[:, 3] += 1e8
    spectrum = factorise(centred(sp.csr_array(X), weights, rows=rows), keep)
    assert_allclose(spectrum.values, scipy.linalg.svdvals(weighted)[: len(spectrum.values)], atol=1e-6)
    assert spectrum.total == pytest.approx((weighted**2).sum())


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("rank", [4, 500])
@pytest.mark.parametrize("count", [6, 40, 200])
def test_every_copy_of_a_repeated_eigenvalue_is_found(scale, rank, count):
    values = np.r_[9, 9, 9, 4, 4, np.linspace(1, 0, 495)] * (np.arange(500) < rank)
    found, vectors = leading_eigenpairs(np.diag(values * scale), count)
    assert_allclose(found / scale, values[:count], atol=1e-12)
    assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-12)
    assert_allclose(values[:, None] * vectors, vectors * values[:count], atol=1e-12)


def test_a_dependence_blurred_by_single_precision_is_still_a_dependence():
    X = np.random.default_rng(0).normal(size=(200, 3)) * [1e4, 1e4, 1e-4]
    assert factorise(centred(np.c_[X, X[:, 0] + X[:, 1], np.full(200, 0.1)].astype(np.float32))).rank == 3


def test_threads_do_not_change_the_gram_matrix():
    X = np.random.default_rng(0).normal(size=(40_000, 20))
    with limit_threads(1):
        alone = centred(X).gram()[0]
    assert_array_equal(centred(X).gram()[0], alone)


def test_eigenvalues_too_crowded_for_lanczos():
    values = 1 - np.linspace(0, 1, 600) ** 4
    assert_allclose(leading_eigenpairs(np.diag(values), 3)[0], values[:3], rtol=1e-14)
