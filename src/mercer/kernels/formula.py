"""The Gram matrix of a built-in kernel, and the bounds on its values' errors that ``precision.py`` adds up.

Errors are counted in roundings: one of a number of size q has a standard deviation of at most q/√3 of them, and a
chain of m additions √(m/3) times its largest sum.
"""

import abc
import copy
import math
from typing import Any, NamedTuple

import numpy as np

from mercer._machine.costs import COSTS, TERM_COSTS
from mercer._machine.jit import one_precision
from mercer._machine.panels import CHI_SQUARED, COMMON_BITS, LESSER, SQUARED
from mercer._machine.threads import lazy, map_shares
from mercer.kernels.bits import BitPoints
from mercer.kernels.gram import DEVIATIONS, SUM_ROUNDINGS, UNIT, Gram, Mixture, median, padded, positions
from mercer.kernels.maps import IDENTITY, MATERN, POWER, RATIO, Formula
from mercer.kernels.measures import Measure
from mercer.kernels.mirroring import mirrored_mix
from mercer.kernels.points import Points
from mercer.kernels.sums import ONE_TARGET
from mercer.kernels.sweep import DEPTH, sweep
from mercer.kernels.tiles import SPAN, STORE, STORE_SYMMETRIC, WEIGH

_LEAST_NORM = 1e-20
_NO_SUMS = np.zeros((1, 1))


class _Growth(NamedTuple):
    """How a bound grows with a point's squared norm."""

    base: float
    rate: float
    power: float

    def at(self, norms: Any) -> Any:
        return self.base + self.rate * (norms if self.power == 1 else norms**self.power)


