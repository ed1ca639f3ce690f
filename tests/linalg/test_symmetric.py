import numpy as np
import pytest
from numpy.testing import assert_allclose

from mercer.linalg.symmetric import remove_span, symmetric_product


@pytest.mark.parametrize("size", [1, 3, 8, 13, 530, 1503])
def test_the_product_reads_only_the_lower_triangle(size):
    rng = np.random.default_rng(size)
    lower, vectors = np.tril(rng.normal(size=(size, size))), rng.normal(size=(3, size))
    stored = np.where(np.tri(size, size + 5), np.pad(lower, ((0, 0), (0, 5))), np.nan)
    assert_allclose(symmetric_product(stored, vectors), vectors @ (lower + np.tril(lower, -1).T), atol=1e-11)


def test_a_span_is_removed():
    rng = np.random.default_rng(0)
    basis, vector = np.linalg.qr(rng.normal(size=(40, 7)))[0].T.copy(), rng.normal(size=40)
    expected = vector - basis.T @ (basis @ vector)
    remove_span(basis, vector)
    assert_allclose(vector, expected)
