import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import scipy.stats
import sklearn.model_selection as theirs
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer.kernels import RBF, Cauchy, FeatureMap, Linear
from mercer.model_selection import GridSearchCV, RandomizedSearchCV, rotating_holdout
from mercer.model_selection.job import Job
from mercer.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

X, Y = make_classification(150, 6, n_informative=4, n_classes=3, weights=[0.5, 0.3], scale=None, random_state=0)
Z = StandardScaler().fit_transform(X)
GRID = {"C": [10, 0.1, 1], "gamma": ["scale", 0.05]}
PIPED = {f"svc__{name}": values for name, values in GRID.items()}
WEIGHTS = np.arange(150) % 4.0
TIGHT = {"tol": 1e-9}


def case(model, grid=GRID, X=Z, y=Y, fit=None, **options):
    return model, grid, X, y, fit or {}, options


SHARED = {
    "probabilities": case(SVC(probability=True, **TIGHT), {"C": [1, 10]}, scoring="neg_log_loss"),
    "plain": case(SVC(**TIGHT), return_train_score=True),
    "balanced": case(SVC(**TIGHT), GRID | {"class_weight": ["balanced", {0: 3}, None]}),
    "weights": case(SVC(**TIGHT), fit={"sample_weight": WEIGHTS}),
    "groups": case(SVC(**TIGHT), fit={"groups": np.arange(150) % 7}, cv=theirs.GroupKFold(3)),
    "frame": case(
        SVC(**TIGHT),
        X=pd.DataFrame(Z, index=np.arange(150)[::-1]),
        y=pd.Series(Y).map(dict(enumerate("abc"))),
    ),
    "sparse": case(SVC(**TIGHT), X=sp.csr_array(Z * (Z > 0)), cv=theirs.ShuffleSplit(3, random_state=0)),
    "masks": case(SVC(**TIGHT), cv=[(Z[:, 0] > 0, Z[:, 0] <= 0)]),
    "repeats": case(SVC(**TIGHT), cv=[(np.arange(200) % 90, np.arange(90, 150))]),
    "precomputed": case(SVC(kernel="precomputed", **TIGHT), {"C": [1, 10]}, X=Z @ Z.T),
    "kernels": case(
        SVC(**TIGHT),
        [
            {"kernel": ["linear", "poly", RBF(1) + Linear()], "C": [1, 3]},
            {"kernel": [Cauchy()], "kernel__sigma": [1, 4]},
        ],
    ),
    "function": case(SVC(kernel=lambda A, B: A @ B.T, **TIGHT), {"C": [1, 10]}),
    "metrics": case(
        SVC(**TIGHT), y=Y > 0, scoring={"auc": "roc_auc", "f": make_scorer(fbeta_score, beta=2)}, refit="auc"
    ),
    "pipeline": case(make_pipeline(StandardScaler(), SVC(**TIGHT)), PIPED, X, return_train_score=True),
    "pipeline weights": case(
        make_pipeline(StandardScaler(), SVC(**TIGHT)), PIPED, X, fit={"svc__sample_weight": WEIGHTS}
    ),
    "pipeline steps": case(
        make_pipeline(StandardScaler(), SelectKBest(k=3), SVC(**TIGHT)),
        {"standardscaler": [MinMaxScaler(), "passthrough"], "selectkbest__k": [2, 4], "svc__C": [1, 10]},
    ),
    "nu": case(NuSVC(**TIGHT), {"nu": [0.2, 0.4], "gamma": [0.1, 1]}),
    "svr": case(SVR(**TIGHT), GRID | {"epsilon": [0.1, 0.3]}, y=Z[:, 0] * Z[:, 1]),
    "nu svr": case(NuSVR(**TIGHT), y=Z[:, 0] * Z[:, 1], scoring="neg_mean_squared_error"),
    "one class": case(OneClassSVM(**TIGHT), {"nu": [0.1, 0.5]}, y=np.where(Y, 1, -1), scoring="roc_auc"),
}
REFITTED = {
    "tree": case(DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]}),
    "processes": case(DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]}, n_jobs=2),
    "callable scorer": case(SVC(**TIGHT), scoring=lambda model, X, y: -len(model.support_)),
    "failures": case(NuSVC(**TIGHT), {"nu": [0.99, 0.3]}, error_score=-1),
    "bad cost": case(SVC(**TIGHT), {"C": [-1, 1]}),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning", "ignore:One or more of the test")
@pytest.mark.parametrize("name", SHARED | REFITTED)
def test_results_equal_scikit_learns_plain_refits(name, monkeypatch):
    model, grid, X, y, fit, options = (SHARED | REFITTED)[name]
    if name in SHARED:
        monkeypatch.setattr(Job, "refit", None)
    ours, plain = (search(model, grid, **options).fit(X, y, **fit) for search in (GridSearchCV, theirs.GridSearchCV))
    assert list(ours.cv_results_) == list(plain.cv_results_)
    for key in ours.cv_results_:
        if key.endswith(("_score", "_auc", "_f")):
            assert_allclose(ours.cv_results_[key], plain.cv_results_[key], atol=1e-6, err_msg=key)
    assert ours.best_index_ == plain.best_index_
    assert_array_equal(ours.predict(X), plain.predict(X))


