"""Columns of words: one spelling for each category."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mercer.io.errors import Fix, ReadError, quoted
from mercer.io.limits import MAX_DISTINCT_TEXTS
from mercer.io.source import Source
from mercer.io.tables.cells import Cells
from mercer.spelling import MISSING_TEXT, folded

_MAX_LEVELS = 2_000
_FEW_LEVELS = 30
_SHORT_WORDS = ("no", "ok", "na")
_STRINGS = pd.StringDtype("pyarrow", na_value=np.nan)


def read_text(cells: Cells, source: Source, known: list[str], literal: bool) -> tuple[Any, list[str]]:
    """The column as pandas strings, and its categories unless nearly every row has its own.

    ``known`` are the training data's categories. A ``literal`` column is kept as it is written.
    """
    if len(cells.values) > MAX_DISTINCT_TEXTS and not source.like:
        raise ReadError(
            f"Column {cells.name!r} has {len(cells.values):,} distinct texts, too many: the limit is "
            f"{MAX_DISTINCT_TEXTS:,}.",
            Fix("drop", cells.name, "to leave it out"),
        )
    gaps = [word for word in ([""] if literal else MISSING_TEXT) if word not in known]
    values = pc.if_else(cells.among([*gaps, *source.options.missing]), None, cells.values)
    is_categorical = len(values) <= min(_MAX_LEVELS, max(_FEW_LEVELS, len(cells.codes) // 2))
    if known:
        values = pa.array(_as_known(values.to_pylist(), known, source), pa.string())
    elif is_categorical and not literal and not source.like and source.options.case != "keep":
        values = pa.array(_as_commonest(values.to_pylist(), cells, source), pa.string())
    levels = sorted(values.drop_null().unique().to_pylist()) if is_categorical else []
    return _STRINGS.__from_arrow__(values.take(cells.codes)), levels


def _as_known(values: list[str | None], known: list[str], source: Source) -> list[str | None]:
    if source.options.case == "keep":
        return values
    spellings = defaultdict(list)
    for level in known:
        spellings[folded(level)].append(level)
    only = {key: levels[0] for key, levels in spellings.items() if len(levels) == 1}
    return [value and only.get(folded(value), value) for value in values]


def _as_commonest(values: list[str | None], cells: Cells, source: Source) -> list[str | None]:
    spellings: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for value, count in zip(values, cells.counts, strict=True):
        if value:
            spellings[folded(value)][value] += count
    chosen = {key: max(counts, key=counts.__getitem__) for key, counts in spellings.items()}
    merged = [(rare, chosen[key]) for key, counts in spellings.items() for rare in counts if rare != chosen[key]]
    for rare, common in merged:
        # Case is all that tells apart the letters a and A, or the genotypes Aa and AA.
        is_code = len(folded(rare)) <= 2 and folded(rare) not in _SHORT_WORDS
        if is_code and rare != common and rare.lower() == common.lower() and not source.options.case:
            raise ReadError(
                f"Column {cells.name!r} has {quoted(common)}, and {cells.place(cells.among([rare]))}.",
                Fix("case", "ignore", "if they are one category"),
                Fix("case", "keep", "if they are two"),
            )
    if merged:
        pairs = ", ".join(f"{quoted(rare)} as {quoted(common)}" for rare, common in merged[:3])
        source.note(f"In column {cells.name!r}, read {pairs}{' and so on' if merged[3:] else ''}.")
    return [value and chosen[folded(value)] for value in values]
