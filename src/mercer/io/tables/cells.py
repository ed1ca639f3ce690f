"""A column of text cells, held as its distinct values so that each is examined once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.io.errors import quoted


class Cells:
    """``values[codes]`` are the column's cells, trimmed. ``row_number`` maps a position to the file's row."""

    def __init__(self, name: str, column: Any, row_number: Callable[[int], int]) -> None:
        self.name, self.row_number = name, row_number
        encoded = pc.dictionary_encode(column.cast(pa.string()).fill_null("")).combine_chunks()
        self.values = pc.utf8_trim_whitespace(encoded.dictionary)
        self.codes = encoded.indices.to_numpy()
        self.counts = np.bincount(self.codes, minlength=len(self.values))

    def among(self, words: list[str], any_case: bool = False) -> np.ndarray:
        values = pc.utf8_lower(self.values) if any_case else self.values
        return as_numpy(pc.is_in(values, pa.array([w.lower() if any_case else w for w in words], pa.string())))

    def first(self, marked: np.ndarray) -> str:
        """The first marked value in the file."""
        return self.values[int(self.codes[marked[self.codes].argmax()])].as_py()

    def place(self, marked: np.ndarray) -> str:
        """Where the first marked value is, as in "row 7 has 'abc'"."""
        row = self.row_number(int(marked[self.codes].argmax()))
        others = self.counts[marked].sum() - 1
        return f"row {row} has {quoted(self.first(marked))}" + (f" ({others:,} more like it)" if others else "")


def as_numpy(values: Any) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def matching(values: Any, pattern: str) -> np.ndarray:
    return as_numpy(pc.match_substring_regex(values, pattern))
