"""Race Mercer's SVMs against scikit-learn, scikit-learn-intelex and AOCL-DA.

    python benchmarks/svm.py [fit] [family] [generated] [search] [--float32] [--only WORD ...] [--peers NAME ...]
    python benchmarks/svm.py [drawn-fits] [drawn-searches] [drawn-grids] --seed N [N ...]

Each contender runs in its own process. A peer is stopped once it is plainly not the fastest.
"""

import argparse
import functools
import importlib
import itertools
import multiprocessing
import os
import statistics
import time
import warnings

import numpy as np
import psutil
import scipy.sparse as sp
import svm_cases
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from svm_data import LOADERS
from svm_peers import PEER_CACHE_MB, Aocl, cauchy
from timing import in_own_process, median_seconds

SUITES = {
    "fit": svm_cases.FITS,
    "family": svm_cases.FAMILY,
    "generated": svm_cases.GENERATED,
    "search": svm_cases.SEARCHES,
}
DRAWN = {
    "drawn-fits": svm_cases.drawn_fits,
    "drawn-searches": svm_cases.drawn_searches,
    "drawn-grids": svm_cases.drawn_grids,
}
PEERS = {"aocl": "aoclda.svm", "intelex": "sklearnex.svm", "sklearn": "sklearn.svm"}
PREDICTED_ROWS = 10_000


def estimator(contender, case, X):
    if contender == "mercer":
        return getattr(importlib.import_module("mercer.svm"), case.model)(**case.params)
    if contender == "aocl" and case.grid:
        return Aocl(case.model)
    params = case.params | {"cache_size": PEER_CACHE_MB}
    if contender == "aocl" and params.get("gamma", "scale") == "scale":
        params["gamma"] = float(1 / (X.shape[1] * X.var()))
    return getattr(importlib.import_module(PEERS[contender]), case.model)(**params)


def search(contender, case, X, n_jobs):
    model, grid = estimator(contender, case, X), case.grid
    if contender != "mercer" and case.params.get("kernel") == "cauchy":
        grid = {"C": grid["C"], "kernel": [functools.partial(cauchy, gamma=gamma) for gamma in grid["gamma"]]}
    if case.scaler:
        model = Pipeline([("scale", StandardScaler()), ("svm", model)])
        grid = {f"svm__{name}": values for name, values in grid.items()}
    library = importlib.import_module("mercer.model_selection" if contender == "mercer" else "sklearn.model_selection")
    folds = StratifiedKFold(5) if case.model == "SVC" and case.data != "diabetes" else KFold(5)
    return library.GridSearchCV(model, grid, cv=folds, n_jobs=n_jobs, error_score="raise")


