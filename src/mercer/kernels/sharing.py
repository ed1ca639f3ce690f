"""The Gram matrices of several kernels on the same rows, for any model that is fitted there many times."""

import contextlib
import contextvars
import io
import pickle
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from mercer._machine.costs import COMPUTED_SHARE, COSTS, USUAL_PARTNERS
from mercer.kernels.base import Function, Kernel, Leaf, compose
from mercer.kernels.composed import ComposedGram
from mercer.kernels.definite import check_sample
from mercer.kernels.formula import FormulaGram
from mercer.kernels.gram import Gram
from mercer.kernels.matrix import user_gram
from mercer.kernels.stored import MatrixCache, StoredComposition, StoredGram, StoredValues


def what_to_store(gram: Gram, n_uses: float, n_sharers: int) -> tuple[bool, bool]:
    """Whether to keep the measures, which serve ``n_sharers`` kernels, and whether to keep this kernel's values.

    Each route's time is modelled for one entry of a matrix that will be gone through about ``n_uses`` times.
    """
    wanted = n_uses * min(USUAL_PARTNERS / gram.n_rows, 1)
    filling, reading, mapping = gram.cost / 2 + COSTS.write, wanted * COSTS.pick, COSTS.map / 2
    times = {(False, False): wanted * COMPUTED_SHARE * gram.cost, (False, True): filling + reading}
    if n_sharers > 1:
        times[True, False] = filling / n_sharers + reading + wanted * mapping
        times[True, True] = filling / n_sharers + reading + COSTS.read + mapping + COSTS.write
    return min(times, key=times.__getitem__)


_remembered: contextvars.ContextVar[tuple[Any, MatrixCache] | None] = contextvars.ContextVar("remembered", default=None)


@contextlib.contextmanager
def remembering(X: Any, values: MatrixCache | None = None) -> Iterator[None]:
    """Within the block, every fit on this very ``X`` shares the values that a Python function has given."""
    token = _remembered.set((X, values or remembered_for(X) or MatrixCache()))
    try:
        yield
    finally:
        _remembered.reset(token)


def remembered_for(X: Any) -> MatrixCache | None:
    rows, cache = _remembered.get() or (None, None)
    return cache if rows is X else None


class _Identifier(pickle.Pickler):
    def persistent_id(self, thing: Any) -> int | None:
        return id(thing) if isinstance(thing, types.FunctionType) else None


def _identity(function: Any) -> Any:
    """What a function shares with its clones. A ``partial`` or an object is copied, and so is known by its state."""
    with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
        _Identifier(state := io.BytesIO()).dump(function)
        return state.getvalue()
    return id(function)


class SharedGrams:
    """Kernels share their copy of ``X``, their stored measures and their Python functions' values.

    A stored matrix keeps the rows of each of the ``groups`` together, since they are read together.
    """

    def __init__(self, X: Any, groups: np.ndarray, n_kernels: int = 1, functions: MatrixCache | None = None) -> None:
        self.X, self.groups, self._n_kernels, self._are_functions_reused = X, groups, n_kernels, bool(functions)
        self._laid_out: dict[Any, Any] = {}
        self._measures, self._functions = MatrixCache(), functions or MatrixCache()

    def gram(self, kernel: Kernel | None, n_uses: float, memory: int) -> tuple[Gram, int]:
        """The Gram matrix of a kernel (None: ``X`` is that matrix) for so many uses, and the bytes of memory left."""

        def keep(leaf: Leaf, gram: Gram, uses: float = 1.0, is_part: bool = True) -> Gram:
            nonlocal memory
            stored = self._stored(leaf, gram, uses, memory, is_part)
            memory -= getattr(stored, "n_bytes", 0)
            return stored

        if kernel is None:
            gram, memory = user_gram(self.X, memory)
        else:
            gram = compose(kernel, self.X, self._laid_out, keep)
        gram = keep(Leaf(kernel, None), gram, n_uses, is_part=False)  # type: ignore[arg-type]
        if kernel is None or not kernel.is_mercer:
            gram.seems_definite = check_sample(gram)
        return gram, memory

    def _stored(self, leaf: Leaf, gram: Gram, n_uses: float, memory: int, is_part: bool) -> Gram:
        """The quickest form of a Gram matrix that takes under half of the memory."""
        if isinstance(leaf.kernel, Function):
            return self._function_values(leaf, gram, max(n_uses, 2), memory)
        # A measure tells apart only readings of ``X`` itself. A feature map, or a function's partner, has other rows.
        reads_X = isinstance(gram, FormulaGram) and self._laid_out.get(gram.measure) is gram.points
        keeps_measures, keeps_values = what_to_store(gram, n_uses, self._n_kernels * reads_X)
        if not (keeps_measures or keeps_values):
            return gram
        kind: type[StoredGram] = StoredComposition if isinstance(gram, ComposedGram) else StoredValues
        if isinstance(gram, FormulaGram):
            kind = StoredGram
        order, measures = np.argsort(self.groups, kind="stable"), self._measures if keeps_measures else None
        # Without room for both, the measures alone still serve.
        for values in (True, False) if keeps_measures and keeps_values else (keeps_values,):
            stored = kind(gram, order, measures, values, is_part or gram.runs_python)
            if stored.n_bytes < memory / 2:
                return stored
        return gram

    def _function_values(self, leaf: Leaf, gram: Gram, n_uses: float, memory: int) -> Gram:
        """A function may take any time, so its matrix is kept whenever it fits and much of it will be wanted."""
        key, held = (_identity(leaf.kernel.function), leaf.columns), self._functions.entries  # type: ignore[attr-defined]
        if key in held:
            return held[key]
        stored = StoredValues(gram, np.argsort(self.groups, kind="stable"), None, True)
        if stored.n_bytes >= memory / 2 or not what_to_store(gram, n_uses * (1 + self._are_functions_reused), 1)[1]:
            return gram
        has_room = (len(held) + 1) * stored.n_bytes < memory / 2
        return self._functions.get(key, lambda: stored) if has_room else stored
