"""``mercer detect``: where a pattern lies in a scene."""

from pathlib import Path
from typing import Annotated, Any

from mercer._conventions.spelling import listing
from mercer.cli import console
from mercer.cli.files import check_outputs, write_plot
from mercer.cli.options import FilterName, Json, Plot, Reading, argument, option, subcommand, table_option
from mercer.cli.writing import write_table

_LUMA = (0.299, 0.587, 0.114)


@subcommand
def detect(
    examples: Annotated[Path, argument("Aligned images of the pattern, all of one size.", "EXAMPLES")],
    scene: Annotated[Path, argument("The image to search.", "SCENE")],
    *,
    reading: Reading,
    label: Annotated[
        str | None, option("--class", help="Which class of labelled examples to look for.", metavar="LABEL")
    ] = None,
    filter: Annotated[FilterName, option(help="mosse, otsdf, mace, ecpsdf, asef or mmcf.", metavar="NAME")] = "mosse",
    threshold: Annotated[
        float | None, option(help="The least peak-to-sidelobe ratio of a detection.", metavar="PSR")
    ] = None,
    most: Annotated[int | None, option(help="Keep only this many of the best.", metavar="N", min=1)] = None,
    out: Annotated[
        Path | None, table_option("A .csv, .xlsx, .parquet or other table, in place of standard output.")
    ] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Find a pattern in a scene with a correlation filter. Each row is a box, best first, in pixels from 0.

    Example: mercer detect logos/ page.png --plot found.png
    """
    check_outputs([out, plot], [examples, scene, reading.get("labels")])

    from mercer import filters, io

    data = io.read(examples, labelled=False, **reading)
    console.say(*data.notes)
    images, wanted, picture = data.images(), _wanted(data, label), io.read_array(scene)
    if images.shape[3:] == (3,) and picture.ndim == 2:
        images = images @ _LUMA
    elif images.ndim == 3 and picture.shape[2:] == (3,):
        picture = picture @ _LUMA
    model = getattr(filters, filter.upper())()
    # The margin filter learns from what the pattern is not; the others need only the pattern.
    model = model.fit(images, wanted.astype(float)) if filter == "mmcf" else model.fit(images[wanted])
    found = model.detect(picture, max_detections=most, **({} if threshold is None else {"threshold": threshold}))
    height, width = images.shape[1:3]
    boxes = [
        {"row": row, "column": column, "height": height, "width": width, "score": score}
        for (row, column), score in zip(found.positions.tolist(), found.scores.tolist(), strict=True)
    ]
    if out or not json:
        write_table(out, [{key: [box[key] for box in boxes] for key in ("row", "column", "height", "width", "score")}])
    if plot:
        write_plot(plot, lambda figure: _draw_boxes(figure.add_subplot(), picture, boxes), (7.4, 7))
    if json:
        console.show_json({"n_examples": wanted.sum(), "detections": boxes})
    console.say(f"Found {len(boxes):,}, with a filter from {wanted.sum():,} of {len(images):,} examples.")
    if not boxes and len(best := model.detect(picture, threshold=0, max_detections=1).scores):
        console.say(f"The best place scores {best[0]:.1f}. Lower --threshold, or align the examples more closely.")


def _wanted(data: Any, label: str | None) -> Any:
    """Which examples show the pattern."""
    import numpy as np

    labels = np.full(data.features.shape[0], "") if data.target is None else data.target.astype(str)
    classes = np.unique(labels).tolist()
    if label is None and len(classes) == 1:
        return labels == classes[0]
    if label not in classes:
        choices = f"the classes {listing(classes, str)}; choose one with --class"
        raise ValueError(f"The examples have {'no classes' if data.target is None else choices}.")
    return labels == label


def _draw_boxes(ax: Any, picture: Any, boxes: list[dict[str, Any]]) -> None:
    from matplotlib.patches import Rectangle

    from mercer.plot.style import ORANGE

    ax.imshow((picture - picture.min()) / ((picture.max() - picture.min()) or 1), cmap="gray")
    for box in boxes:
        corner = (box["column"] - 0.5, box["row"] - 0.5)
        ax.add_patch(Rectangle(corner, box["width"], box["height"], fill=False, edgecolor=ORANGE, linewidth=2))
        ax.annotate(f"{box['score']:.1f}", corner, va="top", bbox={"color": ORANGE, "pad": 1})
    ax.set(xlabel="Column", ylabel="Row", title="Detections, with their peak-to-sidelobe ratios")
