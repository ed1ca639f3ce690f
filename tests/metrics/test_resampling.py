import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mercer.metrics import bootstrap_interval, equal_error_rate


def mean_interval(values, groups, **options):
    return bootstrap_interval(lambda rows: values[rows].mean(), groups, **options)


@pytest.mark.parametrize("n_groups", [5, 10, 30, 300])
def test_interval_of_a_mean_is_students_over_the_groups(n_groups):
    means = stats.norm.ppf((np.arange(n_groups) + 0.5) / n_groups)
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    found = mean_interval(means.repeat(4), np.arange(n_groups).repeat(4), n_resamples=2000)
    assert found == pytest.approx(expected, rel=0.08)


def test_five_groups_cover_the_truth():
    samples = np.random.default_rng(0).normal(size=(150, 5))
    low, high = np.transpose([mean_interval(values, range(5), n_resamples=100) for values in samples])
    assert 0.9 <= np.mean((low < 0) & (high > 0)) <= 0.99


def test_resamples_hold_whole_groups_whatever_their_labels():
    groups = pd.Series(["ann", 7, "ann", "bo", 7, "ann"], index=range(10, 16))
    seen = []
    bootstrap_interval(lambda rows: seen.append(np.bincount(rows, minlength=6)) or 0, groups, n_resamples=30)
    times = np.array(seen).T
    np.testing.assert_array_equal(times[[2, 5, 4]], times[[0, 0, 1]])
    assert set(times[[0, 1, 3]].sum(axis=0)) == {3} and set(times[0]) >= {0, 1, 2}


def test_undefined_resamples_are_skipped_and_bounds_are_kept():
    values = np.array([0, 0, 0, 1.0])
    assert bootstrap_interval(lambda rows: 2 if 3 in rows else np.nan, range(4)) == (2, 2)
    assert np.isnan(bootstrap_interval(lambda rows: np.nan, range(4))).all()
    assert mean_interval(values, range(4))[0] < 0
    assert mean_interval(values, range(4), bounds=(0, 1)) == (0, 1)


@pytest.mark.parametrize(
    ("groups", "message"),
    [(["a"] * 4, "two groups"), ([1, 2, None, 2], "missing"), ([[1, 2]] * 4, "shape"), ([1, 2, 3], "3 labels")],
)
def test_unusable_groups_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        equal_error_rate([0, 1, 0, 1], [1, 2, 3, 4], groups=groups)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(2, 12), st.sampled_from([0, 1, 9]))
def test_grouped_equal_error_interval_is_that_of_resampled_trials(seed, n_groups, decimals):
    rng = np.random.default_rng(seed)
    groups, y = np.arange(n_groups).repeat(30), np.tile([1, 0, 0], 10 * n_groups)
    scores = (rng.normal(size=len(y)) + y * rng.normal(1, 1, n_groups)[groups]).round(decimals)
    expected = bootstrap_interval(
        lambda rows: equal_error_rate(y[rows], scores[rows]).rate, groups, n_resamples=20, bounds=(0, 1)
    )
    found = equal_error_rate(y, scores, groups=groups, n_resamples=20)
    assert found.interval == pytest.approx(expected) and found[:2] == equal_error_rate(y, scores)[:2]


def test_people_of_one_class_each_widen_the_equal_error_interval():
    rng = np.random.default_rng(0)
    person = np.arange(12).repeat(500)
    scores = rng.normal(size=len(person)) + rng.normal(size=12)[person] + 2 * (person < 3)
    rate, _, (low, high) = equal_error_rate(person < 3, scores, groups=person)
    assert low < rate < high
    assert high - low > 5 * np.ptp(equal_error_rate(person < 3, scores, confidence=0.95).interval)
