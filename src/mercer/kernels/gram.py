"""Gram matrices that are never formed whole: they hand out blocks, and weighted sums of their rows."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mercer import simd
from mercer.kernels import sweep
from mercer.kernels.maps import DOT, MANHATTAN, POWER, SQUARED, UNMAPPED, Formula
from mercer.kernels.points import Points
from mercer.threads import check_cancelled, free_threads, lazy, parallel_map

# Work is counted in multiply-adds of the sweep, which does about a hundred of them in a nanosecond.
_SHAPE_COST = 24
_WORTH_SHARING = 2e7
_LONGEST_TASK = 2e9
_BLOCK_ROWS, _BLOCK_COLUMNS = 256, 1024
_ONE_OUTPUT = np.zeros((1, 1), np.int64)
# Float32 also gathers error in its short sums: on real data, up to four times the machine epsilon in all.
_EPSILON = {np.float32: 4 * 2.0**-23, np.float64: 2.0**-52}
_NO_SUMS = np.zeros((1, 1))


class Mixture(NamedTuple):
    """Weighted sums of Gram rows: ``weights[t, r]`` times row r, of segment s, goes to sum ``targets[s, t]``."""

    rows: np.ndarray
    weights: np.ndarray
    segments: np.ndarray  # where each segment starts, and the last one ends
    targets: np.ndarray
    n_sums: int

    @classmethod
    def plain(cls, rows: np.ndarray, weights: np.ndarray) -> "Mixture":
        """One sum for each row of ``weights``."""
        targets = _ONE_OUTPUT if len(weights) == 1 else np.arange(len(weights))[None]
        return cls(rows, weights, np.array([0, len(rows)]), targets, len(weights))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each sum, the total of the ``values`` that stand where its weights do."""
        totals = np.zeros(self.n_sums)
        for part, targets in self.pieces(len(self.rows) + 1):
            totals[targets] += values[:, part].sum(axis=1)
        return totals

    def pieces(self, longest: int) -> list[tuple[slice, np.ndarray]]:
        """Runs of at most ``longest`` rows within one segment, each with its targets."""
        return [
            (slice(first, min(first + longest, stop)), targets)
            for start, stop, targets in zip(self.segments[:-1], self.segments[1:], self.targets, strict=True)
            for first in range(start, stop, longest)
        ]


def positions(indices: np.ndarray) -> np.ndarray:
    """Indices in the one layout that the compiled code reads."""
    return np.ascontiguousarray(indices, np.int64)


