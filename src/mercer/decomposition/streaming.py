"""What PCA keeps of the rows that it has seen, and how two such summaries become one."""

from typing import Any, NamedTuple

import numpy as np

from mercer._contract.arrays import dense
from mercer.linalg import Centred, Spectrum, factorise, leading_eigenpairs
from mercer.linalg.centring import Derived, Differences, exact_sum
from mercer.linalg.graded import EVEN
from mercer.linalg.interruption import matmul
from mercer.linalg.lapack import blas_threads_for
from mercer.linalg.rounding import CANCELLED, GRAM_RESOLUTION, a_few, typical_sizes

# A factor's rows have been through a factorisation for every batch, which adds rounding and magnifies the data's own.
_FACTOR_ERROR, _MAGNIFIED = 1e-13, 8


class Summary(NamedTuple):
    """The mean of ``n_rows`` rows, as ``mean + remainder``, and their scatter, as ``factor.T @ factor``.

    One huge row takes the mean so far from the others that it forgets where they lie. So the mean is also held as
    ``anchor + steps @ factor``, for an ordinary row, which puts all that is huge in one row of the factor.
    """

    n_rows: int
    mean: np.ndarray
    remainder: np.ndarray | None  # None if it is only the rounding that any mean has
    factor: Any  # None if no more rows can be added
    anchor: np.ndarray | None = None  # None if the mean itself serves
    steps: np.ndarray | None = None


def summarised(spectrum: Spectrum, anchored: bool, with_factor: bool = True) -> Summary:
    """The summary of the data that have this spectrum."""
    data = spectrum.data
    factor = spectrum.factor() if with_factor else None
    summary = Summary(data.shape[0], data.mean, data.remainder if data.needs_remainder else None, factor)
    if not (anchored and data.is_centred):
        return summary
    return summary._replace(anchor=data.row(data.anchor), steps=_as_steps(spectrum, -spectrum.left_row(data.anchor)))


def _as_steps(spectrum: Spectrum, coordinates: np.ndarray) -> np.ndarray:
    """From multiples of the rows of diag(s)·Vᵀ to multiples of those of the factor."""
    return spectrum.eliminated.rotation @ coordinates if spectrum.eliminated else coordinates


def anchor_scores(spectrum: Spectrum, steps: np.ndarray) -> np.ndarray:
    """Vᵀ(anchor − mean), over the non-zero values."""
    return -(steps @ spectrum.eliminated.rotation if spectrum.eliminated else steps) * spectrum.values[: spectrum.rank]


def _factorised(data: Centred, gram: np.ndarray | None = None) -> Spectrum:
    data.feeds_others = True
    return factorise(data, None, gram)


def _if_even(rows: np.ndarray, gram: np.ndarray | None) -> Spectrum | None:
    """The spectrum of the scatter of these rows plus ``gram``, if that matrix resolves every direction.

    Later rows only add to it, so whatever was lost in making it stays negligible, and no anchor is needed.
    """
    with np.errstate(over="ignore", invalid="ignore"), blas_threads_for(size := rows.shape[1]):
        scatter = matmul(rows.T, rows) + (0 if gram is None else gram)
        if not scatter.diagonal().min() > max(GRAM_RESOLUTION * scatter.trace() / size, 1e-280):
            return None
    squares, vectors = leading_eigenpairs(scatter, size)
    if squares[-1] <= GRAM_RESOLUTION * squares[0]:
        return None
    values = np.sqrt(squares)
    factor = Centred((vectors * values).T, None, None, np.zeros(size), True)
    return Spectrum(factor, values, vectors, float(scatter.trace()), size, np.empty((size, 0)))


def _has_wild_direction(values: np.ndarray) -> bool:
    return len(values) > 1 and bool(values[0] > EVEN * values[1])


def _is_wilder(row: np.ndarray, other: np.ndarray, mean: np.ndarray, values: np.ndarray) -> bool:
    """A wild row makes the first direction by itself. While the rows are too few to show that, it is the larger."""
    if _has_wild_direction(values):
        own, others = (np.linalg.norm(point - mean) for point in (row, other))
        if max(own, others) > 0.8 * values[0]:  # of two rows alone, each lies at 0.71
            return bool(own > others)
    return _excess(row, other) > _excess(other, row)


