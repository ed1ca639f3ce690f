"""Every row gets its own exact answer, however far it lies, however it arrives and whatever comes with it."""

import copy
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import model_selection
from sklearn.datasets import make_blobs

from mercer.kernels import RBF, FeatureMap, Function
from mercer.model_selection import GridSearchCV
from mercer.svm import SVC, SVR, OneClassSVM


def noisy(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X[:, 0] + rng.normal(size=n), rng.normal(size=(200, d))


def gaussian_values(model, Z):
    return (
        np.exp(-model.kernel_.gamma * cdist(Z, model.support_vectors_, "sqeuclidean")) @ model.dual_coef_[0]
        + model.intercept_
    )


@pytest.mark.parametrize("code", [-999, 1e6, 1e39])
@pytest.mark.parametrize("in_training", [False, True])
@pytest.mark.parametrize(("C", "gamma"), [(1, 0.05), (1e3, 1e-4), (1e5, 1e-6)])
def test_rows_with_a_code_for_missing_get_their_true_values(code, in_training, C, gamma):
    X, y, Z = noisy(1500, 20)
    Z[::2, 4], X[5 : 5 + 4 * in_training, 4] = code, code
    model = SVC(C=C, gamma=gamma).fit(X, y > 0)
    truth, values = gaussian_values(model, Z), model.decision_function(Z)
    assert_allclose(values, truth, atol=1e-3)
    assert_array_equal(model.predict(Z), truth > 0)
    assert_array_equal(values, np.concatenate([model.decision_function(row[None]) for row in Z]))


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "matern", "chi2", "minmax", "tanimoto"])
@pytest.mark.parametrize(("n_classes", "tol"), [(2, 1e-3), (4, 1e-3), (3, 1e-8)])
def test_a_few_rows_get_the_very_values_that_they_get_in_a_batch(kernel, n_classes, tol):
    X, y, Z = noisy(700, 150)
    X, Z = (X > 0, Z > 0) if kernel == "tanimoto" else (abs(X), abs(Z))
    model = SVC(kernel=kernel, tol=tol, decision_function_shape="ovo").fit(X, y.argsort().argsort() % n_classes)
    values = model.decision_function(Z)
    for count in (1, 5, 7, 17):
        assert_array_equal(model.decision_function(Z[:count]), values[:count])


def test_a_small_model_gives_a_long_batch_the_votes_of_single_rows():
    X, y, _ = noisy(400, 3)
    model, Z = SVC(C=100).fit(X, y > 0), np.random.default_rng(1).normal(size=(3000, 3))
    for _ in range(20):  # Newton's method takes the rows far closer to the boundary than float32 can tell
        step = np.array([1e-6, 0, 0])
        slopes = (gaussian_values(model, Z[:300] + step) - (values := gaussian_values(model, Z[:300]))) / 1e-6
        Z[:300, 0] -= np.clip((values - 1e-7 * (-1) ** np.arange(300)) / slopes, -0.3, 0.3)
    assert np.median(abs(gaussian_values(model, Z[:300]))) < 2e-7
    assert_array_equal(model.predict(Z), gaussian_values(model, Z) > 0)
    assert_array_equal(model.predict(Z)[:50], [model.predict(row[None])[0] for row in Z[:50]])


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
@pytest.mark.parametrize("offset", [0, 3e5])
def test_equal_values_get_equal_answers_in_either_float(kernel, offset):
    X, y, Z = noisy(1200, 20)
    shift = offset * (np.arange(20) == 2) * (kernel != "poly")
    model, Z = SVC(kernel=kernel, gamma=0.05).fit(X + shift, y > 0), (Z + shift).astype(np.float32)
    assert_array_equal(model.decision_function(Z), model.decision_function(Z.astype(float)))
    narrow = (X + shift).astype(np.float32)
    assert_array_equal(
        copy.copy(model).fit(narrow, y > 0).dual_coef_, model.fit(narrow.astype(float), y > 0).dual_coef_
    )


def test_targets_in_tiny_units_are_predicted_as_well_as_any():
    X, y, Z = noisy(1500, 5)
    model = SVR(C=1e-3, epsilon=1e-8, gamma=0.01).fit(X, 1e-7 * y)
    assert_allclose(model.predict(Z), gaussian_values(model, Z), atol=1e-3 * np.ptp(1e-7 * y))


