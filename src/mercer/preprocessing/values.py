"""A DataFrame's columns as numbers or days, whether they hold those or spell them."""

import re
from typing import Any

import numpy as np
import pandas as pd

from mercer._contract.private import parsed_dates
from mercer._conventions.spelling import AMOUNT, AS_MONEY, CURRENCY, DATE_OR_PERIOD, QUARTERS, YEAR_LAST

_SAMPLED = 200
_THOUSANDS = r"(\d),(?=\d{3}(?:,\d{3})*\.\d)"  # With no point after it, a comma may be the decimal mark.
_ZONE = r"(?<=:\d\d)(\.\d+)? ?(Z|UTC|[-+]\d\d:?\d\d)$"


def as_table(X: Any) -> Any:
    """A Polars or Arrow table as a DataFrame, so that its columns keep their names. Anything else as it is."""
    X = X.collect() if hasattr(X, "collect_schema") and hasattr(X, "collect") else X
    return X.to_pandas() if hasattr(X, "to_pandas") else X


def column_names(X: Any) -> list[str]:
    """A table's labels as text. Other data has none."""
    return list(map(str, getattr(X, "columns", ())))


def plain_column(column: pd.Series) -> pd.Series:
    """Arrow's types as NumPy's, on which every operation works."""
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    converted = column.array.__arrow_array__().to_pandas(date_as_object=False)
    return converted.set_axis(column.index).rename(column.name)


def holds_scalars(column: pd.Series) -> bool:
    """Whether the values can be counted and compared, as lists and records cannot."""
    return column.dtype != object or all(map(pd.api.types.is_scalar, column.dropna().iloc[:_SAMPLED]))


def some_texts(column: pd.Series) -> pd.Series:
    """Values that are not blank, from all along the column."""
    known = column.dropna()
    texts = known.iloc[:: len(known) // _SAMPLED + 1].astype(object).map(str).astype(str).str.strip()
    return texts[texts != ""]


def spells_dates(column: pd.Series) -> bool:
    """Whether the values are dates, or look like days, months or quarters."""
    if column.dtype.kind in "Miufbm":
        return column.dtype.kind == "M"
    texts = some_texts(column)
    return bool(len(texts)) and all(re.match(DATE_OR_PERIOD, text) for text in texts)


def holds_dates(column: pd.Series) -> bool:
    """Whether they are dates that can be read in only one way, as 01/02/2024 cannot."""
    return column.dtype.kind == "M" or (spells_dates(column) and _failure(column, _dates(column)) is None)


def as_days(column: pd.Series) -> np.ndarray:
    """Days since 1970 on the local clock, since that is what daily and weekly habits follow."""
    if (column := plain_column(column)).dtype.kind != "M":
        column = _checked(column, _dates(column), "a date such as 2024-01-31")
    return (column.dt.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def _dates(column: pd.Series) -> pd.Series:
    local = column.astype("string").str.strip().str.replace(_ZONE, r"\1", regex=True)
    dates = pd.Series(parsed_dates(local, "ISO8601"), local.index)
    left = local[dates.isna().to_numpy()].dropna().unique()
    plain = [text for text in left if re.match(DATE_OR_PERIOD, text) and not re.match(YEAR_LAST, text)]
    if not plain:
        return dates
    months = plain
    for pattern, month in QUARTERS:
        months = [re.sub(pattern, month, text) for text in months]
    others = pd.Series(parsed_dates(months, "mixed"), plain)
    return dates.where(dates.notna(), others.reindex(local).to_numpy("M8[us]"))


def unit_of(column: pd.Series) -> str | None:
    """The one unit of a text column of amounts such as 1.37kg or $7.4M, "" if they are bare numbers, or else None."""
    if column.dtype.kind in "Miufb" or not len(texts := some_texts(column)):
        return None
    unit = amount["unit"] if (amount := re.match(AMOUNT, _as_money(texts[:1]).iat[0])) else ""
    all_convert = all(_failure(part, _numbers(part, unit)) is None for part in (texts, column))
    return unit if all_convert else None


def as_numbers(column: pd.Series, unit: str = "") -> np.ndarray:
    """Each value with or without the ``unit``, but never with another."""
    numbers = _checked(column, _numbers(column, unit), f"a finite number{unit and ' of '}{unit}")
    return numbers.to_numpy(np.float64, na_value=np.nan)


def _numbers(column: pd.Series, unit: str) -> pd.Series:
    if unit and column.dtype.kind not in "iuf":
        column = column.astype("string").str.strip()
        column = _as_money(column) if re.fullmatch(CURRENCY, unit) else column
        column = column.str.removesuffix(unit).str.strip()
    return pd.to_numeric(column, errors="coerce")


def _as_money(texts: pd.Series) -> pd.Series:
    for pattern, replacement in [*AS_MONEY, (_THOUSANDS, r"\1")]:
        texts = texts.str.replace(pattern, replacement, regex=True)
    return texts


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
