"""A table of numbers, categories and dates as a matrix."""

import contextlib
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mercer.arrays import dense
from mercer.gate import plain
from mercer.memory import require_memory
from mercer.preprocessing.columns import FEATURE_KINDS, column_kinds, match_names
from mercer.preprocessing.scaling import SCALINGS, Scaler, choose_scaling

MAX_CATEGORIES = 100
_CYCLE_DAYS = {"day": 1.0, "week": 7.0, "year": 365.2425}


class TableEncoder(TransformerMixin, BaseEstimator):
    """Encode a DataFrame, finding its columns by name.

    Numbers go through a `Scaler`. A category becomes a 0/1 column for each of its commonest values, whatever
    their letter case; a missing value is a value of its own, and a rare or unseen one is all zeros. A code is a
    category in which "Aa" is not "AA", nor "01" "1". A date becomes a standardised time, and a point on a circle
    for each of the day, week and year that the training dates go round twice.

    Parameters
    ----------
    kinds : mapping, optional
        Kinds by column name, as from `column_kinds`, which guesses those that are left out.
    scaling : str
        As for `Scaler`.

    Attributes
    ----------
    kinds_ : dict
        The kind of every training column, in order.
    numbers_, times_ : Scaler or None
    categories_ : dict
        The values that have a column, for each category. The empty string is the missing value.
    cycles_ : dict
        The cycles that are encoded, for each date.
    """

    def __init__(self, kinds: Mapping[str, str] | None = None, scaling: str = "auto") -> None:
        self.kinds = kinds
        self.scaling = scaling

    def fit(self, X: Any, y: Any = None) -> Self:
        table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
        self.kinds_ = column_kinds(table, self.kinds)
        if not set(self.kinds_.values()) & set(FEATURE_KINDS):
            found = ", ".join(f"{name!r} ({kind})" for name, kind in list(self.kinds_.items())[:5])
            raise ValueError(f"No column is left to learn from: {found or 'there are none'}.")
        numbers, categories, days = self._split(table)
        self.numbers_ = Scaler(self.scaling).fit(numbers) if numbers.shape[1] else None
        self.categories_ = {name: _commonest(*coded) for name, coded in categories.items()}
        self.times_ = Scaler("standard").fit(np.column_stack(list(days.values()))) if days else None
        self.cycles_ = {name: _cycles(values) for name, values in days.items()}
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        numbers, categories, days = self._split(X if isinstance(X, pd.DataFrame) else self._named(X))
        numbers = self.numbers_.transform(numbers) if self.numbers_ else numbers
        if not (categories or days):
            return numbers
        times, start = self._times(days) if days else numbers[:, :0], numbers.shape[1]
        width = start + sum(map(len, self.categories_.values())) + times.shape[1]
        require_memory(8 * len(numbers) * width, f"Encoding {len(numbers):,} rows as {width:,} columns")
        matrix = np.zeros((len(numbers), width))
        matrix[:, :start] = numbers
        for name, (codes, values) in categories.items():
            place = {value: position for position, value in enumerate(self.categories_[name], start)}
            places = np.array([place.get(value, -1) for value in self._as_trained(name, values)])[codes]
            rows = np.flatnonzero(places >= 0)
            matrix[rows, places[rows]] = 1
            start += len(place)
        matrix[:, start:] = times
        return matrix

    def _as_trained(self, name: str, values: list[str]) -> list[str]:
        """A code that training did not spell so stands for the only one, if any, that it could be."""
        if self.kinds_[name] != "code":
            return values
        known = set(self.categories_[name])
        counts = Counter(map(canonical, known))
        only = {canonical(value): value for value in known if counts[canonical(value)] == 1}
        return [value if value in known else only.get(canonical(value), value) for value in values]

    def _times(self, days: dict[str, np.ndarray]) -> np.ndarray:
        assert self.times_
        blocks = [self.times_.transform(np.column_stack(list(days.values())))]
        for name, values in days.items():
            angles = 2 * np.pi * values[:, None] / [_CYCLE_DAYS[cycle] for cycle in self.cycles_[name]]
            blocks += [np.nan_to_num(np.cos(angles)), np.nan_to_num(np.sin(angles))]
        return np.hstack(blocks)

    def describe(self) -> dict[str, str]:
        """What is done with each column, in words."""
        check_is_fitted(self)
        said = {name: f"left out ({kind})" for name, kind in self.kinds_.items()}
        if self.numbers_:
            for position, name in enumerate(self._columns("number")):
                filled = position in self.numbers_.incomplete_
                said[name] = f"number, {SCALINGS[self.numbers_.scaling_]}" + filled * ", gaps get the mean"
        for name, values in self.categories_.items():
            extent = "the commonest " * (len(values) == MAX_CATEGORIES)
            said[name] = f"category, a column for each of {extent}{len(values)} values"
        for name, cycles in self.cycles_.items():
            said[name] = "date, as elapsed time" + "".join(f", time of {cycle}" for cycle in cycles)
        return said

    def unseen(self, X: pd.DataFrame) -> dict[str, list[str]]:
        """The values of each category that training never showed, where it gave every value a column."""
        found = {}
        for name, position in zip(self.categories_, match_names(self.categories_, X.columns.tolist()), strict=True):
            codes, values = _coded(X.iloc[:, position], self.kinds_[name])
            values = self._as_trained(name, values)
            new = {values[code] for code in np.flatnonzero(np.bincount(codes))} - set(self.categories_[name])
            if new and len(self.categories_[name]) < MAX_CATEGORIES:
                found[name] = sorted(new)
        return found

    def _columns(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.kinds_.items() if kind in kinds]

    def _named(self, X: Any) -> pd.DataFrame:
        """Rows without names must hold every training column, in order."""
        X = np.asarray(dense(plain(X)))
        table = pd.DataFrame(X.reshape(len(X), -1)).infer_objects()
        if table.shape[1] != len(self.kinds_):
            raise ValueError(f"The model needs {len(self.kinds_)} columns, and the data has {table.shape[1]}.")
        return table.set_axis(list(self.kinds_), axis=1)

    def _split(self, table: pd.DataFrame) -> tuple[np.ndarray, dict[str, Any], dict[str, np.ndarray]]:
        used = self._columns(*FEATURE_KINDS)
        position = dict(zip(used, match_names(used, table.columns.tolist()), strict=True))
        return (
            _numbers(table.iloc[:, [position[name] for name in self._columns("number")]]),
            {
                name: _coded(table.iloc[:, position[name]], self.kinds_[name])
                for name in self._columns("category", "code")
            },
            {name: _days(table.iloc[:, position[name]]) for name in self._columns("date")},
        )


