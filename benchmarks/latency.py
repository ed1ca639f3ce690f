"""A fit of 150 rows and the prediction of one row, against scikit-learn: `python benchmarks/latency.py`."""

import importlib

from sklearn.datasets import load_iris
from timing import in_own_process, median_seconds

CALLS = 100
SEEDED = {"n_clusters": 3, "random_state": 0}
# Our class, scikit-learn's, and the parameters of each.
CASES = [
    ("cluster.KMeans", "cluster.KMeans", SEEDED, SEEDED),
    ("bayes.GaussianBayes", "discriminant_analysis.LinearDiscriminantAnalysis", {"covariance": "shared"}, {}),
    ("bayes.GaussianBayes", "discriminant_analysis.QuadraticDiscriminantAnalysis", {}, {}),
    ("decomposition.PCA", "decomposition.PCA", {"n_components": 2}, {"n_components": 2}),
    ("linear_model.Ridge", "linear_model.Ridge", {}, {}),
    ("linear_model.RidgeClassifier", "linear_model.RidgeClassifier", {}, {}),
]


def microseconds(model, X, y):
    apply, row = getattr(model, "predict", None) or model.transform, X[:1]
    jobs = (lambda: [model.fit(X, y) for _ in range(CALLS)], lambda: [apply(row) for _ in range(CALLS)])
    return [median_seconds(job)[0] / CALLS * 1e6 for job in jobs]


def measure(library):
    times, side = [], library == "sklearn"
    for case in CASES:
        module, name = case[side].split(".")
        kind = getattr(importlib.import_module(f"{library}.{module}"), name)
        times.append(microseconds(kind(**case[2 + side]), *load_iris(return_X_y=True)))
    return times


if __name__ == "__main__":
    ours, theirs = (in_own_process(measure, library) for library in ("mercer", "sklearn"))
    for case, own, peer in zip(CASES, ours, theirs, strict=True):
        cells = zip(("fit", "one row"), own, peer, strict=True)
        print(
            f"{case[1].split('.')[1]:30}",
            *(f"| {job} {a:.0f} µs, peer {b:.0f}, {b / a:.1f}x" for job, a, b in cells),
        )
