import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from mercer.svm import NotSeparableError
from mercer.tuning import Assessment, Recipe, SearchOptions, assess, tune

SMALL = Recipe(grid={"C": [0.3, 10], "gamma": [0.01, 0.5], "tol": [1e-8]})


def noisy(n_rows, n_classes=2, seed=0):
    return datasets.make_classification(n_rows, 6, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=seed)


def test_nested_folds_match_scikit_learns():
    X, y = noisy(150)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    grid = {f"svc__{name}": values for name, values in SMALL.grid.items()}
    oracle = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=folds)
    tuning = tune(X, y, SMALL)
    assert tuning.assessment.method == "nested"
    np.testing.assert_array_equal(tuning.assessment.prediction, cross_val_predict(oracle, X, y, cv=folds))
    assert tuning.cv_error == pytest.approx(1 - oracle.fit(X, y).best_score_)
    np.testing.assert_array_equal(tuning.model.predict(X), oracle.predict(X))


def test_held_out_rows_take_no_part_in_the_choice_but_all_rows_train_the_model():
    X, y = noisy(200)
    first = tune(X, y, estimate="hold-out")
    X[first.assessment.rows] *= 100
    second = tune(X, y, estimate="hold-out")
    assert len(first.assessment.rows) == 40
    assert first.stages[0].grid == second.stages[0].grid
    np.testing.assert_array_equal(first.stages[0].errors, second.stages[0].errors)
    np.testing.assert_allclose(second.model.pipeline[0].offset_, X.mean(axis=0))


def test_small_data_is_nested_and_larger_data_held_out():
    X, y = datasets.make_regression(501, 2, random_state=0)
    methods = [tune(X[:n], y[:n], Recipe("ridge")).assessment.method for n in (500, 501)]
    assert methods == ["nested", "hold-out"]


def test_test_labels_never_affect_the_model():
    X, y = noisy(150)
    right, flipped = (tune(X[:100], y[:100], SMALL, test=(X[100:], t)) for t in (y[100:], 1 - y[100:]))
    np.testing.assert_array_equal(right.model.predict_proba(X), flipped.model.predict_proba(X))
    assert right.assessment.error + flipped.assessment.error == pytest.approx(1)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_agree_with_predictions_and_are_as_good_as_platts(n_classes):
    X, y = noisy(1500, n_classes)
    tuning = tune(X[:500], y[:500], SMALL, estimate="none")
    probabilities = tuning.model.predict_proba(X[500:])
    np.testing.assert_array_equal(probabilities.argmax(axis=1), tuning.model.predict(X[500:]))
    oracle = CalibratedClassifierCV(make_pipeline(StandardScaler(), SVC(**tuning.best_params)), ensemble=False)
    expected = log_loss(y[500:], oracle.fit(X[:500], y[:500]).predict_proba(X[500:]))
    assert log_loss(y[500:], probabilities) < 1.05 * expected


def test_the_area_under_the_curve_is_taken_from_the_decision_values():
    X, y = noisy(200)
    tuning = tune(X[:100], y[:100], SMALL, SearchOptions(metric="auc"), test=(X[100:], y[100:]))
    area = roc_auc_score(y[100:], tuning.model.pipeline.decision_function(X[100:]))
    assert tuning.assessment.error == pytest.approx(1 - area)


def test_regression_does_not_depend_on_the_targets_unit():
    X, y = datasets.make_friedman1(150, 5, noise=0.5, random_state=0)
    metres, millimetres = (tune(X, y * unit, test=50).assessment for unit in (1, 1000))
    assert metres.error < metres.baseline / 3
    assert millimetres.error == pytest.approx(1000 * metres.error, rel=0.01)


@pytest.mark.parametrize(
    "recipe",
    [Recipe(kernel=name) for name in ("linear", "poly", "laplacian", "cauchy")]
    + [Recipe(grid={"sigma": [1, 3]})]
    + [Recipe(name) for name in ("ridge", "tsvd", "cluster", "bayes")],
    ids=lambda recipe: recipe.kernel or recipe.model,
)
def test_every_model_learns_the_wines(recipe):
    assert tune(*datasets.load_wine(return_X_y=True), recipe, test=0.3).assessment.error < 0.15


@pytest.mark.parametrize("model", ["ridge", "tsvd"])
def test_least_squares_finds_a_planted_line(model):
    X, y = datasets.make_regression(100, 5, noise=1, random_state=0)
    assert tune(X, y, Recipe(model)).assessment.error == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("recipe", [SMALL, Recipe("bayes")])
def test_sparse_input_gives_the_dense_result(recipe):
    X, y = noisy(100)
    dense, sparse = (tune(rows, y, recipe, test=30) for rows in (X, sp.coo_array(X)))
    np.testing.assert_allclose(dense.assessment.scores, sparse.assessment.scores, atol=1e-5)


