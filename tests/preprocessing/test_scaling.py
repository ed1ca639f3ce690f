import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from mercer.preprocessing import Scaler, choose_scaling


@pytest.mark.parametrize(("scaling", "oracle"), [("standard", StandardScaler), ("range", MinMaxScaler)])
@given(seed=st.integers(0, 10_000))
def test_matches_scikit_learn_on_new_rows(scaling, oracle, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 5)) * 10.0 ** rng.integers(-3, 4, 5) + rng.normal(size=5) * 100
    expected = oracle().fit(X[:30]).transform(X[30:])
    np.testing.assert_allclose(Scaler(scaling).fit(X[:30]).transform(X[30:]), expected, atol=1e-7)


def test_a_rare_flag_is_not_blown_up_and_a_constant_is_harmless():
    X = np.column_stack([np.arange(100.0), np.r_[7, np.full(99, 5)], np.full(100, 0.1)])
    scaled = Scaler("standard").fit_transform(X)
    assert scaled[:, 0].std() == pytest.approx(1)
    assert scaled[:, 1].tolist() == [1] + [0] * 99
    assert not scaled[:, 2].any()


def test_pixels_share_one_scale():
    digits = load_digits()
    assert choose_scaling(digits.data) == choose_scaling(digits.images) == "shared"
    assert choose_scaling(load_breast_cancer().data) == "standard"
    scaled = Scaler().fit_transform(digits.images.astype(np.uint8))
    np.testing.assert_array_equal(scaled, digits.data / 16)


def test_rare_counts_are_scaled_by_range_but_flags_do_not_decide():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.1, (500, 20)) * rng.integers(1, 9, (500, 20))
    assert choose_scaling(counts) == choose_scaling(sp.csr_array(counts)) == "range"
    assert choose_scaling(np.hstack([counts > 0, rng.normal(size=(500, 2))])) == "standard"


def test_gaps_get_the_training_mean_and_a_marker():
    scaler = Scaler("none").fit([[1, 10], [np.nan, 20], [5, 60]])
    assert scaler.transform([[np.nan, np.nan], [0, 0]]).tolist() == [[3, 30, 1], [0, 0, 0]]


@pytest.mark.parametrize("scaling", ["standard", "range", "shared", "none"])
def test_sparse_input_stays_sparse_with_the_dense_distances(scaling):
    X = sp.random_array((30, 8), density=0.3, rng=0).tocsr()
    scaled = Scaler(scaling).fit_transform(X)
    assert scaled.nnz == X.nnz
    np.testing.assert_allclose(pdist(scaled.toarray()), pdist(Scaler(scaling).fit_transform(X.toarray())))


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ([[1.0, np.inf]], "infinity in row 1, column 2"),
        ([[1, 2, 3]], "needs samples of 2 values"),
        ([[1j, 2]], "complex"),
    ],
)
def test_bad_rows_are_named(X, cause):
    with pytest.raises(ValueError, match=cause):
        Scaler().fit([[0, 1], [2, 3]]).transform(X)
