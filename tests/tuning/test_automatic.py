"""The model that `tune` chooses when none is named."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_digits, make_friedman1

from mercer import io
from mercer.svm import SVC
from mercer.tuning import Average, Recipe, SearchOptions, automatic, tune
from mercer.tuning.stacking import Judge


def spreadsheet(n_rows, seed=0):
    """One skewed column and one category matter, among useless ones."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_rows, 12))).add_prefix("noise")
    table["income"], table["town"] = rng.lognormal(0, 2, n_rows), rng.choice(["Ayr", "Bath", "Cork"], n_rows)
    signal = 2 * np.sin(np.log(table["income"])) + (table["town"] == "Bath")
    return table, signal.to_numpy(), rng


def test_useless_and_skewed_columns_do_little_harm():
    (X, signal, rng), (new, truth, _) = spreadsheet(400), spreadsheet(1000, 1)
    y = signal + 0.2 * rng.normal(size=400)
    chosen, svm = (tune(X, y, Recipe(model), estimate="none") for model in ("auto", "svm"))
    errors = [np.sqrt(np.mean((result.model.predict(new) - truth) ** 2)) for result in (chosen, svm)]
    assert errors[0] < 0.3 and errors[1] > 1
    assert svm.choice is None and sum(entry.weight for entry in chosen.choice.chosen) == pytest.approx(1)


def test_probabilities_are_near_the_true_ones(tmp_path):
    (X, signal, rng), (new, truth, _) = spreadsheet(900), spreadsheet(2000, 1)
    result = tune(X, rng.random(900) < expit(1.5 * signal), estimate="none")
    io.save(result, tmp_path / "tuning.mercer")
    result = io.load(tmp_path / "tuning.mercer")
    assert np.abs(result.model.predict_proba(new)[:, 1] - expit(1.5 * truth)).mean() < 0.07
    assert any("SVM" in entry.name for entry in result.choice.rounds[0][1])


@pytest.mark.parametrize("model", ["auto", "ridge"])
def test_an_interval_holds_its_share_of_new_rows(model):
    (X, signal, rng), (new, truth, _) = spreadsheet(300), spreadsheet(3000, 1)
    result = tune(X, signal + rng.standard_t(3, 300), Recipe(model))
    (low, high), truth = result.model.predict_interval(new, 0.8).T, truth + rng.standard_t(3, 3000)
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.8, abs=0.05)
    errors = np.sort(abs(result.assessment.truth - result.assessment.prediction))
    assert result.model.interval_radius(0.8) == errors[240]  # ⌈301 × 0.8⌉ = 241
    with pytest.raises(ValueError, match=r"up to 0\.996"):
        result.model.predict_interval(new, 0.999)


def test_the_estimate_covers_the_choice_on_pure_noise():
    rng = np.random.default_rng(0)
    result = tune(rng.normal(size=(150, 120)), rng.permutation(150) % 2)
    assert result.assessment.method == "nested" and result.assessment.error > 0.4


def test_a_price_list_is_learned_from_its_repeats():
    rng = np.random.default_rng(0)
    prices, (size, town) = rng.normal(size=(5, 5)), rng.integers(0, 5, (2, 400))
    table = pd.DataFrame({"size": np.take(list("abcde"), size), "town": np.take(list("vwxyz"), town)})
    assert tune(table, prices[size, town], estimate="hold-out").assessment.error < 0.01


