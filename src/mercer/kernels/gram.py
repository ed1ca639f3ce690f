"""Gram matrices that are never formed whole: they hand out blocks, and weighted sums of their rows."""

import abc
from typing import Any, NamedTuple

import numpy as np

from mercer._machine.aligned import aligned_empty
from mercer._machine.threads import check_cancelled, lazy, parallel_map
from mercer.kernels.sums import ONE_TARGET, segment_sums
from mercer.kernels.tiles import SPAN

_BLOCK_ROWS, _BLOCK_COLUMNS = 128, 512
UNIT = {np.float32: 2.0**-24, np.float64: 2.0**-53}  # the largest relative error of one rounding
DEVIATIONS = 5  # standard deviations in a bound
SUM_ROUNDINGS = 6.5  # of a value's own size: in the kernel's map, its weight, and a tile's sum in runs of eight
_NO_FINGERPRINTS = np.frombuffer(b"")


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
        targets = ONE_TARGET if len(weights) == 1 else np.arange(len(weights))[None]
        return cls(rows, weights, np.array([0, len(rows)]), targets, len(weights))

    def totals(self) -> np.ndarray:
        """For each sum, the total of its weights."""
        return segment_sums(self.weights, self.segments, self.targets, self.n_sums)

    def combine(self, features: Any) -> np.ndarray:
        """The same sums of other rows, dense or sparse, of which there is one for each of ``rows``."""
        sums = np.zeros((self.n_sums, features.shape[1]))
        for targets, start, stop in zip(self.targets, self.segments[:-1], self.segments[1:], strict=True):
            sums[targets] += self.weights[:, start:stop] @ features[start:stop]
        return sums

    def part(self, number: int, n_parts: int) -> "Mixture":
        """One of several mixtures that lie end to end, and have as many segments and sums as each other."""
        if n_parts == 1:
            return self
        length = len(self.targets) // n_parts
        edges = self.segments[number * length : (number + 1) * length + 1]
        own = slice(edges[0], edges[-1])
        return Mixture(
            self.rows[own], self.weights[:, own], edges - edges[0], self.targets[:length], self.n_sums // n_parts
        )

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


