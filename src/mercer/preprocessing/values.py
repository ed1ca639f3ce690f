"""A DataFrame's columns as numbers or days, whether they hold those or spell them."""

import re
from typing import Any

import numpy as np
import pandas as pd

from mercer.spelling import AMOUNT

_SAMPLED = 200
_ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?"
_ZONE = r"(?<=:\d\d)(\.\d+)? ?(Z|UTC|[-+]\d\d:?\d\d)$"


def as_table(X: Any) -> Any:
    """A Polars or Arrow table as a DataFrame, so that its columns keep their names. Anything else as it is."""
    return X.to_pandas() if hasattr(X, "to_pandas") else X


def some_texts(column: pd.Series) -> pd.Series:
    """Values that are not blank, from all along the column."""
    known = column.dropna()
    texts = known.iloc[:: len(known) // _SAMPLED + 1].astype(str).str.strip()
    return texts[texts != ""]


def holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind in "Miufb":
        return column.dtype.kind == "M"
    texts = some_texts(column)
    return bool(len(texts) and texts.str.fullmatch(_ISO_DATE).all()) and _failure(column, _dates(column)) is None


def as_days(column: pd.Series) -> np.ndarray:
    """Days since 1970 on the local clock, since that is what daily and weekly habits follow."""
    if column.dtype.kind != "M":
        column = _checked(column, _dates(column), "a date such as 2024-01-31")
    return (column.dt.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def _dates(column: pd.Series) -> pd.Series:
    local = column.astype("string").str.strip().str.replace(_ZONE, r"\1", regex=True)
    return pd.to_datetime(local, format="ISO8601", errors="coerce")


def unit_of(column: pd.Series) -> str | None:
    """The one unit of a text column of amounts such as 1.37kg, "" if they are bare numbers, or else None."""
    if column.dtype.kind in "Miufb" or not len(texts := some_texts(column)):
        return None
    unit = amount["unit"] if (amount := re.match(AMOUNT, texts.iat[0])) else ""
    is_whole = all(_failure(part, _numbers(part, unit)) is None for part in (texts, column))
    return unit if is_whole else None


def as_numbers(column: pd.Series, unit: str = "") -> np.ndarray:
    """Each value with or without the ``unit``, but never with another."""
    numbers = _checked(column, _numbers(column, unit), f"a finite number{unit and ' of '}{unit}")
    return numbers.to_numpy(np.float64, na_value=np.nan)


def _numbers(column: pd.Series, unit: str) -> pd.Series:
    if unit and column.dtype.kind not in "iuf":
        column = column.astype("string").str.strip().str.removesuffix(unit).str.strip()
    return pd.to_numeric(column, errors="coerce")


def _failure(column: pd.Series, converted: pd.Series) -> tuple[Any, Any] | None:
    """The label and value of the first row that is not blank and could not be converted."""
    failed = column[((converted.isna() | converted.isin([np.inf, -np.inf])) & column.notna()).to_numpy()]
    return next(((label, value) for label, value in failed.items() if str(value).strip()), None)


def _checked(column: pd.Series, converted: pd.Series, expected: str) -> pd.Series:
    if failure := _failure(column, converted):
        label, value = failure
        row = label + 1 if isinstance(label, int) else label
        raise ValueError(f"Column {column.name!r} holds {str(value)!r} in row {row}, which is not {expected}.")
    return converted
