"""Give each column of a table its kind (number, date or text) and its values."""

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.io.errors import Fix, ReadError
from mercer.io.source import Source
from mercer.io.tables.categories import read_text
from mercer.io.tables.cells import Cells, as_numpy
from mercer.io.tables.dates import are_dates, read_dates
from mercer.io.tables.numbers import Figures, plain_numbers
from mercer.threads import parallel_map

_CELLS_PER_TASK = 100_000


class Column(NamedTuple):
    kind: str
    values: Any
    levels: list[str] = []


def column_groups(n_columns: int, n_rows: int) -> list[slice]:
    """Runs of columns that are each worth a thread's while."""
    step = max(1, _CELLS_PER_TASK // n_rows)
    return [slice(start, start + step) for start in range(0, n_columns, step)]


class ColumnReader:
    """Reads the pieces of one file, and remembers the conventions that they have shown."""

    def __init__(self, source: Source, doubt_points: bool) -> None:
        self.source = source
        self.doubt_points = doubt_points or (source.like or {}).get("decimal") == "comma"
        self.missing = list(source.options.missing)
        self.shown: dict[str, str] = {}
        if order := source.options.dates or (source.like or {}).get("dates"):
            self.shown["dates"] = order
        if source.options.decimal:
            self.shown["decimal"] = source.options.decimal

    def read(self, raw: dict[str, Any], kinds: dict[str, str], row_number: Callable[[int], int]) -> dict[str, Column]:
        """Type Arrow columns. ``kinds`` has those already known, where "literal" is text as written."""
        raw = {name: _simplified(name, column) for name, column in raw.items()}
        cells = functools.cache(lambda name: Cells(name, raw[name], row_number))
        done = {
            name: Column("date", as_numpy(column))
            for name, column in raw.items()
            if pa.types.is_timestamp(column.type) and kinds.get(name, "date") == "date"
        }
        candidates = {name: raw[name] for name in raw if name not in done and kinds.get(name, "number") == "number"}
        codes = [float(word) for word in self.missing if re.fullmatch(r"-?\d+(\.\d+)?", word)]  # -999 is -999.0 too
        for name, values in self._numbers(candidates, kinds, cells).items():
            if (infinite := np.isinf(values)).any():
                column = cells(name)
                marked = np.arange(len(column.values)) == column.codes[infinite.argmax()]
                raise ReadError(
                    f"In column {name!r}, {column.place(marked)}, which is infinite.",
                    Fix("missing", column.first(marked), "if it means no value"),
                )
            done[name] = Column("number", np.where(np.isin(values, codes), np.nan, values) if codes else values)
        done |= self._dates_and_text(_each(cells, [name for name in raw if name not in done]), kinds)
        return {name: done[name] for name in raw}

    def _numbers(
        self, raw: dict[str, Any], kinds: dict[str, str], cells: Callable[[str], Cells]
    ) -> dict[str, np.ndarray]:
        """The values of those columns that hold numbers."""
        numbers = self._plain(raw)
        figures = _each(lambda name: Figures(cells(name), self.missing), [name for name in raw if name not in numbers])
        figures = {name: column for name, column in figures.items() if name in kinds or column.are_numbers()}
        mark: str | None = "point"
        is_odd = any(column.has_comma() or column.own_mark() == "comma" for column in figures.values())
        if is_odd or self.shown.get("decimal", self.doubt_points and "comma") == "comma":
            # Here 1.234 may be over a thousand, so what seemed plain gets a second look.
            for name in numbers:
                if pa.types.is_string(raw[name].type) and pc.any(pc.match_substring(raw[name], ".")).as_py():
                    figures[name] = Figures(cells(name), self.missing)
            mark = self._table_mark(figures)
        return numbers | {name: column.read(mark, self.source) for name, column in figures.items()}

    def _plain(self, raw: dict[str, Any]) -> dict[str, np.ndarray]:
        names = [name for name in raw if not pa.types.is_timestamp(raw[name].type)]
        columns = [raw[name] for name in names]
        groups = column_groups(len(columns), len(columns[0])) if columns else []
        tried = itertools.chain(*parallel_map(lambda group: plain_numbers(columns[group], self.missing), groups))
        return {name: values for name, values in zip(names, tried, strict=True) if values is not None}

    def _table_mark(self, figures: dict[str, Figures]) -> str | None:
        """The decimal mark for columns that do not show their own."""
        marks = {mark for column in figures.values() if (mark := column.own_mark())}
        if len(marks) == 1 and not self.source.options.decimal:
            self.shown["decimal"] = marks.pop()
            if self.shown["decimal"] == "comma":
                self.source.note("Read commas in numbers as decimal marks, and points as parting thousands.")
        trained = (self.source.like or {}).get("decimal")
        if trained == "comma" and not any(column.has_comma() for column in figures.values()):
            trained = None  # With no comma at all, this file may well come from another program.
        return self.shown.get("decimal", trained)

    def _dates_and_text(self, cells: dict[str, Cells], kinds: dict[str, str]) -> dict[str, Column]:
        done = {}
        undecided = []
        for name, column in cells.items():
            if kinds.get(name) == "date" or (name not in kinds and are_dates(column, self.missing)):
                try:
                    done[name] = Column("date", read_dates(column, self.source, self.shown))
                except ReadError:
                    undecided.append(name)  # A later column may show whether the day comes first.
            else:
                known = (self.source.like or {}).get("levels", {}).get(name, [])
                done[name] = Column("text", *read_text(column, self.source, known, kinds.get(name) == "literal"))
        return done | {name: Column("date", read_dates(cells[name], self.source, self.shown)) for name in undecided}


def _each(work: Callable[[str], Any], names: list[str]) -> dict[str, Any]:
    return dict(zip(names, parallel_map(work, names), strict=True))


def _simplified(name: str, column: Any) -> Any:
    """One of Arrow's many types as numbers, strings or UTC times."""
    kind, types = column.type, pa.types
    if types.is_string(kind) or types.is_floating(kind) or types.is_integer(kind):
        return column
    if types.is_dictionary(kind):
        return _simplified(name, column.cast(kind.value_type))
    if types.is_timestamp(kind) or types.is_date(kind):
        return pc.cast(column, pa.timestamp("us"), safe=False)
    if types.is_duration(kind):
        return pc.divide(pc.cast(column, pa.duration("us"), safe=False).cast(pa.int64()).cast(pa.float64()), 1e6)
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        raise ReadError(f"Column {name!r} holds {kind}, not numbers, dates or text.", Fix("drop", name)) from None
