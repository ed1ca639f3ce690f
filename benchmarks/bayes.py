"""The speed of GaussianBayes against the fastest of scikit-learn's discriminant analyses.

python benchmarks/bayes.py [shared] [separate]
"""

import sys
from functools import partial

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from timing import in_own_process, median_seconds

from mercer.bayes import GaussianBayes

CASES = [(150, 4, 3), (200_000, 20, 2), (10_000, 256, 10), (300, 4000, 3)]  # rows, columns, classes


def contenders(covariance, n, d):
    """Ours first. The peers that build d x d matrices sit out the wide case, where they take many seconds."""
    if covariance == "shared":
        return [GaussianBayes("shared"), LDA()] + [LDA(solver="lsqr", shrinkage=0.1)] * (d < n)
    return [GaussianBayes()] + [QDA(), QDA(solver="eigen", shrinkage=0.1)] * (d < n)


def seconds(covariance, position):
    times = []
    for n, d, n_classes in CASES:
        rng, y = np.random.default_rng(0), np.arange(n) % n_classes
        X = rng.normal(size=(n, d)) + rng.normal(size=(n_classes, d))[y]
        row = [np.inf, np.inf]
        for model in contenders(covariance, n, d)[position : position + 1]:
            row = [median_seconds(work)[0] for work in (partial(model.fit, X, y), partial(model.predict, X))]
        times.append(row)
    return times


if __name__ == "__main__":
    for covariance in sys.argv[1:] or ("shared", "separate"):
        ours, *peers = (in_own_process(seconds, covariance, position) for position in range(3))
        for case, own, best in zip(CASES, ours, np.min(peers, axis=0), strict=True):
            cells = zip(("fit", "predict"), own, best, strict=True)
            print(covariance, case, *(f"| {job} {a:.5f} s, peer {b:.5f} s, {b / a:.1f}x" for job, a, b in cells))
