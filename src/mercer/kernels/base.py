"""What every kernel can do, and the algebra that makes new kernels from old."""

import abc
import copy
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from mercer._contract.arrays import dense
from mercer._contract.checking import checked_array, take_rows
from mercer._contract.private import _num_samples
from mercer._machine.memory import require_memory
from mercer.kernels import composed
from mercer.kernels.columns import column_names, count_columns, plain_columns, positions_of, select
from mercer.kernels.composed import ComposedGram, Program
from mercer.kernels.gram import BlockwiseGram, Gram
from mercer.kernels.rows import own_rows, rows_like, training_rows

FLOATS = [np.float64, np.float32]
SHORT_TYPES = [*FLOATS, np.uint8, np.bool_]
Columns = tuple[int, ...] | None  # by default, all


def check_number(name: str, value: Any, lowest: float = 0, integer: bool = False) -> Any:
    """Return a finite number of at least ``lowest``, or raise an error that names it."""
    kind = numbers.Integral if integer else numbers.Real
    if not isinstance(value, kind) or not np.isfinite(float(value)) or float(value) < lowest:
        wanted = f"{'whole' if integer else 'finite'} number" + (f" of at least {lowest}" if lowest > -np.inf else "")
        raise ValueError(f"The kernel's {name} must be a {wanted}; got {value!r}.")
    return int(value) if integer else float(value)  # type: ignore[call-overload]


class Kernel(BaseEstimator, abc.ABC):
    """A Mercer kernel. ``k(X, Y)`` is its Gram matrix, and ``+``, ``*`` and ``**`` give new kernels.

    Parameters nest as scikit-learn's do, so a search can vary ``kernel__sigma`` or ``kernel__left__gamma``.
    """

    __array_ufunc__ = None  # so that a NumPy scalar times a kernel reaches __rmul__

    @abc.abstractmethod
    def gram(self, X: Any) -> Gram:
        """The Gram matrix of checked data with itself, to be evaluated in blocks."""

    @property
    def needs_numbers(self) -> bool:
        """Whether the rows must be numeric. A Python function may take strings, graphs or anything else."""
        return True

    @property
    def is_mercer(self) -> bool:
        """Whether every Gram matrix is known to be positive semidefinite."""
        return True

    @property
    def takes_short_types(self) -> bool:
        """Whether bytes and booleans may stay as they are, which saves much memory on fingerprints."""
        return False

    def on(self, columns: Any) -> "Kernel":
        """This kernel on some of the columns: positions, a DataFrame's names, a mask or a slice."""
        return On(self, plain_columns(columns))

    def by_position(self, names: Sequence[Any] | None) -> "Kernel":
        """The same kernel, for the table with these column names once it has lost them."""
        return self

    def gram_on(self, columns: Columns, X: Any, laid_out: dict[Any, Any]) -> Gram | None:
        """The Gram matrix on some columns of checked rows, for a kernel that can pick them itself."""
        return None

    def spell(self, columns: Columns, X: Any, leaves: list["Leaf"]) -> Program:
        """The kernel as an expression of plain kernels, which are added to ``leaves``."""
        leaves.append(Leaf(self, columns))
        return [(composed.PART, 0.0)]

    def __call__(self, X: Any, Y: Any = None) -> np.ndarray:
        """The float64 matrix of k(x, y) over the rows of ``X`` and of ``Y``, which defaults to ``X``."""
        if (names := column_names(X)) and column_names(Y) not in (None, names):
            raise ValueError("X and Y must have the same columns, in the same order.")
        kernel = self.by_position(names)
        X, Y = self.check_rows(X), None if Y is None else self.check_rows(Y)
        X = X if self.needs_numbers else training_rows(kernel, X)
        rows = columns = np.arange(_num_samples(X))
        gram = kernel.gram(X)
        if Y is not None:
            if self.needs_numbers and X.shape[1] != Y.shape[1]:
                raise ValueError(f"X has {X.shape[1]} columns but Y has {Y.shape[1]}.")
            gram, columns = gram.against(Y), np.arange(_num_samples(Y))
        require_memory(16 * len(rows) * len(columns), f"A Gram matrix of {len(rows):,} x {len(columns):,}")
        return gram.values(rows, columns)

    def check_rows(self, X: Any) -> Any:
        """A finite float matrix for a formula, and the user's own rows for a Python function."""
        if not self.needs_numbers:
            return own_rows(X)
        return checked_array(X, accept_sparse="csr", dtype=SHORT_TYPES if self.takes_short_types else FLOATS)

    def __add__(self, other: Any) -> "Kernel":
        return Sum(self, _operand(other))

    def __radd__(self, other: Any) -> "Kernel":
        return Sum(_operand(other), self)

    def __mul__(self, other: Any) -> "Kernel":
        return Product(self, _operand(other)) if callable(other) else Scaled(self, other)

    def __rmul__(self, other: Any) -> "Kernel":
        return Product(_operand(other), self) if callable(other) else Scaled(self, other)

    def __pow__(self, exponent: int) -> "Kernel":
        return Power(self, exponent)


def _operand(other: Any) -> Kernel:
    if isinstance(other, Kernel):
        return other
    return Function(other) if callable(other) else Constant(other)