@pytest.mark.parametrize("seed", [1, 2])
def test_a_trend_is_followed_beyond_the_last_row(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[np.arange(400.0), rng.normal(size=(400, 2))]
    y = 0.02 * X[:, 0] + X[:, 1] + 0.1 * rng.normal(size=400)
    assert tune(X[:300], y[:300], time=X[:300, 0], test=(X[300:], y[300:])).assessment.error < 0.45


def test_the_absolute_error_gets_the_svm():
    X, y, _ = spreadsheet(60)
    assert "epsilon" in tune(X, y, options=SearchOptions("mae"), estimate="none").model.pipeline[-1].get_params()


def test_groups_are_not_learned_by_heart():
    rng = np.random.default_rng(0)
    groups = np.arange(240) // 8
    X, y = rng.normal(size=(30, 6))[groups] + 0.05 * rng.normal(size=(240, 6)), rng.normal(size=30)[groups]
    result = tune(X, y, groups=groups, task="regression")
    assert 0.9 < result.assessment.error / y.std() < 1.2


def test_probabilities_do_not_trust_what_a_few_groups_seem_to_show():
    rng = np.random.default_rng(0)
    groups, people = np.arange(150) // 5, rng.normal(size=(30, 10))
    X, coin = people[groups] + rng.normal(size=(150, 10)) / 2, rng.permutation(30)[groups] % 2
    model = tune(X, coin, options=SearchOptions(folds=3), groups=groups).model
    assert model.predict_proba(rng.normal(size=(500, 10))).max(axis=1).mean() < 0.54


def test_a_few_wild_targets_do_not_hide_the_best_model():
    X, truth = make_friedman1(1300, 6, random_state=0)
    y = truth[:300] + np.random.default_rng(0).normal(size=300)
    y[:3] += 250
    result = tune(X[:300], y, estimate="none")
    assert result.choice.n_wild == 3 and result.choice.rounds[0][0] == 297
    assert np.sqrt(np.mean((result.model.predict(X[300:]) - truth[300:]) ** 2)) < 1.3


def test_large_targets_are_not_wild_if_a_model_foresees_them_or_the_rest_are_zeros():
    rng = np.random.default_rng(0)
    truth = np.r_[500.0, -500.0, rng.normal(size=98)]
    answers = np.array([np.zeros(100), np.r_[500.0, np.zeros(99)]])[..., None]
    assert np.flatnonzero(Judge(truth).wild_rows(answers)).tolist() == [1]
    claims = np.r_[rng.uniform(100, 900, 4), np.zeros(96)]
    assert not Judge(claims).wild_rows(answers[:1]).any()


def test_classes_with_decimals_are_scored_and_a_numpy_count_is_a_test_size():
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = np.where(X[:, 0] > 0, 1.5, 0.5)
    result = tune(X, y, Recipe("ridge"), test=np.int64(10))
    assert len(result.rows) == 50 and result.model.score(X, y) == np.mean(result.model.predict(X).astype(float) == y)


def test_the_roc_area_of_three_classes_is_refused_before_any_search():
    said = []
    with pytest.raises(ValueError, match="exactly two classes, and the target has 3"):
        tune(np.eye(30), np.arange(30) % 3, options=SearchOptions("auc", progress=lambda *at: said.append(at)))
    assert not said


def test_images_wide_data_and_the_svms_options_get_the_svm():
    digits = load_digits()
    wide = sp.random_array((60, 600), density=0.1, rng=0, format="csr")
    for X, recipe in (digits.images, None), (wide, None), (digits.data, Recipe(cache_size=50)):
        result = tune(X[:60], digits.target[:60] % 2, recipe, estimate="none")
        assert isinstance(result.model.pipeline[-1], SVC) and set(result.best_params) == {"C", "gamma"}


def test_columns_like_pixels_get_the_svm_unless_few_of_them_matter():
    X, y = load_digits(return_X_y=True)
    assert "like pixels" in tune(X, y, estimate="none").choice.note
    bits = np.random.default_rng(0).integers(0, 2, (1600, 64))
    y = bits[:, :4].sum(axis=1) % 3 == 1
    assert tune(bits[:1200], y[:1200], estimate="none").model.score(bits[1200:], y[1200:]) > 0.98


@pytest.fixture
def impatient(monkeypatch):
    for name, value in {"AFFORDABLE": 0, "AFFORDABLE_ALONE": 0, "JUDGED_ROWS": 300, "MOST_KINDS": 1}.items():
        monkeypatch.setattr(automatic, name, value)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_many_rows_are_approximated_unless_that_is_forbidden(impatient, task, exact):
    (X, y, _), (new, truth, _) = spreadsheet(600), spreadsheet(500, 1)
    y, truth = (y, truth) if task == "regression" else (y > 0.5, truth > 0.5)
    result = tune(X, y, Recipe(exact=exact))
    names = [entry.name for entry in result.choice.rounds[1][1]]
    assert ("--exact" in result.choice.note) == any("centres" in name for name in names) == (not exact)
    assert result.model.score(new, truth) > 0.9 and isinstance(result.model.pipeline[-1], Average)
    if exact and task == "regression":
        assert len(result.model.pipeline[-1].estimators_[0].ridge_.X_fit_) == 600
        assert clone(result.model).fit(X, y).score(new, truth) > 0.9


def test_a_class_may_appear_only_in_the_last_of_many_rows(impatient):
    X = np.random.default_rng(0).normal(size=(500, 2))
    y = np.where((np.arange(500) > 450) & (X[:, 1] > 0), 2, X[:, 0] > 0)
    assert tune(X, y, time=np.arange(500), estimate="none").model.classes_.tolist() == [0, 1, 2]


def test_an_svm_on_too_many_images_goes_into_cells_or_onto_centres(impatient):
    digits = load_digits()
    result = tune(digits.images[:900], digits.target[:900])
    assert len(result.choice.rounds[1][1]) == 2 and result.model.score(digits.images[900:], digits.target[900:]) > 0.92


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.booleans())
def test_weights_follow_the_inverse_variances_and_shun_noise(seed, classifies):
    rng = np.random.default_rng(seed)
    signal = 2 * rng.normal(size=20_000)
    answers = np.array([signal + spread * rng.normal(size=20_000) for spread in (0.5**0.5, 1, 30)])[..., None]
    judge = Judge((rng.random(20_000) < expit(3 * signal)) * 1 if classifies else signal, 2 * classifies)
    weights = judge.weights(np.concatenate([-answers, answers], axis=2) if classifies else answers, np.zeros(3))
    assert weights == pytest.approx([2 / 3, 1 / 3, 0], abs=0.04)
