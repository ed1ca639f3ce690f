"""k-means against its peers, from the same start and for the same number of iterations.

python benchmarks/kmeans.py [CASE ...] [--seed N] [--only PEER ...]
"""

import argparse
import functools
import gzip
import statistics
import tracemalloc

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.io import loadmat
from timing import DATA, in_own_process, median_seconds

MAX_ITER = 300


def mnist():
    pixels = gzip.decompress((DATA / "bench/mnist-train-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784) / 255


def covtype():
    X = pd.read_csv(DATA / "bench/covtype_15120.csv.xz").to_numpy(float)[:, 1:-1]
    return (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-12)


def blobs(n_samples, n_features):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(30, 8)) @ rng.normal(size=(8, n_features))
    spread = rng.normal(size=(n_samples, 8)) @ rng.normal(size=(8, n_features))
    return centres[rng.integers(30, size=n_samples)] + spread + rng.normal(size=spread.shape)


def news():
    counts = loadmat(DATA / "bench/BASEHOCK.mat")["X"].astype(float)
    return sp.csr_matrix(counts / np.linalg.norm(counts, axis=1, keepdims=True))


CASES = {
    "mnist-10": (mnist, 10),
    "mnist-100": (mnist, 100),
    "covtype-7": (covtype, 7),
    "covtype-50": (covtype, 50),
    "tiny": (lambda: blobs(150, 4), 3),
    "narrow": (lambda: blobs(200_000, 3), 64),
    "dense": (lambda: blobs(30_000, 256), 64),
    "wide": (lambda: blobs(2000, 5000), 20),
    "sparse": (news, 20),
}


def fit_estimator(name, X, start, n_iter):
    options = {"n_clusters": len(start), "n_init": 1, "max_iter": n_iter, "tol": 0.0}
    library, _, algorithm = name.partition("-")
    if library == "mercer":
        from mercer.cluster import KMeans
    elif library == "sklearn":
        from sklearn.cluster import KMeans
    elif library == "sklearnex":
        from sklearnex.cluster import KMeans
    else:
        from aoclda.sklearn._kmeans import kmeans as KMeans
    model = KMeans(init=start.copy(), algorithm=algorithm or "lloyd", **options)
    model.fit(X)
    return model.cluster_centers_, model.n_iter_


def fit_faiss(X, start, n_iter):
    import faiss

    model = faiss.Kmeans(X.shape[1], len(start), niter=n_iter, max_points_per_centroid=len(X))
    model.train(X, init_centroids=start)
    return model.centroids, len(model.obj)


CONTENDERS = [
    "mercer",
    "sklearn-lloyd",
    "sklearn-elkan",
    "sklearnex",
    "aoclda-lloyd",
    "aoclda-elkan",
    "faiss",
]


def run(case, seed, name, n_iter):
    """Seconds, iterations, inertia and (for Mercer) the peak of extra memory as a multiple of the input."""
    from sklearn.metrics import pairwise_distances_argmin_min

    load, k = CASES[case]
    X = load()
    if sp.issparse(X) and name.startswith(("aoclda", "faiss")):
        return None
    X = given = X if sp.issparse(X) else np.ascontiguousarray(X)
    start = X[np.random.default_rng(seed).choice(X.shape[0], k, replace=False)]
    start = start.toarray() if sp.issparse(X) else start
    fit = functools.partial(fit_estimator, name)
    if name == "faiss":  # it has only float32, and is not charged for the conversion
        fit, given, start = fit_faiss, X.astype(np.float32), start.astype(np.float32)
    seconds, (centres, done) = median_seconds(lambda: fit(given, start, n_iter), lambda: fit(given, start, 2))
    inertia = (pairwise_distances_argmin_min(X, centres.astype(float))[1] ** 2).sum()
    if name != "mercer":
        return seconds, done, inertia, None
    tracemalloc.start()
    fit(given, start, 3)
    size = X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes
    return seconds, done, inertia, tracemalloc.get_traced_memory()[1] / size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES)[:3], help=", ".join(CASES))
    parser.add_argument("--only", nargs="*", default=CONTENDERS[1:], help="the peers to time")
    parser.add_argument("--seed", type=int, default=0, help="picks the rows to start from")
    arguments = parser.parse_args()
    ratios = []
    for case in arguments.cases:
        ours, n_iter, inertia, memory = in_own_process(run, case, arguments.seed, "mercer", MAX_ITER)
        print(f"{case}\n  {'mercer':14}{ours:9.4f} s {n_iter:4} iterations, inertia {inertia:.9g}")
        print(f"  (memory beyond the input: {memory:.2f}x its size)")
        times = []
        for name in arguments.only:
            if result := in_own_process(run, case, arguments.seed, name, n_iter):
                seconds, done, inertia, _ = result
                times.append(seconds)
                print(f"  {name:14}{seconds:9.4f} s {done:4} iterations, inertia {inertia:.9g}", flush=True)
        if times:
            ratios.append(min(times) / ours)
            print(f"  {ratios[-1]:.1f}x the fastest peer")
    if ratios:
        print(f"Geometric mean: {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
