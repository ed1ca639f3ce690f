"""scikit-learn's private names, and what differs between the supported releases of it and of pandas.

A new release of either is checked against this one file. Each name is imported on first use, since an SVM should
not wait for pandas, nor a table for scikit-learn.
"""

import functools
import importlib
import inspect
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_HOMES = {
    "sklearn.feature_selection._base": ("_get_feature_importances",),
    "sklearn.model_selection._search": ("BaseSearchCV",),
    "sklearn.model_selection._validation": (
        "_fit_and_predict",
        "_fit_and_score",
        "_insert_error_scores",
        "_score",
        "_translate_train_sizes",
        "_warn_or_raise_about_fit_failures",
    ),
    "sklearn.utils": ("_safe_indexing",),
    "sklearn.utils._param_validation": (
        "Hidden",
        "Interval",
        "StrOptions",
        "validate_parameter_constraints",
        "validate_params",
    ),
    "sklearn.utils.validation": ("_check_method_params", "_num_samples"),
}
# What scikit-learn keeps on an estimator for its own use.
SCRATCH_ATTRIBUTES = ("_checked_cv_orig", "_skl_callbacks")
OUTPUT_SETTINGS = "_sklearn_output_config"
# Parameters that its older releases lack, and the value at which the newer ones behave like them.
_NEWER_PARAMETERS = {"MaxAbsScaler": {"clip": False}}
_400_YEARS = np.timedelta64(146_097, "D")


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(name)


def constraints_of(kind: Any) -> dict[str, Any]:
    """The values that a class of scikit-learn's takes for each parameter, but for an old spelling in 1.6."""
    return {name: allowed for name, allowed in kind._parameter_constraints.items() if name != "store_cv_values"}


def checked_like(theirs: Any, more: dict[str, Any]) -> Callable[..., Any]:
    """A decorator that checks a function's arguments as one of scikit-learn's does, and some ``more``."""
    from sklearn.utils._param_validation import validate_params

    return validate_params(theirs._skl_parameter_constraints | more, prefer_skip_nested_validation=False)


def parameters_for_this_release(kind: type, parameters: dict[str, Any]) -> dict[str, Any]:
    """A saved object's parameters, less those that the installed class lacks and does not need."""
    parameters = dict(parameters)
    for name, neutral in _NEWER_PARAMETERS.get(kind.__name__, {}).items():
        if name not in inspect.signature(kind).parameters and parameters.pop(name, neutral) != neutral:
            raise ValueError(f"The model's {kind.__name__} uses {name}, which needs a newer scikit-learn.")
    if kind.__name__ == "ColumnTransformer":  # Up to 1.8 this chose only how a remainder's columns are shown.
        parameters.pop("force_int_remainder_cols", None)
    return parameters


def settle_loaded_step(step: Any) -> None:
    """Give one of scikit-learn's steps what this release expects of it, or raise a ``ValueError`` if it is unsound."""
    import sklearn

    kind, held = type(step).__name__, getattr(step, "__dict__", {})
    if kind == "SimpleImputer" and "statistics_" in held and not sklearn.__version__.startswith(("1.6.", "1.7.")):
        held.setdefault("_fill_dtype", step.statistics_.dtype)
    if kind == "OneHotEncoder" and "categories_" in held:
        # It builds a sparse matrix from these, and SciPy trusts the indices.
        dropped, maps = step._drop_idx_after_grouping, held.get("_default_to_infrequent_mappings")
        for column, (values, width) in enumerate(zip(step.categories_, step._n_features_outs, strict=True)):
            codes = maps[column] if step._infrequent_enabled and maps else None
            codes = np.arange(len(values)) if codes is None else codes
            drop = None if dropped is None else dropped[column]
            if codes.min() < 0 or codes.max() + (drop is None) != width or not 0 <= (drop or 0) <= codes.max():
                raise ValueError("the columns of a OneHotEncoder do not fit its categories")