def test_a_class_of_one_row_counts_as_a_mistake():
    X, y = datasets.make_blobs(60, centers=[[0, 0], [9, 9]], random_state=0)
    y[0] = 7
    found = tune(X, y, SMALL).assessment
    assert found.rows[found.mistakes].tolist() == [0]


def test_any_fitted_model_can_be_assessed():
    X, y = noisy(200, 3)
    model = SVC().fit(X[:100], y[:100])
    assert assess(model, X[100:], y[100:]).error == pytest.approx(1 - model.score(X[100:], y[100:]))


@pytest.mark.parametrize(
    ("y", "settings", "cause"),
    [
        ([1] * 12, {}, "only one class"),
        ([1] * 11 + [2], {}, "two classes of at least 3 rows"),
        ([0] * 6 + [1] * 6, {"options": SearchOptions(folds=2, shuffle=False)}, "sorted by class"),
        ([0, 1] * 5, {}, "12 rows and 10 target values"),
        ([0, 1] * 6, {"test": 12}, "leaves none"),
        ([0, 1] * 6, {"options": SearchOptions(metric="rmse")}, "metric for classification"),
        ([0, 1] * 6, {"recipe": Recipe(grid={"cost": [1]})}, "no parameter 'cost'"),
        ([0, 1, 2] * 4, {"options": SearchOptions(metric="auc")}, "two classes"),
        (np.arange(12) / 7, {"recipe": Recipe("bayes")}, "only classifies"),
    ],
)
def test_bad_input_is_named(y, settings, cause):
    with pytest.raises(ValueError, match=cause):
        tune(np.arange(24.0).reshape(12, 2), y, **settings)


@pytest.mark.parametrize("settings", [{"estimate": "nested"}, {"estimate": "hold-out"}, {"test": 3}])
@pytest.mark.parametrize("seed", [1, 2])
def test_inseparable_rows_are_named_as_in_the_whole_data(settings, seed):
    X = np.random.default_rng(seed).normal(size=(60, 2))
    y = X[:, 0] > 0
    X[57], y[57] = X[41], ~y[41]
    with pytest.raises(NotSeparableError) as caught:
        tune(X, y, Recipe(grid={"C": [np.inf], "gamma": [30]}), SearchOptions(seed=seed), **settings)
    assert sorted(caught.value.rows[abs(caught.value.weights) > 0.1]) == [41, 57]


def test_the_default_filter_takes_more_images_than_they_span():
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    images = rng.normal(size=(2, 5, 5))[y] + rng.normal(size=(120, 5, 5)) / 4
    tuning = tune(images, y, Recipe("filter"), estimate="hold-out")
    assert tuning.assessment.error == 0
    assert tuning.stages[-1].short_grid["criterion"] == ["pce", "psr", "peak", "origin"]


def test_every_alpha_that_otsdf_is_offered_is_valid():
    images, y = np.random.default_rng(0).normal(size=(6, 8, 8)), np.arange(6) % 2
    pipeline, axes = Recipe("filter", filter="otsdf").plan([], images, y, "classification")
    for alpha in axes["model__filter__alpha"].values:
        assert pipeline.set_params(model__filter__alpha=alpha).fit(images, y).score(images, y) == 1


def test_f1_counts_classes_that_are_only_true_or_only_predicted():
    rng = np.random.default_rng(0)
    truth, prediction = rng.choice(["ant", "bee", "fly"], 200), rng.choice(["bee", "fly", "hornet"], 200)
    found = Assessment("test", "f1", np.arange(200), truth, prediction)
    assert found.error == pytest.approx(1 - f1_score(truth, prediction, average="macro"))
    assert found.error - 0.06 < found.interval[0] < found.error < found.interval[1] < found.error + 0.06


def test_many_classes_and_categories_are_answered_in_batches_with_the_same_result(monkeypatch):
    rng = np.random.default_rng(0)
    y = np.arange(240) % 8
    table = pd.DataFrame({"size": y + rng.normal(size=240), "town": rng.choice(list("abcdefghijkl"), 240)})
    model = tune(table, y, SMALL, estimate="none").model
    predicted, probabilities = model.pipeline.predict(table), model.predict_proba(table)
    sizes, svm = [], type(model.pipeline[-1])
    decide = svm.decision_function
    monkeypatch.setattr(svm, "decision_function", lambda self, X: sizes.append(len(X)) or decide(self, X))
    monkeypatch.setattr("mercer.tuning.model._BATCH_VALUES", 28 * 20)
    np.testing.assert_allclose(model.predict_proba(table), probabilities, atol=1e-6)
    assert max(sizes) == 20
    assert model.predict(table).tolist() == predicted.tolist() == probabilities.argmax(axis=1).tolist()
