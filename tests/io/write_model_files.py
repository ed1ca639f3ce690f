"""Write a small model file of every public estimator and kernel, which all later releases must open.

    python tests/io/write_model_files.py              add those that the current format version lacks
    python tests/io/write_model_files.py --replace    write them all again; never for a released version

Each file's metadata holds what the model answered when it was saved.
"""

import importlib
import inspect
import pkgutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
import scipy.stats
from sklearn import compose, decomposition, feature_selection, impute, preprocessing
from sklearn.base import BaseEstimator, is_regressor
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline

import mercer
from mercer import bayes, filters, kernels, tuning
from mercer.io import model_file, save
from mercer.svm import SVC

FOLDER = Path(__file__).with_name("model_files")
METHODS = ("predict", "decision_function", "predict_proba", "transform")

# RandomState's numbers are the same in every release of NumPy.
RANDOM = np.random.RandomState(0)
CLASSES = np.arange(24) % 3
X = RANDOM.normal(size=(24, 3)) + 2 * np.eye(3)[CLASSES]
LABELS = np.array(["ant", "bee", "wasp"])[CLASSES]
IMAGES = RANDOM.normal(size=(6, 8, 8))
TABLE = pd.DataFrame(
    {
        "length": np.where(X[:, 0] > 2.5, np.nan, X[:, 0]),
        "colour": np.where(X[:, 1] > 1, "red", "blue"),
        "day": np.datetime64("2024-01-01") + 5 * np.arange(24),
    }
)


def public_classes():
    """Every estimator and kernel that a package exports, by its public name."""
    packages = [found.name for found in pkgutil.iter_modules(mercer.__path__) if found.ispkg and found.name[0] != "_"]
    modules = [importlib.import_module(f"mercer.{name}") for name in packages if name not in ("cli", "plot", "report")]
    exported = {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}
    return {
        name: kind
        for name, kind in exported.items()
        if inspect.isclass(kind) and issubclass(kind, BaseEstimator) and not inspect.isabstract(kind)
    }


ARGUMENTS = {
    "Average": ([SVC(), SVC(kernel="linear")], [0.7, 0.3]),
    "Constant": (2.0,),
    "Exp": (kernels.RBF(0.5),),
    "FilterBank": (filters.MACE(),),
    "GridSearchCV": (make_pipeline(preprocessing.StandardScaler(), SVC()), {"svc__C": [1, 10]}),
    "KMeans": (3,),
    "KMeansClassifier": (4,),
    "KernelPCA": (2,),
    "LocalModels": (SVC(),),
    "On": (kernels.RBF([0.5, 2.0]), [2, 0]),
    "Power": (kernels.Linear(), 2),
    "Product": (kernels.Linear(), kernels.Cauchy(2.0)),
    "RFE": (SVC(),),
    "RFECV": (SVC(kernel="linear"),),
    "RandomizedSearchCV": (
        SVC(),
        {"C": scipy.stats.loguniform(1, 10), "kernel": ["linear", kernels.RBF(0.5)]},
    ),
    "Scaled": (kernels.Laplacian(), 3.0),
    "Sum": (kernels.Polynomial(), kernels.RBF(0.5)),
    "TSVD": (2,),
    "TSVDClassifier": (2,),
}
HOLD_FUNCTIONS = ("mercer.kernels.FeatureMap", "mercer.kernels.Function")


def example_of(kind):
    """A fitted model of a class, and rows that it takes."""
    if kind is tuning.TunedModel:
        return tuning.tune(TABLE, LABELS, tuning.Recipe("svm"), estimate="none").model, TABLE
    model = kind(*ARGUMENTS.get(kind.__name__, ()))
    if isinstance(model, kernels.Kernel):
        return model, abs(X) if model.takes_short_types else X
    wanted = {"random_state": 0, "cv": StratifiedKFold(2, shuffle=True, random_state=0), "n_iter": 2}
    wanted = wanted if kind.__name__.endswith("SearchCV") else {"random_state": 0, "cell_size": 8, "overlap": 0.5}
    model.set_params(**{name: value for name, value in wanted.items() if name in model.get_params()})
    if isinstance(model, filters.FilterBank):
        return model.fit(IMAGES, LABELS[:6]), IMAGES
    if isinstance(model, filters.CorrelationFilter):
        return model.fit(IMAGES, [1, 1, 1, 0, 0, 0]), IMAGES
    rows = TABLE if kind.__name__ == "TableEncoder" else X
    y = X @ [1, -2, 0.5] if is_regressor(model) else CLASSES == 0 if kind.__name__ == "FukunagaKoontz" else LABELS
    return model.fit(rows, y), rows


def scalers():
    names = ("MaxAbsScaler", "MinMaxScaler", "Normalizer", "QuantileTransformer", "RobustScaler", "StandardScaler")
    steps = [getattr(preprocessing, name)() for name in names]
    return make_pipeline(*steps, SVC()).set_params(quantiletransformer__n_quantiles=5).fit(X, LABELS), X


def pipeline_steps():
    columns = compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler()), ["length"]),
        (preprocessing.OneHotEncoder(min_frequency=2), compose.make_column_selector("colour")),
        (preprocessing.OrdinalEncoder(), ["colour"]),
        remainder="passthrough",
    )
    steps = feature_selection.SelectKBest(k=4), decomposition.PCA(3)
    rows = TABLE.drop(columns="day").assign(width=X[:, 2])
    return make_pipeline(columns, *steps, SVC()).fit(rows, LABELS), rows


def bayes_rule():
    densities = [
        scipy.stats.multivariate_normal([0, 1], 2),
        bayes.UniformBall([1, 1], 2),
        [scipy.stats.laplace(1)] * 2,
    ]
    return bayes.BayesRule(densities, [0.5, 0.3, 0.2]), X[:, :2]


EXAMPLES = {
    **{
        name: lambda kind=kind: example_of(kind)
        for name, kind in public_classes().items()
        if name not in HOLD_FUNCTIONS
    },
    "mercer.bayes.BayesRule": bayes_rule,
    "scalers": scalers,
    "pipeline-steps": pipeline_steps,
    "sparse-probabilities": lambda: (
        SVC(probability=True, random_state=0).fit(scipy.sparse.csr_array(X), CLASSES),
        X,
    ),
    "composed-kernel": lambda: (
        SVC(kernel=2 * kernels.Cauchy(3.0) + kernels.Linear() ** 2).fit(X, CLASSES == 1),
        X,
    ),
}


def answers(model, rows):
    """What each of the model's methods says of a few rows."""
    if isinstance(model, kernels.Kernel):
        return {"gram": model(rows[:3])}
    said = {name: getattr(model, name)(rows[:3]) for name in METHODS if hasattr(model, name)}
    return said | {name: getattr(model, name) for name in ("filter_", "low_rank_") if hasattr(model, name)}


def main(replace):
    folder = FOLDER / f"version-{model_file.VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.glob("*.mercer") if replace else ():
        path.unlink()
    for name, example in EXAMPLES.items():
        if not (path := folder / f"{name}.mercer").exists():
            model, rows = example()
            save(model, path, answers(model, rows))


if __name__ == "__main__":
    main("--replace" in sys.argv)
