"""What every threshold on a score would do: ROC, DET, and precision against recall."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from mercer import metrics
from mercer.plot.style import BLACK, BLUE, GREY, ORANGE, Axes, finished, line_style, literal, marker_style, one_panel

_DET_TICKS = np.array([1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.999])


def roc(
    y_true: ArrayLike,
    scores: ArrayLike | Mapping[str, ArrayLike],
    *,
    pos_label: Any = None,
    classes: Any = None,
    log_far: bool = True,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw ROC curves with the equal-error locus TAR = 1 − FAR, which meets each at its equal error rate.

    The vertical axis starts no lower than the curves need.

    Parameters
    ----------
    y_true : array of shape (n_trials,)
        Two classes. For one class of many against the rest, see below.
    scores : array of shape (n_trials,) or (n_rows, n_classes), or dict of such
        A dict gives a named curve for each entry. If ``y_true`` has more than two classes, its keys are
        classes, and each curve is for that class against the rest.
    pos_label, classes : optional
        The genuine class, and the class of each column of a table of scores, as in `mercer.metrics.roc`.
    log_far : bool, default=True
        Whether the false accept rate is on a logarithmic axis.
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    curves = _trade_offs(y_true, scores, pos_label, classes)
    smallest = min(np.r_[c.far[c.far > 0], rate or 1].min() for c, rate in curves.values())
    # Straight segments bend on a log axis, so they are drawn through many points.
    fine = np.geomspace(min(smallest / 2, 0.01), 1, 400)
    ax = one_panel(ax)
    for index, (name, (curve, rate)) in enumerate(curves.items()):
        far, tar = np.r_[curve.far, fine, rate], np.r_[curve.tar, np.interp(fine, *curve[:2]), 1 - rate]
        order = np.lexsort((tar, far))
        text = f"{_prefix(name)}area {curve.area:.4f}, EER {rate:.2%}"
        ax.plot(far[order], tar[order], label=text, **line_style(index))
        ax.plot(rate, 1 - rate, **marker_style(index))
    locus = np.r_[0, fine]
    ax.plot(locus, 1 - locus, ":", color=GREY, label="Equal errors", zorder=1)
    # A few hard trials can hold a curve down at the far left, so the axis also stops at ten times the equal error.
    depth = max(min(1 - np.interp(fine[0], *curve[:2]), 10 * rate) for curve, rate in curves.values()) or 0.01
    ax.set(xscale="log" if log_far else "linear", xlim=(fine[0] if log_far else -0.01, 1))
    ax.set_ylim(max(1 - 1.1 * depth, 0), 1 + 0.02 * depth)
    return finished(ax, "False accept rate", "True accept rate", title, is_crowded=len(curves) > 3)


def det(
    y_true: ArrayLike,
    scores: ArrayLike | Mapping[str, ArrayLike],
    *,
    pos_label: Any = None,
    classes: Any = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the false reject rate against the false accept rate, on axes where Gaussian scores give a straight line.

    Lower is better. A rate of zero lies at infinity on such axes, so there a curve leaves the plot.

    Parameters
    ----------
    y_true, scores, pos_label, classes, title, ax
        As for `roc`.

    Returns
    -------
    Axes
    """
    curves = _trade_offs(y_true, scores, pos_label, classes)
    rates = np.concatenate([np.r_[curve.far, 1 - curve.tar, rate] for curve, rate in curves.values()])
    low = rates[rates > 0].min(initial=0.02) / 2
    high = float(np.clip(2 * max(rate for _, rate in curves.values()), 0.6, 0.995))
    ax, beyond = one_panel(ax), (low / 100, 1 - 1e-4)
    for axis in "xy":
        getattr(ax, f"set_{axis}scale")("function", functions=(lambda p: ndtri(np.clip(p, *beyond)), ndtr))
        getattr(ax, f"set_{axis}ticks")(_DET_TICKS, [f"{100 * tick:g}%" for tick in _DET_TICKS])
    for index, (name, (curve, rate)) in enumerate(curves.items()):
        far, frr = np.r_[curve.far, rate], np.r_[1 - curve.tar, rate]
        order = np.lexsort((-frr, far))
        ax.plot(far[order], frr[order], label=f"{_prefix(name)}EER {rate:.2%}", **line_style(index))
        ax.plot(rate, rate, **marker_style(index))
    ax.plot([low, high], [low, high], ":", color=GREY, label="Equal errors", zorder=1)
    ax.set(xlim=(low, high), ylim=(low, high))
    return finished(ax, "False accept rate", "False reject rate", title, is_crowded=len(curves) > 3)


def _trade_offs(y_true: ArrayLike, scores: Any, pos_label: Any, classes: Any) -> dict[Any, tuple[metrics.ROC, float]]:
    """Each named curve, and its equal error rate."""
    named = scores if isinstance(scores, Mapping) else {"": scores}
    labels = np.unique(y_true).tolist()
    per_class = len(labels) > 2 and all(name in labels for name in named)
    curves = {}
    for name, values in named.items():
        truth, genuine = (np.asarray(y_true) == name, True) if per_class else (y_true, pos_label)
        options = {"pos_label": genuine, "classes": classes}
        curves[name] = metrics.roc(truth, values, **options), metrics.equal_error_rate(truth, values, **options).rate
    return curves


def _prefix(name: Any) -> str:
    return f"{literal(name)}: " if str(name) else ""


def precision_recall(
    y_true: ArrayLike,
    scores: ArrayLike,
    *,
    pos_label: Any = None,
    point: tuple[float, float] | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw precision against recall, in steps whose area is the average precision, and the level of chance.

    Parameters
    ----------
    y_true, scores, pos_label
        As in `mercer.metrics.precision_recall`.
    point : tuple of two floats, optional
        The recall and the precision of the model's own decisions, to mark.
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    precision, recall, _ = curve = metrics.precision_recall(y_true, scores, pos_label=pos_label)
    corners = np.r_[True, np.diff(recall) > 0]
    heights = precision[corners][1:]
    ax = one_panel(ax)
    text = f"Average precision {curve.average_precision:.3f}"
    ax.step(recall[corners], np.r_[heights[0], heights], where="pre", color=BLUE, label=text)
    ax.axhline(precision[-1], linestyle=":", color=GREY, label=f"Chance: {100 * precision[-1]:.3g}%", zorder=1)
    if point is not None and np.isfinite(point).all():  # a model that accepts nothing has no precision
        text = f"The model: recall {point[0]:.1%}, precision {point[1]:.1%}"
        ax.plot(*point, "D", color=ORANGE, markeredgecolor=BLACK, label=text, clip_on=False)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.02, 1.02))
    return finished(ax, "Recall", "Precision", title)
