"""A writer for each format of table. Each takes an open stream, and the rows as Arrow batches."""

import contextlib
import itertools
import json
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mercer._conventions import spreadsheets
from mercer._machine.threads import parallel_map

Batches = Iterator[pa.RecordBatch]

_CELLS_AT_ONCE = 1 << 20
_TEXT = pa.large_string()


def batches_of(pieces: Iterable[dict[str, Any]]) -> Batches:
    """The pieces in runs of a bounded size. A piece without rows still gives its names."""
    for columns in pieces:
        step = _CELLS_AT_ONCE // len(columns) + 1
        for start in range(0, max(1, *map(len, columns.values())), step):
            arrays = [_column(values[start : start + step]) for values in columns.values()]
            yield pa.record_batch(arrays, list(map(str, columns)))


def _column(values: Any) -> pa.Array:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        values = values.astype(np.promote_types(values.dtype, np.float32 if values.dtype.kind == "f" else np.uint8))
    column = None
    with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
        column = pa.array(values, from_pandas=True)
    # Arrow has no plain type for numbers mixed with text or past 64 bits, for periods, or for file names not in UTF-8.
    if column is None or isinstance(column.type, pa.ExtensionType):
        texts = [None if pd.isna(value) else str(value).encode(errors="backslashreplace") for value in values]
        return pa.array(texts, _TEXT)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(_TEXT) if column.type in (pa.string(), pa.string_view()) else column


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _coarsest(column: pa.Array) -> pa.Array:
    """Times as days or as whole seconds, where that loses nothing."""
    if pa.types.is_timestamp(kind := column.type):
        for coarse in [pa.date32()] * (kind.tz is None) + [pa.timestamp("s", kind.tz)]:
            if (rounded := column.cast(coarse, safe=False)).cast(kind, safe=False).equals(column):
                return rounded
    return column


def _spelled(column: pa.Array) -> pa.Array:
    """A column as text. Arrow spells it far faster than Python, where the two agree."""
    kind = column.type
    if pa.types.is_floating(kind):
        # Whole floats may be class labels, which keep the spelling that the header gives them.
        if pc.any(pc.not_equal(column, pc.floor(column))).as_py():
            return column.cast(_TEXT)
    elif kind == _TEXT or pa.types.is_integer(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _coarsest(column).cast(_TEXT)
    if pa.types.is_primitive(kind):
        encoded = column.dictionary_encode()
        return _spelled_by_python(encoded.dictionary).take(encoded.indices)
    return _spelled_by_python(column)


def _spelled_by_python(column: pa.Array) -> pa.Array:
    return pa.array([None if value is None else str(value) for value in column.to_pylist()], _TEXT)


def _joined(*parts: Any, between: str = "") -> pa.Array:
    arrays = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, between)]
    return pc.binary_join_element_wise(*arrays)


def write_delimited(stream: IO[str], batches: Batches, separator: str, header: bool) -> None:
    """CSV or TSV, quoted only where it must be. Arrow's own writer would quote all text."""

    def fields(column: pa.Array) -> pa.Array:
        if _is_number(column.type):
            return _spelled(column).fill_null("")
        encoded = _spelled(column).dictionary_encode()  # a label is examined once, however many rows have it
        text = spreadsheets.inert_column(encoded.dictionary)
        if pc.any(is_special := pc.match_substring_regex(text, f'["\r\n{separator}]')).as_py():
            text = pc.if_else(is_special, _joined('"', pc.replace_substring(text, '"', '""'), '"'), text)
        return text.take(encoded.indices).fill_null("")

    for position, batch in enumerate(batches):
        if header and not position:
            stream.write(separator.join(fields(_column(batch.schema.names)).to_pylist()) + "\n")
        lines = _joined(*parallel_map(fields, batch.columns), between=separator)
        if batch.num_columns == 1:  # readers skip a blank line
            lines = pc.if_else(pc.equal(lines, ""), '""', lines)
        stream.write("\n".join([*lines.to_pylist(), ""]))


