"""Excel workbooks, by Calamine."""

import functools
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from mercer.io.dataset import Dataset
from mercer.io.errors import ReadError, choose
from mercer.io.limits import check_declared, check_memory
from mercer.io.source import Source
from mercer.io.tables.header import HEAD_ROWS, Row, find_heading
from mercer.io.tables.table import Table, table_datasets

_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>/]*>')
_BYTES_PER_CELL = 64


def datasets(source: Source) -> Iterator[Dataset]:
    if source.suffix in (".ods", ".xlsb"):
        raise ReadError(f"Workbooks are read as .xlsx or .xls, not as {source.suffix}. Save it as one of those.")
    if zipfile.is_zipfile(source.path):
        _inspect(source)
    with open(source.path, "rb") as stream:
        grid = _sheet(CalamineWorkbook.from_filelike(stream), source)
    rows = {number: cells for number, cells in enumerate(grid, 1) if any(map(_text, cells))}
    margin = min((next(j for j, cell in enumerate(cells) if _text(cell)) for cells in rows.values()), default=0)
    head = [Row(number, list(map(_text, rows[number][margin:]))) for number in list(rows)[:HEAD_ROWS]]
    heading = find_heading(head, source)
    numbers = [number for number in rows if number >= heading.first_row]
    columns = list(zip(*(rows[number] for number in numbers), strict=True))[margin:]
    return table_datasets(
        [Table(heading.names, list(map(_column, columns)), numbers.__getitem__, by_hand=True)], source
    )


def _inspect(source: Source) -> None:
    """Calamine fills in the whole rectangle round a sheet's cells, and reads error cells as empty."""
    with zipfile.ZipFile(source.path) as archive:
        check_memory(4 * sum(member.file_size for member in archive.infolist()), "The workbook is too large: it")
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                sheet = archive.read(name)
                if cells := _FILLED_CELL.findall(sheet):
                    letters = max({letters for letters, _ in cells}, key=lambda text: (len(text), text))
                    width = functools.reduce(lambda number, letter: 26 * number + letter - 64, letters, 0)
                    height = max(map(int, {row for _, row in cells}))
                    check_declared((height, width), "A sheet", source.size)
                    check_memory(_BYTES_PER_CELL * height * width, "A sheet is too large: it")
                if b't="e"' in sheet:
                    source.note("Cells that hold an error, such as #DIV/0!, count as missing.")


def _sheet(workbook: CalamineWorkbook, source: Source) -> list[list[Any]]:
    names, given = workbook.sheet_names, source.options.sheet
    load = functools.partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if given is None:
        visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {name: sheet for name in visible if (sheet := load(name)).height}
        tables = [name for name, sheet in sheets.items() if min(sheet.height, sheet.width) > 1] or list(sheets)
        if len(tables) > 1:
            raise choose("Several sheets hold data.", "sheet", tables)
        if len(sheets) > 1:
            source.note(f"Read the sheet {tables[0]!r}.")
        return sheets[tables[0]].to_python(skip_empty_area=False) if tables else []
    known = {str(number): name for number, name in enumerate(names, 1)} | {name.casefold(): name for name in names}
    if str(given).casefold() not in known:
        raise choose(f"There is no sheet {given!r}.", "sheet", names)
    return load(known[str(given).casefold()]).to_python(skip_empty_area=False)


def _text(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _column(cells: tuple[Any, ...]) -> Any:
    if set(map(type, cells)) <= {float, int}:
        return pa.array(cells, pa.float64())
    return pa.array(list(map(_text, cells)), pa.string())
