"""Every estimator against its fastest peer, through each interface, ranked by ratio.

    python benchmarks/interfaces.py [WORD ...] [--seed N]

A case is named MODEL SHAPE FORM, and runs if its name has every WORD; "pca,ridge" means either. With no WORD, all
run, for many minutes. Peers run on their defaults, even where those give a randomised or loosely converged answer, and
a model that no peer has meets its nearest kin. "apply" is a prediction, or else a transform, of the training rows.
In the form "onnx" those are onnxruntime's, and the peer is skl2onnx's graph; in "saved" it is joblib's file.
Robust PCA and the correlation filters, whose peers are no estimators, are in subspaces.py and filters.py.
"""

import argparse
import functools
import importlib.util
import tempfile
import warnings

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import gaussian_process, model_selection
from sklearn.metrics.pairwise import laplacian_kernel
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
WRAPPED = ["pipeline", "search", "their-search", "loop", "onnx", "saved"]
FORMS = {
    "tiny": ["float64", "frame", "sparse", *WRAPPED],
    "medium": ["float64", "float32", "fortran", "frame", "sparse", *WRAPPED],
    "classes": ["float64", "onnx"],
}
LARGE_FORMS = ["float64", "float32", "frame", "sparse", "onnx"]
JOBS = {"onnx": ["export", "apply"], "saved": ["save", "load"]}
ALPHAS = np.logspace(-2, 3, 10)
AOCL = {"PCA": "_pca.PCA", "Ridge": "_linear_model.Ridge", "KMeans": "_kmeans.kmeans", "SVC": "_svm.SVC"}
AOCL["SVR"] = "_svm.SVR"
LLOYD = {"init": "rows", "n_init": 1, "max_iter": 20, "tol": 0.0}
SVM_GRID = {"C": [0.3, 1, 3], "gamma": [0.003, 0.01]}
LDA, QDA = (f"discriminant_analysis.{kind}DiscriminantAnalysis" for kind in ("Linear", "Quadratic"))
SHRUNK = {"solver": "eigen", "shrinkage": 0.1}
OLS = ("linear_model.LinearRegression", {})
RBF, PENALTIES = {"kernel": "rbf", "gamma": 0.01}, {"alpha": ALPHAS[::2]}


def eliminating(name, path, **parameters):
    return lambda find: (kind := find(f"feature_selection.{name}")) and kind(find(path)(**parameters))


def searched_ridge(find):
    if kind := find("kernel_ridge.KernelRidgeCV"):
        return kind(ALPHAS, cv=5, **RBF)
    return (kind := find("kernel_ridge.KernelRidge")) and model_selection.GridSearchCV(kind(**RBF), {"alpha": ALPHAS})


def nystroem(find):
    kind = find("kernel_approximation.Nystroem")
    return kind and make_pipeline(kind(n_components=100, random_state=0, **RBF), find("linear_model.Ridge")())


def gaussian(find):
    """The nearest kin of a learned metric, though it learns only one width."""
    kernel = gaussian_process.kernels.Matern(nu=0.5) + gaussian_process.kernels.WhiteKernel()
    return (kind := find("gaussian_process.GaussianProcessRegressor")) and kind(kernel)


def in_cells(find):
    return find("local.LocalModels")(find("svm.SVC")(), cell_size=1000, overlap=1)


