"""A search sees the caller's settings wherever it runs. The oracle is scikit-learn's search, on one thread."""

import subprocess
import sys
import threading
import warnings
from multiprocessing.pool import ThreadPool

import joblib
import numpy as np
import pytest
import sklearn
import sklearn.model_selection as theirs
from joblib.parallel import ParallelBackendBase
from numpy.testing import assert_allclose
from packaging.version import Version
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score, make_scorer, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from mercer._machine.threads import parallel_map, usable_cores
from mercer.linear_model import Ridge
from mercer.model_selection import GridSearchCV
from mercer.svm import SVC

X, Y = make_classification(120, 5, flip_y=0.3, random_state=0)
WEIGHTS, OTHERS = np.where(Y, 8.0, 1.0), np.exp(X[:, 0])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning")


class Threaded(ParallelBackendBase):
    """The least that joblib asks of a back end. It cannot hand back results as they come."""

    def effective_n_jobs(self, n_jobs):
        return 2

    def configure(self, n_jobs=1, parallel=None, **_):
        self.parallel, self.pool = parallel, ThreadPool(2)
        return 2

    def submit(self, function, callback=None):
        return self.pool.apply_async(function, callback=callback)

    apply_async = submit  # its name before joblib 1.5

    def terminate(self):
        self.pool.terminate()


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(params=["threads", "cluster"])
def place(request):
    return {"client": request.getfixturevalue("client")} if request.param == "cluster" else {"n_jobs": 2}


def assert_as_refits(model, grid, place, scoring=None, **metadata):
    options = {"scoring": scoring, "cv": 3, "refit": False, "return_train_score": True, "error_score": -7}
    expected = theirs.GridSearchCV(model, grid, **options).fit(X, Y, **metadata).cv_results_
    found = GridSearchCV(model, grid, **options, **place).fit(X, Y, **metadata).cv_results_
    for key in expected:
        if key.startswith("split"):
            assert_allclose(found[key], expected[key], atol=1e-6, err_msg=key)
    return found


def svc(fit, score=False):
    return SVC(tol=1e-9).set_fit_request(sample_weight=fit).set_score_request(sample_weight=score)


def piped(scaler, *requests):
    return make_pipeline(StandardScaler().set_fit_request(sample_weight=scaler), svc(*requests))


def scorers(request):
    return {
        "weighted": make_scorer(accuracy_score).set_score_request(sample_weight=request),
        "plain": make_scorer(accuracy_score).set_score_request(sample_weight=False),
        "auc": make_scorer(roc_auc_score, response_method=("decision_function", "predict_proba")).set_score_request(
            sample_weight=request
        ),
    }


def gain():
    return make_scorer(lambda y, said, money: money[y == said].sum()).set_score_request(money=True)


ROUTES = {
    "fit": lambda: (svc(True), None, {"sample_weight": WEIGHTS}),
    "own score": lambda: (svc(False, True), None, {"sample_weight": WEIGHTS}),
    "aliases": lambda: (svc("a", "b"), None, {"a": WEIGHTS, "b": OTHERS}),
    "some scorers": lambda: (svc(False), scorers(True), {"sample_weight": WEIGHTS}),
    "scorers' alias": lambda: (svc(True), scorers("b"), {"sample_weight": WEIGHTS, "b": OTHERS}),
    "other metadata": lambda: (svc(False), gain(), {"money": OTHERS}),
    "last step": lambda: (piped(False, True, True), None, {"sample_weight": WEIGHTS}),
    "first step": lambda: (piped(True, False, True), None, {"sample_weight": OTHERS}),
    "steps' aliases": lambda: (piped("a", "b"), scorers("a"), {"a": OTHERS, "b": WEIGHTS}),
    "pipeline's score": lambda: (piped(False, False, True), None, {"sample_weight": WEIGHTS}),
    "pipeline's scorers": lambda: (piped(False, False), scorers(True), {"sample_weight": WEIGHTS}),
    "misleading alias": lambda: (piped("svc__sample_weight", False), scorers(False), {"svc__sample_weight": OTHERS}),
}


@pytest.mark.parametrize("name", ROUTES)
def test_metadata_goes_where_it_was_requested(name, place):
    with sklearn.config_context(enable_metadata_routing=True):
        model, scoring, metadata = ROUTES[name]()
        if scoring is None and not isinstance(model, SVC) and Version(sklearn.__version__) < Version("1.8"):
            pytest.skip("this scikit-learn's own search cannot route weights to a pipeline's score")
        prefix = "" if isinstance(model, SVC) else "svc__"
        grid = {f"{prefix}C": [0.3, 3], f"{prefix}gamma": [0.05, 0.5]}
        found = assert_as_refits(model, grid, place, scoring=scoring, **metadata)
    assert all(np.all(scores > 0) for key, scores in found.items() if key.startswith("mean_test"))


