"""A kernel's values between a batch of rows and a model's own points."""

from typing import Any

import numpy as np

from mercer._machine import panels
from mercer.export.errors import ExportError, called
from mercer.export.tables import doubles
from mercer.export.tensors import Tensor, apply, at_most, constant, in_batches, unless, where
from mercer.kernels import Kernel, composed, maps
from mercer.kernels.base import Leaf
from mercer.kernels.catalogue import FormulaKernel
from mercer.kernels.measures import Measure

# A squared distance from norms stands if it is above this share of them, so that it has lost at most four digits.
_TRUSTED = 1e-4


def gram(kernel: Kernel, x: Tensor, points: Any) -> Tensor:
    """A column for each of the points."""
    if not kernel.needs_numbers:
        raise ExportError(f"The kernel {kernel!r} calls a Python function, which a graph cannot hold.")
    points, leaves, stack = doubles(points), list[Leaf](), []
    program = kernel.spell(None, points, leaves)
    for operation, number in program:
        if operation == composed.PART:
            stack.append(_leaf(leaves.pop(0), x, points))
        elif operation == composed.CONSTANT:
            stack.append(x.columns(0, 1) * 0 + np.full(len(points), number))
        elif operation == composed.ADD:
            stack.append(stack.pop() + stack.pop())
        elif operation == composed.MULTIPLY:
            stack.append(stack.pop() * stack.pop())
        elif operation == composed.SCALE:
            stack.append(stack.pop() * number)
        elif operation == composed.POWER:
            stack.append(stack.pop() ** int(number))
        else:
            stack.append(apply("Exp", stack.pop()))
    return stack.pop()


def _leaf(leaf: Leaf, x: Tensor, points: np.ndarray) -> Tensor:
    if not isinstance(leaf.kernel, FormulaKernel):
        raise ExportError(f"The kernel {called(leaf.kernel)} has no ONNX graph.")
    if leaf.columns is not None:
        x, points = x.take(leaf.columns), points[:, leaf.columns]
    formula = leaf.kernel.formula()
    t = _measure(leaf.kernel.measure, x, points)
    if formula.shape == maps.DECAY:
        return apply("Exp", t * -formula.gain)
    if formula.shape == maps.RECIPROCAL:
        return 1 / (t * formula.gain + 1)
    if formula.shape == maps.MATERN:
        s = apply("Sqrt", at_most(t * (formula.gain * (2 if formula.degree == 1 else 6)), 1e8))
        return (s + 1 if formula.degree == 1 else (s / 3 + 1) * s + 1) * apply("Exp", -s)
    t = t * formula.gain + formula.constant
    return apply("Tanh", t) if formula.shape == maps.TANH else t**formula.degree


def _measure(measure: Measure, x: Tensor, points: np.ndarray) -> Tensor:
    if measure.term in (panels.LESSER, panels.CHI_SQUARED):
        x = unless(x < 0, "the intersection, min-max and chi-squared kernels take no negative value", x)
    if measure.widths is not None:
        x, points = x * np.divide(1, measure.widths), points * np.divide(1, measure.widths)
    if measure.term == panels.DOT:
        total = x @ points.T
    elif measure.term == panels.SQUARED:
        total = squared_distances(x, points)
    else:
        total = in_batches(lambda rows: _terms(measure.term, rows.reshape(1, x.width), points).sum(2, keep=False), x)
    if measure.finish == maps.RATIO:
        power = 2 if measure.term == panels.DOT else 1
        union = (x**power).sum() + (points**power).sum(axis=1) - total
        return where(union > 0, total / union, 1)
    return apply("Sqrt", total) if measure.finish == maps.ROOT else total


def _terms(term: int, x: Tensor, points: np.ndarray) -> Tensor:
    """What each column adds to a measure that is no matrix product."""
    z = constant(points)
    if term == panels.MANHATTAN:
        return abs(x - z)
    if term == panels.LESSER:
        return apply("Min", x, z)
    return (x - z) ** 2 / apply("Max", x + z, np.finfo(float).tiny)


def squared_distances(x: Tensor, points: np.ndarray) -> Tensor:
    """‖x − z‖² as a matrix product about the points' median, and by differences for the pairs where that cancels."""
    z, middle = constant(points), np.median(points, axis=0)
    # The runtime derives these from the points once, as it loads the file.
    rows, others = x - middle, z - middle
    norms = (rows**2).sum() + (others**2).sum(keep=False)
    columns = Tensor("Transpose", [others * -2], points.shape[::-1], np.float64)
    squares = norms + Tensor("MatMul", [rows, columns], norms.shape, np.float64)
    doubted = Tensor("NonZero", [~(squares > norms * _TRUSTED)], (2, 1), np.int64)
    pairs = Tensor("Transpose", [doubted], (1, 2), np.int64)
    exact = in_batches(lambda some: ((x.take(some.take(0), 0) - z.take(some.take(1), 0)) ** 2).sum(), pairs)
    return Tensor("ScatterND", [squares, pairs, exact.reshape()], squares.shape, np.float64)
