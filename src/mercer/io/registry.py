"""All that a model file may name. Nothing else is imported or constructed on loading."""

import importlib
import re
from typing import Any

from mercer.io.errors import ModelFileError

# By package: the estimators, the records that they hold, and the results that a user may keep beside them.
# A released name must stay, in its package.
CLASSES = {
    "bayes": "BayesRule Covariance GaussianBayes Region UniformBall UniformPolygon",
    "cluster": "KMeans KMeansClassifier",
    "decomposition": "FukunagaKoontz KernelPCA PCA RobustPCA",
    "feature_selection": "RFE RFECV",
    "filters": "ASEF Detections ECPSDF FilterBank MACE MMCF MOSSE OTSDF Peaks",
    "inverse": "Deblurred",
    "kernel_ridge": "KernelRidge KernelRidgeCV KernelRidgeClassifier LearnedMetricClassifier LearnedMetricRegressor "
    "Metric",
    "kernels": "Cauchy ChiSquared Constant Exp FeatureMap Function Intersection Laplacian Linear Matern MercerCheck "
    "MinMax On Polynomial Power Product RBF Scaled Sigmoid Sum Tanimoto",
    "linalg": "Gaussian Moments",
    "linear_model": "Landweber LandweberClassifier Ridge RidgeCV RidgeClassifier TSVD TSVDClassifier",
    "local": "LocalModels",
    "metrics": "DET EqualErrorRate OperatingPoint PrecisionRecall ROC",
    "model_selection": "GridSearchCV RandomizedSearchCV RotatingHoldout",
    "preprocessing": "Scaler TableEncoder Vocabulary",
    "qp": "Machine QPSolution",
    "svm": "BinaryMachine Certificate Margins NuSVC NuSVR OneClassSVM SVC SVR",
    "tuning": "Assessment Average Axis Choice Entry Recipe SearchOptions Stage Structure TunedModel Tuning",
}
_SCIKIT_LEARN = {
    "compose": "ColumnTransformer TransformedTargetRegressor make_column_selector",
    "decomposition": "PCA TruncatedSVD",
    "feature_selection": "SelectFdr SelectFpr SelectFwe SelectKBest SelectPercentile VarianceThreshold",
    "impute": "KNNImputer MissingIndicator SimpleImputer",
    "model_selection": "GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut LeavePGroupsOut LeavePOut "
    "PredefinedSplit RepeatedKFold RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold StratifiedKFold "
    "StratifiedShuffleSplit TimeSeriesSplit",
    "pipeline": "FeatureUnion Pipeline",
    "preprocessing": "FunctionTransformer MaxAbsScaler MinMaxScaler Normalizer OneHotEncoder OrdinalEncoder "
    "PolynomialFeatures PowerTransformer QuantileTransformer RobustScaler StandardScaler TargetEncoder",
}
SPLITTERS = _SCIKIT_LEARN["model_selection"].split()
# Functions and types that those steps take as parameters, by the module that exports them.
_NAMED = {
    "builtins": "bool float int object str",
    "numpy": "bool_ exp expm1 float16 float32 float64 floating int8 int16 int32 int64 integer log log1p number sqrt "
    "uint8 uint16 uint32 uint64",
    "pandas": "NA",
    "sklearn.feature_selection": "chi2 f_classif f_regression mutual_info_classif mutual_info_regression r_regression",
}
# These are saved as the arguments of their constructors alone.
FROM_ARGUMENTS = (
    *(f"sklearn.model_selection.{splitter}" for splitter in SPLITTERS),
    "sklearn.compose.make_column_selector",
    *("mercer.bayes.BayesRule", "mercer.bayes.UniformBall", "mercer.bayes.UniformPolygon"),
)
# Parameters that tie a fit to one process or machine. They are neither saved nor loaded.
LOCAL_PARAMETERS = ("checkpoint", "client", "memory", "progress")
# Distributions that are not one of SciPy's classic families: each argument, and the attribute that holds it.
DISTRIBUTIONS = {
    "multivariate_normal": {"mean": "mean", "cov": "cov", "allow_singular": "allow_singular"},
    "multivariate_t": {"loc": "loc", "shape": "shape", "df": "df"},
    "gaussian_kde": {"dataset": "dataset", "bw_method": "factor", "weights": "weights"},
    "Normal": {"mu": "mu", "sigma": "sigma"},
    "Uniform": {"a": "a", "b": "b"},
}
_METRIC = re.compile(r"[a-z]\w*_(score|error|loss|deviance|corrcoef)")
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def name_of(kind: type) -> str | None:
    """The name of a class in a file, such as "mercer.svm.SVC", whichever module of its package defines it."""
    name = ".".join([*kind.__module__.split(".")[:2], kind.__name__])
    return name if _find(name) is kind else None


def class_called(name: str) -> Any:
    if kind := _find(name):
        return kind
    raise ModelFileError(f"The file holds a {name!r}, which is no class that this release of Mercer loads.")


def _find(name: str) -> type | None:
    library, package, short = [*name.split(".", 2), "", ""][:3]
    listed = {"sklearn": _SCIKIT_LEARN, "mercer": CLASSES}.get(library, {}).get(package, "").split()
    return getattr(importlib.import_module(f"{library}.{package}"), short) if short in listed else None


def named_values() -> dict[str, Any]:
    """The functions, types and constants that a file may hold by name, such as "numpy.log1p"."""
    return {
        f"{module}.{name}": getattr(importlib.import_module(module), name)
        for module, names in _NAMED.items()
        for name in names.split()
    }


def metric_called(name: str) -> Any:
    """One of scikit-learn's metrics, or None."""
    import sklearn.metrics

    return getattr(sklearn.metrics, name, None) if _METRIC.fullmatch(name) else None


def distribution_called(name: str) -> Any:
    """One of SciPy's families of distributions, or None."""
    import scipy.stats

    family = getattr(scipy.stats, name, None)
    is_family = isinstance(family, scipy.stats.rv_continuous | scipy.stats.rv_discrete)
    return family if is_family or name in DISTRIBUTIONS else None
