"""Distributions: Gaussian contours, correlation, and the regions of a Bayes decision."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mercer.bayes.densities import as_density
from mercer.linalg import Gaussian, correlation
from mercer.plot.points import draw_classes, rows_to_draw
from mercer.plot.regions import REGION_ALPHA, grid_points, padded_range, shade_intervals, shade_regions
from mercer.plot.style import (
    DASHES,
    GREY,
    Axes,
    colour,
    label_axes,
    line_style,
    literal,
    one_panel,
    require_fitted,
    side_legend,
    true_shapes,
)


def gaussian_contours(
    mean: ArrayLike,
    covariance: ArrayLike,
    *,
    radii: Sequence[float] = (1, 2, 3),
    label: str | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a plane Gaussian's contours, and its first principal axis from the mean, √λ₁ long.

    Each further Gaussian on the same ``ax`` takes the next colour.

    Parameters
    ----------
    mean : array of shape (2,)
    covariance : array of shape (2, 2)
    radii : sequence of float, default=(1, 2, 3)
        The contours' Mahalanobis distances from the mean.
    label : str, optional
        This Gaussian's name in the legend.
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    gaussian = Gaussian(mean, covariance)
    ellipses = [gaussian.ellipse(radius) for radius in radii]
    ax = one_panel(ax)
    ink = colour(sum(line.get_gid() == "first-axis" for line in ax.lines))
    for index, (radius, ellipse) in enumerate(zip(radii, ellipses, strict=True)):
        dashes, text = DASHES[index % len(DASHES)], f"Radius {radius:g}, mass {-np.expm1(-(radius**2) / 2):.1%}"
        ax.plot(*ellipse.T, color=ink, linestyle=dashes)
        if text not in ax.get_legend_handles_labels()[1]:
            ax.plot([], [], color=GREY, linestyle=dashes, label=text)
    variances, directions = gaussian.axes()
    axis = gaussian.mean + np.outer([0, np.sqrt(variances[0])], directions[0])
    text = f"{'Mean and first axis' if label is None else literal(label)}, λ₁ = {variances[0]:.4g}"
    ax.plot(*axis.T, "o-", markevery=[0], color=ink, linewidth=2.5, label=text, gid="first-axis")
    ax.set_aspect("equal", adjustable="datalim")
    label_axes(ax, "x₁", "x₂", title)
    side_legend(ax)
    return ax


def correlation_scatter(x: ArrayLike, y: ArrayLike, *, title: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw y against x, labelled with their correlation ρ.

    Parameters
    ----------
    x, y : array of shape (n,)
        The name of a Series labels its axis. Beyond 3,000 points a sample is drawn, but ρ uses all.
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    rho, points = correlation(x, y), np.c_[np.ravel(x), np.ravel(y)]
    labels = np.full(len(points), "ρ is undefined for a constant" if np.isnan(rho) else f"ρ = {round(rho, 3) + 0:.3f}")
    drawn = rows_to_draw(labels)
    ax = one_panel(ax, (5, 4))
    draw_classes(ax, points[drawn], labels[drawn], labels[:1], len(points))
    label_axes(ax, getattr(x, "name", None) or "x", getattr(y, "name", None) or "y", title)
    ax.legend(loc="best")
    return ax


def decision_regions(
    rule: Any,
    limits: ArrayLike | None = None,
    *,
    class_names: Sequence[Any] | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw where a `BayesRule` chooses each class. On a line, the weighted densities are drawn too.

    Parameters
    ----------
    rule : BayesRule
        In one or two dimensions. Where every density is zero the plot stays blank.
    limits : (low, high), or a pair of those, optional
        The ranges of the axes. By default they hold nearly all of each class.
    class_names : sequence, optional
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    require_fitted(rule, "dim", "a BayesRule (boundary draws a classifier)")
    if rule.dim > 2:
        raise ValueError(f"Regions can be drawn in one or two dimensions, but the rule has {rule.dim}.")
    densities = [as_density(density) for density in rule.densities]
    names = [f"Class {k}" for k in range(len(densities))] if class_names is None else list(class_names)
    if len(names) != len(densities):
        raise ValueError(f"There are {len(densities)} classes but {len(names)} class_names.")
    count = 2001 if rule.dim == 1 else 400
    if limits is None:
        rng = np.random.default_rng(0)
        ticks = [padded_range(axis, count) for axis in np.vstack([_bulk(d.sample(4000, rng)) for d in densities]).T]
    else:
        ticks = [np.linspace(low, high, count) for low, high in np.reshape(limits, (rule.dim, 2))]
    ax = one_panel(ax)
    if rule.dim == 2:
        for index, name in enumerate(names):
            ax.fill([], [], facecolor=(colour(index), REGION_ALPHA), edgecolor=colour(index), label=literal(name))
        shade_regions(ax, ticks, rule.predict)
        true_shapes(ax, ticks, most=6)  # here the shapes are the subject
        label_axes(ax, "x₁", "x₂", title)
    else:
        nodes = grid_points(ticks)
        for index, (name, density, prior) in enumerate(zip(names, densities, rule.priors, strict=True)):
            ax.plot(ticks[0], prior * np.exp(density.logpdf(nodes)), label=literal(name), **line_style(index))
        for index, threshold in enumerate(rule.thresholds()):
            label = f"Threshold {round(threshold, 12) + 0:.4g}" if index < 6 else None
            ax.axvline(threshold, color=GREY, linewidth=0.8, linestyle=":", label=label)
        shade_intervals(ax, ticks[0], rule.predict(nodes))
        ax.set_ylim(bottom=0)
        label_axes(ax, "x", "Prior × density", title)
    side_legend(ax)
    return ax


def _bulk(points: np.ndarray) -> np.ndarray:
    """The points with their long tails drawn in. A region's corners stay where they are."""
    low, high = np.quantile(points, [0.02, 0.98], axis=0)
    return points.clip(low - (high - low) / 5, high + (high - low) / 5)
