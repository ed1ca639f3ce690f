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
        float | None,
        option(
            help="The least peak-to-sidelobe ratio of a detection. By default 8, unless it matches an example.",
            metavar="PSR",
        ),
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

    import numpy as np

    from mercer import filters, io
    from mercer.filters.images import is_one_picture
    from mercer.plot import detections

    data = io.read(examples, labelled=False, **reading)
    console.say(*data.notes)
    if data.image_shape is None and isinstance(data.features, np.ndarray) and is_one_picture(data.features):
        matrix = io.read_array(examples, **reading)
        console.say(f"Took {examples} as one image.")
        data = io.Dataset(matrix.reshape(1, -1), image_shape=matrix.shape)
    images, wanted, picture = data.images(), _wanted(data, label), io.read_array(scene)
    if images.shape[3:] == (3,) and picture.ndim == 2:
        images = images @ _LUMA
    elif images.ndim == 3 and picture.shape[2:] == (3,):
        picture = picture @ _LUMA
    model = getattr(filters, filter.upper())()
    # The margin filter learns from what the pattern is not; the others need only the pattern.
    model = model.fit(images, wanted.astype(float)) if filter == "mmcf" else model.fit(images[wanted])
    found = model.detect(picture, threshold, max_detections=most)
    height, width = images.shape[1:3]
    boxes = [
        {"row": row, "column": column, "height": height, "width": width, "score": score}
        for (row, column), score in zip(found.positions.tolist(), found.scores.tolist(), strict=True)
    ]
    if out or not json:
        write_table(out, [{key: [box[key] for box in boxes] for key in ("row", "column", "height", "width", "score")}])
    if plot:
        title = "Detections, with their peak-to-sidelobe ratios"
        write_plot(
            plot, lambda figure: detections(model, picture, found, title=title, ax=figure.add_subplot()), (7.4, 7)
        )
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
