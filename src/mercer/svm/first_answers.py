"""Decision values by NumPy alone, so that a few rows on a new machine need not wait for the compiler."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from mercer._machine.jit import can_do_without
from mercer.kernels import maps
from mercer.kernels.catalogue import FormulaKernel
from mercer.kernels.measures import DOT_PRODUCT, L1_DISTANCE, SQUARED_DISTANCE
from mercer.kernels.sweep import sweep
from mercer.svm.expansion import Expansion

_METRICS = {DOT_PRODUCT: None, SQUARED_DISTANCE: "sqeuclidean", L1_DISTANCE: "cityblock"}
_MAPS: dict[int, Any] = {
    maps.POWER: np.power,
    maps.TANH: lambda x, _: np.tanh(x),
    maps.DECAY: lambda x, _: np.exp(-x),
    maps.RECIPROCAL: lambda x, _: 1 / (1 + x),
}


def needs_no_compiler(kernel: Any, vectors: Any, X: Any, intercepts: Any) -> bool:
    if sweep.overloads or not (isinstance(kernel, FormulaKernel) and type(X) is type(vectors) is np.ndarray):
        return False
    # NumPy takes about a nanosecond for each term. A value counts as many, which also keeps the matrices small.
    nanoseconds = 1e6 + len(X) * (vectors.size + 200 * (len(np.atleast_1d(vectors)) + np.size(intercepts)))
    return can_do_without(sweep, nanoseconds) and kernel.measure in _METRICS and kernel.formula().shape in _MAPS


@np.errstate(all="ignore")
def first_decisions(
    kernel: Any, vectors: np.ndarray, expansion: Expansion, X: np.ndarray, tol: float
) -> np.ndarray | None:
    """A line of values for each machine; None unless even the worst rounding errors would stay far below ``tol``."""
    metric, formula, mixture = _METRICS[kernel.measure], kernel.formula(), expansion.mixture
    measures = vectors @ X.T if metric is None else cdist(vectors, X, metric)
    values = _MAPS[formula.shape](formula.gain * measures + formula.constant, formula.degree)
    lengths = 0.0 if metric else np.linalg.norm(vectors, axis=1).max(initial=0) * np.linalg.norm(X, axis=1).max()
    largest = max(formula.gain * lengths + abs(formula.constant), 1.0) ** max(formula.degree, 1)
    roundings = (X.shape[1] + 10) * formula.degree + len(vectors)
    if not abs(mixture.weights).sum() * largest * roundings * np.finfo(float).eps < tol / 100:
        return None
    decisions = np.repeat(expansion.intercepts[:, None], len(X), axis=1)
    for part, targets in mixture.pieces(max(len(vectors), 1)):
        decisions[targets] += mixture.weights[:, part] @ values[part]
    return decisions
