"""Mercer's estimators within pipelines that skl2onnx converts."""

import numpy as np
import onnx
import pytest
import skl2onnx
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from mercer.cluster import KMeans
from mercer.decomposition import PCA, RobustPCA
from mercer.export import ExportError
from mercer.feature_selection import RFE
from mercer.kernel_ridge import KernelRidge, LearnedMetricRegressor
from mercer.linear_model import Ridge, RidgeClassifier
from mercer.model_selection import GridSearchCV
from mercer.preprocessing import TableEncoder
from mercer.svm import SVC, SVR, OneClassSVM

X, y = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[y]


@pytest.mark.parametrize(("opset", "dtype"), [(13, np.float64), (None, np.float32)])
@pytest.mark.parametrize(
    ("steps", "target", "second"),
    [
        ([StandardScaler(), PCA(3), SVC(kernel="laplacian", probability=True)], NAMES, "predict_proba"),
        ([GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 9]}, cv=2)], y, "decision_function"),
        ([RFE(SVC(kernel="linear")), LogisticRegression()], NAMES, "predict_proba"),
        ([KMeans(4, random_state=0), RidgeClassifier()], y, "decision_function"),
        ([make_union(KMeans(2, random_state=0), PCA(1)), LogisticRegression()], y, "predict_proba"),
        ([LearnedMetricRegressor(n_steps=1), StandardScaler(), LearnedMetricRegressor(n_steps=1)], y, None),
        ([KMeans(4, random_state=0)], y, "transform"),
        ([StandardScaler(), OneClassSVM(nu=0.3, tol=0.1)], y, "decision_function"),
        ([VotingRegressor([("a", SVR()), ("b", Ridge()), ("c", KernelRidge(kernel="rbf"))])], y, None),
        ([OneVsRestClassifier(SVC())], y, None),
        ([CalibratedClassifierCV(SVC(), cv=2)], y == 1, "predict_proba"),
    ],
)
def test_pipelines(run, steps, target, second, opset, dtype):
    model, rows = make_pipeline(*steps).fit(X, target), (X + 0.013).astype(dtype)
    options = {"zipmap": False} if is_classifier(model) else None
    graph = skl2onnx.to_onnx(model, rows[:1], options=options, target_opset=opset)
    onnx.checker.check_model(graph)
    first, *others = run(graph, rows).values()
    if second is None:
        np.testing.assert_allclose(first.ravel(), model.predict(rows), atol=1e-4)
    else:
        assert first.ravel().tolist() == model.predict(rows).tolist()
        np.testing.assert_allclose(others[0].squeeze(), getattr(model, second)(rows), atol=1e-3)


def test_probabilities_come_by_class_as_they_do_for_other_classifiers(run):
    model = make_pipeline(PCA(2), SVC(probability=True)).fit(X, NAMES)
    found = run(skl2onnx.to_onnx(model, X[:1]), X[:1])
    assert found["output_label"].tolist() == ["setosa"]
    assert found["output_probability"] == [
        pytest.approx(dict(zip(model.classes_, model.predict_proba(X)[0], strict=True)), abs=1e-5)
    ]


def test_tables(run, people):
    table, classes, *_ = people
    table = table[["visits", "smokes"]].astype({"visits": np.float32, "smokes": object})
    columns = make_column_transformer((StandardScaler(), ["visits"]), (OneHotEncoder(), ["smokes"]))
    for model in (make_pipeline(columns, SVC()), make_pipeline(TableEncoder(), LogisticRegression())):
        graph = skl2onnx.to_onnx(model.fit(table, classes), table[:1])
        assert next(iter(run(graph, table).values())).tolist() == model.predict(table).tolist()


def test_a_model_without_a_graph_is_refused_by_name():
    with pytest.raises(ExportError, match="RobustPCA has no ONNX graph"):
        skl2onnx.to_onnx(make_pipeline(RobustPCA(), SVC()).fit(X, y), X[:1])
