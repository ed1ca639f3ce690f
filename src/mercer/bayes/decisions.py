"""From densities, priors and costs to posteriors and decisions."""

from typing import Any

import numpy as np

NO_CLASS = -1


def check_priors(priors: Any, n_classes: int) -> np.ndarray:
    checked = np.asarray(priors, np.float64)
    if checked.shape != (n_classes,):
        raise ValueError(f"priors must hold one number for each of {n_classes} classes, not {priors}.")
    if not ((checked >= 0).all() and abs(checked.sum() - 1) < 1e-5):
        raise ValueError(f"priors must be non-negative and sum to 1, but are {priors}.")
    return checked / checked.sum()


def check_costs(costs: Any, n_classes: int) -> np.ndarray | None:
    if costs is None:
        return None
    checked = np.asarray(costs, np.float64)
    if checked.shape != (n_classes, n_classes) or not np.isfinite(checked).all():
        raise ValueError(
            f"costs must be a finite {n_classes} x {n_classes} matrix, with a row for each true class and a "
            "column for each decision."
        )
    return checked


def with_priors(log_densities: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """log πₖpₖ(x), with a column for each class."""
    with np.errstate(divide="ignore"):
        return np.minimum(log_densities, np.finfo(np.float64).max) + np.log(priors)


def log_posteriors(log_joint: np.ndarray) -> np.ndarray:
    """NaN in a row that no class can produce."""
    with np.errstate(invalid="ignore"):
        shifted = log_joint - log_joint.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def decide(log_joint: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    """The first decision of least expected cost, or `NO_CLASS` where every density is zero."""
    merits = log_joint if costs is None else np.exp(log_posteriors(log_joint)) @ -costs
    return np.where(log_joint.max(axis=1) > -np.inf, merits.argmax(axis=1), NO_CLASS)
