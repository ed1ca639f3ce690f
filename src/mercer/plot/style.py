"""What all plots share: axes, colours, markers, legends and the quoting of users' text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mercer._conventions.spelling import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:  # Matplotlib loads with the first plot, since tables do without it.
    Axes = Any

# Okabe and Ito's palette and two of Tol's, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, SKY, VERMILION, BLACK = "#0072B2", "#E69F00", "#56B4E9", "#D55E00", "#000000"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", SKY, VERMILION, "#F0E442", BLACK, "#882255", "#999933")
GREY = "#777777"
# Their counts share no factor with the colours', so the pairs repeat as late as possible.
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "<", ">")
DASHES = ("-", "--", "-.")
SEQUENTIAL = "cividis"
MAX_CLASSES = 1000
_MAX_LEGEND_ENTRIES = 45
_MAX_CHARACTERS = 70


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def line_style(index: int) -> dict[str, Any]:
    return {"color": colour(index), "linestyle": DASHES[index % len(DASHES)]}


def marker_style(index: int) -> dict[str, Any]:
    return {"color": colour(index), "marker": MARKERS[index % len(MARKERS)]}


def label_text(label: Any) -> str:
    """A label on one line, with 1.0 shown as 1."""
    return one_line(str(label).removesuffix(".0") if isinstance(label, float | np.floating) else str(label))


def literal(label: Any, longest: int = _MAX_CHARACTERS) -> str:
    """A label that Matplotlib draws as it stands, never as mathematics."""
    text = label_text(label)
    if len(text) > longest:  # long names often differ only at the end
        tail = longest // 3
        text = text[: longest - tail - 1] + "…" + text[-tail:]
    # Legends skip labels that start with an underscore.
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + text.replace("$", r"\$")


def require_fitted(model: Any, attribute: str, wanted: str) -> None:
    if not hasattr(model, attribute):
        raise ValueError(f"This plot needs {wanted}, but {type(model).__name__} has no {attribute}.")


def require_few(classes: np.ndarray) -> np.ndarray:
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"There are {len(classes):,} distinct labels; plots and tables take {MAX_CLASSES:,}.")
    return classes


def one_panel(ax: Axes | None, size: tuple[float, float] = (6.8, 4.4)) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # only here, so that callers who bring their own axes need no backend

    return plt.figure(figsize=size, layout="constrained").add_subplot()


def panels(ax: Axes | Sequence[Axes] | None, count: int, n_columns: int, size: tuple[float, float]) -> np.ndarray:
    """``count`` axes: those given, or one divided into a grid, or a new figure with panels of this size."""
    if not count:
        raise ValueError("There is nothing to draw.")
    n_columns = min(n_columns, count)
    n_rows = -(-count // n_columns)
    axes = np.ravel(np.array(one_panel(None, (size[0] * n_columns, size[1] * n_rows)) if ax is None else ax))
    if len(axes) >= count:
        return axes[:count]
    if len(axes) != 1 or axes[0].get_subplotspec() is None:
        raise ValueError(f"ax must be one subplot to divide, or {count} axes.")
    figure, grid = axes[0].figure, axes[0].get_subplotspec().subgridspec(n_rows, n_columns)
    axes[0].remove()
    return np.array([figure.add_subplot(grid[index]) for index in range(count)])


def finished(ax: Axes, x: str, y: str, title: str | None, is_crowded: bool = False) -> Axes:
    """Give a plot of curves its grid, labels and legend."""
    ax.grid(alpha=0.25)
    label_axes(ax, x, y, title)
    if is_crowded:
        side_legend(ax)
    else:
        ax.legend(loc="best", fontsize="small")
    return ax


def label_axes(ax: Axes, x: Any, y: Any, title: Any = None) -> None:
    ax.set(xlabel=literal(x), ylabel=literal(y))
    if title is not None:
        ax.set_title(literal(title))


def true_shapes(ax: Axes, ticks: Sequence[np.ndarray], most: float = 2) -> None:
    """Draw a disc as a disc, unless one axis's range is over ``most`` times the other's, as when their units differ."""
    if 1 / most <= np.ptp(ticks[0]) / np.ptp(ticks[1]) <= most:
        ax.set_aspect("equal")
        ax.locator_params(nbins=6)  # ticks that followed the new size would outgrow the room laid out for them


def side_legend(ax: Axes, title: str | None = None) -> None:
    """A legend to the right of the axes, where it hides no data."""
    handles, labels = ax.get_legend_handles_labels()
    if len(labels) > _MAX_LEGEND_ENTRIES:
        title = f"{title or ''}\n({_MAX_LEGEND_ENTRIES} of {len(labels)} entries)".strip()
        middle = slice(_MAX_LEGEND_ENTRIES - 3, -3)  # the last ones explain lines and marks
        del handles[middle], labels[middle]
    legend: Any = ax.legend(
        handles,
        labels,
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=1 + (len(labels) - 1) // 15,
        frameon=False,
        fontsize="small",
        alignment="left",
        columnspacing=0.8,
        title_fontsize="small",
    )
    for handle in legend.legend_handles:
        if hasattr(handle, "set_sizes"):
            handle.set_sizes(handle.get_sizes().clip(30))
