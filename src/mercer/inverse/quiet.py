"""What the quiet parts of a signal or picture show, which a spectrum cannot.

Noise is everywhere, while edges and detail are in a few places. A spectrum adds up all the places, so it can
mistake the one for the other.
"""

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.signal
from scipy.special import ndtri

_PROBE_LENGTHS = (3, 5, 9, 17, 33, 65, 129)
_FEWEST_WINDOWS = 5
_REWEIGHTINGS = 12
_FLAT = 0.1  # in a mostly flat signal, the median step is under this share of the steps' root mean square
_BLOCK = 8
_NOISE_REACH = 2.0  # in standard deviations: a smaller term of a block is taken for noise


def noise_ceiling(observed: np.ndarray, psf: np.ndarray) -> float:
    """The greatest standard deviation that the noise of a blurred signal, of shape (n, channels), can have.

    A filter of length 1 in norm keeps the size of white noise, and whatever signal it passes only adds to the median
    response. Of each length, the filter is the one that passes least of the blur, and nothing of a straight line.
    """
    ceiling, lags = np.inf, np.r_[scipy.signal.correlate(psf, psf)[len(psf) - 1 :], np.zeros(max(_PROBE_LENGTHS))]
    for length in _PROBE_LENGTHS:
        if length * _FEWEST_WINDOWS > len(observed):
            break
        basis = scipy.linalg.null_space(np.vander(np.arange(length), 2).T)
        probe = basis @ np.linalg.eigh(basis.T @ scipy.linalg.toeplitz(lags[:length]) @ basis)[1][:, :1]
        sizes = abs(scipy.signal.convolve(observed, probe, "valid"))
        # Rounding, clipping or padding can make a stretch exactly straight, which says nothing of the noise elsewhere.
        if len(sizes := sizes[sizes > 1e-12 * abs(observed).max()]):
            allowance = np.exp(np.sqrt(length / len(sizes)))  # for the luck of a median of few windows
            ceiling = min(ceiling, allowance * np.median(sizes) / ndtri(0.75))
    return ceiling


def flattening(signal: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """How much of each column of ``vectors`` to add to a signal to make most of it straight; or zeros, if none can.

    This is reweighted least squares on the steps between neighbours, in which the few large ones count for little.
    """
    steps, changes = np.diff(signal), np.c_[np.diff(vectors, axis=0), np.ones(len(signal) - 1)]  # and any one slope
    amounts, squares = np.zeros(changes.shape[1]), (steps - np.median(steps)) ** 2
    for _ in range(_REWEIGHTINGS):
        if not (typical := np.median(squares)):
            break
        weights = np.sqrt(typical / (squares + typical))
        amounts = -np.linalg.lstsq(weights[:, None] * changes, weights * steps)[0]
        squares = (steps + changes @ amounts) ** 2
    return amounts[:-1] * (np.median(squares) < _FLAT**2 * squares.mean())


def without_noise(picture: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Clear a picture, whose last axis is channels, of noise that is like the sample ``noise`` in each channel.

    In the cosine transform of each small block, a term c whose noise has the deviation σ becomes
    c·max(0, 1 − (2σ/c)²). So a smooth block loses its noise, and an edge stays. The transform also runs across the
    channels, which parts brightness from colour, and colour has little fine detail. Shifted grids of blocks are
    averaged, so that none shows.
    """
    within = tuple(range(1, 2 * noise.ndim, 2))

    def terms(array: np.ndarray, shift: int) -> np.ndarray:
        padded = np.pad(array, [*((shift, -(shift + n) % _BLOCK) for n in noise.shape), (0, 0)], "symmetric")
        split = [size for n in padded.shape[:-1] for size in (n // _BLOCK, _BLOCK)]
        return scipy.fft.dctn(padded.reshape(*split, -1), axes=(*within, -1), norm="ortho", overwrite_x=True)

    limits = _NOISE_REACH**2 * np.mean(terms(noise[..., None], 0) ** 2, tuple(np.subtract(within, 1)), keepdims=True)
    limits.flat[0] = 0  # a block's mean is no detail
    total = np.zeros(picture.shape)
    for shift in range(_BLOCK):
        kept = terms(picture, shift)
        kept *= 1 - limits / np.maximum(kept**2, limits + np.finfo(float).tiny)
        blocks = scipy.fft.idctn(kept, axes=(*within, -1), norm="ortho", overwrite_x=True)
        whole = blocks.reshape(*(_BLOCK * n for n in blocks.shape[:-1:2]), -1)
        total += whole[tuple(slice(shift, shift + n) for n in noise.shape)]
    return total / _BLOCK
