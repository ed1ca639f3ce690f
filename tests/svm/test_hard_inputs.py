"""Inputs on which SVM solvers are known to hang or to be silently wrong."""

import itertools
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, make_classification, make_moons
from sklearn.exceptions import ConvergenceWarning

from mercer.dual import solve_path
from mercer.dual.descent import Descent
from mercer.svm import (
    SVC,
    SVR,
    IndefiniteKernelWarning,
    NotSeparableError,
    NuSVC,
    NuSVR,
    OneClassSVM,
    PrecisionError,
    certify,
)

ALL = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]


def column(*values):
    return np.array(values, float)[:, None]


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize(
    ("X", "params"),
    [
        (np.array([[3.0, 60_000], [5, 60_000]]), {"kernel": "poly", "degree": 2, "gamma": 1.0}),
        (column(0, 1), {"C": 1e10, "gamma": 1e-8}),
        (column(0, 1), {"C": 1e25, "gamma": 1e-20}),
        (column(1.7e9, 1.7e9 + 2), {"kernel": "linear"}),
        (column(1.7e9, 1.7e9 + 2), {"C": 10}),
        (column(0, 1e-9), {"kernel": "linear", "C": np.inf}),
        (column(0, 1e12), {"kernel": "linear"}),
        (np.array([[100], [200]], np.uint8), {"kernel": lambda A, B: A @ B.T}),
        (sp.csr_array(([2.0, 2.0], (np.arange(2, dtype=np.int64),) * 2)), {"kernel": "linear"}),
    ],
)
def test_two_points_lie_on_their_margins(X, params):
    assert_allclose(SVC(**params).fit(X, [0, 1]).decision_function(X), [-1, 1], atol=2e-3)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("n", [120, 1500])
@pytest.mark.parametrize(
    "params",
    [
        {"kernel": "linear"}, {"kernel": "linear", "C": 1e6}, {"kernel": "poly", "gamma": 1.0}, {"kernel": "poly"},
        {"gamma": 1e-15}, {"gamma": 1e6}, {"gamma": 0}, {"C": 1e-12}, {"C": 1e9}, {"nu": 1e-6}, {"nu": 1.0},
    ],
    ids=str,
)  # fmt: skip
def test_extreme_scales_give_a_certified_fit_or_name_the_remedy(kind, n, params):
    X, y = make_classification(n, 5, n_redundant=0, flip_y=0.1, random_state=0)
    X = X * [1, 1e-3, 1e4, 50, 1] + [0, 0, 0, 1e5, 0]
    model = kind(**{name: value for name, value in params.items() if name in kind().get_params()})
    try:
        model.fit(X, y)
    except ValueError as error:
        assert params != {"kernel": "linear"} or kind in (NuSVC, OneClassSVM)
        assert any(remedy in str(error) for remedy in ("Standardise", "Lower C", "Raise nu", "at most"))
    else:
        size = np.abs(model.intercept_).max() if kind is OneClassSVM else 0
        assert certify(model, X, y).kkt_violation <= max(2e-3, 1e-9 * size)


@pytest.mark.parametrize("n", [200, 3000])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_linear_kernel_copes_with_timestamps(n, form):
    X, y = make_classification(n, 4, n_redundant=0, random_state=1)
    stamped = X * [3e7, 1, 1, 1] + [1.7e9, 0, 0, 0]
    model = SVC(kernel="linear").fit(form(stamped), y)
    # Past a certain size a column's weight costs nothing, so a milder scaling has the same optimum.
    mild = X * [1e3, 1, 1, 1]
    assert_allclose(
        model.decision_function(stamped),
        SVC(kernel="linear", tol=1e-6).fit(mild, y).decision_function(mild),
        atol=0.02,
    )
    assert certify(model, stamped, y).kkt_violation <= 2e-3


@pytest.mark.parametrize("params", [{"kernel": "linear", "C": 1000}, {"kernel": "poly", "C": 1e5}, {"C": 1e8}], ids=str)
def test_unscaled_real_data(params):
    X, y = load_breast_cancer(return_X_y=True)
    assert certify(SVC(**params).fit(X, y), X, y).kkt_violation <= 2e-3


@pytest.mark.parametrize("unit", [1e-8, 1e6])
def test_regression_in_any_unit(unit):
    X, y = column(*np.linspace(0, 6, 80)), np.sin(np.linspace(0, 6, 80))
    scaled = SVR(C=unit, epsilon=0.1 * unit).fit(X, unit * (y + 1000)).predict(X) / unit - 1000
    assert_allclose(scaled, SVR(tol=1e-8).fit(X, y).predict(X), atol=5e-3)


