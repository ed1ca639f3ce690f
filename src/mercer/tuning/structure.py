"""What ties rows to each other, so that a random split would flatter: their groups, and their order in time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mercer._conventions.names import IDENTIFIER, PERHAPS_SUBJECT, SUBJECT, TIME_AS_NUMBER, is_like, name_words
from mercer._conventions.spelling import as_known
from mercer.preprocessing.columns import FIRST_COLUMNS, match_names
from mercer.preprocessing.values import column_names, holds_scalars, plain_column
from mercer.tuning.copies import find_copies
from mercer.tuning.subjects import find_subjects, group_numbers
from mercer.tuning.timeline import CALENDAR, find_timeline, row_times


@dataclass(frozen=True, eq=False)
class Structure:
    """Every split keeps a group on one side, and tests on rows later than those it trains on.

    Attributes
    ----------
    groups : ndarray of int or None
        Each row's group.
    times : ndarray of float or None
    group_column, time_column : str or None
        Where they were found, if in a column.
    group_sign, time_sign : str or None
        What showed them, if nobody asked for them.
    """

    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    group_column: str | None = None
    time_column: str | None = None
    group_sign: str | None = None
    time_sign: str | None = None

    def __bool__(self) -> bool:
        return self.groups is not None or self.times is not None

    @property
    def n_groups(self) -> int:
        return 0 if self.groups is None else len(np.unique(self.groups))

    def of(self, rows: np.ndarray) -> "Structure":
        """That of some rows. Within one group, or at one time, there is nothing for a split to respect."""

        def part(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None or not np.ptp(values[rows]) else values[rows]

        return replace(self, groups=part(self.groups), times=part(self.times))

    def units(self, rows: np.ndarray) -> np.ndarray | None:
        """What an interval resamples among these rows: their groups, or else about √n runs of time."""
        some = self.of(rows)
        if some.groups is not None or some.times is None:
            return some.groups
        return np.searchsorted(np.sort(some.times)[:: round(len(rows) ** 0.5)], some.times, side="right")

    def for_test_data(self) -> dict[str, str | None]:
        """The ``groups`` and ``time`` that find the same in other data: a column, "none", or None to seek signs."""
        return {
            "groups": "none" if self.groups is None else None if self.group_sign else self.group_column,
            "time": "none" if self.times is None else None if self.time_sign else self.time_column,
        }

    def rule(self) -> str:
        """What the splits do, and why, in a sentence."""
        parts = []
        if self.groups is not None:
            source = f" of {self.group_column!r}" if self.group_column and not self.group_sign else ""
            parts += [f"keep each of {self.n_groups:,} groups{source} on one side{_since(self.group_sign)}"]
        if self.times is not None:
            source = f" by {self.time_column!r}" if self.time_column and not self.time_sign else ""
            parts += [f"test on later rows{source}{_since(self.time_sign)}"]
        return f"The splits {', and '.join(parts) or 'take the rows to be independent'}."

    def check(self) -> None:
        for values, name in ((self.groups, self.group_column or "group"), (self.times, self.time_column or "time")):
            if values is not None and not np.ptp(values):
                raise ValueError(f"Every row has the same {name!r}, so no split can go by it.")

    def advice(self) -> str:
        """How to split at random after all."""
        names = [name for name, values in (("groups", self.groups), ("time", self.times)) if values is not None]
        flags, arguments = " ".join(f"--{name} none" for name in names), ", ".join(f"{name}='none'" for name in names)
        return f"To split the rows at random, give {flags}, or in Python {arguments}."


def _since(sign: str | None) -> str:
    return f", since {sign}" if sign else ""


def find_structure(
    X: Any,
    y: np.ndarray,
    classifies: bool,
    groups: Any = None,
    time: Any = None,
    aside: Mapping[str, Any] | None = None,
    kinds: Mapping[str, str] | None = None,
) -> Structure:
    """Take ``groups`` and ``time`` as `tune` describes them. If neither is given, look for their signs."""
    aside = _index_levels(X) | dict(aside or {})
    group_column, group_values = _option_column(groups, "groups", X, aside)
    time_column, time_values = _option_column(time, "time", X, aside)
    group_sign = time_sign = None
    if group_values is None and time_values is None:
        columns = _worth_a_look(X, aside)
        classes = np.unique(y, return_inverse=True)[1] if classifies else None
        if groups is None and (sign := find_subjects(columns, X, y, classes) or find_copies(X, kinds, classes)):
            group_column, group_values, group_sign = sign
        if time is None and (sign := find_timeline(columns, has_subjects=group_column is not None)):
            time_column, time_values, time_sign = sign
    codes = None if group_values is None else group_numbers(group_values)
    times = None if time_values is None else row_times(time_values, time_column or "time")
    return Structure(codes, times, group_column, time_column, group_sign, time_sign)


def _worth_a_look(X: Any, aside: dict[str, Any]) -> dict[str, pd.Series]:
    """All but those numbers that neither come first nor have a telling name, which spares a wide table."""
    found = {}
    for position, (label, dtype) in enumerate(X.dtypes.items() if isinstance(X, pd.DataFrame) else ()):
        is_named = is_like(name := str(label), SUBJECT, PERHAPS_SUBJECT, IDENTIFIER, TIME_AS_NUMBER)
        if dtype.kind not in "iuf" or is_named or position < FIRST_COLUMNS or name_words(name) in CALENDAR:
            found[name] = X.iloc[:, position]
    columns = {name: _column(values, name, X.shape[0]) for name, values in (found | aside).items()}
    return {name: values for name, values in columns.items() if holds_scalars(values)}


def where_present(options: Mapping[str, str | None], X: Any, aside: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `Structure.for_test_data` that this data can meet, since test data need not have such columns."""
    names = {*column_names(X), *aside}
    if isinstance(X, pd.DataFrame):  # A reader leaves a column empty where the file lacks it.
        names -= {str(name) for name in options.values() if name in X and name not in aside and X[name].isna().all()}
    return {option: name for option, name in options.items() if name and as_known([name], names)[0] in {*names, "none"}}


def _index_levels(X: Any) -> dict[str, Any]:
    """Those that have a name, or hold dates or text."""
    levels = map(X.index.get_level_values, range(X.index.nlevels)) if isinstance(X, pd.DataFrame) else ()
    named = {str(level.name or "index"): level for level in levels if level.name or level.dtype.kind in "MO"}
    return {name: level for name, level in named.items() if name not in X}


def _column(values: Any, name: Any, n_rows: int) -> pd.Series:
    if np.shape(values) != (n_rows,):
        raise ValueError(f"{name} needs a value for each of the {n_rows:,} rows; got shape {np.shape(values)}.")
    values = values.array if isinstance(values, pd.Series | pd.Index) else values
    return plain_column(
        pd.Series(values if hasattr(values, "isna") else np.asarray(values), name=str(name), copy=False)
    )


def _option_column(value: Any, option: str, X: Any, aside: dict[str, Any]) -> tuple[str | None, pd.Series | None]:
    """The column's name, if the option gives one, and the values."""
    names = [*column_names(X), *aside]
    if value is None or (isinstance(value, str) and value == "none" and value not in names):
        return None, None
    if np.ndim(value):
        return None, _column(value, option, X.shape[0])
    if not names:
        raise ValueError(f"The data has no named columns, so the {option} cannot be {value!r}.")
    name = names[position := match_names([value], names)[0]]
    return name, _column(aside[name] if name in aside else X.iloc[:, position], name, X.shape[0])
