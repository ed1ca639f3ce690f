"""A table of numbers, categories, dates and free text as a matrix."""

import contextlib
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mercer._contract.arrays import dense
from mercer._contract.gate import plain
from mercer._conventions.spelling import as_known, slips
from mercer._machine.memory import require_memory
from mercer.preprocessing.columns import (
    FEATURE_KINDS,
    MAX_CATEGORIES,
    column_kinds,
    doubt_about_identifier,
    match_names,
)
from mercer.preprocessing.scaling import Scaler, choose_scaling, treatment
from mercer.preprocessing.values import as_days, as_numbers, as_table, unit_of
from mercer.preprocessing.words import MAX_WORDS, learn_words, weigh_words

_MOST_DENSE_WORDS = 500
_CYCLE_DAYS = {"day": 1.0, "week": 7.0, "year": 365.2425}


class TableEncoder(TransformerMixin, BaseEstimator):
    """Encode a DataFrame of pandas or Polars, finding its columns by name.

    Numbers go through a `Scaler`. A category becomes a 0/1 column for each of its commonest values, with slips of
    spelling mended; a missing value is a value of its own, and a rare or unseen one is all zeros. A code is a
    category in which "RED" is not "red". A date becomes a standardised time, and a point on a circle for each of
    the day, week and year that the training dates go round twice. Free text becomes a TF-IDF weight for each word,
    and makes the matrix sparse.

    Parameters
    ----------
    kinds : mapping, optional
        Kinds by column name, as from `column_kinds`, which guesses those that are left out.
    scaling : str
        As for `Scaler`.
    dense : bool
        Keep the matrix dense, with only the 500 commonest words of each text column.
    timeline : str, optional
        A date or number column in which new rows come later. Their elapsed time is held at the last training row's,
        since a kernel model knows nothing far from its rows.

    Attributes
    ----------
    kinds_ : dict
        The kind of every training column, in order.
    numbers_, times_ : Scaler or None
    categories_ : dict
        The values that have a column, for each category. The empty string is the missing value.
    cycles_ : dict
        The cycles that are encoded, for each date.
    units_ : dict
        The unit of each column of numbers that came as text, such as "kg".
    words_ : dict
        The words and their weights, for each column of free text.
    latest_ : dict
        The last training value of the timeline, if there is one. A date is in days since 1970.
    doubts_ : dict
        Why a column was left out as an identifier, for each that could as well be a measurement.
    """

    doubts_: dict[str, str] | None = None  # in models that were saved without them

    def __init__(
        self,
        kinds: Mapping[str, str] | None = None,
        scaling: str = "auto",
        dense: bool = False,
        timeline: str | None = None,
    ) -> None:
        self.kinds = kinds
        self.scaling = scaling
        self.dense = dense
        self.timeline = timeline

    def fit(self, X: Any, y: Any = None) -> Self:
        if not isinstance(table := as_table(X), pd.DataFrame):
            every_kind = self.kinds if len(self.kinds or ()) == np.shape(table)[1] else None
            table = _named(table, every_kind or range(np.shape(table)[1]))
        numbers, categories, days, texts = self._settle(table)
        self.doubts_ = {
            name: doubt
            for position, (name, kind) in enumerate(self.kinds_.items())
            if kind == "identifier" and (doubt := doubt_about_identifier(table, position))
        }
        self.numbers_ = Scaler(self.scaling).fit(numbers) if numbers.shape[1] else None
        self.categories_ = {
            name: _commonest(codes, values, self.kinds_[name]) for name, (codes, values) in categories.items()
        }
        self.times_ = Scaler("standard").fit(np.column_stack(list(days.values()))) if days else None
        self.cycles_ = {name: _cycles(values) for name, values in days.items()}
        elapsed = dict(zip(self._columns("number"), numbers.T, strict=True)) | days if self.timeline else {}
        self.latest_ = {
            name: float(np.fmax.reduce(values)) for name, values in elapsed.items() if name == self.timeline
        }
        most = _MOST_DENSE_WORDS if self.dense else MAX_WORDS
        self.words_ = {name: learn_words(column, most) for name, column in texts.items()}
        return self

    def _settle(self, table: pd.DataFrame) -> tuple[Any, ...]:
        """Learn the columns' kinds and units, and split the table by them."""
        self.kinds_ = column_kinds(table, self.kinds)
        if not set(self.kinds_.values()) & set(FEATURE_KINDS):
            found = ", ".join(f"{name!r} ({kind})" for name, kind in list(self.kinds_.items())[:5])
            raise ValueError(f"No column is left to learn from: {found or 'there are none'}.")
        spelt = [
            (name, position)
            for position, ((name, kind), dtype) in enumerate(zip(self.kinds_.items(), table.dtypes, strict=True))
            if kind == "number" and dtype.kind not in "iufb"
        ]
        self.units_ = {name: unit for name, position in spelt if (unit := unit_of(table.iloc[:, position]))}
        return self._split(table)

    @property
    def n_features_in_(self) -> int:
        return len(self.kinds_)

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(list(self.kinds_), object)

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        table = as_table(X)
        numbers, categories, days, texts = self._split(
            table if isinstance(table, pd.DataFrame) else _named(table, self.kinds_)
        )
        if self.latest_.keys() - days:
            numbers = np.minimum(numbers, [self.latest_.get(name, np.inf) for name in self._columns("number")])
        with config_context(transform_output="default"):  # for the scalers within
            matrix = self._matrix(self.numbers_.transform(numbers) if self.numbers_ else numbers, categories, days)
        if not texts:
            return matrix
        blocks = [sp.csr_matrix(matrix), *(weigh_words(column, self.words_[name]) for name, column in texts.items())]
        joined = sp.hstack(blocks, format="csr")
        if self.dense:
            require_memory(8 * math.prod(joined.shape), f"Encoding {len(table):,} rows as {joined.shape[1]:,} columns")
        return dense(joined) if self.dense else joined

    def _matrix(self, numbers: np.ndarray, categories: dict[str, Any], days: dict[str, np.ndarray]) -> np.ndarray:
        if not (categories or days):
            return numbers
        times, start = self._times(days) if days else numbers[:, :0], numbers.shape[1]
        width = start + sum(map(len, self.categories_.values())) + times.shape[1]
        require_memory(8 * len(numbers) * width, f"Encoding {len(numbers):,} rows as {width:,} columns")
        matrix = np.zeros((len(numbers), width))
        matrix[:, :start] = numbers
        for name, (codes, values) in categories.items():
            place = {value: position for position, value in enumerate(self.categories_[name], start)}
            places = np.array([place.get(value, -1) for value in as_known(values, place)])[codes]
            rows = np.flatnonzero(places >= 0)
            matrix[rows, places[rows]] = 1
            start += len(place)
        matrix[:, start:] = times
        return matrix

    def _times(self, days: dict[str, np.ndarray]) -> np.ndarray:
        assert self.times_
        elapsed = [np.minimum(values, self.latest_.get(name, np.inf)) for name, values in days.items()]
        blocks = [self.times_.transform(np.column_stack(elapsed))]
        for name, values in days.items():
            angles = 2 * np.pi * values[:, None] / [_CYCLE_DAYS[cycle] for cycle in self.cycles_[name]]
            blocks += [np.nan_to_num(np.cos(angles)), np.nan_to_num(np.sin(angles))]
        return np.hstack(blocks)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each column of the matrix, such as "age", "age_missing", "town_Leeds" or "born_year_cos"."""
        check_is_fitted(self)
        if input_features is not None and len(input_features) != len(self.kinds_):
            raise ValueError(f"input_features should have length equal to the {len(self.kinds_)} training columns.")
        called = dict(zip(self.kinds_, self.kinds_ if input_features is None else input_features, strict=True))

        def scaled(scaler: Scaler | None, kind: str) -> list[str]:
            return list(scaler.get_feature_names_out([called[name] for name in self._columns(kind)])) if scaler else []

        names = scaled(self.numbers_, "number")
        for name, values in self.categories_.items():
            names += [f"{called[name]}_{value or 'missing'}" for value in values]
        names += scaled(self.times_, "date")
        for name, cycles in self.cycles_.items():
            names += [f"{called[name]}_{cycle}_{wave}" for wave in ("cos", "sin") for cycle in cycles]
        for name, vocabulary in self.words_.items():
            names += [f"{called[name]}_{word}" for word in vocabulary.words]
        return np.array(names, object)

    def describe(self) -> dict[str, str]:
        """What is done with each column, in words."""
        check_is_fitted(self)
        said = {name: f"left out ({kind})" for name, kind in self.kinds_.items()}
        for name, doubt in (self.doubts_ or {}).items():
            said[name] += f", since {doubt}"
        if self.numbers_:
            for position, name in enumerate(self._columns("number")):
                said[name] = treatment(self.numbers_, position in self.numbers_.incomplete_, self.units_.get(name, ""))
        for name, values in self.categories_.items():
            extent = "the commonest " * (len(values) == MAX_CATEGORIES)
            said[name] = f"category, a column for each of {extent}{len(values)} values"
        for name, cycles in self.cycles_.items():
            said[name] = "date, as elapsed time" + "".join(f", time of {cycle}" for cycle in cycles)
        for name in self.latest_:
            said[name] += "; later rows count as the latest in training"
        for name, vocabulary in self.words_.items():
            said[name] = f"free text, a column for each of {len(vocabulary.words):,} words"
        return said

    def unseen(self, X: pd.DataFrame) -> dict[str, list[str]]:
        """The values of each category that training never showed, where it gave every value a column."""
        found = {}
        for name, position in zip(self.categories_, match_names(self.categories_, X.columns.tolist()), strict=True):
            codes, values = _coded(X.iloc[:, position])
            values = as_known(values, self.categories_[name])
            new = {values[code] for code in np.flatnonzero(np.bincount(codes))} - set(self.categories_[name])
            if new and len(self.categories_[name]) < MAX_CATEGORIES:
                found[name] = sorted(new)
        return found

    def _columns(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.kinds_.items() if kind in kinds]

    def _split(self, table: pd.DataFrame) -> tuple[Any, ...]:
        """The numbers as a matrix; and by name the coded categories, the dates in days, and the free text."""
        used = self._columns(*FEATURE_KINDS)
        position = dict(zip(used, match_names(used, table.columns.tolist()), strict=True))
        faults = []

        def converted(convert: Any, name: str, *more: Any) -> np.ndarray:
            try:
                return convert(table.iloc[:, position[name]], *more)
            except ValueError as error:
                faults.append(str(error))
                return np.zeros(len(table))

        names = self._columns("number")
        if (numbers := _plain_numbers(table.iloc[:, [position[name] for name in names]])) is None:
            numbers = np.column_stack([converted(as_numbers, name, self.units_.get(name, "")) for name in names])
        days = {name: converted(as_days, name) for name in self._columns("date")}
        if faults:
            raise ValueError(" ".join(faults))
        categories = {name: _coded(table.iloc[:, position[name]]) for name in self._columns("category", "code")}
        return numbers, categories, days, {name: table.iloc[:, position[name]] for name in self._columns("words")}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


def transformer_for(
    X: Any, scaling: str = "auto", kinds: Mapping[str, str] | None = None, dense: bool = False
) -> TableEncoder | Scaler:
    """An unfitted `TableEncoder` for a DataFrame, or `Scaler` for other data.

    The columns' kinds and the method of scaling are settled here, so that every fold treats the data alike. It gives
    a matrix, which may be sparse, whatever scikit-learn's ``transform_output`` is set to.
    """
    if not isinstance(X := as_table(X), pd.DataFrame):
        return Scaler(choose_scaling(X) if scaling == "auto" else scaling, dense).set_output(transform="default")
    encoder = TableEncoder(kinds)
    numbers, *_ = encoder._settle(X)
    scaling = "none" if not numbers.shape[1] else choose_scaling(numbers) if scaling == "auto" else scaling
    return TableEncoder(encoder.kinds_, scaling, dense).set_output(transform="default")


def _named(X: Any, names: Any) -> pd.DataFrame:
    """Rows without names must hold every training column, in order."""
    X = np.asarray(dense(plain(X)))
    table = pd.DataFrame(X.reshape(len(X), -1)).infer_objects()
    if table.shape[1] != len(names):
        raise ValueError(f"The model needs {len(names)} columns, and the data has {table.shape[1]}.")
    return table.set_axis(list(names), axis=1)


def _plain_numbers(block: pd.DataFrame) -> np.ndarray | None:
    with contextlib.suppress(ValueError, TypeError):
        values = block.to_numpy(np.float64, na_value=np.nan)
        if not np.isinf(values).any():
            return values
    return None


def _coded(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's position in a list of values, whose last stands for a missing one."""
    codes, values = column.array.factorize()
    return codes % (len(values) + 1), [*map(str, values.tolist()), ""]


def _commonest(codes: np.ndarray, values: list[str], kind: str) -> list[str]:
    counts: Counter[str] = Counter()
    for value, count in zip(values, np.bincount(codes, minlength=len(values)).tolist(), strict=True):
        counts[value] += count
    for slip, usual in slips(+counts).items() if kind == "category" else ():
        counts[usual] += counts.pop(slip)
    return sorted(sorted(+counts, key=lambda value: (-counts[value], value))[:MAX_CATEGORIES])


def _cycles(days: np.ndarray) -> list[str]:
    """The cycles that the dates go round twice, and along which they differ."""
    known = np.unique(days[~np.isnan(days)])
    if len(known) < 2:
        return []
    span, step = np.ptp(known), np.diff(known).min()
    return [cycle for cycle, period in _CYCLE_DAYS.items() if span >= 2 * period and step < period / 2]
