"""Grids over a line or a plane, and the tinted regions of the classes on them."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from mercer.plot.style import BLACK, Axes, colour

REGION_ALPHA = 0.16
_FINE_SIDE = 700  # nodes along an axis, at which a grid's steps are smaller than a pixel
_MOST_HALVINGS = 3
Classify = Callable[[np.ndarray], np.ndarray]  # from points of the plane to the numbers of their classes


def padded_range(values: np.ndarray, count: int) -> np.ndarray:
    margin = 0.08 * np.ptp(values) or 1.0
    return np.linspace(values.min() - margin, values.max() + margin, count)


def grid_points(ticks: Sequence[np.ndarray]) -> np.ndarray:
    """The nodes as rows, in the order that reshapes to (n_y, n_x)."""
    return np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, len(ticks))


def shade_intervals(ax: Axes, x: np.ndarray, codes: np.ndarray) -> None:
    """Tint each stretch of the x axis by its class. A negative code stays blank."""
    changes = np.flatnonzero(np.diff(codes))
    edges = np.r_[x[0], (x[changes] + x[changes + 1]) / 2, x[-1]]
    for start, stop, code in zip(edges[:-1], edges[1:], codes[np.r_[changes, -1]], strict=True):
        if code >= 0:
            ax.axvspan(start, stop, color=colour(code), alpha=REGION_ALPHA, linewidth=0, zorder=0)
    ax.set_xlim(x[0], x[-1])


def _traced(ticks: Sequence[np.ndarray], classify: Classify) -> tuple[Sequence[np.ndarray], np.ndarray]:
    """A finer grid and its classes. Each halving asks only about the nodes where classes meet."""
    codes = classify(grid_points(ticks)).reshape(len(ticks[1]), -1)
    for _ in range(_MOST_HALVINGS):
        if len(codes) >= _FINE_SIDE:
            break
        ticks = [np.linspace(axis[0], axis[-1], 2 * len(axis) - 1) for axis in ticks]
        codes = codes.repeat(2, axis=0).repeat(2, axis=1)[:-1, :-1]
        unsure = ndimage.minimum_filter(codes, 3) != ndimage.maximum_filter(codes, 3)
        unsure[::2, ::2] = False
        if unsure.any():
            codes[unsure] = classify(grid_points(ticks)[unsure.ravel()])
    return ticks, codes


def shade_regions(ax: Axes, ticks: Sequence[np.ndarray], classify: Classify) -> None:
    """Tint and outline each class's region of the plane. A negative code stays blank."""
    (x, y), codes = _traced(ticks, classify)
    for code, box in enumerate(ndimage.find_objects(codes + 1)):
        if box:
            rows, columns = (slice(max(side.start - 8, 0), side.stop + 8) for side in box)
            # Smoothing takes the last steps off the outline.
            inside = x[columns], y[rows], ndimage.gaussian_filter((codes[rows, columns] == code).astype(float), 1.5)
            ax.contourf(*inside, [0.5, 2], colors=[colour(code)], alpha=REGION_ALPHA, zorder=0)
            ax.contour(*inside, [0.5], colors=BLACK, linewidths=0.7)
    ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
    if np.ptp(codes):
        ax.plot([], [], color=BLACK, linewidth=0.7, label="Boundary")
