"""From a table of raw columns to a `Dataset`."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mercer.io.dataset import Dataset, Layout
from mercer.io.errors import ReadError, choose, listing
from mercer.io.source import Source
from mercer.io.tables.columns import Column, ColumnReader, column_groups
from mercer.io.tables.dates import may_be_serials
from mercer.io.tables.matching import (
    column_called,
    distinct_names,
    find_target,
    match_training,
    other_targets,
)
from mercer.threads import parallel_map

_TOTAL = re.compile(r"(?i)\s*((grand )?totals?|sum):?\s*")
_NO_VALUE = {"number": np.nan, "date": np.datetime64("NaT", "us"), "text": None}


@dataclass
class Table:
    """Arrow columns, of text or of the types that the format stores."""

    names: list[str] | None
    columns: list[Any]
    row_number: Callable[[int], int] = (1).__add__  # of the row at a position among all the file's rows of data
    kinds: dict[int, str] = field(default_factory=dict)  # by position, where the format declares them
    by_hand: bool = False  # whether there may be a row of totals


def table_datasets(tables: Iterable[Table], source: Source, doubt_points: bool = False) -> Iterator[Dataset]:
    """A dataset for each of the consecutive pieces of one table."""
    reader = ColumnReader(source, doubt_points)
    done = 0
    for table in tables:
        table.columns = [
            pa.chunked_array([column]) if isinstance(column, pa.Array) else column for column in table.columns
        ]
        n_rows = len(table.columns[0])
        if table.by_hand and n_rows > 1 and _ends_with_totals(table, source):
            source.note(f"Skipped row {table.row_number(done + n_rows - 1)}, which holds totals.")
            table.columns = [column[:-1] for column in table.columns]
        if n_rows:
            yield _Piece(table, done, reader).dataset()
        done += n_rows


def is_blank(column: Any) -> Any:
    if not pa.types.is_string(column.type):
        return column.is_null()
    return pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True)


def _is_empty(column: Any) -> bool:
    first = column[0].as_py() if pa.types.is_string(column.type) else ""
    return not (first or "").strip() and pc.all(is_blank(column)).as_py()


def _ends_with_totals(table: Table, source: Source) -> bool:
    known = (source.like or {}).get("levels", {}).values()
    for column in table.columns[:3]:
        if isinstance(word := column[-1].as_py(), str) and _TOTAL.fullmatch(word):
            is_category = pc.sum(pc.equal(column, word)).as_py() > 1 or any(word in levels for levels in known)
            return not is_category
    return False


class _Piece:
    def __init__(self, table: Table, offset: int, reader: ColumnReader) -> None:
        self.table, self.offset, self.reader, self.source = table, offset, reader, reader.source
        given = table.names or [""] * len(table.columns)
        self.names = distinct_names(given)
        self.raw = dict(zip(self.names, table.columns, strict=True))
        # A separator at the end of each row makes a last column with neither name nor values.
        self.n_filled = len(given)
        while self.n_filled > 1 and not given[self.n_filled - 1] and _is_empty(table.columns[self.n_filled - 1]):
            self.n_filled -= 1
        self.dropped = {column_called(name, self.names, "drop") for name in self.source.options.drop}

    def _read(self, raw: dict[str, Any], kinds: dict[str, str]) -> dict[str, Column]:
        return self.reader.read(raw, kinds, lambda position: self.table.row_number(self.offset + position))

    def dataset(self) -> Dataset:
        like = self.source.like
        return self._like_table(like) if like and "columns" in like else self._as_it_is()

    def _as_it_is(self) -> Dataset:
        source, names = self.source, self.names[: self.n_filled]
        target = None if source.options.target is None else column_called(source.options.target, names, "target")
        kept = [name for name in names if name not in self.dropped or name == target]
        if empty := [name for name in kept if _is_empty(self.raw[name]) and name != target and not source.like]:
            source.note(f"Left out for having no values: {listing(empty)}.")
            kept = [name for name in kept if name not in empty]
        if not kept:
            raise ReadError("No column is left to read.")
        kinds = {self.names[position]: kind for position, kind in self.table.kinds.items()}
        kinds |= {column_called(name, names, "text"): "literal" for name in source.options.text}
        columns = self._read({name: self.raw[name] for name in kept}, kinds)
        no_target = source.whole_table or source.labels is not None
        if not (target or no_target or (source.like and source.like["n_features"] == len(kept))):
            target = find_target(columns, empty, names[-1] in empty, source)
        if target and (others := other_targets(target, kept)):
            source.note(f"Kept {listing(others)} among the features. Drop any that is another outcome.")
        if target and columns[target].kind == "date":
            raise choose(f"The target {target!r} holds dates, which cannot be predicted.", "target", kept)
        for name in [] if source.like or source.whole_table else kept:
            if columns[name].kind == "number" and name != target and may_be_serials(name, columns[name].values):
                source.note(
                    f"Read column {name!r} as numbers. If they are a spreadsheet's serial dates, format them as dates "
                    "to use the time of the week and year too."
                )
        if source.like and (words := [name for name in kept if columns[name].kind != "number" and name != target]):
            raise choose("The training data was all numbers, and some of these columns are not.", "drop", words)
        layout = Layout(
            columns={name: columns[name].kind if name in columns else "dropped" for name in names},
            named=self.table.names is not None,
            missing=list(source.options.missing),
            levels={name: column.levels for name, column in columns.items() if column.levels},
        )
        layout.update(self.reader.shown)  # type: ignore[typeddict-item]
        return _assemble(columns, target, layout)

    def _like_table(self, like: Layout) -> Dataset:
        names = [name for name in self.names if name not in self.dropped]
        n_filled = len(set(self.names[: self.n_filled]) - self.dropped)
        if not (self.table.names and like["named"]) and len(self.names[: self.n_filled]) == len(like["columns"]):
            names, n_filled = self.names, self.n_filled  # as in training, where the same ones were dropped
        found = match_training(names, self.table.names is not None, n_filled, like, self.source)
        target = like.get("target")
        if self.source.labelled and target not in found and self.source.labels is None:
            raise choose(f"The target column {target!r} is missing.", "target", names)
        kinds = {name: kind for name, kind in like["columns"].items() if kind != "dropped"}
        used = [name for name in kinds if name in found and name != target and name not in like.get("unused", [])]
        columns = self._read({name: self.raw[found[name]] for name in used}, kinds)
        n_rows = len(self.table.columns[0])
        columns = {
            name: columns.get(name) or Column(kind, np.full(n_rows, _NO_VALUE[kind]))
            for name, kind in kinds.items()
            if name != target
        }
        if target in found and target:
            try:
                columns |= self._read({target: self.raw[found[target]]}, kinds)
            except ReadError:
                # Rows to predict often have a placeholder for the answer.
                if self.source.labelled:
                    raise
        return _assemble(columns, target if target in columns else None, like)


def _assemble(columns: dict[str, Column], target: str | None, layout: Layout) -> Dataset:
    features = {name: column.values for name, column in columns.items() if name != target}
    if features and all(columns[name].kind == "number" for name in features):
        frame = pd.DataFrame(_matrix(list(features.values())), columns=list(features), copy=False)
    else:
        frame = pd.DataFrame(features, index=pd.RangeIndex(len(next(iter(columns.values())).values)))
    return Dataset(frame, np.array(columns[target].values) if target else None, target, layout=layout)


def _matrix(columns: list[np.ndarray]) -> np.ndarray:
    stack = np.empty((len(columns), len(columns[0])))
    parallel_map(lambda group: np.stack(columns[group], out=stack[group]), column_groups(*stack.shape))
    return stack.T
