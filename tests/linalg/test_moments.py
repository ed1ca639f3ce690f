import numpy as np
import pytest
import scipy.sparse as sp
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mercer.linalg import (
    Gaussian,
    correlation,
    counting_norm,
    mixed_norm,
    moments,
    nuclear_norm,
    projection,
    vector_norm,
)

seeds = st.integers(0, 10_000)


@given(seeds, st.integers(1, 19))
def test_streamed_and_merged_moments_equal_the_batch(seed, cut):
    X = np.random.default_rng(seed).normal(size=(20, 3))
    streamed = moments(X[:1])
    for row in X[1:]:
        streamed = streamed.update(row)
    for found in (streamed, moments(X[:cut]).merge(moments(X[cut:]))):
        assert_allclose(found.mean, X.mean(axis=0), atol=1e-14)
        for ddof in (0, 1):
            assert_allclose(found.covariance(ddof), np.cov(X.T, ddof=ddof), atol=1e-14)


@pytest.mark.parametrize("shape", [(5, 70), (9000, 130)])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sp.csc_array])
def test_weighted_moments_at_a_large_offset(shape, convert):
    random = np.random.default_rng(0)
    X = random.integers(1, 9, shape) * (random.random(shape) < 0.01)
    weights = random.integers(1, 4, len(X))
    offset = 1e12 * (np.arange(shape[1]) == 0)
    assert_allclose(moments(convert(X + offset), weights).covariance(), np.cov(X.T, fweights=weights), atol=1e-7)


def test_correlation():
    x = np.arange(-5, 6)
    assert [correlation(x, y) for y in (3 * x + 1e9, -x, x**2)] == pytest.approx([1, -1, 0])
    assert np.isnan(correlation(x, np.full(11, 0.1)))


def test_projection_leaves_an_orthogonal_residual():
    x, y = np.random.default_rng(0).normal(size=(2, 7))
    assert (x - projection(x, y) * y) @ y == pytest.approx(0)


def test_gaussian_density_and_affine_map():
    gaussian, A, b = Gaussian([1, 2], [[1, 1], [1, 2]]), np.array([[2, 1], [0, -3]]), [5, 6]
    x = np.random.default_rng(0).normal(size=(4, 3, 2))
    assert_allclose(gaussian.pdf(x), scipy.stats.multivariate_normal([1, 2], [[1, 1], [1, 2]]).pdf(x))
    assert_allclose(gaussian.affine(A, b).pdf(x @ A.T + b), gaussian.pdf(x) / 6)
    assert_allclose(Gaussian(1, 4).pdf([0, 1, 2]), scipy.stats.norm(1, 2).pdf([0, 1, 2]))


def test_gaussian_contours():
    gaussian = Gaussian([1, 2], [[1, 1], [1, 2]])
    variances, axes = gaussian.axes()
    assert_allclose(variances, [(3 + 5**0.5) / 2, (3 - 5**0.5) / 2])
    assert_allclose(axes[0], [0.525731, 0.850651], atol=1e-6)
    assert_allclose(Gaussian([3, 4], np.diag([2, 0.5])).axes()[1][0], [1, 0])
    assert_allclose(gaussian.pdf(gaussian.ellipse(gaussian.radius(0.9))), 0.1 * gaussian.pdf([1, 2]))


def test_norm_values():
    M = np.array([[3, 4], [0, 0], [5, 12]], np.uint8)
    found = [mixed_norm(M, r, p) for r, p in ((2, 1), (2, 2), (1, 2), (3, 2), (np.inf, 1))]
    assert_allclose(found, [18, 194**0.5, 338**0.5, 13.080320, 16], atol=1e-6)
    assert counting_norm(M) == 4
    assert nuclear_norm(np.diag([3, -2])) == pytest.approx(5)
    assert vector_norm([3e200, 4e200]) == pytest.approx(5e200)


@given(seeds, st.floats(1, 50), st.floats(1, 50))
def test_triangle_inequality(seed, r, p):
    A, B = np.random.default_rng(seed).normal(size=(2, 4, 3))
    assert mixed_norm(A + B, r, p) <= mixed_norm(A, r, p) + mixed_norm(B, r, p)
    assert nuclear_norm(A + B) <= nuclear_norm(A) + nuclear_norm(B)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: moments([[1.0, np.nan]]), "NaN"),
        (lambda: moments([[1e200], [-1e200]]), "overflow"),
        (lambda: moments([[1e-200], [-1e-200]]), "underflow"),
        (lambda: moments([[1.0]]).covariance(), "more than 1"),
        (lambda: moments([[1.0]]).update([1, 2]), "1 and 2 features"),
        (lambda: Gaussian([0, 0], [[1, 2], [2, 1]]), "semidefinite"),
        (lambda: Gaussian([0, 0], [[1, 1], [1, 1]]).pdf([0, 0]), "singular"),
        (lambda: projection([1, 2], [0, 0]), "zero vector"),
        (lambda: vector_norm([1], 0), "positive"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