def test_a_large_search_agrees_with_libsvm_and_ignores_n_jobs():
    X, y = make_classification(1300, 120, n_informative=10, random_state=0)
    grid = {"C": [0.3, 3, 30], "gamma": [0.001, 0.01]}
    one, every = (GridSearchCV(SVC(), grid, cv=3, n_jobs=n, scoring="roc_auc").fit(X, y) for n in (1, None))
    plain = theirs.GridSearchCV(sklearn.svm.SVC(), grid, cv=3, scoring="roc_auc", refit=False).fit(X, y)
    assert_array_equal(one.cv_results_["mean_test_score"], every.cv_results_["mean_test_score"])
    assert_allclose(one.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"], atol=3e-4)


def test_random_search_draws_scikit_learns_candidates():
    space = {"C": scipy.stats.loguniform(0.1, 100), "gamma": [0.01, 0.1]}
    ours, plain = (
        s(SVC(**TIGHT), space, random_state=0).fit(Z, Y) for s in (RandomizedSearchCV, theirs.RandomizedSearchCV)
    )
    assert ours.cv_results_["params"] == plain.cv_results_["params"]
    assert_allclose(ours.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])


def test_a_fold_with_one_class_predicts_it():
    X, y = np.array([[0, 1, 2, 3, 4, 5, 6, 20, 21, 22, 23, 24]]).T, [0] * 7 + [1] * 5
    search = GridSearchCV(SVC(kernel="linear"), {"C": [1e-4, 100]}, cv=theirs.KFold(2)).fit(X, y)
    assert (search.best_params_, search.best_score_) == ({"C": 100}, pytest.approx(7 / 12))
    with pytest.raises(ValueError, match=r"No candidate.*class"), pytest.warns(UserWarning):
        search.set_params(estimator=sklearn.svm.SVC()).fit(X, y)


def test_ties_go_to_the_first_and_are_reported():
    counts = []
    search = GridSearchCV(SVC(), {"C": [1e-9, 50, 100]}, cv=3, progress=lambda *count: counts.append(count))
    search = clone(search).fit(np.r_[0:6, 100:109][:, None], [0] * 6 + [1] * 9)
    assert (search.best_index_, list(search.tied_indices_)) == (1, [1, 2])
    assert counts == [(0, 9), (9, 9)]  # such small fits are one batch


def test_bad_data_names_the_cause():
    with pytest.raises(ValueError, match="NaN"):
        GridSearchCV(SVC(), GRID).fit(Z * np.nan, Y)


def test_a_subclass_with_its_own_prediction_is_refitted():
    class Contrary(SVC):
        def predict(self, X):
            return super().predict(X) + 7

    assert GridSearchCV(Contrary(), GRID).fit(Z, Y).best_score_ == 0


def test_rotating_holdout_against_its_definition():
    X, y, costs, errors = Z[:128], Y[:128], [0.1, 1, 10], []
    block = np.arange(128) // 32
    for tune, test in [(a, b) for a in range(4) for b in range(4) if a != b]:
        train = (block != tune) & (block != test)
        models = [sklearn.svm.SVC(C=C, tol=1e-9).fit(X[train], y[train]) for C in costs]
        best = max(models, key=lambda model: model.score(X[block == tune], y[block == tune]))
        errors.append(1 - best.score(X[block == test], y[block == test]))
    assert_allclose(rotating_holdout(SVC(**TIGHT), {"C": costs}, X, y, n_blocks=4).errors, errors)
    assert len(rotating_holdout(SVC(), {"C": costs}, X, y).errors) == 56


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([GridSearchCV(SVC(), {"C": [1, 10]}, cv=2, error_score="raise")])
def test_contract(estimator, check):
    check(estimator)


def test_half_precision_targets_are_scored_in_full():
    y = 200 * Z[:, 0]
    half, full = (GridSearchCV(SVR(), {"C": [100]}).fit(Z, y.astype(kind)) for kind in (np.float16, float))
    assert half.best_score_ == pytest.approx(full.best_score_, abs=1e-3)


def test_transformers_get_the_callers_settings_and_may_fail_for_one_candidate():
    pick = FunctionTransformer(lambda frame, column: frame[[column]])
    grid = {"functiontransformer__kw_args": [{"column": "x0"}, {"column": "absent"}], "svc__C": [1, 10]}
    with sklearn.config_context(transform_output="pandas"), pytest.warns(Warning):
        search = GridSearchCV(make_pipeline(StandardScaler(), pick, SVC()), grid).fit(X, Y)
    assert list(np.isnan(search.cv_results_["mean_test_score"])) == [False, False, True, True]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("kernels", [[FeatureMap(lambda x: x), FeatureMap(lambda x: x**2)], ["tanimoto", "linear"]])
def test_each_kernel_of_a_grid_gets_bytes_in_the_form_that_it_needs(kernels, order):
    rows = np.random.default_rng(0).integers(0, 60, (120, 3))
    labels, grid = (rows[:, 0] ** 2 + rows[:, 1] ** 2 > 2200).astype(int), {"kernel": kernels[::order]}
    found = GridSearchCV(SVC(C=0.01), grid, cv=3).fit(rows.astype(np.uint8), labels)
    expected = theirs.GridSearchCV(SVC(C=0.01), grid, cv=3).fit(rows.astype(float), labels)
    assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
