import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer.cluster import KMeans, KMeansClassifier, lloyd, prediction

seeds = st.integers(0, 10**6)
dense_and_sparse = pytest.mark.parametrize("form", [np.asarray, sp.csr_array])


@pytest.fixture(scope="module", params=[0, np.inf], ids=["bounds", "comparisons"])
def either_route(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lloyd, "_BOUNDS_FROM", request.param)
        patch.setattr(prediction, "_SCREEN_FROM", request.param)
        yield


def blobs(seed, n=400, d=5, density=1.0):
    rng = np.random.default_rng(seed)
    X = 2 * rng.normal(size=(6, d))[rng.integers(6, size=n)] + rng.normal(size=(n, d))
    return X * (rng.random((n, d)) < density)


def assert_consistent(model, X, form=np.asarray):
    squares = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert_allclose(squares[np.arange(len(X)), model.labels_], squares.min(axis=1), rtol=1e-13)
    assert model.inertia_ == pytest.approx(squares.min(axis=1).sum(), rel=1e-12, abs=0)
    assert_array_equal(model.predict(form(X)), model.labels_)


@parametrize_with_checks(
    [KMeans(2, n_init=2), KMeansClassifier(3, n_init=2)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "the random start depends on the rows' order"
        for kind in ("dense", "sparse")
    },
)
def test_estimator_contract(estimator, check):
    check(estimator)


def test_four_points():
    model = KMeans(2, init=[[0], [1]]).fit([[0], [1], [9], [10]])
    assert (model.cluster_centers_.tolist(), model.inertia_) == ([[0.5], [9.5]], 1)
    assert model.transform([[2]]).tolist() == [[1.5, 7.5]]
    assert model.score([[2], [9]], sample_weight=[2, 4]) == -5.5


@settings(max_examples=60)
@given(
    seeds,
    st.sampled_from([1, 2, 7, 16, 17, 40, 90]),
    st.sampled_from([(1, 1.0), (3, 1.0), (20, 1.0), (70, 1.0), (300, 0.15)]),
    st.sampled_from([np.asarray, sp.csr_array]),
    st.sampled_from([0, 1e-4, 1e-1]),
)
@pytest.mark.usefixtures("either_route")
def test_every_step_is_scikit_learns(seed, k, shape, form, tol):
    X = blobs(seed, 600, *shape)
    ours = KMeans(k, init=X[:k], tol=tol).fit(form(X))
    theirs = sklearn.cluster.KMeans(k, init=X[:k], tol=tol).fit(X)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert ours.n_iter_ == theirs.n_iter_
    assert_consistent(ours, X, form)


@dense_and_sparse
@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("seed", range(4))
def test_a_seed_means_what_it_does_in_scikit_learn(form, init, seed):
    X, weights = blobs(seed), np.random.default_rng(seed).random(400)
    options = {"n_clusters": 9, "init": init, "n_init": 3, "random_state": seed, "tol": 0}
    expected = sklearn.cluster.KMeans(**options).fit(X, sample_weight=weights)
    assert_array_equal(KMeans(**options).fit_predict(form(X), sample_weight=weights), expected.labels_)


@given(seeds)
def test_inertia_never_rises(seed):
    X = blobs(seed, 100)
    inertias = [KMeans(8, init=X[:8] * 3, max_iter=n).fit(X).inertia_ for n in range(1, 8)]
    assert inertias == sorted(inertias, reverse=True)


@given(seeds)
def test_a_weight_is_that_many_copies(seed):
    X, weights = blobs(seed, 120), np.random.default_rng(seed).integers(0, 4, 120)
    X[weights == 0] *= 50
    start = X[weights > 0][:6]
    weighted = KMeans(6, init=start, tol=1e-2).fit(X, sample_weight=weights)
    repeated = KMeans(6, init=start, tol=1e-2).fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-12)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


@dense_and_sparse
@pytest.mark.parametrize(("scale", "offset"), [(2.0**-200, 0), (2.0**200, 0), (1, 2.0**31)])
@pytest.mark.usefixtures("either_route")
def test_units_and_offsets_change_nothing(form, scale, offset):
    X = np.round(blobs(0) * 1024) / 1024
    expected = KMeans(20, random_state=0).fit(X)
    model = KMeans(20, random_state=0, tol=0).fit(form(X * scale + offset))
    assert_array_equal(model.labels_, expected.labels_)
    assert model.inertia_ == pytest.approx(expected.inertia_ * scale**2, rel=1e-9, abs=0)


@dense_and_sparse
@pytest.mark.usefixtures("either_route")
def test_float32_far_from_the_origin(form):
    X = (blobs(0) + 1e4).astype(np.float32)
    model = KMeans(20, random_state=0).fit(form(X))
    assert model.cluster_centers_.dtype == np.float32
    assert_consistent(model, X, form)


@pytest.mark.parametrize("gap", [1e4, 1e9])
@pytest.mark.usefixtures("either_route")
def test_structure_too_fine_for_float32(gap):
    X = blobs(0, d=30) + gap * (np.arange(400) % 2)[:, None]
    model = KMeans(40, random_state=0, tol=0).fit(X)
    assert_consistent(model, X)
    assert model.inertia_ < 400 * 30


