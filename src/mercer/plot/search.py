"""The scores of a parameter search, over one or two of its parameters."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mercer.plot.style import (
    SEQUENTIAL,
    VERMILION,
    Axes,
    colour,
    finished,
    label_axes,
    line_style,
    literal,
    one_panel,
    require_fitted,
)


def heat_map(
    search: Any,
    x: str | None = None,
    y: str | None = None,
    *,
    metric: str | None = None,
    as_error: bool = False,
    label: str | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a search's mean validation score over two parameters, with the chosen candidate marked.

    A cell shows the best score over any other parameters. Candidates that form no grid are drawn as dots.

    Parameters
    ----------
    search : fitted search, or its ``cv_results_``
        Only the keys ``"params"`` and ``"mean_test_<metric>"`` are read.
    x, y : str, optional
        The parameters on the axes. By default the two that take the most values.
    metric : str, optional
        Which of several metrics to draw. By default the one that chose the model.
    as_error : bool, default=False
        Show 1 − score, or −score if no score is positive, as with ``"neg_mean_squared_error"``.
    label, title : str, optional
        The texts beside the colour bar and above the plot.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    results, _, scores, best = _outcome(search, metric)
    candidates = results["params"]
    levels = _all_levels(candidates)
    x, y = _choose_axes(levels, x, y)
    shown = _as_errors(scores, scores) if as_error else scores
    palette = SEQUENTIAL + "_r" * as_error  # better is always brighter
    # A few hopeless candidates would use up the colours, so the worst quarter shares the darkest.
    cut = np.nanquantile(shown, 0.75 if as_error else 0.25)
    is_cut = len(shown) >= 12 and np.nanmin(shown) < cut < np.nanmax(shown)
    colours: dict[str, Any] = {"cmap": palette} | ({"vmax" if as_error else "vmin": cut} if is_cut else {})
    arrow = ("max" if as_error else "min") if is_cut else "neither"

    ax = one_panel(ax)
    columns, rows = (levels.get(name, [""]) for name in (x, y))
    i, j = (_positions(candidates, name, levels.get(name)) for name in (y, x))
    if max(len(columns), len(rows)) <= 40 and len(rows) * len(columns) <= max(4 * len(candidates), 64):
        cells = np.full((len(rows), len(columns)), np.nan)
        for index in np.argsort(np.nan_to_num(scores, nan=-np.inf)):
            cells[i[index], j[index]] = shown[index]
        image: Any = ax.imshow(cells, origin="lower", aspect="auto", **colours)
        _write_values(ax, image, cells)
        _name_ticks(ax.xaxis, columns)
        _name_ticks(ax.yaxis, rows)
        corners = [j[best], i[best]] + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
        ax.fill(*corners.T, fill=False, edgecolor=VERMILION, linewidth=2.5, clip_on=False, label="Chosen", zorder=3)
    else:
        across, up = _on_scale(ax, "x", columns)[j], _on_scale(ax, "y", rows)[i]
        image = ax.scatter(across, up, 45, shown, edgecolors="black", linewidths=0.3, **colours)
        ax.scatter(across[best], up[best], 170, "none", edgecolors=VERMILION, linewidths=2, label="Chosen")
    meaning = label or f"Mean validation {'error' if as_error else 'score'}"
    ax.figure.colorbar(image, ax=ax, label=literal(meaning), extend=arrow)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, fontsize="small", borderaxespad=0)
    label_axes(ax, _short(x, levels), _short(y, levels))
    if title is not None:
        ax.set_title(literal(title), loc="left")
    return ax


def error_curve(
    search: Any,
    errors: ArrayLike | Mapping[str, ArrayLike] | None = None,
    *,
    parameter: str | None = None,
    metric: str | None = None,
    label: str = "Error",
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the error against one parameter: that of a search, or errors that you measured yourself.

    A search's error is 1 − score, or −score if no score is positive, and the best over any other parameters. Its
    training error is drawn too if it has ``return_train_score=True``.

    Parameters
    ----------
    search : fitted search, its ``cv_results_``, or the parameter's values
    errors : array of shape (n_values,) or (n_values, n_folds), or dict of such
        With values, the error at each. A dict gives a named curve for each entry. A band reaches one standard
        deviation of the folds to either side.
    parameter : str, optional
        Which of a search's parameters to draw, by default the one with most values; or the name of the values.
    metric : str, optional
        As for `heat_map`.
    label : str, default="Error"
        The text beside the vertical axis.
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if errors is None:
        name, levels, curves, chosen = _curves_of(search, parameter, metric)
    else:
        name, levels, chosen = parameter or "Parameter", [_level({"": value}, "") for value in search], None
        curves = {}
        for key, values in (errors if isinstance(errors, Mapping) else {label: errors}).items():
            folds = np.asarray(values, dtype=float)
            if folds.shape[:1] != (len(levels),):
                raise ValueError(f"There are {len(levels)} values of the parameter, but errors of shape {folds.shape}.")
            folds = folds.reshape(len(levels), -1)
            curves[key] = folds.mean(axis=1), folds.std(axis=1)
    ax = one_panel(ax)
    x = _on_scale(ax, "x", levels)
    order, dots = np.argsort(x), "o" if len(x) <= 30 else ""
    for index, (key, (mean, spread)) in enumerate(curves.items()):
        ax.plot(x[order], mean[order], marker=dots, markersize=4, label=literal(key), **line_style(index))
        low, high = (mean - spread).clip(np.minimum(mean, 0)), mean + spread
        ax.fill_between(x[order], low[order], high[order], color=colour(index), alpha=0.15, linewidth=0)
    if chosen is not None:
        text = f"Chosen: {_text(levels[chosen])}"
        ax.scatter(x[chosen], curves["Validation"][0][chosen], 170, "none", edgecolors=VERMILION, lw=2, label=text)
    return finished(ax, name, label, title)


def _curves_of(search: Any, parameter: str | None, metric: str | None) -> tuple[str, list[Any], dict[str, Any], int]:
    """The parameter's name and values, the errors' means and deviations there, and the position of the chosen value."""
    if not (isinstance(search, Mapping) or hasattr(search, "cv_results_")):
        raise ValueError("Give a fitted search, or the values of a parameter and then the errors.")
    results, metric, scores, best = _outcome(search, metric)
    levels = _all_levels(results["params"])
    name = parameter or max(levels, key=lambda name: len(levels[name]), default="")
    _choose_axes(levels, name, None)
    positions, ranked = _positions(results["params"], name, levels[name]), np.argsort(-scores, kind="stable")
    winners = ranked[np.unique(positions[ranked], return_index=True)[1]]
    winners[positions[best]] = best
    curves = {
        title: (
            _as_errors(np.asarray(results[f"mean_{part}_{metric}"], dtype=float), scores)[winners],
            np.asarray(results.get(f"std_{part}_{metric}", 0 * scores))[winners],
        )
        for part, title in (("test", "Validation"), ("train", "Training"))
        if f"mean_{part}_{metric}" in results
    }
    return _short(name, levels), levels[name], curves, positions[best]


def _outcome(search: Any, metric: str | None) -> tuple[Mapping[str, Any], str | None, np.ndarray, int]:
    """A search's results, the metric to draw, each candidate's mean score in it, and the chosen candidate."""
    if not isinstance(search, Mapping):
        require_fitted(search, "cv_results_", "a fitted search")
    results = getattr(search, "cv_results_", search)
    refit = getattr(search, "refit", None)
    metric = metric or (refit if isinstance(refit, str) else None)
    metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    metric = metrics[0] if metric is None and len(metrics) == 1 else metric
    if metric not in metrics:
        raise ValueError(f"metric must be one of {metrics}.")
    scores = np.asarray(results[f"mean_test_{metric}"], dtype=float)
    if not np.isfinite(scores).any():
        raise ValueError("No candidate of the search has a score.")
    scores = np.where(np.isfinite(scores), scores, np.nan)
    return results, metric, scores, int(getattr(search, "best_index_", np.nanargmax(scores)))


def _as_errors(values: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """1 − values, or −values if no validation score is positive."""
    return (np.nanmax(scores) > 0) - values


def _all_levels(candidates: Any) -> dict[str, list[Any]]:
    return {name: _levels(candidates, name) for name in dict.fromkeys(n for c in candidates for n in c)}


def _level(candidate: Mapping[str, Any], name: str) -> float | str:
    value = candidate.get(name, "unused")
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else str(value)


def _levels(candidates: Any, name: str) -> list[Any]:
    """A parameter's distinct values: numbers in order, then the rest as text."""
    return sorted({_level(c, name) for c in candidates}, key=lambda level: (isinstance(level, str), level))


