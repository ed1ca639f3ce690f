import math
import pickle
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.spatial.distance import cdist
from sklearn.base import clone

from mercer.kernels import (
    RBF,
    Cauchy,
    FeatureMap,
    Laplacian,
    Linear,
    Polynomial,
    Sigmoid,
    as_kernel,
    check_mercer,
    exp,
    mirroring,
)
from mercer.kernels.gram import Mixture
from mercer.kernels.matrix import MatrixGram
from mercer.kernels.stored import MatrixCache, RowCache, StoredGram


def squared(A, B):
    return cdist(A, B, "sqeuclidean")


ORACLES = [
    (Linear(), lambda A, B: A @ B.T),
    (Polynomial(3, 0.1, 2.0), lambda A, B: (0.1 * A @ B.T + 2) ** 3),
    (Sigmoid(0.05, -0.3), lambda A, B: np.tanh(0.05 * A @ B.T - 0.3)),
    (RBF(0.04), lambda A, B: np.exp(-0.04 * squared(A, B))),
    (RBF(1e-4), lambda A, B: np.exp(-1e-4 * squared(A, B))),
    (RBF(50.0), lambda A, B: np.exp(-50 * squared(A, B))),
    (Laplacian(0.1), lambda A, B: np.exp(-0.1 * cdist(A, B, "cityblock"))),
    (Cauchy(3), lambda A, B: 1 / (1 + squared(A, B) / 9)),
    (Cauchy(300), lambda A, B: 1 / (1 + squared(A, B) / 90_000)),
    (
        2 * RBF(0.1) + Linear() * Cauchy(2),
        lambda A, B: 2 * np.exp(-0.1 * squared(A, B)) + A @ B.T / (1 + squared(A, B) / 4),
    ),
    ((RBF(0.1) + 1) ** 2, lambda A, B: (np.exp(-0.1 * squared(A, B)) + 1) ** 2),
    (exp(np.float64(0.01) * Linear()), lambda A, B: np.exp(0.01 * A @ B.T)),
]


def sample(seed, n, d, density):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) * (rng.random((n, d)) < density)


@pytest.mark.parametrize(("kernel", "oracle"), ORACLES)
@given(
    seed=st.integers(0, 99),
    n=st.sampled_from([1, 5, 33, 130]),
    d=st.sampled_from([1, 7, 160, 300]),
    density=st.sampled_from([0.05, 1]),
    forms=st.tuples(*[st.sampled_from([np.asarray, np.asfortranarray, sp.csr_array, sp.coo_matrix])] * 2),
)
def test_values_match_the_formula(kernel, oracle, seed, n, d, density, forms):
    A, B = sample(seed, n, d, density), sample(seed + 1, 70, d, 0.5)
    assert_allclose(kernel(forms[0](A), forms[1](B)), oracle(A, B), rtol=1e-10, atol=1e-10)
    assert_allclose(kernel(forms[0](A)), oracle(A, A), rtol=1e-10, atol=1e-10)


def stored_forms():
    """Measures alone, values alone, and values that come from stored measures."""
    return (MatrixCache(), False), (None, True), (MatrixCache(), True)


