"""The quick scores, against scikit-learn's scorers on the same answers."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import model_selection
from sklearn.datasets import make_classification
from sklearn.metrics import get_scorer

from mercer.linear_model import Ridge
from mercer.model_selection import GridSearchCV
from mercer.model_selection.job import Job
from mercer.paths import Answers, scoring
from mercer.svm import SVC

AVERAGED = [
    name + how for name in ("f1", "precision", "recall", "jaccard") for how in ("_macro", "_micro", "_weighted")
]
OF_CLASSES = ["accuracy", "balanced_accuracy", "matthews_corrcoef", *AVERAGED]
OF_TWO = ["f1", "precision", "recall", "jaccard", "roc_auc", "average_precision"]
OF_VALUES = ["r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
seeded = settings(max_examples=25, deadline=None, derandomize=True)


def assert_scores_agree(name, model, answers, y, weights):
    scorer, params = get_scorer(name), {} if weights is None else {"sample_weight": weights}
    with warnings.catch_warnings(action="ignore"):
        found = scoring.score_answers(scorer, model, answers, y, params, np.nan)
        replays = [scoring._Replay(model, answers.at(at)) for at in range(len(found))]
        expected = [scoring._score(replay, None, y, scorer, params, np.nan) for replay in replays]
    assert_allclose(found, expected, rtol=1e-12, atol=1e-12, err_msg=name)


@seeded
@given(st.integers(0, 10**6), st.sampled_from([(0, 1), (-1, 1), (1, 2), ("a", "b"), (0, 1, 2), tuple("abcde")]))
def test_scores_of_classes_are_scikit_learns(seed, classes):
    rng, classes = np.random.default_rng(seed), np.array(classes)
    n_rows = rng.choice([1, 3, 8, 40])
    y, weights = rng.choice(classes, n_rows), rng.integers(0, 4, n_rows) + np.eye(1, n_rows)[0] if seed % 2 else None
    decisions = rng.integers(-3, 4, (3, n_rows)) / 2 if len(classes) == 2 else None
    answers = Answers(rng.choice(classes, (3, n_rows)), decisions, classes=classes)
    answers.predictions[0] = classes[0]
    for name in OF_CLASSES + OF_TWO * (len(classes) == 2):
        assert_scores_agree(name, SVC(), answers, y, weights)


@seeded
@given(st.integers(0, 10**6), st.sampled_from([(), (3,)]), st.booleans())
def test_scores_of_values_are_scikit_learns(seed, targets, is_constant):
    rng = np.random.default_rng(seed)
    n_rows = rng.choice([1, 2, 30])
    y = np.full((n_rows, *targets), 2.0) if is_constant else rng.normal(size=(n_rows, *targets))
    answers = Answers(y + rng.normal(size=(3, *y.shape)) * np.arange(3).reshape(3, *[1] * y.ndim))
    for name in OF_VALUES:
        assert_scores_agree(name, Ridge(), answers, y, rng.integers(1, 4, n_rows) if seed % 2 else None)


def test_the_usual_scores_need_no_call_to_scikit_learn(monkeypatch):
    monkeypatch.setattr(scoring, "_score", None)
    X, y = make_classification(120, random_state=0)
    search = GridSearchCV(SVC(), {"C": [1, 10]}, scoring=OF_CLASSES + OF_TWO, refit=False).fit(X, y)
    assert search.cv_results_["mean_test_roc_auc"].min() > 0.8


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("random_state", [None, np.random.RandomState(3)])
def test_a_search_over_probabilities_shares_work_and_equals_refits(n_classes, random_state, monkeypatch):
    X, y = make_classification(300, n_informative=5, n_classes=n_classes, random_state=1)
    model, grid = SVC(probability=True, tol=1e-6, random_state=random_state), {"C": [10, 0.5, 3], "gamma": [0.01, 0.1]}
    options = {"scoring": ["neg_log_loss", "accuracy", "roc_auc_ovr"], "refit": False, "cv": 3}
    expected = model_selection.GridSearchCV(model, grid, **options).fit(X, y).cv_results_
    monkeypatch.setattr(Job, "refit", None)
    found = GridSearchCV(model, grid, **options).fit(X, y).cv_results_
    for name in options["scoring"]:
        assert_allclose(found[f"mean_test_{name}"], expected[f"mean_test_{name}"], atol=1e-4)