# Our class and its parameters, or a function that makes the model; the peers', if they differ; a grid; the most rows;
# and whether sparse input is taken.
MODELS = {
    "pca": (("decomposition.PCA", {"n_components": 3}), None, None, None, True),
    "pca-all": (("decomposition.PCA", {}), None, None, None, False),
    "kernel-pca": (("decomposition.KernelPCA", {"n_components": 3, "kernel": "rbf"}), None, None, 2000, True),
    "fukunaga": (("decomposition.FukunagaKoontz", {}), (QDA, SHRUNK), None, None, False),
    "ridge": (("linear_model.Ridge", {}), None, {"alpha": ALPHAS}, None, True),
    "ridge-classifier": (("linear_model.RidgeClassifier", {}), None, {"alpha": ALPHAS}, None, True),
    "ridge-loo": (("linear_model.RidgeCV", {"alphas": ALPHAS}), None, None, None, True),
    "ridge-5-fold": (("linear_model.RidgeCV", {"alphas": ALPHAS[::2], "cv": 5}), None, None, 10_000, False),
    "tsvd": (("linear_model.TSVD", {}), OLS, None, None, True),
    "landweber": (("linear_model.Landweber", {}), OLS, None, None, False),
    "kmeans": (("cluster.KMeans", LLOYD), None, None, None, True),
    "kmeans++": (("cluster.KMeans", {"random_state": 0}), None, {"n_clusters": [2, 4, 8]}, None, True),
    "bayes-shared": (("bayes.GaussianBayes", {"covariance": "shared"}), (LDA, {}), None, None, False),
    "bayes": (("bayes.GaussianBayes", {}), (QDA, SHRUNK), {"shrinkage": [0.01, 0.1, 0.5]}, None, False),
    "svc": (("svm.SVC", {}), None, SVM_GRID, 3000, True),
    "svc-linear": (("svm.SVC", {"kernel": "linear", "C": 0.1}), None, {"C": [0.01, 0.1]}, 3000, True),
    "svr": (("svm.SVR", {}), None, SVM_GRID, 3000, True),
    "svc-laplacian": (
        ("svm.SVC", {"kernel": "laplacian"}),
        ("svm.SVC", {"kernel": laplacian_kernel}),
        None,
        2000,
        True,
    ),
    "svc-cells": (in_cells, ("svm.SVC", {}), None, 6000, True),
    "svc-rfe": (eliminating("RFE", "svm.SVC", kernel="linear", C=0.1), None, None, 500, True),
    "svc-rfecv": (eliminating("RFECV", "svm.SVC", kernel="linear", C=0.1), None, None, 200, True),
    "ridge-rfe": (eliminating("RFE", "linear_model.Ridge"), None, None, 4000, True),
    "kernel-ridge": (("kernel_ridge.KernelRidge", RBF), None, PENALTIES, 2000, True),
    "kernel-ridge-linear": (("kernel_ridge.KernelRidge", {}), None, PENALTIES, 2000, True),
    "kernel-ridge-laplacian": (("kernel_ridge.KernelRidge", {"kernel": "laplacian"}), None, None, 2000, True),
    "kernel-ridge-cosine": (("kernel_ridge.KernelRidge", {"kernel": "cosine"}), None, None, 2000, True),
    "kernel-ridge-50-targets": (("kernel_ridge.KernelRidge", RBF), None, PENALTIES, 2000, True),
    "kernel-ridge-5-fold": (searched_ridge, None, None, 1000, True),
    "centres": (("kernel_ridge.KernelRidge", RBF | {"n_centres": 100}), nystroem, None, None, True),
    "learned-metric": (("kernel_ridge.LearnedMetricRegressor", {}), gaussian, None, 1000, False),
}


def cases(words):
    for model, (_, peer, grid, _, takes_sparse) in MODELS.items():
        for shape in SHAPES:
            for form in FORMS.get(shape, LARGE_FORMS):
                offered = grid if "search" in form else takes_sparse or form != "sparse"
                # On wide rows a peer would hold 5,000² numbers a class, or refit 5,000 times.
                has_peer = not (shape == "wide" and (peer == (QDA, SHRUNK) or "rfe" in model))
                if offered and has_peer and all({model, shape, form} & set(word.split(",")) for word in words):
                    yield model, shape, form


@functools.cache
def generated(shape, seed):
    """Overlapping classes with a few strong directions; their labels; and a noisy linear target."""
    (n, d, n_classes), rng = SHAPES[shape], np.random.default_rng(seed)
    labels, rank = rng.integers(n_classes, size=n), min(d, 12)
    latent = rng.normal(size=(n_classes, rank))[labels] + rng.normal(size=(n, rank))
    X = latent @ (rng.normal(size=(rank, d)) / np.arange(1, rank + 1)[:, None]) + rng.normal(1, 0.5, size=(n, d))
    return X, labels, latent[:, 0] + rng.normal(0, 0.3, size=n)


def in_form(X, form):
    if form == "sparse":
        return sp.csr_matrix(X * (np.random.default_rng(0).random(X.shape) < max(0.02, 2 / X.shape[1])))
    convert = {"float32": np.float32, "fortran": np.asfortranarray, "frame": pd.DataFrame}.get(form, np.asarray)
    return convert(X)


def find(library, form, path):
    """The library's class, or None."""
    module, name = path.split(".")
    if library == "aoclda":
        if name not in AOCL or form == "sparse":
            return None
        module, name = f"sklearn.{AOCL[name]}".rsplit(".", 1)
    try:
        return getattr(importlib.import_module(f"{library}.{module}"), name, None)
    except ModuleNotFoundError:
        return None


