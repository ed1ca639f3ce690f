"""A training table that is too large for memory: it is tuned on a sample, and then streamed."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mercer import io
from mercer._conventions.spelling import as_known, listing
from mercer._machine.costs import STREAM_SAMPLE
from mercer._machine.memory import MEGABYTE, memory_budget
from mercer._parts import Progress
from mercer.cli import console, datasets
from mercer.io.reading import CHUNK_BYTES, read_apart, table_extent
from mercer.io.tables.categories import MAX_LEVELS
from mercer.preprocessing import choose_task
from mercer.preprocessing.columns import MAX_CATEGORIES
from mercer.preprocessing.target import MAX_CLASSES
from mercer.report import Study
from mercer.report.streamed import StreamedStudy
from mercer.tuning import Tuning
from mercer.tuning.display import Report
from mercer.tuning.splits import rows_per_class
from mercer.tuning.streaming import Stream, learn_from

_COPIES, _BESIDE = 3, 150  # what a fit in memory is allowed for a row: copies of it, and bytes beside
_MOST_SWELLING = 50  # the bytes that a fit could want for each byte of a table
_MOST_PACKING = 20  # the bytes of a table in each byte of a file
_PIECES_IN_BUDGET = 32  # a piece swells as it is parsed
_KINDS = ["dropped", "number", "date", "text"]  # where pieces disagree, the later


def open_if_large(
    path: Path, reading: dict[str, Any], task: str | None, obstacles: Sequence[str] = ()
) -> "LargeTable | None":
    """None unless this is a text or Parquet table whose fit would not have room.

    ``obstacles`` are the options given that need all the rows in memory. They are refused once the table alone
    would about fill the budget.
    """
    budget = memory_budget()
    is_small = path.is_file() and path.stat().st_size * _MOST_PACKING * _MOST_SWELLING < budget
    if is_small or reading.get("labels") or not (extent := table_extent(path, **reading)):
        return None
    (n_lines, n_bytes), chunk_bytes = extent, min(CHUNK_BYTES, budget // _PIECES_IN_BUDGET)
    if n_bytes * _MOST_SWELLING < budget:
        return None
    try:
        first = next(read_apart(path, labelled=True, chunk_bytes=chunk_bytes, **reading))
    except io.ReadError:
        if n_bytes < budget:  # The rest of the file may settle what its start leaves in doubt.
            return None
        raise
    if again := datasets.classes_as_written(first, reading, task):
        first = next(read_apart(path, labelled=True, chunk_bytes=chunk_bytes, **(reading := again)))
    table = LargeTable(
        path, reading | {"chunk_bytes": chunk_bytes}, task, first, n_lines, n_bytes / max(n_lines, 1), budget
    )
    if obstacles and n_lines > _COPIES * table.room:
        raise MemoryError(
            f"{table.excess}. It can be streamed, but not with {listing(list(obstacles), str)}. Leave that out, or use "
            f"fewer rows or more memory.{' Test rows can be given with --test FILE.' * ('--test-size' in obstacles)}"
        )
    return table if n_lines > table.room and not obstacles else None


@dataclass
class LargeTable:
    path: Path
    reading: dict[str, Any]
    task: str | None
    first: io.Dataset  # the first piece, whose layout and notes come to hold for all
    n_lines: int
    line_bytes: float
    budget: int
    n_rows: int = 0  # that have a target; known after a pass

    @property
    def room(self) -> int:
        """The rows that a fit in memory may have."""
        layout = self.first.layout
        levels = [own for name, own in layout["levels"].items() if name != layout["target"]]
        width = len(layout["columns"]) + sum(min(len(own), MAX_CATEGORIES) for own in levels)
        return max(int(self.budget / (_COPIES * max(8 * width, self.line_bytes / 2) + _BESIDE)), 1)

    @property
    def excess(self) -> str:
        return (
            f"{self.path} has about {float(f'{self.n_lines:.2g}'):,.0f} rows, and the memory budget of "
            f"{self.budget / MEGABYTE:,.0f} MB has room to fit {float(f'{self.room:.2g}'):,.0f}"
        )

    def draw_sample(self, seed: int) -> io.Dataset:
        """The rows to tune on."""
        console.say(f"{self.excess}, so it is streamed.")
        with console.progress() as report:
            self._survey(functools.partial(report, "Looking over the columns"))
            size = min(self.room, STREAM_SAMPLE)
            sample = self._sample(size, seed, functools.partial(report, "Drawing a sample to tune on"))
        console.say(*sample.notes)
        return sample

    def finish(self, tuning: Tuning, report: Report, seed: int) -> Callable[..., Study]:
        """Let the tuned model learn from the other rows, and give what makes its study."""

        def pieces(progress: Progress) -> Iterator[tuple[Any, Any]]:
            return ((piece.features, piece.target) for piece in self._pieces(progress))

        def sample(size: int, progress: Progress) -> tuple[Any, Any]:
            return (drawn := self._sample(size, seed, progress)).features, drawn.target

        self.task = tuning.task
        if tuning.choice and tuning.choice.rounds:  # Its forecast was for the sample, and --exact may be refused.
            tuning.choice = tuning.choice._replace(note="")
        stream = Stream(pieces, sample, self.n_rows, self.room)
        tuning.model, counts = learn_from(stream, tuning.model, len(tuning.rows), report)
        return functools.partial(StreamedStudy, n_in_file=self.n_rows, counts=counts)

    def _survey(self, progress: Progress) -> None:
        """In a sorted file, later pieces may show categories, or fill columns, that the first does not."""
        layout, done = self.first.layout, 0
        kinds, levels = layout["columns"], layout["levels"]
        empty = [name for name, kind in kinds.items() if kind == "dropped" and name not in self.first.aside]
        for piece in read_apart(self.path, labelled=False, **self.reading):
            for name in kinds.keys() & piece.layout["columns"].keys():
                kinds[name] = max(kinds[name], piece.layout["columns"][name], key=_KINDS.index)
            for name, own in piece.layout["levels"].items():
                if len(known := levels.get(name, [])) < MAX_LEVELS:
                    levels[name] = sorted({*known, *(own if name in layout["exact"] else as_known(own, known))})
            layout["exact"] = list(dict.fromkeys([*layout["exact"], *piece.layout["exact"]]))
            progress(done := done + len(piece.features), self.n_lines)
        layout["n_features"] = sum(kind != "dropped" for kind in kinds.values()) - 1
        layout["target_kind"] = kinds[str(layout["target"])]
        self.first.notes = [note for note in self.first.notes if not note.startswith("Left out")]
        if empty := [name for name in empty if kinds[name] == "dropped"]:
            self.first.notes.append(f"Left out for having no values: {listing(empty)}.")

    def _pieces(self, progress: Progress) -> Iterator[io.Dataset]:
        """The rows that have a target."""
        done = self.n_rows = 0
        progress(0, self.n_lines)
        options: dict[str, Any] = self.reading | {"drop": None, "target": None}  # The layout holds them.
        for piece in io.read_chunks(self.path, self.first.layout, **options):
            progress(done := done + len(piece.features), self.n_lines)
            if piece.target is not None and (present := pd.notna(piece.target)).any():
                self.n_rows += int(present.sum())
                yield piece if present.all() else _take(piece, present)
        self.n_lines = done

    def _sample(self, size: int, seed: int, progress: Progress) -> io.Dataset:
        """Each row with the same chance, in the file's order. A class that this all but misses gets its first rows."""
        rng, share, fewest = np.random.default_rng(seed), size / self.n_lines, rows_per_class(False)
        seen, kept, were_drawn = Counter[Any](), [], []
        for piece in self._pieces(progress):
            wanted = drawn = rng.random(len(target := pd.Series(piece.target))) < share
            if len(seen) <= MAX_CLASSES:
                seen.update(counts := target.value_counts().to_dict())
            if len(seen) <= MAX_CLASSES:
                before = target.map({label: seen[label] - count for label, count in counts.items()})
                wanted = drawn | (before + target.groupby(target).cumcount() < fewest).to_numpy()
            kept.append(_take(piece, wanted))
            were_drawn.append(drawn[wanted])
        sample, drawn = _joined(kept), np.concatenate(were_drawn)
        del kept
        target = pd.Series(sample.target)
        if (self.task or choose_task(target[drawn])) == "classification":
            if len(seen) > MAX_CLASSES:
                raise ValueError(f"The target has over {MAX_CLASSES:,} classes, the limit. Is it the right column?")
            drawn |= (pd.Series(drawn).groupby(target).transform("sum") < fewest).to_numpy()
        notes = list(self.first.notes)
        if n_absent := self.n_lines - self.n_rows:
            notes.append(f"Left out {n_absent:,} of {self.n_lines:,} rows for having no {sample.target_name!r}.")
        return replace(sample if drawn.all() else _take(sample, drawn), notes=notes)


def _take(data: io.Dataset, wanted: np.ndarray) -> io.Dataset:
    assert data.target is not None
    aside = {name: values[wanted] for name, values in data.aside.items()}
    return replace(data, features=data.features[wanted].reset_index(drop=True), target=data.target[wanted], aside=aside)


def _joined(pieces: list[io.Dataset]) -> io.Dataset:
    def joined(columns: Iterator[Any]) -> pd.Series:
        return pd.concat(map(pd.Series, columns), ignore_index=True)

    features = pd.concat([piece.features for piece in pieces], ignore_index=True)
    target = np.concatenate([np.asarray(piece.target) for piece in pieces])
    aside = {name: joined(piece.aside[name] for piece in pieces).array for name in pieces[0].aside}
    return replace(pieces[0], features=features, target=target, aside=aside)