def rbf_violation(support, coef, params, X, y):
    """The largest KKT violation among a C-SVC's pairs of classes, in float64 and with none of Mercer's code."""
    X, y, cost = X.astype(float), y.astype(int), params["C"]
    variance = X.multiply(X).mean() - X.mean() ** 2 if sp.issparse(X) else X.var()
    gamma = 1 / (X.shape[1] * variance) if params.get("gamma", "scale") == "scale" else params["gamma"]
    alphas, worst = np.zeros((y.max(), len(y))), 0.0
    alphas[:, support] = abs(coef.toarray() if sp.issparse(coef) else coef)
    for a, b in itertools.combinations(range(y.max() + 1), 2):
        rows = np.flatnonzero((y == a) | (y == b))
        signs, alpha = np.where(y[rows] == a, 1.0, -1), np.where(y[rows] == a, alphas[b - 1, rows], alphas[a, rows])
        vectors, beta = X[rows[alpha > 0]], (signs * alpha)[alpha > 0]
        parts = np.array_split(rows, len(rows) // 1000 + 1)
        residual = signs - np.concatenate([rbf_kernel(X[part], vectors, gamma) @ beta for part in parts])
        can_grow, can_shrink = alpha < cost * (1 - 1e-6), alpha > 0
        rises, falls = np.where(signs > 0, can_grow, can_shrink), np.where(signs > 0, can_shrink, can_grow)
        worst = max(worst, residual[rises].max(initial=-np.inf) - residual[falls].min(initial=np.inf))
    return worst


def kkt_violation(model, case, X, y):
    """For other machines than that, Mercer's float64 certificate of the coefficients; NaN if they are not feasible."""
    from mercer import svm

    aocl = hasattr(model, "support_vectors_idx")
    support, coef = (model.support_vectors_idx, model.dual_coef) if aocl else (model.support_, model.dual_coef_)
    if case.model == "SVC" and "kernel" not in case.params:
        return rbf_violation(np.ravel(support), coef, case.params, X, y)
    if not isinstance(model, svm.base.BaseSVM):
        model = getattr(svm, case.model)(**case.params, max_iter=1).fit(X, y)
        model.support_, model.dual_coef_ = np.ravel(support), coef.astype(float)
        model.n_support_ = np.bincount(y[model.support_].astype(int)) if "SVC" in case.model else [len(model.support_)]
    try:
        return svm.certify(model, X, y).kkt_violation
    except ValueError:
        return np.nan


def load(case, dtype):
    X, y = LOADERS[case.data]() if isinstance(case.data, str) else case.data.load()
    return X.astype(dtype), y.astype(dtype) if "SVR" in case.model else np.unique(y, return_inverse=True)[1]


def run(contender, n_jobs, case, dtype, pipe):
    warnings.simplefilter("ignore")
    try:
        X, y = load(case, dtype)
        if contender == "aocl":
            X, y = np.asfortranarray(X), y.astype(dtype)
        model = search(contender, case, X, n_jobs) if case.grid else estimator(contender, case, X)
        few = np.random.default_rng(0).permutation(len(y))[: 3000 if contender == "mercer" else 400]
        X_few = np.asfortranarray(X[few]) if contender == "aocl" else X[few]
        model.fit(X_few, y[few])
        pipe.send("warm")

        def fit():
            start = time.perf_counter()
            model.fit(X, y)
            if time.perf_counter() - start > 0.05:
                pipe.send("ran")

        result = {"seconds": median_seconds(fit, warm_up=lambda: None)[0]}
        pipe.send("timed")
        if case.grid:
            result["score"] = model.best_score_
        else:
            queries = np.asfortranarray(X[:PREDICTED_ROWS]) if contender == "aocl" else X[:PREDICTED_ROWS]
            result["predict"] = median_seconds(lambda: model.predict(queries), lambda: model.predict(X_few))[0]
            result["kkt"] = kkt_violation(model, case, X, y)
        pipe.send(result)
    except Exception as error:
        pipe.send({"error": f"{type(error).__name__}: {str(error).strip()[:60]}"})


def race(contender, n_jobs, case, dtype, patience):
    """A contender's result, or an error if it fails or one run outlasts `patience` seconds."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=run, args=(contender, n_jobs, case, dtype, theirs))
    process.start()
    theirs.close()
    limit = None
    try:
        while ours.poll(limit):
            message = ours.recv()
            if isinstance(message, dict):
                return message
            limit = None if message == "timed" else patience
        return {"error": f"stopped after {patience:.1f} s"}
    except EOFError:
        return {"error": "crashed"}
    finally:
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            each.kill()
        process.join()


def gemm_rate():
    A = np.ones((2000, 2000), np.float32)
    return 2 * 2000**3 / median_seconds(lambda: A @ A)[0]


def floor_seconds(case, rate):
    """The time of n x (support vectors) dense dot products at the float32 matrix-product rate."""
    X, y = load(case, np.float64)
    return 2 * X.shape[0] * len(estimator("mercer", case, X).fit(X, y).support_) * X.shape[1] / rate


def describe(result):
    if "error" in result:
        return result["error"]
    if "score" in result:
        return f"{result['seconds']:.4g} s, best score {result['score']:.4f}"
    return f"{result['seconds']:.4g} s, KKT {result['kkt']:.1e}, predict {result['predict']:.3g} s"


def compare(name, case, dtype, rate, peers):
    ours = race("mercer", None, case, dtype, None)
    floor = "" if case.grid else f"  (floor {in_own_process(floor_seconds, case, rate):.3g} s)"
    print(f"{name}\n  mercer: {describe(ours)}{floor}", flush=True)
    finished = []
    sparse = sp.issparse(load(case, dtype)[0])
    # A search may spread over the cores either by its fits or within them.
    entries = [("aocl", -1), ("aocl", 1), ("intelex", -1), ("intelex", 1), ("sklearn", -1)]
    for peer, n_jobs in entries if case.grid else [(peer, None) for peer in PEERS]:
        if peer not in peers or (peer == "aocl" and (sparse or case.params.get("kernel") == "cauchy")):
            continue
        patience = min((1.2 * result["seconds"] + 0.5 for result in finished), default=None)
        result = race(peer, n_jobs, case, dtype, patience)
        print(f"  {peer}{f', n_jobs={n_jobs}' if n_jobs else ''}: {describe(result)}", flush=True)
        finished += [] if "error" in result else [result]
    if not finished:
        return {}
    ratios = {key: min(result[key] for result in finished) / ours[key] for key in ("seconds", "predict") if key in ours}
    print("  ratio: " + ", predict ".join(f"{ratio:.1f}x" for ratio in ratios.values()), flush=True)
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", default=["fit", "search"], metavar="SUITE")
    parser.add_argument("--float32", action="store_true")
    parser.add_argument("--seed", type=int, nargs="+", default=[0], help="of the drawn suites; take new ones each time")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD")
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    options = parser.parse_args()
    rate = in_own_process(gemm_rate)
    print(f"{os.cpu_count()} cores, {rate / 1e9:.0f} GFLOP/s in float32")
    for suite in options.suites:
        draws = map(DRAWN[suite], options.seed) if suite in DRAWN else [SUITES[suite]]
        cases = {name: case for draw in draws for name, case in draw.items() if any(w in name for w in options.only)}
        ratios = [
            compare(name, case, np.float32 if options.float32 else np.float64, rate, options.peers)
            for name, case in cases.items()
        ]
        ratios = [ratio for ratio in ratios if ratio]
        for key in ratios[0] if ratios else ():
            mean = statistics.geometric_mean(ratio[key] for ratio in ratios)
            print(f"{suite}: geometric mean {mean:.1f}x" + " for prediction" * (key == "predict"))


if __name__ == "__main__":
    main()
