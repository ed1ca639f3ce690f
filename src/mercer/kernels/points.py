"""Rows of data, laid out for the kernel sweep in either precision."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from mercer._contract.arrays import dense
from mercer._machine.jit import array_jit, inlined, jit
from mercer._machine.rows import Rows, as_rows, compressed_rows, frozen
from mercer._machine.threads import lazy, map_row_chunks
from mercer.kernels.gram import median
from mercer.kernels.twins import first_twins

_SAMPLE_ROWS = 63
_SMALL = 20_000  # entries, below which preparing costs more than it saves
_SPARSE_BELOW = 0.25  # the density at which skipping zeros starts to pay


class Operand(NamedTuple):
    """The rows in one precision, and what the sweep and the bounds need to know of them."""

    rows: Rows
    norms: np.ndarray  # squared, or with ``by_sums`` the rows' sums
    fingerprints: np.ndarray  # equal for equal rows
    largest_norm: float
    longest_row: int


def operand_of(rows: Rows, norms: np.ndarray, prints: np.ndarray, longest: int) -> Operand:
    return Operand(rows, frozen(norms), frozen(prints), float(norms.max(initial=0)), longest)


def canonical(X: Any) -> Any:
    """A sparse matrix as sorted CSR without repeated entries. The caller's own is left as it is."""
    if isinstance(X, np.ndarray):
        return X
    X = sp.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def squared_norms(X: Any) -> np.ndarray:
    """Of the rows of an array, or of a CSR or CSC matrix without repeated entries."""
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    if X.format == "csc":
        return np.bincount(X.indices, X.data**2, X.shape[0])
    return np.add.reduceat(np.append(X.data**2, 0), X.indptr[:-1]) * (np.diff(X.indptr) > 0)


def shifted(X: Any, origin: np.ndarray) -> Any:
    """Sparse rows less ``origin``, which has few non-zeros."""
    return canonical(X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(origin[None]))


