"""The multivariate Gaussian: its density, its image under an affine map, and its contours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.stats

from mercer.linalg.eigen import with_fixed_signs
from mercer.linalg.interruption import factored, matmul
from mercer.linalg.lapack import solve_triangular


@dataclass(eq=False)
class Gaussian:
    """The distribution with density exp(−½(x − μ)ᵀΣ⁻¹(x − μ)) / √((2π)ᵈ det Σ).

    Parameters
    ----------
    mean : array-like of shape (d,)
    covariance : array-like of shape (d, d)
        Symmetric and positive semidefinite. A singular one has axes and contours, but no density.
    """

    mean: Any
    covariance: Any

    def __post_init__(self) -> None:
        mean = self.mean = np.atleast_1d(np.asarray_chkfinite(self.mean, np.float64))
        covariance = self.covariance = np.atleast_2d(np.asarray_chkfinite(self.covariance, np.float64))
        if mean.ndim != 1 or covariance.shape != 2 * mean.shape:
            raise ValueError(f"A mean of shape {mean.shape} does not go with a {covariance.shape} covariance.")
        slack = 1e-7 * np.abs(covariance).max()
        if np.abs(covariance - covariance.T).max() > slack or factored(np.linalg.eigvalsh, covariance)[0] < -slack:
            raise ValueError("A covariance must be symmetric and positive semidefinite.")

    def logpdf(self, x: Any) -> np.ndarray:
        """The log density at points of shape (..., d). In one dimension the last axis may be left out."""
        points, shape = as_points(x, size := len(self.mean))
        try:
            factor = factored(np.linalg.cholesky, np.asarray(self.covariance, np.float64))
        except np.linalg.LinAlgError:
            raise ValueError("The covariance is singular, so this Gaussian has no density.") from None
        white = solve_triangular(factor, np.asarray_chkfinite(points - self.mean).T)
        constant = np.log(factor.diagonal()).sum() + size / 2 * np.log(2 * np.pi)
        return -np.einsum("ij,ij->j", white, white).reshape(shape) / 2 - constant

    def pdf(self, x: Any) -> np.ndarray:
        """The density at points of shape (..., d)."""
        return np.exp(self.logpdf(x))

    def affine(self, A: Any, b: Any = 0.0) -> "Gaussian":
        """The distribution of Ax + b: mean Aμ + b and covariance AΣAᵀ."""
        A = np.atleast_2d(A)
        return Gaussian(A @ self.mean + b, matmul(matmul(A, self.covariance), A.T))

    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The variances along the principal axes, decreasing, and those axes as unit rows."""
        variances, directions = factored(np.linalg.eigh, self.covariance)
        return np.maximum(variances[::-1], 0), with_fixed_signs(directions.T[::-1].copy())

    def radius(self, mass: float) -> float:
        """The Mahalanobis radius of the contour that holds a share ``mass`` of the probability."""
        if not 0 < mass < 1:
            raise ValueError(f"mass must lie between 0 and 1, not {mass}.")
        return float(scipy.stats.chi.ppf(mass, len(self.mean)))

    def ellipse(self, radius: float = 1.0, n_points: int = 200) -> np.ndarray:
        """A closed curve of shape (n_points, 2) round the contour with half-axes ``radius``·√λ."""
        if len(self.mean) != 2:
            raise ValueError(f"An ellipse needs two dimensions, not {len(self.mean)}. Project with affine().")
        variances, directions = self.axes()
        angles = np.linspace(0, 2 * np.pi, n_points)
        return self.mean + radius * np.c_[np.cos(angles), np.sin(angles)] * np.sqrt(variances) @ directions


def as_points(x: Any, dim: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """Points of shape (..., dim) as rows, and the shape of their other axes. If dim is 1 its axis may be left out."""
    x = np.asarray(x, np.float64)
    if dim == 1 and (x.ndim < 2 or x.shape[-1] != 1):
        x = x[..., None]
    if x.shape[-1:] != (dim,):
        raise ValueError(f"Points of shape {x.shape} do not have {dim} coordinates.")
    return x.reshape(-1, dim), x.shape[:-1]