def test_a_tiny_nu_still_reaches_its_margin():
    X, y = make_moons(300, noise=0.05, random_state=0)
    assert_allclose(
        NuSVC(nu=1e-4).fit(X, y).decision_function(X), SVC(C=np.inf).fit(X, y).decision_function(X), atol=0.02
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("n", [4, 2000])
def test_conflicting_duplicates_have_no_hard_margin(kernel, n):
    X, y = np.random.default_rng(0).normal(size=(n, 8)), np.arange(n) % 2
    X[:, 0] += 8 * y
    X[1] = X[2]
    with pytest.raises(NotSeparableError) as caught:
        SVC(C=np.inf, kernel=kernel).fit(X, y)
    assert_allclose(caught.value.weights @ X[caught.value.rows], 0, atol=1e-4)
    assert certify(SVC(kernel=kernel, C=1e4).fit(X, y), X, y).kkt_violation <= 2e-3


def test_an_unreachable_tolerance_warns_and_an_unresolvable_problem_is_refused():
    X, y = make_moons(100, noise=0.3, random_state=0)
    with pytest.warns(ConvergenceWarning, match="finer than float64"):
        assert certify(SVC(tol=1e-30).fit(X, y), X, y).kkt_violation < 1e-10
    with pytest.raises(PrecisionError, match="Standardise"):
        SVC(kernel="poly", gamma=1e6, coef0=1).fit(X, y)


@pytest.mark.parametrize("kind", ALL)
@given(seed=st.integers(0, 999), kernel=st.sampled_from(["rbf", "linear", "poly"]), balanced=st.booleans())
def test_a_weight_of_k_is_k_copies(kind, seed, kernel, balanced):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.normal(size=(24, 30)) + 1, np.arange(24) % 3, rng.integers(0, 4, 24)
    weights[:6] = 3
    model = kind(kernel=kernel, tol=1e-9)
    if balanced and kind in (SVC, NuSVC):
        model.set_params(class_weight="balanced")
    weighted, repeated = (
        clone(model).fit(X, y, sample_weight=weights),
        model.fit(X.repeat(weights, 0), y.repeat(weights)),
    )
    assert_allclose(values(weighted, X), values(repeated, X), atol=1e-5)
    assert weights[weighted.support_].all()


@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_a_class_weight_of_k_is_k_copies(kind):
    X, y = make_classification(90, 5, n_informative=4, n_redundant=0, n_classes=4, random_state=0)
    copies = np.array([2, 0, 1, 1])[y]
    weighted = kind(class_weight={0: 2, 1: 0}, tol=1e-9).fit(X, y)
    assert_array_equal(weighted.classes_, [0, 2, 3])
    assert_allclose(
        values(weighted, X), values(kind(tol=1e-9).fit(X.repeat(copies, 0), y.repeat(copies)), X), atol=1e-6
    )


def test_zero_weights_do_not_shift_the_support_of_a_precomputed_kernel():
    X = column(9, -8, -1, 1, 3)
    model = SVC(kernel="precomputed", C=10).fit(X @ X.T, [0, 1, 0, 1, 1], sample_weight=[0, 0, 1, 1, 1])
    assert_array_equal(model.support_, [2, 3])
    assert_allclose(model.decision_function(column(-2, 2) @ X.T), [-2, 2])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n", [6, 1200])
def test_constant_data_predicts_the_majority(kernel, n):
    X = np.full((n, 3), 7.0)
    assert_allclose(SVC(kernel=kernel).fit(X, np.arange(n) % 3 > 0).decision_function(X), 1, atol=2e-3)


def test_a_class_of_one_row():
    X, y = column(0, 1, 2, 10, 11, 12, 30), [0, 0, 0, 1, 1, 1, 2]
    assert_array_equal(SVC(C=100).fit(X, y).predict(X), y)
    assert_allclose(SVC(C=100, probability=True).fit(X, y).predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("n", [4, 1000])
def test_a_distance_matrix_is_reported(n):
    x = np.linspace(0, 6, n)
    with pytest.warns(IndefiniteKernelWarning):
        SVC(kernel="precomputed").fit(np.abs(x - x[:, None]), x > 3)
    with warnings.catch_warnings(action="error"):
        SVC(kernel="precomputed").fit(np.outer(x, x).astype(np.float32), x > 3)


@pytest.mark.parametrize(
    ("X", "y", "params", "message"),
    [
        (column(0, np.nan), [0, 1], {}, "NaN"),
        (column(0, np.inf), [0, 1], {}, "infinity"),
        (column(0, 1), np.array([0, np.nan]), {}, "y contains NaN"),
        (column(0, 1), [1, 1], {}, "1 class"),
        (column(0, 1), np.array([0.5, 1.5]), {}, "continuous"),
        (np.empty((0, 2)), [], {}, "0 sample"),
        (column(0, 1), [0, 1, 1], {}, "X has 2, but y has 3"),
        (column(0, 1), [0, 1], {"C": -1}, "'C' parameter"),
        (column(0, 1), [0, 1], {"n_jobs": 0}, "n_jobs"),
        (column(0, 1), [0, 1], {"class_weight": {5: 1}}, r"names \[5\]"),
        (column(0, 1e200), [0, 1], {"kernel": "poly", "gamma": 1}, "overflow"),
        (np.array([[1.0, 5], [0, 1]]), [0, 1], {"kernel": "precomputed"}, "not symmetric"),
        (column(0, 1), [0, 1], {"kernel": lambda A, B: A @ B.T * np.nan}, "NaN"),
    ],
)
def test_bad_input_names_the_cause_and_leaves_the_model_whole(X, y, params, message):
    model = SVC().fit([[0, 0, 0], [1, 1, 1]], ["a", "b"])
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X, y)
    assert model.set_params(n_jobs=None).predict([[1, 1, 1]]) == ["b"]


def test_a_nu_without_a_margin_is_never_passed_off_as_a_fit():
    X, y = np.random.default_rng(0).normal(size=(90, 2)), np.arange(90) % 3
    with pytest.raises(ValueError, match="Raise nu"):
        NuSVC(kernel="linear", nu=0.2).fit(X, y)
    X[y == 2] += 20
    with pytest.warns(match="1 of the 3 pairs"):
        assert_array_equal(NuSVC(kernel="linear", nu=0.2).fit(X, y).predict(X) == 2, y == 2)


@pytest.mark.parametrize("nu", [0.02, 0.3])
def test_at_most_nu_of_the_rows_are_outliers(nu):
    X = np.random.default_rng(0).normal(size=(200, 20))
    model = OneClassSVM(nu=nu).fit(X)
    assert np.mean(model.predict(X) == -1) <= nu <= len(model.support_) / 200


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n", [10, 1000])
def test_a_hard_tube_that_cannot_exist_is_refused(kernel, n):
    with pytest.raises(PrecisionError, match="ower C"):
        SVR(kernel=kernel, C=np.inf).fit(np.arange(n)[:, None] // 2, np.arange(n) % 2)


@pytest.mark.parametrize("far", [3.4e38, 1e39, 1e200])
def test_a_row_beyond_float32_is_far_from_everything(far):
    X = np.random.default_rng(0).normal(size=(2000, 30))
    model = OneClassSVM(tol=0.1).fit(X)
    X[0, 3] = far
    assert_allclose(model.decision_function(X[:1]), model.intercept_)


@pytest.mark.parametrize("weight", [0, 1])
def test_one_outlier_does_not_defeat_the_polynomial_kernel(weight):
    X, y = make_classification(3000, 2, n_redundant=0, random_state=0)
    X[0, 0], weights = 100 if weight else 1e9, np.r_[weight, np.ones(2999)]
    assert certify(SVC(kernel="poly", gamma=1).fit(X, y, weights), X, y, weights).kkt_violation <= 2e-3


@pytest.mark.parametrize("kind", [SVR, NuSVR])
@pytest.mark.parametrize("cost", [1, 1e4])
@pytest.mark.parametrize("repeated", [False, True])
def test_linear_regression_on_degenerate_data(kind, cost, repeated):
    rng = np.random.default_rng(0)
    X = np.eye(65)[rng.integers(65, size=1100)] if repeated else rng.normal(size=(1100, 65))
    y = X @ rng.normal(size=65) + 0.3 * repeated * rng.normal(size=1100)
    model = kind(kernel="linear", C=cost).fit(X, y)
    assert certify(model, X, y).kkt_violation <= 2e-3
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("extra", [lambda u: 3000 * u, lambda u: 1.7e9 + 3e7 * u])
def test_sparse_text_beside_a_large_column(extra):
    rng = np.random.default_rng(0)
    text = sp.random_array((1500, 20_000), density=0.002, format="csr", rng=rng)
    X, y = sp.hstack([text, extra(rng.random((1500, 1)))], format="csr"), text @ rng.normal(size=20_000) > 0
    assert certify(SVC(kernel="linear").fit(X, y), X, y).kkt_violation <= 2e-3


@pytest.mark.parametrize("model", [SVC(C=np.inf), NuSVC(nu=0.1)], ids=repr)
def test_a_margin_too_thin_to_find_ends_in_an_error(model):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"finite C|Raise nu"):
        model.fit(rng.normal(size=(1000, 3)), rng.integers(2, size=1000))


def test_nu_of_one_puts_the_last_row_on_the_boundary():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(1100, 60))
    model = OneClassSVM(kernel="linear", nu=1).fit(X, sample_weight=rng.integers(1, 4, 1100))
    assert model.decision_function(X).max() == pytest.approx(0, abs=1e-6)