def _excess(row: np.ndarray, other: np.ndarray) -> float:
    """The most times that a row exceeds another, as a whole or in one column."""
    row, other = (np.abs(np.append(values, np.abs(values).max())) for values in (row, other))
    with np.errstate(over="ignore"):
        return float((row[other > 0] / other[other > 0]).max(initial=0))


def extended(old: Summary, batch: Centred) -> tuple[Spectrum, Summary]:
    """The spectrum and the summary of the old rows and a batch together.

    Their scatter is S₁ + S₂ + (n₁n₂/n)·ddᵀ, for the two scatters, the two counts of sum n, and the step d between the
    means. So the two factors, with the row √(n₁n₂/n)·d below them, are factorised again.
    """
    size, n_rows = batch.shape[0], old.n_rows + batch.shape[0]
    share, gram = size / n_rows, batch.gram()[0] if batch.tall else None
    remainder, weight = 0 if old.remainder is None else old.remainder, np.sqrt(old.n_rows * share)
    step = (batch.mean - old.mean) + (batch.remainder - remainder)
    mean, rest = exact_sum(old.mean, remainder + share * step) if old.n_rows else (batch.mean, batch.remainder)
    if batch.is_centred and len(old.factor) + size >= len(step):
        parts = [old.factor, weight * step[None]] + ([] if batch.tall else [batch.toarray()])
        if even := _if_even(np.concatenate(parts), gram):
            return even, Summary(n_rows, mean, rest, even.data.X)
    if batch.tall:
        new = summarised(_factorised(batch, gram), anchored=True)
        rows, anchor, steps, mix_batch = new.factor, new.anchor, new.steps, lambda L: L
    else:
        rows, anchor, mix_batch, *_ = batch.differences()
        steps = np.full(size, 1 / size)
    # A wild row leaves a trace in many rows of the factor, whose errors would then seem able to hide a small column.
    ordinary = typical_sizes(np.abs(dense(batch.X[a_few(np.arange(size))]), dtype=float))
    ceiling = CANCELLED * np.sqrt(n_rows) * ordinary
    if not batch.is_centred:
        stack = Differences(np.r_[old.factor, rows, [old.mean]], old.mean, lambda L: L, _FACTOR_ERROR, 1, ceiling)
        spectrum = _factorised(Derived(stack, _MAGNIFIED * batch.precision))
        return spectrum, old._replace(n_rows=n_rows, factor=spectrum.factor())

    assert anchor is not None and steps is not None
    old_anchor = anchor if not old.n_rows else old.mean if old.anchor is None else old.anchor
    old_steps, jump = old.steps, anchor - old_anchor
    if old_steps is None:  # the rounded mean serves as the anchor, and the factor's rows are orthogonal
        old_steps = (old.factor * remainder).sum(axis=1) / np.square(old.factor).sum(axis=1).clip(1e-300)
        jump -= remainder - old_steps @ old.factor
    between, split = np.concatenate((-old_steps, steps, [1])), len(old.factor)

    def mix(L: np.ndarray) -> np.ndarray:
        return np.concatenate((L[:split], mix_batch(L[split:-1]), [weight * (between @ L)]))

    stack = Differences(np.concatenate((old.factor, rows, [jump])), anchor, mix, _FACTOR_ERROR, 1 + weight, ceiling)
    spectrum = _factorised(Derived(stack, _MAGNIFIED * batch.precision))
    # The new mean lies on the step from the mean of the anchor's own rows to that of the others.
    # A rounded mean outside the span of the factor is no exact anchor, but it is better than a wild row.
    serves = old.anchor is not None or split == len(step) or (split and _has_wild_direction(spectrum.values))
    if serves and not _is_wilder(old_anchor, anchor, mean, spectrum.values):
        anchor, to_mean = old_anchor, np.r_[old_steps, np.zeros(len(rows)), share / weight]
    else:
        own = steps if batch.tall else steps - (np.arange(size) == batch.anchor)
        to_mean = np.r_[np.zeros(split), own, (share - 1) / (weight or 1)]
    steps = _as_steps(spectrum, spectrum.coordinates(to_mean[:, None])[:, 0])
    return spectrum, Summary(n_rows, mean, rest, spectrum.factor(), anchor, steps)
