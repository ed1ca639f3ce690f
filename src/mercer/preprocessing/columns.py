"""What kind of thing each column of a table holds. No label is looked at."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

FEATURE_KINDS = ("number", "category", "code", "date")
UNUSED_KINDS = ("identifier", "constant", "empty", "dropped")
_FEWEST_ROWS = 20  # in fewer, values that never repeat are no sign of an identifier
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|index|uuid|key)($|[\W_])|^unnamed)|[a-z](Id|ID)$")


def column_kinds(
    table: pd.DataFrame, given: Mapping[Any, str] | None = None, keep: Iterable[Any] = ()
) -> dict[str, str]:
    """Sort a table's columns into numbers, categories, dates, and those of no use to a model.

    An *identifier* is text that hardly repeats, a row counter, or whole numbers that hardly repeat and either
    have a name such as ``id`` or are codes of five digits or more in a first column with no name.

    Parameters
    ----------
    table : DataFrame
    given : mapping, optional
        Kinds for the columns that are not to be guessed.
    keep : iterable, optional
        Columns to use even if they seem to be identifiers or constants.

    Returns
    -------
    dict
        For each column, ``"number"``, ``"category"``, ``"date"``, ``"identifier"``, ``"constant"``,
        ``"empty"`` or, if given so, ``"dropped"`` or ``"code"``: a category whose spellings all count.
    """
    names = list(map(str, table.columns.tolist()))
    if len(set(names)) < len(names):
        raise ValueError(f"Two columns are named {next(n for n in names if names.count(n) > 1)!r}.")
    given = given or {}
    if unknown := set(given.values()) - {*FEATURE_KINDS, *UNUSED_KINDS}:
        raise ValueError(f"{unknown.pop()!r} is no kind of column; use {', '.join(FEATURE_KINDS)} or dropped.")
    settled = dict(zip(match_names(given, names), given.values(), strict=True))
    for position in match_names(keep, names):
        settled.setdefault(position, _kind_by_type(table.iloc[:, position]))
    return {
        name: settled.get(position) or _kind(table.iloc[:, position], position, len(names))
        for position, name in enumerate(names)
    }


def _kind_by_type(column: pd.Series) -> str:
    if pd.api.types.is_datetime64_any_dtype(column):
        return "date"
    return "number" if pd.api.types.is_numeric_dtype(column) else "category"


def _kind(column: pd.Series, position: int, n_columns: int) -> str:
    name = str(column.name)
    if _kind_by_type(column) == "number":
        values = column.to_numpy(np.float64, na_value=np.nan)
        values = values[~np.isnan(values)]
        if not len(values):
            return "empty"
        if len(values) == len(column) and values.min() == values.max():
            return "constant"
        return "identifier" if n_columns > 1 and _numbers_identify(values, name, position) else "number"
    n_known, n_distinct = column.count(), column.nunique()
    if not n_known:
        return "empty"
    if n_known == len(column) and n_distinct == 1:
        return "constant"
    if _kind_by_type(column) == "date":
        return "date"
    return "identifier" if n_known >= _FEWEST_ROWS and n_distinct > 0.9 * n_known else "category"


def _numbers_identify(values: np.ndarray, name: str, position: int) -> bool:
    named = _IDENTIFIER_NAME.search(name)
    if not (named or position == 0) or (values % 1).any():
        return False
    hardly_repeat = len(np.unique(values)) > 0.9 * len(values)
    if named and not name.casefold().endswith(("_index", " index")):
        return hardly_repeat
    counts_rows = values[0] in (0, 1) and (np.diff(values) == 1).all()
    is_code = re.fullmatch(r"(column )?\d+", name) and hardly_repeat and values.min() >= 10_000
    return len(values) >= _FEWEST_ROWS and bool(counts_rows or is_code)


def match_names(wanted: Iterable[Any], present: Iterable[Any]) -> list[int]:
    """The position of each wanted column: by its exact name, or else ignoring case and outer spaces."""
    wanted, names = list(map(str, wanted)), list(map(str, present))
    positions = dict(zip(names, range(len(names)), strict=True))
    if inexact := [name for name in wanted if name not in positions]:
        loose: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            loose.setdefault(name.strip().casefold(), []).append(position)
        if absent := [name for name in inexact if len(loose.get(name.strip().casefold(), ())) != 1]:
            raise ValueError(f"The data has no column named {_some(absent)}. Its columns are {_some(names)}.")
        positions |= {name: loose[name.strip().casefold()][0] for name in inexact}
    return [positions[name] for name in wanted]


def _some(names: list[str], most: int = 12) -> str:
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