def test_calibration_folds_keep_nu_feasible():
    X, y = np.random.default_rng(0).normal(size=(103, 4)), np.arange(103) < 11
    assert NuSVC(nu=0.2, probability=True).fit(X + y[:, None], y).predict_proba(X).shape == (103, 2)


def test_a_function_may_take_images_with_gaps():
    images, y = np.random.default_rng(0).normal(size=(40, 2, 2)), np.arange(40) % 2
    images[0, 0, 0] = np.nan
    flat = np.nan_to_num(images).reshape(40, 4)
    for X in (images, images.reshape(40, 4)):
        model = SVC(kernel=lambda A, B: np.nan_to_num(A).reshape(-1, 4) @ np.nan_to_num(B).reshape(-1, 4).T)
        assert_allclose(values(model.fit(X, y), X), values(SVC(kernel="linear").fit(flat, y), flat), atol=5e-3)


@pytest.mark.parametrize(("seed", "tol"), [(81, 1e-3), *((seed, 1e-5) for seed in range(12))])
def test_refining_a_nu_margin_always_ends(seed, tol, monkeypatch):
    rng, calls = np.random.default_rng(seed), itertools.count()
    X = rng.normal(size=(600, 5))
    y = X[:, 0] + rng.normal(size=600) > 0

    def counted(*arguments):
        assert next(calls) < 20
        return solve_path(*arguments)

    monkeypatch.setattr("mercer.svm.spaces.solve_path", counted)
    assert certify(NuSVC(nu=0.3, tol=tol).fit(X, y), X, y).kkt_violation <= 2 * tol


