"""Give each column of a table its kind (number, date or text) and its values."""

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer._conventions.spelling import DATE
from mercer._machine.threads import parallel_map
from mercer.io.errors import Fix, ReadError
from mercer.io.tables.categories import read_text
from mercer.io.tables.cells import TableContext, TextColumn, as_numpy, matching
from mercer.io.tables.dates import read_dates
from mercer.io.tables.numbers import Figures, plain_numbers

_CELLS_PER_TASK = 100_000


class Column(NamedTuple):
    kind: str
    values: Any
    levels: list[str] = []
    cells: TextColumn | None = None  # of text that was judged, not declared


def column_groups(n_columns: int, n_rows: int) -> list[slice]:
    """Runs of columns that are each worth a thread's while."""
    step = max(1, _CELLS_PER_TASK // n_rows)
    return [slice(start, start + step) for start in range(0, n_columns, step)]


def read_columns(
    raw: dict[str, Any], numerals: dict[str, Any], kinds: dict[str, str], context: TableContext
) -> dict[str, Column]:
    """Type Arrow columns. ``kinds`` has those already known, and ``numerals`` stand in for some if they are numbers."""
    raw = {name: _simplified(name, column, context) for name, column in raw.items()}
    cells = functools.cache(lambda name: TextColumn(name, raw[name], context, kinds.get(name) == "literal"))
    done = {
        name: Column("date", as_numpy(pc.cast(column, pa.timestamp("us"), safe=False)))
        for name, column in raw.items()
        if pa.types.is_temporal(column.type) and kinds.get(name, "date") == "date"
    }
    candidates = {n: numerals.get(n, raw[n]) for n in raw if n not in done and kinds.get(n, "number") == "number"}
    figures = functools.cache(lambda n: Figures(TextColumn(n, numerals[n], context) if n in numerals else cells(n)))
    codes = [float(word) for word in context.options.missing if re.fullmatch(r"-?\d+(\.\d+)?", word)]
    for name, values in _numbers(candidates, kinds, figures, context).items():
        values = np.where(np.isin(values, codes), np.nan, values) if codes else values  # -999 is -999.0 too
        if (abs(values) >= 2**53).any():
            column, is_training = cells(name), not (name in kinds or context.like or context.source.is_one_array)
            if (infinite := np.bincount(column.codes, np.isinf(values)) > 0).any():
                column.ask_of_strays("In column {name}, {}, which is infinite.", infinite)
            elif is_training and matching(column.values.filter(column.present()), r"^[-+]?\d+$").all():
                context.source.note(f"Read column {name!r} as text, since its whole numbers are too long to hold.")
                continue
        done[name] = Column("number", values)
    for name, column in _each(cells, [name for name in raw if name not in done]).items():
        kind = kinds.get(name) or ("date" if column.mostly(matching(column.values, DATE), column.present()) else "text")
        if kind == "date":
            done[name] = Column("date", read_dates(column))
        else:
            done[name] = Column("text", *read_text(column, kind), column if kind == "text" else None)
    # A later column may have shown whether the day comes first.
    for name in [name for name in done if name in context.problems and done[name].kind == "date"]:
        del context.problems[name]
        done[name] = Column("date", read_dates(cells(name)))
    return {name: done[name] for name in raw}


def _numbers(
    raw: dict[str, Any], kinds: dict[str, str], figures: Callable[[str], Figures], context: TableContext
) -> dict[str, np.ndarray]:
    """The values of those columns that hold numbers."""
    columns, missing = list(raw.values()), list(context.options.missing)
    groups = column_groups(len(columns), len(columns[0])) if columns else []
    tried = itertools.chain(*parallel_map(lambda group: plain_numbers(columns[group], missing), groups))
    numbers = {name: values for name, values in zip(raw, tried, strict=True) if values is not None}
    others = _each(figures, [name for name in raw if name not in numbers])
    others = {name: column for name, column in others.items() if name in kinds or column.are_numbers()}
    mark: str | None = "point"
    is_odd = any(column.has_comma() or column.own_mark() == "comma" for column in others.values())
    if is_odd or context.shown.get("decimal", context.doubt_points and "comma") == "comma":
        # Here 1.234 may be over a thousand, so what seemed plain gets a second look.
        for name in numbers:
            if pa.types.is_string(raw[name].type) and pc.any(pc.match_substring(raw[name], ".")).as_py():
                others[name] = figures(name)
        mark = _table_mark(list(others.values()), context)
    return numbers | {name: column.read(mark) for name, column in others.items()}


def _table_mark(figures: list[Figures], context: TableContext) -> str | None:
    """The decimal mark for columns that do not show their own."""
    decimal_marks = {mark for column in figures if (mark := column.own_mark())}
    if len(decimal_marks) == 1 and not context.options.decimal:
        context.shown["decimal"] = decimal_marks.pop()
        if context.shown["decimal"] == "comma":
            context.source.note("Read commas in numbers as decimal marks, and points as parting thousands.")
    trained = context.like.get("decimal")
    if trained == "comma" and not any(column.has_comma() for column in figures):
        trained = None  # With no comma at all, this file may well come from another program.
    return context.shown.get("decimal", trained)


def _each(work: Callable[[str], Any], names: list[str]) -> dict[str, Any]:
    return dict(zip(names, parallel_map(work, names), strict=True))


def _simplified(name: str, column: Any, context: TableContext) -> Any:
    """One of Arrow's many types as numbers, strings or dates."""
    kind, types = column.type, pa.types
    if any(
        test(kind) for test in (types.is_string, types.is_floating, types.is_integer, types.is_timestamp, types.is_date)
    ):
        return column
    if types.is_duration(kind):
        return pc.divide(pc.cast(column, pa.duration("us"), safe=False).cast(pa.int64()).cast(pa.float64()), 1e6)
    try:
        text = column.cast(pa.string())
        return text.cast(pa.float64()) if types.is_decimal(kind) and kind.scale else text
    except pa.ArrowException:
        cause = f"Column {name!r} holds {kind}, not numbers, dates or text."
        context.problems[name] = [ReadError(cause, Fix("drop", [name]))]
        return pa.chunked_array([pa.nulls(len(column), pa.string())])
