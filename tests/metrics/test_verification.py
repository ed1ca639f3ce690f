import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score, roc_curve

from mercer.metrics import det, equal_error_rate, precision_recall, roc, roc_area, true_accept_rate

tied_scores = st.lists(st.integers(-4, 4), min_size=1, max_size=25)


def trials(genuine, impostor):
    return np.repeat([1, 0], [len(genuine), len(impostor)]), np.concatenate([genuine, impostor])


def test_laplace_pair_scored_by_magnitude():
    levels = (np.arange(200_000) + 0.5) / 200_000
    y, scores = trials(stats.expon.ppf(levels), stats.expon(scale=0.2).ppf(levels))
    assert roc_area(y, scores) == pytest.approx(5 / 6, abs=1e-5)
    assert equal_error_rate(y, scores)[:2] == pytest.approx((0.245122, 0.281200), abs=1e-5)


@pytest.mark.parametrize(
    ("genuine", "impostor", "rate", "threshold"),
    [
        ([4, 5, 6, 7], [1, 2, 3, 8], 0.25, 4.5),
        ([3, 4], [1, 2], 0, 2.5),
        ([1, 2], [3, 4], 1, 2.5),
        ([7, 7, 7], [7], 0.5, 7),
        ([1, 2], [0, 1], 0.25, 1),
        ([2], [1, 3, 0], 1 / 3, 2),
    ],
)
def test_equal_error_rate_on_paper(genuine, impostor, rate, threshold):
    assert equal_error_rate(*trials(genuine, impostor))[:2] == pytest.approx((rate, threshold))


@given(tied_scores, tied_scores, st.floats(0, 1))
def test_agrees_with_scikit_learn_under_ties(genuine, impostor, allowed):
    y, scores = trials(genuine, impostor)
    far, tar, thresholds = roc_curve(y, scores, drop_intermediate=False)
    np.testing.assert_array_equal(roc(y, scores), (far, tar, thresholds))
    assert roc_area(y, scores) == pytest.approx(roc_auc_score(y, scores))
    assert equal_error_rate(y, scores).rate == pytest.approx(np.interp(1, far + tar, far))
    point = true_accept_rate(y, scores, allowed)
    assert point.rate == tar[far <= allowed].max()
    accepted = scores >= point.threshold
    assert (point.rate, point.far) == (accepted[y == 1].mean(), accepted[y == 0].mean())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_threshold_parts_neighbouring_floats(dtype):
    scores = np.array([1, np.nextafter(dtype(1), dtype(2))], dtype)
    assert list(scores >= equal_error_rate([0, 1], scores).threshold) == [False, True]


def test_det_of_gaussian_scores_is_a_line():
    noise = stats.norm.ppf((np.arange(5000) + 0.5) / 5000)
    across, up = det(*trials(noise + 2, noise)).deviates
    inner = np.maximum(abs(across), abs(up)) < 2
    np.testing.assert_allclose(across[inner] + up[inner], -2, atol=0.01)


def test_bootstrap_matches_plain_resampling():
    rng = np.random.default_rng(0)
    genuine, impostor = rng.normal(1.5, 1, 80).round(1), rng.normal(0, 1, 200).round(1)
    plain = [equal_error_rate(*trials(rng.choice(genuine, 80), rng.choice(impostor, 200))).rate for _ in range(2000)]
    result = equal_error_rate(*trials(genuine, impostor), confidence=0.8, n_resamples=20_000)
    assert result.interval == pytest.approx(np.quantile(plain, [0.1, 0.9]), abs=0.004)


def test_genuine_class():
    assert roc_area([-1, 1], [0, 1]) == roc_area([True, False], [1, 0]) == 1
    assert roc_area(["own", "other"], np.array([200, 3], np.uint8), pos_label="own") == 1
    assert roc_area([[1], [2]], [[0], [1]], pos_label=1) == 0


@pytest.mark.parametrize(
    ("y", "scores", "options", "cause"),
    [
        ([], [], {}, "empty"),
        ([1, 1], [0, 1], {}, "only the class 1"),
        ([0, 1, 2], [0, 1, 2], {}, "more than two"),
        ([0, np.nan], [0, 1], {}, "y_true holds NaN"),
        ([0, 1, 1], [0, np.nan, 1], {}, "NaN or infinity"),
        ([0, 1], [0, 1, 2], {}, "2 labels"),
        ([0, 1], np.ones((2, 2, 2)), {}, "one value for each trial"),
        ([0, 1], np.ones((2, 3)), {}, "classes=model.classes_"),
        ([0, 1], np.eye(2), {"classes": ["a", "b"]}, "No label"),
        ([0, 1], np.eye(2), {"pos_label": 2}, "not the class of any column"),
        (["a", "b"], [0, 1], {}, "pos_label"),
        ([0, 1], [0, 1], {"pos_label": 2}, "neither"),
        ([0, 1], [0, 1], {"confidence": 95}, "between 0 and 1"),
    ],
)
def test_bad_input_names_its_cause(y, scores, options, cause):
    with pytest.raises(ValueError, match=cause):
        equal_error_rate(y, scores, **options)


@given(tied_scores, tied_scores)
def test_precision_and_recall_agree_with_scikit_learn(genuine, impostor):
    y, scores = trials(genuine, impostor)
    precision, recall, thresholds = precision_recall_curve(y, scores)
    curve = precision_recall(np.where(y, "ill", "well"), scores, pos_label="ill")
    np.testing.assert_allclose(curve, (precision[::-1], recall[::-1], np.r_[np.inf, thresholds[::-1]]))
    assert curve.average_precision == pytest.approx(average_precision_score(y, scores))


def test_every_entry_of_a_table_of_class_scores_is_a_trial():
    rng = np.random.default_rng(0)
    classes, y, people = np.array(["c", "a", "b"]), rng.choice(["a", "b", "c", "stranger"], 200), np.arange(200) // 10
    own = y[:, None] == classes
    table = rng.normal(size=own.shape) + own
    assert roc_area(y, table, classes=classes) == pytest.approx(roc_auc_score(own, table, average="micro"))
    assert roc_area(y, table, classes=classes, pos_label="a") == pytest.approx(roc_auc_score(y == "a", table[:, 1]))
    pooled = equal_error_rate(own.ravel(), table.ravel(), groups=people.repeat(3))
    assert equal_error_rate(y, table, classes=classes, groups=people) == pooled
    known = y != "stranger"
    expected = true_accept_rate(own[known].ravel(), table[known].ravel(), 0.1)
    assert true_accept_rate(y[known], table[known][:, [1, 2, 0]], 0.1) == expected


def test_groups_are_counted_by_the_rows_of_a_table():
    with pytest.raises(ValueError, match="groups has 2 labels and y_true has 3"):
        equal_error_rate([0, 1, 2], np.eye(3), groups=[0, 1])
