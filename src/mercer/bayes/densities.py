"""One face for the kinds of distribution that SciPy has."""

import functools
import warnings
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import ndtr

from mercer._machine.threads import lazy
from mercer.linalg import Gaussian

# Knots are the quantiles at these standard normal deviates, mirrored. The far ones serve thresholds alone.
_DEVIATES = np.linspace(-7, 0, 36)
_FAR_DEVIATES = np.r_[np.linspace(-21, -7.75, 54), np.linspace(-7.5, 0, 751)]
_PILOT_SAMPLES = 20_000


class Density(ABC):
    """A distribution over points of shape (n, dim).

    *Knots* cut an axis into intervals, which cover nearly all the mass and on which the density is smooth.
    """

    dim: int

    @abstractmethod
    def logpdf(self, points: np.ndarray) -> np.ndarray:
        """The log density at each point."""

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Random points."""

    @abstractmethod
    def first_knots(self) -> np.ndarray:
        """Increasing knots for the first coordinate."""

    @abstractmethod
    def second_knots(self, x: np.ndarray) -> np.ndarray:
        """In two dimensions, a row of knots for the second coordinate at each value of the first."""

    def corners(self) -> np.ndarray:
        """The values of the first coordinate at which its marginal density is known to have a kink."""
        return np.empty(0)


class Univariate:
    """A frozen SciPy distribution or a SciPy random variable. Whole numbers are spread over unit steps."""

    def __init__(self, distribution: Any) -> None:
        self.source, self.is_frozen = distribution, hasattr(distribution, "ppf")
        names = ("ppf", "isf", "sf") if self.is_frozen else ("icdf", "iccdf", "ccdf")
        self.ppf, self.isf, self.sf = (getattr(distribution, name) for name in names)
        median = self.ppf(0.5)
        if not np.isfinite(median).all():
            raise ValueError("A distribution has invalid parameters: its median is not a number.")
        self.size = np.size(median)
        self.is_discrete = hasattr(distribution, "pmf") and bool(np.all(distribution.pmf(median) > 0))

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return self.source.logpmf(np.round(x)) if self.is_discrete else self.source.logpdf(x)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        if self.is_frozen:
            return self.source.rvs(size=(n, self.size), random_state=rng)
        return self.source.sample(n, rng=rng).reshape(n, self.size)

    def knots(self, deviates: np.ndarray, column: int) -> np.ndarray:
        tails = ndtr(deviates)[:, None]
        with warnings.catch_warnings(action="ignore"):  # far quantiles that SciPy cannot find are dropped
            ends = np.reshape(self.source.support(), (2, -1)) * np.ones(self.size)
            knots = np.r_[self.ppf(tails), self.isf(tails), ends][:, column]
        knots = knots[np.isfinite(knots)]
        return np.unique(np.r_[knots - 0.5, knots + 0.5] if self.is_discrete else knots)

    def masses(self, edges: np.ndarray) -> np.ndarray:
        """The probability between neighbouring edges, accurate in both tails."""
        edges = np.floor(edges) if self.is_discrete else edges  # some interpolate between whole numbers
        below, above = np.clip([self.source.cdf(edges), self.sf(edges)], 0, 1)  # von Mises keeps winding
        return np.where(below[1:] < 0.5, np.diff(below), -np.diff(above))


class Independent(Density):
    """Independent coordinates. A part whose parameters are vectors covers several."""

    def __init__(self, distributions: Any) -> None:
        self.parts = [Univariate(distribution) for distribution in distributions]
        self.ends = np.cumsum([part.size for part in self.parts])
        self.dim = int(self.ends[-1])

    def logpdf(self, points: np.ndarray) -> np.ndarray:
        columns = np.split(points, self.ends[:-1], axis=1)
        return np.sum([part.logpdf(x).sum(axis=1) for part, x in zip(self.parts, columns, strict=True)], axis=0)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return np.hstack([part.sample(n, rng) for part in self.parts])

    def first_knots(self) -> np.ndarray:
        return self.parts[0].knots(_FAR_DEVIATES if self.dim == 1 else _DEVIATES, 0)

    def second_knots(self, x: np.ndarray) -> np.ndarray:
        return np.tile(self._last_knots, (len(x), 1))

    def corners(self) -> np.ndarray:
        return self.first_knots() if self.parts[0].is_discrete else np.empty(0)

    @lazy
    def _last_knots(self) -> np.ndarray:
        return self.parts[-1].knots(_DEVIATES, -1)


class Elliptical(Density):
    """A multivariate normal or Student's t, whose conditional quantiles are known."""

    def __init__(self, source: Any, centre: np.ndarray, shape: np.ndarray, freedom: float) -> None:
        self.source, self.centre, self.freedom, self.dim = source, centre, freedom, len(centre)
        try:
            self.root = np.linalg.cholesky(shape)
        except np.linalg.LinAlgError:
            raise ValueError("A covariance is singular, so that distribution has no density.") from None

    def logpdf(self, points: np.ndarray) -> np.ndarray:
        return np.reshape(self.source.logpdf(points), -1)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        points = rng.standard_normal((n, self.dim)) @ self.root.T
        if np.isfinite(self.freedom):
            points *= np.sqrt(self.freedom / rng.chisquare(self.freedom, (n, 1)))
        return self.centre + points

    def first_knots(self) -> np.ndarray:
        return self.centre[0] + self.root[0, 0] * _student_knots(self.freedom)

    def second_knots(self, x: np.ndarray) -> np.ndarray:
        z = (x[:, None] - self.centre[0]) / self.root[0, 0]
        widening = np.sqrt(1 + (z**2 - 1) / (self.freedom + 1))
        spread = self.root[1, 1] * widening * _student_knots(self.freedom + 1)
        return self.centre[1] + self.root[1, 0] * z + spread


