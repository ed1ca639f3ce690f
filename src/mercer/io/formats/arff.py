"""Weka's ARFF, dense or sparse. Its declarations give the columns' kinds."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mercer._contract.private import parsed_dates
from mercer._conventions.spelling import quoted
from mercer.io.dataset import Dataset
from mercer.io.errors import Fix, ReadError
from mercer.io.limits import MAX_TABLE_COLUMNS, check_declared, check_width
from mercer.io.source import Source
from mercer.io.tables.table import Table, table_datasets

# A comment, a brace, a quotation or a word. Commas and white space only part them.
_TOKEN = re.compile(r"""%.*|([{}]|'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|[^\0- ,%{}]+)""")
_ESCAPE = re.compile(r"(\\[0-3]?[0-7]{1,2}|\\[abfnrtv])|\\(.)")
_KINDS = dict.fromkeys(["numeric", "real", "integer"], "number") | {"date": "date", "string": "literal", "{": "literal"}
# The fields of Java's SimpleDateFormat, with strptime's code for each.
_DATE_FIELDS = {"yy": "%y", "y+": "%Y", "MM?": "%m", "MMM": "%b", "M+": "%B", "d+": "%d", "D+": "%j", "E{1,3}": "%a"}
_DATE_FIELDS |= {"E+": "%A", "H+": "%H", "h+": "%I", "a+": "%p", "m+": "%M", "s+": "%S", "SSS+": "%f", "z+": "%Z"}
_DATE_FIELDS |= {"Z+|X+": "%z", "''": "'"}


def datasets(source: Source) -> Iterator[Dataset]:
    with source.text() as stream:
        text = "".join(source.blocks(stream))
    lines = text.split("\n")
    filled = ((number, tokens) for number, line in enumerate(lines, 1) if (tokens := _tokens(line)))
    names, types = _declarations(filled)
    check_declared((text.count("\n"), len(names)), "The table", len(text))
    # A sparse row leaves out each zero, and the first value of a nominal attribute.
    zeros = [rest[0] if word == "{" else "0" if _KINDS[word] == "number" else "?" for word, *rest in types]
    numbers, cells = [], []
    for number, tokens in filled:
        row = _sparse_row(tokens, zeros, number) if tokens[0] == "{" else tokens
        if len(row) != len(names) and not re.search("['\"%{]", lines[number - 1]):
            # Other programs leave fields empty, and spaces unquoted.
            row = [field.strip() or "?" for field in lines[number - 1].split(",")]
        if len(row) != len(names) or row[-1] == "}":
            advice = "Quote a value that has a space, write ? for a missing one, and remove any weight in braces."
            raise ReadError(f"Row {number} has {len(row):,} values for {len(names):,} attributes. {advice}")
        numbers.append(number)
        cells += row
    by_column = _values(cells).take(np.arange(len(cells)).reshape(-1, len(names)).T.ravel())
    columns = [by_column.slice(j * len(numbers), len(numbers)) for j in range(len(names))]
    for j, (word, *rest) in enumerate(types):
        if word == "date" and not source.for_early_model:
            texts, columns[j] = columns[j], _dates(columns[j], _unquoted(rest[0]) if rest else "")
            for i in pc.indices_nonzero(pc.xor(columns[j].is_null(), texts.is_null())).to_pylist():
                if (stray := texts[i].as_py()) not in source.options.missing:
                    cause = f"Row {numbers[i]} has {quoted(stray)}, which does not fit the declaration of {names[j]!r}."
                    raise ReadError(cause, Fix("missing", stray, "if it means no value"))
    kinds = {j: _KINDS[word] for j, (word, *_) in enumerate(types)}
    return table_datasets([Table(names, columns, numbers.__getitem__, kinds)], source)


def _tokens(line: str) -> list[str]:
    is_plain = line.isascii() and not ("'" in line or '"' in line or "%" in line or "{" in line)
    return line.replace(",", " ").split() if is_plain else list(filter(None, _TOKEN.findall(line)))


def _unquoted(token: str) -> str:
    if token[0] not in "'\"" or not token.endswith(token[0], 1):
        return token
    return _ESCAPE.sub(lambda escape: escape[2] or escape[1].encode().decode("unicode_escape"), token[1:-1])


def _values(tokens: list[str]) -> Any:
    """Only a ? without quotes is missing."""
    raw = pa.array(tokens, pa.string())
    if pc.any(is_missing := pc.equal(raw, "?")).as_py():
        raw = pc.if_else(is_missing, None, raw)
    in_quotes = pc.or_(pc.starts_with(raw, "'"), pc.starts_with(raw, '"'))
    inner = pa.array(map(_unquoted, raw.filter(in_quotes).to_pylist()), pa.string())
    return pc.replace_with_mask(raw, in_quotes, inner) if len(inner) else raw


def _declarations(filled: Iterator[tuple[int, list[str]]]) -> tuple[list[str], list[list[str]]]:
    """Each attribute's name, and the tokens that give its type."""
    names: list[str] = []
    types: list[list[str]] = []
    for number, tokens in filled:
        keyword, _, word, *rest = [token.lower() for token in tokens[:3]] + (tokens[3:] or ["", ""])
        if keyword == "@data" and names:
            check_width(len(names), MAX_TABLE_COLUMNS)
            return names, types
        if keyword == "@attribute" and word in _KINDS and (word != "{" or rest[-1] == "}"):
            names.append(_unquoted(tokens[1]))
            types.append([word, *tokens[3:]])
        elif keyword != "@relation":
            line = quoted(" ".join(tokens))
            raise ReadError(f"Row {number} declares no numeric, nominal, string or date attribute: {line}.")
    raise ReadError("There is no @data section.")


def _sparse_row(tokens: list[str], zeros: list[str], number: int) -> list[str]:
    row = zeros.copy()
    for index, value in zip(tokens[1:-1:2], tokens[2::2], strict=False):
        if not (index.isdecimal() and int(index) < len(row) and value != "}" and tokens[-1] == "}"):
            raise ReadError(f"Row {number} has {quoted(index)}, where a sparse row has an index and a value.")
        row[int(index)] = value
    return row


def _dates(texts: Any, pattern: str) -> Any:
    """Times in UTC, with nulls for those that are not in the declared form."""

    def translated(field: re.Match[str]) -> str:
        code = next((code for letters, code in _DATE_FIELDS.items() if re.fullmatch(letters, field[0])), None)
        if not code and field[1]:
            raise ReadError(f"The {field[0]} of the date format {pattern!r} cannot be read. Declare a string instead.")
        return code or field[2].replace("''", "'")

    spelling = re.sub(r"([a-zA-Z])\1*|''|'((?:[^']|'')+)'", translated, pattern.replace("%", "%%")) or "ISO8601"
    dates = pd.Series(parsed_dates(texts.to_pandas(), spelling))
    if "%y" in spelling:  # Java puts a year of two digits no more than 20 years ahead.
        dates = dates.mask(dates > pd.Timestamp.now() + pd.DateOffset(years=20), dates - pd.DateOffset(years=100))
    return pa.array(dates)
