"""The Gram matrix of a built-in kernel, and the bounds on its values' errors that ``precision.py`` adds up.

Errors are counted in roundings: one of a number of size q has a standard deviation of at most q/√3 of them, and a
chain of m additions √(m/3) times its largest sum. Below, t is the gain times the distance, and ρ and R are the
lengths of the row and the column point, in units of the kernel's width. Both maps of a distance have a slope of at
most 1/(1 + t), so a value counts only if its points are close, and ρ ≤ R + √t. Hence R alone bounds its error.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mercer._machine.threads import lazy
from mercer.kernels.gram import DEVIATIONS, SUM_ROUNDINGS, UNIT, TiledGram, median
from mercer.kernels.maps import DOT, MANHATTAN, POWER, SQUARED, UNMAPPED, Formula
from mercer.kernels.points import Points, squared_norms
from mercer.kernels.sweep import DEPTH, sweep

_SHAPE_COST = 24


class _Growth(NamedTuple):
    """How a bound grows with a point's squared norm."""

    base: float
    rate: float
    power: float

    def at(self, norms: Any) -> Any:
        return self.base + self.rate * (norms if self.power == 1 else norms**self.power)


class FormulaGram(TiledGram):
    """A built-in kernel, evaluated by the compiled sweep."""

    def __init__(self, formula: Formula, points: Points, others: Points | None = None) -> None:
        self.points, self.others, self.n_rows = points, others or points, points.X.shape[0]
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

    @property
    def _typical_distance(self) -> float:
        return self.points.typical_distance(squared=self.formula.measure == SQUARED)

    @lazy
    def magnitude(self) -> float:
        if self.formula.measure != DOT:
            return min(1.0, 2 * self.formula.gain * self._typical_distance) or 1.0
        size = float(self._dot_sizes(np.float64(median(squared_norms(self.points.sample)))))
        return (size * size if self.formula.shape == POWER else min(size, 1) ** 2) or 1.0

    @lazy
    def suits_float32(self) -> bool:
        """Whether the values lie well inside float32's range, and it keeps a few digits of those of a usual point."""
        operand = self.points.operand(np.float32)
        if not (1e-8 < self.magnitude < 1e8 and 1e-20 < operand.largest_norm < 1e30):
            return False
        largest = np.float64(operand.largest_norm)
        if self.formula.measure == DOT:
            return bool(self._dot_sizes(largest) < 1e4)
        limit = 0.02 * self.magnitude
        return self._single_errors(largest) < limit or self._single_errors(np.float64(median(operand.norms))) < limit

    def formula_in(self, dtype: Any) -> Formula:
        """The formula with its fastest safe way to a distance in that precision."""
        if dtype not in self._formulas:
            by_norms = False
            if self.formula.measure == SQUARED:
                # Differences cost a dense sweep little, and a sparse one much.
                tolerable = 1e3 if dtype is np.float64 or self.points.layout.sparse else 8
                norm = self.points.operand(dtype).largest_norm
                by_norms = norm < 1e300 and self.formula.gain * norm < tolerable * self.magnitude
            self._formulas[dtype] = self.formula._replace(by_norms=bool(by_norms))
        return self._formulas[dtype]

    def _chain(self, formula: Formula) -> float:
        """The roundings in a distance or a dot product, and in multiplying it by the gain."""
        if self.points.layout.sparse:
            longest = self.points.operand(np.float64).longest_row
            length = longest / 2 if formula.by_norms or formula.measure == DOT else 2 * longest
        else:
            length = min(self.points.X.shape[1], DEPTH) + self.points.X.shape[1] // DEPTH
        return math.sqrt(length / 3 + 1)

    @np.errstate(over="ignore", invalid="ignore")
    def _dot_sizes(self, norms: Any) -> Any:
        """By Cauchy and Schwarz, the product of two of these bounds a power of γxᵀz + c, or tanh's argument."""
        formula = self.formula
        return (formula.gain * norms + abs(formula.constant)) ** (formula.degree / 2)

    def _span(self) -> _Growth:
        """For two points, the sum of these bounds t, and so K − 1."""
        if self.formula.measure == MANHATTAN:
            return _Growth(0.0, self.formula.gain * self.points.X.shape[1] ** 0.5, 0.5)
        return _Growth(0.0, 2 * self.formula.gain, 1.0)

    def _roundings(self, dtype: Any) -> _Growth:
        """The roundings in a value, by its column point, for a row scale of 1 (and with a dot product, a size of 1)."""
        formula = self.formula_in(dtype)
        chain, span = self._chain(formula), self._span()
        if formula.measure == DOT:
            return _Growth(math.hypot(SUM_ROUNDINGS, (chain + 1) * formula.degree), 0.0, 0.0)
        usual = math.hypot(SUM_ROUNDINGS, chain)
        if self.offset and dtype is np.float32:
            usual = math.hypot(SUM_ROUNDINGS, chain / 2) if formula.by_norms else usual  # 2ρR is half the span at most
            return _Growth(usual * self.magnitude / 2, usual * span.rate, span.power)
        if formula.by_norms:  # sums as large as ρ² + R² cancel
            return _Growth(usual, chain * span.rate, span.power)
        # Differences are good to their own size, but moving and storing the points has rounded those, by R at most.
        moved = dtype is np.float32 or self.points.layout.sparse
        unit = formula.gain if formula.measure == MANHATTAN else formula.gain**0.5
        return _Growth(math.hypot(SUM_ROUNDINGS, 0.37 * chain), 1.2 * unit * moved, 0.5)

    @lazy
    def _single_growth(self) -> _Growth:
        base, rate, power = self._roundings(np.float32)
        return _Growth(base * DEVIATIONS * UNIT[np.float32], rate * DEVIATIONS * UNIT[np.float32], power)

    def _single_errors(self, norms: Any) -> Any:
        growth = self._single_growth
        return growth.base * self._dot_sizes(norms) if self.formula.measure == DOT else growth.at(norms)

    @lazy
    def sizes(self) -> np.ndarray:
        if self.formula.measure == DOT:
            return self._dot_sizes(self.points.operand(np.float64).norms)
        return np.ones(self.n_rows)

    @lazy
    def roundings(self) -> float:
        return self._roundings(np.float64).at(min(self.points.operand(np.float64).largest_norm, 1e300))

    @lazy
    def _single_scales(self) -> np.ndarray:
        norms = self.points.operand(np.float32).norms.astype(np.float64)
        if self.formula.measure == DOT:
            return self._dot_sizes(norms)
        # A far point's values are larger than the usual ones of a wide kernel, but never over 1.
        usual = self.magnitude / 2
        return np.minimum(np.maximum(self._span().at(norms), usual), 2) / usual if self.offset else self.sizes

    @lazy
    def _single_column_errors(self) -> np.ndarray:
        return self._single_errors(self.others.operand(np.float32).norms.astype(np.float64))

    def row_scales(self, dtype: Any) -> np.ndarray:
        return self._single_scales if dtype is np.float32 else self.sizes

    def column_errors(self, dtype: Any) -> np.ndarray:
        return self._single_column_errors if dtype is np.float32 else super().column_errors(dtype)

    def fingerprints(self, dtype: Any) -> np.ndarray:
        return self.points.operand(dtype).fingerprints

    @property
    def by_differences(self) -> "FormulaGram":
        return self if self.formula.measure == DOT else self._unmoved

    @lazy
    def _unmoved(self) -> "FormulaGram":
        moved = self.points.layout.sparse and self.points.origin.any()
        points = Points(self.points.X, centred=False) if moved else self.points
        gram = FormulaGram(self.formula, points, points)
        gram._formulas[np.float64] = self.formula
        return gram

    def precise(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gram, formula = self.by_differences, self.formula
        values, chain = gram.block(rows, columns)[:, : len(columns)], gram._chain(formula)
        sizes = np.abs(values)
        if formula.measure != DOT:  # the map's slope times t is at most 1 − k, and at most √k
            return values, np.hypot(1.2 * sizes, chain * (sizes if self.offset else np.minimum(1 - sizes, sizes**0.5)))
        lengths = np.sqrt(formula.gain * self.points.operand(np.float64).norms)
        arguments = (
            math.sqrt(chain**2 - 2 / 3) * np.outer(lengths[rows], lengths[columns]) + abs(formula.constant) / 3**0.5
        )
        if formula.shape != POWER:
            return values, np.hypot(1.5 * sizes, (1 - sizes * sizes) * arguments)
        slopes = formula.degree * sizes ** (1 - 1 / max(formula.degree, 1))
        return values, np.hypot(math.sqrt(max(formula.degree - 1, 0) / 3) * sizes, slopes * arguments)

    def unmapped(self, dtype: Any) -> "FormulaGram":
        """The distances or dot products themselves, computed as this kernel would in that precision."""
        plain = FormulaGram(UNMAPPED._replace(measure=self.formula.measure), self.points, self.others)
        plain._formulas[dtype] = plain.formula._replace(by_norms=self.formula_in(dtype).by_norms)
        return plain

    def against(self, Z: Any) -> "FormulaGram":
        if Z.shape[1:] != self.points.X.shape[1:]:
            raise ValueError(f"The kernel's points have {self.points.X.shape[1]} features, and then {Z.shape[-1]}.")
        crossed = object.__new__(type(self))  # which shares all that is known of the rows
        vars(crossed).update(
            vars(self), others=Points(Z, self.points.layout.centred, like=self.points), symmetric=False
        )
        vars(crossed).pop("_single_column_errors", None)
        return crossed

    @lazy
    def row_length(self) -> int:
        return int(np.count_nonzero(self.points.origin)) if self.points.layout.sparse else self.points.X.shape[1]

    @property
    def repeatable(self) -> bool:
        # Sparse differences are summed in the order in which a panel's points first use their features.
        formula = self.formula_in(np.float32)
        return not self.points.layout.sparse or formula.by_norms or formula.measure == DOT

    def _source(self, dtype: Any, rows: np.ndarray, columns: np.ndarray) -> Callable[..., None]:
        left, right = self.points.operand(dtype), self.others.operand(dtype)
        return functools.partial(sweep, self.formula_in(dtype), left, rows, right, columns)
