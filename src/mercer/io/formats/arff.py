"""Weka's ARFF, dense or sparse. Its declarations give the columns' kinds."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.io.dataset import Dataset
from mercer.io.errors import ReadError, quoted
from mercer.io.limits import MAX_TABLE_COLUMNS, check_declared, check_width
from mercer.io.source import Source
from mercer.io.tables.table import Table, table_datasets

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)")
_FIELD = re.compile(rf"(?:^|,)\s*+((?:\d+\s+)?(?:{_QUOTED})|[^,]*)")
_KINDS = {"numeric": "number", "real": "number", "integer": "number", "date": "date", "string": "text"}


def datasets(source: Source) -> Iterator[Dataset]:
    with source.text() as stream:
        text = "".join(source.blocks(stream))
    numbered = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    filled = ((number, line) for number, line in numbered if line and line[0] != "%")
    names, kinds, zeros = _declarations(filled)
    body = list(filled)
    check_declared((len(body), len(names)), "The table", len(text))
    cells: list[str] = []
    for number, line in body:
        row = _sparse_row(line, zeros, number) if line[0] == "{" else _fields(line)
        if len(row) != len(names):
            raise ReadError(f"Row {number} has {len(row):,} values for {len(names):,} attributes.")
        cells += row
    flat = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
    flat = pc.if_else(pc.equal(flat, "?"), None, flat)
    columns = [flat.take(np.arange(j, len(flat), len(names))) for j in range(len(names))]
    table = Table(names, columns, lambda position: body[position][0], dict(enumerate(kinds)))
    return table_datasets([table], source)


def _declarations(filled: Iterator[tuple[int, str]]) -> tuple[list[str], list[str], list[str]]:
    """Each attribute's name, its kind, and the value that a sparse row means by leaving it out."""
    names: list[str] = []
    kinds: list[str] = []
    zeros: list[str] = []
    for number, line in filled:
        if line.lower().startswith("@data") and names:
            check_width(len(names), MAX_TABLE_COLUMNS)
            return names, kinds, zeros
        if line.lower().startswith("@relation"):
            continue
        declared = _ATTRIBUTE.match(line)
        if not declared or not (declared[2][0] == "{" or declared[2].lower() in _KINDS):
            raise ReadError(f"Row {number} declares no numeric, nominal, string or date attribute: {quoted(line)}.")
        names.append(_unquoted(declared[1]))
        kinds.append(_KINDS.get(declared[2].lower(), "literal"))
        zeros.append(_fields(declared[2][1:-1])[0] if declared[2][0] == "{" else "0")
    raise ReadError("There is no @data section.")


def _fields(line: str) -> list[str]:
    if "'" in line or '"' in line:
        return [_unquoted(field.strip()) for field in _FIELD.findall(line)]
    return line.split(",") if "," in line else line.split()


def _unquoted(field: str) -> str:
    if field[:1] not in ("'", '"') or field[-1] != field[0]:
        return field
    return re.sub(r"\\(.)", r"\1", field[1:-1]) if "\\" in field else field[1:-1]


def _sparse_row(line: str, zeros: list[str], number: int) -> list[str]:
    row = zeros.copy()
    for entry in filter(str.strip, _FIELD.findall(line[1:].removesuffix("}"))):
        index, *value = entry.split(maxsplit=1)
        if not (value and index.isdecimal() and int(index) < len(row) and line.endswith("}")):
            raise ReadError(f"Row {number} has {quoted(entry)}, where a sparse row has an index and a value.")
        row[int(index)] = _unquoted(value[0].strip())
    return row
