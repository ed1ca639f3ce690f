"""Checkpoints, and a real scheduler with two worker processes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import types

import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from mercer.model_selection import GridSearchCV
from mercer.svm import SVC

X, Y = make_classification(1500, 10, flip_y=0.1, random_state=0)
GRID = {"C": [0.1, 1, 10], "gamma": [0.01, 0.03, 0.1, 0.3]}


def scores(model=None, grid=GRID, X=X, **options):
    return GridSearchCV(model or SVC(), grid, refit=False, **options).fit(X, Y).cv_results_["mean_test_score"]


def resumed(folder, **options):
    """The number of cells that a search finds already done."""
    counts = []
    scores(checkpoint=folder, progress=lambda done, _: counts.append(done), **options)
    return counts[0]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_search_resumes(tmp_path):
    kill = "lambda done, _: done >= 30 and m.os.kill(m.os.getpid(), 9)"
    script = f"import test_long_searches as m; m.scores(checkpoint={str(tmp_path)!r}, progress={kill})"
    assert subprocess.run([sys.executable, "-c", script], cwd=os.path.dirname(__file__)).returncode == -9
    with next(tmp_path.iterdir()).open("a") as file:
        file.write('\n[[11, 4, {"fit_err')
    counts = []
    assert_array_equal(scores(checkpoint=tmp_path, progress=lambda done, _: counts.append(done)), scores())
    assert counts == list(range(30, 61, 3))
    assert resumed(tmp_path) == 60


def test_a_checkpoint_is_never_reused_for_other_data_or_settings(tmp_path):
    def power(degree):
        return SVC(kernel=lambda A, B: (A @ B.T / 10 + 1) ** degree)

    changed, small = X.copy(), {"grid": {"C": [1]}, "cv": 2}
    changed[700, 3] += 1e-9
    variants = [
        {},
        {"X": changed},
        {"cv": 3},
        {"scoring": "f1"},
        {"model": SVC(tol=0.01)},
        {"grid": {"C": [2]}},
    ]
    variants += [{"model": power(1)}, {"model": power(2)}, {"model": DecisionTreeClassifier(), "grid": {}}]
    assert not any(resumed(tmp_path, **small | variant) for variant in variants)
    assert all(resumed(tmp_path, **small | variant) for variant in variants)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


def test_a_cluster_gives_the_same_results(client):
    assert_array_equal(scores(client=client), scores())
    piped = make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 10]}
    assert_array_equal(scores(*piped, client=client.scheduler.address), scores(*piped))
    tree = DecisionTreeClassifier(random_state=0), {"max_depth": [2, 4]}
    assert_array_equal(scores(*tree, client=client), scores(*tree))


def test_one_kernel_keeps_both_workers_busy(client):
    def executed():
        return np.array(list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))

    before = executed()
    scores(grid={"C": [1, 10], "gamma": [0.1]}, cv=10, client=client)
    assert np.all(executed() > before)


@pytest.mark.parametrize("n_victims", [1, 2])
def test_a_search_outlives_its_workers(client, n_victims):
    client.wait_for_workers(2)
    victims = list(client.run(os.getpid).values())[:n_victims]

    def kill(done, _):
        while done and victims:
            psutil.Process(victims.pop()).kill()

    assert_array_equal(scores(client=client, progress=kill), scores())
    assert not victims


def test_an_unreachable_scheduler_is_named():
    pytest.importorskip("distributed")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=address):
            scores(client=address)


def test_a_checkpoint_follows_content_and_not_caches(tmp_path):
    settings, sparse, small = types.ModuleType("settings"), sp.csr_matrix(X), {"grid": {"C": [1]}, "cv": 2}
    for settings.degree in (1, 2):
        assert not resumed(tmp_path, model=SVC(kernel=lambda A, B: (A @ B.T / 10) ** settings.degree), **small)
    for data in (sparse, pd.DataFrame(X)):
        assert not resumed(tmp_path, X=data, **small)
        data.sum()
        assert resumed(tmp_path, X=data, **small)


@pytest.mark.parametrize("holder", [list, np.array, lambda values: dict(enumerate(values))])
def test_a_checkpoint_follows_what_a_users_class_holds(tmp_path, holder):
    class Power:
        def __call__(self, A, B):
            return (A @ B.T / 10 + 1) ** self.degrees[0]

    for Power.degrees in (holder([1]), holder([2])):
        assert not resumed(tmp_path, model=SVC(kernel=Power()), grid={"C": [1]}, cv=2)
        assert resumed(tmp_path, model=SVC(kernel=Power()), grid={"C": [1]}, cv=2)
