"""The Gram matrix of a built-in kernel, and what is known of its rounding errors."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer.kernels.gram import EPSILON, TiledGram
from mercer.kernels.maps import DOT, MANHATTAN, POWER, SQUARED, UNMAPPED, Formula
from mercer.kernels.points import Points
from mercer.kernels.sweep import sweep
from mercer.threads import lazy

_SHAPE_COST = 24


class FormulaGram(TiledGram):
    """A built-in kernel, evaluated by the compiled sweep."""

    def __init__(self, formula: Formula, points: Points, others: Points | None = None) -> None:
        self.points, self.others = points, others or points
        self.symmetric = self.others is points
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

    @property
    def twins(self) -> np.ndarray | None:
        return self.points.twins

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
        else:  # only the rounding of the centred rows themselves counts, times the kernel's steepest slope
            slope = formula.gain if formula.measure == MANHATTAN else formula.gain**0.5
            size = self.magnitude + (np.zeros_like(norms) if dtype is np.float64 else slope * np.sqrt(norms))
        return size * EPSILON[dtype]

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

    def _source(self, dtype: Any, rows: np.ndarray, columns: np.ndarray) -> Callable[..., None]:
        left, right = self.points.operand(dtype), self.others.operand(dtype)
        return functools.partial(sweep, self.formula_in(dtype), left, rows, right, columns)
