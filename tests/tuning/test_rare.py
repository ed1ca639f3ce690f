import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn import metrics

from mercer.tuning import Recipe, SearchOptions, assess, tune
from mercer.tuning.calibration import fit_with_priors

SHARE, SHIFT = 0.06, 1.2
QUICK = {"svm": Recipe(grid={"C": [0.01, 1], "gamma": [0.05]}), "ridge": Recipe("ridge"), "bayes": Recipe("bayes")}


def frauds(n_rows, seed, shift=SHIFT):
    """Two unit Gaussians, so that the best decisions and the true probabilities are known."""
    rng = np.random.default_rng(seed)
    is_fraud = rng.random(n_rows) < SHARE
    return rng.normal(size=(n_rows, 2)) + np.outer(is_fraud, [shift, 0]), np.where(is_fraud, "fraud", "good")


@pytest.mark.parametrize("model", QUICK)
def test_a_rare_class_is_found_and_its_probability_is_true(model):
    tuning = tune(*frauds(1500, 0), QUICK[model], estimate="hold-out")
    assert (tuning.metric_name, tuning.missed, tuning.assessment.positive) == ("balanced-error", "fraud", "fraud")
    X, y = frauds(20_000, 1)
    found = assess(tuning.model, X, y, "balanced-error")
    assert found.error == pytest.approx(norm.cdf(-SHIFT / 2), abs=0.03)
    assert found.recall == metrics.recall_score(y, found.prediction, pos_label="fraud") > 0.55
    assert found.precision == metrics.precision_score(y, found.prediction, pos_label="fraud")
    true = expit(SHIFT * X[:, 0] - SHIFT**2 / 2 + np.log(SHARE / (1 - SHARE)))
    assert np.abs(tuning.model.predict_proba(X)[:, 0] - true).mean() < 0.02
    assert ((tuning.model.decision_function(X) > 0) == (found.prediction == "good")).all()


def test_f1_gets_near_the_best_threshold_and_plain_error_is_left_alone():
    X, y = frauds(20_000, 1)
    best = max(metrics.f1_score(y == "fraud", X[:, 0] > cut, average="macro") for cut in np.arange(1, 3, 0.2))
    models = {
        metric: tune(*frauds(1500, 0), QUICK["svm"], SearchOptions(metric), estimate="none").model
        for metric in ("f1", "error")
    }
    assert metrics.f1_score(y, models["f1"].predict(X), average="macro") > best - 0.02
    assert assess(models["error"], X, y).recall < 0.05


def test_a_quarter_of_the_rows_is_not_given_up_on_either():
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.arange(600) % 4 == 0
    assert tune(X + 0.3 * y[:, None], y, QUICK["svm"], estimate="none").missed is True


def test_a_rare_class_that_is_found_anyway_changes_nothing():
    tuning = tune(*frauds(600, 0, shift=5), QUICK["svm"], estimate="none")
    assert (tuning.metric_name, tuning.is_rebalanced) == ("error", False)


def test_the_ends_of_a_rating_scale_are_sought_only_on_request():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = np.clip(np.rint(X[:, 0] / 2 + 0.8 * rng.normal(size=600)), -2, 2) + 3
    assert tune(X, y, QUICK["svm"], estimate="none").metric_name == "error"
    assert tune(X, y, QUICK["svm"], estimate="none", positive="5.0").missed == 5
    with pytest.raises(ValueError, match="no class 'six'"):
        tune(X, y, positive="six")


def test_calibration_recovers_planted_odds_from_a_sample_with_too_many_rare_rows():
    truth = np.arange(20_000) % 2
    x = np.random.default_rng(0).normal(size=20_000) + 2 * truth - 1
    assert fit_with_priors(np.c_[-x, x] / 2, truth, np.array([0.95, 0.05])) == pytest.approx((2, 1), rel=0.05)


@pytest.mark.parametrize("seed", [1, 4])
def test_clusters_with_no_rare_row_do_not_move_the_threshold(seed):
    model = tune(*frauds(1500, seed), Recipe("cluster"), estimate="none").model
    assert assess(model, *frauds(20_000, 9), "balanced-error").error == pytest.approx(norm.cdf(-SHIFT / 2), abs=0.05)