@pytest.mark.parametrize("seed", range(6))
def test_the_outliers_weigh_at_most_nu_when_many_rows_lie_on_the_boundary(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(900, 40)) + 1e3, 10 ** rng.uniform(-3, 2, 900)
    model = OneClassSVM(nu=0.3, gamma=rng.choice([0.1, 1, 10])).fit(X, sample_weight=weights)
    assert np.average(model.predict(X) < 0, weights=weights) <= 0.3


def test_balanced_weights_are_those_weights_with_probabilities_too():
    X, y, Z = noisy(800, 4)
    y = (y > 2.2).astype(int)
    same = dict(enumerate(len(y) / (2 * np.bincount(y))))
    balanced, listed = (SVC(gamma=0.2, class_weight=w, probability=True).fit(X, y) for w in ("balanced", same))
    assert_allclose(balanced.predict_proba(Z), listed.predict_proba(Z), atol=1e-3)
    assert balanced.predict(X[y == 1]).mean() > 0.6


def scores(search, model, grid, X, y, **options):
    return search(model, grid, cv=3, refit=False, **options).fit(X, y).cv_results_["mean_test_score"]


@pytest.mark.parametrize("n", [300, 1400])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(("cuts", "scoring"), [([0.7], "roc_auc"), ([0.7], "accuracy"), ([-0.5, 0.6], "accuracy")])
def test_a_search_equals_its_refits_at_tiny_costs(n, class_weight, cuts, scoring):
    X, y, _ = noisy(n, 8)
    arguments = SVC(class_weight=class_weight), {"C": [1e-7, 1e-5, 1e-3, 1]}, X, np.digitize(y, cuts)
    ours = scores(GridSearchCV, *arguments, scoring=scoring)
    assert_allclose(ours, scores(model_selection.GridSearchCV, *arguments, scoring=scoring), atol=4e-3)
    # As C falls, the model tends to a limit, which is not chance.
    assert ours[0] == pytest.approx(ours[1], abs=4e-3)
    assert ours[0] > 0.5 or (class_weight is None and scoring == "accuracy")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("grid", [{"C": [0.1, 10, 100]}, {"C": [1, 100], "max_iter": [-1, 40]}])
def test_a_search_equals_its_refits_when_they_are_cut_short(grid):
    X, y, _ = noisy(400, 5)
    arguments = SVC(max_iter=60), grid, X, y > 0
    assert_array_equal(scores(GridSearchCV, *arguments), scores(model_selection.GridSearchCV, *arguments))


WORDS = [[1, 2], [1, 3], [7, 8], [7, 9], [1, 2, 4], [8, 9, 5]]
BITS = np.array([[3, 0], [1, 0], [192, 7], [128, 7], [2, 0], [64, 6]])


@pytest.mark.parametrize(
    "rows",
    [
        WORDS,
        WORDS[:4] * 2,
        [" ".join(map(str, row)) for row in WORDS],
        *(BITS.astype(dtype) for dtype in (np.uint8, np.int32, np.int64, np.float32)),
        pd.DataFrame(BITS, columns=["low", "high"]),
        sp.csr_array(BITS),
    ],
    ids=lambda rows: f"{type(rows).__name__}-{getattr(rows, 'dtype', '')}",
)
@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: 2 * (RBF() ** 0) * f], ids=["alone", "composed"])
def test_a_function_gets_the_users_own_rows_in_any_batch(rows, wrap):
    seen = set()

    def texts(block):
        seen.add((type(block), getattr(block, "dtype", None)))
        return block if isinstance(block, list) else np.asarray(sp.csr_array(block).toarray()).tolist()

    def equal(A, B):
        return np.array([[float(a == b) for b in texts(B)] for a in texts(A)])

    kernel = wrap(equal)
    if kernel is not equal and isinstance(rows, list):
        kernel = 2 * FeatureMap(lambda block: np.ones((len(block), 1))) * equal
    y = np.resize([0, 0, 1, 1], len(texts(rows)))
    model = SVC(kernel=kernel, C=10).fit(rows, y)
    assert_array_equal(model.predict(rows), y)
    assert_array_equal(model.predict(rows[:1]), y[:1])
    assert seen == {(type(rows), getattr(rows, "dtype", None))}


