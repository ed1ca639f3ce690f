"""What a user can say about a file. Each option is also a flag, with dashes for underscores."""

import codecs
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mercer.io.errors import Fix, ReadError, choose

CHOICES = {
    "format": ["table", "libsvm", "arff", "xlsx", "parquet", "mat", "hdf5", "npy", "npz", "idx"],
    "samples": ["rows", "columns"],
    "image_order": ["rows", "columns"],
    "decimal": ["point", "comma"],
    "dates": ["day-first", "month-first", "year-first"],
    "case": ["ignore", "keep"],
}
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass
class ReadOptions:
    """The keyword options of `read`. None is needed unless a message asks for it.

    Attributes
    ----------
    target : str or int
        The column or variable to predict. Columns go by name, or by number counting from 1.
    labels : path
        Another file that holds the target, one value for each sample.
    variable : str
        The array that holds the samples, such as ``"X"``, ``"train/data"`` or ``"video.frames.cdata"``.
    sheet : str or int
        The sheet of a workbook.
    samples : {"rows", "columns"}
        Whether samples lie along an array's first axis or its last.
    image_shape : str or tuple of int
        Height, width and perhaps channels, as in ``"28x28"``. Image files are resized to it.
    image_order : {"rows", "columns"}
        How images were flattened. The default is by columns in a ``.mat`` file and by rows elsewhere.
    header : int
        The row that holds the column names, counting from 1, or 0 if none does.
    separator : str
        One character, ``"tab"``, or ``"space"`` for any run of white space.
    decimal : {"point", "comma"}
        The decimal mark. The other mark may then group thousands.
    dates : {"day-first", "month-first", "year-first"}
        How to read 01/02/2024 or 01-02-03.
    case : {"ignore", "keep"}
        Whether values that differ only in letter case are one category.
    missing : str or list of str
        More words that mean "no value".
    text : str or list of str
        Columns to take as text, just as they are written.
    drop : str or list of str
        Columns to leave out.
    encoding : str
        The encoding of a text file, if it is not UTF-8.
    format : {"table", "libsvm", "arff", "xlsx", "parquet", "mat", "hdf5", "npy", "npz", "idx"}
        The format, where the file's name and first bytes mislead.
    """

    target: str | int | None = None
    labels: str | os.PathLike[str] | None = None
    variable: str | None = None
    sheet: str | int | None = None
    samples: str | None = None
    image_shape: str | Sequence[int] | None = None
    image_order: str | None = None
    header: int | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    case: str | None = None
    missing: Sequence[str] = ()
    text: Sequence[str | int] = ()
    drop: Sequence[str | int] = ()
    encoding: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        self.decimal = {".": "point", ",": "comma"}.get(self.decimal or "", self.decimal)
        for option, choices in CHOICES.items():
            if getattr(self, option) not in (None, *choices):
                raise choose(f"{getattr(self, option)!r} is no value of {option}.", option, choices)
        for option in ("missing", "text", "drop"):
            typed = getattr(self, option)
            values = [typed] if isinstance(typed, str | int | float) else typed or ()
            setattr(self, option, [str(value) for value in values])
        if self.separator is not None:
            self.separator = _SEPARATORS.get(self.separator, self.separator)
            if len(self.separator.encode()) != 1 or self.separator in '"\r\n':
                raise ReadError(f"{self.separator!r} cannot separate fields.", Fix("separator", ";", "or the like"))
        if self.header is not None and (not isinstance(self.header, int) or self.header < 0):
            raise ReadError(f"{self.header!r} is no row number.", Fix("header", 1), Fix("header", 0, "for none"))
        if self.image_shape is not None and not (len(self.shape) in (2, 3) and all(self.shape)):
            raise ReadError(f"{self.image_shape!r} is no image shape.", Fix("image_shape", "28x28", "or the like"))
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ReadError(f"There is no encoding called {self.encoding!r}.") from None

    @property
    def shape(self) -> tuple[int, ...]:
        """``image_shape`` as numbers, with 0 for what is not one."""
        sides = re.split("[xX×,]", self.image_shape) if isinstance(self.image_shape, str) else self.image_shape
        return tuple(int(side) if str(side).strip().isdecimal() else 0 for side in sides or ())
