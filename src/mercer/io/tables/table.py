"""From a table of raw columns to a `Dataset`."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mercer._conventions.names import SAVED_INDEX, distinct_names, is_like, target_rank
from mercer._conventions.spelling import TOTAL, doubtful_gaps, listing
from mercer._machine.threads import parallel_map
from mercer.io.dataset import Dataset, Layout
from mercer.io.errors import Fix, ReadError, choose, together
from mercer.io.source import Source
from mercer.io.tables.cells import TableContext
from mercer.io.tables.columns import Column, column_groups, read_columns
from mercer.io.tables.dates import may_be_serials
from mercer.io.tables.matching import column_called, find_target, match_training

_NO_VALUE = {"number": np.nan, "date": np.datetime64("NaT", "us"), "text": None}
_LAST_ZEROS = re.compile(r"(\d+[.,]\d*[1-9])0*")
_MOST_VERSIONS = 50


@dataclass
class Table:
    """Arrow columns, of text or of the types that the format stores."""

    names: list[str] | None
    columns: list[Any]
    row_number: Callable[[int], int] = (1).__add__  # of the row at a position among all the file's rows of data
    kinds: dict[int, str] = field(default_factory=dict)  # by position, where declared; "literal" is exact text
    by_hand: bool = False  # whether there may be a row of totals
    index: dict[str, Any] = field(default_factory=dict)  # columns that only name the rows
    numerals: dict[int, Any] = field(default_factory=dict)  # by position, a column's spelling if it holds numbers
    has_typed_cells: bool = False  # whether someone chose to store each cell as text or as a number


def table_datasets(
    tables: Iterable[Table], source: Source, doubt_points: bool = False, epoch: str = "1899-12-30"
) -> Iterator[Dataset]:
    """A dataset for each of the consecutive pieces of one table. ``epoch`` is the day whose serial number is 0."""
    context = TableContext(source, doubt_points, epoch)
    done = 0
    for table in tables:
        table.columns = list(map(_chunked, table.columns))
        n_rows = len(table.columns[0])
        if table.by_hand and n_rows > 1 and _ends_with_totals(table, source):
            source.note(f"Skipped row {table.row_number(done + n_rows - 1)}, which holds totals.")
            table.columns = [column[:-1] for column in table.columns]
        if n_rows:
            yield _Piece(table, done, context).dataset()
        done += n_rows


def _chunked(column: Any) -> Any:
    return pa.chunked_array([column]) if isinstance(column, pa.Array) else column


def _is_empty(column: Any) -> bool:
    if not pa.types.is_string(column.type):
        return column.null_count == len(column)
    if (column[0].as_py() or "").strip():  # as nearly every column shows at once
        return False
    return pc.all(pc.equal(pc.utf8_trim_whitespace(column), ""), min_count=0).as_py()


def _ends_with_totals(table: Table, source: Source) -> bool:
    known = source.like.get("levels", {}).values()
    for column in table.columns[:3]:
        if isinstance(word := column[-1].as_py(), str) and TOTAL.fullmatch(word):
            is_category = pc.sum(pc.equal(column, word)).as_py() > 1 or any(word in levels for levels in known)
            return not is_category
    return False


class _Piece:
    def __init__(self, table: Table, offset: int, context: TableContext) -> None:
        self.table, self.context, self.source = table, context, context.source
        context.row_number = lambda position: table.row_number(offset + position)
        headings = table.names or [""] * len(table.columns)
        self.names = distinct_names(headings)
        self.raw = dict(zip(self.names, table.columns, strict=True))
        self.declared = {self.names[position]: kind for position, kind in table.kinds.items()}
        # A separator at the end of each row makes a last column with neither name nor values.
        self.n_filled = len(headings)
        while self.n_filled > 1 and not headings[self.n_filled - 1] and _is_empty(table.columns[self.n_filled - 1]):
            self.n_filled -= 1
        self.dropped = {column_called(name, self.names, "drop") for name in self.source.options.drop}

    def _read(self, names: dict[str, str], kinds: dict[str, str]) -> dict[str, Column]:
        """The columns that have the values of ``names`` here, under its keys."""
        second = {self.names[j]: column[: len(self.table.columns[0])] for j, column in self.table.numerals.items()}
        numerals = {name: _chunked(second[here]) for name, here in names.items() if here in second}
        return read_columns({name: self.raw[here] for name, here in names.items()}, numerals, kinds, self.context)

    def _holds_versions(self, name: str) -> bool:
        """Whether a few repeated values were stored as text to keep a last zero that tells two of them apart."""
        if not (self.table.has_typed_cells and pa.types.is_string((column := self.raw[name]).type)):
            return False
        spellings = column.unique().to_pylist()
        if len(spellings) > min(_MOST_VERSIONS, len(column) // 2):
            return False
        numbers = [match[1] for text in spellings if (match := _LAST_ZEROS.fullmatch(text))]
        return len(set(numbers)) < len(numbers)

    def _ask(self, *last: ReadError) -> None:
        """Raise all the questions that the columns have put, as one error."""
        if errors := [*itertools.chain(*self.context.problems.values()), *last]:
            raise together(errors, self.source.options)

    def _assemble(
        self, columns: dict[str, Column], target: str | None, layout: Layout, aside: dict[str, str]
    ) -> Dataset:
        features = {name: column.values for name, column in columns.items() if name != target}
        if features and all(columns[name].kind == "number" for name in features):
            frame = pd.DataFrame(_matrix(list(features.values())), columns=list(features), copy=False)
        else:
            frame = pd.DataFrame(features, index=pd.RangeIndex(len(self.table.columns[0])))
        others = self.table.index | {name: self.raw[here] for name, here in aside.items()}
        data = Dataset(frame, np.array(columns[target].values) if target else None, target, layout=layout)
        data.aside = {name: pd.arrays.ArrowExtensionArray(_chunked(column)) for name, column in others.items()}
        return data

    def dataset(self) -> Dataset:
        like = self.source.like
        return self._like_table(like) if "columns" in like else self._as_it_is()

    def _as_it_is(self) -> Dataset:
        source, names = self.source, self.names[: self.n_filled]
        target = None if source.options.target is None else column_called(source.options.target, names, "target")
        kept = [name for name in names if name not in self.dropped or name == target]
        if empty := [name for name in kept if _is_empty(self.raw[name]) and name != target and not source.like]:
            source.note(f"Left out for having no values: {listing(empty)}.")
            kept = [name for name in kept if name not in empty]
        if not kept:
            raise ReadError("No column is left to read.")
        written = {column_called(name, names, "text") for name in source.options.text}
        kinds = self.declared | {name: "written" for name in written if self.declared.get(name) != "literal"}
        columns = self._read({name: name for name in kept}, kinds)
        no_target = source.is_one_array or source.labels is not None
        if not (target or no_target or (source.like and source.like["n_features"] == len(kept))):
            try:
                target = find_target(columns, empty, names[-1] in empty and not is_like(names[-1], SAVED_INDEX), source)
            except ReadError as error:
                self._ask(error)
        if target and columns[target].kind == "number" and not source.like and self._holds_versions(target):
            source.note(f"Read the target {target!r} as text, since it has values that differ as 1.1 and 1.10 do.")
            columns |= self._read({target: target}, {target: "text"})
        if target and (cells := columns[target].cells) and not source.like and source.labelled is not False:
            gaps = cells.among(doubtful_gaps(columns[target].levels)) & ~cells.among(list(source.options.missing))
            if gaps.any():
                cells.ask_of_strays("In the target {name}, {}, which may be a class or a gap.", gaps, keep_first=True)
        self._ask()
        rank = target_rank(target or "")
        if rank and (others := [name for name in kept if name != target and target_rank(name) == rank]):
            source.note(f"Kept {listing(others)} among the features. Drop any that is another outcome.")
        if target and columns[target].kind == "date":
            raise choose(f"The target {target!r} holds dates, which cannot be predicted.", "target", kept)
        for name in [] if source.like or source.is_one_array else kept:
            if columns[name].kind == "number" and name != target and may_be_serials(name, columns[name].values):
                source.note(
                    f"Read column {name!r} as numbers. If they are a spreadsheet's serial dates, format them as dates "
                    "to use the time of the week and year too."
                )
        if source.like and (words := [name for name in kept if columns[name].kind != "number" and name != target]):
            self._ask(ReadError("The training data was all numbers, and some columns are not.", Fix("drop", words)))
        layout = Layout(
            columns={name: columns[name].kind if name in columns else "dropped" for name in names},
            named=self.table.names is not None,
            exact=[name for name in kept if kinds.get(name) == "literal"],
            missing=list(source.options.missing),
            levels={name: column.levels for name, column in columns.items() if column.levels},
        )
        layout.update(self.context.shown)  # type: ignore[typeddict-item]
        aside = {name: name for name in names if name in self.dropped and name != target}
        return self._assemble(columns, target, layout, aside)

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
        # Text is exact only if it was so in training too. A layout without levels is not from a file.
        exact = [name for name in like.get("exact", [] if "levels" in like else kinds) if kinds.get(name) == "text"]
        told = kinds | {name: "literal" for name in exact if self.declared.get(found.get(name, "")) == "literal"}
        columns = self._read({name: found[name] for name in used}, told)
        self._ask()
        n_rows = len(self.table.columns[0])
        columns = {
            name: columns.get(name) or Column(kind, np.full(n_rows, _NO_VALUE[kind]))
            for name, kind in kinds.items()
            if name != target
        }
        if target in found and target:
            answers = self._read({target: found[target]}, told)
            # Rows to predict often have a placeholder for the answer.
            if self.source.labelled or not self.context.problems.pop(target, None):
                self._ask()
                columns |= answers
        trained = {here: name for name, here in found.items()}
        taken = {found[name] for name in [*used, target] if name in found}
        aside = {trained.get(here, here): here for here in self.names[: self.n_filled] if here not in taken}
        return self._assemble(columns, target if target in columns else None, like, aside)


def _matrix(columns: list[np.ndarray]) -> np.ndarray:
    stack = np.empty((len(columns), len(columns[0])))
    parallel_map(lambda group: np.stack(columns[group], out=stack[group]), column_groups(*stack.shape))
    return stack.T
