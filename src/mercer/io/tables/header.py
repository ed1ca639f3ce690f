"""Find the column names and the first row of data, below whatever people put above a table."""

import itertools
from collections import Counter
from typing import NamedTuple

from mercer.io.errors import Fix, ReadError, quoted
from mercer.io.limits import MAX_TABLE_COLUMNS, check_width
from mercer.io.source import Source
from mercer.spelling import MISSING_NUMBER, folded, is_value

HEAD_ROWS = 200
_EDGE_COLUMNS = 20
_DASHES = frozenset(["-", "--", "–", "—"])


class Row(NamedTuple):
    number: int
    cells: list[str]


class Heading(NamedTuple):
    names: list[str] | None
    width: int
    first_row: int


def find_heading(rows: list[Row], source: Source) -> Heading:
    """Read the top of a table, given its first rows that are not blank, with their cells stripped."""
    if not rows:
        raise ReadError("There are no rows of data.")
    top = _Top(rows, source)
    check_width(top.width, MAX_TABLE_COLUMNS)
    header = top.header()
    below = [row for row in rows if row.number > header.number] if header else top.without_titles()
    if not below:
        raise ReadError("There are no rows of data.")
    if titles := [row for row in rows if row.number < (header or below[0]).number]:
        source.note(f"Skipped what is above row {(header or below[0]).number}, from {_shown(titles[0])}.")
    if header and len(below) > 1 and top.is_units(below[0]):
        source.note(f"Skipped row {below[0].number}, which looks like units: {_shown(below[0])}.")
        below = below[1:]
    return Heading(top.names(header, below) if header else None, top.width, below[0].number)


def _shown(row: Row) -> str:
    return quoted(", ".join(filter(None, row.cells)))


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(("# ", "% ", "//", "##")) or row.cells[0] in ("#", "%")


def _may_be_name(cell: str) -> bool:
    return cell[:1] not in ("", "(", "[", "-") and not is_value(cell)


def _usual_width(widths: list[int]) -> int:
    """The commonest number of fields, of equals the last. A title may have more lines than the table."""
    counts = Counter(reversed(widths))
    if counts[widths[-1]] > 1 and widths[-1] > 1:
        counts.pop(1, None)
    return counts.most_common(1)[0][0]