def prepared(library, seed, model, shape, form):
    """A maker of estimators and their data; or None if the library has no such estimator."""
    ours, peer, _, most_rows, _ = MODELS[model]
    recipe, found = peer if peer and library != "mercer" else ours, functools.partial(find, library, form)
    X, labels, target = (array[:most_rows] for array in generated(shape, seed))
    X = in_form(X, form)
    y = labels % 2 if model == "fukunaga" else labels if "class" in model or model[:3] in ("svc", "bay") else target
    if y is target:
        y = np.sin(np.outer(y, np.linspace(0.1, 1, 50))) if "targets" in model else y
        y = y.astype(np.float32) if form == "float32" else y
    if callable(recipe):
        return recipe(found) is not None and (lambda: recipe(found), X, y)
    kind, parameters = found(recipe[0]), dict(recipe[1])
    if model.startswith("kmeans"):
        parameters["n_clusters"] = k = 2 * SHAPES[shape][2]
        if "init" in parameters:
            parameters["init"] = X[:k].toarray() if form == "sparse" else np.array(X[:k])
    if library == "aoclda" and callable(parameters.get("kernel")):
        return None
    if library == "aoclda" and model == "pca-all":
        parameters["n_components"] = min(X.shape)
    return kind and (lambda: kind(**parameters), X, y)


def time_graph(library, model, X):
    """skl2onnx's graphs take float32, on which they are quickest. Where it has none, the model itself stands in."""
    import onnxruntime
    from skl2onnx import to_onnx

    if library == "mercer":
        from mercer.export import to_onnx
    elif hasattr(model[-1], "ranking_"):  # that graph only selects columns
        return None, time_answers(model, X)
    rows = X if library == "mercer" else X.astype(np.float32)
    try:
        seconds, graph = median_seconds(lambda: to_onnx(model, rows[:1]))
        session = onnxruntime.InferenceSession(graph.SerializeToString())
    except Exception:
        if library == "mercer":
            raise
        return None, time_answers(model, X)
    return seconds, median_seconds(lambda: session.run(None, {"X": rows}))[0]


def time_answers(model, X):
    apply = getattr(model, "predict", None) or model.transform
    return median_seconds(lambda: apply(X))[0]


def time_file(library, model):
    save, load = joblib.dump, joblib.load
    if library == "mercer":
        from mercer.io import load, save
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model"
        return median_seconds(lambda: save(model, path))[0], median_seconds(lambda: load(path))[0]


def time_case(library, case, make, X, y):
    form, grid = case[2], MODELS[case[0]][2]
    loops = importlib.import_module("mercer.model_selection") if library == "mercer" else model_selection
    if "search" in form:
        search = (loops if form == "search" else model_selection).GridSearchCV
        return median_seconds(lambda: search(make(), grid).fit(X, y))[:1]
    if form == "loop":
        return median_seconds(lambda: loops.cross_val_score(make(), X, y))[:1] if hasattr(make(), "score") else []

    def fit():
        estimator = make_pipeline(StandardScaler(), make()) if form in WRAPPED else make()
        estimator.fit(X, y)
        return estimator

    if form in JOBS:
        return time_graph(library, fit(), X) if form == "onnx" else time_file(library, fit())
    seconds, fitted = median_seconds(fit)
    return seconds, time_answers(fitted, X)


def measure(library, chosen, seed):
    """The seconds of each job of each case that the library can run."""
    warnings.simplefilter("ignore")
    found = {}
    for case in chosen:
        if (library in ("mercer", "sklearn") or case[2] not in WRAPPED) and (job := prepared(library, seed, *case)):
            names = (f"{' '.join(case)} {name}" for name in JOBS.get(case[2], ["fit", "apply"]))
            found.update(zip(names, time_case(library, case, *job), strict=False))
    return found


def report(ours, peers):
    rows = []
    for job, seconds in ours.items():
        if rivals := [(times[job], name) for name, times in peers.items() if times.get(job)]:
            rows.append((min(rivals)[0] / seconds, job, seconds, *min(rivals)))
        else:
            print(f"no peer  {job:52} {seconds * 1e3:9.3f} ms")
    for ratio, job, seconds, best, peer in sorted(rows):
        print(f"{ratio:6.1f}x  {job:52} {seconds * 1e3:9.3f} ms  {peer:9} {best * 1e3:9.3f} ms")
    if rows:
        print(f"Geometric mean: {np.exp(np.log([row[0] for row in rows]).mean()):.1f}x over {len(rows)} timings")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--seed", type=int, default=7, help="take a new one for each report")
    options = parser.parse_args()
    chosen = list(cases(options.words))
    libraries = filter(importlib.util.find_spec, ("sklearn", "sklearnex", "aoclda"))
    peers = {library: in_own_process(measure, library, chosen, options.seed) for library in libraries}
    report(in_own_process(measure, "mercer", chosen, options.seed), peers)


if __name__ == "__main__":
    main()
