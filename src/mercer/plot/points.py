"""Rows as points in a plane, with a colour and a marker for each class or cluster."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, check_scalar, column_or_1d

from mercer._contract.checking import checked_array
from mercer.decomposition import PCA
from mercer.plot.style import (
    BLACK,
    Axes,
    label_axes,
    label_text,
    literal,
    marker_style,
    one_panel,
    panels,
    require_few,
    side_legend,
)

MAX_POINTS = 3000


class View(NamedTuple):
    """The plane, or the line, ``origin + coordinates @ directions`` on which rows are drawn."""

    origin: np.ndarray
    directions: np.ndarray
    names: list[str]

    def coordinates(self, X: Any) -> np.ndarray:
        return X @ self.directions.T - self.origin @ self.directions.T


def numeric(X: Any) -> Any:
    return checked_array(X, accept_sparse="csr", dtype=[np.float64, np.float32], input_name="X")


def view_of(X: Any, feature_names: Sequence[str] | None, pca: Any = None) -> View:
    """The features themselves if there are at most two, else the first two principal components."""
    n_features = np.shape(X)[1]
    if pca is None and n_features <= 2:
        default = getattr(X, "columns", [f"Feature {j + 1}" for j in range(n_features)])
        names = list(default if feature_names is None else feature_names)
        if len(names) != n_features:
            raise ValueError(f"feature_names has {len(names)} names, but X has {n_features} features.")
        return View(np.zeros(n_features), np.eye(n_features), names)
    if pca is None:
        pca = PCA(2).fit(numeric(X))
    directions = pca.components_[:2].reshape(-1, n_features)
    shares = enumerate(pca.explained_variance_ratio_[:2], 1)
    return View(np.ravel(pca.mean_), directions, [f"Component {j} ({s:.1%} of variance)" for j, s in shares])


def rows_to_draw(labels: np.ndarray, max_points: int | None = MAX_POINTS) -> np.ndarray:
    """All rows, or a fixed sample of about ``max_points`` that leaves out no class."""
    if max_points is not None:
        check_scalar(max_points, "max_points", Integral, min_val=1)
    order = np.random.default_rng(0).permutation(len(labels))
    firsts = np.unique(labels[order], return_index=True)[1]
    return np.union1d(order[:max_points], order[firsts])


def marker_area(n_points: int) -> float:
    return float(np.clip(400 / np.sqrt(n_points), 2, 30))


def draw_classes(ax: Axes, points: np.ndarray, labels: np.ndarray, classes: np.ndarray, n_rows: int) -> None:
    """Draw the points class by class, and say so if they are a sample of ``n_rows``."""
    area = marker_area(len(points))
    for index, label in enumerate(require_few(classes)):
        x, y = points[labels == label].T
        is_rare = 10 * len(x) * len(classes) < len(points)  # under a tenth of an even share, it would be lost
        look: dict[str, Any] = {"s": 3 * area, "zorder": 1.5} if is_rare else {"s": area}
        ax.scatter(x, y, linewidths=0, alpha=0.85, label=literal(label), **look, **marker_style(index))
    if len(points) < n_rows:
        note = f"{len(points):,} of {n_rows:,} rows"
        ax.text(0.99, 0.01, note, transform=ax.transAxes, ha="right", va="bottom", fontsize="x-small")


def scatter(
    X: Any,
    labels: ArrayLike | None = None,
    *,
    centers: ArrayLike | None = None,
    pca: Any = None,
    feature_names: Sequence[str] | None = None,
    max_points: int | None = MAX_POINTS,
    legend_title: str = "Class",
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows in a plane, with a colour and a marker for each class or cluster.

    Parameters
    ----------
    X : array, DataFrame or sparse matrix of shape (n_samples, n_features)
        More than two features are projected on the first two principal components. One is drawn
        against the row number.
    labels : array of shape (n_samples,), optional
        Rows whose label is missing are drawn as a class of their own.
    centers : array of shape (n_centers, n_features), optional
        Points to mark with a cross, such as ``cluster_centers_``.
    pca : fitted PCA, optional
        The projection to use, such as the training data's when X is test data.
    feature_names : sequence of str, optional
        The axis labels for one or two features. By default a DataFrame's column names.
    max_points : int or None, default=3000
        Of more rows a sample is drawn, and the plot says so. None draws them all.
    legend_title, title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    rows = numeric(X)
    view = view_of(X, feature_names, pca)
    groups = np.full(rows.shape[0], "Rows") if labels is None else _with_gaps_named(column_or_1d(labels))
    check_consistent_length(rows, groups)
    drawn = rows_to_draw(groups, max_points)
    points, names = view.coordinates(rows[drawn]), view.names
    if len(names) == 1:
        points, names = np.c_[points, drawn], [*names, "Row"]
    ax = one_panel(ax)
    draw_classes(ax, points, groups[drawn], np.unique(groups), len(groups))
    if centers is not None:
        centres = view.coordinates(numeric(centers))
        heights = centres[:, 1] if centres.shape[1] > 1 else np.full(len(centres), len(groups) / 2)
        ax.scatter(centres[:, 0], heights, s=110, marker="X", color=BLACK, edgecolors="white", label="Centre")
    label_axes(ax, names[0], names[1], title)
    side_legend(ax, None if labels is None else literal(legend_title))
    return ax


def _with_gaps_named(labels: np.ndarray) -> np.ndarray:
    import pandas as pd  # slow to import, and tables do without it

    missing = pd.isna(labels)
    return np.where(missing, "No label", [label_text(label) for label in labels]) if missing.any() else labels


def scatter_panels(
    X: Any,
    labelings: Mapping[str, ArrayLike],
    *,
    pca: Any = None,
    max_points: int | None = MAX_POINTS,
    ax: Axes | Sequence[Axes] | None = None,
) -> np.ndarray:
    """Draw one `scatter` for each way to label the rows, all in the same projection.

    Parameters
    ----------
    X, pca, max_points
        As for `scatter`.
    labelings : dict
        From each panel's title to its labels, such as the true classes and several clusterings.
    ax : Axes or sequence of Axes, optional
        One to divide, or one for each panel.

    Returns
    -------
    ndarray of Axes
    """
    if pca is None and np.shape(X)[1] > 2:
        pca = PCA(2).fit(numeric(X))
    axes = panels(ax, len(labelings), 3, (4.6, 3.8))
    for panel, (title, labels) in zip(axes, labelings.items(), strict=True):
        scatter(X, labels, pca=pca, max_points=max_points, legend_title="", title=title, ax=panel)
    return axes