def checked_weights(sample_weight: Any, X: Any) -> np.ndarray:
    """A float64 weight for each row of X, none negative and not all zero. None gives ones."""
    from sklearn.utils.validation import _check_sample_weight

    weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():  # which it lets pass before 1.9
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def _align_api_if_sparse(matrix: Any) -> Any:
    """A CSR matrix in the class that scikit-learn's estimators return. Only since 1.9 can users choose it."""
    import scipy.sparse as sp
    from sklearn import get_config

    return sp.csr_array(matrix) if get_config().get("sparse_interface") == "sparray" else sp.csr_matrix(matrix)


def with_warning_filters(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function for ``sklearn.utils.parallel.delayed``, which takes the filters to its workers only since 1.7."""
    import sklearn

    is_old = sklearn.__version__.startswith("1.6.")
    return functools.partial(_filtered, list(warnings.filters), function) if is_old else function


def _filtered(filters: list[Any], function: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filters[:] = filters  # type: ignore[index]
        return function(*arguments)


class MetricParts(NamedTuple):
    """What ``make_scorer`` was given."""

    metric: Callable[..., Any]
    sign: int
    response_method: Any
    keywords: dict[str, Any]


@functools.cache
def _scorers() -> Any:
    return importlib.import_module("sklearn.metrics._scorer")


def metric_parts(scorer: Any) -> MetricParts | None:
    """None for a scorer that ``make_scorer`` did not make."""
    if type(scorer) is not _scorers()._Scorer:
        return None
    return MetricParts(scorer._score_func, scorer._sign, scorer._response_method, scorer._kwargs)


def own_score_estimator(scorer: Any) -> Any:
    """The estimator of a scorer that only calls its ``score`` method, or None."""
    return scorer._estimator if isinstance(scorer, _scorers()._PassthroughScorer) else None


def several_scorers(scorer: Any) -> dict[str, Any] | None:
    """The scorers, by name, of one that gives several scores, or None."""
    return scorer._scorers if isinstance(scorer, _scorers()._MultimetricScorer) else None


class SearchInternals:
    """The private steps of ``BaseSearchCV.fit``, for a subclass that has a ``fit`` of its own."""

    def _has_callbacks(self: Any) -> bool:
        return bool(getattr(self, "_skl_callbacks", None))

    def _scorer_and_metric(self: Any) -> tuple[Any, str]:
        return self._get_scorers()

    def _routed(self: Any, X: Any, params: dict[str, Any]) -> Any:
        from sklearn.utils.validation import _check_method_params

        return self._get_routed_params_for_fit(_check_method_params(X, params=params))

    def _results(self: Any, candidates: Any, records: list[dict[str, Any]]) -> dict[str, Any]:
        results = self._format_results(candidates, self.n_splits_, records)
        if callable(self.scoring) and self.multimetric_:
            self._check_refit_for_multimetric(records[0]["test_scores"])
        return results

    def _best_index(self: Any, metric: str) -> int:
        return self._select_best_index(self.refit, metric, self.cv_results_)


def text_dtype() -> Any:
    """pandas' type for text that Arrow holds, with NaN for gaps."""
    import pandas as pd

    if pd.__version__.startswith("2.2."):
        return pd.StringDtype("pyarrow_numpy")
    return pd.StringDtype("pyarrow", na_value=np.nan)


def parsed_dates(texts: Any, spelling: str | None) -> np.ndarray:
    """Times in UTC to the microsecond, and NaT for a text that is not in this format of ``pandas.to_datetime``."""
    import pandas as pd

    def parse(texts: Any) -> np.ndarray:
        dates = pd.to_datetime(texts, format=spelling, errors="coerce", utc=True)
        return dates.dt.tz_localize(None).to_numpy("M8[us]", copy=True)

    texts = pd.Series(texts)
    dates = parse(texts)
    if pd.__version__.startswith("2.") and (left := np.isnat(dates) & texts.notna().to_numpy()).any():
        # pandas 2 reads only the years 1677 to 2262. The calendar repeats, so others are read as one of those.
        parts = texts[left].astype(object).str.extract(r"^(.*?)([0-9]{4})(.*)$").fillna({1: "1700"})
        cycles, years = np.divmod(parts[1].to_numpy(np.int64) - 1700, 400)
        moved = (parts[0] + (years + 1700).astype(str).astype(object) + parts[2]).where(cycles != 0)
        dates[left] = parse(moved) + cycles * _400_YEARS
    return dates
