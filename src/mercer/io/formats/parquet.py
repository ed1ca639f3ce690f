"""Parquet: one file, or a folder of them."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from mercer.io.dataset import Dataset
from mercer.io.errors import ReadError
from mercer.io.limits import MAX_TABLE_COLUMNS, check_declared, check_width
from mercer.io.source import Source
from mercer.io.tables.table import Table, table_datasets


def datasets(source: Source) -> Iterator[Dataset]:
    paths = sorted(source.path.glob("[!_.]*")) if source.path.is_dir() else [source.path]
    if not paths or any(path.is_dir() for path in paths):
        raise ReadError("A folder of Parquet data must hold its files directly, with no partitions.")
    pieces = (piece for path in paths for piece in _pieces(path, source))
    if not source.chunk_bytes:
        pieces = (piece for piece in [pa.concat_tables(pieces, promote_options="permissive")])
    return table_datasets(map(_table, pieces), source)


def _pieces(path: Any, source: Source) -> Iterator[Any]:
    with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        n_rows, n_columns = file.metadata.num_rows, file.metadata.num_columns
        check_width(n_columns, MAX_TABLE_COLUMNS)
        if source.chunk_bytes:
            yield from file.iter_batches(max(1, source.chunk_bytes // (8 * n_columns)))
        else:
            check_declared((n_rows, n_columns), "The table", path.stat().st_size)
            yield file.read()


def _table(piece: Any) -> Table:
    """The columns, less the nameless index that pandas stores."""
    fields = [(field, piece.column(j)) for j, field in enumerate(piece.schema) if "__index_level_" not in field.name]
    kinds = {j: "text" for j, (field, _) in enumerate(fields) if _is_categorical(field.type)}
    return Table([field.name for field, _ in fields], [column for _, column in fields], kinds=kinds)


def _is_categorical(kind: Any) -> bool:
    return pa.types.is_dictionary(kind) or pa.types.is_boolean(kind)
