import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from mercer import bayes, cluster, io, kernels, linear_model, svm
from mercer._parts import Part
from mercer.kernel_ridge import KernelRidge
from mercer.local import LocalModels
from mercer.local.tree import Members, Tree, grow, members_of, near_cells
from mercer.model_selection import GridSearchCV

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.uniform(-2, 2, (1200, 2)), RANDOM.uniform(-2, 2, (400, 2))
NAMES = np.array(["ant", "bee", "wasp"])


def wave(rows):
    return np.sin(2 * rows[:, 0]) * np.cos(rows[:, 1])


def kinds(rows):
    """Three bands, so that cells have one, two or three classes."""
    return NAMES[np.digitize(rows[:, 0] + 0.3 * np.sin(2 * rows[:, 1]), [0.3, 0.8])]


def grown(rows, n_cells, overlap=0):
    part = Part(rows, np.zeros(rows.shape[0]), None, np.arange(rows.shape[0]))
    return part, *grow(part, Members(part.positions), n_cells, overlap)


def excess_of(rows, tree):
    """For every row and cell. A split borders a cell if no shallower split lies between them."""
    excess = np.zeros((len(rows), len(tree.depths) + 1))
    for split, cell in np.ndindex(len(tree.depths), len(tree.depths) + 1):
        if tree.depths[split] == tree.depths[min(split, cell) : max(split + 1, cell)].min():
            beyond = rows @ tree.directions[split] - tree.thresholds[split]
            excess[:, cell] += np.maximum(beyond if cell <= split else -beyond, 0) ** 2
    return excess


@pytest.mark.parametrize(
    "estimator",
    [svm.SVC(probability=True), svm.SVC(class_weight="balanced"), GridSearchCV(svm.SVC(), {"C": [1, 10]}), svm.SVR()],
    ids=repr,
)
def test_one_cell_is_the_plain_model(estimator):
    y, weights = (wave if isinstance(estimator, svm.SVR) else kinds)(X[:300]), 1.0 + np.arange(300) % 3
    local, plain = (
        model.fit(X[:300], y, sample_weight=weights) for model in (LocalModels(estimator), clone(estimator))
    )
    for method in "predict", "decision_function", "predict_proba":
        assert hasattr(local, method) == hasattr(plain, method)
        if hasattr(plain, method):
            assert_array_equal(getattr(local, method)(NEW), getattr(plain, method)(NEW))


def test_without_blending_a_row_gets_the_exact_model_of_its_cell():
    local = LocalModels(svm.SVR(gamma=1), cell_size=100, overlap=0, n_blended=1).fit(X, wave(X))
    cells, new_cells = local.apply(X), local.apply(NEW)
    assert_array_equal(np.bincount(cells), [100] * 12)
    for cell in range(12):
        plain = svm.SVR(gamma=1).fit(X[cells == cell], wave(X[cells == cell]))
        assert_allclose(local.predict(NEW)[new_cells == cell], plain.predict(NEW[new_cells == cell]), atol=1e-3)


@given(st.integers(0, 99), st.integers(1, 4), st.integers(1, 20), st.sampled_from([0, 1, 9]), st.booleans())
def test_cells_are_equal_and_hold_the_rows_that_are_routed_to_them(seed, n_features, n_cells, decimals, sparse):
    rows = np.random.default_rng(seed).normal(size=(150, n_features)).round(decimals)  # few decimals give many ties
    part, splits, cells = grown(sp.csr_array(rows) if sparse else rows, n_cells, overlap=1.5)
    assert np.ptp([len(cell.own) for cell in cells]) <= 1
    assert_array_equal(np.sort(np.concatenate([cell.own for cell in cells])), np.arange(150))
    for cell, routed in zip(cells, members_of(splits, part, range(n_cells)), strict=True):
        assert_array_equal(routed.rows, cell.rows)
        assert len(set(cell.rows)) == len(cell.rows) <= 2.5 * len(cell.own)


def test_a_cell_borrows_its_nearest_rows_from_any_region():
    local = LocalModels(KernelRidge(), cell_size=30, overlap=1).fit(X, wave(X))
    excess = excess_of(X, Tree(local.directions_, local.thresholds_, local.depths_))
    shares = []
    for model, own in zip(local.estimators_, excess.T, strict=True):
        is_held, n_own = np.isin(X[:, 0], model.X_fit_[:, 0]), np.count_nonzero(own == 0)
        assert is_held[own == 0].all() and is_held.sum() == 2 * n_own
        shares.append(is_held[np.argsort(own)[n_own : 2 * n_own]].mean())
    assert np.mean(shares) > 0.98  # a long, thin cell may want more than its region borrowed