class Sampled(Density):
    """A kernel density estimate, or any object with ``rvs`` and a density. Samples place its knots."""

    def __init__(self, source: Any) -> None:
        self.source, self.is_estimate = source, isinstance(source, stats.gaussian_kde)
        self.dim = self.sample(2, np.random.default_rng(0)).shape[1]

    def logpdf(self, points: np.ndarray) -> np.ndarray:
        arranged = points.T if self.is_estimate else points[:, 0] if self.dim == 1 else points
        source = self.source
        return np.reshape(source.logpdf(arranged) if hasattr(source, "logpdf") else np.log(source.pdf(arranged)), -1)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        if self.is_estimate:
            return self.source.resample(n, rng).T
        return np.reshape(self.source.rvs(size=n, random_state=rng), (n, -1))

    def first_knots(self) -> np.ndarray:
        return self._knots[:, 0]

    def second_knots(self, x: np.ndarray) -> np.ndarray:
        return np.tile(self._knots[:, 1], (len(x), 1))

    @lazy
    def _knots(self) -> np.ndarray:
        pilot = self.sample(_PILOT_SAMPLES, np.random.default_rng(0))
        inner = np.quantile(pilot, ndtr(np.linspace(-4, 4, 81)), axis=0)
        beyond = np.outer(np.geomspace(1e-3, 1e3, 40), inner[-1] - inner[0])
        even = np.linspace(inner[0], inner[-1], 64)  # quantiles leave the valleys between modes bare
        return np.sort(np.r_[inner[0] - beyond, inner, even, inner[-1] + beyond], axis=0)


def as_density(distribution: Any) -> Density:
    """Wrap whatever a user gave for one class."""
    if isinstance(distribution, Density):
        return distribution
    if _is_univariate(distribution):
        return Independent([distribution])
    if isinstance(distribution, list | tuple) and distribution and all(map(_is_univariate, distribution)):
        return Independent(distribution)
    if isinstance(distribution, Gaussian):
        return Elliptical(distribution, distribution.mean, distribution.covariance, np.inf)
    if isinstance(distribution, type(stats.multivariate_normal())):
        return Elliptical(distribution, distribution.mean, distribution.cov, np.inf)
    if isinstance(distribution, type(stats.multivariate_t())):
        return Elliptical(distribution, distribution.loc, distribution.shape, distribution.df)
    has_density = hasattr(distribution, "logpdf") or hasattr(distribution, "pdf")
    if has_density and (hasattr(distribution, "rvs") or isinstance(distribution, stats.gaussian_kde)):
        return Sampled(distribution)
    raise TypeError(
        f"{distribution!r} is no distribution. Give one from scipy.stats, a list of them for independent "
        "coordinates, or an object with the methods pdf and rvs."
    )


def _is_univariate(distribution: Any) -> bool:
    return hasattr(distribution, "support") and (hasattr(distribution, "ppf") or hasattr(distribution, "icdf"))


@functools.cache
def _student_knots(freedom: float) -> np.ndarray:
    lower = stats.t.ppf(ndtr(_DEVIATES[:-1]), freedom)
    return np.r_[lower, 0, -lower[::-1]]