@pytest.mark.parametrize("form", [np.ndarray.tolist, pd.DataFrame, lambda X: X.astype(np.uint8)])
@pytest.mark.parametrize(
    "kernel", [lambda A, B: A[:, :1] @ B.T / 9, FeatureMap(lambda X: X * 2)], ids=["function", "map"]
)
def test_matrix_arithmetic_works_on_lists_frames_and_bytes(form, kernel):
    X = form(np.array([[50], [100], [200], [250]]))
    assert_allclose(SVC(kernel=kernel).fit(X, [0, 0, 1, 1]).decision_function(X), [-2, -1, 1, 2], atol=1e-3)


def test_bit_arithmetic_keeps_its_bytes():
    X = np.random.default_rng(0).integers(256, size=(60, 3), dtype=np.uint8)
    halves = np.hstack([X // 16, X % 16]).astype(float)
    model = SVC(kernel=FeatureMap(lambda X: np.hstack([X >> 4, (X << 4) >> 4])), tol=1e-8).fit(X, X[:, 0] > 99)
    plain = SVC(kernel="linear", tol=1e-8).fit(halves, X[:, 0] > 99)
    assert_allclose(model.decision_function(X), plain.decision_function(halves), atol=1e-5)


def test_a_constant_can_be_added_to_a_kernel_on_text():
    kernel = (Function(lambda A, B: np.array([[len(set(a) & set(b)) for b in B] for a in A])) + 1) ** 2
    assert_array_equal(SVC(kernel=kernel).fit(["ab", "ac", "xy", "xz"], [0, 0, 1, 1]).predict(["ad", "xw"]), [0, 1])


@pytest.mark.parametrize("n", [50, 200, 333, 900])
def test_a_warm_start_may_shrink_to_nothing(n):
    X, y, _ = noisy(n, 3)
    model = SVR(warm_start=True).fit(X, y).set_params(epsilon=10).fit(X, y)
    assert_allclose(model.predict(X), (y.min() + y.max()) / 2, atol=1e-3)


@pytest.mark.parametrize("n", [60, 3000])
def test_an_edit_in_place_takes_effect(n):
    X, y, Z = noisy(n, 20)
    model = SVC().fit(X, y > 0)
    model.predict(Z)
    for edit in ("intercept_", "dual_coef_", "support_vectors_"):
        getattr(model, edit)[..., -1] *= -1.5
        assert_allclose(model.decision_function(Z), gaussian_values(model, Z), atol=1e-3)
    model.kernel_.gamma *= 2
    assert_allclose(model.decision_function(Z), gaussian_values(model, Z), atol=1e-3)


def test_an_array_too_large_to_watch_can_only_be_replaced():
    X, y, Z = noisy(900, 300)
    model = SVC().fit(X, np.digitize(y, [-1, 1]) == 1)
    model.predict(Z)
    with pytest.raises(ValueError, match="read-only"):
        model.support_vectors_ *= 0.5
    model.support_vectors_ = mine = model.support_vectors_ * 0.5
    model.predict(Z)
    mine += 1
    assert_allclose(model.decision_function(Z), gaussian_values(model, Z), atol=1e-3)


def peak_megabytes(work):
    work()  # compiles
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kernel", ["rbf", RBF(1e-3) + 1], ids=str)
def test_the_budget_holds_for_sparse_rows_against_dense_support_vectors(kernel):
    X, y, _ = noisy(40, 3000)
    model, Z = SVC(kernel=kernel, cache_size=20).fit(X, y > 0), sp.random_array((8000, 3000), density=1e-3, rng=0)
    assert peak_megabytes(lambda: model.predict(Z.tocsr())) < 20


@pytest.mark.parametrize("form", [np.asfortranarray, lambda K: K.astype(np.float32), lambda K: K.astype(np.int32)])
def test_the_budget_holds_for_a_precomputed_matrix(form):
    X, y = make_blobs(2500, 4, centers=2, cluster_std=2, random_state=0)
    X = np.round(X)
    K, model = form(X @ X.T), SVC(kernel="precomputed", cache_size=20)
    assert peak_megabytes(lambda: model.fit(K, y).predict(K)) < 20
    assert_allclose(model.decision_function(K), SVC(kernel="linear").fit(X, y).decision_function(X), atol=0.03)


def test_the_budget_holds_for_the_coefficients_of_a_search_over_many_classes():
    X, y = make_blobs(3000, 10, centers=60, random_state=0)
    search = GridSearchCV(SVC(gamma=0.01, cache_size=24), {"C": np.logspace(0, 3, 12)}, cv=2, refit=False, n_jobs=2)
    assert peak_megabytes(lambda: search.fit(X, y)) < 24
    assert search.best_score_ > 0.99