def median(values: np.ndarray) -> float:
    """The upper median, in a fraction of the time that ``np.median`` takes on a short array."""
    values = values.copy()
    values.partition(len(values) // 2)
    return float(values[len(values) // 2])


def padded(n_columns: int) -> int:
    """A row length that holds whole wide vectors of either precision."""
    return -(-n_columns // SPAN) * SPAN


def empty_block(n_rows: int, n_columns: int, dtype: Any) -> np.ndarray:
    """Room for a block. The odd number of cache lines in a row keeps a column from crowding one cache set."""
    return aligned_empty((n_rows, padded(n_columns) + 64 // np.dtype(dtype).itemsize), dtype)


def sizes_of(square: np.ndarray) -> np.ndarray:
    """``Gram.sizes`` from a square block: its diagonal's roots. The first row serves where it is not definite."""
    return np.sqrt(np.maximum(np.abs(square.diagonal()), np.abs(square[0, : min(square.shape)])), dtype=np.float64)


class Gram(abc.ABC):
    """The kernel's values between fixed row points and column points, both addressed by position."""

    offset = 0.0  # a constant that blocks and sums leave out of every value
    cost = 50.0  # of one value, in nanoseconds; see ``_machine/costs.py``
    runs_python: Any = False  # a user's function, which may be very slow
    symmetric: Any = True  # whether the column points are the row points
    suits_float32: Any = False
    seems_definite: Any = True  # unless a sample has shown otherwise
    twins: Any = None  # for each row point, an equal one that stands for them all, if many repeat
    row_length: Any = 0  # the numbers that a new point is laid out in, if more than its own
    repeatable: Any = True  # whether a float32 value is the same, to the last digit, in any block
    n_rows: int
    sizes: Any  # for each row point; the product of two bounds the value between them
    roundings: Any = SUM_ROUNDINGS  # of that product, in a float64 value

    @lazy
    def magnitude(self) -> float:
        """The size of the usual values, less the offset. It steers the work, and is no part of any bound."""
        return median(self.sizes * self.sizes) or 1.0

    def in_precision(self, dtype: Any) -> "Gram":
        """The Gram matrix that does the work in this precision."""
        return self

    def in_memory(self, rows: np.ndarray, dtype: Any) -> tuple[Any, np.ndarray, np.ndarray] | None:
        """A map, the matrix that is stored for it in that precision, and these rows' places in it, if there is one."""
        return None

    @property
    def by_differences(self) -> "Gram":
        """The same values, with float64 distances from the points as they were given, so that nothing cancels."""
        return self

    def row_scales(self, dtype: Any) -> np.ndarray:
        """The row points' factors in the bound on a value's error. See ``precision.py``."""
        return self.sizes

    def column_errors(self, dtype: Any) -> np.ndarray:
        """The column points' factors. In float64, the running total of as many terms as there are rows rounds too."""
        return self.sizes * (DEVIATIONS * UNIT[dtype] * self.roundings * (1 + self.n_rows / 10))

    def fingerprints(self, dtype: Any) -> np.ndarray:
        """A number for each row point, which equal points share; or none."""
        return _NO_FINGERPRINTS

    def precise(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A block of the best float64 values, and the roundings in each. Values that are given have none."""
        values = self.block(rows, columns)[:, : len(columns)]
        return values, np.zeros(values.shape)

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

        def sum_at(some: slice) -> np.ndarray:
            sums = np.zeros((mixture.n_sums, len(columns[some])))
            for part, targets in mixture.pieces(_BLOCK_ROWS):
                block = self.block(mixture.rows[part], columns[some], dtype)[:, : sums.shape[1]]
                sums[targets] += np.einsum("tr,rc->tc", mixture.weights[:, part], block)
            return sums

        runs = [slice(first, first + _BLOCK_COLUMNS) for first in range(0, max(len(columns), 1), _BLOCK_COLUMNS)]
        return np.hstack(parallel_map(sum_at, runs, len(runs) > 1 and not self.runs_python))

    def combine(self, rows: np.ndarray, weights: np.ndarray, columns: np.ndarray, dtype: Any) -> np.ndarray:
        """One weighted sum of rows, as a contiguous array."""
        return self.mix(Mixture.plain(rows, weights[None]), columns, dtype)[0]


class BlockwiseGram(Gram):
    """A Gram matrix whose values come a cache-sized block at a time."""

    @abc.abstractmethod
    def evaluate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A block of float64 values."""

    @lazy
    def sizes(self) -> np.ndarray:
        runs = np.array_split(np.arange(self.n_rows), -(-self.n_rows // 8))
        return np.concatenate([sizes_of(self.block(run, run)) for run in runs])

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        out[: len(rows), len(columns) :] = 0
        # Of a symmetric block, only the strips from the diagonal on are evaluated. Low strips repeat few values.
        mirrors = rows is columns and self.symmetric
        height = min(max(len(rows) // 32, 8), _BLOCK_ROWS) if mirrors and self.runs_python else _BLOCK_ROWS

        def fill_strip(top: int) -> None:
            own = slice(top, min(top + height, len(rows)))
            for left in range(top * mirrors, len(columns), _BLOCK_COLUMNS):
                check_cancelled()
                block = self.evaluate(rows[own], columns[left : left + _BLOCK_COLUMNS])
                if not np.isfinite(block).all():
                    raise ValueError("The kernel gave NaN or infinity. Scale the data, or check the kernel.")
                out[own, left : left + block.shape[1]] = block
                if mirrors:
                    beyond = slice(max(left, own.stop), left + block.shape[1])
                    out[beyond, own] = out[own, beyond].T

        parallel_map(fill_strip, range(0, len(rows), height), len(rows) > height and not self.runs_python)
