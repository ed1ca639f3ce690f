"""Single points of the ROC curve: the equal error rate, and the best point within a false accept rate."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from mercer.metrics.resampling import check_resampling, effective_count, group_codes, interval_of_draws, percentiles
from mercer.metrics.trials import Trials, checked_trials, sorted_trials


class EqualErrorRate(NamedTuple):
    """Where false accepts and false rejects are equally frequent.

    Attributes
    ----------
    rate : float
        The common error rate.
    threshold : float
        Where it is reached.
    interval : tuple of two floats, or None
        A bootstrap confidence interval for ``rate``, if one was asked for.
    """

    rate: float
    threshold: float
    interval: tuple[float, float] | None = None


class OperatingPoint(NamedTuple):
    """The true and false accept rates that accepting ``scores >= threshold`` gives."""

    rate: float
    far: float
    threshold: float


def equal_error_rate(
    y_true: ArrayLike,
    scores: ArrayLike,
    *,
    pos_label: Any = None,
    classes: Any = None,
    confidence: float | None = None,
    groups: ArrayLike | None = None,
    n_resamples: int | None = None,
    random_state: Any = 0,
) -> EqualErrorRate:
    """The rate at which the ROC curve, drawn with straight segments, crosses TAR = 1 − FAR.

    If some thresholds make the two error rates exactly equal, the middle one is given. Otherwise the rates
    jump past each other at one score. That score is the threshold, and the rate is what accepting the right
    share of the trials with that score would give.

    Parameters
    ----------
    y_true, scores, pos_label, classes
        As in `roc`.
    confidence : float, optional
        The level, such as 0.95, of a percentile bootstrap interval. Without ``groups``, genuine and
        impostor trials are resampled separately, and taken to be independent.
    groups : array-like, the shape of ``y_true``, optional
        The person or other source of each trial, or of each row of a table. The interval resamples whole groups, as
        `bootstrap_interval` does, and ``confidence`` is 0.95 unless it is given.
    n_resamples : int, optional
        The number of bootstrap samples: 2,000, or 400 with ``groups``.
    random_state : int, Generator or None, default=0
        Seeds the bootstrap.

    Returns
    -------
    EqualErrorRate
    """
    if n_resamples is None:
        n_resamples = 2000 if groups is None else 400
    check_resampling(confidence, n_resamples)
    trials = genuine, impostor = sorted_trials(y_true, scores, pos_label, classes)

    def rates(score: Any, side: Any = "left") -> tuple[float, float]:
        """FAR and FRR with ``score`` accepted, or with it rejected if ``side`` is right."""
        false_accepts = len(impostor) - impostor.searchsorted(score, side)
        return false_accepts / len(impostor), genuine.searchsorted(score, side) / len(genuine)

    def too_strict(score: Any) -> bool:
        far, frr = rates(score)
        return far < frr

    counts = [bisect_left(part, True, key=too_strict) for part in trials]
    score = max(part[count - 1] for part, count in zip(trials, counts, strict=True) if count)
    far, frr = rates(score)
    rate = float(_crossing(far, frr, *rates(score, "right")))
    threshold = _midway_below(trials, score) if far == frr else float(score)
    interval = None
    if groups is not None:
        is_genuine, values = checked_trials(y_true, scores, pos_label, classes)
        if len(codes := group_codes(groups)) != np.size(y_true):
            raise ValueError(f"groups has {len(codes)} labels and y_true has {np.size(y_true)}.")
        codes = codes.repeat(len(values) // len(codes))  # a row of a table is several trials
        rate_of_draws, sizes = _grouped_rate(is_genuine, values, codes)
        interval = interval_of_draws(rate_of_draws, sizes, confidence or 0.95, n_resamples, random_state, (0, 1))
    elif confidence is not None:
        interval = percentiles(_bootstrap_rates(trials, n_resamples, np.random.default_rng(random_state)), confidence)
    return EqualErrorRate(rate, threshold, interval)


def true_accept_rate(
    y_true: ArrayLike, scores: ArrayLike, far: float, *, pos_label: Any = None, classes: Any = None
) -> OperatingPoint:
    """The highest true accept rate of a threshold whose false accept rate is at most ``far``.

    Nothing is interpolated, so the threshold gives exactly the rates returned with it.

    Parameters
    ----------
    y_true, scores, pos_label, classes
        As in `roc`.
    far : float
        The false accept rate allowed, from 0 to 1.

    Returns
    -------
    OperatingPoint
        Its threshold is the lowest genuine score accepted, or infinity if none can be.
    """
    if not 0 <= far <= 1:
        raise ValueError(f"far must be a rate from 0 to 1, but is {far}.")
    genuine, impostor = sorted_trials(y_true, scores, pos_label, classes)

    def false_accept_rate(score: Any) -> float:
        return (len(impostor) - bisect_left(impostor, score)) / len(impostor)

    rejected = bisect_right(genuine, False, key=lambda score: false_accept_rate(score) <= far)
    threshold = float(genuine[rejected]) if rejected < len(genuine) else np.inf
    return OperatingPoint((len(genuine) - rejected) / len(genuine), false_accept_rate(threshold), threshold)


def _crossing(far: Any, frr: Any, strict_far: Any, strict_frr: Any) -> Any:
    """Where FAR = FRR on the segment from a point with FAR ≥ FRR to one with FAR < FRR."""
    share = (far - frr) / ((far - frr) + (strict_frr - strict_far))
    return far + share * (strict_far - far)


def _midway_below(trials: Trials, score: Any) -> float:
    below = max(part[part.searchsorted(score) - 1] for part in trials if part[0] < score)
    middle = below / 2 + score / 2
    return float(middle if middle > below else score)


def _bootstrap_rates(trials: Trials, n_resamples: int, rng: np.random.Generator) -> np.ndarray:
    """The equal error rates of resampled trials, at a cost that is logarithmic in their number.

    Of the draws that fall between two thresholds, those above a third are binomial. So each resample is
    drawn only at the thresholds that a bisection for its crossing visits.
    """
    counts = np.stack(trials.accepted_counts()[1:])  # impostor and genuine, at each threshold
    totals = counts[:, -1:]
    strict, lax = np.zeros(n_resamples, int), np.full(n_resamples, counts.shape[1] - 1)
    drawn_strict, drawn_lax = counts[:, strict], counts[:, lax]

    def rates(drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return drawn[0] / totals[0], (totals[1] - drawn[1]) / totals[1]

    while (lax - strict > 1).any():
        middle = (strict + lax) // 2
        share = (counts[:, middle] - counts[:, strict]) / np.maximum(counts[:, lax] - counts[:, strict], 1)
        drawn = drawn_strict + rng.binomial(drawn_lax - drawn_strict, share)
        too_strict = np.less(*rates(drawn))
        strict, lax = np.where(too_strict, middle, strict), np.where(too_strict, lax, middle)
        drawn_strict = np.where(too_strict, drawn, drawn_strict)
        drawn_lax = np.where(too_strict, drawn_lax, drawn)
    return _crossing(*rates(drawn_lax), *rates(drawn_strict))


def _grouped_rate(
    is_genuine: np.ndarray, scores: np.ndarray, codes: np.ndarray
) -> tuple[Callable[[np.ndarray], float], np.ndarray]:
    """The equal error rate as a function of how often each group is drawn, and the sizes that limit its precision.

    The falling scores are cut into blocks. A resample adds up each group's totals for the blocks, and goes
    through the single scores only in the block where the rates cross.
    """
    distinct, ranks = np.unique(-scores, return_inverse=True)
    n_groups = codes.max() + 1
    step = int(np.sqrt(len(distinct) * n_groups))

    def tally(places: np.ndarray) -> Any:
        """Each group's impostors and genuine trials at each place, in alternate rows."""
        shape = 2 * (places.max() + 1), n_groups
        return csr_array((np.ones(len(codes)), (2 * places + is_genuine, codes)), shape)

    by_score, by_block = tally(ranks), tally(ranks // step)
    blocks = [by_score[start : start + 2 * step] for start in range(0, by_score.shape[0], 2 * step)]

    def accepted(before: Any, counts: np.ndarray) -> np.ndarray:
        return np.vstack([before, counts.reshape(-1, 2)]).T.cumsum(axis=1)

    def rate(times_drawn: np.ndarray) -> float:
        edges = accepted([0, 0], by_block @ times_drawn)
        if not (totals := edges[:, -1:]).all():
            return np.nan
        block = (edges / totals).sum(axis=0).searchsorted(1) - 1
        far, tar = accepted(edges[:, block], blocks[block] @ times_drawn) / totals
        return float(np.interp(1, far + tar, far))

    sizes = (np.bincount(codes[kind], minlength=n_groups) for kind in (is_genuine, ~is_genuine))
    return rate, min(sizes, key=effective_count)
