import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from mercer.decomposition import RobustPCA
from mercer.linalg import nuclear_norm


def planted(n, d, rank, share, size=20, seed=0):
    random = np.random.default_rng(seed)
    low = random.normal(size=(n, rank)) @ random.normal(size=(rank, d))
    return low, (random.random((n, d)) < share) * random.uniform(-size, size, (n, d))


@pytest.mark.parametrize("case", [(60, 200, 3, 0.05), (200, 60, 3, 0.05), (100, 100, 11, 0.14), (80, 80, 2, 0.05, 1e7)])
@pytest.mark.parametrize("scale", [1, 1e-9])
def test_a_planted_low_rank_is_recovered(case, scale):
    low, errors = planted(*case)
    model = RobustPCA().fit((low + errors) * scale)
    assert_allclose(model.low_rank_ / scale, low, atol=1e-4)
    assert_allclose(model.sparse_ / scale, errors, atol=1e-4)
    assert_allclose(model.singular_values_ / scale, np.linalg.svd(low, compute_uv=False)[: case[2]], rtol=1e-5)


def test_a_tight_tolerance_on_an_ill_conditioned_part():
    low, errors = planted(80, 80, 2, 0.05)
    low += 1e-8 * planted(80, 80, 1, 0, seed=1)[0]
    assert_allclose(RobustPCA(tol=1e-13).fit(low + errors).low_rank_, low, atol=1e-10)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 99))
def test_the_objective_reaches_that_of_a_slow_exact_iteration(n, d, seed):
    M, weight = np.random.default_rng(seed).normal(size=(n, d)), max(n, d) ** -0.5
    S = Y = np.zeros_like(M)
    for _ in range(400):
        U, s, Vt = np.linalg.svd(M - S + Y, full_matrices=False)
        L = U * np.maximum(s - 1, 0) @ Vt
        total = M - L + Y
        Y = np.clip(total, -weight, weight)
        S = total - Y
    found, best = (nuclear_norm(A) + weight * abs(M - A).sum() for A in (RobustPCA().fit(M).low_rank_, L))
    assert found <= best * 1.001


def test_new_frames_lose_their_errors():
    low, errors = (part.reshape(100, 15, 20) for part in planted(100, 300, 3, 0.05))
    model = RobustPCA().fit((low + errors)[:70])
    assert model.low_rank_.shape == (70, 15, 20)
    assert_allclose(model.inverse_transform(model.transform(low + errors)), low, atol=1e-4)


def test_a_zero_matrix():
    model = RobustPCA().fit(np.zeros((4, 5)))
    assert not model.low_rank_.any()
    assert_array_equal(model.inverse_transform(model.transform(np.ones((2, 5)))), np.zeros((2, 5)))


def test_running_out_of_iterations_warns():
    with pytest.warns(ConvergenceWarning):
        RobustPCA(max_iter=2).fit(sum(planted(20, 20, 2, 0.05)))


def test_constrained_steps():
    M = np.diag([3.0, 2, 1])
    assert_allclose(RobustPCA(nuclear_bound=3, n_outliers=0).fit(M).low_rank_, np.diag([2, 1, 0]), atol=1e-14)
    model = RobustPCA(nuclear_bound=3, n_outliers=9).fit(M)
    assert not model.low_rank_.any() and model.objective_curve_[-1] == 0
    assert_array_equal(model.sparse_, M)
    with pytest.raises(ValueError, match="both"):
        RobustPCA(n_outliers=3).fit(M)


@given(st.integers(0, 99), st.floats(0.1, 0.9))
def test_constrained_objective_never_rises(seed, share):
    low, errors = planted(15, 12, 2, 0.05, seed=seed)
    model = RobustPCA(nuclear_bound=share * nuclear_norm(low), n_outliers=9).fit(low + errors)
    assert np.all(np.diff(model.objective_curve_) <= 1e-9)
    assert model.objective_curve_[-1] == pytest.approx(((low + errors - model.low_rank_ - model.sparse_) ** 2).sum())
    assert nuclear_norm(model.low_rank_) <= model.nuclear_bound * (1 + 1e-9)
    assert np.count_nonzero(model.sparse_) <= 9