def test_a_search_tunes_on_a_cells_own_rows_and_then_fits_the_borrowed_ones_too():
    grid = {"alpha": [0.01, 1], "gamma": [0.3, 3]}
    local = LocalModels(GridSearchCV(KernelRidge(kernel="rbf"), grid), cell_size=300, overlap=1).fit(X, wave(X))
    for cell, search in enumerate(local.estimators_):
        own = X[local.apply(X) == cell]
        assert len(search.best_estimator_.X_fit_) == 600
        assert search.best_score_ == pytest.approx(clone(search).fit(own, wave(own)).best_score_)


@given(st.integers(0, 99), st.integers(1, 5), st.integers(2, 20))
def test_shares_agree_with_a_look_at_every_cell(seed, most, n_cells):
    random = np.random.default_rng(seed)
    rows, reaches = random.normal(size=(100, 3)), random.uniform(0.2, 2, n_cells)
    tree = Tree.of(grown(random.normal(size=(100, 3)), n_cells)[1], 3)
    excess = excess_of(rows, tree)
    left_out = np.minimum(np.sort(np.c_[excess, np.full((100, most), np.inf)])[:, [most]], reaches.max() ** 2)
    expected = np.maximum(1 - excess / reaches**2, 0) * np.maximum(1 - excess / left_out, 0)
    cells, shares = near_cells(tree, reaches, rows, most)
    found = np.zeros(excess.shape)
    np.add.at(found, (np.arange(100)[:, None], cells), shares)
    assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-9)


def test_answers_do_not_jump_at_the_seams():
    line = np.linspace([-2, -1.5], [2, 1.7], 20_000)
    local = LocalModels(DummyRegressor(), cell_size=100, overlap=0).fit(X, X[:, 0])
    assert abs(np.diff(local.predict(line))).max() < 0.02
    assert abs(np.diff(local.set_params(n_blended=1).predict(line))).max() > 0.5


def test_blending_does_not_blur_a_sharp_function_of_one_column():
    rows, new = X[:, :1], NEW[:, :1]
    local = LocalModels(svm.SVR(C=100, epsilon=1e-3), cell_size=100, overlap=0).fit(rows, np.sin(9 * rows[:, 0]))
    assert local.score(new, np.sin(9 * new[:, 0])) > 0.999


@pytest.mark.parametrize(
    "estimator",
    [
        svm.SVC(C=30, decision_function_shape="ovo"),
        svm.SVC(C=30, probability=True),
        svm.SVC(C=30, class_weight={"bee": 2}),
        svm.NuSVC(nu=0.3),
        GridSearchCV(svm.NuSVC(), {"nu": [0.2, 0.4]}, cv=3),
        linear_model.RidgeClassifier(class_weight="balanced"),
        bayes.GaussianBayes(priors=[0.55, 0.15, 0.3]),
        cluster.KMeansClassifier(20, random_state=0),
        GridSearchCV(svm.SVC(), {"C": [1, 30]}, scoring="balanced_accuracy"),
        make_pipeline(StandardScaler(), GridSearchCV(svm.SVC(probability=True), {"C": [30]}, scoring="neg_log_loss")),
    ],
    ids=lambda estimator: repr(estimator)[:40],
)
@pytest.mark.filterwarnings("error")
def test_classifiers_cope_with_cells_of_one_class_and_with_rare_classes(estimator):
    y = np.where(np.arange(len(X)) % 150, kinds(X), "wasp")
    local = LocalModels(estimator, cell_size=50, overlap=0.6).fit(X, y)
    counts = local.class_counts_
    assert {1, 2, 3} == set(np.count_nonzero(counts, axis=1)) and ((counts > 0) & (counts < 3)).any()
    assert [model is None for model in local.estimators_] == (np.count_nonzero(counts, axis=1) == 1).tolist()
    assert local.score(NEW, kinds(NEW)) > 0.9
    if hasattr(local, "predict_proba"):
        probabilities = local.predict_proba(NEW)
        assert probabilities.min() > 0
        assert_allclose(probabilities.sum(axis=1), 1)
    best = (local.predict_proba if hasattr(local, "predict_proba") else local.decision_function)(NEW).argmax(axis=1)
    assert_array_equal(local.predict(NEW), NAMES[best])


def test_a_search_scores_a_cell_with_one_stray_row():
    y = X[:, 0] > 1.5
    y[X[:, 0].argmin()] = True
    local = LocalModels(GridSearchCV(svm.SVC(), {"C": [1, 10]}, scoring="roc_auc"), cell_size=200, overlap=0.5).fit(
        X, y
    )
    assert 1 in local.class_counts_ and all(search is None or search.cv is None for search in local.estimators_)
    assert local.score(NEW, NEW[:, 0] > 1.5) > 0.97
    assert_array_equal(local.decision_function(NEW) > 0, local.predict(NEW))


