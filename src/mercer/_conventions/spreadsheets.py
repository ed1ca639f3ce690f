"""Keeping users' values as they are in a file that a spreadsheet opens."""

import datetime
import itertools
import math
import re
import tempfile
from collections.abc import Iterable, Sequence
from typing import IO, Any

# Python and Arrow both read these patterns. A sign alone, or a signed number, is only itself to a spreadsheet.
_FORMULA = r"(?s)^([=@]|[-+].)"
_NUMBER = r"[-+]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"

# Excel's limits.
_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 1_048_576, 16_384, 32_767
_EXACT_BELOW = 10**15
_FIRST_MONTH = (1900, 3)  # earlier days are missing or misnumbered
_ADVICE = "End the file's name in .csv or .parquet instead."


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = cell.lstrip() if isinstance(cell, str) else ""
    return "'" + cell if re.match(_FORMULA, text) and not re.fullmatch(_NUMBER, text) else cell


def inert_column(cells: Any) -> Any:
    """`inert` for an Arrow array of text."""
    import pyarrow.compute as pc

    text = pc.utf8_ltrim_whitespace(cells)
    if not pc.any(is_formula := pc.match_substring_regex(text, _FORMULA)).as_py():
        return cells
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, f"^{_NUMBER}$"))
    return pc.if_else(is_formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def check_sheet_size(n_rows: int, n_columns: int) -> None:
    for count, limit, what in (n_rows, _MAX_ROWS, "rows"), (n_columns, _MAX_COLUMNS, "columns"):
        if count > limit:
            raise ValueError(f"An Excel sheet holds {limit:,} {what}, and this table has more. {_ADVICE}")


def write_workbook(stream: IO[bytes], names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """One sheet, with a row of names if there are any. A value that Excel would alter is written as text."""
    from xlsxwriter import Workbook

    with (
        tempfile.TemporaryDirectory() as drafts,
        Workbook(stream, {"constant_memory": True, "tmpdir": drafts, "use_zip64": True}) as book,
    ):
        sheet = book.add_worksheet()
        days, times = (book.add_format({"num_format": "yyyy-mm-dd" + clock}) for clock in ("", " hh:mm:ss"))
        for column, name in enumerate(names):
            sheet.set_column(column, column, min(max(len(name) + 2, 19), 60))  # a date that does not fit shows as ###
        sheet.freeze_panes(int(bool(names)), 0)
        for row, values in enumerate(itertools.chain([names] if names else [], rows)):
            for column, value in enumerate(values):
                if isinstance(value, bool):
                    sheet.write_boolean(row, column, value)
                elif _is_sheet_number(value):
                    sheet.write_number(row, column, value)
                elif _is_sheet_date(value):
                    sheet.write_datetime(row, column, value, times if isinstance(value, datetime.datetime) else days)
                elif value is not None and sheet.write_string(row, column, str(value)):
                    raise ValueError(
                        f"An Excel cell holds {_MAX_CHARACTERS:,} characters, and one in row {row + 1:,} has more. "
                        + _ADVICE
                    )


def _is_sheet_number(value: Any) -> bool:
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, int) and abs(value) < _EXACT_BELOW


def _is_sheet_date(value: Any) -> bool:
    is_local = isinstance(value, datetime.date) and getattr(value, "tzinfo", None) is None
    return is_local and (value.year, value.month) >= _FIRST_MONTH
