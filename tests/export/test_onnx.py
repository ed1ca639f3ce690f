"""Every graph, run by onnxruntime, against the model that it came from."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn import compose, decomposition, feature_selection, impute, linear_model, preprocessing
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline, make_union

from mercer import kernels as k
from mercer.bayes import GaussianBayes
from mercer.cluster import KMeans, KMeansClassifier
from mercer.decomposition import PCA, FukunagaKoontz, KernelPCA, RobustPCA
from mercer.export import ExportError, to_onnx
from mercer.feature_selection import RFE
from mercer.filters import FilterBank
from mercer.kernel_ridge import (
    KernelRidge,
    KernelRidgeClassifier,
    KernelRidgeCV,
    LearnedMetricClassifier,
    LearnedMetricRegressor,
)
from mercer.linear_model import TSVD, LandweberClassifier, Ridge, RidgeClassifier, RidgeCV
from mercer.local import LocalModels
from mercer.model_selection import GridSearchCV
from mercer.preprocessing import Scaler, TableEncoder
from mercer.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from mercer.tuning import Average, TunedModel

RANDOM = np.random.default_rng(0)
CODES = np.arange(80) % 4
X = RANDOM.normal(size=(80, 5)) + 1.5 * np.eye(5)[CODES]
LABELS, VALUES = np.array(["ant", "bee", "été", "wasp"])[CODES], np.sin(X[:, 0]) + X[:, 1]
NEW = np.r_[X[:10], 2 * RANDOM.normal(size=(200, 5)), np.zeros((1, 5))]
COUNTS = np.r_[RANDOM.poisson(0.8, (99, 5)), np.zeros((1, 5))]
EXACT = {"tol": 1e-9}  # A looser SVM may predict in float32.


def fitted(model, rows=X):
    return clone(model).fit(rows, VALUES if is_regressor(model) else LABELS)


@pytest.mark.parametrize(
    "kernel",
    [
        *("linear", "rbf", "poly", "sigmoid", "laplacian", "cauchy", "matern", "tanimoto"),
        k.Matern([1, 2, 3, 4, 5], 0.5),
        k.Matern(2, 2.5),
        k.RBF([0.1, 0, 0.3, 0.2, 0.1]),
        k.Laplacian([0.1, 0.2]).on([4, 0]),
        0.3 * k.RBF(0.1).on(slice(0, 3)) * k.Cauchy(3.0) + (k.Linear() * 0.1 + 1) ** 3 + k.exp(k.Polynomial(0)),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::mercer.svm.IndefiniteKernelWarning")
def test_kernels(assert_answers_alike, kernel):
    assert_answers_alike(fitted(SVC(kernel=kernel, **EXACT)), NEW)


@pytest.mark.parametrize("kernel", ["chi2", "intersection", "minmax", "tanimoto"])
def test_kernels_for_counts_with_empty_rows(assert_answers_alike, kernel):
    assert_answers_alike(fitted(SVR(kernel=kernel, **EXACT), COUNTS[20:]), COUNTS.astype(np.uint8))


MODELS = [
    SVC(decision_function_shape="ovo", **EXACT),
    SVC(break_ties=True, C=100, **EXACT),
    SVC(probability=True, **EXACT),
    NuSVC(**EXACT),
    SVR(epsilon=100),
    NuSVR(**EXACT),
    OneClassSVM(tol=1e-7),
    KernelRidge(1e-6, kernel=k.Matern(3, 0.5)),
    KernelRidge(kernel="cosine"),
    KernelRidgeCV(kernel="laplacian", fit_intercept=True),
    KernelRidgeClassifier(kernel="rbf"),
    KernelRidge(kernel="rbf", n_centres=20, random_state=0),
    LearnedMetricRegressor("full", scaling="rank", n_steps=2),
    LearnedMetricClassifier("warped", kernel="laplacian", n_steps=2),
    Average([LearnedMetricRegressor(n_steps=2, cell_size=25), SVR(**EXACT)], [0.7, 0.3]),
    Average(
        [KernelRidgeClassifier(kernel="rbf"), TunedModel(make_pipeline(SVC(decision_function_shape="ovo", **EXACT)))],
        [2, 1],
    ),
    Ridge(),
    RidgeCV(fit_intercept=False),
    RidgeClassifier(),
    TSVD(2),
    LandweberClassifier(),
    PCA(3, whiten=True),
    KernelPCA(3),
    KernelPCA(3, kernel="cosine"),
    KernelPCA(3, kernel="rbf", gamma=1e-3),
    KMeans(5, random_state=0),
    KMeansClassifier(9, random_state=0),
    GaussianBayes(covariance="shared"),
    GaussianBayes(covariance="separate", costs=RANDOM.random((4, 4))),
    RFE(SVC(**EXACT), n_features_to_select=3),
    GridSearchCV(make_pipeline(Scaler(), PCA(3), SVC(**EXACT)), {"svc__C": [1, 10]}, cv=2),
    make_pipeline("passthrough", make_pipeline(KMeans(4, random_state=0), Ridge())),
    compose.TransformedTargetRegressor(SVR(**EXACT), transformer=preprocessing.MinMaxScaler()),
    compose.TransformedTargetRegressor(SVR(**EXACT), func=np.positive, inverse_func=np.expm1, check_inverse=False),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_models_on_far_rows_and_large_offsets(assert_answers_alike, model):
    rows = np.r_[NEW[10:], [[1e9, 0, 0, 0, 0], [0, 1e4, -1e4, 0, 0]]]
    assert_answers_alike(fitted(model), rows, 1e-7)
    assert_answers_alike(fitted(model, X + 1e6), rows + 1e6, 1e-7)


@pytest.mark.parametrize("labels", [CODES == 0, CODES % 2 * 7 - 3, CODES % 2 * 1.0, LABELS.astype(object)[CODES % 2]])
def test_two_classes_of_any_type(assert_answers_alike, labels):
    for model in (SVC(**EXACT), SVC(probability=True, **EXACT), RidgeClassifier(), FukunagaKoontz(), GaussianBayes()):
        assert_answers_alike(model.fit(X, labels), NEW)
    assert json.loads(to_onnx(model).metadata_props[0].value) == model.classes_.tolist()


def test_other_shapes_of_data(assert_answers_alike):
    assert_answers_alike(Ridge().fit(X, X[:, :2] ** 2), NEW)
    assert_answers_alike(KernelRidge(fit_intercept=True).fit(sp.csr_array(X), X[:, :2] ** 2), NEW)
    assert_answers_alike(RidgeClassifier().fit(X, X[:, :3] > 0), NEW)
    assert_answers_alike(fitted(SVC(kernel="precomputed", **EXACT), X @ X.T), NEW @ X.T)
    assert_answers_alike(KernelPCA(2, kernel="precomputed").fit(X @ X.T), NEW @ X.T)
    assert_answers_alike(fitted(SVC(**EXACT), sp.csr_array(X)), NEW)
    assert_answers_alike(fitted(SVC(class_weight={"bee": 0}, **EXACT)), NEW)
    assert_answers_alike(PCA(2).fit(X.reshape(-1, 2, 5)), NEW[:10].reshape(-1, 2, 5))
    assert_answers_alike(
        GaussianBayes(covariance="separate").fit(X.reshape(20, 20), CODES[:20]), NEW[:200].reshape(50, 20)
    )
    frame = pd.DataFrame(X, columns=["prediction", "/1", "c d", "é", "e"])
    model = fitted(SVR(kernel=k.RBF().on(["é", "/1"]), **EXACT), frame)
    assert [one.name for one in to_onnx(model, frame.iloc[:, ::-1]).graph.input] == list(frame)


@pytest.mark.parametrize(("cell_size", "n_blended"), [(7, 4), (12, 1), (30, 9), (80, 4)])
def test_local_models_with_cells_that_lack_classes(assert_answers_alike, cell_size, n_blended):
    rows, new = X + 3 * np.eye(5)[CODES], np.r_[NEW[10:] * 2, [[1e9, 0, 0, 0, 0]]]
    for inner, y in ((SVC(**EXACT), LABELS), (SVC(probability=True, **EXACT), CODES == 0), (Ridge(), X[:, :2] ** 2)):
        assert_answers_alike(LocalModels(inner, cell_size=cell_size, n_blended=n_blended).fit(rows, y), new, 1e-7)


def test_local_models_of_repeated_rows(assert_answers_alike):
    assert_answers_alike(LocalModels(Ridge(), cell_size=8).fit(np.ones((80, 5)), VALUES), NEW)


def test_a_huge_training_row_leaves_pca_its_digits(assert_answers_alike):
    rows = np.r_[X, [[1e13, 0, 0, 0, 0]]]
    for model in (PCA(3), KernelPCA(3), KernelPCA(3, kernel="poly", degree=1)):
        assert_answers_alike(model.fit(rows), NEW, 1e-7)


def test_distances_keep_their_digits_in_clusters_far_apart(run):
    rows = X + 1e9 * (CODES[:, None] - 1)
    model = KMeans(4, init=rows[:4]).fit(rows)
    model.cluster_centers_ = rows
    new = np.r_[np.tile(rows, (40, 1)), rows + 1e-5]
    np.testing.assert_allclose(run(to_onnx(model), new)["transformed"], cdist(new, rows), rtol=1e-11)


@pytest.mark.parametrize("kernel", [k.RBF(0.2), k.Cauchy(2.0), k.Matern(2.0), k.Matern(2.0, 0.5)], ids=str)
def test_kernels_keep_their_digits_at_any_distance_from_the_median(assert_answers_alike, kernel):
    for gap in 0, 30, 300, 1e5, 1e9:
        rows = X + gap * (CODES[:, None] - 1)
        model = fitted(KernelRidge(kernel=kernel), rows)
        assert_answers_alike(model, np.r_[rows, rows + 1e-5, rows + 0.3], 1e-10)


@pytest.mark.parametrize("kernel", ["laplacian", "chi2", "intersection", "minmax"])
@pytest.mark.parametrize("copies", [1, 10])
def test_columns_of_few_values_among_others(assert_answers_alike, kernel, copies):
    rows, new = (np.tile(own, copies) for own in (np.c_[COUNTS[:80, :2], abs(X[:, :2]), CODES == 1], abs(NEW)))
    assert_answers_alike(fitted(KernelRidge(kernel=kernel, gamma=0.1), rows), np.r_[rows, new], 1e-11)


def test_values_whose_squares_overflow_are_far_from_everything(run):
    for kernel in ("rbf", "matern", "cauchy", "laplacian", "chi2"):
        model = fitted(SVR(kernel=kernel), np.c_[COUNTS[:80, :2], abs(X[:, :3])])
        assert run(to_onnx(model), np.array([[1e200, 1e308, 1e308, 0, 0]]))["prediction"] == model.intercept_


def test_a_training_row_whose_square_overflows(assert_answers_alike):
    model = fitted(KernelRidge(kernel="rbf"))
    model.X_fit_[0, 0] = 1e308
    assert_answers_alike(model, NEW)


@pytest.mark.parametrize("count", [0, 1, 2, 3277, 7001])
def test_any_number_of_rows(run, count):
    model = fitted(SVC(kernel=k.RBF(0.05) + k.Laplacian(0.05), **EXACT), np.tile(X, 4))
    rows = np.resize(np.tile(NEW, 4), (count, 20))
    expected = np.resize(model.decision_function(np.tile(NEW, 4)), (count, 4))
    np.testing.assert_allclose(run(to_onnx(model), rows)["scores"], expected, atol=1e-9)


SKLEARN_STEPS = [
    preprocessing.StandardScaler(),
    preprocessing.StandardScaler(with_mean=False),
    preprocessing.RobustScaler(),
    preprocessing.MinMaxScaler(clip=True),
    preprocessing.MaxAbsScaler(),
    *map(preprocessing.Normalizer, ("l1", "l2", "max")),
    preprocessing.QuantileTransformer(n_quantiles=32),
    preprocessing.QuantileTransformer(n_quantiles=50, output_distribution="normal"),
    preprocessing.PolynomialFeatures(3),
    make_pipeline(preprocessing.StandardScaler(), preprocessing.PowerTransformer()),
    make_pipeline(preprocessing.MinMaxScaler((1, 2), clip=True), preprocessing.PowerTransformer("box-cox")),
    preprocessing.FunctionTransformer(np.log1p),
    preprocessing.OneHotEncoder(handle_unknown="ignore"),
    impute.SimpleImputer(missing_values=0, add_indicator=True),
    decomposition.PCA(3, whiten=True),
    decomposition.TruncatedSVD(2),
    feature_selection.SelectKBest(k=2),
    make_union(PCA(1), preprocessing.StandardScaler()).set_params(transformer_weights={"pca": 0.3}),
]


@pytest.mark.parametrize("step", SKLEARN_STEPS, ids=lambda step: type(step).__name__)
def test_scikit_learns_transformers(assert_answers_alike, step):
    rows = np.c_[COUNTS[:80, :3], abs(X[:, 3:])]  # with ties
    assert_answers_alike(fitted(step, rows), np.r_[rows, abs(NEW), np.full((1, 5), 1e9)])


def test_float32_rows_are_scaled_as_they_were_in_training(assert_answers_alike):
    rows = (X + 1e6).astype(np.float32)
    assert_answers_alike(fitted(make_pipeline(preprocessing.StandardScaler(), SVC(**EXACT)), rows), rows, 1e-6)


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize(
    "encoder",
    [
        preprocessing.OneHotEncoder(handle_unknown="ignore", drop="if_binary"),
        preprocessing.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3, sparse_output=False),
        preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
        preprocessing.TargetEncoder(),
        make_pipeline(
            impute.SimpleImputer(strategy="most_frequent"), preprocessing.OneHotEncoder(handle_unknown="ignore")
        ),
    ],
    ids=lambda encoder: type(encoder).__name__,
)
def test_a_column_transformer_on_dirty_rows(assert_answers_alike, people, encoder):
    table, classes, _, later = people
    numbers = make_pipeline(impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    columns = compose.make_column_transformer(
        (numbers, ["age (years)", "serial", "visits"]), (encoder, ["town", "smokes"]), (clone(encoder), ["visits"])
    )
    table, later = (rows.astype({"town": object, "smokes": object}).fillna(np.nan) for rows in (table, later))
    model = make_pipeline(columns, SVC(probability=True, **EXACT)).fit(table, classes)
    assert_answers_alike(model, later.drop(1))  # To a graph, the empty text is a gap.
    assert to_onnx(model) == to_onnx(model, table)


def test_a_table_encoder_on_dirty_rows(assert_answers_alike, people):
    table, *_, later = people
    for rows in (table, later):
        count = len(rows)
        rows["seen"] = np.datetime64("2020-01-01") + np.arange(count) * np.timedelta64(30_000 // count * 97, "m")
        rows["weight"] = [f"{60 + number / 8}kg" for number in range(count)]
        rows["floor"] = np.arange(count) % (3 if rows is table else 5)
        rows.loc[5, ["seen", "weight"]] = None
    table["unit"], table["bus"] = ["mW", "MW", "kW"] * 40, ["7", "12", "Straße", "N1."] * 30
    later["unit"], later["bus"] = ["mW", "mw", "KW", " MW"] * 10, ["07", "12.0", "7.5", "STRAßE", "n1"] * 8
    later.loc[6, "seen"] = np.datetime64("2031-05-06")
    encoder = TableEncoder({"floor": "category", "bus": "category"}, timeline="seen").fit(table)
    days = (later["seen"] - pd.Timestamp(0)) / pd.Timedelta(days=1)
    fed = later.assign(seen=days, weight=later["weight"].str.removesuffix("kg").astype(float))
    for graph in (to_onnx(encoder, table), to_onnx(encoder)):
        assert_answers_alike(encoder, later, graph=graph, fed=fed)
        assert {one.name: one.doc_string for one in graph.graph.input if one.doc_string} == {
            "seen": "days since 1970-01-01",
            "weight": "in kg",
        }
    assert "id" not in [one.name for one in graph.graph.input]


@pytest.mark.parametrize("lean", [0, 0.4])
@pytest.mark.parametrize(
    "last", [SVC(C=100, decision_function_shape="ovo", **EXACT), RidgeClassifier(), KMeansClassifier(6, random_state=0)]
)
def test_a_tuned_models_calibration(assert_answers_alike, last, lean):
    for labels in (LABELS, CODES == 0, np.minimum(CODES, 2)):
        assert_answers_alike(
            TunedModel(make_pipeline(Scaler(), clone(last)), 2.0, lean, lean).fit(X, labels), NEW, 1e-7
        )


@pytest.mark.parametrize(
    ("model", "row", "cause"),
    [
        (SVC(), [np.nan, 0, 0, 0, 0], "NaN or infinity"),
        (RidgeClassifier(), [0, -np.inf, 0, 0, 0], "NaN or infinity"),
        (SVC(kernel="chi2"), [0, -1, 0, 0, 0], "no negative value"),
        (preprocessing.OneHotEncoder(), [0, 0.5, 0, 0, 0], "unknown category"),
    ],
)
def test_a_row_that_the_model_refuses_stops_the_run(run, model, row, cause):
    with pytest.raises(Exception, match=cause):
        run(to_onnx(fitted(model, COUNTS[:80])), np.array([np.zeros(5), row]))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (SVC(kernel=lambda A, B: A @ B.T), "Python function"),
        (SVC(kernel=k.RBF() + k.FeatureMap(np.square)), "FeatureMap"),
        (make_pipeline(RobustPCA(), SVC()), "mercer.decomposition.RobustPCA"),
        (FilterBank(), "mercer.filters.FilterBank"),
        (make_pipeline(PCA(), linear_model.LogisticRegression()), "LogisticRegression .* skl2onnx"),
        (make_pipeline(preprocessing.FunctionTransformer(np.cbrt), SVC()), "cbrt"),
        (type("Mine", (SVC,), {})(), "Mine"),
        (GridSearchCV(SVC(), {"C": [1]}, refit=False), "refit=False"),
    ],
)
def test_what_has_no_graph_is_refused_by_name(model, name):
    with pytest.raises(ExportError, match=name):
        to_onnx(fitted(model), X)


def test_other_faults_are_named(monkeypatch):
    with pytest.raises(NotFittedError):
        to_onnx(SVC(), X)
    with pytest.raises(ValueError, match="needs 5 columns, and X has 4"):
        to_onnx(fitted(SVC()), X[:, 1:])
    with pytest.raises(ExportError, match="'note' holds free text"):
        to_onnx(TableEncoder({"note": "words"}).fit(pd.DataFrame({"note": ["red hat", "hat"]})))
    with pytest.raises(ExportError, match="at most 2 GB"):
        to_onnx(fitted(SVC(), sp.hstack([X, sp.csr_array((80, 10**7))], "csr")))
    monkeypatch.delitem(sys.modules, "mercer.export.writing")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[onnx\]'"):
        to_onnx(fitted(SVC()), X)
