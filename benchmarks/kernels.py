"""A search of six costs with each field's kernel, against scikit-learn on a matrix from the best library call.

    python benchmarks/kernels.py [search] [fingerprints] [--seed N]

The peer's time includes that call. Each contender runs in its own process, on data that is generated from the seed.
"""

import argparse
import resource
import statistics
import time

import numpy as np
from joblib.externals.loky import get_reusable_executor
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import pairwise
from svm_data import Shape
from timing import in_own_process, median_seconds

N_ROWS, COSTS = 3000, {"C": [0.1, 0.3, 1, 3, 10, 100]}


def fingerprints(rng, n_rows=N_ROWS, n_bits=2048):
    """Molecules of 200 families, each with some of its family's bits and a few of its own."""
    families = rng.integers(200, size=n_rows)
    X = (rng.random((200, n_bits)) < 0.025)[families]
    for first in range(0, n_rows, 1000):
        chance = rng.random((len(X[first : first + 1000]), n_bits))
        X[first : first + 1000] = (X[first : first + 1000] & (chance < 0.7)) | (chance < 0.008)
    activity = X[:, :400] @ rng.normal(size=400) + rng.normal(size=200)[families] * 3
    return X, activity > np.median(activity)


def histograms(rng, n_bins=200):
    y = rng.integers(2, size=N_ROWS)
    shapes = rng.gamma(1, size=n_bins) * np.exp(0.15 * rng.normal(size=(2, n_bins)))
    X = rng.gamma(shapes[y])
    return X / X.sum(axis=1, keepdims=True), y


def measurements(rng):
    return Shape(N_ROWS, 30, 2, 0.05, int(rng.integers(1 << 30))).load()


def tanimoto(X):
    common = (single := X.astype(np.float32)) @ single.T
    return (common / (common.diagonal()[:, None] + common.diagonal() - common)).astype(float)


def matern(X):
    s = pdist(X) * (3**0.5 / 6)
    return squareform((1 + s) * np.exp(-s)) + np.eye(len(X))


# The data, Mercer's kernel from its module, and the library call.
CASES = {
    "Tanimoto, 2,048 bits": (fingerprints, lambda k: k.Tanimoto(), tanimoto),
    "Chi-squared, 200 bins": (
        histograms,
        lambda k: k.ChiSquared(1),
        lambda X: pairwise.pairwise_kernels(X, metric="chi2", n_jobs=-1),
    ),
    "Matérn 3/2, 30 columns": (measurements, lambda k: k.Matern(6), matern),
    "RBF + linear, 30 columns": (
        measurements,
        lambda k: k.RBF(0.03) + 0.01 * k.Linear(),
        lambda X: pairwise.rbf_kernel(X, gamma=0.03) + 0.01 * (X @ X.T),
    ),
}


def ours(name, seed):
    from mercer import kernels, model_selection, svm

    data, kernel, _ = CASES[name]
    X, y = data(np.random.default_rng(seed))
    return median_seconds(
        lambda: model_selection.GridSearchCV(svm.SVC(kernel=kernel(kernels)), COSTS).fit(X, y).best_score_
    )


def theirs(name, seed):
    from sklearn import model_selection, svm

    data, _, matrix = CASES[name]
    X, y = data(np.random.default_rng(seed))
    search = model_selection.GridSearchCV(svm.SVC(kernel="precomputed", cache_size=4000), COSTS, n_jobs=-1)
    result = median_seconds(lambda: search.fit(matrix(X), y).best_score_)
    get_reusable_executor().shutdown()
    return result


def many_fingerprints(seed):
    from mercer.svm import SVC

    X, y = fingerprints(np.random.default_rng(seed), 100_000)
    SVC(kernel="tanimoto").fit(X[:3000], y[:3000])
    start, model = time.perf_counter(), SVC(kernel="tanimoto").fit(X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{time.perf_counter() - start:.3g} s, {len(model.support_):,} support vectors, a process of {peak:,.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", default=["search", "fingerprints"], metavar="SUITE")
    parser.add_argument("--seed", type=int, default=0, help="take a new one for each report")
    options, ratios = parser.parse_args(), []
    for name in CASES if "search" in options.suites else ():
        (seconds, score), (their_seconds, their_score) = (
            in_own_process(run, name, options.seed) for run in (ours, theirs)
        )
        ratios.append(their_seconds / seconds)
        print(
            f"{name}: {seconds:.3g} s, score {score:.4f}; "
            f"scikit-learn {their_seconds:.3g} s, score {their_score:.4f}; {ratios[-1]:.1f}x",
            flush=True,
        )
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.1f}x")
    if "fingerprints" in options.suites:
        print(f"100,000 fingerprints: {in_own_process(many_fingerprints, options.seed)}")


if __name__ == "__main__":
    main()
