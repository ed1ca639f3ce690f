"""A quadratic program in two variables: its contours, its feasible set and its minima."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mercer.plot.regions import grid_points, padded_range
from mercer.plot.style import BLUE, GREY, ORANGE, SKY, VERMILION, Axes, label_axes, one_panel, side_legend, true_shapes
from mercer.qp import UnboundedError, solve_qp
from mercer.qp.program import standard_form


def qp_contours(
    H: Any,
    f: ArrayLike,
    A: Any = None,
    b: ArrayLike | None = None,
    A_eq: Any = None,
    b_eq: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    *,
    constant: float = 0.0,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the contours of ½xᵀHx + fᵀx, the feasible polygon, and the free and the constrained minimum.

    Parameters
    ----------
    H, f, A, b, A_eq, b_eq, lower, upper
        A program in two variables, as for `mercer.qp.solve_qp`.
    constant : float, default=0
        Added to the values shown.
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    program, _ = standard_form(H, f, A, b, A_eq, b_eq, lower, upper)
    if len(program.f) != 2:
        raise ValueError(f"Contours need a program in two variables, but this one has {len(program.f)}.")
    minima = {"Constrained": solve_qp(H, f, A, b, A_eq, b_eq, lower, upper)}
    with contextlib.suppress(UnboundedError):
        minima["Free"] = solve_qp(H, f)
    # An equality is two opposite inequalities.
    rows, n_equalities = np.c_[program.G.toarray(), -program.h], program.n_equalities
    half_planes = np.r_[rows[np.isfinite(program.h)], -rows[:n_equalities]]
    corners = _corners(half_planes, minima["Constrained"].x)
    landmarks = np.array([*(minimum.x for minimum in minima.values()), *corners])
    spans = np.ptp(landmarks, axis=0)
    margin = 0.2 * np.where(spans > 1e-6, spans, 1)
    ticks = [padded_range(axis, 200) for axis in np.r_[landmarks - margin, landmarks + margin].T]
    nodes = grid_points(ticks)
    values = ((nodes @ program.H / 2 + program.f) * nodes).sum(axis=1).reshape(200, 200) + constant

    ax = one_panel(ax, (7.8, 4.4))
    polygon = _clipped(nodes[[0, 199, -1, -200]], half_planes)
    ax.fill(*polygon.T, facecolor=SKY + "55", edgecolor=BLUE, linewidth=1.5, label="Feasible set")
    # Squares space the rings of a quadratic evenly.
    levels = np.unique(values.min() + np.ptp(values) * np.linspace(0.15, 0.9, 8) ** 2)
    ax.clabel(ax.contour(*ticks, values, levels, colors=GREY, linewidths=0.6, linestyles="-"), fmt="%.3g", fontsize=7)
    ax.plot([], [], color=GREY, linewidth=0.6, label="Objective")
    touching = [minima["Constrained"].value + constant]
    ax.contour(*ticks, values, touching, colors=VERMILION, linewidths=1, linestyles="--")
    for (name, minimum), style in zip(minima.items(), [("o", VERMILION), ("X", ORANGE)], strict=False):
        text = f"{name} minimum {minimum.value + constant:.4g}\nat ({minimum.x[0]:.4g}, {minimum.x[1]:.4g})"
        ax.plot(*minimum.x, style[0], color=style[1], markersize=9, markeredgecolor="black", label=text)
    true_shapes(ax, ticks, most=3)
    label_axes(ax, "x₁", "x₂", title)
    side_legend(ax)
    return ax


def _corners(half_planes: np.ndarray, minimum: np.ndarray) -> np.ndarray:
    """The feasible set's corners: those of its part in a vast square, other than on the square's sides."""
    normals = np.abs(half_planes[:, :2]).max(axis=1)
    distances = np.abs(half_planes[normals > 0, 2]) / normals[normals > 0]
    vast = 1e4 * (np.r_[distances, np.abs(minimum)].max() or 1)
    polygon = _clipped(vast * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]), half_planes)
    return polygon[np.abs(polygon).max(axis=1) < vast / 2]


def _clipped(polygon: np.ndarray, half_planes: np.ndarray) -> np.ndarray:
    """The part of a convex polygon where a·x + c ≤ 0 for each row (a, c). A segment survives rounding."""
    rounding = 1e-12 * np.abs(polygon).max()
    for *normal, offset in half_planes:
        excess, kept = polygon @ normal + offset - rounding * np.abs(normal).sum(), []
        for here in range(len(polygon)):
            if (excess[here - 1] > 0) != (excess[here] > 0):
                share = excess[here] / (excess[here] - excess[here - 1])
                kept.append(polygon[here] + share * (polygon[here - 1] - polygon[here]))
            if excess[here] <= 0:
                kept.append(polygon[here])
        polygon = np.reshape(kept, (-1, 2))
    return polygon
