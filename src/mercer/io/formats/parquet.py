"""Parquet: one file, or a folder of them."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from mercer._conventions.names import target_rank
from mercer._conventions.spelling import as_known, natural_order
from mercer.io.dataset import Dataset
from mercer.io.errors import ReadError
from mercer.io.limits import MAX_TABLE_COLUMNS, check_declared, check_width
from mercer.io.source import Source
from mercer.io.tables.table import Table, table_datasets

_NAMELESS = re.compile(r"__(index_level_\d+|null_dask_index)__")
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())


def datasets(source: Source) -> Iterator[Dataset]:
    paths = list(source.path.glob("[!_.]*")) if source.path.is_dir() else [source.path]
    if not paths or any(path.is_dir() for path in paths):
        raise ReadError("A folder of Parquet data must hold its files directly, with no partitions.")
    pieces = (piece for path in sorted(paths, key=natural_order) for piece in _pieces(path, source))
    if not source.chunk_bytes:
        pieces = (piece for piece in [pa.concat_tables(pieces, promote_options="permissive")])
    return table_datasets((_table(piece, source) for piece in pieces), source)


def _pieces(path: Any, source: Source) -> Iterator[Any]:
    with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        n_rows, n_columns, done = file.metadata.num_rows, file.metadata.num_columns, 0
        check_width(n_columns, MAX_TABLE_COLUMNS)
        if not source.chunk_bytes:
            check_declared((n_rows, n_columns), "The table", path.stat().st_size)
        step = max(1, (source.chunk_bytes or 0) // (8 * n_columns))
        for piece in file.iter_batches(step) if source.chunk_bytes else [file.read()]:
            # Of an evenly spaced index, pandas stores only the start and the step.
            for index in _index(piece):
                if isinstance(index, dict) and index["name"] and str(index["name"]) not in piece.schema.names:
                    values = index["start"] + index["step"] * np.arange(done, done + len(piece))
                    piece = piece.append_column(str(index["name"]), pa.array(values))
            done += len(piece)
            yield piece


def _index(piece: Any) -> list[Any]:
    return (piece.schema.pandas_metadata or {}).get("index_columns", [])


def _table(piece: Any, source: Source) -> Table:
    """A saved index is set aside, unless the model or an option names it, or its name marks a target."""
    options, names = source.options, piece.schema.names
    named = [options.target or "", *options.text, *options.drop, *source.like.get("columns", ())]
    named += [name for name in names if target_rank(name)]
    index = {str(index["name"]) if isinstance(index, dict) else index for index in _index(piece)}
    hidden = (index | set(filter(_NAMELESS.fullmatch, names))) - set(as_known(map(str, named), names))
    kept: list[str] = []
    table = Table(kept, [])
    for name, stored in sorted(zip(names, piece.columns, strict=True), key=lambda pair: pair[0] not in index):
        column = stored.cast(stored.type.value_type) if pa.types.is_dictionary(stored.type) else stored
        column = column.cast(pa.string()) if column.type == pa.string_view() else column
        if name not in hidden:
            if column.type in _STRINGS or pa.types.is_dictionary(stored.type) or column.type == pa.bool_():
                table.kinds[len(kept)] = "literal" if column.type in _STRINGS else "text"
            kept.append(name)
            table.columns.append(column)
        elif not (_NAMELESS.fullmatch(name) and pa.types.is_integer(column.type)):
            table.index["index" if _NAMELESS.fullmatch(name) and len(index) == 1 else name] = column
    return table
