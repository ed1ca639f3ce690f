"""However the rows are presented, and wherever they are fitted, the answers are the same."""

import os

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from mercer._parts import open_parts
from mercer.kernel_ridge import KernelRidgeClassifier, KernelRidgeCV
from mercer.kernel_ridge.low_rank import LowRank, Route
from mercer.local import LocalModels
from mercer.svm import SVC, SVR

da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 3))
Y = np.where(np.sin(2 * X[:, 0]) + X[:, 1] + RANDOM.normal(0, 0.3, len(X)) > 0, "yes", "no")
WEIGHTS = np.where(np.arange(len(X)) < 450, 0.0, np.arange(len(X)) % 3)  # so one part has no weight at all
TABLE = pd.DataFrame(X, columns=["a", "b", "c"]).assign(label=Y, weight=WEIGHTS).set_axis(np.arange(len(X)) ** 2)
MODELS = {
    "cells": LocalModels(SVC(), cell_size=100, overlap=1),
    "centres": KernelRidgeClassifier(kernel="matern", class_weight="balanced", n_centres=50, random_state=0),
}


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for number, first in enumerate(range(0, len(X), 270)):  # part.10 comes after part.9
        TABLE[first : first + 270].to_parquet(folder / f"part.{number}.parquet", row_group_size=100)
    (folder / "_SUCCESS").touch()
    np.save(folder / ".rows.npy", X)
    return {
        "array": (X, Y, WEIGHTS),
        "mapped": (np.load(folder / ".rows.npy", mmap_mode="r"), Y, WEIGHTS),
        "dask": (da.from_array(X, (400, 2)), da.from_array(Y, 700), WEIGHTS),
        "parquet": (folder, "label", "weight"),
    }


def decisions(name, data, **parameters):
    model = clone(MODELS[name]).set_params(**parameters).fit(*data)
    return model.decision_function(TABLE.iloc[:300, :3] if hasattr(model, "feature_names_in_") else X[:300])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("source", ["array", "mapped", "dask", "parquet"])
def test_every_source_gives_the_same_answers_here_and_on_a_cluster(client, sources, name, source):
    expected = decisions(name, sources["array"])
    assert_allclose(decisions(name, sources[source]), expected, atol=1e-7)
    cluster = client.scheduler.address if source == "array" else client
    assert_allclose(decisions(name, sources[source], client=cluster), expected, atol=1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_outlives_a_worker(client, sources, name):
    client.wait_for_workers(2)
    victims, heard = list(client.run(os.getpid).values())[:1], []

    def kill(done, total):
        heard.append((done, total))
        while done and victims:
            psutil.Process(victims.pop()).kill()

    found = decisions(name, sources["parquet"], client=client, progress=kill)
    assert not victims and heard[-1][0] == heard[-1][1]
    assert_allclose(found, decisions(name, sources["array"]), atol=1e-7)


@pytest.mark.parametrize("cv", [None, 3])
def test_a_cluster_chooses_the_same_penalty(client, cv):
    model = KernelRidgeCV(kernel="matern", cv=cv, n_centres=50, random_state=0)
    y, here = np.sin(X[:, :2]), clone(model).fit(X, np.sin(X[:, :2]), WEIGHTS)
    there = model.set_params(client=client).fit(da.from_array(X, (700, -1)), y, WEIGHTS)
    assert (there.alpha_, there.best_score_) == (here.alpha_, pytest.approx(here.best_score_, abs=1e-9))
    assert_allclose(there.predict(X), here.predict(X), atol=1e-7)


def test_a_cluster_iterates_to_the_same_answers(client, sources, monkeypatch):
    expected = decisions("centres", sources["array"])
    monkeypatch.setattr(LowRank, "_route", lambda *_: Route(1.0, 1000))
    monkeypatch.setattr(LowRank, "_step_time", lambda *_: 10.0)
    monkeypatch.setattr(LowRank, "_from_sums", None)
    assert_allclose(decisions("centres", sources["dask"], client=client), expected, atol=1e-3)


def test_the_rows_are_read_by_the_workers_alone(client):
    def block(rows, home=os.getpid()):  # noqa: B008
        assert os.getpid() != home
        return rows

    rows = da.from_array(X, (500, -1)).map_blocks(block, meta=X[:0])
    assert decisions("cells", (rows, Y), client=client).shape == (300,)


def test_a_workers_error_reaches_the_caller(client):
    with pytest.raises(ValueError, match="'C' parameter"):
        LocalModels(SVC(C=-1), cell_size=1000, client=client).fit(X, Y)


def test_a_sample_is_uniform_and_skips_rows_without_weight():
    with open_parts(SVR(), X, X[:, 0], WEIGHTS) as parts:
        drawn = [parts.sample(170, seed).positions for seed in range(200)]
        assert_array_equal(parts.sample(len(X)).positions, np.flatnonzero(WEIGHTS))
    counts = np.bincount(np.concatenate(drawn), minlength=len(X))
    assert {len(own) for own in drawn} == {170} and not counts[WEIGHTS == 0].any()
    assert counts[WEIGHTS > 0].var() == pytest.approx(200 * 0.1 * 0.9, rel=0.15)  # as a binomial's


@pytest.mark.parametrize(
    ("table", "y", "message"),
    [
        (TABLE, "lable", "must name some of the columns"),
        (TABLE, Y, "must name some of the columns"),
        (TABLE, "a", r"\['label'\] .* do not hold numbers"),
        (TABLE.assign(b=np.where(X[:, 1] > 2, np.nan, 0)), "label", r"\['b'\] .* missing values"),
        (TABLE.assign(b=np.inf), "label", "In rows 1 to 3,000: .*infinity"),
        (TABLE[:0], "label", "no rows"),
    ],
)
def test_faults_in_parquet_files_are_named(tmp_path, table, y, message):
    table.to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(ValueError, match=message):
        LocalModels(SVC()).fit(tmp_path, y)


def test_faults_in_dask_arrays_are_named():
    with pytest.raises(ValueError, match="for each row"):
        LocalModels(SVC()).fit(da.from_array(X), Y[1:])
    with pytest.raises(ValueError, match="In rows 2,001 to 3,000: Negative"):
        LocalModels(SVC()).fit(da.from_array(X, (1000, -1)), Y, np.where(np.arange(3000) < 2500, 1, -1))