@pytest.mark.parametrize(("kernel", "oracle"), ORACLES[:9])
@pytest.mark.parametrize("density", [0.1, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_source_gives_the_same_blocks_and_sums(kernel, oracle, density, dtype):
    X, rng = sample(0, 300, 100, density), np.random.default_rng(1)
    gram, K = kernel.gram(X), oracle(X, X)
    rows, columns, weights = (
        rng.permutation(300)[:154:2],
        np.flatnonzero(rng.random(300) < 0.7),
        rng.normal(size=(1, 77)),
    )
    sources = [
        gram,
        *(StoredGram(gram, rng.permutation(300), *kept) for kept in stored_forms()),
        RowCache(gram, np.arange(300), dtype, 100_000),
    ]
    error = gram.row_scales(dtype)[rows].max() * gram.column_errors(dtype).max() + 1e-13
    for source in sources + [MatrixGram(K)] * (dtype is np.float64):
        sums = source.mix(Mixture.plain(rows, weights), columns, dtype) + source.offset * weights.sum()
        assert_allclose(sums, weights @ K[np.ix_(rows, columns)], atol=10 * error)
        block = source.block(rows, rows, dtype)[:, :77].astype(float) + source.offset
        assert_allclose(block, K[np.ix_(rows, rows)], atol=error)


@given(seed=st.integers(0, 99), n_rows=st.integers(1, 700), n_columns=st.integers(1, 700), repeats=st.booleans())
def test_sums_from_one_triangle_match_the_formula(seed, n_rows, n_columns, repeats):
    X, rng = sample(0, 700, 60, 1), np.random.default_rng(seed)
    rows, columns = rng.choice(700, n_rows, replace=repeats), rng.choice(700, n_columns, replace=repeats)
    columns[0], weights, targets = rows[0], rng.normal(size=(2, n_rows)), np.array([[2, 0]])
    gram, expected = RBF(0.02).gram(X), np.zeros((3, n_columns))
    expected[targets[0]] = weights @ (np.exp(-0.02 * cdist(X[rows], X[columns], "sqeuclidean")) - gram.offset)
    with mock.patch.multiple(mirroring, MIRRORING=1e-9, _STRIP=32, _HEIGHT=96, _SHARES=3):
        sums = mirroring.mirrored_mix(gram, Mixture(rows, weights, np.array((0, n_rows)), targets, 3), columns)
    assert_allclose(sums, expected, atol=1e-11)


def test_hashed_features_that_only_one_side_uses_still_count():
    rng = np.random.default_rng(0)
    narrow = sp.csr_array(sample(0, 60, 50, 0.1))
    features = np.sort(rng.choice(1 << 24, 50, replace=False))
    wide = sp.csr_array((narrow.data, features[narrow.indices], narrow.indptr), (60, 1 << 24))
    for kernel in (RBF(0.3), Laplacian(0.3), Linear()):
        assert_allclose(kernel(wide[:5], wide[5:]), kernel(narrow[:5].toarray(), narrow[5:].toarray()), atol=1e-13)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_distances_survive_offsets_and_far_clusters(form):
    X = sample(0, 300, 80, 0.05)
    X[:, 0] += 1.7e9 + 1e8 * (np.arange(300) % 3)
    assert_allclose(RBF(0.5)(form(X)), np.exp(-0.5 * squared(X, X)), atol=1e-12)


def test_mercer_kernels_are_positive_semidefinite_and_others_are_caught():
    X = sample(0, 80, 4, 1)
    assert all(check_mercer(kernel, X).is_mercer for kernel, _ in ORACLES if kernel.is_mercer)
    assert check_mercer(Sigmoid(2, -1), X).smallest_eigenvalue < -1
    assert not check_mercer(cdist, X).is_mercer
    assert check_mercer(lambda A, B: A @ B[:, ::-1].T + A[:, :1], X).asymmetry > 1


def test_cauchy_is_a_mixture_of_gaussians():
    mixture = quad(lambda t: math.exp(-t) * RBF(t / 4)([[0.3]], [[1.5]])[0, 0], 0, 60)[0]
    assert Cauchy(2)([[0.3]], [[1.5]])[0, 0] == pytest.approx(mixture)


def test_the_three_widths_agree():
    X = sample(0, 9, 3, 1)
    assert_allclose(RBF(scale=3)(X), RBF(1)(X / 3))
    assert_allclose(RBF(sigma=3)(X), RBF(scale=3 * 2**0.5)(X))


def test_twenty_gaussian_features_match_the_kernel():
    def phi(X):
        return np.hstack([np.exp(-(X**2) / 2) * X**m / math.sqrt(math.factorial(m)) for m in range(20)])

    assert abs(FeatureMap(phi)([[0.7]], [[-0.4]]) - RBF(0.5)([[0.7]], [[-0.4]])) < 1e-15


def test_kernels_clone_pickle_and_nest():
    kernel, X = 2 * RBF(sigma=1) + Cauchy(1), sample(0, 5, 2, 1)
    changed = pickle.loads(pickle.dumps(clone(kernel).set_params(left__kernel__sigma=3, right__sigma=2)))
    assert_allclose(changed(X), 2 * RBF(sigma=3)(X) + Cauchy(2)(X))
    assert kernel.right.sigma == 1


def test_integers_do_not_overflow():
    X = np.array([[200], [250]], np.uint8)
    assert as_kernel(lambda A, B: A @ B.T)(X)[1, 1] == Linear()(X)[1, 1] == 62_500


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: -1 * RBF(), "weight"),
        (lambda: RBF() + -1, "constant"),
        (lambda: RBF() ** 0.5, "exponent"),
        (lambda: (2 * RBF()).set_params(weight=-1)([[1]]), "weight"),
        (lambda: RBF(1, sigma=1)([[1]]), "gamma and sigma"),
        (lambda: RBF(-1)([[1]]), "gamma"),
        (lambda: Cauchy(0)([[1]]), "sigma"),
        (lambda: RBF()([[1]], [[1, 2]]), "columns"),
        (lambda: RBF()([[np.nan]]), "NaN"),
        (lambda: exp(Linear())([[100.0]]), "infinity"),
        (lambda: as_kernel("gauss"), "Unknown kernel"),
    ],
)
def test_errors_name_the_cause(use, message):
    with pytest.raises(ValueError, match=message):
        use()


@given(n=st.integers(1, 200), d=st.integers(1, 40), dtype=st.sampled_from([np.float32, np.float64]))
def test_a_mirrored_block_of_any_shape_is_whole(n, d, dtype):
    X, rows = np.random.default_rng(n).normal(size=(n, d)), np.arange(n)[::-1]
    gram, K = RBF(1 / d).gram(X), np.exp(-squared(X, X) / d)[::-1, ::-1]
    for source in (gram, *(StoredGram(gram, np.arange(n), *kept) for kept in stored_forms())):
        block = source.block(rows, rows, dtype)
        assert_allclose(block[:, :n] + source.offset, K, atol=1e-5)
