"""Text tables, with fields between separators or white space. Arrow does the splitting."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mercer._conventions.names import matched
from mercer._conventions.spelling import NUMBER, is_value
from mercer.io.dataset import Dataset
from mercer.io.errors import Fix, ReadError
from mercer.io.source import BLOCK_LENGTH, Source, bounded_lines
from mercer.io.tables.header import HEAD_ROWS, Heading, Row, head_rows
from mercer.io.tables.table import Table, table_datasets

# A comma may be part of a number and a space part of anything, so the earlier separator wins a tie.
_SEPARATORS = "\t;,|"
_HEAD_LENGTH = 1 << 17
_FEWEST_HEAD_LINES = 12
_LONGEST_CELL_LINES = 1_000
_POINTED = re.compile(r"[-+]?\d*\.\d+")
_TWO_NUMBERS = re.compile(r"[-+.\deE]*\d +[-+.\deE]*\d( .*)?")


def datasets(source: Source) -> Iterator[Dataset]:
    with source.text() as stream:
        head = list(itertools.islice(bounded_lines(stream), _FEWEST_HEAD_LINES))
        longest = max(map(len, head), default=1)
        head += itertools.islice(bounded_lines(stream), head_rows(_HEAD_LENGTH // longest, source))
        head += _rest_of_cell("".join(head), stream)
    if any("\0\0" in line or line.count("\0") > len(line) / 3 for line in head[:1]):
        cause = "This is not UTF-8 text or any format that can be read."
        raise ReadError(cause, Fix("encoding", "utf-16", "if it is that"))
    if told := re.fullmatch(r'"?sep=(.)"?\n', head[0] if head else ""):
        head[0] = "\n"
    if padding := _padding(head, source.options.separator):
        head = [padding.sub("", line) for line in head]
    # A line with nothing but the name of a training column heads just that column, whatever its cells hold.
    alone = "\t" if head and matched([head[0].strip('"\n')], list(source.like.get("columns", ()))) else None
    separator = source.options.separator or alone or (told[1] if told else _separator(head))
    heading = Heading(rows := list(_rows(head, separator)), source, all(line[0] == '"' for line in head[-2:]))
    # Among semicolons, 1.500 is often fifteen hundred.
    pointed = [cell for row in rows for cell in row.cells if _POINTED.fullmatch(cell)] if separator == ";" else []
    doubt_points = bool(pointed) and all(re.match(NUMBER["comma"], cell) for cell in pointed)
    return table_datasets(_Body(source, separator, heading, padding).tables(), source, doubt_points)


def _padding(head: list[str], separator: str | None) -> re.Pattern[str] | None:
    """What a spreadsheet added to the lines' ends if it split them at the wrong mark, such as decimal commas."""
    for pad, true in (",;", ",\t", ";,", ";\t"):
        inside = [line for line in head if pad in line.rstrip(pad + "\n")]
        is_even = len({line.count(pad) for line in head if line.strip()}) == 1
        is_filled = any(true in line and line.endswith(pad + "\n") for line in head)
        if is_even and is_filled and separator != pad and all(pad == "," and true in line for line in inside):
            return re.compile(f"(?m){pad}(?<!{pad}{pad}){pad}*+$")
    return None


def _rest_of_cell(text: str, stream: IO[str]) -> list[str]:
    """The lines that close a quoted cell which is open at the end of ``text``."""
    rest: list[str] = []
    if '"' in text and text.count('"') % 2:
        for line in itertools.islice(bounded_lines(stream), _LONGEST_CELL_LINES):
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
            if any(cells := list(map(str.strip, cells))) and cells != ["\x1a"]:  # DOS ends a file so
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
    padding: re.Pattern[str] | None

    def tables(self) -> Iterator[Table]:
        for piece in self.source.pieces(self._split, self._blocks()):
            yield Table(self.heading.names, pa.concat_tables(piece).columns, self._row_number, by_hand=True)

    def _blocks(self) -> Iterator[str]:
        with self.source.text() as stream:
            for _ in range(self.heading.first_row - 1):
                stream.readline()
            # Each block has a cost for each column, so a wide table takes longer ones.
            for block in self.source.blocks(stream, max(BLOCK_LENGTH, 2048 * self.heading.width)):
                block += "".join(_rest_of_cell(block, stream))
                block += "".join(self._rest_of_heading(block[block.rfind("\n", 0, -1) + 1 :], stream))
                yield self.padding.sub("", block) if self.padding else block

    def _rest_of_heading(self, line: str, stream: IO[str]) -> Iterator[str]:
        """The lines down to the next row of data, so that a title stays in one block with its header."""
        for _ in range(HEAD_ROWS):
            rows = _rows([self.padding.sub("", line) if self.padding else line], self.separator)
            if len(line) > csv.field_size_limit() or not all(map(self.heading.may_be_title, rows)):
                return
            line = next(bounded_lines(stream), "")
            yield (line := line + "".join(_rest_of_cell(line, stream)))

    def _split(self, text: str) -> Any:
        """Arrow splits a block that holds only data. Any other goes row by row."""
        block, mark = text.encode(), self.separator.encode()
        if self.separator == " ":
            block = _single_spaced(block)
        elif b'"' in block and mark + b" " in block and b' "' in block:
            block = re.sub(b"(?m)(^|" + re.escape(mark) + b') *("(?:[^"]|"")*+")', rb"\1\2", block)
        names = [str(position) for position in range(self.heading.width)]
        # Arrow would take all that follows an open quote for a single cell.
        if not (odd_quotes := b'"' in block and block.count(b'"') % 2 == 1):
            with contextlib.suppress(pa.ArrowInvalid):
                table = pyarrow.csv.read_csv(
                    pa.py_buffer(block),
                    pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 2),
                    pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
                )
                if self.heading.is_all_data(table):
                    return table
        try:
            rows = [row.cells for row in self._data_rows([text], odd_quotes)]
        except ReadError:
            max(self._data_rows(self._blocks(), odd_quotes))  # From the top, the fault gets its true row number.
            raise
        return pa.table([pa.array([cells[j] for cells in rows], pa.string()) for j in range(len(names))], names)

    def _data_rows(self, blocks: Iterable[str], strict: bool = False) -> Iterator[Row]:
        text_lines = itertools.chain.from_iterable(map(io.StringIO, blocks))
        for row in self.heading.without_repeats(_rows(text_lines, self.separator, self.heading.first_row, strict)):
            if len(row.cells) != self.heading.width:
                name = {" ": "white space", "\t": "tabs"}.get(self.separator, repr(self.separator))
                other = {"\t": "space", ",": ";"}.get(self.separator, ",")
                raise ReadError(
                    f"Row {row.number} has {len(row.cells):,} field{'s' * (len(row.cells) > 1)} "
                    f"where the table has {self.heading.width:,}, split at {name}.",
                    *[Fix("separator", other, "or the like if that is wrong")] * (not self.source.options.separator),
                )
            yield row

    def _row_number(self, position: int) -> int:
        return next(itertools.islice(self._data_rows(self._blocks()), position, None)).number


def _single_spaced(block: bytes) -> bytes:
    """One space between fields, and none at either end of a line."""
    text = np.frombuffer(b"\n" + block.replace(b"\t", b" ") + b"\n", np.uint8)
    text = np.compress((text[:-1] != ord(" ")) | (text[1:] > ord(" ")), text)
    return np.compress((text[1:] != ord(" ")) | (text[:-1] != ord("\n")), text[1:]).tobytes()
