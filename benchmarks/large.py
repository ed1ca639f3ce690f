"""Low-rank and local models on up to ten million noisy rows of 8 columns.

python benchmarks/large.py [centres] [reference] [peer] [cells] [exact] [growth] [tasks]
"""

import collections
import sys
import tempfile

import numpy as np
import pandas as pd
import scipy.linalg
from scaling import measured
from sklearn import kernel_approximation, linear_model
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from timing import in_own_process

from mercer.kernel_ridge import KernelRidgeClassifier
from mercer.kernels import Matern
from mercer.local import LocalModels
from mercer.model_selection import GridSearchCV
from mercer.svm import SVC

N_TEST, GAMMA, MILLION = 100_000, 0.1, 10**6
GRID = {"C": [0.3, 3, 30], "gamma": [0.03, 0.1, 0.3]}


def on_centres(n_centres, kernel="rbf"):
    return KernelRidgeClassifier(kernel=kernel, gamma=GAMMA, n_centres=n_centres, random_state=0)


def nystroem():
    features = kernel_approximation.Nystroem(gamma=GAMMA, n_components=2000, random_state=0)
    return make_pipeline(features, linear_model.RidgeClassifier(copy_X=False))


MODELS = {
    "2,000 centres": lambda: on_centres(2000),
    "2,000 centres, Matérn ½": lambda: on_centres(2000, Matern(4.0, nu=0.5)),
    "500 centres": lambda: on_centres(500),
    "scikit-learn's Nystroem and Ridge": nystroem,
    "local SVMs": lambda: LocalModels(SVC(gamma=GAMMA)),
    "local SVMs, overlap=0": lambda: LocalModels(SVC(gamma=GAMMA), overlap=0),
    "tuned local SVMs": lambda: LocalModels(GridSearchCV(SVC(), GRID, cv=3)),
    "tuned exact SVM": lambda: GridSearchCV(SVC(), GRID, cv=3),
}


def rows(n_rows):
    """Training rows and labels, then test ones. The label is the sign of 30 random waves, plus noise."""
    shape = np.random.default_rng(0)
    frequencies, phases, heights = shape.normal(0, 0.45, (8, 30)), shape.uniform(0, 6, 30), shape.normal(size=30)

    def draw(count, seed):
        random = np.random.default_rng(seed)
        X = random.normal(size=(count, 8))
        signal = np.concatenate([np.sin(some @ frequencies + phases) @ heights for some in np.array_split(X, 100)])
        return X, (signal + random.normal(0, 1.8, count) > 0).astype(int)

    return *draw(n_rows, 1), *draw(N_TEST, 2)


def fit(name, n_rows):
    X, y, new, truth = rows(n_rows)
    MODELS[name]().fit(X[:6000], y[:6000]).predict(new[:6000])
    with measured() as fitting:
        model = MODELS[name]().fit(X, y)
    with measured() as predicting:
        error = 1 - model.score(new, truth)
    return (
        f"{name}, {n_rows:,} rows: {fitting['seconds']:.3g} s, +{fitting['peak'] - fitting['before']:.0f} MB, "
        f"test error {error:.3%}, predicted in {predicting['seconds']:.2g} s"
    )


def against_float64():
    """The same centres, solved by the normal equations in NumPy."""
    X, y, new, truth = rows(MILLION)
    model = on_centres(2000).fit(X, y)

    def features(some):
        return np.column_stack([rbf_kernel(some, model.X_fit_, gamma=GAMMA), np.ones(len(some))])

    matrix, right = scipy.linalg.block_diag(rbf_kernel(model.X_fit_, gamma=GAMMA), 0), 0
    for some, labels in zip(np.split(X, 200), np.split(y, 200), strict=True):
        block = features(some)
        matrix, right = matrix + block.T @ block, right + block.T @ (2.0 * labels - 1)
    solution = scipy.linalg.solve(matrix, right, assume_a="pos")
    theirs = np.concatenate([features(some) @ solution for some in np.split(new, 20)])
    ours = model.decision_function(new)
    return (
        f"test error {np.mean((ours > 0) != truth):.3%}, float64 solve {np.mean((theirs > 0) != truth):.3%}; "
        f"the scores differ by {np.std(ours - theirs):.1e} RMS"
    )


def tasks(name):
    """On two workers of one thread, from Parquet files of 250,000 rows: the tasks' times and the sizes of results."""
    from distributed import Client, get_task_stream

    X, y, *_ = rows(MILLION)
    table, lines = pd.DataFrame(X, columns=list("abcdefgh")).assign(y=y), []
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as folder, Client(**options) as client:
        for first in range(0, MILLION, 250_000):
            table[first : first + 250_000].to_parquet(f"{folder}/{first}.parquet")
        model = MODELS[name]().set_params(client=client).fit(X[:70_000], y[:70_000])
        with get_task_stream(client) as stream, measured() as fitting:
            model.fit(folder, "y")
    kinds = collections.defaultdict(list)
    for task in stream.data:
        seconds = sum(span["stop"] - span["start"] for span in task["startstops"] if span["action"] == "compute")
        kinds[task["key"].split("-")[0]].append((seconds, task["nbytes"] / 2**20))
    for kind, own in kinds.items():
        seconds, megabytes = np.transpose(own)
        lines.append(f"  {len(own)} x {kind}: {seconds.sum():.2f} s in all, median {np.median(seconds):.3f} s, ")
        lines[-1] += f"longest {seconds.max():.3f} s, results up to {megabytes.max():.1f} MB"
    models = [own for own in getattr(model, "estimators_", ()) if own is not None]
    held = sum(own.support_vectors_.nbytes + own.dual_coef_.nbytes + own.support_.nbytes for own in models)
    return "\n".join([f"{name} on two workers: {fitting['seconds']:.3g} s, cells hold {held / 2**20:.0f} MB", *lines])


SUITES = {
    "centres": [(fit, name, MILLION) for name in ("2,000 centres", "2,000 centres, Matérn ½")],
    "reference": [(against_float64,)],
    "peer": [(fit, name, 200_000) for name in ("2,000 centres", "scikit-learn's Nystroem and Ridge")],
    "cells": [(fit, "tuned local SVMs", 100_000), (fit, "local SVMs", MILLION)],
    "exact": [(fit, "tuned exact SVM", 100_000)],
    "growth": [(fit, name, n_rows) for name in ("500 centres", "local SVMs, overlap=0") for n_rows in (MILLION, 10**7)],
    "tasks": [(tasks, name) for name in ("2,000 centres", "local SVMs")],
}

if __name__ == "__main__":
    for suite in sys.argv[1:] or SUITES:
        for case in SUITES[suite]:
            print(in_own_process(*case), flush=True)
