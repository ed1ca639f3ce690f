"""A column as times, and the signs that a table's rows follow it."""

import numpy as np
import pandas as pd

from mercer._conventions.names import BIRTH, TIME_AS_NUMBER, is_like, name_words
from mercer._conventions.spelling import to_year_first
from mercer.preprocessing.values import as_days, as_numbers, holds_dates, spells_dates, unit_of
from mercer.tuning.subjects import MANY, Sign

CALENDAR = ("year", "month", "day", "hour", "minute")
_IN_ORDER = 0.9  # of the steps between times
_LEAST_EPOCH_SECONDS = 1e8


def find_timeline(columns: dict[str, pd.Series], has_subjects: bool) -> Sign | None:
    """The first column of dates that the rows follow, upwards or downwards, perhaps in several runs.

    A run for each subject is no sign: such a study is for new subjects, at the same stage as these.
    """
    for column, values, what in _dates(columns):
        known = values.dropna().to_numpy()
        if len(np.unique(known)) < MANY or 2 * len(known) <= len(values) or not _is_in_order(known):
            continue
        if not has_subjects or abs(np.corrcoef(values.dropna().rank(), range(len(known)))[0, 1]) >= _IN_ORDER:
            return Sign(column, values, f"the rows are in the order of {what}")
    return None


def _dates(columns: dict[str, pd.Series]) -> list[Sign]:
    found = []
    numbers = {name_words(name): name for name, values in columns.items() if values.dtype.kind in "iuf"}
    if {"year", "month"} <= numbers.keys():
        names = [numbers[part] for part in CALENDAR if part in numbers]
        digits = sum(as_numbers(columns[name]) / 100**place for place, name in enumerate(names))
        found.append(Sign(None, pd.Series(digits), f"the columns {', '.join(map(repr, names))}"))
    for name, values in columns.items():
        if values.dtype.kind in "iuf":
            # A small "time" is more often a duration, or the x of a curve.
            is_date = is_like(name, TIME_AS_NUMBER) and (
                name_words(name) != "time" or values.min() > _LEAST_EPOCH_SECONDS
            )
        else:
            is_date = spells_dates(values)
        if is_date and not is_like(name, BIRTH) and (times := _as_times(values)) is not None:
            found.append(Sign(name, pd.Series(times), f"column {name!r}"))
    return found


def _as_times(values: pd.Series) -> np.ndarray | None:
    """Dates such as 01/02/2024 are read in the only way that fits them all, or else that puts the rows in order."""
    if values.dtype.kind == "m":
        return values.dt.total_seconds().to_numpy()
    if values.dtype.kind in "iuf" or unit_of(values) == "":
        return as_numbers(values)
    if holds_dates(values):
        return as_days(values)
    if not spells_dates(values):
        return None
    codes, texts = pd.factorize(values)
    readings = []
    for order in ("day-first", "month-first"):
        ordered = pd.Series(texts, dtype="string")
        for pattern, replacement in to_year_first(order):
            ordered = ordered.str.replace(pattern, replacement, regex=True)
        if holds_dates(ordered):
            readings.append(np.append(as_days(ordered), np.nan)[codes])
    # The wrong reading leaps about, even where it mostly rises.
    readings.sort(key=lambda days: np.nansum(np.abs(np.diff(days))))
    return readings[0] if len(readings) == 1 or (readings and _is_in_order(readings[0])) else None


def row_times(values: pd.Series, name: str) -> np.ndarray:
    """Each row's time. One without takes its neighbour's, if the rows are in order."""
    if (times := _as_times(values)) is None:
        raise ValueError(f"{name!r} holds neither numbers nor dates that can be put in order, such as 2024-01-31.")
    if (absent := np.isnan(times)).any() and not _is_in_order(times):
        raise ValueError(f"Row {absent.argmax() + 1} has no {name!r}, and the rows are not in an order that shows it.")
    return pd.Series(times).ffill().bfill().to_numpy()


def _is_in_order(times: np.ndarray) -> bool:
    steps = np.diff(times[~np.isnan(times)])
    return bool(steps.any()) and max((steps > 0).sum(), (steps < 0).sum()) >= _IN_ORDER * np.count_nonzero(steps)
