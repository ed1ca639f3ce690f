"""A weighted, centred data matrix that is never stored: diag(√w)·(X − 1μᵀ), in float64."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

from mercer._contract.arrays import dense as as_array
from mercer._machine.memory import require_memory
from mercer._machine.threads import check_cancelled, lazy, parallel_map, single_threaded_blas
from mercer.linalg import dense
from mercer.linalg.interruption import matmul
from mercer.linalg.lapack import THREADED_FROM, add_cross, add_gram, blas_threads_for
from mercer.linalg.rounding import EPSILON, a_few, central_row, precision_of, typical_sizes, unevenness

_BLOCK_ENTRIES = 1 << 16  # a block of this size stays in a core's own cache
_LEAST_BLOCK_LENGTH = 384  # below this, products fall short of their peak
_PIECE_ENTRIES = 1 << 21  # for data that compiled code reads in place
TINY_ENTRIES = 1 << 12  # so few are not worth loading compiled code for
_WIDEST_SWEPT = 1024  # for a larger Gram matrix BLAS is the faster
_TASK_NANOSECONDS = 1.5e5  # less would not repay a thread
_MOST_TASKS = 32
_MOST_LARGE = 128  # columns that are worth holding apart
_WILD = 1e3  # a spread of so many usual steps leaves the usual values thirteen digits


class Differences(NamedTuple):
    """A matrix as mix(diag(√w)·rows), where no one of the ``rows`` has been added to another and hidden its digits."""

    rows: np.ndarray  # in float64, and the holder's to overwrite
    offset: np.ndarray  # the size of what has been taken from each column
    mix: Callable[[np.ndarray], np.ndarray]
    arithmetic: float = 16 * EPSILON  # the relative error of the sums that made the rows, and of one more
    gain: float = 1.0  # how many times ``mix`` may magnify the rounding of a row
    ceiling: Any = np.inf  # for each column, the most that its rounding can be in an ordinary row


class Centred:
    """The matrix diag(√w)·(X − 1μᵀ) for a dense X of any real type, made a block at a time.

    Subtracting before multiplying keeps every digit, however large the offset. Products are written for the
    *upright* matrix A, which is this matrix if it is tall and its transpose if it is wide. Build one with
    :func:`centred`.

    Attributes
    ----------
    shape : tuple of int
        The rows that count and the features.
    mean, remainder : ndarray of shape (n_features,)
        μ is their sum. Near 10¹² a float64 holds a mean only to 10⁻⁴, and that error would be a direction of its own.
    needs_remainder : bool
        Whether the remainder is more than the rounding that any mean has.
    is_centred : bool
        Whether μ is the mean of the rows, rather than a point that was given.
    weights : ndarray of shape (n_rows,) or None
    weight : float
        The sum of the weights.
    feeds_others : bool
        Whether its factors will be factorised again, with other rows, and so need digits to spare.
    """

    feeds_others = False
    gain = 1.0  # as for `Differences`

    def __init__(self, X: Any, weights: Any, rows: Any, mean: Any, tall: bool | None) -> None:
        self.X, self.weights, self.rows = X, weights, rows
        self.shape = (X.shape[0] if rows is None else len(rows), X.shape[1])
        self.tall = self.shape[0] >= self.shape[1] if tall is None else tall
        self.long: int = self.shape[not self.tall]
        self.short: int = self.shape[self.tall]
        wrong_weights = weights is not None and weights.shape != self.shape[:1]
        if wrong_weights or (mean is not None and mean.shape != X.shape[1:]):
            raise ValueError(f"Data of shape {self.shape} need a weight for each row, and a centre for each column.")
        self.weight = float(self.shape[0] if weights is None else weights.sum())
        self.mean, self.remainder, self.is_centred, self.needs_remainder = mean, np.zeros(X.shape[1]), False, False
        if mean is None:
            self._find_mean()

    @lazy
    def root(self) -> np.ndarray:
        """√w."""
        return np.ones(self.shape[0]) if self.weights is None else np.sqrt(self.weights)

    def _find_mean(self) -> None:
        # Averaging the differences from one row leaves a constant column exactly constant.
        heaviest = 0 if self.weights is None else int(self.weights.argmax())
        self.mean = self.X[heaviest if self.rows is None else self.rows[heaviest]].astype(np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            self.move_to_mean(self.transposed_dot(self.root[:, None])[:, 0] / self.weight)

    def move_to_mean(self, step: np.ndarray) -> None:
        """Move μ by the step that is known to bring it to the mean of the rows."""
        self.mean, self.remainder = exact_sum(self.mean, self.remainder + step)
        self.is_centred = True
        # A second subtraction needs a copy of each block. Spare it where the step's own rounding is as great.
        sizes, steps = np.abs(self.remainder), np.abs(step)
        matters = np.add.reduce(sizes) > 4 * EPSILON * np.add.reduce(steps) or np.count_nonzero(sizes > 1e-9 * steps)
        self.needs_remainder = bool(matters)

    def subset(self, rows: np.ndarray, tall: bool | None = None) -> "Centred":
        """Some of the rows of a view of them all, about the same μ."""
        return self._about_same_mean(None if self.weights is None else self.weights[rows], rows, tall)

    def _about_same_mean(self, weights: Any, rows: Any, tall: bool | None) -> "Centred":
        view = Centred(self.X, weights, rows, self.mean, tall)
        view.remainder, view.needs_remainder = self.remainder, self.needs_remainder
        return view

    def _part(self, span: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The X, μ and √w that make some rows of the upright matrix."""
        rows, columns = (span, slice(None)) if self.tall else (slice(None), span)
        values = select_rows(self.X[:, columns], rows if self.rows is None else self.rows[rows])
        mean = self.mean[columns]
        if self.needs_remainder:
            values, mean = np.subtract(values, mean, dtype=float), self.remainder[columns]
        return values, mean, None if self.weights is None else self.root[rows]

    def stored_rows(self) -> Any:
        """The rows as they were given, dense or sparse."""
        return self.X if self.rows is None else select_rows(self.X, self.rows)

    @lazy
    def precision(self) -> float:
        """The relative rounding of the values when they were stored."""
        return precision_of(self.stored_rows())

    @property
    def offset(self) -> np.ndarray:
        """What has been taken from each stored value, whose rounding it shared."""
        return self.mean

    @lazy
    def unevenness(self) -> float:
        """How many times the greatest entry exceeds the least row or column."""
        return unevenness(self.stored_rows(), self.root, self.is_centred or bool(self.mean.any()))

    def column_squares(self) -> np.ndarray:
        """The sum of squares of each column."""
        parts = self.share_out(lambda spans: [np.square(self.block(s)).sum(axis=int(not self.tall)) for s in spans])
        sums = [part for group in parts for part in group]
        return np.sum(sums, axis=0) if self.tall else np.concatenate(sums)

    def squared_norm(self) -> float:
        """The sum of the squares of the entries."""
        return float(self.column_squares().sum())

    def split(self, ratio: float) -> "tuple[np.ndarray, Centred, Centred] | None":
        """A mask of the few columns that are ``ratio`` times as long as most, those columns dense, and the rest."""
        squares = self.column_squares()
        most = min(_MOST_LARGE, int(np.count_nonzero(squares)) // 2, int(np.count_nonzero(self.root)) // 4)
        large = squares / ratio**2 > np.sort(squares)[-1 - most]
        if not large.any():
            return None
        X, means = self.stored_rows(), [None if self.is_centred else self.mean[mask] for mask in (large, ~large)]
        block = Centred(as_array(X[:, np.flatnonzero(large)]), self.weights, None, means[0], None)
        kind = Centred if isinstance(X, np.ndarray) else type(self)
        return large, block, kind(X[:, np.flatnonzero(~large)], self.weights, None, means[1], None)

    def has_wild_values(self, squares: np.ndarray) -> bool:
        """Whether some column owes its sum of ``squares`` to values far beyond its usual ones."""
        few = as_array(self.stored_rows()[a_few(np.flatnonzero(self.root))]).astype(np.float64)
        usual = typical_sizes(np.abs(few - np.roll(few, 1, axis=0)))
        usual[usual == 0] = usual.min(where=usual > 0, initial=np.inf) if usual.any() else 0
        return bool((np.sqrt(squares / self.weight) > _WILD * usual).any())

    @lazy
    def anchor(self) -> int:
        """The position of a row from which the others can be measured without loss."""
        return central_row(self.stored_rows(), self.root)

    def row(self, position: int) -> np.ndarray:
        """One row as it was given, in float64."""
        return as_array(self.X[[position if self.rows is None else self.rows[position]]])[0].astype(np.float64)

    def differences(self) -> Differences:
        """The rows less the anchor, and the centring that is still to be done."""
        origin, unit = self.row(self.anchor) if self.is_centred else self.mean, self.root / np.sqrt(self.weight)
        rows = np.subtract(as_array(self.stored_rows()), origin, dtype=float, order="C")

        def mix(L: np.ndarray) -> np.ndarray:
            along = np.multiply.outer(unit, np.einsum("i,ij->j", unit, L) * self.is_centred)
            return np.subtract(L, along, out=along)

        return Differences(rows, origin, mix)

    def block(self, span: slice) -> np.ndarray:
        """Some rows of the upright matrix."""
        block, mean, root = self._part(span)
        if len(mean) < 32 and block.flags.c_contiguous and not len(block) % 64:
            # NumPy is slow along short rows, so join them.
            block = np.subtract(block.reshape(-1, 64 * len(mean)), np.tile(mean, 64), dtype=float).reshape(block.shape)
        else:
            block = np.subtract(block, mean, dtype=float)
        if root is not None:
            block *= root[:, None]
        return block if self.tall else block.T

    def share_out(self, task: Callable[[list[slice]], Any], result_width: int = 0) -> list[Any]:
        """Run ``task``, which calls BLAS, on fixed groups of blocks, few enough that their results are small."""
        length = max(_LEAST_BLOCK_LENGTH, _BLOCK_ENTRIES // self.short // 64 * 64)
        n_blocks = -(-self.long // length)
        n_tasks = min(n_blocks, self.long // max(1, 6 * result_width))
        if n_tasks < 4 and (self.short >= THREADED_FROM or n_blocks < 4):
            with blas_threads_for(self.short):
                return self._map(task, 1, length)
        with single_threaded_blas():
            return self._map(task, max(2, n_tasks), length)

    def _sweep(self, task: Callable[[list[slice]], Any], row_nanoseconds: float, result_width: int = 0) -> list[Any]:
        """Likewise for a task that calls compiled code."""
        n_tasks = min(int(self.long * row_nanoseconds / _TASK_NANOSECONDS), self.long // max(1, 6 * result_width) + 2)
        return self._map(task, n_tasks, max(_LEAST_BLOCK_LENGTH, self._piece_entries() // self.short))

    def _piece_entries(self) -> int:
        in_place = self.rows is None and not self.needs_remainder and dense.is_read_in_place(self.X)
        return _PIECE_ENTRIES if in_place else _BLOCK_ENTRIES

    def _map(self, task: Callable[[list[slice]], Any], n_tasks: int, length: int) -> list[Any]:
        """Give each task equally many spans, all of about one length, which is at most ``length``."""
        n_tasks = min(_MOST_TASKS, n_tasks - n_tasks % 4) or (2 if n_tasks > 1 else 1)  # even shares for the threads
        each = -(-self.long // (n_tasks * length))
        length = -(-self.long // (n_tasks * each))
        length += -length % 64 * (length > 1024)  # as `block` likes short rows
        spans = [slice(first, first + length) for first in range(0, self.long, length)]
        groups = [spans[first : first + each] for first in range(0, len(spans), each)]
        return parallel_map(task, groups) if len(groups) > 1 else [task(spans)]

    def _sweeps(self, width: int) -> bool:
        """Whether compiled code is the quicker way to a product with so many columns."""
        return 0 < width <= min(10 + self.short // 20, 24) and self.long * self.short > TINY_ENTRIES

    def _thin_product(self, span: slice, V: np.ndarray, transposed: bool, out: np.ndarray) -> np.ndarray:
        """Some rows of A, or their transpose, times V."""
        values, mean, root = self._part(span)
        over_samples = transposed == self.tall
        if root is not None and over_samples:
            V = V * root[:, None]
        dense.thin_product(dense.as_piece(values, mean), V, over_samples, out)
        if root is not None and not over_samples:
            out *= root[:, None]
        return out

    def times(self, V: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """A @ V."""
        width = V.shape[1]
        if self.rows is not None and not self.tall:  # weighing the other rows by zero is quicker than gathering these
            spread = np.zeros((len(self.X), width))
            np.add.at(spread, self.rows, V * self.root[:, None])
            return self._about_same_mean(None, None, False).times(spread, out)
        product = np.empty((self.long, width)) if out is None else out
        if self._sweeps(width):
            cost = _thin_cost(self.short, width)
            self._sweep(lambda spans: [self._thin_product(s, V, False, product[s]) for s in spans], cost)
        else:
            self.share_out(lambda spans: [matmul(self.block(s), V, product[s]) for s in spans])
        return product

    def transposed_times(self, Y: np.ndarray) -> np.ndarray:
        """Aᵀ @ Y."""
        width = Y.shape[1]
        dense.require_rows(Y, self.long)
        if self._sweeps(width):
            sums = self._sweep(
                lambda spans: sum(self._thin_product(s, Y[s], True, np.empty((self.short, width))) for s in spans),
                _thin_cost(self.short, width),
                width,
            )
        else:
            sums = self.share_out(lambda spans: sum(matmul(self.block(s).T, Y[s]) for s in spans), width)
        return sum(sums[1:], sums[0])

    def gram(self, Y: np.ndarray | None = None) -> tuple[np.ndarray, Any]:
        """AᵀA, column-major and right in its lower triangle, and from the same pass AᵀY if ``Y`` is given."""
        require_memory(24 * self.short**2, f"Factorising {self.shape[0]:,} x {self.shape[1]:,} data")
        if Y is not None:
            dense.require_rows(Y, self.long)
        gram, cross = self._gram(np.empty((self.long, 0)) if Y is None else Y)
        total = gram.trace()
        # Where the squares vanish, one product tells tiny data from constant data.
        if not np.isfinite(total) or (total < 1e-290 and self.times(np.sin(np.c_[1 : self.short + 1])).any()):
            raise ValueError("The squares of the data overflow or underflow double precision. Rescale the data.")
        return gram, None if Y is None else cross

    def _gram(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size, width = self.short, Y.shape[1]
        # BLAS can share one large matrix among its threads, where each of our tasks needs its own.
        by_blas = size > _WIDEST_SWEPT or (size >= THREADED_FROM and self.long < 12 * size)
        if by_blas or self.long * size <= TINY_ENTRIES:
            grams, crosses = zip(*self.share_out(functools.partial(self._blas_gram, Y), size), strict=True)
            return functools.reduce(np.ndarray.__iadd__, grams), sum(crosses[1:], crosses[0])

        def task(spans: list[slice]) -> np.ndarray:
            sums = dense.empty_sums(size, width)
            for span in spans:
                check_cancelled()
                values, mean, root = self._part(span)
                dense.add_products(sums, dense.as_piece(values, mean), root, self.tall, Y[span])
            return sums

        sums = functools.reduce(np.ndarray.__iadd__, self._sweep(task, size * (size + 2 * width + 80) / 100, size))
        return sums[:size, :size].copy().T, sums[:size, size : size + width].copy()

    def _blas_gram(self, Y: np.ndarray, spans: list[slice]) -> tuple[np.ndarray, np.ndarray]:
        gram, cross = np.zeros((self.short, self.short), order="F"), np.zeros((self.short, Y.shape[1]), order="F")
        for span in spans:
            check_cancelled()
            block = self.block(span)
            add_gram(gram, block)
            if cross.size:
                add_cross(cross, block, Y[span])
        return gram, cross

    def dot(self, V: np.ndarray) -> np.ndarray:
        """This matrix times ``V``, of shape (n_features, m)."""
        return self.times(V) if self.tall else self.transposed_times(V)

    def transposed_dot(self, Y: np.ndarray) -> np.ndarray:
        """This matrix's transpose times ``Y``, of shape (n_rows, m)."""
        return self.transposed_times(Y) if self.tall else self.times(Y)

    def toarray(self) -> np.ndarray:
        """This matrix, stored."""
        upright = self.block(slice(None))
        return upright if self.tall else upright.T

    def operator(self) -> LinearOperator:
        """This matrix as a SciPy operator."""
        return LinearOperator(
            self.shape,
            matvec=lambda v: self.dot(v.reshape(-1, 1)),
            rmatvec=lambda y: self.transposed_dot(y.reshape(-1, 1)),
            matmat=self.dot,
            rmatmat=self.transposed_dot,
            dtype=np.float64,
        )


class Derived(Centred):
    """A matrix that was computed from data, and remembers how, so that it is judged by their rounding."""

    def __init__(self, source: Differences, precision: float) -> None:
        super().__init__(source.mix(source.rows), None, None, np.zeros(source.rows.shape[1]), None)
        self.source, self.gain = source, source.gain
        vars(self)["precision"] = precision

    def stored_rows(self) -> np.ndarray:
        return self.source.rows

    @property
    def offset(self) -> np.ndarray:
        return self.source.offset

    def differences(self) -> Differences:
        return self.source._replace(rows=self.source.rows.copy())


def exact_sum(large: np.ndarray, small: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rounded sum, and what rounding left out of it wherever that exceeds the rounding of ``small``."""
    total = large + small
    return total, (large - total) + small


def _thin_cost(length: int, width: int) -> float:
    """Roughly the nanoseconds that a row takes."""
    return length / 6 + width * (2 + length / 16)


def select_rows(X: Any, rows: slice | np.ndarray) -> Any:
    """``X[rows]``, by the quicker call where the layout allows."""
    quick = isinstance(rows, np.ndarray) and isinstance(X, np.ndarray) and X.flags.c_contiguous
    return X.take(rows, axis=0) if quick else X[rows]
