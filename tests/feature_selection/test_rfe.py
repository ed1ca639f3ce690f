import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import feature_selection as theirs
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer import svm
from mercer.feature_selection import RFE, RFECV
from mercer.io import load, save
from mercer.kernels import RBF, Cauchy, Laplacian, Polynomial
from mercer.kernels.ablation import column_contributions
from mercer.model_selection import sharing

X, Y = make_classification(60, 24, n_informative=5, n_classes=3, random_state=0)
LINEAR = {"kernel": "linear", "tol": 1e-9}


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("step", [1, 0.2])
@pytest.mark.parametrize(("kind", "y"), [("SVC", Y), ("SVC", Y > 0), ("NuSVC", Y), ("SVR", X[:, 0] - X[:, 5] ** 3)])
def test_linear_rankings_are_libsvms(kind, y, step, form):
    weights = 1.0 + np.arange(60) % 2
    found = RFE(getattr(svm, kind)(**LINEAR), n_features_to_select=5, step=step).fit(form(X), y, sample_weight=weights)
    expected = theirs.RFE(getattr(sklearn.svm, kind)(**LINEAR), n_features_to_select=5, step=step)
    assert_array_equal(found.ranking_, expected.fit(X, y, sample_weight=weights).ranking_)


def test_wide_sparse_rows_are_ranked_as_dense_ones():
    found, expected = (RFE(svm.SVC(**LINEAR)).fit(form(X[:20]), Y[:20]) for form in (sp.csr_array, np.asarray))
    assert_array_equal(found.ranking_, expected.ranking_)


def test_a_small_share_keeps_one_column():
    found, expected = (RFE(svm.SVC(**LINEAR), n_features_to_select=wanted).fit(X, Y) for wanted in (0.01, 1))
    assert_array_equal(found.ranking_, expected.ranking_)


def test_a_huge_column_leaves_nothing_behind_when_it_goes():
    data = X * np.where(np.arange(24) == 3, 300, 1) + 1e6
    found, expected = (
        kind(svm.SVC(kernel="linear", tol=1e-6), n_features_to_select=3).fit(data, Y) for kind in (RFE, theirs.RFE)
    )
    assert_array_equal(found.ranking_, expected.ranking_)


@pytest.mark.parametrize("scoring", [None, "roc_auc", lambda model, X, y: -len(model.support_)])
def test_cross_validated_scores_are_those_of_refits(scoring, tmp_path):
    options = {"cv": 3, "step": 3, "scoring": scoring, "min_features_to_select": 2}
    with sharing() as report:
        found = RFECV(svm.SVC(**LINEAR), checkpoint=tmp_path, **options).fit(X, Y > 0)
        resumed = RFECV(svm.SVC(**LINEAR), checkpoint=tmp_path, **options).fit(X, Y > 0)
    assert (len(report.shared), len(report.resumed)) == (3, 3)
    expected = theirs.RFECV(svm.SVC(**LINEAR), **options).fit(X, Y > 0)
    for key, values in expected.cv_results_.items():
        assert_allclose(found.cv_results_[key], values, err_msg=key)
        assert_allclose(resumed.cv_results_[key], values, err_msg=key)
    assert_array_equal(found.ranking_, expected.ranking_)


def test_every_copy_of_a_repeated_row_counts():
    train = np.random.default_rng(0).integers(60, size=60)
    options = {"cv": [(train, np.setdiff1d(np.arange(60), train))], "step": 3, "scoring": "roc_auc"}
    found, expected = (kind(svm.SVC(C=0.01, **LINEAR), **options).fit(X, Y > 0) for kind in (RFECV, theirs.RFECV))
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


@settings(max_examples=25)
@given(
    st.sampled_from([RBF(0.2), Laplacian(0.2), Cauchy(2), Polynomial(3, 0.1)]), st.integers(1, 70), st.integers(2, 9)
)
def test_guyons_criterion_is_the_fall_in_the_squared_norm(kernel, n_rows, n_columns):
    rng = np.random.default_rng(n_rows)
    vectors, beta = rng.normal(size=(n_rows, n_columns)), rng.normal(size=n_rows)
    expected = [beta @ (kernel(vectors) - kernel(np.delete(vectors, j, axis=1))) @ beta for j in range(n_columns)]
    assert_allclose(column_contributions(kernel, vectors, beta), expected, atol=1e-9)


def test_a_nonlinear_kernel_finds_columns_that_matter_only_together(tmp_path):
    data = np.random.default_rng(0).normal(size=(300, 10))
    y = data[:, 2] * data[:, 7] > 0
    selector = RFECV(svm.SVC(C=10), cv=3).fit(data, y)
    assert selector.get_support(indices=True).tolist() == [2, 7]
    save(selector, tmp_path / "selector.mercer")
    assert_array_equal(load(tmp_path / "selector.mercer").predict(data), selector.predict(data))


@parametrize_with_checks([RFE(svm.SVC(kernel="linear")), RFECV(svm.SVR(), cv=2)])
def test_scikit_learns_contract(estimator, check):
    check(estimator)
