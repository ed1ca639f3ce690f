"""The optimal decision rule for known densities, and how often it errs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mercer.bayes.decisions import NO_CLASS, Classes, check_costs, check_priors, log_posteriors
from mercer.bayes.densities import Independent, as_density
from mercer.bayes.quadrature import confusion_in_plane, confusion_on_line, line_regions
from mercer.linalg.gaussian import as_points

_LOST_MASS = 1e-4
_BATCH_VALUES = 1 << 20


class Estimate(float):
    """A float that also has a ``standard_error``: that of Monte Carlo, or 0 after quadrature."""

    standard_error: float

    def __new__(cls, value: float, standard_error: float = 0.0) -> Self:
        estimate = super().__new__(cls, value)
        estimate.standard_error = float(standard_error)
        return estimate


class Region(NamedTuple):
    """An interval of the line, and the class that is chosen on it."""

    lower: float
    upper: float
    decision: int


class BayesRule:
    """Choose the class j of least expected cost Σᵢ πᵢpᵢ(x)·costs[i, j]: without costs, the greatest πⱼpⱼ(x).

    Classes are numbered from 0 in the order of ``densities``, and a tie goes to the first.

    Parameters
    ----------
    densities : sequence
        The distribution pᵢ of each class: one from ``scipy.stats`` (univariate, `multivariate_normal`,
        `multivariate_t` or `gaussian_kde`), a list of univariate ones or one with vector parameters for
        independent coordinates, a `UniformPolygon` or `UniformBall`, or any object with ``pdf`` and ``rvs``.
    priors : array-like of shape (n_classes,), optional
        The probabilities πᵢ; equal by default.
    costs : array-like of shape (n_classes, n_classes), optional
        ``costs[i, j]`` is the cost of deciding j when the class is i.

    Attributes
    ----------
    dim : int
        The number of coordinates.
    """

    def __init__(
        self, densities: Sequence[Any], priors: ArrayLike | None = None, costs: ArrayLike | None = None
    ) -> None:
        self.densities = list(densities)
        n_classes = len(self.densities)
        if n_classes < 2:
            raise ValueError(f"A decision needs at least two densities, not {n_classes}.")
        wrapped = [as_density(density) for density in self.densities]
        if len({density.dim for density in wrapped}) > 1:
            raise ValueError(f"The densities differ in dimension: {[density.dim for density in wrapped]}.")
        if len({_discrete_axes(density) for density in wrapped}) > 1:
            raise ValueError("A coordinate must be discrete in every class or in none.")
        self.dim = wrapped[0].dim
        self.priors = check_priors(np.full(n_classes, 1 / n_classes) if priors is None else priors, n_classes)
        self.costs = check_costs(costs, n_classes)
        self._wrapped = wrapped

    @property
    def _classes(self) -> Classes:
        return Classes(self._wrapped, self.priors, self.costs)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The decision at points of shape (..., dim), or -1 where every density is zero.

        In one dimension the last axis may be left out.
        """
        points, shape = as_points(np.asarray_chkfinite(X, np.float64), self.dim)
        return self._classes.decide(points).reshape(shape)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The posteriors πⱼpⱼ(x) / Σᵢπᵢpᵢ(x) along a last axis; NaN where every density is zero."""
        points, shape = as_points(np.asarray_chkfinite(X, np.float64), self.dim)
        return np.exp(log_posteriors(self._classes.log_joint(points))).reshape(*shape, len(self.priors))

    def regions(self) -> list[Region]:
        """In one dimension, the intervals on which each class is chosen, from left to right."""
        if self.dim != 1:
            raise ValueError(f"Intervals and thresholds exist in one dimension, not in {self.dim}.")
        edges, decisions = line_regions(self._classes)
        regions = map(Region, edges.tolist(), edges[1:].tolist(), decisions.tolist())
        return [region for region in regions if region.decision != NO_CLASS]

    def thresholds(self) -> np.ndarray:
        """In one dimension, the points where one class gives way to another; across a gap, its middle."""
        neighbours = pairwise(self.regions())
        return np.array([(a.upper + b.lower) / 2 for a, b in neighbours if a.decision != b.decision])

    def confusion(self, n_samples: int | None = None, random_state: Any = 0) -> np.ndarray:
        """The matrix of P(decision j | class i). The parameters are those of `error_probability`."""
        return self._confusion(n_samples, random_state)[0]

    def error_probability(self, n_samples: int | None = None, random_state: Any = 0) -> Estimate:
        """The probability that the decision is not the true class.

        Parameters
        ----------
        n_samples : int, optional
            Use Monte Carlo, with this many points from each class. By default one and two dimensions use
            quadrature, and more use 500,000 points.
        random_state : int, Generator or None, default=0
            Seeds Monte Carlo.

        Returns
        -------
        Estimate
            A float with a ``standard_error``.
        """
        return self._expected(1 - np.eye(len(self.priors)), n_samples, random_state)

    def risk(self, n_samples: int | None = None, random_state: Any = 0) -> Estimate:
        """The expected cost. The parameters are those of `error_probability`."""
        if self.costs is None:
            return self.error_probability(n_samples, random_state)
        return self._expected(self.costs, n_samples, random_state)

    def _expected(self, costs: np.ndarray, n_samples: int | None, random_state: Any) -> Estimate:
        confusion, n_drawn = self._confusion(n_samples, random_state)
        means = (confusion * costs).sum(axis=1)
        variances = (confusion * (costs - means[:, None]) ** 2).sum(axis=1)
        return Estimate(self.priors @ means, np.sqrt(self.priors**2 @ variances / n_drawn))

    def _confusion(self, n_samples: int | None, random_state: Any) -> tuple[np.ndarray, float]:
        if n_samples is not None or self.dim > 2:
            n_samples = 500_000 if n_samples is None else int(n_samples)
            return self._simulate(n_samples, np.random.default_rng(random_state)), n_samples
        confusion = (confusion_on_line if self.dim == 1 else confusion_in_plane)(self._classes)
        masses = confusion.sum(axis=1)
        if len(wrong := np.flatnonzero(~(abs(masses - 1) < _LOST_MASS) & (self.priors > 0))):
            raise ValueError(
                f"Density {wrong[0]} integrates to {masses[wrong[0]]:.6g}, not 1. Normalise it or, if it is too rough "
                "for quadrature, pass n_samples to use Monte Carlo."
            )
        return confusion, np.inf

    def _simulate(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        if n_samples < 2:
            raise ValueError(f"n_samples must be at least 2, not {n_samples}.")
        n_classes = len(self.priors)
        counts, batch = np.zeros((n_classes, n_classes)), max(2, _BATCH_VALUES // (self.dim + n_classes))
        for density, row in zip(self._wrapped, counts, strict=True):
            for start in range(0, n_samples, batch):
                decisions = self._classes.decide(density.sample(min(batch, n_samples - start), rng))
                row += np.bincount(decisions[decisions != NO_CLASS], minlength=n_classes)
        return counts / n_samples


def _discrete_axes(density: Any) -> tuple[int, ...]:
    parts = density.parts if isinstance(density, Independent) else []
    return tuple(np.flatnonzero([part.is_discrete for part in parts for _ in range(part.size)]))
