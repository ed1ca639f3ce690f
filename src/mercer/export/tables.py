"""What passes between a pipeline's steps: blocks of columns, each of numbers or of text."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mercer._contract.arrays import dense
from mercer._conventions import spelling
from mercer.export.errors import ExportError
from mercer.export.tensors import TEXT, Tensor, apply, constant, is_nan, join, unless, where

Table = list[Tensor]
_LARGEST_FILE = 2**31 - 2**20
_SPACE = r"[\s\v\pZ]"


def require_room(n_bytes: int) -> None:
    if n_bytes > _LARGEST_FILE:
        raise ExportError(
            f"The graph would hold {n_bytes / 1e9:,.1f} GB of numbers, and an ONNX file holds at most 2 GB."
        )


def doubles(matrix: Any) -> np.ndarray:
    """A model's matrix as a graph holds it, which is never sparse."""
    require_room(8 * matrix.shape[0] * matrix.shape[1])
    return np.asarray(dense(matrix), np.float64)


def new_input(name: str, shape: Sequence[int] = (1,), dtype: Any = None) -> Tensor:
    """Without a type, it is double unless the step that reads it first asks for text."""
    return Tensor("Input", [], (1, *shape), dtype or np.float64, name=name, is_open=dtype is None)


def settled(column: Tensor, is_text: bool) -> Tensor:
    if column.settings.pop("is_open", False) and is_text:
        column.dtype = TEXT
    return column


def floats(table: Table) -> Tensor:
    """One matrix, in float32 if it all is, as scikit-learn would have it."""
    for block in table:
        if settled(block, False).dtype == TEXT:
            name = block.settings.get("name", "X")
            raise ExportError(f"{name!r} holds text, where the model needs numbers. To mix the two, use a DataFrame.")
    return join([block if block.dtype == np.float32 else block.astype(np.float64) for block in table])


def numbers(table: Table) -> Tensor:
    return floats(table).astype(np.float64)


def finite(table: Table) -> Tensor:
    """Numbers for a model that takes no gaps. Without this a classifier would give such a row its first class."""
    x = numbers(table)
    return unless(is_nan((x - x).sum()), "the rows hold NaN or infinity", x)


def select(table: Table, positions: Iterable[int]) -> Table:
    if len(table) == 1 and table[0].width > 1:
        positions = list(positions)
        return table if positions == list(range(table[0].width)) else [table[0].take(positions)] * bool(positions)
    columns = single_columns(table)
    return [columns[position] for position in positions]


def single_columns(table: Table) -> Table:
    return [block.columns(at, at + 1) for block in table for at in range(block.width)]


def look_up(column: Tensor, codes: Mapping[Any, int], otherwise: int) -> Tensor:
    """The code of each value in a column. Among numbers, a key may be NaN."""
    if column.dtype == TEXT:
        table = {"keys_strings": list(codes), "values_int64s": list(codes.values()), "default_int64": otherwise}
        return apply("LabelEncoder", column, dtype=np.int64, **table)
    x, keys = floats([column]), np.array(list(codes), float)
    for_gaps = next((code for key, code in zip(keys, codes.values(), strict=True) if np.isnan(key)), otherwise)
    matches = join([x.equals(np.append(keys, np.nan)), is_nan(x), ~is_nan(x)]).astype(np.float32)
    return constant([*codes.values(), otherwise, for_gaps, otherwise], np.int64).take(matches.argmax(), axis=0)


def one_hot(codes: Tensor, count: int) -> Tensor:
    return codes.equals(np.arange(count)).astype(np.float64)


def category_codes(column: Tensor, categories: Sequence[str]) -> Tensor:
    """The position among a `TableEncoder`'s categories, or −1, with spellings mended as by `spelling.as_known`."""
    codes: dict[Any, int] = {value: code for code, value in enumerate(categories)}
    gap = codes.get("", -1)
    if column.dtype != TEXT:
        numerals = {_number(value): code for value, code in codes.items()}
        return look_up(column, {key: code for key, code in numerals.items() if key is not None} | {np.nan: gap}, -1)
    # onnxruntime turns each of Python's gaps into its text.
    exact = look_up(column, dict.fromkeys(("", "nan", "None", "<NA>"), gap) | codes, -2)
    # No spelling fits two patterns, so one expression can give each bit of the code plus one.
    patterns, mended = _spellings(categories), constant(-1, np.int64)
    for bit in range(len(categories).bit_length()):
        if chosen := [pattern for code, pattern in patterns.items() if (code + 1) >> bit & 1]:
            expression = f"(?i){_SPACE}*(?:{'|'.join(chosen)}){_SPACE}*"
            mended += apply("RegexFullMatch", column, dtype=bool, pattern=expression).astype(np.int64) * 2**bit
    return where(exact.equals(-2), mended, exact)


def _number(text: str) -> float | None:
    try:
        return float({"True": 1, "False": 0}.get(text, text))
    except ValueError:
        return None


def _spellings(categories: Sequence[str]) -> dict[int, str]:
    """An RE2 pattern for each category, of the loosest likeness under which no other category is like it."""
    patterns = {}
    for likeness in (spelling._caseless, spelling.folded, spelling._numeral):
        counts = Counter(keys := list(map(likeness, categories)))
        for code, key in enumerate(keys):
            if counts[key] > 1:
                continue
            own = categories[code].strip()
            if likeness is spelling._caseless:
                patterns[code] = f"{_literal(key)}|{_literal(own)}"
            elif likeness is spelling._numeral and (integer := re.fullmatch(r"(-?)([0-9]+)", key)):
                patterns[code] = rf"{integer[1]}0*{integer[2]}(?:\.0*)?\.?"
            else:  # Its own spelling too, since RE2 does not fold ß to ss.
                forms = (f"{_SPACE}+".join(map(_literal, form.split())) for form in (key, own.removesuffix(".")))
                patterns[code] = rf"(?:{'|'.join(dict.fromkeys(forms))})\.?" if key.strip(".") else _literal(key)
    return patterns


def _literal(text: str) -> str:
    return "".join(letter if letter.isascii() and letter.isalnum() else rf"\x{{{ord(letter):x}}}" for letter in text)