def padded(n_columns: int) -> int:
    """A row length that holds whole wide vectors of either precision."""
    lanes = simd.WIDE_BYTES // 4
    return -(-n_columns // lanes) * lanes


def empty_block(n_rows: int, n_columns: int, dtype: Any) -> np.ndarray:
    """Room for a block. The odd number of cache lines in a row keeps a column from crowding one cache set."""
    return simd.aligned_empty((n_rows, padded(n_columns) + 64 // np.dtype(dtype).itemsize), dtype)


def share_columns(task: Callable[[int, int], None], n_columns: int, work: float) -> None:
    """Call ``task(begin, end)`` over the columns, in pieces that suit the threads and Ctrl-C."""
    n_threads = free_threads() if work > _WORTH_SHARING else 1
    if n_threads == 1 and work < _LONGEST_TASK:
        task(0, n_columns)
        return
    n_pieces = max(work / _LONGEST_TASK, min(4 * n_threads, 2 * work / _WORTH_SHARING))
    step = padded(int(n_columns / n_pieces) + 1)
    # Last first: in a symmetric block those are the longest.
    parallel_map(lambda begin: task(begin, min(begin + step, n_columns)), range(0, n_columns, step)[::-1])


class Gram(abc.ABC):
    """The kernel's values between fixed row points and column points, both addressed by position."""

    offset = 0.0  # a constant that blocks and sums leave out of every value
    cost = 1000.0  # the work of one value
    suits_float32: Any = False
    magnitude: Any  # the size of the larger values, less the offset

    def rounding(self, dtype: Any) -> float:
        """A generous estimate of the error in one value."""
        return self.magnitude * _EPSILON[dtype]

    def in_precision(self, dtype: Any) -> "Gram":
        """The Gram matrix that does the work in this precision."""
        return self

    def row_rounding(self, rows: np.ndarray, dtype: Any) -> np.ndarray:
        """The same for each of these rows' values. An outlier should not cast doubt on the rest."""
        return np.full(len(rows), self.rounding(dtype))

    @abc.abstractmethod
    def against(self, Z: Any) -> "Gram":
        """The same rows, with the points of ``Z`` as columns."""

    @abc.abstractmethod
    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        """Write a block into the top left of an ``empty_block``."""

    def block(self, rows: np.ndarray, columns: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        """A block, with finite padding up to a whole number of vectors."""
        out = empty_block(len(rows), len(columns), dtype)
        self.fill(out, rows, columns)
        return out

    def values(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A block of true float64 values, as an ordinary matrix."""
        return self.block(rows, columns)[:, : len(columns)] + self.offset

    def mix(self, mixture: Mixture, columns: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        """The mixture's sums at ``columns``, in float64, from values computed in ``dtype``."""
        sums = np.zeros((mixture.n_sums, len(columns)))
        for part, targets in mixture.pieces(_BLOCK_ROWS):
            for first in range(0, len(columns), _BLOCK_COLUMNS):
                check_cancelled()
                some = columns[first : first + _BLOCK_COLUMNS]
                block = self.block(mixture.rows[part], some, dtype)[:, : len(some)]
                sums[targets, first : first + len(some)] += mixture.weights[:, part] @ block
        return sums

    def combine(self, rows: np.ndarray, weights: np.ndarray, columns: np.ndarray, dtype: Any) -> np.ndarray:
        """One weighted sum of rows."""
        return self.mix(Mixture.plain(rows, weights[None]), columns, dtype)[0]


class BlockwiseGram(Gram):
    """A Gram matrix whose values come from Python code, a cache-sized block at a time."""

    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows

    @abc.abstractmethod
    def evaluate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A block of float64 values."""

    @lazy
    def magnitude(self) -> float:
        sample = np.arange(0, self.n_rows, -(-self.n_rows // 32))
        return float(np.abs(self.evaluate(sample, sample)).max())

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        out[: len(rows), len(columns) :] = 0
        for top in range(0, len(rows), _BLOCK_ROWS):
            for left in range(0, len(columns), _BLOCK_COLUMNS):
                check_cancelled()
                block = self.evaluate(rows[top : top + _BLOCK_ROWS], columns[left : left + _BLOCK_COLUMNS])
                if not np.isfinite(block).all():
                    raise ValueError("The kernel gave NaN or infinity. Scale the data, or check the kernel.")
                out[top : top + block.shape[0], left : left + block.shape[1]] = block


class FormulaGram(Gram):
    """A built-in kernel, evaluated by the compiled sweep."""

    def __init__(self, formula: Formula, points: Points, others: Points | None = None) -> None:
        self.points, self.others = points, others or points
        self.formula = formula
        self._formulas: dict[Any, Formula] = {}
        if formula.measure != DOT and others is None:
            self.formula = formula._replace(offset=float(formula.gain * self._typical_distance < 0.7))
        self.offset = self.formula.offset
        if points.layout.sparse:
            exact = points.operand(np.float64)
            self.cost = _SHAPE_COST + 3.5 * len(exact.values) / len(exact.norms)
        else:
            self.cost = _SHAPE_COST + points.X.shape[1]

    @lazy
    def _typical_distance(self) -> float:
        sample = self.points.sample
        with np.errstate(over="ignore"):
            steps = abs(sample[1:] - sample[:-1])
            total = steps.sum() if self.formula.measure == MANHATTAN else (steps * steps).sum()
        return float(total) / max(steps.shape[0], 1)

    def _largest_norm(self, dtype: Any) -> float:
        return self.points.operand(dtype).largest_norm

    @lazy
    def magnitude(self) -> float:
        formula = self.formula
        if formula.measure != DOT:
            return min(1.0, 2 * formula.gain * self._typical_distance) or 1.0
        largest = np.float64(formula.gain * self._largest_norm(np.float64) + abs(formula.constant))
        with np.errstate(over="ignore"):
            return float(largest**formula.degree if formula.shape == POWER else min(largest, np.float64(1)))

    @lazy
    def suits_float32(self) -> bool:
        """Whether the data and the values lie well inside float32's range."""
        with np.errstate(over="ignore"):
            norm = self._largest_norm(np.float32)
        return 1e-8 < self.magnitude < 1e8 and 1e-20 < norm < 1e20 and self.rounding(np.float32) < 4e-3 * self.magnitude

    def _rounding_at(self, norms: Any, dtype: Any) -> Any:
        """The error in the values between points of these norms and the longest of them."""
        formula = self.formula_in(dtype)
        if formula.measure == DOT:
            with np.errstate(over="ignore", invalid="ignore"):
                reach = formula.gain * np.sqrt(norms) * np.sqrt(np.max(norms, initial=0)) + abs(formula.constant)
                size = formula.degree * reach**formula.degree if formula.shape == POWER else reach
        elif formula.by_norms:  # the kernel is large only between neighbours, whose norms are alike
            size = self.magnitude + formula.gain * norms
        else:  # only the rounding of the centred rows themselves counts
            size = self.magnitude + (np.zeros_like(norms) if dtype is np.float64 else np.sqrt(formula.gain * norms))
        return size * _EPSILON[dtype]

    def rounding(self, dtype: Any) -> float:
        return float(self._rounding_at(self._largest_norm(dtype), dtype))

    def row_rounding(self, rows: np.ndarray, dtype: Any) -> np.ndarray:
        return self._rounding_at(self.points.operand(dtype).norms[rows].astype(np.float64), dtype)

    def formula_in(self, dtype: Any) -> Formula:
        """The formula with its fastest safe way to a distance in that precision."""
        if dtype not in self._formulas:
            by_norms = False
            if self.formula.measure == SQUARED:
                # Differences cost a dense sweep little, and a sparse one much.
                tolerable = 1e3 if dtype is np.float64 or self.points.layout.sparse else 8
                norm = self._largest_norm(dtype)
                by_norms = norm < 1e300 and self.formula.gain * norm < tolerable * self.magnitude
            self._formulas[dtype] = self.formula._replace(by_norms=bool(by_norms))
        return self._formulas[dtype]

    def unmapped(self, dtype: Any) -> "FormulaGram":
        """The distances or dot products themselves, computed as this kernel would in that precision."""
        plain = FormulaGram(UNMAPPED._replace(measure=self.formula.measure), self.points, self.others)
        plain._formulas[dtype] = plain.formula._replace(by_norms=self.formula_in(dtype).by_norms)
        return plain

    def against(self, Z: Any) -> "FormulaGram":
        crossed = FormulaGram(self.formula, self.points, Points(Z, self.points.layout.centred, like=self.points))
        vars(crossed).update(_formulas=self._formulas, magnitude=self.magnitude)
        return crossed

    def _sweep(self, use: int, mixture: Mixture, columns: np.ndarray, matrix: np.ndarray, sums: np.ndarray) -> None:
        dtype = matrix.dtype.type
        formula, left, right = self.formula_in(dtype), self.points.operand(dtype), self.others.operand(dtype)
        rows, columns, segments, targets = positions(mixture.rows), positions(columns), *mixture[2:4]

        def task(begin: int, end: int) -> None:
            sweep.sweep(formula, left, rows, right, columns, begin, end, use, matrix, segments, targets, sums)

        work = len(rows) * len(columns) * (self.cost + targets.shape[1]) * matrix.itemsize / 4
        share_columns(task, len(columns), work)

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        mirror = rows is columns and self.others is self.points and self.cost * out.itemsize > 320
        whole = Mixture(rows, _NO_SUMS, np.array([0, len(rows)]), _ONE_OUTPUT, 0)
        self._sweep(sweep.STORE_SYMMETRIC if mirror else sweep.STORE, whole, columns, out, _NO_SUMS)

    def mix(self, mixture: Mixture, columns: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        sums = np.zeros((mixture.n_sums, padded(len(columns))))
        self._sweep(sweep.WEIGH, mixture, columns, np.ascontiguousarray(mixture.weights, dtype), sums)
        return sums[:, : len(columns)]
