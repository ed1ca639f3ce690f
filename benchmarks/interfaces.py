"""Every estimator against its fastest peer, through each interface, ranked by ratio.

    python benchmarks/interfaces.py [WORD ...]

A case is named MODEL SHAPE FORM, and runs if its name has every WORD; "pca,ridge" means either. With no WORD, all
run, for many minutes. Peers run on their defaults, even where those give a randomised or loosely converged answer, and
a model that no peer has meets its nearest kin. "apply" is a prediction, or else a transform, of the training rows.
Robust PCA and the correlation filters, whose peers are no estimators, are in subspaces.py and filters.py.
"""

import functools
import importlib
import sys
import warnings

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import in_own_process, median_seconds

SHAPES = {  # rows, columns, classes
    "tiny": (150, 4, 3),
    "medium": (4000, 60, 4),
    "narrow": (300_000, 5, 2),
    "tall": (30_000, 300, 10),
    "wide": (500, 5000, 5),
    "classes": (12_000, 30, 100),
}
FORMS = {
    "tiny": ["float64", "frame", "pipeline", "search"],
    "medium": ["float64", "float32", "fortran", "frame", "sparse", "pipeline", "search"],
    "classes": ["float64"],
}
LARGE_FORMS = ["float64", "float32", "frame", "sparse"]
ALPHAS = np.logspace(-2, 3, 10)
AOCL = {"PCA": "_pca.PCA", "Ridge": "_linear_model.Ridge", "KMeans": "_kmeans.kmeans", "SVC": "_svm.SVC"}
AOCL["SVR"] = "_svm.SVR"
LLOYD = {"init": "rows", "n_init": 1, "max_iter": 20, "tol": 0.0}
SVM_GRID = {"C": [0.3, 1, 3], "gamma": [0.003, 0.01]}
LDA, QDA = (f"discriminant_analysis.{kind}DiscriminantAnalysis" for kind in ("Linear", "Quadratic"))
SHRUNK = {"solver": "eigen", "shrinkage": 0.1}
OLS = ("linear_model.LinearRegression", {})
# Our class and its parameters; the peers', if they differ; a grid; the most rows; whether sparse input is taken.
MODELS = {
    "pca": ("decomposition.PCA", {"n_components": 3}, None, None, None, True),
    "pca-all": ("decomposition.PCA", {}, None, None, None, False),
    "kernel-pca": ("decomposition.KernelPCA", {"n_components": 3, "kernel": "rbf"}, None, None, 2000, True),
    "fukunaga": ("decomposition.FukunagaKoontz", {}, (QDA, SHRUNK), None, None, False),
    "ridge": ("linear_model.Ridge", {}, None, {"alpha": ALPHAS}, None, True),
    "ridge-classifier": ("linear_model.RidgeClassifier", {}, None, {"alpha": ALPHAS}, None, True),
    "ridge-loo": ("linear_model.RidgeCV", {"alphas": ALPHAS}, None, None, None, True),
    "ridge-5-fold": ("linear_model.RidgeCV", {"alphas": ALPHAS[::2], "cv": 5}, None, None, 10_000, False),
    "tsvd": ("linear_model.TSVD", {}, OLS, None, None, True),
    "landweber": ("linear_model.Landweber", {}, OLS, None, None, False),
    "kmeans": ("cluster.KMeans", LLOYD, None, None, None, True),
    "kmeans++": ("cluster.KMeans", {"random_state": 0}, None, {"n_clusters": [2, 4, 8]}, None, True),
    "bayes-shared": ("bayes.GaussianBayes", {"covariance": "shared"}, (LDA, {}), None, None, False),
    "bayes": ("bayes.GaussianBayes", {}, (QDA, SHRUNK), {"shrinkage": [0.01, 0.1, 0.5]}, None, False),
    "svc": ("svm.SVC", {}, None, SVM_GRID, 3000, True),
    "svr": ("svm.SVR", {}, None, SVM_GRID, 3000, True),
}


def cases(words):
    for model, (_, _, peer, grid, _, takes_sparse) in MODELS.items():
        for shape in SHAPES:
            for form in FORMS.get(shape, LARGE_FORMS):
                offered = {"sparse": takes_sparse, "search": grid}.get(form, True)
                has_peer = not (shape == "wide" and peer and peer[0] == QDA)  # which would hold 5,000² numbers a class
                if offered and has_peer and all({model, shape, form} & set(word.split(",")) for word in words):
                    yield model, shape, form


