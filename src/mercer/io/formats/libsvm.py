"""LIBSVM text: on each line a label, then ``index:value`` pairs."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from mercer.io.dataset import Dataset, Layout
from mercer.io.errors import ReadError, quoted
from mercer.io.limits import MAX_SPARSE_FEATURES, check_width
from mercer.io.source import Source, lines

_IGNORED = re.compile(r"#.*| qid:\d+")


class _Rows(NamedTuple):
    labels: np.ndarray
    lengths: np.ndarray
    indices: np.ndarray
    values: np.ndarray


def datasets(source: Source) -> Iterator[Dataset]:
    with source.text() as stream:
        try:
            for piece in source.pieces(_parse, source.blocks(stream)):
                yield _dataset(_Rows(*map(np.concatenate, zip(*piece, strict=True))), source)
        except _Malformed:
            _explain(source)


class _Malformed(Exception):
    pass


def _parse(block: str) -> _Rows:
    if "#" in block or "qid:" in block:
        block = _IGNORED.sub("", block)
    rows = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([block]), "\n").flatten())
    words = pc.ascii_split_whitespace(rows.filter(pc.not_equal(rows, "")))
    pairs = pc.list_slice(words, 1)
    halves = pc.split_pattern(pairs.flatten(), ":")
    try:
        if pc.any(pc.not_equal(pc.list_value_length(halves), 2)).as_py():
            raise _Malformed
        parsed = _Rows(
            pc.list_element(words, 0).cast(pa.float64()).to_numpy(),
            pc.list_value_length(pairs).to_numpy(),
            pc.list_element(halves, 0).cast(pa.int64()).to_numpy(),
            pc.list_element(halves, 1).cast(pa.float64()).to_numpy(),
        )
    except pa.ArrowInvalid:
        raise _Malformed from None
    if (parsed.indices < 0).any() or np.isinf(parsed.values).any():
        raise _Malformed
    return parsed


def _dataset(rows: _Rows, source: Source) -> Dataset:
    like = source.like
    first = like.get("first_index", 1) if like else int(rows.indices.min(initial=1))
    width = int(rows.indices.max(initial=0)) + 1 - first
    check_width(width, MAX_SPARSE_FEATURES)
    if (rows.indices < first).any():
        raise ReadError("The feature indices start at 0, and those of the training data started at 1.")
    index_type = np.int32 if len(rows.indices) < 2**31 else np.int64
    starts = np.concatenate([[0], np.cumsum(rows.lengths)]).astype(index_type)
    shape = (len(rows.labels), max(width, like["n_features"] if like else 0))
    features = scipy.sparse.csr_array((rows.values, (rows.indices - first).astype(index_type), starts), shape)
    features.sum_duplicates()
    if features.nnz != len(rows.values):
        raise _Malformed
    if like and width > like["n_features"]:
        source.note(f"Left out the features past the {like['n_features']:,} that the training data had.")
        features = features[:, : like["n_features"]]
    return Dataset(features, rows.labels, "label", layout=Layout(first_index=first))


def _explain(source: Source) -> NoReturn:
    """Go through the file again, slowly, to name the faulty line."""
    with source.text() as stream:
        for number, line in zip(itertools.count(1), lines(stream)):
            label, *pairs = _IGNORED.sub("", line).split() or ["0"]
            if not _is_number(label):
                raise ReadError(f"Row {number} starts with {quoted(label)}, where LIBSVM text has one numeric label.")
            seen = set()
            for pair in pairs:
                index, _, value = pair.partition(":")
                if not (re.fullmatch("[0-9]{1,18}", index) and _is_number(value)):
                    raise ReadError(f"Row {number} has {quoted(pair)}, where LIBSVM text has index:number.")
                if int(index) in seen:
                    raise ReadError(f"Row {number} has the index {index} twice.")
                seen.add(int(index))
    raise ReadError("This is not LIBSVM text.")


def _is_number(word: str) -> bool:
    try:
        return word.isascii() and "_" not in word and not math.isinf(float(word))
    except ValueError:
        return False
