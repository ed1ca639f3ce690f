import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from mercer.linalg import centred, factorise, sparse
from mercer.linear_model import Ridge, problem


def scattered(shape):
    """Unsorted and repeated entries, empty rows, and one filled column far from zero."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(3, shape[0])
    columns = rng.integers(1, shape[1], counts.sum())
    X = sp.csr_array((rng.normal(size=len(columns)), columns, np.r_[0, counts.cumsum()]), shape)
    return X, sp.hstack([1e6 + rng.normal(size=(shape[0], 1)), X.copy()], format="csr")


@pytest.mark.parametrize("shape", [(900, 300), (300, 900)])
@pytest.mark.parametrize("part_entries", [1, 10**6])
def test_products_equal_the_dense_ones(shape, part_entries, monkeypatch):
    monkeypatch.setattr(sparse, "_PART_ENTRIES", part_entries)
    weights, v = np.arange(shape[0]) % 3.0, np.sin(np.arange(300))
    for X in scattered(shape):
        before, data, dense = X.indices.copy(), centred(X, weights), X.toarray()
        A = (dense - np.average(dense, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
        gram = A.T @ A if data.tall else A @ A.T
        assert_allclose(np.tril(data.gram()[0]), np.tril(gram), atol=1e-7)
        assert_allclose(data.normal_times(np.resize(v, len(gram))), gram @ np.resize(v, len(gram)), atol=1e-6)
        assert (X.indices == before).all()


@pytest.mark.parametrize("shape", [(900, 300), (300, 900)])
@pytest.mark.parametrize("alpha", [3.0, 1e-6])
def test_iterated_ridge_equals_the_direct_one(shape, alpha, monkeypatch):
    monkeypatch.setattr(problem, "_ITERATE_FROM", 100)
    X, y = scattered(shape)[0], np.random.default_rng(1).normal(size=(shape[0], 2))
    assert_allclose(Ridge(alpha).fit(X, y).coef_, Ridge(alpha).fit(X.toarray(), y).coef_, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("gram_pays", [False, True])
def test_leading_values_do_not_depend_on_the_route(gram_pays):
    X = scattered((700, 520))[0]
    data = centred(X)
    data.gram_pays = lambda _: gram_pays
    expected = np.linalg.svd(X.toarray() - X.mean(axis=0), compute_uv=False)
    assert_allclose(factorise(data, 5).values[:5], expected[:5], rtol=1e-12)
