"""A classifier's decision regions, boundary, margins and support vectors, over the data."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, column_or_1d, gen_batches

from mercer.plot.points import View, draw_classes, marker_area, numeric, rows_to_draw, view_of
from mercer.plot.regions import REGION_ALPHA, grid_points, padded_range, shade_intervals, shade_regions
from mercer.plot.style import (
    BLACK,
    Axes,
    colour,
    label_axes,
    one_panel,
    panels,
    require_fitted,
    side_legend,
    true_shapes,
)

_CHECKED_NODES = 500


def boundary(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    feature_names: Sequence[str] | None = None,
    resolution: int | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fitted classifier's regions and boundary over the data, with its support vectors ringed.

    With one feature the decision value is drawn against it. With more than two, the picture is the slice
    through the plane of the first two principal components, and the rows are projected on that plane.

    Parameters
    ----------
    model : fitted classifier, pipeline or search
    X : numeric array, DataFrame or sparse matrix of shape (n_samples, n_features)
        Rows as the model takes them. Beyond 3,000 a sample is drawn, and the plot says so.
    y : array of shape (n_samples,)
    feature_names : sequence of str, optional
        The axis labels for one or two features. By default a DataFrame's column names.
    resolution : int, optional
        The grid points along each axis: 250 by default, or for a slice 100, and fewer past 1,000 features.
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    model = getattr(model, "best_estimator_", model)
    final = model[-1] if hasattr(model, "steps") else model
    require_fitted(final, "classes_", "a fitted classifier")
    rows, labels = numeric(X), column_or_1d(y)
    check_consistent_length(rows, labels)
    view, drawn, is_slice = view_of(X, feature_names), rows_to_draw(labels), rows.shape[1] > 2
    points = view.coordinates(rows[drawn])
    ticks = [padded_range(column, resolution or _resolution(rows.shape[1])) for column in points.T]
    classes = np.union1d(final.classes_, labels)
    is_svm = hasattr(final, "support_vectors_")
    # No count is negative, so there the picture shows the nearest row that could be one.
    are_counts = getattr(getattr(final, "kernel_", None), "takes_short_types", False) and rows.min() >= 0
    floor = 0 if are_counts else -np.inf

    def classify(nodes: np.ndarray) -> np.ndarray:
        return np.searchsorted(classes, _at_nodes(model.predict, X, view, nodes, floor))

    if by_sign := hasattr(model, "decision_function") and len(final.classes_) == 2:
        nodes, sides = grid_points(ticks), np.searchsorted(classes, final.classes_)
        values = _at_nodes(model.decision_function, X, view, nodes, floor)
        # Costs, probabilities or a threshold move a model's boundary away from g = 0, which the nodes beside it show.
        beside = np.abs(values).argsort()[:_CHECKED_NODES]
        by_sign = np.array_equal(classify(nodes[beside]), sides[(values[beside] > 0).astype(int)])
        values = values.reshape([len(axis) for axis in ticks])

    ax, names = one_panel(ax), view.names
    if len(ticks) == 1:
        heights = np.interp(points[:, 0], ticks[0], values) if by_sign else drawn
        points, names = np.c_[points, heights], [*names, "Decision value g" if by_sign else "Row"]
    draw_classes(ax, points, labels[drawn], classes, len(labels))
    if len(ticks) == 1:
        shade_intervals(ax, ticks[0], sides[(values > 0).astype(int)] if by_sign else classify(ticks[0][:, None]))
        if by_sign:
            ax.plot(*ticks, values, color=BLACK, linewidth=1, zorder=0.5, label="g(x)")
            ax.axhline(0, color=BLACK, linewidth=0.8, linestyle=":", label="g = 0")
    elif by_sign:
        _draw_level_sets(ax, ticks, values, sides, with_margins=is_svm)
    else:
        shade_regions(ax, ticks, classify)
    if len(ticks) == 2:
        true_shapes(ax, ticks)
    if is_svm:
        ringed = points[_is_support_vector(model, _like(X, rows[drawn]), drawn, len(labels))].T
        area, width = 3.2 * marker_area(len(points)), 0.6 if ringed.shape[1] < 300 else 0.25
        if ringed.size:
            ax.scatter(ringed[0], ringed[1], area, "none", edgecolors=BLACK, linewidths=width, label="Support vector")
    label_axes(ax, names[0], names[1], title)
    side_legend(ax, f"A slice through\n{rows.shape[1]:,} dimensions" if is_slice else None)
    return ax


def boundary_panels(
    models: Mapping[str, Any],
    X: Any,
    y: ArrayLike,
    *,
    feature_names: Sequence[str] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> np.ndarray:
    """Draw one `boundary` for each model, such as one for each C or kernel.

    Parameters
    ----------
    models : dict
        From each panel's title to its fitted classifier.
    X, y, feature_names
        As for `boundary`.
    ax : Axes or sequence of Axes, optional
        One to divide, or one for each panel.

    Returns
    -------
    ndarray of Axes
    """
    axes = panels(ax, len(models), 3, (4, 3.4))
    for panel, (title, model) in zip(axes, models.items(), strict=True):
        boundary(model, X, y, feature_names=feature_names, title=title, ax=panel)
    for panel, following in itertools.pairwise(axes):
        if panel.get_legend_handles_labels()[1] == following.get_legend_handles_labels()[1]:
            panel.get_legend().remove()
    return axes


def _resolution(n_features: int) -> int:
    """Each node of a slice is a dense row for the model to answer, so wide data gets fewer."""
    return 250 if n_features <= 2 else int(np.clip(np.sqrt(1e7 / n_features), 30, 100))


def _draw_level_sets(
    ax: Axes, ticks: Sequence[np.ndarray], g: np.ndarray, codes: np.ndarray, with_margins: bool
) -> None:
    beyond = np.abs(g).max() + 1
    ax.contourf(*ticks, g, [-beyond, 0, beyond], colors=[colour(c) for c in codes], alpha=REGION_ALPHA, zorder=0)
    contours: list[Any] = [([0], "-", 1.4, "Boundary, g = 0"), ([-1, 1], "--", 0.8, "Margins, g = ±1")]
    for levels, dashes, width, label in contours[: 1 + with_margins]:
        if crossed := [level for level in levels if g.min() < level < g.max()]:
            ax.contour(*ticks, g, crossed, colors=BLACK, linestyles=dashes, linewidths=width)
            ax.plot([], [], dashes, color=BLACK, linewidth=width, label=label)


def _like(X: Any, rows: Any) -> Any:
    """The rows as a DataFrame if X is one, since a model fitted on names expects them."""
    return type(X)(dict(zip(X.columns, rows.T, strict=True))) if hasattr(X, "columns") else rows


def _at_nodes(function: Callable[[Any], Any], X: Any, view: View, nodes: np.ndarray, floor: float) -> np.ndarray:
    batches = gen_batches(len(nodes), max(1, 2**22 // len(view.origin)))
    values = [function(_like(X, np.maximum(view.origin + nodes[batch] @ view.directions, floor))) for batch in batches]
    return np.concatenate(values)


def _is_support_vector(model: Any, rows: Any, positions: np.ndarray, n_rows: int) -> np.ndarray:
    """Match by value where the model keeps values, since the rows drawn need not be the training rows."""
    if hasattr(model, "steps"):
        rows, model = model[:-1].transform(rows) if len(model) > 1 else rows, model[-1]
    if not model.support_vectors_.shape[0]:
        return np.isin(positions, model.support_) & (n_rows == model.shape_fit_[0])
    direction = np.random.default_rng(0).normal(size=model.support_vectors_.shape[1])
    keys, known = numeric(rows) @ direction, np.sort(model.support_vectors_ @ direction)
    rounding = 1e-9 * np.ptp(keys) + 1e-14 * np.abs(keys).max()
    return np.searchsorted(known, keys - rounding) < np.searchsorted(known, keys + rounding, "right")
