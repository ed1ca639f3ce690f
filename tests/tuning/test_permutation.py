import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score

import mercer.io
from mercer.model_selection import sharing
from mercer.tuning import Recipe, SearchOptions, Structure, permutation, tune
from mercer.tuning.shuffles import shuffles_for

RIDGE = Recipe("ridge", grid={"alpha": [0.1, 100.0]})


def luck(X, y, count=19, recipe=RIDGE, options=None, **more):
    options = options or SearchOptions(folds=2)
    return tune(X, y, recipe, options, estimate="none", permutations=count, **more).permutation_test


def independent(rng, signal):
    y = rng.permutation(48) % 2
    return rng.normal(size=(48, 3)) + signal * y[:, None], y, {}


def subjects(rng, signal):
    """Each has one label, and rows that are nearly the same."""
    groups = np.repeat(np.arange(20), rng.integers(3, 7, 20))
    y = (rng.permutation(20) % 2)[groups]
    X = rng.normal(size=(20, 3))[groups] + rng.normal(size=(len(y), 3)) / 10
    return X + signal * y[:, None], y, {"groups": groups}


def visits(rng, signal):
    groups = np.arange(60) // 5
    y = rng.normal(size=12)[groups] + rng.normal(size=60) / 3
    return rng.normal(size=(12, 3))[groups] + signal * y[:, None], y, {"groups": groups}


def series(rng, signal):
    slow = pd.DataFrame(rng.normal(size=(90, 4))).rolling(8).sum().to_numpy()[10:]
    return slow[:, 1:] + signal * slow[:, :1], slow[:, 0], {"time": np.arange(80)}


SCHEMES = {"rows": independent, "between-groups": subjects, "within-groups": visits, "shifts": series}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_p_is_least_on_a_real_signal(scheme):
    X, y, structure = SCHEMES[scheme](np.random.default_rng(0), 3)
    test = luck(X, y, **structure)
    assert (test["scheme"], test["p_value"], len(test["shuffled_errors"])) == (scheme, 0.05, 19)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_p_is_spread_evenly_on_noise(scheme):
    rng, p = np.random.default_rng(100), np.empty(16)
    for seed in range(len(p)):
        X, y, structure = SCHEMES[scheme](rng, 0)
        p[seed] = luck(X, y, 4, options=SearchOptions(folds=2, seed=seed), **structure)["p_value"]
    assert 0.42 < p.mean() < 0.8  # it is 0.6 for an even spread over five values
    assert np.sum(p == 0.2) <= 7 and p.std() > 0.15


@pytest.mark.parametrize("make", [independent, subjects, visits])
def test_a_shuffle_scores_what_it_would_as_the_true_labels(make):
    X, y, structure = make(np.random.default_rng(1), 2)
    (order,) = shuffles_for(y, Structure(structure.get("groups")), 1, seed=0).orders
    with sharing() as report:
        (shuffled,) = luck(X, y, 1, Recipe(), **structure)["shuffled_errors"]
    assert not report.refitted
    assert luck(X, y[order], 1, Recipe(), **structure)["error"] == pytest.approx(shuffled)


def test_the_error_is_that_of_scikit_learns_nested_search(monkeypatch):
    X, y, _ = independent(np.random.default_rng(2), 0.7)
    calls, scores = [], permutation.reordered_scores
    monkeypatch.setattr(permutation, "reordered_scores", lambda *a, **k: calls.append((a[0], k)) or scores(*a, **k))
    error = luck(X, y, 1)["error"]
    ours, more = calls[0]
    search = GridSearchCV(ours.estimator, ours.param_grid, cv=ours.cv)
    theirs = cross_val_score(search, X, y, cv=more["cv"], groups=more["groups"], params=more["params"])
    assert error == pytest.approx(1 - theirs.mean())


def test_shuffles_keep_groups_and_runs_of_time_together():
    groups = np.array([0, 1, 2, 0, 1, 2, 2, 3])
    for order in shuffles_for(np.arange(8), Structure(groups), 20, 0).orders:
        assert sorted(order) == list(range(8))
        assert len(set(zip(groups, groups[order], strict=True))) == 4
    times = np.array([2.0, 0, 1, 0, 2, 1])
    shifted = {tuple(times[order]) for order in shuffles_for(np.arange(6), Structure(times=times), 20, 0).orders}
    assert shifted == {tuple((times + 1) % 3), tuple((times + 2) % 3)}


@pytest.mark.parametrize("model", ["tsvd", "cluster", "bayes", "filter"])
def test_every_model_can_be_tested(model):
    rng, y = np.random.default_rng(0), np.arange(24) % 2
    X = rng.normal(size=(24, 6)) + 5 * np.array([[1, 0, 0, 1, 0, 0], [1, 1, 1, 0, 0, 0]])[y]
    assert luck(X, y, 1, Recipe(model))["p_value"] == 0.5


def test_a_rare_class_is_judged_by_balanced_error_and_many_rows_by_a_sample():
    rng = np.random.default_rng(0)
    y = rng.random(900) < 0.05
    X = rng.normal(size=(900, 2)) + y[:, None]
    test = luck(X, y)
    assert (test["metric"], test["n_rows"], test["p_value"]) == ("balanced-error", 500, 0.05)
    assert luck(X, y, 1, options=SearchOptions(folds=2, subsets=False), test=100)["n_rows"] == 800


def test_a_shift_that_cannot_be_scored_counts_against_the_model():
    y = np.isin(np.arange(40), [2, 5, 7, 12, 14, 21, 23]).astype(int)
    test = luck(y[:, None] + np.random.default_rng(0).normal(size=(40, 2)) / 9, y, 200, time=np.arange(40))
    assert (test["n_permutations"], test["n_requested"]) == (39, 200)
    assert test["n_as_good"] >= test["shuffled_errors"].count(None) > 0


def test_groups_together_with_time_are_refused():
    X, y, structure = visits(np.random.default_rng(0), 0)
    with pytest.raises(ValueError, match="both the groups and the time order"):
        luck(X, y, time=np.arange(60), **structure)


def test_a_failure_on_the_true_labels_gives_its_own_cause():
    X, y, _ = independent(np.random.default_rng(0), 0)
    with pytest.raises(ValueError, match=r"^The 'alpha' parameter"):
        luck(X, y, recipe=Recipe("ridge", grid={"alpha": [-1.0]}))


@pytest.mark.parametrize("count", [0, -1, 2.5, True, "9", 10**9])
def test_a_bad_count_is_refused(count):
    with pytest.raises(ValueError, match="whole number from 1 to 100,000"):
        tune(np.eye(8), np.arange(8) % 2, permutations=count)


def test_it_changes_nothing_else_and_is_saved(tmp_path):
    X, y, _ = independent(np.random.default_rng(0), 1)
    plain, tested = (tune(X, y, RIDGE, estimate="none", permutations=count) for count in (None, np.int64(3)))
    assert plain.permutation_test is None
    np.testing.assert_array_equal(plain.model.predict_proba(X), tested.model.predict_proba(X))
    mercer.io.save(tested, tmp_path / "result")
    assert mercer.io.load(tmp_path / "result").permutation_test == tested.permutation_test
