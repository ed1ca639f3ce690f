"""Mercer's models as scikit-learn's own objects.

scikit-learn has no public way to build a fitted model, so this file sets the private attributes that its models
predict with.
"""

import copy
import functools
import inspect
import warnings
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import cluster, decomposition, discriminant_analysis, feature_selection, kernel_ridge, linear_model, svm
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.metrics import pairwise_kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KernelCenterer, LabelBinarizer, OneHotEncoder, StandardScaler

from mercer import kernels
from mercer._contract.arrays import dense
from mercer._contract.attributes import check_attributes
from mercer._contract.private import OUTPUT_SETTINGS
from mercer.bayes import GaussianBayes
from mercer.cluster import KMeans
from mercer.decomposition import PCA, KernelPCA
from mercer.export.errors import ExportError, called, is_from, require_fitted
from mercer.feature_selection import RFE, RFECV
from mercer.kernel_ridge.base import KernelModel
from mercer.linear_model import RidgeCV
from mercer.linear_model.base import LinearModel
from mercer.model_selection import GridSearchCV, RandomizedSearchCV
from mercer.preprocessing import Scaler, TableEncoder
from mercer.svm.base import BaseSVM
from mercer.tuning import Average, TunedModel

_LIBSVM_KERNELS = {kernels.Linear: "linear", kernels.Polynomial: "poly", kernels.RBF: "rbf", kernels.Sigmoid: "sigmoid"}
_PAIRWISE_KERNELS = _LIBSVM_KERNELS | {kernels.Laplacian: "laplacian", kernels.ChiSquared: "chi2"}


def to_sklearn(model: Any) -> Any:
    """A fitted model as plain scikit-learn objects with the same answers, which unpickle without Mercer.

    A search gives its best model. A pipeline, or any other of scikit-learn's wrappers, is copied with Mercer's parts
    replaced. Where an answer would differ or be lost, a warning says so.

    Raises
    ------
    ExportError
        If scikit-learn lacks a part of the model. The message names it.
    """
    require_fitted(model)
    return _plain(model)


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if isinstance(value, dict):
        twin = copy.copy(value)
        twin.update((key, _plain(item)) for key, item in value.items())
        return twin
    if is_from("mercer", value):
        check_attributes(value)
        twin = _convert(value)
        output = getattr(value, OUTPUT_SETTINGS, {}).get("transform", "default")
        return twin if output == "default" else twin.set_output(transform=output)
    if any(base.__module__.startswith("mercer.") for base in type(value).__mro__):
        raise _lacking(value)
    if not isinstance(value, BaseEstimator):
        return copy.deepcopy(value)
    twin = copy.copy(value)
    vars(twin).update(_plain(vars(value)))
    return twin


def _lacking(model: Any, detail: str = "") -> ExportError:
    return ExportError(f"scikit-learn has no model like {called(model)}{detail}. Try to_onnx.")


def _is_fitted(model: Any) -> bool:
    """Wrappers keep an unfitted model too, as a parameter."""
    return hasattr(model, "n_features_in_")


def _namesake(kind: Any, model: Any, attributes: str, **parameters: Any) -> Any:
    """One of scikit-learn's class, with the parameters that the two share, and these attributes if they are set."""
    shared = {name: getattr(model, name) for name in inspect.signature(kind).parameters if hasattr(model, name)}
    twin = kind(**_plain(shared | parameters))
    for name in ("n_features_in_", "feature_names_in_", *attributes.split()):
        if name in vars(model):
            setattr(twin, name, _plain(getattr(model, name)))
    return twin


def _kernel_parameters(model: Any, kernel: Any, names: dict[Any, str]) -> dict[str, Any]:
    """A kernel object as a name and its numbers. Anything else is left to the model's own parameters."""
    if not isinstance(kernel, kernels.Kernel):
        return {}
    if type(kernel) not in names or kernel.measure.widths:  # type: ignore[attr-defined]
        raise _lacking(model, f" with the kernel {kernel!r}")
    formula = kernel.formula()  # type: ignore[attr-defined]
    return {"kernel": names[type(kernel)], "gamma": formula.gain, "degree": formula.degree, "coef0": formula.constant}


@functools.singledispatch
def _convert(model: Any) -> Any:
    raise _lacking(model)


@_convert.register(GridSearchCV)
@_convert.register(RandomizedSearchCV)
def _search(model: Any) -> Any:
    return _plain(getattr(model, "best_estimator_", model.estimator))


@_convert.register
def _tuned(model: TunedModel) -> Any:
    if model.lean:
        raise _lacking(model, " with a threshold that was moved to find a rare class")
    twin = _plain(model.pipeline)
    if is_classifier(model):
        warnings.warn("scikit-learn's pipeline predicts alike, but lacks the tuned model's calibration.", stacklevel=2)
    return twin


@_convert.register
def _average(model: Average) -> Any:
    raise ExportError(
        f"scikit-learn has no model like {called(model)}, which is chosen when no model is named. "
        'Try to_onnx, or fit again with --model svm, which in Python is Recipe("svm").'
    )