def _json_objects(batch: pa.RecordBatch) -> list[str]:
    """One for each row. JSON has no dates and no infinity, so those are text."""
    encode = json.JSONEncoder(ensure_ascii=False).encode

    def members(name: str, column: pa.Array) -> pa.Array:
        text = column.cast(_TEXT) if column.type == pa.bool_() else _spelled(column)
        if _is_number(column.type):
            text = pc.if_else(pc.is_inf(column), _joined('"', text, '"'), text)
        elif column.type != pa.bool_():
            encoded = text.dictionary_encode()
            text = pa.array(map(encode, encoded.dictionary.to_pylist()), _TEXT).take(encoded.indices)
        return _joined(encode(name) + ": ", text.fill_null("null"))

    return _joined("{", _joined(*map(members, batch.schema.names, batch.columns), between=", "), "}").to_pylist()


def write_json_lines(stream: IO[str], batches: Batches) -> None:
    stream.writelines(line + "\n" for batch in batches for line in _json_objects(batch))


def write_json(stream: IO[str], batches: Batches) -> None:
    lines = itertools.chain.from_iterable(map(_json_objects, batches))
    stream.write("[\n" + next(lines, ""))
    stream.writelines(",\n" + line for line in lines)
    stream.write("\n]\n")


@contextlib.contextmanager
def _of_one_schema(batches: Batches) -> Iterator[tuple[pa.Schema, Batches]]:
    """Hold the batches on disk until each column's type is known: late rows may be the first with text in it."""
    with tempfile.TemporaryFile() as spool:
        held = [(batch.schema, spool.write(batch.serialize())) for batch in batches]
        schema = pa.schema(map(_common_field, zip(*(own for own, _ in held), strict=True)))

        def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
            pairs = zip(batch.columns, schema.types, strict=True)
            arrays = [_spelled(column) if kind == _TEXT else column.cast(kind) for column, kind in pairs]
            return pa.record_batch(arrays, schema=schema)

        spool.seek(0)
        yield schema, (converted(pa.ipc.read_record_batch(pa.py_buffer(spool.read(size)), own)) for own, size in held)


def _common_field(fields: tuple[pa.Field, ...]) -> pa.Field:
    try:
        return pa.unify_schemas([pa.schema([field]) for field in fields], promote_options="permissive")[0]
    except pa.ArrowTypeError:
        return fields[0].with_type(_TEXT)


def write_parquet(stream: IO[bytes], batches: Batches) -> None:
    from pyarrow.parquet import ParquetWriter

    with _of_one_schema(batches) as (schema, alike), ParquetWriter(stream, schema) as writer:
        for batch in alike:
            writer.write_batch(batch)


def write_xlsx(stream: IO[bytes], batches: Batches, header: bool) -> None:
    def counted() -> Batches:
        n_rows = int(header)
        for batch in batches:
            spreadsheets.check_sheet_size(n_rows := n_rows + len(batch), batch.num_columns)
            yield batch

    def rows(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
        return zip(*(_coarsest(column).to_pylist() for column in batch.columns), strict=True)

    with _of_one_schema(counted()) as (schema, alike):
        names = schema.names if header else []
        spreadsheets.write_workbook(stream, names, itertools.chain.from_iterable(map(rows, alike)))


def _arrays(batches: Batches) -> dict[str, np.ndarray]:
    """Whole columns that NumPy loads without pickle. Integers with gaps are text, as floats could round them."""

    def array(column: pa.Array) -> np.ndarray:
        values = column.to_numpy(zero_copy_only=False)
        if values.dtype == object or (column.null_count and pa.types.is_integer(column.type)):
            return _spelled(column).fill_null("").to_numpy(zero_copy_only=False).astype(str)
        return values

    with _of_one_schema(batches) as (schema, alike):
        table = pa.Table.from_batches(alike, schema)
    return {name: array(table[name].combine_chunks()) for name in schema.names}


def write_npy(stream: IO[bytes], batches: Batches) -> None:
    """A vector for one column, a matrix for columns of one type, and otherwise records with named fields."""
    arrays = _arrays(batches)
    columns = list(arrays.values())
    if len({column.dtype for column in columns}) == 1:
        np.save(stream, np.column_stack(columns) if len(columns) > 1 else columns[0])
    else:
        np.save(stream, np.rec.fromarrays(columns, [(name, column.dtype) for name, column in arrays.items()]))


def write_npz(stream: IO[bytes], batches: Batches) -> None:
    """An array for each column. `numpy.savez` cannot take one that is called ``file``."""
    with zipfile.ZipFile(stream, "w") as archive:
        for name, column in _arrays(batches).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, column)