def test_a_kernel_gets_the_frames_that_the_settings_ask_for(place):
    def kernel(A, B):
        columns = slice(2) if hasattr(A, "iloc") else slice(None)
        return np.asarray(A)[:, columns] @ np.asarray(B)[:, columns].T

    with sklearn.config_context(transform_output="pandas"):
        assert_as_refits(make_pipeline(StandardScaler(), SVC(kernel=kernel, tol=1e-9)), {"svc__C": [1, 3]}, place)


@pytest.mark.parametrize("kind", ["warning", "arithmetic"])
def test_what_the_caller_made_an_error_fails_the_score(kind, place):
    scoring = make_scorer(lambda y, said: float(np.isinf(np.float64(1) / 0)))
    with warnings.catch_warnings(), np.errstate(divide="warn" if kind == "warning" else "raise"):
        warnings.filterwarnings("error" if kind == "warning" else "ignore", "divide by zero")
        options = {"scoring": {"one": scoring}, "error_score": -7, "refit": False}
        for model, grid in ((Ridge(), {"alpha": [1, 2]}), (DecisionTreeClassifier(), {"max_depth": [1, 2]})):
            found = GridSearchCV(model, grid, **options, **place).fit(X, Y).cv_results_
            assert found["mean_test_one"].tolist() == [-7, -7]


def test_an_overflow_in_a_named_score_is_a_failed_score():
    with np.errstate(over="raise"):
        y = np.r_[1e200, X[1:, 0]]
        search = GridSearchCV(Ridge(), {"alpha": [1]}, cv=[(np.arange(9, 120), np.arange(9))], error_score=-7)
        assert search.set_params(refit=False).fit(X, y).best_score_ == -7


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky", "multiprocessing", "dask", "custom"])
def test_any_joblib_back_end(backend, request):
    options = {"client": request.getfixturevalue("client")} if backend == "dask" else {}
    counts = []
    with sklearn.config_context(enable_metadata_routing=True):
        model = DecisionTreeClassifier(random_state=0).set_fit_request(sample_weight="a")
        expected = theirs.GridSearchCV(model, grid := {"max_depth": range(1, 8)}, scoring=scorers("b"), refit=False)
        search = GridSearchCV(**expected.get_params(deep=False), progress=lambda done, _: counts.append(done))
        expected.fit(X, Y, a=WEIGHTS, b=OTHERS)
        with joblib.parallel_config(Threaded() if backend == "custom" else backend, **options):
            search.set_params(n_jobs=2).fit(X, Y, a=WEIGHTS, b=OTHERS)
    for key in ("mean_test_weighted", "mean_test_plain"):
        assert_allclose(search.cv_results_[key], expected.cv_results_[key])
    assert counts == list(range(5 * len(grid["max_depth"]) + 1))


def test_a_checkpoint_is_not_reused_under_other_settings(tmp_path):
    counts = []
    search = GridSearchCV(Ridge(), {"alpha": [1]}, checkpoint=tmp_path, progress=lambda done, _: counts.append(done))
    for output, resumed in (("default", 0), ("pandas", 0), ("default", 5)):
        counts.clear()
        with sklearn.config_context(transform_output=output):
            search.fit(X, Y)
        assert counts[0] == resumed


@pytest.mark.skipif(usable_cores() < 2, reason="needs a second core")
def test_every_thread_has_the_callers_settings_and_forgets_them():
    together = threading.Barrier(2)

    def settings(_):
        together.wait(60)
        return sklearn.get_config(), np.geterr()

    with sklearn.config_context(assume_finite=True), np.errstate(all="raise"):
        assert parallel_map(settings, range(2)) == [(sklearn.get_config(), np.geterr())] * 2
    assert parallel_map(settings, range(2)) == [(sklearn.get_config(), np.geterr())] * 2


def test_the_import_leaves_out_what_few_searches_need():
    script = (
        "import sys, sklearn.model_selection; before = set(sys.modules); import mercer.model_selection;"
        "print({'mercer.linalg', 'sklearn.compose', 'sklearn.linear_model', 'dask'} & set(sys.modules) - before)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
