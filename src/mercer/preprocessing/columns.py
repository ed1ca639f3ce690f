"""What kind of thing each column of a table holds. No label is looked at."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mercer._conventions.names import (
    CODE_NAME,
    COUNTER,
    FREE_TEXT,
    IDENTIFIER,
    SAVED_INDEX,
    SUBJECT,
    UNNAMED,
    column_role,
    is_like,
    matched,
    name_words,
)
from mercer._conventions.spelling import listing
from mercer.preprocessing.values import as_numbers, as_table, column_names, holds_dates, some_texts, unit_of
from mercer.preprocessing.words import words_per_text

FEATURE_KINDS = ("number", "category", "code", "date", "words")
UNUSED_KINDS = ("identifier", "group", "constant", "empty", "dropped")
MAX_CATEGORIES = 100
_FEWEST_ROWS = 20  # in fewer, values that never repeat are no sign of an identifier
FIRST_COLUMNS = 3  # where a table says which row is which
_FEW_AMOUNTS = 10  # such as "36 months" and "60 months"
_WHOLE = r"-?(0|[1-9]\d{0,14})"  # as a quantity is written: with no zeros in front, and short enough for a float
_LIKE_AMOUNT = r"""[^\w#]{0,3}\d[\d.,'′’ ]*\D{0,12}"""


def column_kinds(table: Any, given: Mapping[Any, str] | None = None, keep: Iterable[Any] = ()) -> dict[str, str]:
    """Sort a table's columns into numbers, categories, dates, free text, and those of no use to a model.

    An *identifier* is short text that hardly repeats, row numbers or a saved index, or whole numbers that hardly
    repeat and either have a name such as ``id`` or are codes of five digits or more in a first column with no name.

    Parameters
    ----------
    table : DataFrame of pandas or Polars
    given : mapping, optional
        Kinds for the columns that are not to be guessed.
    keep : iterable, optional
        Columns to use even if they seem to be identifiers or constants.

    Returns
    -------
    dict
        For each column, ``"number"``, ``"category"``, ``"date"``, ``"words"``, ``"identifier"``, ``"constant"``,
        ``"empty"`` or, if given so, ``"dropped"``, ``"group"`` or ``"code"``: a category whose spellings all count.
    """
    table = as_table(table)
    names = column_names(table)
    if len(set(names)) < len(names):
        raise ValueError(f"Two columns are named {next(n for n in names if names.count(n) > 1)!r}.")
    given = given or {}
    if unknown := set(given.values()) - {*FEATURE_KINDS, *UNUSED_KINDS}:
        raise ValueError(f"{unknown.pop()!r} is no kind of column; use {', '.join(FEATURE_KINDS)} or dropped.")
    settled = dict(zip(match_names(given, names), given.values(), strict=True))
    kept = set(match_names(keep, names))
    return {
        name: settled.get(position) or _kind(table, position, names, position in kept)
        for position, name in enumerate(names)
    }


def doubt_about_identifier(table: pd.DataFrame, position: int) -> str | None:
    """Why a column was taken for an identifier, if it could as well be a measurement."""
    column, names = table.iloc[:, position], column_names(table)
    if pd.api.types.is_numeric_dtype(column):
        is_doubtful = _is_nameless(position, names) and (column.astype(float).diff() == 1).mean() < 0.5
        return "it has no name, like a saved index; name it if it is a measurement" if is_doubtful else None
    if _names_codes(names[position]) or not all(re.fullmatch(_LIKE_AMOUNT, text) for text in some_texts(column)):
        return None
    if unit_of(column) is None:
        return "it is text that is not all plain numbers in one unit; write it so if it is a measurement"
    return "it is text of whole numbers, like codes; store it as numbers, or keep it, if it is a measurement"


def _kind(table: pd.DataFrame, position: int, names: list[str], keep: bool) -> str:
    column = table.iloc[:, position]
    is_decimal = column.dtype == object and pd.api.types.infer_dtype(column) in ("decimal", "floating")
    if pd.api.types.is_numeric_dtype(column) or is_decimal:
        if keep:
            return "number"
        values = column.to_numpy(np.float64, na_value=np.nan)
        values = values[~np.isnan(values)]
        if not len(values):
            return "empty"
        if len(values) == len(column) and values.min() == values.max():
            return "constant"
        return "identifier" if _numbers_identify(values, table, position, names) else "number"
    n_known, n_distinct = column.count(), column.nunique()
    if not keep and (not n_known or (n_known == len(column) and n_distinct == 1)):
        return "constant" if n_known else "empty"
    if holds_dates(column):
        return "date"
    hardly_repeats = n_known >= _FEWEST_ROWS and n_distinct > 0.9 * n_known
    if not isinstance(column.dtype, pd.CategoricalDtype) and (unit := unit_of(column)) is not None:
        # Whole numbers may be codes, as may a few decimals, and a letter after a number is not always a unit.
        has_decimals = some_texts(column).str.contains(r"\.\d").any()
        may_be_code = not has_decimals and len(unit) < 2 and (not unit or unit.isalpha())
        if (has_decimals and unit) or (not may_be_code and n_distinct > _FEW_AMOUNTS) or (keep and hardly_repeats):
            return "number"
        if not unit and n_known >= _FEWEST_ROWS and 2 * n_distinct > n_known and _spells_quantities(column):
            values = as_numbers(column)
            if not _numbers_identify(values[~np.isnan(values)], table, position, names):
                return "number"
    if n_known >= _FEWEST_ROWS and _is_free_text(column, n_distinct / n_known, n_distinct):
        return "words"
    return "identifier" if hardly_repeats and not keep else "category"


def _names_codes(name: str) -> bool:
    return is_like(name, IDENTIFIER, SUBJECT, SAVED_INDEX, CODE_NAME)


def _spells_quantities(column: pd.Series) -> bool:
    """Codes of digits are all of one length, or start with zeros. Quantities seldom are, unless their name says so."""
    texts, name = some_texts(column), str(column.name)
    if _names_codes(name) or not texts.str.fullmatch(_WHOLE).all():
        return False
    return texts.str.len().nunique() > 1 or column_role(name) in ("response", "size")


def _is_free_text(column: pd.Series, share_distinct: float, n_distinct: int) -> bool:
    """Phrases too varied to be categories. People's names may have three words, and are not that."""
    if (n_distinct <= MAX_CATEGORIES and share_distinct <= 0.5) or not len(texts := some_texts(column)):
        return False
    words = name_words(str(column.name))
    return words_per_text(texts) >= (1.5 if FREE_TEXT.fullmatch(words) else 6 if "name" in words else 3)


def _is_nameless(position: int, names: list[str]) -> bool:
    """Whether a column is among the first, and the header leaves out its name as it would an index's."""
    name = names[position]
    if is_like(name, SAVED_INDEX) and name_words(name).startswith("unnamed"):  # as pandas reads no name
        return position < FIRST_COLUMNS
    is_blank = name in ("", f"column {position + 1}") and not UNNAMED.fullmatch(names[-1])
    return is_blank and all(not other or UNNAMED.fullmatch(other) for other in names[:position])


def _could_be_index(values: np.ndarray) -> bool:
    """Whether pandas or R could have numbered rows so, which were then filtered, shuffled, resampled or joined."""
    distinct, steps = np.unique(values), np.diff(values)
    if len(distinct) < 2 or np.allclose(steps, steps[0], atol=0):
        return True
    if distinct[0] < 0:
        return False
    if (values % 1).any():  # R calls the copies of row 17 "17.1", "17.2" and so on.
        tenths = np.round(10 * values, 6)
        follows = np.isin(tenths % 10, (0, 1)) | np.isin(tenths - 1, tenths)
        return len(distinct) > 0.8 * len(values) and bool(follows.mean() > 2 / 3)
    is_in_order = (steps >= 0).all() or (steps > 0).mean() > 0.8 or (steps == 1).mean() >= 0.5
    counts_from_start = len(distinct) >= _FEWEST_ROWS and 10 * distinct[0] <= distinct[-1]
    return bool(len(distinct) > 0.9 * len(values) or is_in_order or counts_from_start)


def _are_levels(columns: pd.DataFrame) -> bool:
    """The levels of an index tell the rows apart only together, and fill much of the grid of their values."""
    sizes = columns.nunique().tolist()
    return max(sizes) < len(columns) and math.prod(sizes) <= 4 * len(columns) and not columns.duplicated().any()


def _numbers_identify(values: np.ndarray, table: pd.DataFrame, position: int, names: list[str]) -> bool:
    name, words = names[position], name_words(names[position])
    if len(names) == 1:
        return False
    if _is_nameless(position, names):
        levels = [other for other in range(min(FIRST_COLUMNS, len(names))) if _is_nameless(other, names)]
        return _could_be_index(values) or (
            position in levels and len(levels) > 1 and _are_levels(table.iloc[:, levels])
        )
    is_index = bool(SAVED_INDEX.fullmatch(words))
    if is_index and words.startswith("row") and position < FIRST_COLUMNS:
        return True
    if (values[:_FEWEST_ROWS] % 1).any() or (values % 1).any():
        return False
    if (is_index or is_like(name, IDENTIFIER, SUBJECT)) and len(np.unique(values)) > 0.9 * len(values):
        return True
    if is_index:  # Tables that were joined end to end, or sampled with replacement, repeat their indexes.
        return len(np.unique(values)) >= _FEWEST_ROWS or bool((np.diff(values) == 1).mean() > 0.8)
    if len(values) < _FEWEST_ROWS:
        return False
    steps = np.abs(np.diff(values))
    is_sorted = bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())
    is_placed = position < (1 if UNNAMED.fullmatch(name) else FIRST_COLUMNS)
    if is_placed and COUNTER.fullmatch(words) and len(np.unique(values)) > 0.9 * len(values):
        if UNNAMED.fullmatch(name) and values.min() >= 10_000:
            return True
        is_scale = (steps == steps[0]).all() and steps[0] > 1  # such as doses of 0, 5, 10
        are_years = values.min() >= 1700 and values.max() <= 2100
        could_count = np.ptp(values) <= 4 * len(values) or (is_sorted and not UNNAMED.fullmatch(name))
        # R writes a capital X. A small one is more often the x of a curve.
        if could_count and not (is_scale or are_years or name == "x"):
            return True
    counts_rows = is_sorted and 0 <= values.min() <= 3 and np.mean(steps == 1) >= 0.5
    return bool(counts_rows and (position == 0 or column_role(name) in ("none", "unnamed")))


def match_names(wanted: Iterable[Any], present: Iterable[Any]) -> list[int]:
    """The position of each wanted column: by its exact name, or else by the only one that it could be."""
    positions = {str(name): position for position, name in enumerate(present)}
    found = matched(wanted := list(map(str, wanted)), list(positions))
    if absent := [name for name in wanted if name not in found]:
        raise ValueError(f"The data has no column named {listing(absent)}. Its columns are {listing(list(positions))}.")
    return [positions[found[name]] for name in wanted]
