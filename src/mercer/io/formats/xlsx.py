"""Excel workbooks, by Calamine."""

import contextlib
import datetime
import functools
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from mercer._conventions.spelling import without_mark
from mercer.io.dataset import Dataset
from mercer.io.errors import ReadError, choose
from mercer.io.limits import check_declared, check_memory
from mercer.io.source import Source
from mercer.io.tables.cells import matching
from mercer.io.tables.header import Heading, Row, head_rows
from mercer.io.tables.table import Table, table_datasets

_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>/]*>')
_BYTES_PER_CELL = 64
_HEAD_CELLS, _FEWEST_HEAD_ROWS = 1 << 14, 60
# As .xlsx says it, and as .xls does: a Date1904 record, then the start of CalcPrecision.
_FROM_1904 = re.compile(rb"""date1904=["'](1|true)|\x22\0\x02\0\x01\0\x0e\0\x02\0""")


def datasets(source: Source) -> Iterator[Dataset]:
    if source.suffix in (".ods", ".xlsb"):
        raise ReadError(f"Workbooks are read as .xlsx or .xls, not as {source.suffix}. Save it as one of those.")
    settings, may_merge = _inspect(source) if zipfile.is_zipfile(source.path) else (source.path.read_bytes(), True)
    may_merge &= not source.for_early_model
    with open(source.path, "rb") as stream:
        rows = _rows(_sheet(CalamineWorkbook.from_filelike(stream), source, may_merge), may_merge)
    margin = min((next(j for j, cell in enumerate(cells) if _is_filled(cell)) for cells in rows.values()), default=0)

    def spelled(number: int) -> Row:
        return Row(number, list(map(_text, rows[number][margin:])))

    n_head = head_rows(max(_HEAD_CELLS // len(next(iter(rows.values()), " ")), _FEWEST_HEAD_ROWS), source)
    heading = Heading(list(map(spelled, list(rows)[:n_head])), source)
    numbers = [number for number in rows if number >= heading.first_row]
    starts = {cell for number in numbers for cell in rows[number][margin : margin + 2] if isinstance(cell, str)}
    if any(cell.strip().lower() in heading.words for cell in starts):  # The header may come again.
        numbers = [row.number for row in heading.without_repeats(map(spelled, numbers))]
    table = Table(heading.names, [], numbers.__getitem__, by_hand=True, has_typed_cells=True)
    for cells in list(zip(*(rows[number] for number in numbers), strict=True))[margin:]:
        _add_column(table, cells)
    table.numerals = {} if source.for_early_model else table.numerals
    from_1904 = _FROM_1904.search(settings) and not source.for_early_model
    return table_datasets([table], source, epoch="1904-01-01" if from_1904 else "1899-12-30")


def _inspect(source: Source) -> tuple[bytes, bool]:
    """The workbook's settings, and whether any cells are merged, which Calamine takes a second pass to find.

    It also fills the whole rectangle round a sheet's cells, and reads errors as empty.
    """
    has_merged = False
    with zipfile.ZipFile(source.path) as archive:
        check_memory(4 * sum(member.file_size for member in archive.infolist()), "The workbook is too large: it")
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                sheet = archive.read(name)
                has_merged |= b"mergeCell" in sheet
                if cells := _FILLED_CELL.findall(sheet):
                    letters = max({letters for letters, _ in cells}, key=lambda text: (len(text), text))
                    width = functools.reduce(lambda number, letter: 26 * number + letter - 64, letters, 0)
                    height = max(map(int, {row for _, row in cells}))
                    check_declared((height, width), "A sheet", source.size)
                    check_memory(_BYTES_PER_CELL * height * width, "A sheet is too large: it")
                if b't="e"' in sheet:
                    source.note("Cells that hold an error, such as #DIV/0!, count as missing.")
        settings = b"".join(archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
    return settings, has_merged


def _sheet(workbook: CalamineWorkbook, source: Source, merge: bool) -> Any:
    names, wanted = workbook.sheet_names, source.options.sheet
    load = functools.partial(workbook.get_sheet_by_name, load_merged_cells=merge)
    if wanted is None:
        visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {name: sheet for name in visible if (sheet := load(name)).height}
        tables = [name for name, sheet in sheets.items() if min(sheet.height, sheet.width) > 1] or list(sheets)
        if len(tables) > 1:
            raise choose("Several sheets hold data.", "sheet", tables)
        if len(sheets) > 1:
            source.note(f"Read the sheet {tables[0]!r}.")
        return sheets[tables[0]] if tables else None
    known = {str(number): name for number, name in enumerate(names, 1)} | {name.casefold(): name for name in names}
    if str(wanted).casefold() not in known:
        raise choose(f"There is no sheet {wanted!r}.", "sheet", names)
    return load(known[str(wanted).casefold()])


def _rows(sheet: Any, merge: bool) -> dict[int, list[Any]]:
    """The rows that are not blank, by number. A merged cell fills its range, unless it is a title across its row."""
    grid = sheet.to_python(skip_empty_area=False) if sheet else []
    rows = {number: cells for number, cells in enumerate(grid, 1) if any(map(_is_filled, cells))}
    for (top, left), (bottom, right) in sorted(sheet.merged_cell_ranges) if rows and merge else ():
        first = rows.get(top + 1, [])
        if left < len(first) and (left == right or len(first) - first.count("") > 1):
            for cells in grid[top : bottom + 1]:
                cells[left : right + 1] = [first[left]] * len(cells[left : right + 1])
    return rows


def _is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _text(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _add_column(table: Table, cells: tuple[Any, ...]) -> None:
    values = [None if cell == "" else cell for cell in cells] if "" in cells else cells
    types = set(map(type, values)) - {type(None)}
    if types and types <= {datetime.date, datetime.datetime}:
        column = pa.array(np.array(values, "M8[D]" if types == {datetime.date} else "M8[us]"))
    elif types <= {float, int}:
        column = pa.array(values, pa.float64())
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    else:
        column = pa.array(list(map(_text, cells)), pa.string())
        if float in types and any(isinstance(cell, float) and cell % 1 for cell in cells):
            # 1125e-3 means the same whichever decimal mark the text cells have.
            spelled = [without_mark(cell) if isinstance(cell, float) else _text(cell) for cell in cells]
            table.numerals[len(table.columns)] = pa.array(spelled)
        elif matching(column, r"^0\d+$").any():
            table.kinds[len(table.columns)] = "text"
    table.columns.append(column)
