"""A column of text cells, held as its distinct values so that each is examined once."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer._conventions.spelling import LISTED, MISSING_NUMBER, quoted
from mercer.io.errors import Fix, ReadError
from mercer.io.source import Source


class TableContext:
    """What the columns of one file share: the conventions that they have shown, and the questions that they raise."""

    row_number: Callable[[int], int]  # of the row at a position in the piece at hand

    def __init__(self, source: Source, doubt_points: bool, epoch: str) -> None:
        self.source, self.options, self.epoch = source, source.options, np.datetime64(epoch, "us")
        self.like = source.like
        self.doubt_points = doubt_points or self.like.get("decimal") == "comma"
        known = {"dates": self.options.dates or self.like.get("dates"), "decimal": self.options.decimal}
        self.shown: dict[str, Any] = {name: value for name, value in known.items() if value}
        self.shown["units"] = dict(self.like.get("units", {}))
        self.problems: dict[str, list[ReadError]] = {}


class TextColumn:
    """``values[codes]`` are the column's cells, trimmed unless they must be ``exact``."""

    def __init__(self, name: str, column: Any, context: TableContext, exact: bool = False) -> None:
        self.name, self.context = name, context
        text = column.cast(pa.string())
        encoded = pc.dictionary_encode(text if exact else text.fill_null(""), "encode").combine_chunks()
        self.values = encoded.dictionary if exact else pc.utf8_trim_whitespace(encoded.dictionary)
        self.codes = encoded.indices.to_numpy()
        self.counts = np.bincount(self.codes, minlength=len(self.values))

    def among(self, words: list[str]) -> np.ndarray:
        return as_numpy(pc.is_in(self.values, pa.array(words, pa.string())))

    def present(self) -> np.ndarray:
        """Which values are no gap, if the column holds numbers or dates."""
        gaps = pa.array([word.lower() for word in [*MISSING_NUMBER, *self.context.options.missing]])
        return ~as_numpy(pc.is_in(pc.utf8_lower(self.values), gaps))

    def mostly(self, which: np.ndarray, of: np.ndarray) -> bool:
        return 2 * self.counts[which].sum() > self.counts[of].sum()

    def ask(self, cause: str, which: np.ndarray, *fixes: Fix) -> None:
        """Put a question, where the {} in ``cause`` is the first value in ``which``, as in "row 7 has 'abc'"."""
        position, problems = int(which[self.codes].argmax()), self.context.problems
        # Finding a row's number may take a pass through the file.
        row = f"row {self.context.row_number(position)}" if len(problems) < LISTED else "a row"
        place = f"{row} has {quoted(self.values[int(self.codes[position])].as_py())}"
        place += f" ({others:,} more like it)" if (others := self.counts[which].sum() - 1) else ""
        problems.setdefault(self.name, []).append(ReadError(cause.format(place, name=repr(self.name)), *fixes))

    def ask_of_strays(self, cause: str, which: np.ndarray, may_be_gaps: bool = True, keep_first: bool = False) -> None:
        """Ask whether these values are gaps, or the column is text."""
        words = self.values.filter(which).unique()
        fixes = [Fix("missing", words.to_pylist(), "for no value")] if may_be_gaps and len(words) <= LISTED else []
        fixes += [] if self.context.like else [Fix("text", [self.name], "for categories as they are written")]
        self.ask(cause, which, *(fixes[::-1] if keep_first else fixes))


def as_numpy(values: Any) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def matching(values: Any, pattern: str, among: np.ndarray | None = None) -> np.ndarray:
    values = values if among is None else pc.if_else(among, values, None)
    return as_numpy(pc.match_substring_regex(values, pattern).fill_null(False))
