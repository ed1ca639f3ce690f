"""Curves of eigenvalues, and of signals before and after restoration."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mercer.plot.style import (
    BLACK,
    BLUE,
    GREY,
    Axes,
    finished,
    label_axes,
    line_style,
    literal,
    one_panel,
    require_fitted,
    side_legend,
)

_WILD = 3  # a restoration is wild if its steps are this many times those of the others


def spectrum(
    eigenvalues: Any,
    *,
    shares: Sequence[float] = (0.95, 0.99),
    kept: int | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw sorted eigenvalues on a log axis, and mark how many reach each share of the total.

    Parameters
    ----------
    eigenvalues : fitted PCA, or array of shape (n,)
        Those that are zero to rounding error have no place on the axis, and are counted in the legend.
    shares : sequence of float, default=(0.95, 0.99)
        A share that a PCA's components do not reach is left out.
    kept : int, optional
        Shade this many components as the ones that are kept.
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if hasattr(eigenvalues, "fit"):
        require_fitted(eigenvalues, "explained_variance_", "a fitted PCA or an array of eigenvalues")
    values = np.asarray(getattr(eigenvalues, "explained_variance_", eigenvalues), dtype=float)
    if values.ndim != 1 or not np.isfinite(values).all() or not (values > 0).any():
        raise ValueError("eigenvalues must be a fitted PCA, or a vector of finite numbers, some positive.")
    values = np.sort(values)[::-1]
    reached = np.cumsum(getattr(eigenvalues, "explained_variance_ratio_", values / values.sum()))
    drawn = values[values > values[0] * np.finfo(float).eps]
    n_zeros = len(values) - len(drawn)
    ax = one_panel(ax)
    label = "Eigenvalues" + f" (and {n_zeros:,} not above zero)" * bool(n_zeros)
    ax.semilogy(np.arange(1, len(drawn) + 1), drawn, "o-" if len(drawn) <= 60 else "-", color=BLUE, label=label)
    if reached[-1] < 0.9999:
        ax.lines[-1].set_label(f"The first {len(values):,} eigenvalues, {reached[-1]:.1%} of the total")
    if kept is not None:
        ax.axvspan(0.5, kept + 0.5, color=BLUE, alpha=0.1, linewidth=0, label=f"Kept: {kept:,}")
    for index, share in enumerate(shares, 1):
        if (enough := reached >= share - 1e-12).any():
            count = int(enough.argmax()) + 1
            ax.axvline(count, label=f"{share * 100:g}% of the total: k = {count:,}", **line_style(index))
    ax.locator_params("x", integer=True)
    return finished(ax, "Component", "Eigenvalue", title)


def signals(
    observed: ArrayLike,
    restored: ArrayLike | Mapping[str, ArrayLike],
    true: ArrayLike | None = None,
    *,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a blurred signal, its restorations and, if known, the truth. For images use `image_grid`.

    A restoration that is far rougher than the others is drawn faintly behind them, and may run off the scale.

    Parameters
    ----------
    observed : array of shape (m,)
        If it is longer than the restoration, as after a full convolution, their middles are aligned.
    restored : array of shape (n,), or dict of such
    true : array of shape (n,), optional
        With it, the legend gives each restoration's relative error.
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    from matplotlib.lines import Line2D

    restorations = restored if isinstance(restored, Mapping) else {"Restored": restored}
    named = {name: _signal(values) for name, values in restorations.items()}
    blurred, truth = _signal(observed), None if true is None else _signal(true)
    ax = one_panel(ax, (9, 3.6))
    overhang = (len(blurred) - max(map(len, named.values()))) / 2
    ax.plot(np.arange(len(blurred)) - overhang, blurred, color=GREY, linewidth=2, alpha=0.6, label="Observed")
    if truth is not None:
        ax.plot(truth, color=BLACK, linewidth=1, label="True", zorder=3)
    steps = {name: np.linalg.norm(np.diff(values)) for name, values in named.items()}
    usual = max(statistics.median_low(steps.values()), np.linalg.norm(np.diff(blurred if truth is None else truth)))
    for index, (name, values) in enumerate(named.items()):
        error = "" if truth is None else f", error {np.linalg.norm(values - truth) / np.linalg.norm(truth):.1%}"
        look = {"linewidth": 1, "label": literal(name) + error, **line_style(index)}
        if steps[name] > _WILD * usual and len(named) > 1:
            ax.add_artist(Line2D(np.arange(len(values)), values, alpha=0.25, zorder=1, **look))  # sets no limit
        else:
            ax.plot(values, **look)
    label_axes(ax, "Sample", "Value", title)
    side_legend(ax)
    return ax


def _signal(values: Any) -> np.ndarray:
    signal = np.squeeze(np.asarray(getattr(values, "signal", values), dtype=float))
    if signal.ndim != 1:
        raise ValueError(f"A signal must be a vector, but has shape {signal.shape}. Draw images with image_grid.")
    return signal
