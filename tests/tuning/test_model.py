import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score

from mercer.tuning import Recipe, assess, column_importances, tune

FIXED = Recipe(grid={"C": [10], "gamma": [0.1]})
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(300, 3)), columns=list("abc")).assign(town=RANDOM.choice(["Ayr", "Ely"], 300))
AMOUNT = 2 * X.a + X.b
Y = AMOUNT > 0


@pytest.fixture(scope="module")
def model():
    return tune(X, Y, FIXED, estimate="none").model


def test_a_clone_is_unfitted_and_fits_to_the_same_model(model):
    twin = clone(model)
    for method in (twin.predict, twin.decision_function, twin.predict_proba):
        with pytest.raises(NotFittedError):
            method(X)
    np.testing.assert_array_equal(twin.fit(X, Y).predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert model.predict(X).dtype == bool and list(model.feature_names_in_) == list(X)


def test_scikit_learns_tools_take_it(model):
    assert cross_val_score(model, X, Y, cv=2, scoring="roc_auc").min() > 0.98
    assert get_scorer("roc_auc")(model, X, Y) == roc_auc_score(Y, model.pipeline.decision_function(X))
    assert GridSearchCV(model, {"pipeline__model__C": [1e-4, 10]}, cv=2).fit(X, Y).best_index_ == 1
    assert (np.diff(partial_dependence(model, X, ["a"], grid_resolution=4)["average"]) > 0).all()
    for whole in (
        CalibratedClassifierCV(model, cv=2),
        VotingClassifier([("tuned", model)], voting="soft"),
        BaggingClassifier(model, 2, random_state=0),
    ):
        assert whole.fit(X, Y).score(X, Y) > 0.95


def test_a_regressor_is_one_to_scikit_learn():
    model = tune(X, AMOUNT, FIXED, estimate="none").model
    assert not hasattr(model, "decision_function")
    assert cross_val_score(model, X, AMOUNT, cv=2).min() > 0.95


def test_polars_columns_are_matched_by_name(model):
    frame = pl.from_pandas(X)
    trained = tune(frame, pl.from_pandas(Y), FIXED, estimate="none").model
    for either in (model, trained):
        np.testing.assert_allclose(either.predict_proba(frame[:, ::-1]), model.predict_proba(X))
    with pytest.raises(ValueError, match="no column named 'a'"):
        model.predict(frame.drop("a"))


def test_importances_match_scikit_learns(model):
    ours = column_importances(assess(model, X, Y), X)
    theirs = permutation_importance(model, X, Y, n_repeats=10, random_state=0).importances_mean
    assert list(ours.index[:2]) == ["a", "b"]
    np.testing.assert_allclose(ours.importance[list(X)], theirs, atol=0.03)


def test_the_margin_of_an_importance_allows_for_few_groups(model):
    rows = np.arange(10).repeat(30)
    table, labels = X.iloc[rows].reset_index(drop=True), np.asarray(Y)[rows]
    apart, together = (column_importances(assess(model, table, labels, groups=by), table) for by in ("none", rows))
    assert together.importance["a"] == apart.importance["a"]
    assert together.margin["a"] > apart.margin["a"] > 0


def test_a_column_that_was_only_learned_by_heart_does_not_matter():
    noise = np.random.default_rng(1).integers(2, size=300)
    tuning = tune(rows := X.to_numpy()[:, :3].astype(float), noise, Recipe(grid={"C": [100], "gamma": [50]}))
    assert tuning.model.score(rows, noise) > 0.95
    assert column_importances(tuning.assessment, rows).importance.abs().max() < 0.07
