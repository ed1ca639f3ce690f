"""scikit-learn's own code must give our answers from what `to_sklearn` builds."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from mercer import kernels as k
from mercer.bayes import GaussianBayes
from mercer.cluster import KMeans, KMeansClassifier
from mercer.decomposition import PCA, KernelPCA, RobustPCA
from mercer.export import ExportError, to_sklearn
from mercer.feature_selection import RFE, RFECV
from mercer.kernel_ridge import KernelRidge, KernelRidgeClassifier, KernelRidgeCV
from mercer.linear_model import TSVD, LandweberClassifier, Ridge, RidgeClassifier, RidgeCV
from mercer.model_selection import GridSearchCV
from mercer.preprocessing import Scaler, TableEncoder
from mercer.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from mercer.tuning import Average, TunedModel

RANDOM = np.random.default_rng(0)
CODES = np.arange(60) % 3
X = RANDOM.normal(size=(60, 4)) + np.eye(4)[CODES]
NEW = 2 * RANDOM.normal(size=(50, 4))
LABELS = np.array(["ant", "bee", "wasp"])[CODES]
METHODS = ("predict", "decision_function", "predict_proba", "transform", "score_samples")


def assert_alike(model, rows, methods=METHODS, tolerance=1e-7):
    stored = pickle.dumps(to_sklearn(model))
    assert b"mercer" not in stored
    twin = pickle.loads(stored)
    for method in filter(lambda method: hasattr(model, method), methods):
        found, expected = getattr(twin, method)(rows), getattr(model, method)(rows)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, atol=tolerance, err_msg=method, strict=True)
        else:
            assert found.tolist() == expected.tolist()
    return twin


@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        SVC(kernel="linear", decision_function_shape="ovo"),
        SVC(kernel=k.RBF(sigma=2), break_ties=True),
        NuSVC(kernel=k.Polynomial(2, 0.3, 1.5)),
        SVR(kernel="poly"),
        NuSVR(),
        OneClassSVM(),
        Ridge(),
        RidgeCV(),
        RidgeClassifier(),
        TSVD(2),
        LandweberClassifier(),
        KernelRidge(kernel=k.Laplacian(0.2)),
        KernelRidge(kernel="cosine"),
        KernelRidgeCV(kernel="rbf", fit_intercept=True),
        PCA(3),
        KernelPCA(3),
        KernelPCA(3, kernel=k.RBF(sigma=3)),
        KMeans(4, random_state=0),
        RFE(SVC(kernel="linear")),
        RFECV(Ridge(), cv=2),
        Scaler("range"),
        GridSearchCV(make_pipeline(Scaler(), PCA(), SVC()), {"svc__kernel": [k.RBF(0.1), "linear"]}, cv=2),
        OneVsRestClassifier(SVC()),
        make_pipeline(make_column_transformer((PCA(1), [0, 1]), remainder=KMeans(2, random_state=0)), SVR()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_same_answers(model):
    for rows, new, labels in (
        (X, NEW, LABELS),
        (*(pd.DataFrame(part, columns=list("abcd")) for part in (X, NEW)), CODES == 1),
    ):
        target = X[:, 0] ** 2 + 5 if is_regressor(model) else labels
        twin = assert_alike(clone(model).fit(rows, target), new)
    clone(twin).fit(rows, target)  # Its parameters are ones that scikit-learn takes.


@pytest.mark.parametrize("covariance", ["shared", "separate"])
def test_gaussian_bayes_is_discriminant_analysis(covariance):
    for labels in (LABELS, CODES == 1):
        model = GaussianBayes(covariance=covariance).fit(np.c_[X * [1, 100, 1, 1], np.ones(60)], labels)
        assert_alike(model, np.c_[NEW, NEW[:, 0]], ["predict", "predict_proba"])


def test_other_shapes_of_data():
    assert_alike(SVC().fit(sp.csr_array(X), LABELS), sp.csr_array(NEW))
    assert_alike(SVR().fit(sp.csr_array(X), CODES), NEW)
    assert_alike(SVR(epsilon=100).fit(X, CODES), NEW)
    assert_alike(SVC(kernel="precomputed").fit(X @ X.T, LABELS), NEW @ X.T)
    assert_alike(SVC(tol=1e-9).fit(X.astype(np.float32), LABELS), NEW)
    assert_alike(RidgeClassifier().fit(X, X > 0), NEW)
    assert_alike(KernelRidge(fit_intercept=True).fit(X, X[:, :2] ** 2), NEW)
    assert_alike(PCA(whiten=True).fit(X[:3]), NEW, ["transform"])
    assert to_sklearn(SVC(kernel="linear").fit(X, LABELS)).coef_ == pytest.approx(
        SVC(kernel="linear").fit(X, LABELS).coef_
    )


def test_what_differs_is_warned_of(people):
    with pytest.warns(UserWarning, match="by the vote"):  # LIBSVM couples the pairs only to this tolerance.
        assert_alike(SVC(probability=True).fit(X, LABELS), NEW, ["decision_function", "predict_proba"], 5e-3)
    table, classes, _, later = people
    model = TunedModel(make_pipeline(TableEncoder({"visits": "category"}), SVC()), 1.0).fit(table, classes)
    later = later.drop([3, 4, 5, 6, 15, 16, 18]).astype({"visits": int})  # scikit-learn mends no spelling
    with pytest.warns(UserWarning, match="calibration"):
        assert_alike(model, later, ["predict"])
    assert_alike(model.pipeline[0], later)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (SVC(kernel="cauchy"), "SVC with the kernel Cauchy"),
        (SVC(kernel=k.RBF([1, 2, 3, 4])), "kernel RBF"),
        (SVC(kernel=lambda A, B: A @ B.T), "kernel Function"),
        (make_pipeline(RobustPCA(), SVC()), "mercer.decomposition.RobustPCA"),
        (KMeansClassifier(), "KMeansClassifier"),
        (KernelRidgeClassifier(), "KernelRidgeClassifier"),
        (TunedModel(make_pipeline(Average([KernelRidgeClassifier()], [1]))), "Average, .* --model svm"),
        (GaussianBayes(costs=1 - np.eye(3)), "costs"),
        (type("Mine", (SVC,), {})(), "Mine"),
    ],
)
@pytest.mark.filterwarnings("error:.*calibration")
def test_what_scikit_learn_lacks_is_refused_by_name(model, name):
    with pytest.raises(ExportError, match=name):
        to_sklearn(model.fit(X, LABELS))