@pytest.mark.usefixtures("either_route")
def test_a_huge_row_leaves_no_trace_in_a_cluster_that_it_passed_through():
    X = np.c_[[0.1, 0.2, 0.3, 1e22, 3e22, 1.2e22]]
    model = KMeans(2, init=[[0], [2.2e22]], tol=0).fit(X, sample_weight=[1, 1, 1, 1, 0.1, 1])
    assert model.cluster_centers_[0, 0] == pytest.approx(0.2, rel=1e-14)


@dense_and_sparse
@pytest.mark.usefixtures("either_route")
def test_a_cluster_that_empties_is_refilled(form):
    X = np.c_[[10.0, 50, 60, 110]]
    model = KMeans(4, init=np.c_[[100, 120, 60, 20]]).fit(form(X))
    assert (len(set(model.labels_)), model.inertia_) == (4, 0)
    assert_consistent(model, X, form)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=150)
@given(seeds, st.integers(1, 40), st.sampled_from([1, 2, 300]), st.sampled_from([0, 1, 1e3, 1e60]), st.booleans())
@pytest.mark.usefixtures("either_route")
def test_no_cluster_is_empty_among_ties_and_copies(seed, k, max_iter, spread, is_sparse):
    rng, form = np.random.default_rng(seed), sp.csr_array if is_sparse else np.asarray
    X = rng.integers(0, rng.integers(1, 8), (60, 2)) * 0.1
    model = KMeans(k, init=rng.normal(size=(k, 2)) * spread, max_iter=max_iter, tol=0).fit(form(X))
    assert len(set(model.labels_)) == min(k, len(np.unique(X, axis=0)))
    assert model.n_iter_ < 50
    assert_consistent(model, X, form)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_too_few_distinct_rows_are_reported(init):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        KMeans(3, init=init).fit([[0], [1], [5], [9]], sample_weight=[1, 1, 0, 0])


@dense_and_sparse
@pytest.mark.usefixtures("either_route")
def test_threads_do_not_change_the_result(form):
    X = form(blobs(0, 8000, 100, 0.2))
    one, many = (KMeans(40, random_state=0, max_iter=8, n_jobs=n_jobs).fit(X) for n_jobs in (1, None))
    assert_array_equal(one.cluster_centers_, many.cluster_centers_)
    assert one.inertia_ == many.inertia_


def test_unsorted_repeated_and_64_bit_sparse_entries():
    parts = np.array([1.0, 2, 3, 4]), np.array([1, 0, 1, 0], np.int64), np.array([0, 3, 3, 4], np.int64)
    X = sp.csr_array(parts)
    assert KMeans(1).fit(X).inertia_ == pytest.approx(3 * X.toarray().var(axis=0).sum())
    assert X.nnz == 4


@pytest.mark.parametrize(
    ("options", "X", "weights", "cause"),
    [
        ({"n_clusters": 3}, [[0], [1]], None, "n_samples=2"),
        ({}, [[0], [np.nan]], None, "NaN"),
        ({}, sp.csr_array([[0], [np.inf]]), None, "infinity"),
        ({}, [[0], [1e200]], None, "Rescale"),
        ({}, [[0], [1]], [1, -1], "Negative"),
        ({}, [[0], [1]], [0, 0], "zero"),
        ({"init": [[0]]}, [[0], [1]], None, "number of clusters 2"),
        ({"init": lambda X, k, random_state: np.eye(2)}, [[0], [1]], None, "number of features"),
    ],
)
def test_bad_input_is_named(options, X, weights, cause):
    with pytest.raises(ValueError, match=cause):
        KMeans(**{"n_clusters": 2} | options).fit(X, sample_weight=weights)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("n_features", "k"), [(1, 1), (2, 7), (9, 40), (131, 3)])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array])
def test_rows_get_exact_distances_and_the_first_of_tied_centres(dtype, n_features, k, form):
    X = (np.random.default_rng(0).integers(0, 9, (1003, n_features)) + 10**6).astype(dtype)
    model = KMeans(k, random_state=0).fit(form(X))
    assert_array_equal(model.predict(form(X)), model.labels_)
    model.cluster_centers_ = X[:k]
    squares = np.square(X[:, None] - X[:k], dtype=float).sum(axis=2)
    assert_array_equal(model.predict(form(X)), squares.argmin(axis=1))
    assert_array_equal(model.transform(form(X)), np.sqrt(squares).astype(dtype))
    for row, bad in ((0, np.nan), (500, np.inf), (1002, np.nan)):
        spoilt = X.copy()
        spoilt[row, -1] = bad
        for method in (model.predict, model.transform):
            with pytest.raises(ValueError, match="NaN or infinity"):
                method(form(spoilt))


@dense_and_sparse
@pytest.mark.parametrize("orders", [20, 100, 300])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_weights_of_any_span_give_each_cluster_its_own_mean(form, orders, init):
    for seed in range(10):
        random = np.random.default_rng(seed)
        X, weights = random.normal(size=(40, 3)), 10 ** random.uniform(-orders, orders, 40)
        model = KMeans(12, init=init, n_init=1, tol=0, random_state=seed).fit(form(X), sample_weight=weights)
        for cluster, centre in enumerate(model.cluster_centers_):
            own = weights[members := model.labels_ == cluster]
            assert_allclose(centre, np.average(X[members], axis=0, weights=own / own.max()), atol=1e-12)
