"""Whether a loaded estimator's arrays agree with each other. Compiled code reads them with no bounds checks."""

import math
from typing import Any

import numpy as np

# The axes of the attributes that each package's estimators answer with. A letter is one length throughout a model:
# d counts features, k classes, s support vectors, p pairs of classes, c components or centres, t targets, n rows.
# Arrays that a sound model may hold stale, from an earlier fit, are left out; NumPy checks those as it reads them.
_AXES = {
    "bayes": {"classes_": "k", "priors_": "k", "means_": "kd", "scale_": "d", "coef_": "kd"},
    "cluster": {"cluster_centers_": "cd", "classes_": "k", "class_counts_": "ck", "cluster_labels_": "c"},
    "decomposition": {
        **{"components_": "cd", "mean_": "d", "singular_values_": "c"},
        **{"classes_": "k", "class_count_": "k", "means_": "kd", "null_coef_": "d", "eigenvalues_": "c"},
        **{"X_fit_": "nd", "gram_means_": "n", "eigenvectors_": "nc"},
    },
    "filters": {"classes_": "k", "estimators_": "k"},
    "linear_model": {"coef_": "td", "intercept_": "t", "classes_": "k"},
    "preprocessing": dict.fromkeys(("means_", "offset_", "spread_", "mean_", "center_", "min_", "scale_"), "d"),
    "svm": {
        **{"support_": "s", "n_support_": "k", "classes_": "k", "dual_coef_": "rs", "intercept_": "p"},
        **{"support_vectors_": "sd", "normals_": "pd", "probA_": "q", "probB_": "q"},
    },
}


def check_shapes(model: Any, name: str) -> None:
    """Raise a ``ValueError`` that names the attribute at fault. ``name`` is the class's, as in the file."""
    package = name.split(".")[1]
    lengths = {"d": model.n_features_in_} if hasattr(model, "n_features_in_") else {}
    for attribute, axes in _AXES.get(package, {}).items():
        value = getattr(model, "__dict__", {}).get(attribute)
        shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
        if not shape or (attribute == "support_vectors_" and model.kernel_ is None):
            continue
        if attribute == "singular_values_" and name.endswith(".PCA"):  # users trim its components by hand
            continue
        if package == "decomposition" and axes.endswith("d"):  # A sample may keep the shape of an image.
            shape = (*shape[: len(axes) - 1], math.prod(shape[len(axes) - 1 :]))
        elif package == "linear_model" and len(shape) < len(axes):  # One target has no axis.
            shape = (1, *shape)
        if len(shape) != len(axes) or any(lengths.setdefault(a, n) != n for a, n in zip(axes, shape, strict=True)):
            raise ValueError(f"the shape of {attribute} does not fit the rest of its {type(model).__name__}")
    if "k" in lengths and not _suits_classes(model, package, lengths):
        raise ValueError(f"the arrays of its {type(model).__name__} do not fit its classes")


def _suits_classes(model: Any, package: str, lengths: dict[str, int]) -> bool:
    k = lengths["k"]
    if package == "svm":
        n_pairs = max(k * (k - 1) // 2, 1)
        shares_out = np.min(model.n_support_) >= 0 and np.sum(model.n_support_) == lengths["s"]
        return (
            shares_out
            and (lengths["r"], lengths["p"]) == (max(k - 1, 1), n_pairs)
            and lengths.get("q", 0) in (0, n_pairs)
        )
    if package == "linear_model":
        return lengths["t"] == (k if k > 2 or model.multilabel_ else 1)
    if package == "bayes":
        size = np.count_nonzero(model.scale_)
        fit = all(part.axes.shape == (size, len(part.variances)) for part in model.covariances_)
        return fit and len(model.covariances_) in (1, k)
    if package == "filters":
        return {one.filter_.size for one in model.estimators_} == {lengths["d"]}
    return True
