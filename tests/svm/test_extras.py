"""Probabilities, warm starts, inspection and export."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from libsvm import svm, svmutil
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.metrics import log_loss

from mercer.kernels import Cauchy, FeatureMap
from mercer.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, binary_machines, certify, margins, to_libsvm

IRIS, SPECIES = load_iris(return_X_y=True)


@pytest.mark.parametrize(
    "problem",
    [
        load_digits(return_X_y=True),
        make_classification(600, random_state=0),
        make_classification(4000, weights=[0.93], flip_y=0.05, random_state=0),
        make_classification(3000, n_informative=6, n_classes=4, flip_y=0.2, random_state=0),
    ],
)
def test_log_loss_is_close_to_scikit_learns_calibration_or_better(problem):
    X, y = problem
    ours = SVC(probability=True).fit(X[::2], y[::2])
    theirs = CalibratedClassifierCV(sklearn.svm.SVC(), ensemble=False).fit(X[::2], y[::2])
    assert log_loss(y[1::2], ours.predict_proba(X[1::2])) <= 1.05 * log_loss(y[1::2], theirs.predict_proba(X[1::2]))
    assert_array_equal(ours.predict(X), ours.predict_proba(X).argmax(axis=1))


@given(seed=st.integers(0, 999), n=st.integers(2, 30), cost=st.sampled_from([1e-4, 1, 1e3]))
def test_probability_never_falls_as_the_decision_rises(seed, n, cost):
    rng = np.random.default_rng(seed)
    model, X = (
        SVC(C=cost, probability=True).fit(rng.normal(size=(n, 2)), np.arange(n) % 2),
        rng.normal(size=(50, 2)),
    )
    assert np.all(np.diff(model.predict_proba(X)[np.argsort(model.decision_function(X)), 1]) >= 0)


@pytest.mark.parametrize("seed", range(6))
def test_probabilities_of_four_separable_points(seed):
    X, y = [[-0.4], [-0.3], [0.3], [0.4]], [0, 0, 1, 1]
    assert_array_equal(SVC(kernel="linear", probability=True, random_state=seed).fit(X, y).predict(X), y)


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
def test_a_warm_start_saves_steps_and_survives_other_data(kind):
    X, y = make_classification(1500, n_informative=5, n_classes=3, random_state=0)
    model = kind(warm_start=True)
    cold = np.sum(model.fit(X, y).n_iter_)
    assert np.sum(model.fit(X, y).n_iter_) < cold / 5
    for rows in (slice(None, 200, -1), slice(300)):
        assert certify(model.fit(X[rows], y[rows]), X[rows], y[rows]).kkt_violation <= 2e-3


def test_slack_is_the_way_back_to_the_margin():
    X, y = IRIS[50:], SPECIES[50:]
    model, signs = SVC(kernel="linear", tol=1e-9).fit(X, y), np.where(y == 2, 1, -1)
    found, w = margins(model, X, y), model.coef_[0]
    inside = found.position == "inside"
    moved = X - (signs * found.distance)[:, None] * w / np.linalg.norm(w)
    assert_allclose(signs * model.decision_function(moved), 1)
    assert_allclose(found.slack[inside], -found.distance[inside] * np.linalg.norm(w))
    assert found.primal_objective == pytest.approx(w @ w / 2 + found.slack.sum()) == pytest.approx(found.dual_objective)
    assert set(np.flatnonzero(inside)) <= set(model.support_) <= set(np.flatnonzero(found.position != "outside"))


def test_each_pair_has_the_machine_of_its_own_two_classes():
    model = SVC(kernel=Cauchy(2), tol=1e-9, decision_function_shape="ovo").fit(IRIS, SPECIES)
    for number, ((a, b), machine) in enumerate(binary_machines(model).items()):
        rows = np.isin(SPECIES, [a, b])
        alone = SVC(kernel=Cauchy(2), tol=1e-9).fit(IRIS[rows], SPECIES[rows])
        decisions = Cauchy(2)(IRIS, IRIS[machine.support]) @ machine.coef + machine.intercept
        assert (machine.positive, machine.negative, binary_machines(alone)[a, b].positive) == (a, b, b)
        assert_allclose(decisions, model.decision_function(IRIS)[:, number])
        assert_allclose(decisions, -alone.decision_function(IRIS), atol=1e-6)
        assert margins(model, IRIS, SPECIES, pair=(b, a)).width == pytest.approx(
            margins(alone, IRIS[rows], SPECIES[rows]).width
        )


def test_certify_sees_an_unfinished_fit_and_foreign_data():
    with pytest.warns(match="terminated early"):
        model = SVC(max_iter=3).fit(IRIS, SPECIES)
    certificate = certify(model, IRIS, SPECIES)
    assert certificate.kkt_violation > 0.5
    assert (
        certificate.dual_objective
        < certify(SVC().fit(IRIS, SPECIES), IRIS, SPECIES).dual_objective
        < certificate.primal_objective
    )
    with pytest.raises(ValueError, match="fitted on"):
        certify(model, IRIS[::2], SPECIES[::2])


def in_libsvm(model, folder):
    (folder / "model").write_text(to_libsvm(model))
    return svmutil.svm_load_model(str(folder / "model"))


def libsvm_predictions(model, X, folder):
    # Not svmutil.svm_predict, which overruns its buffer for a nu-SVC of three classes.
    loaded, nodes = in_libsvm(model, folder), svm.gen_svm_nodearray
    return [svm.libsvm.svm_predict(loaded, nodes(row, isKernel=model.kernel == "precomputed")[0]) for row in X]


@pytest.mark.filterwarnings("ignore::mercer.svm.IndefiniteKernelWarning")
@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("first", [0, 50])
def test_libsvm_predicts_as_we_do(kind, kernel, first, tmp_path):
    X, y = IRIS[first:] / 4, SPECIES[first:] * 5 - 3
    model = kind(kernel=kernel, gamma=0.1, coef0=0.2).fit(sp.csr_array(X) if first else X, y)
    assert_allclose(libsvm_predictions(model, X + 0.01, tmp_path), model.predict(X + 0.01), atol=1e-9)


def test_libsvm_reads_our_probabilities(tmp_path):
    model = SVC(probability=True).fit(IRIS, SPECIES)
    assert_allclose(
        svmutil.svm_predict([], IRIS, in_libsvm(model, tmp_path), "-q -b 1")[2],
        model.predict_proba(IRIS),
        atol=5e-3,
    )


def test_libsvm_reads_a_precomputed_model(tmp_path):
    K = IRIS @ IRIS.T
    model = SVC(kernel="precomputed").fit(K, SPECIES)
    assert_array_equal(libsvm_predictions(model, [[0, *row] for row in K], tmp_path), model.predict(K))


def test_what_libsvm_lacks_is_refused():
    with pytest.raises(ValueError, match="no kernel like Cauchy"):
        to_libsvm(SVC(kernel=Cauchy()).fit(IRIS, SPECIES))
    with pytest.raises(ValueError, match="integers"):
        to_libsvm(SVC().fit(IRIS, SPECIES.astype(str)))


def test_a_feature_map_gives_the_parabolas_weights():
    model = SVC(kernel=FeatureMap(lambda x: np.hstack([x, x**2])), C=np.inf, tol=1e-9)
    assert_allclose(model.fit([[-2], [-1], [1], [2]], [1, -1, -1, 1]).coef_, [[0, 2 / 3]], atol=1e-8)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("kind", [SVC, SVR, OneClassSVM])
def test_a_feature_maps_weights_are_the_linear_kernels_on_its_features(kind, form):
    def phi(X):
        return np.hstack([X, np.sin(X)])

    ours = kind(kernel=FeatureMap(lambda X: form(phi(X))), tol=1e-8).fit(IRIS, SPECIES)
    theirs = getattr(sklearn.svm, kind.__name__)(kernel="linear", tol=1e-8).fit(phi(IRIS), SPECIES)
    assert_allclose(ours.coef_, theirs.coef_, atol=2e-3)
