"""Columns of words: one spelling for each category."""

from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mercer._contract.private import text_dtype
from mercer._conventions.spelling import MISSING_TEXT, as_known, doubtful_cases, is_na_a_code, lookalikes, quoted, slips
from mercer.io.errors import Fix
from mercer.io.tables.cells import TextColumn

MAX_LEVELS = 2_000  # of a column, that a layout remembers
_FEW_LEVELS = 30
_MOST_WORDS = 5  # more make a sentence, which is left as it is
_STRINGS = text_dtype()


def read_text(cells: TextColumn, kind: str) -> tuple[Any, list[str]]:
    """The column as pandas strings, and its categories unless nearly every row has its own.

    Of the kind "literal" only nulls are gaps, and of "written" only empty cells. Neither is spelled anew.
    """
    like, options = cells.context.like, cells.context.options
    known = like.get("levels", {}).get(cells.name, [])
    is_categorical = len(cells.values) <= min(MAX_LEVELS, max(_FEW_LEVELS, len(cells.codes) // 2))
    counts: Counter[str] = Counter()
    mends = options.case != "keep" if kind == "text" else kind == "literal" and options.case == "ignore"
    if is_categorical and (mends or kind == "text") and not like:
        for value, count in zip(cells.values.to_pylist(), cells.counts, strict=True):
            counts[value or ""] += count * (
                bool(value) and value.count(" ") < _MOST_WORDS and value not in options.missing
            )
        known = ["NA"] if is_na_a_code(+counts) else []
    gaps = [word for word in {"text": MISSING_TEXT, "written": [""], "literal": []}[kind] if word not in known]
    values = pc.if_else(cells.among([*gaps, *options.missing]), None, cells.values)
    if (counts or known) and mends:
        words = values.drop_null().to_pylist()
        meant = dict(zip(words, as_known(words, known), strict=True)) if like else _slips(cells, counts, gaps)
        values = pa.array([meant.get(value, value) for value in values.to_pylist()], pa.string())
    levels = sorted(values.drop_null().unique().to_pylist()) if is_categorical else []
    return _STRINGS.__from_arrow__(values.take(cells.codes)), levels


def _slips(cells: TextColumn, counts: Counter[str], gaps: list[str]) -> dict[str, str]:
    source = cells.context.source
    counts -= Counter({word: counts[word] for word in gaps})
    meant = slips(counts)
    if source.options.case == "ignore":
        meant = {rare: usual for usual, *others in lookalikes(counts) for rare in others}
    elif (doubtful := doubtful_cases(counts)) and not source.is_one_array:
        fixes = Fix("case", "ignore", "if they are one category"), Fix("case", "keep", "if they are two")
        cells.ask("In column {name}, {}, and others differ from it only in case.", cells.among(doubtful), *fixes)
    if meant:
        pairs = [f"{quoted(rare)} as {quoted(usual)}" for rare, usual in meant.items()]
        source.note(f"In column {cells.name!r}, read {', '.join(pairs[:3])}{' and so on' if pairs[3:] else ''}.")
    return meant
