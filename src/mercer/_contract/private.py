"""Every private name of scikit-learn's that Mercer uses, so that a new release of it is checked in one place.

Each is imported on first use, since an SVM should not wait for ``sklearn.model_selection``.
"""

import importlib
from typing import Any

_HOMES = {
    "sklearn.base": ("_fit_context",),
    "sklearn.metrics._scorer": ("_MultimetricScorer", "_PassthroughScorer", "_Scorer"),
    "sklearn.model_selection._search": ("BaseSearchCV",),
    "sklearn.model_selection._validation": (
        "_fit_and_score",
        "_insert_error_scores",
        "_score",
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
    "sklearn.utils._sparse": ("_align_api_if_sparse",),
    "sklearn.utils.validation": ("_check_method_params", "_check_sample_weight", "_num_samples"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(name)
