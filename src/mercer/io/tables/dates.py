"""Columns of dates, and whether the day or the month comes first."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mercer._contract.private import parsed_dates
from mercer._conventions import names
from mercer._conventions.spelling import DATE_OR_PERIOD, QUARTERS, SHORT_ISO, YEAR_LAST, to_year_first
from mercer.io.errors import Fix
from mercer.io.tables.cells import TextColumn, as_numpy, matching

_SLOW_PARSES = 10_000
# A spreadsheet's cell that has lost its format shows the days since an epoch. Those of 1927 to 2099 are believed.
_SERIALS = (10_000, 73_051)


def may_be_serials(name: str, numbers: np.ndarray) -> bool:
    """Whether a column's name and all its numbers suggest serial dates. They could still be a mileage at some date."""
    if numbers[0] < _SERIALS[0]:  # which spares a wide table's names the slower test
        return False
    return names.is_like(name, names.DATE) and not ((numbers < _SERIALS[0]) | (numbers >= _SERIALS[1])).any()


def read_dates(cells: TextColumn) -> np.ndarray:
    """Times with a zone become UTC."""
    source, present = cells.context.source, cells.present()
    values = pc.if_else(matching(cells.values, DATE_OR_PERIOD, present), cells.values, None)
    for pattern, month in QUARTERS:
        values = pc.replace_substring_regex(values, pattern, month)
    year_last = matching(cells.values, f"^({YEAR_LAST})", present)
    if not year_last.any():
        dates = _parse(values)
    elif source.options.dates:
        dates = _parse(_year_first(values, source.options.dates))
    else:
        orders = ["day-first", "month-first", *(["year-first"] if matching(cells.values, SHORT_ISO).any() else [])]
        readings = {order: _parse(_year_first(values, order)) for order in orders}
        dates = readings[_order(cells, readings)]
    if (serial := matching(cells.values, r"^\d{5}([.,]\d+)?$", present)).any():
        days = as_numpy(pc.replace_substring(cells.values.filter(serial), ",", ".").cast(pa.float64()))
        days = np.where((days >= _SERIALS[0]) & (days < _SERIALS[1]), days, np.nan)
        dates[serial] = cells.context.epoch + np.rint(days * 86_400).astype("timedelta64[s]")
        source.note(f"Read the numbers in column {cells.name!r} as a spreadsheet's serial dates.")
    if (stray := present & np.isnat(dates)).any():
        cells.ask_of_strays("Column {name} holds dates, but {}.", stray)
    return dates[cells.codes]


def _order(cells: TextColumn, readings: dict[str, np.ndarray]) -> str:
    shown = cells.context.shown
    failures = {order: np.isnat(dates).sum() for order, dates in readings.items()}
    orders = [order for order in readings if failures[order] == min(failures.values())]
    if len(orders) == 1:
        shown["dates"] = orders[0]
        return orders[0]
    differ = np.any([readings[order].view(np.int64) != readings[orders[0]].view(np.int64) for order in orders], axis=0)
    # With full stops, the day comes first.
    if not (differ & ~matching(cells.values, r"^\d+\.")).any():
        return orders[0]
    if shown.get("dates") not in orders:
        starts = " or the ".join(order.removesuffix("-first") for order in orders)
        fixes = [Fix("dates", order) for order in orders]
        cells.ask(f"In column {{name}}, {{}}, which may start with the {starts}.", differ, *fixes)
        return orders[0]
    cells.context.source.note(f"Read the dates in column {cells.name!r} {shown['dates']}, like the others.")
    return shown["dates"]


def _year_first(values: Any, order: str) -> Any:
    for pattern, replacement in to_year_first(order):
        values = pc.replace_substring_regex(values, pattern, replacement)
    return values


def _parse(values: Any) -> np.ndarray:
    """ISO 8601, then the format of the first value that is left, then one value at a time."""
    texts = pd.Series(values.cast(pa.string()).to_numpy(zero_copy_only=False), dtype=object)
    dates = np.full(len(texts), np.datetime64("NaT", "us"))
    for spelling in ("ISO8601", None, "mixed"):
        left = np.flatnonzero(np.isnat(dates) & texts.notna().to_numpy())
        if not len(left) or (spelling == "mixed" and len(left) > _SLOW_PARSES):
            break
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            dates[left] = parsed_dates(texts.iloc[left], spelling)
    return dates
