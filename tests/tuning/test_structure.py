import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from mercer.preprocessing import TableEncoder
from mercer.tuning import METRICS, Recipe, SearchOptions, Structure, assess, tune
from mercer.tuning.metrics import interval
from mercer.tuning.splits import hold_out, make_folds
from mercer.tuning.structure import find_structure

FIXED = Recipe(grid={"C": [10], "gamma": [0.5]})
PERSON, TAKE = np.divmod(np.arange(200), 5)
DAYS = pd.date_range("2024-01-01", periods=200)


def people(seed=0):
    """Five close rows of each of 40 people, whose class is a toss of a coin."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 4))[PERSON] + rng.normal(size=(200, 4)) / 10
    return pd.DataFrame(X, columns=list("abcd")), rng.permutation(40)[PERSON] % 2


def found(y=None, **columns):
    X, classes = people()
    return find_structure(pd.concat([pd.DataFrame(columns), X], axis=1), classes if y is None else y, True)


@pytest.mark.parametrize(
    "column",
    [
        {"subject#": PERSON},
        {"PatientID": PERSON + 1000.0},
        {"Speaker": [f"{'abcdefgh'[p % 8]}{'uvwxy'[p // 8]}n" for p in PERSON]},
        {"id": PERSON * 7},
        {"user": [f"u{p}" for p in PERSON]},
        {"cage_tag": [f"M{p}" for p in PERSON]},
        {"name": [f"phon_R01_S{p:02}_{k}" for p, k in zip(PERSON, TAKE, strict=True)]},
        {"file": [f"p{p}-trial{k}.wav" for p, k in zip(PERSON, TAKE, strict=True)]},
        {"file": [f"03-01-0{k}-01-{p:02}.wav" for p, k in zip(PERSON, TAKE, strict=True)]},
        {"Chick": PERSON},
        {"sample": [f"S{p}T{k}" for p, k in zip(PERSON, TAKE, strict=True)]},
        {"scan": [f"S{p}_{1000 + row}" for row, p in enumerate(PERSON)]},
    ],
    ids=lambda column: next(iter(column)),
)
def test_subjects_are_recognised(column):
    structure = found(**column)
    assert (structure.group_column, structure.groups.tolist()) == (next(iter(column)), PERSON.tolist())


@pytest.mark.parametrize(
    "column",
    [
        {"patient_age": PERSON + 30},
        {"student": np.where(TAKE % 2, "yes", "no")},
        {"subject": np.take(["maths", "history", "music", "art", "physics"], TAKE)},
        {"region_id": TAKE},
        {"PID": TAKE},
        {"patient": np.take(["inpatient", "outpatient", "emergency"], TAKE % 3)},
        {"name": [f"Model {chr(65 + row % 23)}" for row in range(200)]},
        {"departs": [f"{row % 24}:{row * 7 % 60:02}" for row in range(200)]},
        {"price": [f"USD {row * 7 % 20}.{row % 97:02}" for row in range(200)]},
        {"subject": np.take(["Art", "Bio", "Eng", "PE", "Law"], TAKE)},
        {"time": np.arange(200) / 2},
        {"patient": np.arange(200)},
        {"image": [f"img_{row:03}.png" for row in range(200)]},
        {"order": [f"ORD-{2019 + row // 40}-{row:05}" for row in range(200)]},
        {"phone": [f"{380 + row * 7 % 30}-{1000 + row * 37}" for row in range(200)]},
        {"weight": [f"{PERSON[row]}.{row}kg" for row in range(200)]},
        {"seen": DAYS[np.random.default_rng(0).permutation(200)]},
        {"birth_date": DAYS},
    ],
    ids=lambda column: next(iter(column)),
)
def test_no_false_alarm(column):
    assert not found(**column)


def test_subjects_are_tested_later_too_only_if_the_whole_table_runs_in_time():
    assert found(patient=PERSON, day=DAYS).time_column == "day"
    assert found(patient=PERSON // 4, day=np.tile(DAYS[:20], 10)).times is None


def test_a_subject_column_beats_a_stem_that_cuts_across_it():
    files = [f"{k}_{p:02}.wav" for p, k in zip(PERSON, TAKE, strict=True)]
    assert found(file=files, speaker=PERSON, group_id=TAKE).group_column == "speaker"


@pytest.mark.parametrize(
    "columns",
    [
        {"when": DAYS.strftime("%m/%d/%Y")},
        {"when": DAYS.strftime("%d.%m.%y")},
        {"when": DAYS.strftime("%d-%b-%y")},
        {"when": pd.date_range("1990", periods=200, freq="MS").strftime("%b %Y")},
        {"when": pd.period_range("1960", periods=200, freq="M")},
        {"when": pd.period_range("1960", periods=200, freq="Q").astype(str)},
        {"time": DAYS.astype("M8[s]").astype(int)},
        {"year": DAYS.year, "Month": DAYS.month, "day": DAYS.day},
    ],
)
def test_dates_in_any_spelling_give_the_order_and_no_stems(columns):
    structure = found(**columns)
    assert structure.groups is None and (np.diff(structure.times) > 0).all()


def test_one_new_subject_can_be_the_test_data():
    X, y = people()
    X = X.assign(who=PERSON)
    assert len(tune(X[5:], y[5:], FIXED, groups="who", test=(X[:5], y[:5])).assessment.interval) == 2


def test_stems_that_are_the_classes_are_no_groups():
    assert not found(PERSON, file=[f"s{p}_{k}" for p, k in zip(PERSON, TAKE, strict=True)])


def test_an_index_and_what_is_set_aside_are_searched_too():
    X, y = people()
    assert find_structure(X.set_axis(pd.Index(PERSON, name="patient")), y, True).n_groups == 40
    assert find_structure(X.to_numpy(), y, True, aside={"subject": PERSON}).n_groups == 40
    assert find_structure(X.set_axis(DAYS), y, True).time_column == "index"


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray, sp.csr_matrix])
def test_copies_are_groups_only_where_chance_would_not_make_them(form):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), (np.arange(300) < 8).astype(int)
    rows = np.r_[:300, :8, :8]
    assert find_structure(form(X[rows]), y[rows], True).groups.tolist() == rows.tolist()
    for coarse in (X.round(), X[:, :1].round(2), np.c_[X[:, 0].round(1), X[:, 1:] > 0]):
        assert not find_structure(form(coarse), y, True)


@pytest.mark.parametrize(
    "times",
    [DAYS, DAYS[::-1], DAYS.astype(str), DAYS[PERSON], np.tile(DAYS[:50], 4), DAYS.strftime("%Y%m%d").astype(int)],
)
def test_rows_in_the_order_of_a_date_are_recognised(times):
    structure = found(date=times)
    assert structure.time_column == "date"
    assert np.array_equal(structure.times.argsort(kind="stable"), np.argsort(np.asarray(times), kind="stable"))


@given(
    sizes=st.lists(st.integers(1, 40), min_size=2, max_size=30),
    n_folds=st.integers(2, 6),
    shuffle=st.booleans(),
    seed=st.integers(0, 99),
)
def test_every_group_is_tested_once_and_whole(sizes, n_folds, shuffle, seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    y, settings = rng.integers(3, size=len(groups)), {"stratify": True, "shuffle": shuffle, "seed": seed}
    folds = make_folds(y, n_folds, structure=Structure(groups), **settings)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
    for train, test in [*folds, hold_out(y, 0.4, structure=Structure(groups), **settings)]:
        assert len(train) and len(test) and len(train) + len(test) == len(y)
        assert not set(groups[train]) & set(groups[test])


@given(n_times=st.integers(3, 100), n_groups=st.sampled_from([0, 6, 50]), seed=st.integers(0, 99))
def test_tested_rows_are_always_later(n_times, n_groups, seed):
    rng = np.random.default_rng(seed)
    times, groups = rng.integers(n_times, size=200) * 1.0, rng.integers(n_groups, size=200) if n_groups else None
    settings = {"stratify": False, "shuffle": True, "seed": seed, "structure": Structure(groups, times)}
    for train, test in [*make_folds(times, 5, **settings), hold_out(times, 0.2, **settings)]:
        assert times[train].max() < times[test].min()
        assert groups is None or not set(groups[train]) & set(groups[test])


def test_groups_of_a_rare_class_are_spread_over_the_folds():
    y = (PERSON < 5).astype(int)
    folds = make_folds(y, 5, stratify=True, shuffle=True, seed=0, structure=Structure(PERSON))
    assert [y[test].sum() for _, test in folds] == [5] * 5


def test_the_estimate_is_that_of_leaving_each_group_out():
    X, y = people()
    tuning = tune(X.assign(patient=PERSON // 5), y, FIXED, SearchOptions(folds=8))
    expected = cross_val_predict(tuning.model, X.assign(patient=0), y, groups=PERSON // 5, cv=LeaveOneGroupOut())
    assert tuning.assessment.prediction.tolist() == expected.tolist()
    assert tuning.assessment.error > 0.3 and tuning.model.pipeline[0].kinds_["patient"] == "group"
    assert tune(X.assign(patient=PERSON), y, FIXED, groups="none").assessment.error < 0.05


@pytest.mark.parametrize("settings", [{"estimate": "nested"}, {"estimate": "hold-out"}, {"test": 0.3}])
@pytest.mark.parametrize("option", ["groups", "time"])
def test_no_step_answers_for_a_group_or_a_time_that_it_trained_on(monkeypatch, option, settings):
    X, y = people()
    fit, transform, checked = TableEncoder.fit, TableEncoder.transform, []

    def remember(self, rows, y=None):
        self.rows = set(rows.index)
        return fit(self, rows)

    def check(self, rows):
        if new := set(rows.index) - self.rows:
            known, unseen = PERSON[list(self.rows)], PERSON[list(new)]
            checked.append(known.max() < unseen.min() if option == "time" else not set(known) & set(unseen))
        return transform(self, rows)

    monkeypatch.setattr(TableEncoder, "fit", remember)
    monkeypatch.setattr(TableEncoder, "transform", check)
    monkeypatch.setattr("mercer.tuning.search.subset_sizes", lambda n_rows: [n_rows // 2, n_rows])
    recipe = Recipe(grid={"C": [1, 10], "gamma": [0.5]})
    tuning = tune(X, y, recipe, SearchOptions(folds=3), **{option: PERSON}, **settings)
    assert len(tuning.stages) == 2 and len(checked) >= 10 and all(checked)


def test_a_drifting_series_is_judged_on_later_rows():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"day": DAYS, "x": rng.normal(size=200)}), np.sin(np.arange(200) / 25)
    later, shuffled = (tune(X, y, FIXED, time=time, estimate="hold-out").assessment for time in (None, "none"))
    assert later.rows.tolist() == list(range(160, 200))
    assert later.error > 1.5 * shuffled.error


@pytest.mark.parametrize("times", [DAYS, np.arange(200.0) + 1800])
def test_rows_far_in_the_future_are_answered_as_well_as_the_next_ones(times):
    x = np.random.default_rng(0).normal(size=200)
    X = pd.DataFrame({"when": times, "x": x})
    model = tune(X[:100], x[:100], FIXED, time="when", estimate="none").model
    assert model.score(X[150:], x[150:]) > 0.7


def test_an_interval_counts_groups_and_not_rows():
    wrong = (PERSON % 4 == 0).astype(int)
    low, high = interval(METRICS["error"], np.zeros(200, int), wrong, PERSON)
    assert high - low == pytest.approx(2 * 2.02 * (0.25 * 0.75 / 39) ** 0.5, rel=0.15)
    X, y = people()
    model = tune(*people(1), FIXED, estimate="none").model
    by_row, by_person = (np.ptp(assess(model, rows, y).interval) for rows in (X, X.assign(patient=PERSON)))
    assert by_person > 1.8 * by_row


@pytest.mark.parametrize(
    ("y", "settings", "cause"),
    [
        (PERSON > 25, {"time": PERSON}, "later rows.*only one class.*--time none"),
        (PERSON < 8, {"time": PERSON}, "to test on have only one class"),
        (PERSON > 0, {"groups": PERSON}, "40 groups.*only one class.*--groups none"),
        (TAKE > 1, {"groups": "ward"}, "no column named 'ward'"),
        (TAKE > 1, {"groups": PERSON[1:]}, "each of the 200 rows"),
        (TAKE > 1, {"groups": 0 * PERSON}, "Every row has the same"),
        (TAKE > 1, {"time": np.where(TAKE, PERSON % 2, np.nan)}, "Row 1 has no 'time'"),
    ],
)
def test_impossible_splits_are_explained(y, settings, cause):
    with pytest.raises(ValueError, match=cause):
        tune(people()[0], y, FIXED, **settings)