class Points:
    """A matrix of numbers, dense or CSR. Given ``like``, it is laid out to be compared with those points."""

    def __init__(self, X: Any, centred: bool, like: "Points | None" = None, by_sums: bool = False) -> None:
        self.X, self.centred, self.like, self.by_sums = canonical(X), centred, like, by_sums
        self._operands: dict[Any, Operand] = {}
        self._distances: dict[int, float] = {}
        self.sparse: bool = like.sparse if like else self._is_mostly_zero()
        # Where most features are never used, only these get a number of their own.
        self.used: np.ndarray | None = like.used if like else None
        if not like and self.sparse and sp.issparse(self.X) and self.X.shape[1] > max(self.X.nnz // 4, 1 << 16):
            self.used = np.unique(self.X.indices)

    def _is_mostly_zero(self) -> bool:
        n_samples, n_features = self.X.shape
        if n_samples * n_features < _SMALL or n_features < 16:
            return False
        if sp.issparse(self.X):
            return self.X.nnz < _SPARSE_BELOW * n_samples * n_features
        return bool(np.mean(self.sample != self.origin) < _SPARSE_BELOW)

    @lazy
    def sample(self) -> Any:
        """A few evenly spaced rows."""
        rows = self.X[:: -(-self.X.shape[0] // _SAMPLE_ROWS)].astype(np.float64)
        return rows.toarray() if sp.issparse(rows) and rows.shape[1] < 1 << 12 else rows

    @lazy
    def origin(self) -> np.ndarray:
        """The columns' medians: as good a centre as the mean, and it turns a common value into zeros."""
        if self.like:
            return self.like.origin
        origin = np.zeros(self.X.shape[1])
        if self.centred:
            rows, busy = self.sample, slice(None)
            if sp.issparse(rows):
                features, counts = np.unique(rows.indices, return_counts=True)
                busy = features[2 * counts >= rows.shape[0]]
                rows = rows[:, busy].toarray()
            medians = np.sort(rows, axis=0)[len(rows) // 2]
            # A column that is often zero cannot lie far from zero, and stays sparser where it is.
            zeros = np.count_nonzero(rows == 0, axis=0)
            often_zero = (zeros > np.count_nonzero(rows == medians, axis=0)) & (zeros > len(rows) // 8)
            origin[busy] = np.where(often_zero, 0, medians)
        return origin

    def typical_distance(self, power: int) -> float:
        """The median of Σ|xⱼ − zⱼ|ᵖ, for p = 1 or 2, within the sample; the mean if most of its rows are equal."""
        if power not in self._distances:
            with np.errstate(over="ignore"):
                steps = self.sample[1:] - self.sample[:-1]
                lengths = squared_norms(steps) if power == 2 else abs(steps).sum(axis=1)
            self._distances[power] = self.usual(lengths)
        return self._distances[power]

    @staticmethod
    def usual(lengths: np.ndarray) -> float:
        return (median(lengths) or float(lengths.mean())) if len(lengths) else 0.0

    def typical_norm(self) -> float:
        return median(np.ravel(self.sample.sum(axis=1)) if self.by_sums else squared_norms(self.sample))

    @lazy
    def twins(self) -> np.ndarray | None:
        return first_twins(self.X)

    def operand(self, dtype: Any) -> Operand:
        if dtype not in self._operands:
            self._operands[dtype] = self._sparse(dtype) if self.sparse else self._dense(dtype)
        return self._operands[dtype]

    @lazy
    def _narrow_origin(self) -> np.ndarray:
        """In float32 if that loses nothing, since the rounded differences are then the same, and quicker."""
        with np.errstate(over="ignore"):
            narrow = self.origin.astype(np.float32)
        return narrow if np.array_equal(narrow, self.origin) else self.origin

    def _dense(self, dtype: Any) -> Operand:
        X = dense(self.X)
        # In float64 the data serves as it is, uncopied: far from the origin, the sweep takes differences.
        origin = (self.like or self)._narrow_origin if dtype is np.float32 and self.centred else None
        as_it_is = origin is None and X.dtype == dtype and X.flags.c_contiguous
        values, norms, prints = X if as_it_is else np.empty(X.shape, dtype), np.empty(len(X), dtype), np.empty(len(X))

        def lay_out(rows: slice) -> None:
            if not as_it_is:
                with np.errstate(over="ignore"):  # an infinite norm rules float32 out
                    if origin is None:
                        np.copyto(values[rows], X[rows], casting="same_kind")
                    else:
                        np.subtract(X[rows], origin, out=values[rows], casting="same_kind")
            _describe_dense(frozen(values[rows]), self.by_sums, norms[rows], prints[rows])

        map_row_chunks(lay_out, X.shape)
        return operand_of(as_rows(values), norms, prints, X.shape[1])

    def _sparse(self, dtype: Any) -> Operand:
        if dtype is np.float32:
            exact = self.operand(np.float64)
            with np.errstate(over="ignore"):
                values, norms = frozen(exact.rows.values, dtype), frozen(exact.norms, dtype)
            return exact._replace(rows=exact.rows._replace(values=values), norms=norms)
        values, features, lengths = self._shifted_entries() if sp.issparse(self.X) else self._compressed_entries()
        n_features, used, longest = self.X.shape[1], self.used, int(lengths.max(initial=0))
        starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        if used is not None:
            # A feature that the other side never uses needs only a number that is unique within its row.
            position = np.searchsorted(used, features)
            spare = len(used) + np.arange(len(features)) - np.repeat(starts[:-1], lengths)
            features = np.where(np.append(used, -1)[position] == features, position, spare)
            n_features = len(used) + longest
        rows = compressed_rows(values, features, starts, (len(lengths), n_features))
        norms, prints = np.empty((2, len(lengths)))
        _describe_sparse(rows, self.by_sums, norms, prints)
        return operand_of(rows, norms, prints, longest)

    def _shifted_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        X = self.X.astype(np.float64, copy=False)
        X = shifted(X, self.origin) if self.origin.any() else X
        return X.data, X.indices, np.diff(X.indptr)

    def _compressed_entries(self) -> tuple[np.ndarray, ...]:
        origin = self.origin
        chunks = map_row_chunks(
            lambda rows: _compress(frozen(self.X[rows], np.float64), origin),
            self.X.shape,
        )
        return tuple(np.concatenate(parts) for parts in zip(*chunks, strict=True))


@array_jit
def _compress(flat: np.ndarray, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The non-zero entries of dense rows less ``origin``: values, features and each row's count."""
    depth = len(origin)
    lengths = np.empty(len(flat) // depth, np.int64)
    size = 0
    for row in range(len(lengths)):
        count = 0
        for feature in range(depth):
            count += flat[np.uintp(row * depth + feature)] != origin[feature]
        lengths[row] = count
        size += count
    values, features = np.empty(size + 1), np.empty(size + 1, np.int32)
    at = np.uintp(0)
    for row in range(len(lengths)):
        for feature in range(depth):
            value = flat[np.uintp(row * depth + feature)]
            values[at], features[at] = value - origin[feature], feature
            at += np.uintp(value != origin[feature])
    return values[:size], features[:size], lengths


@inlined
def _tint(feature: int) -> float:
    """An arbitrary weight for each feature."""
    return np.float64(np.int32(np.int32(feature + 1) * np.int32(feature + 40_503) * np.int32(0x2545F491)))


@jit(fastmath={"reassoc", "contract"})
def _describe_dense(flat: np.ndarray, by_sums: bool, norms: np.ndarray, prints: np.ndarray) -> None:
    """Each row's squared norm and fingerprint, summed in float64."""
    depth = len(flat) // max(len(norms), 1)
    tints = np.empty(depth)
    for feature in range(depth):
        tints[feature] = _tint(feature)
    for row in range(len(norms)):
        norm = mixed = 0.0
        for feature in range(depth):
            value = np.float64(flat[np.uintp(row * depth + feature)])
            norm, mixed = norm + value * (1.0 if by_sums else value), mixed + value * tints[feature]
        norms[row], prints[row] = norm, mixed


@jit
def _describe_sparse(rows: Rows, by_sums: bool, norms: np.ndarray, prints: np.ndarray) -> None:
    values, features, starts = rows[:3]
    for row in range(len(norms)):
        norm = mixed = 0.0
        for at in range(starts[row], starts[row + 1]):
            value = values[np.uintp(at)]
            norm, mixed = norm + value * (1.0 if by_sums else value), mixed + value * _tint(features[np.uintp(at)])
        norms[row], prints[row] = norm, mixed
