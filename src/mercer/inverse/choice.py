"""The regularisers as filters, and the rules that choose their parameter from the data."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma

from mercer.linear_model.iteration import landweber_factors

_MOST_TERMS = 3000  # beyond this, like terms are pooled
_DEVIANCE_SHARE = 0.3
_LEAST_FREEDOM = 30
_FEWEST_IN_BAND = 50
_MOST_RISE = 30  # how much more power a picture may have in a band than in any smoother one
_SMOOTHNESS_ORDERS = (0, 0.5, 1, 1.5, 2, 3)


class Terms(NamedTuple):
    """The observation in the blur's singular basis, in decreasing order of non-zero singular value."""

    squares: np.ndarray  # s², over s₁²
    roughness: np.ndarray  # ‖∇v‖² of the right singular vector
    power: np.ndarray  # (uᵀy)², summed over the values that the term stands for
    counts: np.ndarray  # how many those are
    outside_power: float  # the same two for the part of y that no signal can explain
    outside_count: float

    @property
    def size(self) -> float:
        return self.counts.sum() + self.outside_count

    @property
    def hide_noise(self) -> bool:
        """Whether nothing is blurred, so that nothing tells noise from signal."""
        return not self.outside_count and self.squares[-1] > 1 - 1e-9

    def misfits(self, held_back: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of 1 − f: the squared residual and its degrees of freedom."""
        return held_back**2 @ self.power + self.outside_power, held_back @ self.counts + self.outside_count

    def bands(self, per_decade: int) -> np.ndarray:
        """A number that terms of like roughness and s² share, with so many steps to a factor of ten in s²."""
        steps = (per_decade * np.maximum(-np.log10(self.squares), 0)).astype(int)
        return steps * 32 + (4 * np.log10(self.roughness * 1e4 + 1)).astype(int)

    def pooled(self) -> "Terms":
        """Terms with much the same singular value and roughness merged, which no rule can tell apart."""
        if len(self.squares) <= _MOST_TERMS:
            return self
        bins = self.bands(20)
        counts = np.bincount(bins, self.counts)
        used = counts > 0
        squares, roughness = (np.bincount(bins, x * self.counts)[used] / counts[used] for x in self[:2])
        order = np.argsort(-squares)
        power = np.bincount(bins, self.power)[used]
        return Terms(squares[order], roughness[order], power[order], counts[used][order], *self[4:])


def filter_factors(method: str, squares: np.ndarray, level: float | np.ndarray) -> np.ndarray:
    """f for s²/s₁². The level is α/s₁², or the least s²/s₁² that truncation keeps, or a number of steps."""
    if method == "ridge":
        return squares / (squares + level)
    if method == "tsvd":
        return (squares >= level).astype(float)
    return landweber_factors(squares, 1.0, level)


class Pilot(NamedTuple):
    """A good estimate of the signal, as a filter factor for each term, and the noise's standard deviation."""

    factors: np.ndarray
    noise: float


def choose_level(terms: Terms, method: str, rule: str, noise: float | None, most_steps: float, pilot: Pilot) -> float:
    """The level for :func:`filter_factors` that a rule picks."""
    levels = {  # from the most regularised
        "ridge": np.logspace(2, -24, 261),
        "tsvd": terms.squares[:: -(-len(terms.squares) // 1000)],
        "landweber": np.unique(np.logspace(0, np.log10(most_steps), 200).round()),
    }[method]
    levels = np.r_[levels, 0] if method == "tsvd" else levels
    if noise is None and terms.hide_noise:
        return levels[-1]
    factors = filter_factors(method, terms.squares, levels[:, None])
    if rule == "auto":
        distances = np.square(factors - pilot.factors) @ (terms.power / terms.squares)
        return levels[distances.argmin()]
    residuals, freedom = terms.misfits(1 - factors)
    if rule == "gcv":
        usable = freedom > 1e-9
        return levels[usable][(residuals[usable] / freedom[usable] ** 2).argmin()] if usable.any() else levels[-1]
    assert noise is not None
    fits = residuals <= terms.size * noise**2
    return levels[fits.argmax() if fits.any() else -1]


def noise_floor(terms: Terms) -> float:
    """The least standard deviation that the noise of a picture has, in the band where it is worst.

    Noise that is not white, such as JPEG's, passes for very strong detail where the blur is weak. But a picture's
    spectrum falls, so what a band holds beyond the share of any smoother, less blurred band is noise.
    """
    keys = terms.bands(2)
    counts = np.bincount(keys, terms.counts)
    full = counts >= _FEWEST_IN_BAND
    # Geometric means ignore the few strong terms of a regular pattern. For noise, the divisor makes them unbiased.
    halves = np.ceil(terms.counts) / 2
    each_power = terms.power / terms.counts * halves / np.exp(digamma(halves))
    logs = (np.log(values + 1e-300) * terms.counts for values in (terms.squares, terms.roughness, each_power))
    squares, roughness, power = (np.exp(np.bincount(keys, each)[full] / counts[full]) for each in logs)
    is_milder = (roughness <= roughness[:, None]) & (squares >= squares[:, None])
    most_detail = _MOST_RISE * np.where(is_milder, power / squares, np.inf).min(axis=1, initial=np.inf)
    return float(np.sqrt((power - squares * most_detail).max(initial=0)))


def fit_pilot(terms: Terms, noise: float | None, ceiling: float) -> Pilot:
    """The estimate to which the method's own is then matched. Unknown noise is taken to be at most ``ceiling``.

    Cross-validation and the discrepancy judge the blurred fit, whose best parameter can be far from the
    signal's. They agree when the penalty suits the signal, so the pilot chooses among penalties on roughness.
    """
    weights = np.logspace(8, -24, 161)[:, None]
    penalties = [(terms.roughness + 1e-4) ** order / terms.squares for order in _SMOOTHNESS_ORDERS]
    odds = np.concatenate([weights * penalty for penalty in penalties])
    factors = 1 / (1 + odds)
    held_back = odds * factors  # 1 − f, without cancelling
    # Both rules have long flat minima, in which one chance term of noise can win. A share of the Gaussian
    # deviance, which is on the same scale and has none, settles those.
    residuals, freedom = terms.misfits(held_back)
    energy, volume = held_back @ terms.power + terms.outside_power, np.log(held_back) @ terms.counts
    if noise is not None:  # Mallows' unbiased form of the discrepancy
        scores = residuals - 2 * noise**2 * freedom + _DEVIANCE_SHARE * (energy - noise**2 * volume)
        return Pilot(factors[scores.argmin()], noise)
    if not energy.all():  # the observation is zero
        return Pilot(factors[0], 0.0)
    variances = np.minimum(energy / terms.size, ceiling**2)
    deviance = energy / variances + terms.size * np.log(variances) - volume
    chances = np.exp((deviance.min() - deviance) / 2)
    chances /= chances.sum()
    # Cross-validation learns the noise from the residual, and goes wild if that has few degrees of freedom,
    # as under a short blur, or if it holds detail. Then the likelihood decides, by its median: the noise
    # may be any of several powers of ten, and a mean would heed only the greatest.
    likely_freedom, likely_noise = chances @ freedom, 0.0 if terms.hide_noise else chances @ np.sqrt(variances)
    takes_detail = variances[(terms.size * np.log(energy) - volume).argmin()] == ceiling**2
    if likely_freedom < _LEAST_FREEDOM or takes_detail:
        order = freedom.argsort()
        return Pilot(factors[order[chances[order].cumsum().searchsorted(0.5)]], likely_noise)
    scores = terms.size * np.log(residuals / freedom**2) + _DEVIANCE_SHARE * deviance
    return Pilot(factors[np.where(freedom >= likely_freedom / 2, scores, np.inf).argmin()], likely_noise)
