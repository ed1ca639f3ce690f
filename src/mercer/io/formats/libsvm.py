"""LIBSVM text: on each line a label, then ``index:value`` pairs."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from mercer._conventions.spelling import quoted
from mercer.io.dataset import Dataset, Layout
from mercer.io.errors import ReadError
from mercer.io.limits import MAX_SPARSE_FEATURES, check_width
from mercer.io.source import Source, bounded_lines

_COMMENT = re.compile("#.*")
_QUERY = re.compile(r"qid:(\d{1,18})\b")


class _Rows(NamedTuple):
    labels: np.ndarray
    lengths: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    queries: np.ndarray


def datasets(source: Source) -> Iterator[Dataset]:
    with source.text() as stream:
        try:
            for piece in source.pieces(_parse, source.blocks(stream)):
                yield _dataset(_Rows(*map(np.concatenate, zip(*piece, strict=True))), source)
        except pa.ArrowInvalid:
            raise _fault(source) from None


def _parse(block: str) -> _Rows:
    block = _COMMENT.sub("", block) if "#" in block else block
    queries = _QUERY.findall(block) if "q" in block else []
    block = _QUERY.sub("", block) if queries else block
    rows = pc.ascii_trim_whitespace(pc.split_pattern(pa.array([block]), "\n").flatten())
    words = pc.ascii_split_whitespace(rows.filter(pc.not_equal(rows, "")))
    pairs = pc.list_slice(words, 1)
    halves = pc.split_pattern(pairs.flatten(), ":")
    if pc.any(pc.not_equal(pc.list_value_length(halves), 2)).as_py():
        raise pa.ArrowInvalid("A pair has no colon, or several.")
    parsed = _Rows(
        pc.list_element(words, 0).cast(pa.float64()).to_numpy(),
        pc.list_value_length(pairs).to_numpy(),
        pc.list_element(halves, 0).cast(pa.int64()).to_numpy(),
        pc.list_element(halves, 1).cast(pa.float64()).to_numpy(),
        np.array(queries, np.int64),
    )
    if (parsed.indices < 0).any() or np.isinf(parsed.values).any():
        raise pa.ArrowInvalid("An index or a value is out of range.")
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
    shape = (len(rows.labels), max(width, like.get("n_features", 0)))
    features = scipy.sparse.csr_array((rows.values, (rows.indices - first).astype(index_type), starts), shape)
    features.sum_duplicates()
    if features.nnz != len(rows.values):
        raise _fault(source)
    if like and width > like["n_features"]:
        source.note(f"Left out the features past the {like['n_features']:,} that the training data had.")
        features = features[:, : like["n_features"]]
    if not (like or source.is_one_array or first) and _is_kernel(features):
        raise ReadError(
            "This is LIBSVM's form for a precomputed kernel: index 0 numbers the rows, and the rest are kernel "
            "values, not features. Give the features that they were computed from."
        )
    aside = {"qid": rows.queries} if len(rows.queries) == len(rows.labels) else {}
    return Dataset(features, rows.labels, "label", layout=Layout(first_index=first), aside=aside)


def _is_kernel(matrix: scipy.sparse.csr_array) -> bool:
    """Whether column 0 gives each row a column of its own, and those columns form a symmetric matrix."""
    n_rows, width = matrix.shape
    if not 1 < n_rows < width:
        return False
    serials = matrix[:, [0]].toarray().ravel()
    if len(np.intersect1d(serials, np.arange(1, width))) < n_rows:
        return False
    gram = matrix[:, serials.astype(int)]
    return gram.nnz >= n_rows and abs(gram - gram.T).max() <= 1e-4 * abs(gram).max()


def _fault(source: Source) -> ReadError:
    """Go through the file again, slowly, to name the faulty line."""
    with source.text() as stream:
        for number, line in enumerate(bounded_lines(stream), 1):
            label, *pairs = _QUERY.sub("", _COMMENT.sub("", line)).split() or ["0"]
            if not _is_number(label):
                return ReadError(f"Row {number} starts with {quoted(label)}, where LIBSVM text has one numeric label.")
            seen = set()
            for pair in pairs:
                index, _, value = pair.partition(":")
                if not (re.fullmatch("[0-9]{1,18}", index) and _is_number(value)):
                    return ReadError(f"Row {number} has {quoted(pair)}, where LIBSVM text has index:number.")
                if int(index) in seen:
                    return ReadError(f"Row {number} has the index {index} twice.")
                seen.add(int(index))
    return ReadError("This is not LIBSVM text.")


def _is_number(word: str) -> bool:
    try:
        return word.isascii() and "_" not in word and not math.isinf(float(word))
    except ValueError:
        return False