@_convert.register
def _svm(model: BaseSVM) -> Any:
    parameters = _kernel_parameters(model, getattr(model, "kernel_", model.kernel), _LIBSVM_KERNELS)
    gamma = parameters.get("gamma", 0.0)
    if isinstance(model.kernel, str):  # A refit then finds "scale" anew, as ours would.
        parameters = {}
    attributes = "classes_ class_weight_ dual_coef_ intercept_ support_ support_vectors_ fit_status_ shape_fit_ n_iter_"
    twin = _namesake(
        getattr(svm, type(model).__name__), model, attributes, cache_size=model.cache_size or 200, **parameters
    )
    if is_classifier(model) and not model._calibrates():  # type: ignore[attr-defined]
        twin.probability = type(twin)().probability  # since 1.9 a refit warns of any other
    if not _is_fitted(model):
        return twin
    mixture, intercepts, _ = model._expansion()
    twin._sparse, twin._gamma = sp.issparse(model.support_vectors_), gamma
    twin._n_support = np.resize(model.n_support_, max(len(model.n_support_), 2)).astype(np.int32)
    twin._dual_coef_, twin._intercept_ = np.array(mixture.weights, np.float64, order="C"), intercepts
    twin._probA, twin._probB = (np.array(getattr(model, name, ()), np.float64) for name in ("probA_", "probB_"))
    twin._effective_probability = bool(len(twin._probA))
    twin.support_, twin.support_vectors_ = model.support_.astype(np.int32), twin.support_vectors_.astype(np.float64)
    if twin._sparse:  # LIBSVM reads the table's data alone, so its zeros must be stored too.
        table, twin._dual_coef_ = twin._dual_coef_, sp.csr_matrix(np.ones_like(twin._dual_coef_))
        twin._dual_coef_.data = table.ravel()
        vectors = twin.support_vectors_
        vectors.indices, vectors.indptr = vectors.indices.astype(np.int32), vectors.indptr.astype(np.int32)
    if isinstance(twin, svm.OneClassSVM):
        twin.offset_ = -intercepts
    if len(twin._probA):
        warnings.warn("scikit-learn predicts by the vote, where Mercer predicts the most probable class.", stacklevel=2)
    return twin


@_convert.register
def _linear(model: LinearModel) -> Any:
    """A model that scikit-learn lacks, such as a truncated SVD, still predicts as any linear one does."""
    if isinstance(model, RidgeCV):
        return _namesake(linear_model.RidgeCV, model, "coef_ intercept_ alpha_ best_score_ cv_results_")
    if not is_classifier(model):
        return _namesake(
            linear_model.Ridge if hasattr(model, "alpha") else linear_model.LinearRegression, model, "coef_ intercept_"
        )
    twin = _namesake(linear_model.RidgeClassifier, model, "coef_ intercept_")
    if _is_fitted(model):
        twin._label_binarizer = LabelBinarizer(neg_label=-1)
        twin._label_binarizer.fit(np.eye(len(model.classes_)) if model.multilabel_ else model.classes_)
        vars(twin)["classes_"] = model.classes_.copy()  # older releases make it a property
        twin.coef_ = np.atleast_2d(twin.coef_)
    return twin


@_convert.register
def _kernel_ridge(model: KernelModel) -> Any:
    if is_classifier(model):
        raise _lacking(model)
    is_named = isinstance(model.kernel, str) and model.kernel in ("cosine", "additive_chi2")
    is_function = callable(model.kernel) and not isinstance(model.kernel, kernels.Kernel)
    kernel = None if is_named or is_function else model.kernel_ if _is_fitted(model) else model.kernel
    parameters = _kernel_parameters(model, kernel, _PAIRWISE_KERNELS)
    parameters |= {"alpha": model.alpha_} if hasattr(model, "alpha_") else {}
    twin = _namesake(kernel_ridge.KernelRidge, model, "dual_coef_ X_fit_", **parameters)
    if not model.fit_intercept:
        return twin
    # scikit-learn's has no intercept, but its wrapper can add one.
    wrapper = TransformedTargetRegressor(clone(twin), transformer=StandardScaler(with_std=False))
    if _is_fitted(model):
        wrapper.regressor_, wrapper._training_dim = twin, model.dual_coef_.ndim
        wrapper.transformer_ = StandardScaler(with_std=False).fit(np.reshape(model.intercept_, (1, -1)))
    return wrapper


@_convert.register
def _pca(model: PCA) -> Any:
    spectrum = "explained_variance_ explained_variance_ratio_ singular_values_ noise_variance_ n_components_ n_samples_"
    twin = _namesake(decomposition.PCA, model, spectrum)
    if _is_fitted(model):
        twin.mean_, twin.components_ = model.mean_.flatten(), model._basis.astype(model.components_.dtype)
        if model.whiten:  # Ours scores zero where there is no variance.
            twin.components_[model.explained_variance_[: len(twin.components_)] == 0] = 0
    return twin


