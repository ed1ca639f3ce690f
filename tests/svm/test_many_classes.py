import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.model_selection
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from mercer.kernels import RBF
from mercer.kernels.formula import FormulaGram
from mercer.model_selection import GridSearchCV
from mercer.svm import SVC, certify
from mercer.svm.class_blocks import ClassBlocks
from mercer.svm.spaces import LinearSpace
from mercer.svm.validation import Data, take_sample


def classes_of(sizes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(sizes), 4))[y] * 1.5 + rng.normal(size=(len(y), 4)), y


@settings(max_examples=15)
@given(
    sizes=st.lists(st.sampled_from([1, 3, 20, 64, 65, 300, 500]), min_size=3, max_size=9),
    cost=st.sampled_from([0.1, 10, 1000]),
    seed=st.integers(0, 99),
)
def test_pairs_of_any_mix_of_sizes_are_libsvms(sizes, cost, seed):
    X, y = classes_of(sizes, seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y))
    options = {"C": cost, "gamma": 0.3, "decision_function_shape": "ovo"}
    model = SVC(**options).fit(X, y, weights)
    assert certify(model, X, y, weights).kkt_violation <= 2e-3
    exact = sklearn.svm.SVC(**options, tol=1e-6).fit(X, y, weights)
    assert_allclose(
        model.set_params(tol=1e-6).fit(X, y, weights).decision_function(X), exact.decision_function(X), atol=0.02
    )


@settings(max_examples=20)
@given(
    sizes=st.lists(st.sampled_from([1, 3, 20, 65, 600]), min_size=3, max_size=7),
    cost=st.sampled_from([0.003, 0.1]),
    offset=st.sampled_from([0, 1e6]),
    form=st.sampled_from([np.asarray, sp.csr_array]),
    seed=st.integers(0, 99),
)
def test_linear_pairs_of_any_mix_of_sizes_are_libsvms(sizes, cost, offset, form, seed):
    X, y = classes_of(sizes, seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y))
    options = {"kernel": "linear", "C": cost, "tol": 1e-6, "decision_function_shape": "ovo"}
    moved = form(X + np.array([offset, 0, 0, 0]))
    model, exact = SVC(**options).fit(moved, y, weights), sklearn.svm.SVC(**options).fit(X, y, weights)
    assert_allclose(sp.csr_array(model.coef_).toarray(), exact.coef_, atol=1e-3)
    assert_allclose(model.decision_function(moved), exact.decision_function(X), atol=0.02)


@pytest.mark.parametrize("is_text", [False, True])
def test_small_linear_pairs_are_solved_together(monkeypatch, is_text):
    X, y = classes_of([8] * 40)
    if is_text:
        X = sp.random_array((len(y), 5000), density=0.004, format="csr", random_state=0)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    monkeypatch.delattr(LinearSpace, "solve")
    model, exact = SVC(kernel="linear").fit(X, y), sklearn.svm.SVC(kernel="linear", tol=1e-6).fit(X, y)
    assert sp.issparse(model.coef_) == is_text
    assert abs(model.coef_ - exact.coef_).max() < 0.02
    assert certify(model, X, y).kkt_violation <= 2e-3


@pytest.mark.parametrize(("cost", "apart", "unit"), [(1e-6, 300, 1), (1, 0, 1e7)], ids=["tiny cost", "huge column"])
def test_a_linear_pair_among_many_is_that_pair_alone(cost, apart, unit):
    X, y = classes_of([30, 50] * 3)
    X = (X + apart * (y[:, None] // 2 - 1)) * [unit, 1, 1, 1]
    model = SVC(kernel="linear", C=cost, class_weight={1: 0.7}, decision_function_shape="ovo").fit(X, y)
    alone = SVC(kernel="linear", C=cost, class_weight={1: 0.7}, tol=1e-5).fit(X[y < 2], y[y < 2])
    expected = -alone.decision_function(X[y < 2])
    assert_allclose(model.decision_function(X[y < 2])[:, 0], expected, atol=0.02 * np.ptp(expected))


@pytest.mark.parametrize("kernel", ["rbf", lambda A, B: rbf_kernel(A, B, gamma=0.3)], ids=["built in", "function"])
@pytest.mark.parametrize("scoring", [None, "top_k_accuracy"])
def test_a_search_over_many_small_classes_scores_as_refits_do(kernel, scoring):
    X, y = classes_of([9, 15, 24] * 12)
    model, grid = {"kernel": kernel, "gamma": 0.3, "tol": 1e-7}, {"C": [10, 0.5, 200]}
    ours = GridSearchCV(SVC(**model), grid, cv=3, scoring=scoring).fit(X, y)
    theirs = sklearn.model_selection.GridSearchCV(sklearn.svm.SVC(**model), grid, cv=3, scoring=scoring).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1 / len(y))


def test_more_pairs_than_one_batch_holds_on_any_number_of_threads():
    X, y = classes_of([40] * 90)
    one, every = SVC(n_jobs=1).fit(X, y), SVC().fit(X, y)
    assert_array_equal(one.dual_coef_, every.dual_coef_)
    assert np.mean(one.predict(X[:500]) == sklearn.svm.SVC().fit(X, y).predict(X[:500])) > 0.99


def test_max_iter_holds_for_each_pair():
    with pytest.warns(ConvergenceWarning):
        model = SVC(C=100, max_iter=25).fit(*classes_of([50] * 6))
    assert model.n_iter_.max() == 25
    assert model.fit_status_ == 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_predictions_follow_the_float64_values_right_up_to_the_boundary(n_classes):
    X, y = classes_of([1500] * n_classes, seed=3)
    X = X + np.random.default_rng(0).normal(size=X.shape)
    model = SVC(C=300, gamma=0.3).fit(X, y)
    inner, outer = X[:300].copy(), X[300:600].copy()
    for _ in range(25):  # far closer than float32 can tell
        middle = (inner + outer) / 2
        same = model.predict(middle) == model.predict(inner)
        inner[same], outer[~same] = middle[same], middle[~same]
    rows = np.vstack([inner, outer])
    scores = model.decision_function(rows)
    assert_array_equal(model.predict(rows), scores > 0 if n_classes == 2 else np.rint(scores).argmax(axis=1))


@given(sizes=st.lists(st.integers(1, 150), min_size=3, max_size=3), dtype=st.sampled_from([np.float32, np.float64]))
def test_a_block_that_is_joined_from_its_classes_is_the_plain_block(sizes, dtype):
    X, y = classes_of(sizes)
    gram, sample = RBF(0.3).gram(X), take_sample(Data(X, y, np.ones(len(y)), np.arange(3)), np.arange(len(y)))
    pair = sample.rows[sample.y != 1]
    for rows in (pair, pair[::-1].copy(), pair[1:]):
        joined = ClassBlocks(gram, sample).block(rows, rows, dtype)
        assert_array_equal(joined[:, : len(rows)], gram.block(rows, rows, dtype)[:, : len(rows)])
        assert rows is not pair or not joined[:, len(rows) :].any()


def test_the_pairs_of_wide_classes_compute_each_value_about_once(monkeypatch):
    def counted(gram, out, rows, columns):
        counts.append(len(rows) * len(columns) / (1 + (rows is columns)))
        fill(gram, out, rows, columns)

    counts, fill = [], FormulaGram.fill
    monkeypatch.setattr(FormulaGram, "fill", counted)
    X, y = np.random.default_rng(0).normal(size=(4000, 100)), np.arange(4000) % 10
    model = SVC().fit(X, y)
    assert sum(counts) < 0.51 * 4000**2
    assert certify(model, X, y).kkt_violation <= 2e-3