class _Top:
    """The first rows, judged by how they fit the columns that hold numbers or dates further down."""

    def __init__(self, rows: list[Row], source: Source) -> None:
        self.rows, self.source = rows, source
        self.missing = {*MISSING_NUMBER, "inf", "-inf", *map(str.lower, source.options.missing)}
        self.width = _usual_width([len(row.cells) for row in rows])
        body = [row.cells for row in rows if len(row.cells) == self.width]
        self.lower = body[len(body) // 2 :][-30:]
        self.n_used = sum(map(any, zip(*self.lower, strict=True)))
        edges = [j for j in range(self.width) if min(j, self.width - 1 - j) < _EDGE_COLUMNS]
        votes = {j: [is_value(cell) for cell in self._present([cells[j] for cells in self.lower])] for j in edges}
        self.typed = [j for j in edges if 2 * sum(votes[j]) > len(votes[j])]
        self.wordy = [j for j in edges if votes[j] and j not in self.typed]

    def _present(self, cells: list[str]) -> list[str]:
        return [cell for cell in cells if cell.lower() not in self.missing]

    def _split(self, row: Row) -> tuple[list[str], list[str]]:
        """The words and the values that a row has in the typed columns."""
        cells = self._present([row.cells[j] for j in self.typed if j < len(row.cells)])
        return [cell for cell in cells if not is_value(cell)], [cell for cell in cells if is_value(cell)]

    def _is_full(self, row: Row) -> bool:
        n_filled = sum(map(bool, row.cells))
        return 2 * n_filled > self.n_used or (n_filled == 1 and self.n_used == 2 and not row.cells[0])

    def _is_clean_data(self, row: Row) -> bool:
        words, values = self._split(row)
        fits = len(row.cells) == self.width and self._is_full(row) and not _is_comment(row)
        return fits and bool(values) and not words

    def without_titles(self) -> list[Row]:
        def is_title(row: Row) -> bool:
            if _is_comment(row) and self.typed:
                return True
            if len(row.cells) != self.width:
                return not is_value(row.cells[0])
            return bool(row.cells[0]) and not any(row.cells[1:]) and not is_value(row.cells[0]) and self.n_used > 1

        return list(itertools.dropwhile(is_title, self.rows))

    def is_units(self, row: Row) -> bool:
        words, values = self._split(row)
        nothing_else = len(row.cells) == self.width and not self._present([row.cells[j] for j in self.wordy])
        n_dashes = sum(cell in _DASHES for cell in row.cells)  # a dash stands for "no unit"
        if not words:
            # With no column of numbers, a dash that comes again is a category.
            later = (cell for other in self.rows if other.number > row.number for cell in other.cells)
            return 0 < n_dashes == sum(map(bool, row.cells)) and bool(self.typed or _DASHES.isdisjoint(later))
        bracketed = all(word[0] in "([" for word in words)
        return not values and (bracketed or len(words) > 2 or (nothing_else and len(words) + n_dashes > 1))

    def header(self) -> Row | None:
        if (given := self.source.options.header) is not None:
            named = next((row for row in self.rows if row.number == given), None)
            if given and not named:
                raise ReadError(f"Row {given} is empty or not among the first {HEAD_ROWS}, so it is no header.")
            return named
        if known := self._row_of_known_names():
            return known
        if self.typed and (named := self._row_of_words()):
            return named
        rest = self.without_titles()
        if not rest:
            return None
        if not self.typed:
            return rest[0] if self._heads_categories(rest[0], rest[1:], default=not self.source.like) else None
        if self._is_named_by_numbers(rest[0], rest[1:]):
            return rest[0]
        if (words := self._split(rest[0])[0]) and len(rest[0].cells) == self.width:
            raise ReadError(
                f"Row {rest[0].number} has the word {quoted(words[0])} above a column of numbers, but numbers too.",
                Fix("header", rest[0].number, "if it holds the column names"),
                Fix("header", 0, "if it is data"),
            )
        return None

    def _row_of_known_names(self) -> Row | None:
        like = self.source.like or {}
        known = set(map(folded, like["columns"])) if like.get("named") else set()
        for row in self.rows[: 30 if known else 0]:
            if 2 * len(known.intersection(map(folded, row.cells))) > len(known):
                return row
            if self._is_clean_data(row):
                break
        return None

    def _row_of_words(self) -> Row | None:
        """The likeliest of the rows above the data that have words where numbers belong."""
        above = list(itertools.takewhile(lambda row: not self._is_clean_data(row), self.rows))
        wordy = [row for row in above if len((split := self._split(row))[0]) > len(split[1]) and self._is_full(row)]
        plain = [row for row in wordy if not _is_comment(row)]
        if not plain:
            commented = [Row(row.number, _uncommented(row.cells)) for row in wordy[-1:]]
            return next((row for row in commented if len(row.cells) == self.width), None)
        fitting = [row for row in plain if len(row.cells) == self.width] or plain[-1:]
        # Only the last unbroken run counts: a blank row parts a table from the details above it.
        while fitting[-1].number - fitting[0].number >= len(fitting):
            fitting.pop(0)
        n_names = [sum(map(_may_be_name, set(row.cells))) for row in fitting]
        best, *equals = (row for row, count in zip(fitting, n_names, strict=True) if count == max(n_names))
        if equals and self.is_units(equals[0]):
            raise ReadError(
                f"The column names may be in row {best.number}, {_shown(best)}, "
                f"or in row {equals[-1].number}, {_shown(equals[-1])}.",
                Fix("header", best.number),
                Fix("header", equals[-1].number),
            )
        return best

    def _heads_categories(self, first: Row, rest: list[Row], default: bool) -> bool:
        """A category comes again further down its column, and a name does not."""
        rows = [row.cells for row in rest if len(row.cells) == self.width]
        columns = {j: {folded(cells[j]) for cells in rows} for j in self.wordy if j < len(first.cells)}
        again = [folded(first.cells[j]) in seen for j, seen in columns.items() if len(seen) < len(rows)]
        return 2 * sum(again) < len(again) if again else default

    def _is_named_by_numbers(self, first: Row, rest: list[Row]) -> bool:
        """Names such as pandas' 0, 1, 2, or years or wavelengths, rise or fall steadily as data does not."""

        def steps(row: Row) -> list[float]:
            try:
                return [b - a for a, b in itertools.pairwise(map(float, self._split(row)[1]))]
            except ValueError:
                return []

        def is_steady(row: Row) -> bool:
            return {(step > 0) - (step < 0) for step in steps(row)} in ({1}, {-1})

        if not rest or not is_steady(first):
            return False
        if first.cells[-self.n_used :] == [str(j) for j in range(self.n_used)]:
            return self.n_used > 4 or any(not cell.isdigit() for cell in self._present(rest[0].cells))
        if len(steps(first)) >= 9:
            return len(rest) >= 3 and not any(map(is_steady, rest[:30]))
        has_name = bool(self._split(first)[0]) or self._heads_categories(first, rest, default=False)
        is_even = len(steps(first)) >= 2 and len(set(steps(first))) == 1
        return has_name and is_even and not any(len(set(steps(row))) == 1 for row in rest[:30])

    def names(self, header: Row, below: list[Row]) -> list[str]:
        names = header.cells if len(header.cells) == self.width else _uncommented(header.cells)
        body = [row.cells for row in below if len(row.cells) == self.width]
        if not any(names[self.width :]) and not any(any(cells[len(names) :]) for cells in body):
            return (names + [""] * self.width)[: self.width]
        # R gives its column of row names no name.
        first_cells = [cells[0] for cells in body]
        if len(names) == self.width - 1 and (
            first_cells == [str(i + 1) for i in range(len(body))]
            or (len(set(first_cells)) == len(body) and not any(map(is_value, first_cells)))
        ):
            return ["", *names]
        raise ReadError(
            f"Row {header.number} has {len(names):,} names, and the rows below have {self.width:,} fields.",
            Fix("separator", ";", "or the like if fields were split wrongly"),
            Fix("header", 0, "if that row is a title"),
        )


def _uncommented(cells: list[str]) -> list[str]:
    first = cells[0].lstrip("#%/ ")
    return [first, *cells[1:]] if first or not cells[0] else cells[1:]