@_convert.register
def _kernel_pca(model: KernelPCA) -> Any:
    is_cosine = isinstance(model.kernel, str) and model.kernel == "cosine"
    kernel = None if is_cosine else model._kernel() if _is_fitted(model) else model.kernel
    parameters = _kernel_parameters(model, kernel, _PAIRWISE_KERNELS)
    attributes = "eigenvalues_ eigenvectors_ X_fit_ gamma_ dual_coef_ X_transformed_fit_"
    twin = _namesake(decomposition.KernelPCA, model, attributes, **parameters)
    if _is_fitted(model):
        twin.gamma_ = parameters.get("gamma", twin.gamma_)
        numbers = {"gamma": twin.gamma_, "degree": twin.degree, "coef0": twin.coef0}
        options = twin.kernel_params or {} if callable(twin.kernel) else numbers
        gram = pairwise_kernels(twin.X_fit_, metric=twin.kernel, filter_params=True, **options)
        twin._centerer = KernelCenterer().set_output(transform="default").fit(dense(gram))
    return twin


@_convert.register
def _k_means(model: KMeans) -> Any:
    twin = _namesake(cluster.KMeans, model, "cluster_centers_ labels_ inertia_ n_iter_")
    if _is_fitted(model):
        twin._n_threads, twin._n_features_out = 1, len(model.cluster_centers_)
    return twin


@_convert.register(RFE)
@_convert.register(RFECV)
def _selector(model: Any) -> Any:
    kind = getattr(feature_selection, type(model).__name__)
    return _namesake(kind, model, "estimator_ support_ ranking_ n_features_ cv_results_")


@_convert.register
def _bayes(model: GaussianBayes) -> Any:
    if model.costs is not None:
        raise _lacking(model, " with costs")
    if model.covariance == "shared":
        twin = _namesake(
            discriminant_analysis.LinearDiscriminantAnalysis, model, "classes_ priors_ means_", solver="lsqr"
        )
        if _is_fitted(model):
            middles = (model.means_ + model.means_.mean(axis=0)) / 2
            rule = np.c_[model.coef_, np.log(model.priors_) - (model.coef_ * middles).sum(axis=1)]
            rule = rule[1:] - rule[:1] if len(rule) == 2 else rule
            twin.coef_, twin.intercept_ = rule[:, :-1], rule[:, -1]
        return twin
    twin = _namesake(discriminant_analysis.QuadraticDiscriminantAnalysis, model, "classes_ priors_ means_")
    if _is_fitted(model):
        used = model.scale_ > 0
        spectra = [np.linalg.eigh(covariance.toarray()) for covariance in model.covariances_]
        twin.scalings_ = [values for values, _ in spectra]
        twin.rotations_ = [np.eye(len(used))[:, used] / model.scale_[used] @ axes for _, axes in spectra]
    return twin


@_convert.register
def _scaler(model: Scaler) -> Any:
    steps = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    if not _is_fitted(model):
        return steps
    rows = np.array([model.means_] * 2)
    rows[1, model.incomplete_] = np.nan
    names, markers = getattr(model, "feature_names_in_", None), (0, len(model.incomplete_))
    steps.fit(rows if names is None else pd.DataFrame(rows, columns=names))
    steps[1].mean_, steps[1].scale_ = np.pad(model.offset_, markers), np.pad(model.spread_, markers, constant_values=1)
    steps[1].var_, steps[1].with_mean = steps[1].scale_ ** 2, bool(model.offset_.any())  # or sparse rows are refused
    return steps


@_convert.register
def _table_encoder(model: TableEncoder) -> Any:
    if not hasattr(model, "kinds_"):
        raise _lacking(model, " before its fit")
    if hard := [*model.cycles_, *model.words_, *model.units_, *model.latest_]:
        raise _lacking(model, f" for dates, free text or amounts with units, as in the column {hard[0]!r}")
    parts = [("numbers", _plain(model.numbers_), model._columns("number"))] if model.numbers_ else []
    row = dict.fromkeys(model.kinds_, 0.0)
    for number, (name, values) in enumerate(model.categories_.items()):
        steps = [FunctionTransformer(np.asarray, kw_args={"dtype": kind}) for kind in (object, str)]
        steps.insert(1, SimpleImputer(missing_values=pd.NA, strategy="constant", fill_value=""))
        one_hot = OneHotEncoder(categories=[values], handle_unknown="ignore", sparse_output=False)
        parts.append((f"category{number}", make_pipeline(*steps, one_hot), [name]))
    twin = ColumnTransformer(parts).fit(pd.DataFrame([row]))
    if model.numbers_:
        twin.transformers_[0] = ("numbers", _scaler(_named(model.numbers_, parts[0][2])), parts[0][2])
    return twin


def _named(scaler: Scaler, names: list[str]) -> Scaler:
    scaler = copy.copy(scaler)
    scaler.feature_names_in_ = np.array(names, object)
    return scaler
