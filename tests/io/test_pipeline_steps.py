"""scikit-learn's usual pipeline steps in a model file."""

import numpy as np
import pandas as pd
import pytest
from sklearn import compose, decomposition, impute, preprocessing
from sklearn import feature_selection as selection
from sklearn.base import clone
from sklearn.pipeline import make_pipeline, make_union

from mercer.io import ModelFileError, load, save
from mercer.model_selection import GridSearchCV
from mercer.svm import SVC, SVR

RANDOM = np.random.default_rng(0)
y = np.arange(60) % 2
X = RANDOM.random((60, 4)) + y[:, None]
TABLE = pd.DataFrame(
    {
        "age": np.where(np.arange(60) % 7, X[:, 0], np.nan),
        "town": RANDOM.choice(["York", "Leeds", "Hull", None], 60),
        "ward": pd.Categorical(RANDOM.choice(["a", "b"], 60)),
        "floor": RANDOM.integers(0, 3, 60),
    }
)
LATER = TABLE.iloc[:8].assign(town=["Paris", None, "Hull", "York"] * 2, age=[np.nan, 1e9] * 4)


@pytest.fixture
def round_trip(tmp_path):
    return lambda model: save(model, tmp_path / "model") or load(tmp_path / "model")


@pytest.mark.parametrize(
    "step",
    [
        impute.KNNImputer(),
        impute.SimpleImputer(missing_values=pd.NA, strategy="constant", fill_value=-1),
        decomposition.PCA(2, whiten=True),
        decomposition.TruncatedSVD(2, random_state=0),
        selection.SelectKBest(selection.chi2, k=2),
        selection.SelectPercentile(selection.f_regression, percentile=50),
        selection.SelectFdr(),
        selection.SelectFpr(),
        selection.SelectFwe(),
        selection.VarianceThreshold(),
        preprocessing.FunctionTransformer(np.log1p, np.expm1),
        preprocessing.PolynomialFeatures(),
        preprocessing.PowerTransformer(),
        make_union(decomposition.PCA(1), "passthrough"),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_step_answers_and_refits_as_before(round_trip, step):
    for saved in (round_trip(clone(step).fit(X, y)), round_trip(step).fit(X, y)):
        np.testing.assert_array_equal(saved.transform(X + 1), clone(step).fit(X, y).transform(X + 1))


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize(
    "encoder",
    [
        preprocessing.OneHotEncoder(handle_unknown="ignore", drop="if_binary", dtype=int),
        preprocessing.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3, drop="first"),
        preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2),
        preprocessing.TargetEncoder(),
        make_pipeline(impute.SimpleImputer(strategy="constant"), preprocessing.OneHotEncoder(handle_unknown="ignore")),
    ],
    ids=lambda encoder: type(encoder).__name__,
)
def test_a_searched_pipeline_for_a_table(round_trip, encoder):
    columns = compose.make_column_transformer(
        (impute.SimpleImputer(add_indicator=True), TABLE.columns[:1]),
        (encoder, compose.make_column_selector(dtype_exclude=[np.number, bool])),
        remainder="passthrough",
    )
    search = GridSearchCV(make_pipeline(columns, SVC()), {"svc__C": [1, 10]}, cv=2).fit(TABLE, y)
    loaded = round_trip(search)
    np.testing.assert_array_equal(loaded.decision_function(LATER), search.decision_function(LATER))
    names = (model.best_estimator_[0].get_feature_names_out().tolist() for model in (loaded, search))
    assert next(names) == next(names)


def test_frames_and_transformed_targets(round_trip):
    columns = compose.make_column_transformer((preprocessing.OrdinalEncoder(), ["ward"]), ("passthrough", slice(3, 4)))
    columns.set_output(transform="pandas").fit(TABLE)
    pd.testing.assert_frame_equal(round_trip(columns).transform(LATER), columns.transform(LATER))
    model = compose.TransformedTargetRegressor(SVR(), func=np.log, inverse_func=np.exp).fit(X, X[:, 0])
    np.testing.assert_array_equal(round_trip(model).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("_n_features_outs", [1]),
        ("_default_to_infrequent_mappings", [np.array([0, 1, 99, 2])]),
        ("_drop_idx_after_grouping", np.array([7], object)),
    ],
)
def test_an_encoder_that_would_write_outside_its_matrix_is_refused(round_trip, name, value):
    encoder = preprocessing.OneHotEncoder(max_categories=3, drop="first").fit(TABLE[["town"]])
    setattr(encoder, name, value)
    with pytest.raises(ModelFileError, match="do not fit its categories"):
        round_trip(encoder)
