"""Columns of numbers: the decimal mark, thousands, units, currency and percent signs, and stray words."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mercer._conventions.spelling import (
    AMOUNT,
    AS_MONEY,
    BIN,
    CODE,
    CURRENCY,
    GROUPING,
    MISSING_TEXT,
    NUMBER,
    PRIMES,
    unit_name,
)
from mercer.io.errors import Fix
from mercer.io.tables.cells import TextColumn, as_numpy, matching

_FEW = 10
_DEBIT = rf"^{CURRENCY}? ?(\({CURRENCY}?\d[\d.,]*\)|\d[\d.,]*-)$"  # as accounts write a negative: (12.5) or 12.5-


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
    gaps = pa.array(MISSING_TEXT + missing)

    def without_gaps(cells: Any) -> Any:
        cells = pc.ascii_trim_whitespace(cells.cast(pa.string()))
        return pc.if_else(pc.is_in(cells, gaps), None, cells)

    return None if _cast(without_gaps(column[:_FEW])) is None else _cast(without_gaps(column))


def _cast(column: Any) -> np.ndarray | None:
    try:
        # Arrow is slow to fail on many cells, so a few go first.
        for part in (column[:_FEW], column):
            numbers = pc.cast(part, pa.float64(), safe=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    return as_numpy(numbers)


class Figures:
    """Which of a column's distinct values are numbers, under either decimal mark, and in what unit."""

    def __init__(self, cells: TextColumn) -> None:
        self.cells, self.present = cells, cells.present()
        text = pc.replace_substring(cells.values, "−", "-")
        signed = pc.if_else(matching(text, r"[^-+\d.,]"), text, None)  # Arrow skips nulls, which saves time.
        for pattern, replacement in AS_MONEY if matching(signed, CURRENCY).any() else ():
            signed = pc.replace_substring_regex(signed, pattern, replacement)
        number, unit = pc.extract_regex(signed, AMOUNT).flatten()
        self.bare = pc.coalesce(number, signed, text)
        self.fits = {mark: matching(self.bare, pattern, self.present) for mark, pattern in NUMBER.items()}
        self.numbers = self.fits["point"] | self.fits["comma"]
        units = pc.if_else(self.numbers, unit, None).fill_null("").dictionary_encode()
        self.units = pd.Categorical(list(map(unit_name, units.dictionary.to_pylist())))[as_numpy(units.indices)]
        self.worded = matching(units.dictionary, rf"\pL|°|{PRIMES}")[as_numpy(units.indices)]

    def are_numbers(self) -> bool:
        """Whether the column holds numbers, perhaps with stray words, rather than words, bins or codes."""
        cells, counts, n_numbers = self.cells, self.cells.counts, self.numbers.sum()
        if not n_numbers:
            return not self.present.any()
        others = self.present & ~self.numbers
        repeat = 2 * self.present.sum() <= counts[self.present].sum()
        bins = matching(cells.values, BIN, others)
        if bins.sum() >= n_numbers or (bins.any() and repeat and n_numbers <= 2 * _FEW):
            return False
        # A few steps and a common word, as in 2, 4 and "more", are categories.
        odd = counts[others | self.worded].sum()
        if n_numbers <= _FEW // 2 and odd >= _FEW and _FEW * odd > counts[self.present].sum():
            return False
        amounts = cells.mostly(self.worded, self.present)
        if amounts and self._are_codes(repeat):
            return False
        # Neither (12) nor 12- is a word.
        words = others & ~bins & ~matching(self.bare, r"^[^\pL\d]*\d[\d.,]*[^\pL\d]*$", others)
        words |= self.worded & (not amounts)
        codes = matching(self.bare, r"^\pL.*\d", words)
        if codes.sum() > _FEW and _FEW * counts[codes].sum() > counts[self.present].sum():
            return False
        return cells.mostly(self.present & ~words, self.present) or (words.sum() <= 3 and n_numbers > _FEW)

    def _are_codes(self, repeat: bool) -> bool:
        """Like amounts, but a few such as "36 months" and "60 months", or many such as 12A and 14C."""
        n_units, are_few = len(set(self.units[self.worded])), self.numbers.sum() <= _FEW
        if matching(self.bare, "[.,]", self.worded).any():
            return n_units > (1 if are_few and repeat else 4)
        if matching(self.cells.values.filter(self.worded), CODE).all():
            return are_few or n_units > 1
        return n_units > 4 or (are_few and repeat) or self.numbers.sum() < 3

    def own_mark(self) -> str | None:
        """The decimal mark that the column itself shows."""
        point, comma = (self.cells.counts[fits].sum() for fits in self.fits.values())
        return None if point == comma else "point" if point > comma else "comma"

    def has_comma(self) -> bool:
        return bool(matching(self.bare, ",", self.numbers).any())

    def read(self, table_mark: str | None) -> np.ndarray:
        cells, context = self.cells, self.cells.context
        mark = context.options.decimal or self.own_mark() or table_mark
        if not mark and (either := matching(self.bare, "[.,]", self.fits["point"])).any():
            fixes = Fix("decimal", "comma", "if decimals follow a comma"), Fix("decimal", "point")
            cells.ask("In column {name}, {}, where the mark may be decimal or for thousands.", either, *fixes)
        fits, unit = self.fits[mark] if mark else self.numbers, self._unit()
        is_percent = unit == "%" and unit in self.units
        clash = fits & (self.units != unit) & ((self.units != "") | is_percent)
        clash &= not (context.source.for_early_model and re.fullmatch(CURRENCY, unit))
        stray = self.present & ~fits
        if clash.any() or matching(cells.values, BIN, stray).any():
            held = f"holds {'in training ' * bool(context.like)}numbers {f'in {unit}' if unit else 'with no unit'}"
            cause = f"Column {{name}} {held}, but {{}}. Write them all so, if they are measurements."
            cells.ask_of_strays(cause, clash | stray, may_be_gaps=False)
        elif (debits := matching(cells.values, _DEBIT, stray)).any():
            cause = "Column {name} holds numbers, but {}. Write a minus sign in front, if such values are negative."
            cells.ask_of_strays(cause, debits, may_be_gaps=False)
        elif stray.any():
            cells.ask_of_strays("Column {name} holds numbers, but {}.", stray)
        digits = pc.replace_substring_regex(self.bare, f"{GROUPING}|[{'.' if mark == 'comma' else ','}]", "")
        digits = pc.if_else(self.fits[mark or "point"], pc.replace_substring(digits, ",", "."), None)
        if is_percent:
            context.source.note(f"Read the percentages in column {cells.name!r} as fractions.")
        elif self.worded.any() or (re.fullmatch(CURRENCY, unit) and matching(cells.values, r"\pL", fits).any()):
            context.source.note(
                f"Read column {cells.name!r} as numbers in {repr(unit) if re.match(PRIMES, unit) else unit}."
            )
        return (as_numpy(digits.cast(pa.float64())) / (100 if is_percent else 1))[cells.codes]

    def _unit(self) -> str:
        """The training data's unit, or else the first here, if it is a currency or most values have one."""
        units, marked = self.cells.context.shown["units"], self.units != ""
        unit = self.units[marked.argmax()]
        # To a model of bare numbers, 5k is not 5.
        is_suffix = self.cells.context.like and matching(self.cells.values, r"\d\pL", self.worded).any()
        if re.fullmatch(CURRENCY, unit) or (self.cells.mostly(marked, self.numbers) and not is_suffix):
            units.setdefault(self.cells.name, unit)
        return units.get(self.cells.name, "")
