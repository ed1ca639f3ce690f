import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin

from mercer.linear_model import Ridge
from mercer.tuning import METRICS, Axis, SearchOptions, search_grid
from mercer.tuning.metrics import interval
from mercer.tuning.splits import hold_out, subset, subset_sizes


class Bowl(RegressorMixin, BaseEstimator):
    """On a target of zeros, its error is the distance in octaves from (a, b) to a planted best."""

    def __init__(self, a=1, b=1, best=(0, 0), flat=0):
        self.a, self.b, self.best, self.flat = a, b, best, flat

    def fit(self, X, y):
        self.error_ = max(np.abs(np.log2([self.a, self.b]) - self.best).sum(), self.flat)
        return self

    def predict(self, X):
        return np.full(len(X), self.error_)


OCTAVES = Axis.geometric(1, 2, start=(-1, 1), limits=(-4, 4))


def search(model, axes, n_rows=10, **options):
    return search_grid(model, axes, np.zeros((n_rows, 1)), np.zeros(n_rows), SearchOptions(folds=2, **options))


def test_the_grid_follows_the_best_cell_until_it_is_inside():
    (stage,) = search(Bowl(best=(3, 0)), {"a": OCTAVES, "b": OCTAVES})
    assert stage.best_params == {"a": 8, "b": 1}
    assert stage.grid == {"a": [0.5, 1, 2, 4, 8, 16], "b": [0.5, 1, 2]}
    assert stage.extended == ["a"]
    np.testing.assert_allclose(stage.errors[:, 1], [4, 3, 2, 1, 0, 1])


def test_it_stops_at_an_axis_limit_and_never_leaves_a_given_grid():
    (stage,) = search(Bowl(best=(-9, 9)), {"a": OCTAVES, "b": Axis([1, 2])})
    assert stage.best_params == {"a": 1 / 16, "b": 2}


def test_a_tie_extends_nothing_and_goes_to_the_middle_of_the_plateau():
    wide = Axis.geometric(1, 2, start=(-3, 3), limits=(-9, 9))
    (stage,) = search(Bowl(flat=1), {"a": wide})
    assert (stage.best_params, stage.extended) == ({"a": 1}, [])
    (stage,) = search(Bowl(flat=1), {"a": Axis([0.25, 0.5, 1, 2])})
    assert stage.best_params == {"a": 0.5}
    assert search(Bowl(flat=99), {"a": wide})[0].extended == []


def test_large_data_is_searched_on_growing_subsets_around_the_best():
    first, last = search(Bowl(best=(3, 0)), {"a": OCTAVES, "b": OCTAVES}, n_rows=9000)
    assert (len(first.rows), len(last.rows)) == (2666, 8000)
    assert last.grid == {"a": [4, 8, 16], "b": [0.5, 1, 2]}
    assert [len(stage.rows) for stage in search(Bowl(), {"a": OCTAVES}, 9000, subsets=False)] == [9000]
    assert subset_sizes(48_000) == [1333, 4000, 12_000]


@given(counts=st.lists(st.integers(1, 300), min_size=2, max_size=5), seed=st.integers(0, 99))
def test_subsets_nest_and_lose_no_class(counts, seed):
    y = np.repeat(np.arange(len(counts)), counts)
    small, large = (subset(y, size, stratify=True, seed=seed) for size in (len(y) // 6, len(y) // 2))
    assert set(small) <= set(large)
    assert (np.bincount(y[small]) >= np.minimum(counts, 10)).all()


def test_a_hold_out_shares_out_the_classes_and_leaves_a_lone_row_to_train_on():
    y = np.repeat([0, 1, 2], [800, 199, 1])
    train, test = hold_out(y, 0.2, stratify=True, shuffle=True, seed=0)
    assert sorted([*train, *test]) == list(range(1000))
    assert np.bincount(y[test], minlength=3).tolist() == [160, 40, 0]
    assert hold_out(y, 3, stratify=True, shuffle=False, seed=0)[1].tolist() == [997, 998, 999]


@pytest.mark.parametrize("wrong", [0, 7, 50])
def test_the_interval_of_an_error_rate_is_wilsons(wrong):
    got = interval(METRICS["error"], np.zeros(50), np.arange(50) < wrong)
    # Its ends are the two rates p at which the observed one is 1.96 standard errors away.
    rate, weight = wrong / 50, 1.959963984540054**2 / 50
    np.testing.assert_allclose(got, np.sort(np.roots([1 + weight, -2 * rate - weight, rate**2])), atol=1e-12)


def test_the_bootstrap_interval_of_a_mean_has_the_normal_width():
    residuals = np.random.default_rng(0).exponential(size=2000)
    low, high = interval(METRICS["mae"], residuals, np.zeros(2000))
    assert high - low == pytest.approx(2 * 1.96 * residuals.std() / 2000**0.5, rel=0.15)


def test_metrics_match_scikit_learn():
    truth, guess = np.random.default_rng(0).integers(0, 3, (2, 100))
    expected = {
        "error": metrics.zero_one_loss(truth, guess),
        "balanced-error": 1 - metrics.balanced_accuracy_score(truth, guess),
        "rmse": metrics.root_mean_squared_error(truth, guess),
        "mae": metrics.mean_absolute_error(truth, guess),
    }
    assert {name: METRICS[name].error(truth, guess) for name in expected} == pytest.approx(expected)


def test_one_candidate_is_scored_on_the_last_subset_alone():
    X = np.random.default_rng(0).normal(size=(9000, 1))
    (stage,) = search_grid(Ridge(), {"alpha": Axis([1.0])}, X, 2 * X[:, 0])
    assert len(stage.rows) == 8000 and stage.best_error < 1e-3