@functools.cache
def generated(shape):
    """Overlapping classes with a few strong directions; their labels; and a noisy linear target."""
    (n, d, n_classes), rng = SHAPES[shape], np.random.default_rng(7)
    labels, rank = rng.integers(n_classes, size=n), min(d, 12)
    latent = rng.normal(size=(n_classes, rank))[labels] + rng.normal(size=(n, rank))
    X = latent @ (rng.normal(size=(rank, d)) / np.arange(1, rank + 1)[:, None]) + rng.normal(1, 0.5, size=(n, d))
    return X, labels, latent[:, 0] + rng.normal(0, 0.3, size=n)


def in_form(X, form):
    if form == "sparse":
        return sp.csr_matrix(X * (np.random.default_rng(0).random(X.shape) < max(0.02, 2 / X.shape[1])))
    convert = {"float32": np.float32, "fortran": np.asfortranarray, "frame": pd.DataFrame}.get(form, np.asarray)
    return convert(X)


def find(library, path, form):
    """The library's class, or None."""
    module, name = path.split(".")
    if library == "aoclda":
        if name not in AOCL or form in ("sparse", "pipeline", "search"):
            return None
        module, name = f"sklearn.{AOCL[name]}".rsplit(".", 1)
    try:
        return getattr(importlib.import_module(f"{library}.{module}"), name, None)
    except ModuleNotFoundError:
        return None


def prepared(library, model, shape, form):
    """A maker of estimators and their data; or None if the library has no such estimator."""
    path, parameters, peer, grid, most_rows, _ = MODELS[model]
    if peer and library != "mercer":
        path, parameters = peer
    if not (kind := find(library, path, form)):
        return None
    X, labels, target = (array[:most_rows] for array in generated(shape))
    X, parameters = in_form(X, form), dict(parameters)
    y = labels % 2 if model == "fukunaga" else labels if "class" in model or model[:3] in ("svc", "bay") else target
    if model.startswith("kmeans"):
        parameters["n_clusters"] = k = 2 * SHAPES[shape][2]
        if "init" in parameters:
            parameters["init"] = X[:k].toarray() if form == "sparse" else np.array(X[:k])
    if library == "aoclda" and model == "pca-all":
        parameters["n_components"] = min(X.shape)

    def make():
        estimator = kind(**parameters)
        if form == "search":
            search = find("mercer" if library == "mercer" else "sklearn", "model_selection.GridSearchCV", form)
            return search(estimator, grid)
        return make_pipeline(StandardScaler(), estimator) if form == "pipeline" else estimator

    return make, X, y.astype(np.float32) if form == "float32" and y is target else y


def time_case(make, X, y):
    def fit():
        estimator = make()
        estimator.fit(X, y)
        return estimator

    seconds, fitted = median_seconds(fit)
    apply = getattr(fitted, "predict", None) or fitted.transform
    return seconds, median_seconds(lambda: apply(X))[0]


def measure(library, chosen):
    """The seconds of a fit and of a prediction or transform, for each case that the library can run."""
    warnings.simplefilter("ignore")
    return {case: time_case(*job) for case in chosen if (job := prepared(library, *case))}


def report(ours, peers):
    rows = []
    for case, seconds in ours.items():
        for step, job in enumerate(["fit"] if case[2] == "search" else ["fit", "apply"]):
            best, peer = min((times[case][step], name) for name, times in peers.items() if case in times)
            rows.append((best / seconds[step], " ".join(case), job, seconds[step], peer, best))
    for ratio, case, job, seconds, peer, best in sorted(rows):
        print(f"{ratio:6.1f}x  {case:34} {job:5} {seconds * 1e3:9.3f} ms  {peer:9} {best * 1e3:9.3f} ms")
    print(f"Geometric mean: {np.exp(np.log([row[0] for row in rows]).mean()):.1f}x over {len(rows)} timings")


if __name__ == "__main__":
    chosen = list(cases(sys.argv[1:]))
    peers = {library: in_own_process(measure, library, chosen) for library in ("sklearn", "sklearnex", "aoclda")}
    report(in_own_process(measure, "mercer", chosen), peers)
