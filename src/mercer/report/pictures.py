"""The report's pictures, as PNG data addresses that a page can hold."""

import base64
import io
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave

from mercer import plot
from mercer.io import Dataset
from mercer.plot.style import BLUE, GREY, label_axes
from mercer.report.study import Study
from mercer.tuning import METRICS, Assessment, Tuning, encode, take
from mercer.tuning.permutation import PermutationTest

_MOST_CURVES = 10
_MOST_POINTS = 3000


def _address(save: Callable[..., Any], *what: Any, **how: Any) -> str:
    stream = io.BytesIO()
    save(stream, *what, format="png", **how)
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()


def _drawn(draw: Callable[[Any], Any], height: float = 4.2) -> str:
    figure = Figure(figsize=(7.4, height), layout="constrained")
    draw(figure.add_subplot())
    return _address(figure.savefig, dpi=150)


def search_map(tuning: Tuning) -> list[tuple[int, str]]:
    """A heat map for each subset of rows that compared several candidates."""
    label = f"Tuning {METRICS[tuning.search_metric].title} (optimistic)"

    def picture(stage: Any) -> str:
        params = [dict(zip(stage.grid, cell, strict=True)) for cell in itertools.product(*stage.grid.values())]
        scores = -stage.errors.ravel()
        # The plot marks the first of equal scores, so the chosen cell goes first.
        order = np.roll(np.arange(len(scores)), -np.ravel_multi_index(stage.best, stage.errors.shape))
        results = {"params": [params[at] for at in order], "mean_test_score": scores[order].round(12)}
        return _drawn(lambda ax: plot.heat_map(results, as_error=True, label=label, ax=ax), height=3.6)

    return [(len(stage.rows), picture(stage)) for stage in tuning.stages if stage.errors.size > 1]


def shuffled_errors(test: PermutationTest) -> str:
    """A histogram of the shuffles' errors, and a line at that of the true labels."""
    metric, errors = METRICS[test["metric"]], [error for error in test["shuffled_errors"] if error is not None]

    def draw(ax: Any) -> None:
        ax.hist(np.round(errors, 12), bins="sturges", color=GREY, rwidth=0.94, label="Shuffled labels")
        ax.axvline(test["error"], color=BLUE, linewidth=2.5, label="True labels")
        label_axes(ax, f"{metric.title[0].upper()}{metric.title[1:]} on held-out folds", "Shuffles")
        ax.xaxis.set_major_formatter(lambda value, _: metric.format(value))
        ax.yaxis.get_major_locator().set_params(integer=True)
        ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)

    return _drawn(draw, height=2.8)


def roc_curves(found: Assessment) -> tuple[str, str] | None:
    """A picture and its caption, unless the rows are all of one class."""
    if found.classes is None or found.scores is None:
        return None
    genuine = found.truth[:, None] == found.classes
    present = np.flatnonzero(genuine.any(axis=0))
    if len(present) < 2:
        return None
    truth: Any
    scores: Any
    if len(found.classes) == 2:
        own = int(found.positive != found.classes[0])
        truth, scores = genuine[:, own], found.scores[:, own] - found.scores[:, 1 - own]
        caption = f"Accepting means predicting the class “{found.classes[own]}”."
    elif 2 < len(present) <= _MOST_CURVES:
        truth, scores = found.truth, {found.classes[column].item(): found.scores[:, column] for column in present}
        caption = "Each curve is one class against the rest."
    else:
        truth, scores = genuine.ravel(), found.scores.ravel()
        caption = "Every row is tried against every class, and the trials are pooled."
    return _drawn(lambda ax: plot.roc(truth, scores, ax=ax)), caption


def precision_recall(found: Assessment) -> str | None:
    """The positive class against the rest, unless the rows are all one or the other."""
    assert found.classes is not None and found.scores is not None
    is_positive, column = found.truth == found.positive, found.classes == found.positive
    if is_positive.all() or not is_positive.any():
        return None
    leads = found.scores[:, column][:, 0] - found.scores[:, ~column].max(axis=1)
    point: Any = None if found.precision is None else (found.recall, found.precision)
    return _drawn(lambda ax: plot.precision_recall(is_positive, leads, point=point, ax=ax))


def importances(table: Any, found: Assessment) -> str:
    label, percent = f"Rise in {found.metric.title} when the column is shuffled", found.classes is not None
    return _drawn(
        lambda ax: plot.importances(table["importance"], spread=table["spread"], label=label, percent=percent, ax=ax),
        height=1.2 + 0.22 * min(len(table), 20),
    )


def boundary(study: Study, rows: np.ndarray) -> tuple[str, str] | None:
    """The classes' regions over ``rows`` of the data. Filters see shifted images, which no plane shows."""
    if not hasattr(study.model, "classes_") or len(study.model.pipeline) == 1:
        return None
    X = encode(study.model.pipeline, take(study.data.features, rows))
    numbers = [name for name, kind in getattr(study.model.pipeline[0], "kinds_", {}).items() if kind == "number"]
    names = numbers if len(numbers) == X.shape[1] else None
    caption = "A slice through the first two principal components. Rows lie off it, so some seem misplaced."
    if X.shape[1] <= 2:
        caption = "The axes are the features after preprocessing."
    if study.model.lean:
        caption += " The regions are drawn before the threshold is moved to favour rare classes."
    return _drawn(
        lambda ax: plot.boundary(study.estimator, X, study.labels[rows], feature_names=names, ax=ax), 4.8
    ), caption


def predicted_against_true(found: Assessment) -> str:
    shown = slice(None, None, math.ceil(len(found.truth) / _MOST_POINTS))

    def draw(ax: Any) -> None:
        ax.scatter(found.truth[shown], found.prediction[shown], 9, BLUE, alpha=0.5, linewidths=0, label="Unseen rows")
        ax.axline((found.truth.mean(),) * 2, slope=1, color=GREY, linestyle="--", label="No error")
        label_axes(ax, "True value", "Prediction")
        ax.legend(frameon=False)

    return _drawn(draw)


def sample_images(data: Dataset, rows: np.ndarray) -> list[str]:
    """These rows of image data as pictures, on one grey scale."""
    images = data.images(take(data.features, rows))
    images = np.nan_to_num(images.astype(float))
    if images.ndim == 4 and images.shape[-1] != 3:
        images = images.mean(axis=-1)
    images = (images - images.min()) / (np.ptp(images) or 1)
    return [_address(imsave, image, vmin=0, vmax=1, cmap="gray") for image in images]
