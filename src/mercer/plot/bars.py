"""Bars that rank named values, such as how much each column matters."""

from collections.abc import Mapping

import numpy as np

from mercer.plot.style import BLACK, BLUE, GREY, Axes, label_axes, literal, one_panel

_MAX_BARS = 20
_MAX_NAME = 32


def importances(
    values: Mapping[str, float],
    *,
    spread: Mapping[str, float] | None = None,
    label: str = "Importance",
    percent: bool = False,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a horizontal bar for each of the 20 greatest values, with the greatest on top.

    Parameters
    ----------
    values : dict or Series
        A number for each name. Those below zero are grey.
    spread : dict or Series, optional
        For each name, how far a whisker reaches to either side, such as a standard deviation.
    label : str, default="Importance"
        What the values measure.
    percent : bool, default=False
        Whether the axis shows 0.25 as 25%.
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    from matplotlib.ticker import PercentFormatter

    named = dict(values)
    if not named or not np.isfinite(list(named.values())).all():
        raise ValueError("values must give a finite number for each of one or more names.")
    names = sorted(named, key=named.__getitem__, reverse=True)[:_MAX_BARS]
    lengths, places = [named[name] for name in names], range(len(names))
    ax = one_panel(ax, (6.8, 1.3 + 0.25 * len(names)))
    ax.barh(
        places,
        lengths,
        height=0.7,
        color=[BLUE if length > 0 else GREY for length in lengths],
        xerr=None if spread is None else [spread.get(name, 0) for name in names],
        error_kw={"ecolor": BLACK, "elinewidth": 1},
    )
    ax.axvline(0, color=BLACK, linewidth=0.8)
    ax.set_yticks(places, [literal(name, _MAX_NAME) for name in names])
    ax.set(ylim=(len(names) - 0.4, -0.6), axisbelow=True)
    ax.locator_params("x", nbins=6)
    if percent:
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="x", alpha=0.25)
    label_axes(ax, label, f"The greatest {len(names)} of {len(named):,}" if len(named) > len(names) else "", title)
    return ax
