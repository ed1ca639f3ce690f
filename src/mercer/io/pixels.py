"""Whether rows of numbers are flattened images, and of what shape."""

import math
from typing import Any

import numpy as np

from mercer._contract.arrays import dense
from mercer._conventions.pixels import ORDERS
from mercer.io.dataset import Dataset, Layout
from mercer.io.errors import Fix, ReadError
from mercer.io.source import Source

_SHORTEST_SIDE = 8
_MOST_PIXELS = 1 << 18
_SAMPLED_VALUES = 200_000
_CLEARLY_SMALLER = 0.9


def settle_images(data: Dataset, source: Source, like: Layout) -> None:
    """Give flat rows their image shape. They are reordered only to match the pixels of the training data."""
    options, n_features = source.options, data.features.shape[1]
    trained = tuple(like["image_shape"]) if "image_shape" in like else None
    if data.image_shape is None:
        data.image_order = options.image_order or like.get("image_order", data.image_order)
        data.image_shape = options.shape or trained
        if data.image_shape and math.prod(data.image_shape) != n_features:
            raise ReadError(
                f"Images of {spelled(data.image_shape)} do not have {n_features:,} values, as rows here do."
            )
        if not data.image_shape and not like and (line := _line_length(data.features)):
            shape = (n_features // line, line)
            data.image_shape = shape if data.image_order == "rows" else shape[::-1]
            source.note(f"The samples look like {spelled(data.image_shape)} images, flattened by {data.image_order}.")
    if trained and data.image_shape:
        if data.image_shape != trained:
            raise ReadError(
                f"The images are {spelled(data.image_shape)}, and the training images were {spelled(trained)}.",
                Fix("image_shape", spelled(trained), "to resize image files"),
            )
        if data.image_order != like["image_order"]:
            data.features = data.images().reshape((-1, n_features), order=ORDERS[like["image_order"]])
            data.image_order = like["image_order"]


def wanted_shape(source: Source, like: Layout) -> tuple[int, ...] | None:
    """The shape that images or frames are resized to, if any."""
    return source.options.shape or (tuple(like["image_shape"]) if like.get("resize") else None)


def spelled(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _line_length(features: Any) -> int | None:
    """The pixels in one line of the image, or None.

    A pixel resembles the next one and the one a whole line on, more than those a little to either side.
    """
    n_samples, n_features = features.shape
    if not _SHORTEST_SIDE**2 <= n_features <= _MOST_PIXELS:
        return None
    rows = features[:: max(1, n_samples // max(20, _SAMPLED_VALUES // n_features))]
    if hasattr(rows, "dtypes") and (rows.dtypes != "float64").any():
        return None
    rows = np.ascontiguousarray(dense(rows))
    if not ((rows.min() >= 0 and rows.max() <= 255) or abs(rows).max() <= 1):
        return None

    def change(lag: int) -> float:
        return abs(rows[:, lag:] - rows[:, :-lag]).mean()

    lengths = [n for n in range(_SHORTEST_SIDE, 4 * math.isqrt(n_features)) if n_features % n == 0]
    line = min(lengths, key=change, default=None)
    if line is None or not (line**2 <= 2 * n_features <= 4 * line**2):
        return None
    along = change(1) < _CLEARLY_SMALLER * change(line // 2)
    beside = change(line - 2), change(line + 2)
    across = change(line) < min(*beside, _CLEARLY_SMALLER * sum(beside) / 2)
    return line if along and across else None