def _positions(candidates: Any, name: str, levels: list[Any] | None) -> np.ndarray:
    position = {level: index for index, level in enumerate(levels or [])}
    return np.array([position.get(_level(candidate, name), 0) for candidate in candidates])


def _choose_axes(levels: dict[str, list[Any]], x: str | None, y: str | None) -> tuple[str, str]:
    """The names for both axes. An axis with no parameter gets the empty name."""
    for name in (x, y):
        if name is not None and name not in levels:
            raise ValueError(f"The search has no parameter {name!r}. It has {list(levels)}.")
    varied = sorted(levels, key=lambda name: -len(levels[name]))[:2]
    spare = iter([name for name in levels if name in varied and name not in (x, y)])
    return x or next(spare, ""), y or next(spare, "")


def _short(name: str, levels: dict[str, list[Any]]) -> str:
    """``svc__C`` is shown as C, unless that is ambiguous."""
    last = name.rpartition("__")[2]
    return last if sum(other.rpartition("__")[2] == last for other in levels) == 1 else name


def _text(level: float | str) -> str:
    if isinstance(level, str):
        return literal(level)
    return f"{level:,.0f}" if 1e4 <= level < 1e7 else f"{level:.4g}"


def _name_ticks(axis: Any, levels: list[Any]) -> None:
    texts = [_text(level) for level in levels]
    crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 48
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(range(len(texts)), texts, **slant)


