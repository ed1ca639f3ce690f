"""From densities, priors and costs to posteriors and decisions."""

from typing import Any, NamedTuple

import numpy as np

from mercer.bayes.densities import Density

NO_CLASS = -1


class Classes(NamedTuple):
    """A decision problem: each class's density and prior, and the costs of mistakes."""

    densities: list[Density]
    priors: np.ndarray
    costs: np.ndarray | None

    def log_densities(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            logs = np.array([density.logpdf(points) for density in self.densities]).T
        logs[np.isnan(logs)] = -np.inf  # what some of SciPy's formulas give far out in a tail
        return logs

    def log_joint(self, points: np.ndarray) -> np.ndarray:
        return with_priors(self.log_densities(points), self.priors)

    def decide(self, points: np.ndarray) -> np.ndarray:
        return decide(self.log_joint(points), self.costs)

    def state(self, points: np.ndarray) -> np.ndarray:
        """A number that changes with the decision and with how many classes have any density."""
        logs = self.log_densities(points)
        decisions = decide(with_priors(logs, self.priors), self.costs)
        return decisions + (len(self.priors) + 1) * (logs > -np.inf).sum(axis=1)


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
    choices = _first_best(merits)
    choices[~(log_joint.max(axis=1) > -np.inf)] = NO_CLASS
    return choices


def _first_best(merits: np.ndarray) -> np.ndarray:
    """``merits.argmax(axis=1)``, which NumPy is slow to find for many short columns."""
    if not (merits.flags.f_contiguous and merits.shape[1] < 64 and len(merits) > 100 * merits.shape[1]):
        return merits.argmax(axis=1)
    best = merits.max(axis=1)
    ahead, choices = np.ones(len(merits), bool), np.zeros(len(merits), np.uint8)
    for column in merits.T[:-1]:
        ahead &= column < best
        choices += ahead.view(np.uint8)
    return choices.astype(np.intp)
