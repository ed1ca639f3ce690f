"""A kernel's values between a batch of rows and a model's own points."""

import functools
from typing import Any

import numpy as np

from mercer._machine import panels
from mercer.export.errors import ExportError, called
from mercer.export.tables import doubles
from mercer.export.tensors import Tensor, apply, at_most, constant, in_batches, join, unless, where
from mercer.kernels import Kernel, composed, maps
from mercer.kernels.base import Leaf
from mercer.kernels.catalogue import FormulaKernel
from mercer.kernels.measures import Measure

# A squared distance from norms stands if it is above this share of the row's, so that it has lost about four digits.
_TRUSTED = 1e-4
_LARGEST = 1e150  # of a point's entries; beyond it a product may be NaN, and none is trusted
_FEW_VALUES = 12  # a product for each takes less time than one term for the column does
_FEW_COLUMNS = 16  # which are taken one by one, since a runtime is slow along so short an axis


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
    t = _measure(leaf.kernel.measure, x, points, formula.gain)
    if formula.shape == maps.DECAY:
        return apply("Exp", t * -formula.gain)
    if formula.shape == maps.RECIPROCAL:
        return 1 / (t * formula.gain + 1)
    if formula.shape == maps.MATERN:
        s = apply("Sqrt", apply("Clip", t * (formula.gain * (2 if formula.degree == 1 else 6)), 0, 1e8))
        return (s + 1 if formula.degree == 1 else (s / 3 + 1) * s + 1) * apply("Exp", -s)
    t = t * formula.gain + formula.constant
    return apply("Tanh", t) if formula.shape == maps.TANH else t**formula.degree


def _measure(measure: Measure, x: Tensor, points: np.ndarray, gain: float) -> Tensor:
    if measure.term in (panels.LESSER, panels.CHI_SQUARED):
        x = unless(x.min() < 0, "the intersection, min-max and chi-squared kernels take no negative value", x)
    if measure.widths is not None:
        x, points = x * np.divide(1, measure.widths), points * np.divide(1, measure.widths)
    if measure.term == panels.DOT:
        total = x @ points.T
    elif measure.term == panels.SQUARED:  # A root is steep at zero, so it needs even the least squares to be exact.
        total = squared_distances(x, points, 0.0 if measure.finish == maps.ROOT or not gain else 1 / gain)
    else:
        total = _column_sums(measure.term, x, points)
    if measure.finish == maps.RATIO:
        power = 2 if measure.term == panels.DOT else 1
        union = (x**power).sum() + (points**power).sum(axis=1) - total
        return where(union > 0, total / union, 1)
    return apply("Sqrt", total) if measure.finish == maps.ROOT else total


def _terms(term: int, x: Tensor, z: Tensor) -> Tensor:
    """What a column adds to a measure that is no matrix product."""
    if term == panels.MANHATTAN:
        return abs(x - z)
    if term == panels.LESSER:
        return apply("Min", x, z)
    return (x - z) ** 2 / (x + apply("Max", z, np.finfo(float).tiny))


def _column_sums(term: int, x: Tensor, points: np.ndarray) -> Tensor:
    """The sums of `_terms`. A column of few values has few terms, and a matrix product hands each point its own."""
    levels = [np.unique(column) for column in points.T]
    counts = np.array([len(own) for own in levels])
    few, many, sums = np.flatnonzero(counts <= _FEW_VALUES), np.flatnonzero(counts > _FEW_VALUES), []
    if len(few):
        values, owners = np.concatenate([levels[at] for at in few]), np.arange(len(few)).repeat(counts[few])
        # The runtime derives this from the points once, as it loads the file.
        holders = constant(points.T[few]).take(owners, 0).equals(values[:, None]).astype(np.float64)
        terms = _terms(term, x.take(few[owners]), constant(values))
        sums.append(at_most(terms, np.finfo(float).max) @ holders)  # infinity times zero would be NaN
    if len(many) <= _FEW_COLUMNS:
        sums += [_terms(term, x.columns(at, at + 1), constant(points[:, at])) for at in many.tolist()]
    else:
        z, x = constant(points[:, many]), x.take(many)
        sums.append(in_batches(lambda rows: _terms(term, rows.reshape(1, x.width), z).sum(2, keep=False), x))
    return functools.reduce(Tensor.__add__, sums)


def squared_distances(x: Tensor, points: np.ndarray, unit: float = 0.0) -> Tensor:
    """‖x − z‖² as a matrix product about the points' median, and by differences for the pairs where that cancels.

    One that is less than ``unit`` need only be as accurate as ``unit`` is, and may fall a little below zero.
    """
    z, middle = constant(points), np.median(points, axis=0)
    rows, others = x - middle, z - middle  # the runtime derives the points' side once, as it loads the file
    norms, ones = (rows**2).sum(), np.ones((len(points), 1))
    squares = join([rows, norms, norms**0]) @ join([others * -2, constant(ones), (others**2).sum()]).T
    least = norms * _TRUSTED - (unit if abs(points).max() < _LARGEST else -np.inf)
    # Looking for pairs is slow, so only the rows that have one are searched.
    near = (~(squares.min() > least)).reshape().nonzero().reshape()
    places = (~(squares.take(near, 0) > least.take(near, 0))).nonzero().T
    pairs = join([near.take(places.take([0]), 0), places.take([1])])
    exact = in_batches(lambda some: ((x.take(some.take(0), 0) - z.take(some.take(1), 0)) ** 2).sum(), pairs)
    return Tensor("ScatterND", [squares, pairs, exact.reshape()], squares.shape, np.float64)
