"""Columns of numbers: the decimal mark, thousands, currency and percent signs, and stray words."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.io.errors import Fix, ReadError
from mercer.io.source import Source
from mercer.io.tables.cells import Cells, as_numpy, matching
from mercer.spelling import CURRENCY, GROUPING, MISSING_NUMBER, MISSING_TEXT, NUMBER

_FEW = 10
_WITH_UNIT = re.compile(r"[-+\d.,]*\d ([A-Za-z°µ²³/]{1,6})")


def plain_numbers(columns: list[Any], missing: list[str]) -> list[np.ndarray | None]:
    """The quick way: each column's values if it has nothing but ordinary numbers and gaps, or else None."""
    if len(columns) > _FEW and len({column.type for column in columns}) == 1:
        joined = _plain(pa.chunked_array([chunk for column in columns for chunk in column.chunks]), missing)
        if joined is not None:
            return list(joined.reshape(len(columns), -1))
    return [_plain(column, missing) for column in columns]


def _plain(column: Any, missing: list[str]) -> np.ndarray | None:
    if not missing and (numbers := _cast(column)) is not None:
        return numbers
    if not pa.types.is_string(column.type):
        column = column.cast(pa.string())
    gaps = pa.array(MISSING_TEXT + missing)

    def without_gaps(cells: Any) -> Any:
        cells = pc.ascii_trim_whitespace(cells)
        return pc.if_else(pc.is_in(cells, gaps), None, cells)

    return None if _cast(without_gaps(column[:_FEW])) is None else _cast(without_gaps(column))


def _cast(column: Any) -> np.ndarray | None:
    try:
        # Arrow is slow to fail on many cells, so a few go first.
        for part in (column[:_FEW], column):
            numbers = pc.cast(part, pa.float64(), safe=False)
    except pa.ArrowInvalid:
        return None
    return as_numpy(numbers)


class Figures:
    """Which of a column's distinct values are numbers, under either decimal mark."""

    def __init__(self, cells: Cells, missing: list[str]) -> None:
        self.cells = cells
        self.present = ~cells.among(MISSING_NUMBER + missing, any_case=True)
        bare = pc.replace_substring(cells.values, "−", "-")
        first = cells.values[int(self.present.argmax())].as_py()
        self.unit = spaced[1] if (spaced := _WITH_UNIT.fullmatch(first)) else ""
        self.is_percent = bool(matching(bare, "%$")[self.present].all())
        sign = "%" if self.is_percent else self.unit or CURRENCY
        self.bare = pc.replace_substring_regex(bare, f"^(-?){CURRENCY}{GROUPING}?|{GROUPING}?{sign}$", r"\1")
        self.fits = {mark: matching(self.bare, pattern) & self.present for mark, pattern in NUMBER.items()}

    def are_numbers(self) -> bool:
        """Whether the column holds numbers, perhaps with stray words, rather than words or codes."""
        numbers = self.fits["point"] | self.fits["comma"]
        others = self.present & ~numbers
        if not numbers.any():
            return not others.any()
        if self.unit and numbers.sum() <= _FEW:
            return False  # Such as "36 months" and "60 months".
        # Such as (12), 12- or <0.5.
        words = others & ~matching(self.bare, r"^[^\pL\d]*\d[\d.,]*[^\pL\d]*$")
        codes = words & matching(self.bare, r"^\pL.*\d")
        counts = self.cells.counts
        if codes.sum() > _FEW and _FEW * counts[codes].sum() > counts[self.present].sum():
            return False
        return 2 * counts[words].sum() < counts[self.present].sum() or (words.sum() <= 3 and numbers.sum() > _FEW)

    def own_mark(self) -> str | None:
        """The decimal mark that the column itself shows."""
        point, comma = (self.cells.counts[fits].sum() for fits in self.fits.values())
        return None if point == comma else "point" if point > comma else "comma"

    def has_comma(self) -> bool:
        return bool((matching(self.bare, ",") & (self.fits["point"] | self.fits["comma"])).any())

    def read(self, table_mark: str | None, source: Source) -> np.ndarray:
        cells = self.cells
        mark = source.options.decimal or self.own_mark() or table_mark
        if not mark and (either := self.fits["point"] & matching(self.bare, "[.,]")).any():
            raise ReadError(
                f"In column {cells.name!r}, {cells.place(either)}, where the mark may be decimal or for thousands.",
                Fix("decimal", "comma", "if decimals follow a comma"),
                Fix("decimal", "point"),
            )
        mark = mark or "point"
        if (stray := self.present & ~self.fits[mark]).any():
            fixes = [Fix("missing", cells.first(stray), "if it means no value")]
            fixes += [] if source.like else [Fix("text", cells.name, "if the column holds categories")]
            raise ReadError(f"Column {cells.name!r} holds numbers, but {cells.place(stray)}.", *fixes)
        digits = pc.replace_substring_regex(self.bare, f"{GROUPING}|[{',' if mark == 'point' else '.'}]", "")
        numbers = as_numpy(pc.if_else(self.present, pc.replace_substring(digits, ",", "."), None).cast(pa.float64()))
        if self.unit:
            source.note(f"Read column {cells.name!r} as numbers in {self.unit}.")
        if self.is_percent and self.present.any():
            source.note(f"Read the percentages in column {cells.name!r} as fractions.")
            numbers = numbers / 100
        return numbers[cells.codes]
