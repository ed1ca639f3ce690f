"""Confidence intervals from resampling whole groups, for rows that are alike within a group."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit


def bootstrap_interval(
    statistic: Callable[[np.ndarray], float],
    groups: ArrayLike,
    *,
    confidence: float = 0.95,
    n_resamples: int = 400,
    random_state: Any = 0,
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> tuple[float, float]:
    """A percentile bootstrap interval that draws whole groups, widened for how few they are.

    Parameters
    ----------
    statistic : callable
        Takes the row positions of one resample, with repeats. It may return NaN, and that resample is skipped.
    groups : array-like of shape (n_rows,)
        A label for each row. Independent rows each have their own.
    confidence : float, default=0.95
    n_resamples : int, default=400
    random_state : int, Generator or None, default=0
    bounds : tuple of two floats, optional
        The values that the statistic can take, such as (0, 1) for a rate. The interval stays within them.

    Returns
    -------
    low, high : float
        Both are NaN if the statistic is NaN for all the rows together, or for every resample.
    """
    check_resampling(confidence, n_resamples)
    codes = group_codes(groups)
    rows = np.arange(len(codes))

    def of_draws(times_drawn: np.ndarray) -> float:
        return statistic(rows.repeat(times_drawn[codes]))

    return interval_of_draws(of_draws, np.bincount(codes), confidence, n_resamples, random_state, bounds)


def check_resampling(confidence: float | None, n_resamples: int) -> None:
    if confidence is not None and not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, such as 0.95, but is {confidence}.")
    if n_resamples < 1:
        raise ValueError(f"n_resamples must be at least 1, but is {n_resamples}.")


def group_codes(groups: Any) -> np.ndarray:
    """Each row's group as a number from 0."""
    import pandas as pd

    if np.ndim(groups) != 1:
        raise ValueError(f"groups must hold one label for each row, but has shape {np.shape(groups)}.")
    codes, labels = pd.Series(groups).factorize()
    if (codes < 0).any():
        raise ValueError("groups holds missing values. Give every row a group.")
    if len(labels) < 2:
        raise ValueError(f"An interval needs at least two groups to compare, but groups holds {len(labels)}.")
    return codes


def interval_of_draws(
    statistic: Callable[[np.ndarray], float],
    sizes: np.ndarray,
    confidence: float,
    n_resamples: int,
    random_state: Any,
    bounds: tuple[float, float],
) -> tuple[float, float]:
    """The interval of a statistic that takes how often each group was drawn. ``sizes`` weighs the groups."""
    rng, n_groups = np.random.default_rng(random_state), len(sizes)
    draws = (np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups) for _ in range(n_resamples))
    values = np.fromiter(map(statistic, draws), float)
    if np.isnan(values).all():
        return np.nan, np.nan
    estimate = statistic(np.ones(n_groups, int))
    ends = np.array(percentiles(values[~np.isnan(values)], confidence))
    offsets = np.array([min(ends[0] - estimate, 0), max(ends[1] - estimate, 0)])
    low, high = np.clip(estimate + _widening(sizes, confidence) * offsets, *bounds)
    return float(low), float(high)


def percentiles(values: np.ndarray, confidence: float) -> tuple[float, float]:
    low, high = np.quantile(values, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def effective_count(sizes: np.ndarray) -> float:
    """How many equal groups would give as steady a mean: a few large ones outweigh many small ones."""
    return float(1 / np.sum((sizes / sizes.sum()) ** 2))


def _widening(sizes: np.ndarray, confidence: float) -> float:
    """Student's interval for a mean of n groups, over the bootstrap's, which divides by n and trusts its spread."""
    n, level = max(effective_count(sizes), 2), (1 + confidence) / 2
    return float(np.sqrt(n / (n - 1)) * stdtrit(n - 1, level) / ndtri(level))