class FormulaGram(Gram):
    """A built-in kernel, evaluated by the compiled sweep. Each family of measures has its own bounds."""

    def __init__(self, measure: Measure, formula: Formula, points: Points) -> None:
        term = COMMON_BITS if isinstance(points, BitPoints) else measure.term
        self.measure, self.formula = measure, formula._replace(term=term, finish=measure.finish)
        self.points, self.others, self.n_rows = points, points, points.X.shape[0]
        self._formulas: dict[Any, Formula] = {}
        if points.sparse:
            self.cost = COSTS.map + COSTS.sparse_product * points.operand(np.float64).rows.mean_length
        else:
            self.cost = COSTS.map + COSTS.product * points.X.shape[1] * TERM_COSTS.get(term, 1)

    @abc.abstractmethod
    def _roundings(self, dtype: Any) -> _Growth:
        """The roundings in a value, by its column point, for a row scale of 1 (and with a dot product, a size of 1)."""

    @abc.abstractmethod
    def _single_errors(self, norms: Any) -> Any:
        """The column errors in float32, for points of these squared norms."""

    @abc.abstractmethod
    def _single_row_scales(self, norms: np.ndarray) -> np.ndarray:
        """The row scales in float32, for points of these squared norms."""

    def _needs_only_products(self, formula: Formula) -> bool:
        return formula.by_norms or not self.measure.power

    def _chain(self, formula: Formula) -> float:
        """The roundings in a distance or a dot product, and in multiplying it by the gain."""
        if self.formula.term == COMMON_BITS:  # counts are exact
            return 1.0
        if self.points.sparse:
            longest = self.points.operand(np.float64).longest_row
            length = longest / 2 if self._needs_only_products(formula) else 2 * longest
        else:
            length = min(self.points.X.shape[1], DEPTH) + self.points.X.shape[1] // DEPTH
        return math.sqrt(length / 3 + (3 if formula.term == CHI_SQUARED else 1))

    def _fits_float32(self) -> bool:
        if one_precision.get():
            return False
        return 1e-8 < self.magnitude < 1e8 and 1e-20 < self.points.operand(np.float32).largest_norm < 1e30

    def formula_in(self, dtype: Any) -> Formula:
        """The formula with its fastest safe way to the measure in that precision."""
        if dtype not in self._formulas:
            by_norms = False
            if self.measure.power == 2:
                # Differences cost a dense sweep less than the float64 sums that they spare, and a sparse one more.
                tolerable = 1e3 if dtype is np.float64 or self.points.sparse else 4
                norm = self.points.operand(dtype).largest_norm
                by_norms = norm < 1e300 and self.formula.gain * norm < tolerable * self.magnitude
            self._formulas[dtype] = self.formula._replace(by_norms=bool(by_norms))
        return self._formulas[dtype]

    @property
    def twins(self) -> np.ndarray | None:
        return self.points.twins

    @lazy
    def roundings(self) -> float:
        return self._roundings(np.float64).at(min(self.points.operand(np.float64).largest_norm, 1e300))

    @lazy
    def _single_growth(self) -> _Growth:
        base, rate, power = self._roundings(np.float32)
        return _Growth(base * DEVIATIONS * UNIT[np.float32], rate * DEVIATIONS * UNIT[np.float32], power)

    @lazy
    def _single_scales(self) -> np.ndarray:
        return self._single_row_scales(self.points.operand(np.float32).norms.astype(np.float64))

    @lazy
    def _single_column_errors(self) -> np.ndarray:
        return self._single_errors(self.others.operand(np.float32).norms.astype(np.float64))

    def row_scales(self, dtype: Any) -> np.ndarray:
        return self._single_scales if dtype is np.float32 else self.sizes

    def column_errors(self, dtype: Any) -> np.ndarray:
        return self._single_column_errors if dtype is np.float32 else super().column_errors(dtype)

    def fingerprints(self, dtype: Any) -> np.ndarray:
        return self.points.operand(dtype).fingerprints

    def unmapped(self, dtype: Any) -> "FormulaGram":
        """The distances or dot products themselves, computed as this kernel would in that precision."""
        plain = copy.copy(self)
        plain._formulas = {dtype: self.formula_in(dtype)._replace(shape=IDENTITY)}
        return plain

    def against(self, Z: Any) -> "FormulaGram":
        if self.measure.columns is None and Z.shape[1:] != self.points.X.shape[1:]:
            raise ValueError(f"The kernel's points have {self.points.X.shape[1]} features, and then {Z.shape[-1]}.")
        others = self.measure.points(Z, like=self.points)
        if type(others) is not type(self.points):  # our rows are bits, and these are not
            return self._unpacked.against(Z)
        crossed = object.__new__(type(self))  # which shares all that is known of the rows
        vars(crossed).update(vars(self), others=others, symmetric=False)
        vars(crossed).pop("_single_column_errors", None)
        return crossed

    @lazy
    def _unpacked(self) -> "FormulaGram":
        return type(self)(self.measure, self.formula, Points(self.points.X, False, by_sums=self.measure.term == LESSER))

    @lazy
    def row_length(self) -> int:
        return int(np.count_nonzero(self.points.origin)) if self.points.sparse else self.points.X.shape[1]

    @property
    def repeatable(self) -> bool:
        # Sparse differences are summed in the order in which a panel's points first use their features.
        return not self.points.sparse or self._needs_only_products(self.formula_in(np.float32))

    def _sweep(self, use: int, mixture: Mixture, columns: np.ndarray, matrix: np.ndarray, sums: np.ndarray) -> None:
        dtype, rows = matrix.dtype.type, positions(mixture.rows)
        source = (
            self.formula_in(dtype),
            self.points.operand(dtype),
            rows,
            self.others.operand(dtype),
            positions(columns),
            self.points.sparse or None,
        )
        each = (self.cost + COSTS.product * mixture.targets.shape[1]) * matrix.itemsize / 4
        uses = use, matrix, mixture.segments, mixture.targets, sums
        map_shares(sweep, -(-len(columns) // SPAN), len(rows) * len(columns) * each, *source, *uses)

    def fill(self, out: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        all_rows = Mixture(rows, _NO_SUMS, np.array((0, len(rows))), ONE_TARGET, 0)
        self._sweep(STORE_SYMMETRIC if rows is columns and self.symmetric else STORE, all_rows, columns, out, _NO_SUMS)

    def mix(self, mixture: Mixture, columns: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        if dtype is np.float64 and (sums := mirrored_mix(self, mixture, columns)) is not None:
            return sums
        sums = np.zeros((mixture.n_sums, padded(len(columns))))
        self._sweep(WEIGH, mixture, columns, np.ascontiguousarray(mixture.weights, dtype), sums)
        return sums[:, : len(columns)]


class ProductGram(FormulaGram):
    """A power or the tanh of γxᵀz + c."""

    @np.errstate(over="ignore", invalid="ignore")
    def _sizes_at(self, norms: Any) -> Any:
        """By Cauchy and Schwarz, the product of two of these bounds the power, or tanh's argument."""
        return (self.formula.gain * norms + abs(self.formula.constant)) ** (self.formula.degree / 2)

    _single_row_scales = _sizes_at

    @lazy
    def sizes(self) -> np.ndarray:
        return self._sizes_at(self.points.operand(np.float64).norms)

    @lazy
    def magnitude(self) -> float:
        size = float(self._sizes_at(np.float64(self.points.typical_norm())))
        return (size * size if self.formula.shape == POWER else min(size, 1) ** 2) or 1.0

    @lazy
    def suits_float32(self) -> bool:
        return self._fits_float32() and bool(
            self._sizes_at(np.float64(self.points.operand(np.float32).largest_norm)) < 1e4
        )

    def _roundings(self, dtype: Any) -> _Growth:
        return _Growth(math.hypot(SUM_ROUNDINGS, (self._chain(self.formula) + 1) * self.formula.degree), 0.0, 0.0)

    def _single_errors(self, norms: Any) -> Any:
        return self._single_growth.base * self._sizes_at(norms)

    def precise(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        formula, values = self.formula, self.block(rows, columns)[:, : len(columns)]
        sizes, lengths = np.abs(values), np.sqrt(formula.gain * self.points.operand(np.float64).norms)
        arguments = math.sqrt(self._chain(formula) ** 2 - 2 / 3) * np.outer(lengths[rows], lengths[columns])
        arguments += abs(formula.constant) / 3**0.5
        if formula.shape != POWER:
            return values, np.hypot(1.5 * sizes, (1 - sizes * sizes) * arguments)
        slopes = formula.degree * sizes ** (1 - 1 / max(formula.degree, 1))
        return values, np.hypot(math.sqrt(max(formula.degree - 1, 0) / 3) * sizes, slopes * arguments)


class DistanceGram(FormulaGram):
    """A map that falls from 1 as t, the gain times a distance, grows.

    Below, ρ and R are the lengths of the row and the column point, in units of the kernel's width. The map's slope is
    at most 1/(1 + t), so a value counts only if its points are close, and ρ ≤ R + √t. Hence R alone bounds its error.
    """

    def __init__(self, measure: Measure, formula: Formula, points: Points, offset: float | None = None) -> None:
        self._usual_distance = measure.typical(points)
        is_wide = formula.gain * self._usual_distance < 0.7 and formula.shape != MATERN  # whose K − 1 would cancel
        self.offset = float(is_wide) if offset is None else offset
        super().__init__(measure, formula._replace(offset=self.offset), points)

    @lazy
    def sizes(self) -> np.ndarray:
        return np.ones(self.n_rows)

    @lazy
    def magnitude(self) -> float:
        return min(1.0, 2 * self.formula.gain * self._usual_distance) or 1.0

    @lazy
    def suits_float32(self) -> bool:
        """Whether float32 keeps a few digits of the values of a usual point."""
        if not self._fits_float32():
            return False
        operand, limit = self.points.operand(np.float32), 0.02 * self.magnitude
        return bool(
            self._single_errors(np.float64(operand.largest_norm)) < limit
            or self._single_errors(np.float64(median(operand.norms))) < limit
        )

    def _span(self) -> _Growth:
        """For two points, the sum of these bounds t, and so K − 1: in d columns, Σ|xⱼ − zⱼ|ᵖ ≤ c (‖x‖ᵖ + ‖z‖ᵖ)."""
        p, d = self.measure.power, self.points.X.shape[1]
        c = 2 ** (p - 1) * (1 if self.measure.term == SQUARED else d**0.5)
        return _Growth(0.0, c * self.formula.gain, p / 2)

    def _roundings(self, dtype: Any) -> _Growth:
        formula = self.formula_in(dtype)
        chain, span = self._chain(formula), self._span()
        usual = math.hypot(SUM_ROUNDINGS, chain)
        if self.offset and dtype is np.float32:
            usual = math.hypot(SUM_ROUNDINGS, chain / 2) if formula.by_norms else usual  # 2ρR is half the span at most
            return _Growth(usual * self.magnitude / 2, usual * span.rate, span.power)
        if formula.by_norms:  # sums as large as ρ² + R² cancel
            return _Growth(usual, chain * span.rate, span.power)
        # Differences are good to their own size, but moving and storing the points has rounded those, by R at most.
        moved, unit = dtype is np.float32 or self.points.sparse, formula.gain ** (1 / self.measure.power)
        return _Growth(
            math.hypot(SUM_ROUNDINGS, 0.37 * chain), (3.6 if formula.term == CHI_SQUARED else 1.2) * unit * moved, 0.5
        )

    def _single_errors(self, norms: Any) -> Any:
        return self._single_growth.at(norms)

    def _single_row_scales(self, norms: np.ndarray) -> np.ndarray:
        # A far point's values are larger than the usual ones of a wide kernel, but never over 1.
        usual = self.magnitude / 2
        return np.minimum(np.maximum(self._span().at(norms), usual), 2) / usual if self.offset else self.sizes

    @lazy
    def by_differences(self) -> "DistanceGram":
        moved = self.points.sparse and self.points.origin.any()
        points = Points(self.points.X, centred=False) if moved else self.points
        gram = DistanceGram(self.measure, self.formula, points, self.offset)
        gram._formulas[np.float64] = self.formula
        return gram

    def precise(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self.by_differences.block(rows, columns)[:, : len(columns)]
        sizes, chain = np.abs(values), self.by_differences._chain(self.formula)
        # The map's slope times t is at most 1 − k, and at most √k.
        return values, np.hypot(
            (2 if self.formula.shape == MATERN else 1.2) * sizes,
            chain * (sizes if self.offset else np.minimum(1 - sizes, sizes**0.5)),
        )


class RatioGram(FormulaGram):
    """s/(a + b − s), where s ≤ √(ab). The denominator is at least that too, so no error depends on the rows' sizes."""

    magnitude = 1.0

    @lazy
    def sizes(self) -> np.ndarray:
        return np.ones(self.n_rows)

    @lazy
    def suits_float32(self) -> bool:
        if not self._fits_float32():
            return False
        empty = self.points.operand(np.float32).norms < _LEAST_NORM
        return not empty.any() or not self.points.X[np.flatnonzero(empty)].astype(bool).sum()

    def _roundings(self, dtype: Any) -> _Growth:
        return _Growth(math.hypot(SUM_ROUNDINGS, 2 * self._chain(self.formula) + 3), 0.0, 0.0)

    def _single_errors(self, norms: Any) -> Any:
        # A new row that looks empty may only be too small for float32.
        is_held = (norms < 1e30) & (self.symmetric | (norms >= _LEAST_NORM))
        return np.where(is_held, self._single_growth.base, np.inf)

    def _single_row_scales(self, norms: np.ndarray) -> np.ndarray:
        return self.sizes

    def precise(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self.block(rows, columns)[:, : len(columns)]
        return values, np.full(values.shape, 3 * self._chain(self.formula))


def formula_gram(measure: Measure, formula: Formula, points: Points) -> FormulaGram:
    kind = DistanceGram if measure.power else RatioGram if measure.finish == RATIO else ProductGram
    return kind(measure, formula, points)