class Function(Kernel):
    """A kernel given by ``function(A, B)``, which returns the matrix over the rows of two blocks."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self.function = function

    needs_numbers = False
    is_mercer = False

    def gram(self, X: Any) -> Gram:
        return _FunctionGram(self.function, X, X)


class _FunctionGram(BlockwiseGram):
    runs_python = True

    def __init__(self, function: Callable[[Any, Any], Any], X: Any, Z: Any) -> None:
        self.function, self.X, self.Z, self.n_rows = function, X, Z, _num_samples(X)
        self.symmetric = X is Z

    def against(self, Z: Any) -> Gram:
        return _FunctionGram(self.function, self.X, rows_like(self.X, Z))

    def evaluate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        # New points come first and training points second, as scikit-learn passes them.
        block = self.function(take_rows(self.Z, columns), take_rows(self.X, rows))
        block = np.asarray(dense(block), np.float64)
        if block.shape != (len(columns), len(rows)):
            raise ValueError(
                f"The kernel function returned shape {block.shape} for blocks of {len(columns)} and {len(rows)} "
                "rows. It must return one value for each pair of rows."
            )
        return block.T


class Leaf(NamedTuple):
    """A plain kernel within an expression."""

    kernel: Kernel
    columns: Columns

    def gram(self, X: Any, is_checked: bool, laid_out: dict[Any, Any]) -> tuple[Gram, Callable[[Any], Any]]:
        """Its Gram matrix, and what it makes of new rows. Beside a Python function, the rows are the user's own."""
        if is_checked and (gram := self.kernel.gram_on(self.columns, X, laid_out)):
            return gram, own_rows
        return self.kernel.gram(self._read(X)), self._read

    def _read(self, X: Any) -> Any:
        return self.kernel.check_rows(select(X, self.columns))


def compose(kernel: Kernel, X: Any, laid_out: dict[Any, Any], keep: Callable[[Leaf, Gram], Gram] | None = None) -> Gram:
    """Any kernel's Gram matrix. If it has several parts, ``keep`` may store each."""
    leaves: list[Leaf] = []
    program = kernel.spell(None, X, leaves)
    if leaves == [Leaf(kernel, None)]:
        return kernel.gram_on(None, X, laid_out) or kernel.gram(X)
    built = [leaf.gram(X, kernel.needs_numbers, laid_out) for leaf in leaves]
    grams, readers = [gram for gram, _ in built], [read for _, read in built]
    if len(program) == 1 and readers == [own_rows]:
        return grams[0]
    return ComposedGram(program, list(map(keep, leaves, grams)) if keep else grams, readers, _num_samples(X))


class _Composite(Kernel):
    """An entrywise expression of other kernels, which are its parameters."""

    @abc.abstractmethod
    def _operation(self) -> tuple[int, float]:
        """What is done to the parts' values."""

    def _parts(self) -> dict[str, Kernel]:
        return {
            name: _operand(part)
            for name in ("kernel", "left", "right")
            if (part := getattr(self, name, None)) is not None
        }

    @property
    def needs_numbers(self) -> bool:
        return all(part.needs_numbers for part in self._parts().values())

    @property
    def is_mercer(self) -> bool:
        return all(part.is_mercer for part in self._parts().values())

    def by_position(self, names: Sequence[Any] | None) -> Kernel:
        twin: Any = copy.copy(self)
        vars(twin).update((name, part.by_position(names)) for name, part in self._parts().items())
        return twin

    def spell(self, columns: Columns, X: Any, leaves: list[Leaf]) -> Program:
        return [
            *(step for part in self._parts().values() for step in part.spell(columns, X, leaves)),
            self._operation(),
        ]

    def gram(self, X: Any) -> Gram:
        return compose(self, X, {})


class On(_Composite):
    """A kernel that reads only some columns, as ``kernel.on(columns)`` gives."""

    def __init__(self, kernel: Kernel, columns: Any) -> None:
        self.kernel, self.columns = kernel, columns

    def _operation(self) -> tuple[int, float]:
        return composed.SCALE, 1.0

    def by_position(self, names: Sequence[Any] | None) -> Kernel:
        if names is None:
            return self
        places = positions_of(self.columns, names, len(names))
        return On(_operand(self.kernel).by_position([names[place] for place in places]), places)

    def spell(self, columns: Columns, X: Any, leaves: list[Leaf]) -> Program:
        every, names = columns or range(count_columns(X)), column_names(X)
        places = positions_of(self.columns, names and [names[place] for place in every], len(every))
        return _operand(self.kernel).spell(tuple(every[place] for place in places), X, leaves)


class _Pair(_Composite):
    def __init__(self, left: Kernel, right: Kernel) -> None:
        self.left, self.right = left, right


class Sum(_Pair):
    """k₁ + k₂."""

    def _operation(self) -> tuple[int, float]:
        return composed.ADD, 0.0


class Product(_Pair):
    """k₁ k₂."""

    def _operation(self) -> tuple[int, float]:
        return composed.MULTIPLY, 0.0


class Scaled(_Composite):
    """``weight`` times a kernel. A negative weight would not leave a kernel, and is refused."""

    def __init__(self, kernel: Kernel, weight: float) -> None:
        self.kernel, self.weight = kernel, weight
        self._operation()

    def _operation(self) -> tuple[int, float]:
        return composed.SCALE, check_number("weight", self.weight)


class Constant(_Composite):
    """The same non-negative ``value`` for every pair, as in ``kernel + 1``."""

    def __init__(self, value: float) -> None:
        self.value = value
        self._operation()

    def _operation(self) -> tuple[int, float]:
        return composed.CONSTANT, check_number("constant", self.value)


class Power(_Composite):
    """A kernel to a whole, non-negative power."""

    def __init__(self, kernel: Kernel, exponent: int) -> None:
        self.kernel, self.exponent = kernel, exponent
        self._operation()

    def _operation(self) -> tuple[int, float]:
        return composed.POWER, check_number("exponent", self.exponent, integer=True)


class Exp(_Composite):
    """The entrywise exponential of a kernel."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def _operation(self) -> tuple[int, float]:
        return composed.EXP, 0.0


def exp(kernel: Kernel) -> Kernel:
    """exp(k), which is a kernel whenever k is."""
    return Exp(_operand(kernel))
