import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mercer._machine.threads import limit_threads
from mercer.linalg import centred
from mercer.linalg.data import projected

LAYOUTS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "bytes": lambda X: X.astype(np.uint8),
    "big-endian": lambda X: X.astype(">f8"),
    "cut": lambda X: np.pad(X, 1, constant_values=np.nan)[1:-1, 1:-1],
    "cut columns": lambda X: np.asfortranarray(np.pad(X, 1, constant_values=np.nan))[1:-1, 1:-1],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "alternate": lambda X: X.repeat(2, axis=1)[:, ::2],
}
SHAPES = [(5001, 1), (1, 5001), (2051, 3), (203, 33), (97, 101), (7, 2500)]


def whole_numbers(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 200, shape).astype(float)


@pytest.mark.parametrize("layout", LAYOUTS)
@given(st.sampled_from(SHAPES), st.sampled_from([1, 3, 13]), st.booleans(), st.booleans(), st.integers(0, 99))
def test_products_equal_the_plain_ones(layout, shape, width, weighted, some_rows, seed):
    X, rng = whole_numbers(shape, seed), np.random.default_rng(seed)
    weights = rng.integers(1, 4, len(X)) / 2 if weighted else None
    rows = rng.integers(len(X), size=len(X)) if some_rows else None
    data = centred(LAYOUTS[layout](X), weights, rows=rows)

    kept = slice(None) if rows is None else rows
    w = (np.ones(len(X)) if weights is None else weights)[kept]
    A = (X[kept] - np.average(X[kept], axis=0, weights=w)) * np.sqrt(w)[:, None]
    A = A if data.tall else A.T
    V, Y = rng.normal(size=(data.short, width)), rng.normal(size=(data.long, width))
    gram, cross = data.gram(Y)
    assert_allclose(np.tril(gram), np.tril(A.T @ A), atol=1e-5, rtol=1e-12)
    for found, expected in ((cross, A.T @ Y), (data.transposed_times(Y), A.T @ Y), (data.times(V), A @ V)):
        assert_allclose(found, expected, atol=1e-8, rtol=1e-12)


def test_threads_do_not_change_a_bit():
    X = np.random.default_rng(0).normal(size=(30_000, 40))
    with limit_threads(1):
        alone = centred(X).gram()[0]
    assert_array_equal(centred(X).gram()[0], alone)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("n_rows", [5, 3000])
@pytest.mark.parametrize("width", [0, 2, 20])
def test_a_projection_keeps_its_digits_at_an_offset_and_refuses_what_is_not_finite(form, n_rows, width):
    near, V = whole_numbers((n_rows, 9)), np.random.default_rng(1).normal(size=(9, width))
    V[4] = 0  # the feature that is spoiled below has no weight
    for offset in (1.0, 1e12):
        assert_allclose(projected(form(near + offset), V, np.full(9, offset)), near @ V, atol=1e-10)
    for bad, word in ((np.nan, "NaN"), (np.inf, "infinity")):
        near[-1, 4] = bad
        with pytest.raises(ValueError, match=word):
            projected(form(near), V)


def test_a_factor_of_the_wrong_size_is_refused():
    data = centred(whole_numbers((3000, 9)))
    for multiply in (data.times, data.transposed_times, data.gram):
        with pytest.raises(ValueError, match="Cannot multiply"):
            multiply(np.ones((8, 1)))