@pytest.mark.parametrize("tol", [1e-6, 1e-8])
@pytest.mark.parametrize("seed", range(4))
def test_a_small_cost_does_not_hide_float32s_drift(seed, tol):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(700, 3)), rng.integers(2, size=700)
    assert certify(SVC(C=1e-3, gamma=0.01, tol=tol).fit(X, y), X, y).kkt_violation <= 2 * tol


@pytest.mark.parametrize("seed", [247, 473, 604, 769, 804, 1032, 2128, 2583, 2917])
def test_float32s_rare_large_errors_under_a_narrow_kernel_are_found(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([500, 800, 1500])
    X = rng.normal(size=(n, rng.choice([1, 2, 3, 6]))) * rng.choice([0.01, 1])
    X *= rng.random(X.shape) < rng.choice([0.4, 1])
    y = X[:, 0] / X[:, 0].std() + rng.choice([0.3, 2]) * rng.normal(size=n)
    weights = 10 ** rng.uniform(-6, 3, n) if rng.random() < 0.6 else None
    for model in (SVR(kernel="laplacian", C=300), NuSVR(kernel="laplacian", C=300), NuSVR(kernel="laplacian", C=3000)):
        assert certify(model.fit(X, y, weights), X, y, weights).kkt_violation <= 2e-3


def test_rechecks_that_keep_finding_errors_give_way_to_float64(monkeypatch):
    rng, runs, run = np.random.default_rng(0), itertools.count(), Descent.run
    X, y = rng.normal(size=(1500, 2)), rng.normal(size=1500)

    def spoilt(descent, *arguments, **options):
        assert next(runs) < 20
        run(descent, *arguments, **options)
        if descent.dtype is np.float32:
            descent.residual += rng.normal(size=1500) * 3e-3
            descent.variance += 1e-3

    monkeypatch.setattr(Descent, "run", spoilt)
    assert certify(NuSVR(C=3000, nu=0.05).fit(X, y), X, y).kkt_violation <= 2e-3
