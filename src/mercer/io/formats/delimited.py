"""Text tables, with fields between separators or white space. Arrow does the splitting."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mercer.io.dataset import Dataset
from mercer.io.errors import Fix, ReadError
from mercer.io.source import BLOCK_LENGTH, Source, lines
from mercer.io.tables.header import HEAD_ROWS, Heading, Row, find_heading
from mercer.io.tables.table import Table, is_blank, table_datasets
from mercer.spelling import NUMBER, is_value

# A comma may be part of a number and a space part of anything, so the earlier separator wins a tie.
_SEPARATORS = "\t;,|"
_HEAD_LENGTH = 1 << 17
_FEWEST_HEAD_LINES = 12
_LONGEST_CELL_LINES = 1_000
_POINTED = re.compile(r"[-+]?\d*\.\d+")
_TWO_NUMBERS = re.compile(r"[-+.\deE]*\d +[-+.\deE]*\d( .*)?")


def datasets(source: Source) -> Iterator[Dataset]:
    with source.text() as stream:
        head = _head(stream)
    if any("\0\0" in line or line.count("\0") > len(line) / 3 for line in head[:1]):
        raise ReadError(
            "This is not UTF-8 text or any format that can be read.",
            Fix("encoding", "utf-16", "if it is that"),
        )
    if told := re.fullmatch(r'"?sep=(.)"?\n', head[0] if head else ""):
        head[0] = "\n"
    separator = source.options.separator or (told[1] if told else _separator(head))
    heading = find_heading(rows := list(_rows(head, separator)), source)
    tables = _Body(source, separator, heading).tables()
    return table_datasets(tables, source, doubt_points=separator == ";" and _points_may_group(rows))


def _points_may_group(rows: list[Row]) -> bool:
    """Whether every number with a point is like 1.500, which among semicolons is often fifteen hundred."""
    pointed = [cell for row in rows for cell in row.cells if _POINTED.fullmatch(cell)]
    return bool(pointed) and all(re.match(NUMBER["comma"], cell) for cell in pointed)


def _head(stream: IO[str]) -> list[str]:
    head, length = [], 0
    for line in itertools.islice(lines(stream), HEAD_ROWS):
        head.append(line)
        length += len(line)
        if length > _HEAD_LENGTH and len(head) >= _FEWEST_HEAD_LINES:
            break
    return head + _rest_of_cell("".join(head), stream)


def _rest_of_cell(text: str, stream: IO[str]) -> list[str]:
    """The lines that close a quoted cell which is open at the end of ``text``."""
    rest: list[str] = []
    if '"' in text and text.count('"') % 2:
        for line in itertools.islice(lines(stream), _LONGEST_CELL_LINES):
            rest.append(line)
            if line.count('"') % 2:
                break
    return rest


def _rows(text_lines: Iterable[str], separator: str, start: int = 1, strict: bool = False) -> Iterator[Row]:
    """The rows that are not blank, each with the number of its first line."""
    if separator == " ":
        text_lines = (" ".join(line.split()) + "\n" for line in text_lines)
    reader = csv.reader(text_lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = start
    try:
        for cells in reader:
            if any(cells := list(map(str.strip, cells))):
                yield Row(number, cells)
            number = start + reader.line_num
    except csv.Error as error:
        raise ReadError(f"Row {number} has a quote that is not closed, or too long a field ({error}).") from None


def _separator(head: list[str]) -> str:
    """The separator that gives the longest run of rows with one number of fields."""

    def split(separator: str) -> list[list[str]]:
        try:
            return [row.cells for row in _rows(head, separator)]
        except ReadError:
            return []

    def longest_run(rows: list[list[str]]) -> int:
        return max((len(list(run)) for width, run in itertools.groupby(rows, len) if width > 1), default=0)

    filled = [line for line in head if line.strip()]
    lower = filled[len(filled) // 2 :]
    splits = {mark: split(mark) for mark in _SEPARATORS if 3 * sum(mark in line for line in lower) > len(lower)}
    best = max(splits, key=lambda mark: longest_run(splits[mark]), default=None)
    if best and longest_run(splits[best]):
        # Numbers side by side in one field show that spaces part the columns, as in "1,5 2,5".
        crowded = best != ";" and any(_TWO_NUMBERS.fullmatch(cell) for cell in splits[best][-1])
        if not crowded or not all(is_value(cell) or "," not in cell for cell in lower[-1].split()):
            return best
        return " " if longest_run(split(" ")) >= longest_run(splits[best]) else best
    # With no number between its spaces, the file is one column of phrases.
    return " " if any(is_value(cell) for line in lower for cell in line.split()) else best or ","


@dataclass
class _Body:
    """The rows of data, below the heading."""

    source: Source
    separator: str
    heading: Heading

    def tables(self) -> Iterator[Table]:
        for piece in self.source.pieces(self._split, self._blocks()):
            yield Table(self.heading.names, pa.concat_tables(piece).columns, self._row_number, by_hand=True)

    def _blocks(self) -> Iterator[str]:
        with self.source.text() as stream:
            for _ in range(self.heading.first_row - 1):
                stream.readline()
            # Each block has a cost for each column, so a wide table takes longer ones.
            for block in self.source.blocks(stream, max(BLOCK_LENGTH, 2048 * self.heading.width)):
                yield block + "".join(_rest_of_cell(block, stream))

    def _split(self, text: str) -> Any:
        block, mark = text.encode(), re.escape(self.separator.encode())
        if self.separator == " ":
            block = _single_spaced(block)
        elif b'"' in block and self.separator.encode() + b" " in block and b' "' in block:
            block = re.sub(b"(?m)(^|" + mark + b') *("(?:[^"]|"")*+")', rb"\1\2", block)
        if b'"' in block and block.count(b'"') % 2 and self._has_open_quote(text):
            self._check_rows(strict=True)
        try:
            table = self._parse(block)
        except pa.ArrowInvalid:
            try:
                table = self._parse(re.sub(b'(?m)^([ \t"\x1a]|' + mark + b")+$", b"", block))
            except pa.ArrowInvalid:
                self._check_rows(strict=False)
                raise
        return _without_blank_rows(table)

    def _has_open_quote(self, text: str) -> bool:
        """Arrow would take all that follows one for a single cell. A quote for inches does no harm."""
        try:
            return not sum(1 for _ in _rows(io.StringIO(text), self.separator, strict=True))
        except ReadError:
            return True

    def _parse(self, block: bytes) -> Any:
        names = [str(position) for position in range(self.heading.width)]
        return pyarrow.csv.read_csv(
            pa.py_buffer(block or b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 2),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    def _rescan(self, strict: bool = False) -> Iterator[Row]:
        """The slow way through the file, which knows line numbers and serves only to explain a fault."""
        with self.source.text() as stream:
            start = self.heading.first_row
            yield from _rows(itertools.islice(lines(stream), start - 1, None), self.separator, start, strict)

    def _row_number(self, position: int) -> int:
        return next(itertools.islice(self._rescan(), position, None)).number

    def _check_rows(self, strict: bool) -> None:
        for row in self._rescan(strict):
            if len(row.cells) != self.heading.width:
                name = {" ": "white space", "\t": "tabs"}.get(self.separator, repr(self.separator))
                other = "space" if self.separator == "\t" else ";" if self.separator == "," else ","
                raise ReadError(
                    f"Row {row.number} has {len(row.cells):,} field{'s' * (len(row.cells) > 1)} "
                    f"where the table has {self.heading.width:,}, split at {name}.",
                    *(
                        []
                        if self.source.options.separator
                        else [Fix("separator", other, "or the like if that is wrong")]
                    ),
                )


def _single_spaced(block: bytes) -> bytes:
    """One space between fields, and none at either end of a line."""
    text = np.frombuffer(b"\n" + block.replace(b"\t", b" ") + b"\n", np.uint8)
    text = np.compress((text[:-1] != ord(" ")) | (text[1:] > ord(" ")), text)
    return np.compress((text[1:] != ord(" ")) | (text[:-1] != ord("\n")), text[1:]).tobytes()


def _without_blank_rows(table: Any) -> Any:
    blank = pa.scalar(True)
    for column in table.itercolumns():
        blank = pc.and_(blank, is_blank(column))
        if not pc.any(blank).as_py():
            return table
    return table.filter(pc.invert(blank))