def transformer_for(
    X: Any, scaling: str = "auto", kinds: Mapping[str, str] | None = None, dense: bool = False
) -> TableEncoder | Scaler:
    """An unfitted `TableEncoder` for a DataFrame, or `Scaler` for other data.

    The columns' kinds and the method of scaling are settled here, so that every fold treats the data alike.
    """
    if not isinstance(X, pd.DataFrame):
        return Scaler(choose_scaling(X) if scaling == "auto" else scaling, dense)
    encoder = TableEncoder(kinds, scaling).fit(X)
    return TableEncoder(encoder.kinds_, encoder.numbers_.scaling_ if encoder.numbers_ else "none")


def _numbers(block: pd.DataFrame) -> np.ndarray:
    with contextlib.suppress(ValueError, TypeError):
        values = block.to_numpy(np.float64, na_value=np.nan)
        if not np.isinf(values).any():
            return values
    columns = [_checked(c, pd.to_numeric(c, errors="coerce"), "a finite number") for _, c in block.items()]
    return np.column_stack([column.to_numpy(np.float64, na_value=np.nan) for column in columns])


def _days(column: pd.Series) -> np.ndarray:
    """Days since 1970 on the local clock, since that is what daily and weekly habits follow."""
    if not pd.api.types.is_datetime64_any_dtype(column):
        dates = pd.to_datetime(column.astype("string"), format="ISO8601", errors="coerce")
        column = _checked(column, dates, "a date such as 2024-01-31")
    return (column.dt.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def _checked(column: pd.Series, converted: pd.Series, expected: str) -> pd.Series:
    failed = (converted.isna() | converted.isin([np.inf, -np.inf])) & column.notna()
    if failed.any():
        label, value = next(iter(column[failed].items()))
        row = label + 1 if isinstance(label, int) else label
        raise ValueError(f"Column {column.name!r} holds {str(value)!r} in row {row}, which is not {expected}.")
    return converted


def _coded(column: pd.Series, kind: str) -> tuple[np.ndarray, list[str]]:
    """Each row's position in a list of canonical values, whose last stands for a missing one."""
    codes, values = pd.factorize(column.array)
    return codes % (len(values) + 1), [*map(str if kind == "code" else canonical, values.tolist()), ""]


def canonical(value: Any) -> str:
    """One spelling for 3, 3.0 and "03", which a reader gives according to the rest of the column."""
    text = str(value).strip().casefold()
    whole, _, fraction = text.partition(".")
    return str(int(whole)) if whole.removeprefix("-").isdecimal() and not fraction.strip("0") else text


def _commonest(codes: np.ndarray, values: list[str]) -> list[str]:
    counts: Counter[str] = Counter()
    for value, count in zip(values, np.bincount(codes, minlength=len(values)), strict=True):
        counts[value] += count
    return sorted(sorted(+counts, key=lambda value: (-counts[value], value))[:MAX_CATEGORIES])


def _cycles(days: np.ndarray) -> list[str]:
    """The cycles that the dates go round twice, and along which they differ."""
    known = np.unique(days[~np.isnan(days)])
    if len(known) < 2:
        return []
    span, step = np.ptp(known), np.diff(known).min()
    return [cycle for cycle, period in _CYCLE_DAYS.items() if span >= 2 * period and step < period / 2]