def test_balanced_weights_are_those_of_all_the_rows():
    y = kinds(X)
    local = LocalModels(svm.SVC(class_weight="balanced"), cell_size=200).fit(X, y)
    for model in filter(None, local.estimators_):
        assert_allclose(model.class_weight_, [len(y) / 3 / np.sum(y == name) for name in model.classes_])


def test_weights_reach_the_end_of_a_pipeline_and_zero_means_absent():
    weights = np.arange(len(X)) % 3
    y = np.where(weights == 0, 1e6, weights)
    local = LocalModels(make_pipeline(StandardScaler(), DummyRegressor()), cell_size=400).fit(X, y, weights)
    assert len(local.estimators_) == 2
    assert_allclose(local.predict(NEW), 5 / 3, atol=0.05)


def test_sparse_rows_give_the_dense_answers():
    rows = np.where(X > -1, X, 0)
    local = LocalModels(linear_model.Ridge(), cell_size=200)
    targets = np.column_stack([wave(X), X[:, 1] ** 2])
    expected = local.fit(rows + RANDOM.normal(0, 1e-3, X.shape) * (rows != 0), targets).score(rows, targets)
    assert local.fit(sp.csr_array(rows), targets).score(sp.csr_array(rows), targets) == pytest.approx(
        expected, abs=0.02
    )
    assert sp.issparse(local.directions_)
    assert_allclose(local.predict(sp.csr_array(NEW)), local.predict(NEW), atol=1e-9)


def test_equal_rows_are_dealt_out_fairly():
    y = np.sort(np.arange(1000) % 4 == 0)
    local = LocalModels(bayes.GaussianBayes(), cell_size=250, overlap=0, n_blended=4).fit(np.ones((1000, 2)), y)
    assert_allclose(local.class_counts_, [[187, 63]] * 4, atol=20)
    assert_allclose(local.predict_proba(np.ones((1, 2))), [[0.75, 0.25]])


def test_columns_keep_their_names():
    table = pd.DataFrame(X, columns=["a", "b"])
    local = LocalModels(svm.SVR(kernel=kernels.RBF(1.0).on(["b"])), cell_size=300).fit(table, np.sin(X[:, 1]))
    assert local.score(table, np.sin(X[:, 1])) > 0.98


def test_threads_and_memory_change_nothing(monkeypatch):
    heard = []
    local = LocalModels(svm.SVC(), cell_size=30, progress=lambda *counts: heard.append(counts)).fit(X, kinds(X))
    assert heard == [(done, len(local.estimators_)) for done in range(len(local.estimators_) + 1)]
    monkeypatch.setattr("mercer._parts.parts.memory_budget", lambda: 1)
    monkeypatch.setattr("mercer._parts.opening._MOST_ROWS", 170)
    other = LocalModels(svm.SVC(), cell_size=30, n_jobs=1).fit(X, kinds(X))
    assert_array_equal(other.decision_function(NEW), local.decision_function(NEW))


def test_a_tuned_sparse_model_is_saved_whole(tmp_path):
    search = GridSearchCV(svm.SVC(class_weight="balanced"), {"C": [1, 10]}, cv=3)
    local = LocalModels(search, cell_size=150, progress=lambda *_: None).fit(sp.csr_array(X), kinds(X))
    io.save(local, tmp_path / "local.mercer")
    assert_array_equal(io.load(tmp_path / "local.mercer").decision_function(NEW), local.decision_function(NEW))


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (cluster.KMeans(), kinds(X), "takes a classifier"),
        (svm.SVC(kernel="precomputed"), kinds(X), "cannot be precomputed"),
        (GridSearchCV(svm.SVC(), {}, cv=PredefinedSplit([0, 1])), kinds(X), "Fixed folds"),
        (svm.SVC(), np.zeros(len(X)), "1 class"),
        (svm.SVC(C=-1), kinds(X), "'C' parameter"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_trace(estimator, y, message):
    local = LocalModels(estimator, cell_size=300)
    with pytest.raises(ValueError, match=message):
        local.fit(X, y)
    assert not hasattr(local, "n_features_in_")


@pytest.mark.parametrize("estimator", [svm.SVC(), linear_model.Ridge()], ids=repr)
@pytest.mark.parametrize("cell_size", [50, 5000])
def test_scikit_learns_checks(estimator, cell_size):
    inexact = {f"check_sample_weight_equivalence_on_{kind}_data": "the solver's tol" for kind in ("dense", "sparse")}
    excused = inexact if isinstance(estimator, svm.SVC) else {}
    check_estimator(LocalModels(estimator, cell_size=cell_size), expected_failed_checks=excused, on_skip=None)
