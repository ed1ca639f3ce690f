"""What reading a file gives."""

from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np

from mercer._contract.arrays import dense
from mercer._conventions.pixels import ORDERS
from mercer.io.errors import Fix, ReadError


class Layout(TypedDict, total=False):
    """How a training file was read, as plain JSON. Pass it as ``like`` to read other files the same way."""

    n_features: int
    target: str | None
    target_kind: str  # "number" or "text"
    columns: dict[str, str]  # of a table, in file order and with the target: "number", "text", "date" or "dropped"
    named: bool  # whether the file gave those names; without them, columns are matched by position
    unused: list[str]  # for the caller to fill in: other files need not have these, and they are read as missing
    levels: dict[str, list[str]]  # the spelling of each category
    exact: list[str]  # the columns that the format declared to be text
    units: dict[str, str]  # the unit or currency that was written beside the numbers of a column
    missing: list[str]  # the words that were declared to mean "no value"
    decimal: str  # with dates, the conventions that the file showed, which settle doubts in another file
    dates: str
    first_index: int  # LIBSVM's index of the first feature
    image_shape: list[int]
    image_order: str
    resize: bool  # whether image files or frames were resized
    options: dict[str, Any]  # the other options that were given, which hold for another file where it fits them


@dataclass(eq=False)
class Dataset:
    """The samples of a file.

    Attributes
    ----------
    features : DataFrame, ndarray or csr_array of shape (n_samples, n_features)
        A table gives a DataFrame whose columns are float64, ``str`` or ``datetime64``, with NaN or NaT for
        missing values. LIBSVM text and sparse variables give a sparse array. The rest give float64 arrays,
        or float32 where the file holds that.
    target : ndarray of shape (n_samples,) or None
        int64 if every value is a whole number, else float64, or an object array of ``str``.
    target_name : str or None
    image_shape : tuple of int or None
        (height, width) or (height, width, channels), if the features are pixels.
    image_order : {"rows", "columns"}
        How each image is flattened: as NumPy does (order "C") or as MATLAB does (order "F").
    test : Dataset or None
        The test part, if the file holds one.
    sample_names : list of str or None
        The file of each image.
    aside : dict of str to ndarray
        What else the file says of each sample: a saved index, dropped columns, other vectors, and with ``like``
        the columns that the model does not use. Text is as it was written.
    notes : list of str
        What was assumed, skipped or mended, in sentences for the user.
    layout : Layout
    """

    features: Any = field(repr=False)
    target: np.ndarray | None = field(default=None, repr=False)
    target_name: str | None = None
    image_shape: tuple[int, ...] | None = None
    image_order: str = "rows"
    test: "Dataset | None" = None
    sample_names: list[str] | None = field(default=None, repr=False)
    notes: list[str] = field(default_factory=list)
    layout: Layout = field(default_factory=Layout, repr=False)
    aside: dict[str, Any] = field(default_factory=dict, repr=False)

    def images(self, rows: Any = None) -> np.ndarray:
        """The samples, or other ``rows`` like them, as upright images (n, height, width[, channels])."""
        if self.image_shape is None:
            raise ReadError("The shape of the images is unknown.", Fix("image_shape", "28x28", "or the like"))
        pixels = np.asarray(dense(self.features if rows is None else rows))
        return pixels.reshape((len(pixels), *self.image_shape), order=ORDERS[self.image_order])
