"""Undoing a known blur."""

import numbers
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_scalar

from mercer._contract.checking import checked_array
from mercer._contract.private import Interval, StrOptions, validate_params
from mercer.inverse.blurs import Blur, blur_of
from mercer.inverse.choice import choose_level, noise_floor
from mercer.inverse.quiet import noise_ceiling, without_noise


class Deblurred(NamedTuple):
    """What :func:`deblur` gives.

    Attributes
    ----------
    signal : ndarray
    method : str
    parameter : float, int or None
        The penalty, rank or number of steps, whether given or chosen.
    """

    signal: np.ndarray
    method: str
    parameter: float | None


_validated = validate_params(
    {
        "mode": [StrOptions({"full", "same", "valid", "circular"})],
        "method": [StrOptions({"ridge", "tsvd", "landweber", "least_squares"})],
        "parameter": [Interval(numbers.Real, 0, None, closed="left"), None],
        "noise": [Interval(numbers.Real, 0, None, closed="left"), None],
        "rule": [StrOptions({"auto", "gcv", "discrepancy"})],
    },
    prefer_skip_nested_validation=True,
)


@_validated
def deblur(
    observed: Any,
    psf: Any,
    mode: str = "full",
    *,
    method: str = "ridge",
    parameter: float | None = None,
    noise: float | None = None,
    rule: str = "auto",
) -> Deblurred:
    """Estimate w from y = psf ∗ w + e, where e is white noise.

    Parameters
    ----------
    observed : array-like
        A signal, image or volume. One axis more than ``psf`` has is a last axis of channels.
    psf : array-like
        The point-spread function, such as ``np.ones(30) / 30``. It is not normalised.
    mode : {"full", "same", "valid", "circular"}
        How y was cut from the convolution, as in ``scipy.signal.convolve``. "full" and "same" take w to be
        zero beyond its ends; "valid" assumes nothing there, as suits a photograph; "circular" wraps round.
    method : {"ridge", "tsvd", "landweber", "least_squares"}
    parameter : float or int, optional
        The penalty α, the rank, or the number of steps of size 1/s₁². By default it is chosen by ``rule``.
    noise : float, optional
        The standard deviation of e, if it is known.
    rule : {"auto", "gcv", "discrepancy"}
        "gcv" is generalised cross-validation. "discrepancy" regularises as much as leaves a residual no
        larger than the noise. "auto" uses cross-validation, or the discrepancy if ``noise`` is given, to fit
        a smooth pilot estimate, and takes the parameter that comes nearest to that.

    Returns
    -------
    Deblurred
    """
    return _deblurred(*_checked(observed, psf), mode, method, parameter, noise, rule)[0]


@_validated
def deblur_photograph(
    observed: Any,
    psf: Any,
    *,
    method: str = "ridge",
    parameter: float | None = None,
    noise: float | None = None,
    rule: str = "auto",
) -> Deblurred:
    """Deblur a picture of a scene that goes on past its edges, and keep its size.

    Deblurring amplifies noise, which mottles the smooth parts of a picture. When the parameter is chosen from the
    data, that noise is then cleared away. With a given ``parameter``, the result is the method's own.

    Parameters
    ----------
    observed, psf, method, parameter, noise, rule
        As for :func:`deblur`.

    Returns
    -------
    Deblurred
        Its signal has the shape of ``observed``.
    """
    observed, psf = _checked(observed, psf)
    sides = observed.shape[: psf.ndim]
    middle = tuple(slice((k - 1) // 2, (k - 1) // 2 + side) for k, side in zip(psf.shape, sides, strict=True))
    # Regularising pulls what lies past the edges toward zero, and the mean grey is a better guess.
    gain = psf.sum()
    has_gain = abs(gain) > 1e-9 * abs(psf).sum()
    grey = observed.mean(axis=tuple(range(psf.ndim))) / gain if has_gain else 0.0
    result, deviation = _deblurred(observed - grey * gain, psf, "valid", method, parameter, noise, rule)
    picture = result.signal[middle]
    if deviation:
        # White noise that takes the same route shows what has become of the picture's own.
        white = np.random.default_rng(0).standard_normal(sides)
        amplified = _deblurred(white, psf, "valid", method, result.parameter, None, rule)[0].signal[middle]
        picture = deviation * without_noise(picture.reshape(*sides, -1) / deviation, amplified).reshape(picture.shape)
    return result._replace(signal=picture + grey)


def _deblurred(
    observed: np.ndarray,
    psf: np.ndarray,
    mode: str,
    method: str,
    parameter: float | None,
    noise: float | None,
    rule: str,
) -> tuple[Deblurred, float | None]:
    """The result, and the noise's standard deviation if the parameter had to be chosen."""
    if rule == "discrepancy" and noise is None:
        raise ValueError("The discrepancy principle needs noise, the standard deviation of the noise.")
    if method == "least_squares" and parameter is not None:
        raise ValueError("method='least_squares' takes no parameter.")
    if method in ("tsvd", "landweber") and parameter is not None:
        check_scalar(parameter, f"The parameter of method={method!r}", numbers.Integral, min_val=1)

    has_channels = observed.ndim > psf.ndim
    unit = np.abs(observed).max() or 1.0  # so that no square overflows or vanishes
    observed, noise = (observed if has_channels else observed[..., None]) / unit, noise and noise / unit
    blur, deviation = blur_of(observed, psf, mode), None
    if method == "least_squares":
        signal = blur.solve("ridge", 0)
    else:
        if parameter is None:
            all_terms = blur.terms()
            terms = all_terms.pooled()
            pilot = blur.pilot(terms, noise, noise_ceiling(observed, psf) if psf.ndim == 1 else np.inf)
            floor = noise_floor(all_terms) if noise is None and psf.ndim > 1 and not terms.hide_noise else 0
            if floor > pilot.noise:
                pilot = blur.pilot(terms, floor, np.inf)
            level = choose_level(terms, method, rule, noise, blur.most_steps, pilot)
            parameter, deviation = _parameter(blur, method, level), unit * pilot.noise
        signal = blur.solve(method, _level(blur, method, parameter))
    return Deblurred(unit * (signal if has_channels else signal[..., 0]), method, parameter), deviation


def _checked(observed: Any, psf: Any) -> tuple[np.ndarray, np.ndarray]:
    observed, psf = (
        checked_array(array, dtype=np.float64, ensure_2d=False, allow_nd=True, input_name=name)
        for array, name in ((observed, "observed"), (psf, "psf"))
    )
    if observed.ndim - psf.ndim not in (0, 1) or not observed.size or not psf.any():
        raise ValueError(
            f"The psf must be non-zero and have an axis for each of the observation's, bar its channels; "
            f"their shapes are {psf.shape} and {observed.shape}."
        )
    return observed, psf


def _parameter(blur: Blur, method: str, level: float) -> float:
    if method == "tsvd":
        return max(1, round((blur.counts * ((blur.squares >= level) & (blur.squares > 0))).sum()))
    return float(level * blur.top) if method == "ridge" else int(level)


def _level(blur: Blur, method: str, parameter: float) -> float:
    if method != "tsvd":
        return parameter / blur.top if method == "ridge" else parameter
    order = np.argsort(-blur.squares, axis=None)
    ranks = np.cumsum((blur.counts * (blur.squares > 0)).ravel()[order])
    if parameter > ranks[-1] - 0.5:
        return 0.0
    # Singular values that tie with the last one kept are kept too, since no basis of theirs is preferred.
    return blur.squares.ravel()[order[np.searchsorted(ranks, parameter - 1e-6)]] * (1 - 1e-12)
