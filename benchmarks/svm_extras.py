"""The linear kernel against LIBLINEAR, the cost of probabilities, tiny jobs and start-up.

python benchmarks/svm_extras.py [linear] [probability] [tiny] [few] [start]
"""

import functools
import subprocess
import sys
import time
import timeit
import warnings

import numpy as np
import scipy.sparse as sp
import sklearn.svm
from sklearn.feature_extraction.text import TfidfTransformer
from svm_data import BENCH, LOADERS, Shape, matlab
from timing import in_own_process, median_seconds

from mercer import svm


def newsgroups(name):
    X, y = matlab(BENCH / f"{name}.mat", "Y")
    return TfidfTransformer().fit_transform(sp.csr_matrix(X)), y


def generated_text(n_samples=50_000, n_words=100_000, length=80):
    rng = np.random.default_rng(0)
    words = np.minimum(3 * rng.pareto(0.35, n_samples * length), 1e9).astype(int) % n_words
    counts = sp.csr_matrix((np.ones(len(words)), (np.arange(n_samples).repeat(length), words)))
    X = TfidfTransformer().fit_transform(counts)
    score = X @ rng.normal(size=X.shape[1])
    return X, score + 0.2 * score.std() * rng.normal(size=n_samples) > np.median(score)


DENSE = ["ijcnn1", "cod-rna", "covtype", "noisy labels", "1% positive", "few support vectors", "2,000 rows"]
LINEAR = {name: LOADERS[name] for name in DENSE} | {
    "BASEHOCK, tf-idf": lambda: newsgroups("BASEHOCK"),
    "PCMAC, tf-idf": lambda: newsgroups("PCMAC"),
    "generated text": generated_text,
}


def linear_case(name):
    warnings.simplefilter("ignore")
    X, y = LINEAR[name]()
    y = np.where(y > y.mean(), 1, -1)

    def objective(model):
        w = np.ravel(model.coef_.toarray() if sp.issparse(model.coef_) else model.coef_)
        return w @ w / 2 + np.maximum(0, 1 - y * (X @ w + model.intercept_[0])).sum()

    ours, model = median_seconds(lambda: svm.SVC(kernel="linear").fit(X, y))
    # LIBLINEAR penalises its intercept, and may need a larger scale for it to get as close as 0.1%.
    settings = [(tol, scale) for tol in (1, 0.3, 0.1, 0.03, 0.01) for scale in (1, 10)]
    for tol, scale in settings:
        peer = sklearn.svm.LinearSVC(loss="hinge", tol=tol, intercept_scaling=scale, max_iter=10**5, random_state=0)
        excess = objective(peer.fit(X, y)) / objective(model) - 1
        if excess < 1e-3:
            break
    theirs = median_seconds(lambda: peer.fit(X, y), lambda: None)[0]
    return (
        f"{name}: {ours:.3g} s, KKT {svm.certify(model, X, y).kkt_violation:.1e}; LIBLINEAR {theirs:.3g} s "
        f"at tol {tol}, objective {excess:+.2%}; {theirs / ours:.1f}x"
    )


def probability_case(name):
    X, y = LOADERS[name]()
    plain, calibrated = (
        median_seconds(lambda on=on: svm.SVC(C=10, probability=on).fit(X, y))[0] for on in (False, True)
    )
    return f"{name}: {plain:.3g} s plain, {calibrated:.3g} s with probabilities; {calibrated / plain:.1f} times as long"


def tiny_case(name):
    X, y = LOADERS["iris"]()
    times = []
    for model in (getattr(svm, name)(), getattr(sklearn.svm, name)()):
        for work in (lambda model=model: model.fit(X, y), lambda model=model: model.predict(X[:1])):
            times.append(1e6 * np.median(timeit.repeat(work, number=1, repeat=500)))
    return "{}: fit {:.0f} µs, one row {:.0f} µs; scikit-learn {:.0f} µs and {:.0f} µs".format(name, *times)


def few_rows_case(shape):
    import aoclda.svm

    X, y = shape.load()
    X, y, cells = np.asfortranarray(X), y.astype(float), []
    for name, library in (("Mercer", svm), ("AOCL-DA", aoclda.svm), ("scikit-learn", sklearn.svm)):
        model = library.SVC(C=10.0, gamma=1 / shape.columns)
        model.fit(X, y)
        batches = [np.asfortranarray(X[:count]) for count in (1, 16, 256)]
        times = [median_seconds(functools.partial(model.predict, rows))[0] for rows in batches]
        cells.append(f"{name} " + ", ".join(f"{1e6 * seconds:.0f}" for seconds in times))
    return f"{shape}; µs for 1, 16 and 256 rows: " + "; ".join(cells)


def start_case(_):
    fit = "import {0}.svm, sklearn.datasets as d; {0}.svm.SVC().fit(*d.load_iris(return_X_y=True))"
    times = {"mercer": [], "sklearn": []}
    for _ in range(7):
        for library, seconds in times.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", fit.format(library)], check=True)
            seconds.append(time.perf_counter() - start)
    ours, theirs = map(np.median, times.values())
    return f"import and fit iris: {ours:.2f} s; scikit-learn {theirs:.2f} s; {ours / theirs:.2f} times as long"


SUITES = {
    "linear": (linear_case, LINEAR),
    "probability": (probability_case, ["heart_scale", "2,000 rows", "ijcnn1", "USPS", "covtype"]),
    "tiny": (tiny_case, ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]),
    "few": (few_rows_case, [Shape(2000, 14, 2, 0.02, 0), Shape(3000, 200, 2, 0.02, 0), Shape(3000, 50, 6, 0.02, 0)]),
    "start": (start_case, [None]),
}

if __name__ == "__main__":
    for suite in sys.argv[1:] or SUITES:
        run, cases = SUITES[suite]
        for case in cases:
            print(in_own_process(run, case), flush=True)
