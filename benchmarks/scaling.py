"""Time and memory as the data, the threads and the workers grow.

python benchmarks/scaling.py [growth] [budget] [parallel]
"""

import contextlib
import pickle
import sys
import threading
import time

import numpy as np
import psutil
from svm_data import generated, mnist
from timing import in_own_process, median_seconds

from mercer.cluster import KMeans
from mercer.decomposition import PCA
from mercer.linear_model import RidgeCV
from mercer.model_selection import GridSearchCV
from mercer.svm import SVC, certify

GRID = {"C": [0.1, 1, 10, 100], "gamma": [0.01, 0.02, 0.04, 0.08]}


@contextlib.contextmanager
def measured():
    """Give a dict that ends up with the seconds taken, and the process's megabytes before and at their peak."""
    process, done = psutil.Process(), threading.Event()
    figures = dict.fromkeys(("before", "peak"), process.memory_info().rss / 2**20)

    def watch():
        while not done.wait(0.002):
            figures["peak"] = max(figures["peak"], process.memory_info().rss / 2**20)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    yield figures
    figures["seconds"] = time.perf_counter() - start
    done.set()


def rows(n_samples):
    return generated(n_samples, 20, flip_y=0.005, class_sep=1.2)


def prediction():
    model = SVC().fit(*rows(20_000))
    return lambda X, y: model.predict(X)


def k_means():
    return lambda X, y: KMeans(10, init=X[:10], max_iter=30, tol=0).fit(X)


JOBS = {
    "fit": (20_000, lambda: SVC().fit),
    "search": (3000, lambda: GridSearchCV(SVC(), GRID).fit),
    "prediction": (100_000, prediction),
    "PCA": (200_000, lambda: PCA(5).fit),
    "ridge": (200_000, lambda: RidgeCV(np.logspace(-3, 3, 20), cv=5).fit),
    "k-means": (200_000, k_means),
}


def grow(name, factor):
    n_samples, make = JOBS[name]
    X, y = rows(n_samples * factor)
    work = make()
    work(X[:3000], y[:3000])
    with measured() as figures:
        result = work(X, y)
    support = getattr(getattr(result, "best_estimator_", result), "support_", None)
    return f"{name}, {len(y):,} rows: {figures['seconds']:.3g} s, +{figures['peak'] - figures['before']:.0f} MB" + (
        "" if support is None else f", {len(support):,} support vectors"
    )


def within_budget(name, cache_size):
    X, y = mnist() if name == "MNIST" else rows(500_000)
    model = SVC(C=10 if name == "MNIST" else 1, cache_size=cache_size).fit(X[:8000], y[:8000])
    with measured() as figures:
        model.fit(X, y)
    accuracy = f", test accuracy {model.score(*mnist('t10k')):.2%}" if name == "MNIST" else ""
    return (
        f"{name}, cache_size={cache_size}: {figures['seconds']:.3g} s, data {X.nbytes / 2**20:.0f} MB, "
        f"+{figures['peak'] - figures['before']:.0f} MB to {figures['peak']:.0f} MB, {len(model.support_):,} support "
        f"vectors, KKT {certify(model, X, y).kkt_violation:.1e}{accuracy}"
    )


def on_threads(n_jobs):
    X, y = rows(12_000)
    return median_seconds(lambda: GridSearchCV(SVC(), GRID, n_jobs=n_jobs, refit=False).fit(X, y))[0]


def on_workers(n_workers):
    from distributed import Client, LocalCluster

    X, y = rows(12_000)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        seconds, search = median_seconds(lambda: GridSearchCV(SVC(), GRID, client=client, refit=False).fit(X, y))
    tasks = search.cv_results_["mean_fit_time"].reshape(len(GRID["C"]), -1).sum(axis=0)
    shipped = len(pickle.dumps((X, y))) + 5 * y.size * 8
    print(
        f"  {5 * len(tasks)} tasks of {tasks.min():.2f} to {tasks.max():.2f} s, {5 * tasks.sum():.2f} s in all; ",
        end="",
    )
    print(f"{shipped / 2**20:.1f} MB to each worker")
    return seconds


if __name__ == "__main__":
    suites = sys.argv[1:] or ["growth", "budget", "parallel"]
    for name in JOBS if "growth" in suites else ():
        print(in_own_process(grow, name, 1), in_own_process(grow, name, 10), sep="\n", flush=True)
    for case in [("MNIST", None), ("MNIST", 500), ("500,000 rows", None)] if "budget" in suites else ():
        print(in_own_process(within_budget, *case), flush=True)
    for run, unit in [(on_threads, "threads"), (on_workers, "workers")] if "parallel" in suites else ():
        one, two = in_own_process(run, 1), in_own_process(run, 2)
        print(f"search on 1 and 2 {unit}: {one:.3g} s and {two:.3g} s, {one / two:.2f}x", flush=True)
