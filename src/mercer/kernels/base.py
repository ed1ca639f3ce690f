"""What every kernel can do, and the algebra that makes new kernels from old."""

import abc
import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from mercer._contract.arrays import dense
from mercer._contract.checking import checked_array
from mercer._contract.private import _num_samples, _safe_indexing
from mercer._machine.costs import COSTS
from mercer._machine.memory import require_memory
from mercer._machine.threads import lazy
from mercer.kernels.gram import BlockwiseGram, Gram
from mercer.kernels.rows import own_rows, rows_like, training_rows

FLOATS = [np.float64, np.float32]
_NUDGE = 2.0**-30  # small enough that an expression is linear across it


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

    def __call__(self, X: Any, Y: Any = None) -> np.ndarray:
        """The float64 matrix of k(x, y) over the rows of ``X`` and of ``Y``, which defaults to ``X``."""
        X, Y = self.check_rows(X), None if Y is None else self.check_rows(Y)
        X = X if self.needs_numbers else training_rows(self, X)
        rows = columns = np.arange(_num_samples(X))
        gram = self.gram(X)
        if Y is not None:
            if self.needs_numbers and X.shape[1] != Y.shape[1]:
                raise ValueError(f"X has {X.shape[1]} columns but Y has {Y.shape[1]}.")
            gram, columns = gram.against(Y), np.arange(_num_samples(Y))
        require_memory(16 * len(rows) * len(columns), f"A Gram matrix of {len(rows):,} x {len(columns):,}")
        return gram.values(rows, columns)

    def check_rows(self, X: Any) -> Any:
        """A finite float matrix for a formula, and the user's own rows for a Python function."""
        return checked_array(X, accept_sparse="csr", dtype=FLOATS) if self.needs_numbers else own_rows(X)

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
    def __init__(self, function: Callable[[Any, Any], Any], X: Any, Z: Any) -> None:
        self.function, self.X, self.Z, self.n_rows = function, X, Z, _num_samples(X)

    def against(self, Z: Any) -> Gram:
        return _FunctionGram(self.function, self.X, rows_like(self.X, Z))

    def evaluate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        # New points come first and training points second, as scikit-learn passes them.
        block = self.function(_safe_indexing(self.Z, columns), _safe_indexing(self.X, rows))
        block = np.asarray(dense(block), np.float64)
        if block.shape != (len(columns), len(rows)):
            raise ValueError(
                f"The kernel function returned shape {block.shape} for blocks of {len(columns)} and {len(rows)} "
                "rows. It must return one value for each pair of rows."
            )
        return block.T


class _Composite(Kernel):
    """An entrywise expression of other kernels, which are its parameters."""

    @abc.abstractmethod
    def _expression(self) -> Callable[..., Any]:
        """The function of the parts' values."""

    def _parts(self) -> list[Kernel]:
        return [_operand(part) for part in self.get_params(deep=False).values() if callable(part)]

    @property
    def needs_numbers(self) -> bool:
        return all(part.needs_numbers for part in self._parts())

    @property
    def is_mercer(self) -> bool:
        return all(part.is_mercer for part in self._parts())

    def gram(self, X: Any) -> Gram:
        # Beside a Python function, which gets the user's own rows, each part takes them as it needs them.
        is_mixed = not self.needs_numbers
        checks = [part.check_rows if is_mixed and _reads_rows(part) else own_rows for part in self._parts()]
        grams = [part.gram(check(X)) for part, check in zip(self._parts(), checks, strict=True)]
        return _CompositeGram(self._expression(), grams, checks, _num_samples(X))


def _reads_rows(kernel: Kernel) -> bool:
    return not isinstance(kernel, _Composite) or any(map(_reads_rows, kernel._parts()))


class _CompositeGram(BlockwiseGram):
    def __init__(self, expression: Callable[..., Any], parts: list[Gram], checks: list[Any], n_rows: int) -> None:
        self.expression, self.parts, self.checks, self.n_rows = expression, parts, checks, n_rows
        self.cost = sum(part.cost + 4 * COSTS.map for part in parts)
        self.row_length = sum(part.row_length for part in parts)

    def against(self, Z: Any) -> Gram:
        parts = [part.against(check(Z)) for part, check in zip(self.parts, self.checks, strict=True)]
        return _CompositeGram(self.expression, parts, self.checks, self.n_rows)

    @np.errstate(over="ignore", invalid="ignore")
    def _propagated(self, sizes: list[np.ndarray], errors: list[np.ndarray]) -> tuple[Any, Any]:
        """The size and the roundings of the expression, from those of its parts. It rises with each of them."""
        size = self.expression(*sizes)
        nudged = self.expression(*(part + _NUDGE * error for part, error in zip(sizes, errors, strict=True)))
        return size, size + (nudged - size) / _NUDGE

    @lazy
    def _diagonal(self) -> tuple[Any, Any]:
        with np.errstate(over="ignore"):
            squares = [part.sizes**2 for part in self.parts]
            errors = [square * part.roundings for square, part in zip(squares, self.parts, strict=True)]
        return self._propagated(squares, errors)

    @lazy
    def sizes(self) -> np.ndarray:
        return np.sqrt(self._diagonal[0]) + np.zeros(self.n_rows)

    @lazy
    def roundings(self) -> float:
        with np.errstate(invalid="ignore"):
            return float(np.nanmax(np.divide(*self._diagonal[::-1]), initial=Gram.roundings))

    def precise(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        blocks = [part.precise(rows, columns) for part in self.parts]
        values = [block[0] + part.offset for block, part in zip(blocks, self.parts, strict=True)]
        errors = self._propagated([np.abs(part) for part in values], [block[1] for block in blocks])[1]
        shape = len(rows), len(columns)
        return np.broadcast_to(self.expression(*values), shape), np.broadcast_to(errors, shape)

    def evaluate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # the caller reports values that are not finite
            values = self.expression(*(part.values(rows, columns) for part in self.parts))
        return np.broadcast_to(values, (len(rows), len(columns)))


class _Pair(_Composite):
    def __init__(self, left: Kernel, right: Kernel) -> None:
        self.left, self.right = left, right


class Sum(_Pair):
    """k₁ + k₂."""

    def _expression(self) -> Callable[..., Any]:
        return np.add


class Product(_Pair):
    """k₁ k₂."""

    def _expression(self) -> Callable[..., Any]:
        return np.multiply


class Scaled(_Composite):
    """``weight`` times a kernel. A negative weight would not leave a kernel, and is refused."""

    def __init__(self, kernel: Kernel, weight: float) -> None:
        self.kernel, self.weight = kernel, weight
        self._expression()

    def _expression(self) -> Callable[..., Any]:
        return functools.partial(np.multiply, check_number("weight", self.weight))


class Constant(_Composite):
    """The same non-negative ``value`` for every pair, as in ``kernel + 1``."""

    def __init__(self, value: float) -> None:
        self.value = value
        self._expression()

    def _expression(self) -> Callable[..., Any]:
        return functools.partial(float, check_number("constant", self.value))


class Power(_Composite):
    """A kernel to a whole, non-negative power."""

    def __init__(self, kernel: Kernel, exponent: int) -> None:
        self.kernel, self.exponent = kernel, exponent
        self._expression()

    def _expression(self) -> Callable[..., Any]:
        return functools.partial(pow, exp=check_number("exponent", self.exponent, integer=True))


class Exp(_Composite):
    """The entrywise exponential of a kernel."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def _expression(self) -> Callable[..., Any]:
        return np.exp


def exp(kernel: Kernel) -> Kernel:
    """exp(k), which is a kernel whenever k is."""
    return Exp(_operand(kernel))
