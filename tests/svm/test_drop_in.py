"""Agreement with scikit-learn: its answers, its contract and its own tests."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer import svm

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


@parametrize_with_checks(
    [svm.NuSVC(nu=0.3, tol=1e-10), svm.SVC(kernel="linear", tol=1e-10)]
    + [getattr(svm, name)(tol=1e-10) for name in NAMES if name != "NuSVC"],
    expected_failed_checks=lambda model: (
        {"check_class_weight_classifiers": "its weights make any nu infeasible"} if type(model) is svm.NuSVC else {}
    ),
)
def test_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "precomputed"])
@pytest.mark.parametrize(
    ("n", "n_classes", "form"), [(90, 2, np.asarray), (150, 4, sp.csr_array), (900, 2, np.asarray)]
)
def test_fits_agree_with_libsvm(name, kernel, n, n_classes, form):
    X, y = make_classification(n, 12, n_informative=6, n_redundant=0, n_classes=n_classes, random_state=0)
    X = np.exp(X @ X.T / 200) if kernel == "precomputed" else form(X / 2 + 0.5)
    params = {"kernel": kernel, "tol": 1e-6} | ({"nu": 0.7} if name == "NuSVC" else {})
    ours, theirs = (getattr(module, name)(**params).fit(X, y) for module in (svm, sklearn.svm))
    method = "predict" if "SVR" in name else "decision_function"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=2e-3, rtol=2e-3)
    assert len(np.setxor1d(ours.support_, theirs.support_)) <= 2
    assert type(ours.dual_coef_) is type(theirs.dual_coef_)
    assert ours.intercept_.shape == theirs.intercept_.shape
    certificate = svm.certify(ours, X, y)
    assert certificate.kkt_violation <= 2e-6
    assert abs(certificate.duality_gap) <= 1e-4 * abs(certificate.dual_objective)


@pytest.mark.parametrize("labels", [["a", "b", "c"], [-7, 0, 3], [2.0, 5.0, 9.0], [False, True, True]])
@pytest.mark.parametrize("container", [np.array, list, pd.Series, pd.Categorical])
def test_any_kind_of_label(labels, container):
    X, y = np.repeat([[0.0], [5], [10]], 3, axis=0), container([label for label in labels for _ in range(3)])
    assert_array_equal(svm.SVC(C=100).fit(X, y).predict(X), y)


def test_a_function_sees_blocks_and_then_only_support_vectors():
    words = ["a" * (n % 7) + "b" * (n % 11) for n in range(2000)]
    y, seen = [word.count("a") > word.count("b") for word in words], []

    def counts(A, B):
        seen.append((len(A), len(B)))
        A, B = (np.array([[word.count("a"), word.count("b")] for word in block]) for block in (A, B))
        return A @ B.T

    model = svm.SVC(kernel=counts, C=100).fit(words, y)
    assert max(a * b for a, b in seen) < len(words) ** 2 / 10
    seen.clear()
    assert_array_equal(model.predict(words[:50]), y[:50])
    assert sum(b for _, b in seen) == len(model.support_) < 200


def test_batching_changes_no_value():
    X, y = make_classification(3000, 200, n_informative=30, n_classes=3, random_state=0)
    model = svm.SVC().fit(X, y)
    assert_array_equal(model.decision_function(X)[2990:2991], model.decision_function(X[2990:2991]))


def test_scikit_learns_own_tests(check_scikit_learns_tests):
    """Run from its installed wheel; sklearn_suite.py swaps our classes in and lists the exceptions."""
    modules = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
    check_scikit_learns_tests("sklearn_suite", modules)
