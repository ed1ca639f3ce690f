import numpy as np
import pytest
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
