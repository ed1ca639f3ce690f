"""Uniform distributions on regions that SciPy lacks."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from mercer.bayes.densities import Density

_INTERVALS = 64  # across a region, so that a boundary within it is found


class UniformBall(Density):
    """The uniform distribution on an interval, a disc or a ball.

    Parameters
    ----------
    centre : array-like of shape (d,)
    radius : float
    """

    def __init__(self, centre: ArrayLike, radius: float) -> None:
        self.centre, self.radius = np.atleast_1d(np.asarray_chkfinite(centre, np.float64)), radius
        if self.centre.ndim != 1 or not 0 < radius < np.inf:
            raise ValueError("A ball needs one point as its centre and a positive radius.")
        self.dim = len(self.centre)

    def logpdf(self, points: np.ndarray) -> np.ndarray:
        log_volume = self.dim * np.log(self.radius * np.sqrt(np.pi)) - gammaln(self.dim / 2 + 1)
        return np.where(np.linalg.norm(points - self.centre, axis=1) <= self.radius, -log_volume, -np.inf)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        # Dropping two coordinates of a uniform point on a sphere leaves a uniform point in a ball.
        normal = rng.standard_normal((n, self.dim + 2))
        return self.centre + self.radius * normal[:, 2:] / np.linalg.norm(normal, axis=1, keepdims=True)

    def first_knots(self) -> np.ndarray:
        return self.centre[0] + self.radius * np.linspace(-1, 1, _INTERVALS + 1)

    def second_knots(self, x: np.ndarray) -> np.ndarray:
        half_chord = np.sqrt(np.maximum(self.radius**2 - (x - self.centre[0]) ** 2, 0))
        return self.centre[1] + np.outer(half_chord, np.linspace(-1, 1, _INTERVALS + 1))


class UniformPolygon(Density):
    """The uniform distribution on a polygon, convex or not.

    Parameters
    ----------
    vertices : array-like of shape (n_vertices, 2)
        In order round the boundary, which must not cross itself.
    """

    dim = 2

    def __init__(self, vertices: ArrayLike) -> None:
        start = self.vertices = np.asarray_chkfinite(vertices, np.float64)
        if start.ndim != 2 or start.shape[1] != 2 or len(start) < 3:
            raise ValueError(f"A polygon needs three or more vertices (x, y), not shape {start.shape}.")
        end = np.roll(start, -1, axis=0)
        self.area = abs(_turn(start[0], start, end).sum()) / 2
        straddles = _turn(start[:, None], end[:, None], start) * _turn(start[:, None], end[:, None], end) < 0
        if (straddles & straddles.T).any() or self.area == 0:
            raise ValueError("The polygon crosses itself or has no area. List the vertices round its edge.")

    def logpdf(self, points: np.ndarray) -> np.ndarray:
        x, y = points.T
        inside, on_edge = np.zeros((2, len(points)), bool)
        for start, end in zip(self.vertices, np.roll(self.vertices, -1, axis=0), strict=True):
            side = _turn(start, end, points)
            inside ^= ((start[0] <= x) != (end[0] <= x)) & (side * (end[0] - start[0]) > 0)
            on_edge |= (side == 0) & ((x - start[0]) * (x - end[0]) + (y - start[1]) * (y - end[1]) <= 0)
        return np.where(inside | on_edge, -np.log(self.area), -np.inf)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        # Between neighbouring vertices' x the polygon is a set of trapezoids, each of which is two triangles.
        edges, triangles = np.unique(self.vertices[:, 0]), []
        for left, right in pairwise(edges):
            middle = self._crossings(np.array([(left + right) / 2]))[0]
            order = middle.argsort()[: np.isfinite(middle).sum()]
            lefts, rights = self._crossings(np.array([left, right]))[:, order].reshape(2, -1, 2)
            for (a, b), (c, d) in zip(lefts, rights, strict=True):
                triangles += [[(left, a), (left, b), (right, c)], [(right, c), (right, d), (left, b)]]
        corners = np.array(triangles)
        areas = abs(_turn(*corners.swapaxes(0, 1)))
        chosen = corners[rng.choice(len(areas), n, p=areas / areas.sum())]
        return np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), n), chosen)

    def first_knots(self) -> np.ndarray:
        return np.linspace(self.vertices[:, 0].min(), self.vertices[:, 0].max(), _INTERVALS + 1)

    def corners(self) -> np.ndarray:
        return self.vertices[:, 0]

    def second_knots(self, x: np.ndarray) -> np.ndarray:
        heights = np.linspace(self.vertices[:, 1].min(), self.vertices[:, 1].max(), _INTERVALS + 1)
        crossings = np.sort(self._crossings(x), axis=1)
        crossings = crossings[:, np.isfinite(crossings).any(axis=0)]
        return np.c_[np.nan_to_num(crossings, nan=heights[0]), np.tile(heights, (len(x), 1))]

    def _crossings(self, x: np.ndarray) -> np.ndarray:
        """The y at which each edge meets each vertical line, or NaN."""
        (x0, y0), (x1, y1) = self.vertices.T, np.roll(self.vertices, -1, axis=0).T
        share = (x[:, None] - x0) / np.where(x0 == x1, np.nan, x1 - x0)
        return np.where((share >= 0) & (share <= 1), y0 + share * (y1 - y0), np.nan)


def _turn(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> Any:
    """Twice the area of the triangle abc, positive if it runs anticlockwise."""
    return (b[..., 0] - a[..., 0]) * (c[..., 1] - a[..., 1]) - (b[..., 1] - a[..., 1]) * (c[..., 0] - a[..., 0])
