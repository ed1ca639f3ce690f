"""Find the column names and the first row of data, below whatever people put above a table."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from mercer._conventions.spelling import MISSING_NUMBER, TOTAL, folded, is_value, quoted
from mercer.io.errors import Fix, ReadError
from mercer.io.limits import MAX_TABLE_COLUMNS, check_width
from mercer.io.source import Source

HEAD_ROWS = 200
_EDGE_COLUMNS = 20
_DASHES = frozenset(["-", "--", "–", "—"])
_AROUND_NAMES = '\ufeff"#%/ \t\xa0'  # Files that were joined keep their byte-order marks.


class Row(NamedTuple):
    number: int
    cells: list[str]


def head_rows(n_affordable: int, source: Source) -> int:
    """The rows that a `Heading` is judged by: fewer of a wide table, but always some below a header that is named."""
    return min(HEAD_ROWS, n_affordable) + min(HEAD_ROWS, source.options.header or 0)


def _shown(row: Row) -> str:
    return quoted(", ".join(filter(None, row.cells)))


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(("# ", "% ", "//", "##")) or row.cells[0] in ("#", "%")


def _is_total(row: Row) -> bool:
    return bool(TOTAL.fullmatch(row.cells[0]))


def _may_be_name(cell: str) -> bool:
    return cell[:1] not in ("", "(", "[", "-") and not is_value(cell)


def _bare(cells: list[str]) -> list[str]:
    """The filled cells, without what may differ between two copies of a header."""
    return [bare for cell in cells if (bare := cell.strip(_AROUND_NAMES).lower())]


def _outline(row: Row) -> tuple[Any, ...]:
    return *_bare(row.cells)[:1], *map(bool, row.cells)


class Heading:
    """The top of a table, judged by how its rows fit the columns that hold numbers or dates further down.

    ``rows`` are the first that are not blank, with their cells stripped.
    ``quoted_start`` says that their first cells were in quotes, as R's row names are.
    """

    def __init__(self, rows: list[Row], source: Source, quoted_start: bool = False) -> None:
        if not rows:
            raise ReadError("There are no rows of data.")
        self.rows, self.source = rows, source
        self.missing = {*MISSING_NUMBER, "inf", "-inf", *map(str.lower, source.options.missing)}
        # The commonest number of fields, of equals the last. A title may have more lines than the table.
        widths = Counter(len(row.cells) for row in reversed(rows))
        if widths[len(rows[-1].cells)] > 1 and len(rows[-1].cells) > 1:
            del widths[1]
        self.width = widths.most_common(1)[0][0]
        check_width(self.width, MAX_TABLE_COLUMNS)
        body = [row.cells for row in rows if len(row.cells) == self.width]
        lower = list(zip(*body[len(body) // 2 :][-30:], strict=True))
        self.n_used = sum(map(any, lower))
        edges = [j for j in range(self.width) if min(j, self.width - 1 - j) < _EDGE_COLUMNS]
        votes = {j: list(map(is_value, self._present(lower[j]))) for j in edges}
        self.typed = [j for j in edges if 2 * sum(votes[j]) > len(votes[j])]
        self.wordy = [j for j in edges if votes[j] and j not in self.typed]

        header = self._header()
        below = [row for row in rows if row.number > header.number] if header else self._without_titles()
        if not below:
            raise ReadError("There are no rows of data.")
        self.titles = [row for row in rows if row.number < (header or below[0]).number]
        if self.titles:
            source.note(f"Skipped what is above row {(header or below[0]).number}, from {_shown(self.titles[0])}.")
        self.repeats = [_bare(header.cells)] if header else []
        self.words = set(itertools.filterfalse(is_value, itertools.chain(*self.repeats)))
        if header and len(below) > 1 and self._is_units(below[0]):
            source.note(f"Skipped row {below[0].number}, which looks like units: {_shown(below[0])}.")
            self.repeats.append(_bare(below.pop(0).cells))
        self.first_row = below[0].number
        self.names = self._names(header, below, quoted_start) if header else None

    def without_repeats(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows of data, where the header may come again below a title."""
        held: list[Row] = []
        for row in rows:
            if (cells := _bare(row.cells)) in self.repeats:
                self.source.note("The header comes again further down. Skipped it there, with any title above it.")
                # Rows of data may be as empty as a title, so no more are taken for titles than at the top.
                doubtful, held = held[: -max(len(self.titles), self.width > 2) or None], []
                yield from (other for other in doubtful if len(other.cells) == self.width and not _is_total(other))
            elif len(self.words) > 1 and len(cells) == len(self.repeats[0]) and self.words == set(cells):
                raise ReadError(f"Row {row.number} has the header's names in another order. Put them in one order.")
            else:
                held.append(row)
                if not self.may_be_title(row):
                    yield from held
                    held = []
        yield from held

    def may_be_title(self, row: Row) -> bool:
        is_like_top = any(row.cells[0] == title.cells[0] and _outline(row) == _outline(title) for title in self.titles)
        return bool(self.repeats) and (
            is_like_top or self._is_title(row) or _is_total(row) or _bare(row.cells) in self.repeats
        )

    def is_all_data(self, table: Any) -> bool:
        """A quick test that no row of an Arrow table is blank or a header."""
        odd = pa.scalar(True)
        for j in range(min(self.width, _EDGE_COLUMNS)):
            known = pa.array(["", "\x1a", *self.words, *_bare((self.names or [])[j : j + 1])])
            odd = pc.and_(odd, pc.is_in(pc.utf8_lower(pc.utf8_trim(table[j], _AROUND_NAMES)), known))
            if not pc.any(odd).as_py():
                return True
        return False

    def _present(self, cells: Iterable[str]) -> list[str]:
        return [cell for cell in cells if cell.lower() not in self.missing]

    def _split(self, row: Row) -> tuple[list[str], list[str]]:
        """The words and the values that a row has in the typed columns."""
        cells = self._present([row.cells[j] for j in self.typed if j < len(row.cells)])
        return [cell for cell in cells if not is_value(cell)], [cell for cell in cells if is_value(cell)]

    def _is_full(self, row: Row) -> bool:
        n_filled = sum(map(bool, row.cells))
        # An index of one or two levels has no names, and may be half of a narrow table.
        return 2 * n_filled > self.n_used or (0 < 2 * n_filled == self.n_used <= 4 and not any(row.cells[:n_filled]))

    def _is_clean_data(self, row: Row) -> bool:
        words, values = self._split(row)
        fits = len(row.cells) == self.width and self._is_full(row) and not _is_comment(row)
        return fits and bool(values) and not words

    def _is_title(self, row: Row) -> bool:
        is_alone = bool(row.cells[0]) and not any(row.cells[1:]) and self.n_used > 1
        is_odd = is_alone or len(row.cells) != self.width
        return (is_odd and not is_value(row.cells[0])) or (_is_comment(row) and bool(self.typed))

    def _without_titles(self) -> list[Row]:
        return list(itertools.dropwhile(self._is_title, self.rows))

    def _is_units(self, row: Row) -> bool:
        words, values = self._split(row)
        nothing_else = len(row.cells) == self.width and not self._present([row.cells[j] for j in self.wordy])
        n_dashes = sum(cell in _DASHES for cell in row.cells)  # a dash stands for "no unit"
        if not words:
            # With no column of numbers, a dash that comes again is a category.
            later = (cell for other in self.rows if other.number > row.number for cell in other.cells)
            return 0 < n_dashes == sum(map(bool, row.cells)) and bool(self.typed or _DASHES.isdisjoint(later))
        bracketed = all(word[0] in "([" for word in words)
        return not values and (bracketed or len(words) > 2 or (nothing_else and len(words) + n_dashes > 1))

    def _header(self) -> Row | None:
        if (asked := self.source.options.header) is not None:
            named = next((row for row in self.rows if row.number == asked), None)
            if asked and not named:
                raise ReadError(f"Row {asked} is empty or too far down, so it is no header.")
            return named
        if named := self._row_of_known_names() or self._row_of_words():
            return named
        if not (rest := self._without_titles()):
            return None
        # Rare copies of the first row may be its header again, so they show nothing about it.
        others = [row for row in rest if _bare(row.cells) != _bare(rest[0].cells)]
        others = others if self.width > 1 and 3 * (len(rest) - 1 - len(others)) <= len(others) else rest[1:]
        if not self.typed:
            if self._heads_categories(rest[0], others, default=not self.source.like):
                return rest[0]
        elif self._is_named_by_numbers(rest[0], others):
            return rest[0]
        if (words := self._split(rest[0])[0]) and len(rest[0].cells) == self.width:
            raise ReadError(
                f"Row {rest[0].number} has the word {quoted(words[0])} above a column of numbers, but numbers too.",
                Fix("header", rest[0].number, "if it holds the column names"),
                Fix("header", 0, "if it is data"),
            )
        above = [row for row in self.rows if row.number == rest[0].number - 1 and not _is_comment(row)]
        return next(
            (row for row in above if 1 < len(row.cells) == self.width - 1 and all(map(_may_be_name, row.cells))), None
        )

    def _row_of_known_names(self) -> Row | None:
        like = self.source.like
        known = set(map(folded, like["columns"])) if like.get("named") else set()
        needed = known - {folded(name or "") for name in [like.get("target"), *like.get("unused", [])]}
        above = itertools.takewhile(lambda row: not self._is_clean_data(row), self.rows[: 30 if known else 0])
        rows = self.rows[: len(list(above)) + 1]
        counts = [len(known.intersection(map(folded, row.cells))) for row in rows]
        return rows[counts.index(max(counts))] if 2 * max(counts) > len(needed) else None

    def _row_of_words(self) -> Row | None:
        """The likeliest of the rows above the data that have words where numbers belong."""
        above = list(itertools.takewhile(lambda row: not self._is_clean_data(row), self.rows))
        wordy = [row for row in above if len((split := self._split(row))[0]) > len(split[1]) and self._is_full(row)]
        plain = [row for row in wordy if not _is_comment(row)]
        if not plain:
            commented = [Row(row.number, cells) for row in wordy[-1:] for cells in (_uncommented(row.cells), row.cells)]
            return next((row for row in commented if len(row.cells) == self.width), None)
        fitting = [row for row in plain if len(row.cells) == self.width] or plain[-1:]
        # Only the last unbroken run counts: a blank row parts a table from the details above it.
        while fitting[-1].number - fitting[0].number >= len(fitting):
            fitting.pop(0)
        if len(fitting) == 1:
            return fitting[0]
        n_names = [sum(map(_may_be_name, set(row.cells))) for row in fitting]
        best, *equals = (row for row, count in zip(fitting, n_names, strict=True) if count == max(n_names))
        if equals and self._is_units(equals[0]):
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
        n_names = self.n_used - (not first.cells[0])  # Above a saved index there is none.
        if first.cells[-n_names:] == [str(j) for j in range(n_names)]:
            return (
                self.n_used > 4
                or n_names < self.n_used
                or any(not cell.isdigit() for cell in self._present(rest[0].cells))
            )
        if len(steps(first)) >= 9:
            return len(rest) >= 3 and not any(map(is_steady, rest[:30]))
        has_name = bool(self._split(first)[0]) or self._heads_categories(first, rest, default=False)
        is_even = len(steps(first)) >= 2 and len(set(steps(first))) == 1
        return has_name and is_even and not any(len(set(steps(row))) == 1 for row in rest[:30])

    def _names(self, header: Row, below: list[Row], quoted_start: bool) -> list[str]:
        if len(header.cells) == self.width:
            return header.cells
        names = _uncommented(header.cells)
        body = [row.cells for row in self.without_repeats(below) if len(row.cells) == self.width]
        if not any(names[self.width :]) and not any(any(cells[len(names) :]) for cells in body):
            return (names + [""] * self.width)[: self.width]
        # R gives its column of row names no name. Numbers there may instead be halves of decimals such as 1,5.
        firsts = [cells[0] for cells in body]
        numbers = [int(cell) for cell in firsts if cell.isdecimal()]
        counts_rows = len(set(numbers)) == len(body) and (len(body) > 9 or max(numbers) == len(body))
        # With classes at both ends, either end may be the one without a name.
        is_wordy = 0 in self.wordy and (len(set(firsts)) == len(body) or self.width - 1 not in self.wordy)
        if len(names) == self.width - 1 and (quoted_start or counts_rows or is_wordy):
            return ["", *names]
        raise ReadError(
            f"Row {header.number} has {len(names):,} names, and the rows below have {self.width:,} fields.",
            Fix("separator", ";", "or the like if fields were split wrongly"),
            Fix("header", 0, "to do without that row"),
        )


def _uncommented(cells: list[str]) -> list[str]:
    first = cells[0].lstrip("#%/ ")
    return [first, *cells[1:]] if first or not cells[0] else cells[1:]