def _on_scale(ax: Axes, which: str, levels: list[Any]) -> np.ndarray:
    """Where each level goes on an axis, which is logarithmic if they span orders of magnitude unevenly."""
    if any(isinstance(level, str) for level in levels) or not np.isfinite(levels).all():
        _name_ticks(getattr(ax, f"{which}axis"), levels)
        return np.arange(len(levels))
    gaps = np.diff(np.unique(levels))
    if len(gaps) and gaps.max() > 3 * gaps.min() and 10 * min(levels) < max(levels) and min(levels) >= 0:
        if min(levels):
            ax.set(**{f"{which}scale": "log"})
        else:  # zero has no logarithm, so the axis is straight up to the next value
            getattr(ax, f"set_{which}scale")("symlog", linthresh=gaps[0])
    return np.array(levels)


def _write_values(ax: Axes, image: Any, cells: np.ndarray) -> None:
    if cells.shape[1] > 12 or cells.shape[0] > 20:
        return
    # The cells that matter differ in the third digit of a typical one.
    typical = np.nanmedian(np.abs(cells)) or 1.0
    form = f"{{:,.{max(2 - int(np.floor(np.log10(typical))), 0)}f}}" if 0.001 <= typical < 1e6 else "{:.3g}"
    size = "small" if cells.shape[1] <= 8 else "xx-small"
    for row, column in np.argwhere(np.isfinite(cells)):
        value = cells[row, column]
        ink = "black" if np.mean(image.to_rgba(value)[:2]) > 0.5 else "white"
        ax.text(column, row, form.format(value), color=ink, ha="center", va="center", fontsize=size)
