"""The point-spread functions that have names."""

from numbers import Integral, Real

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.utils.validation import check_scalar


def box_psf(width: int, ndim: int = 1) -> np.ndarray:
    """The average over ``width`` samples along each of ``ndim`` axes."""
    check_scalar(width, "width", Integral, min_val=1)
    return np.full((width,) * ndim, 1 / width**ndim)


def gaussian_psf(sigma: float, ndim: int = 1) -> np.ndarray:
    """A Gaussian on ``ndim`` axes that is cut at four standard deviations ``sigma``, and sums to 1."""
    check_scalar(sigma, "sigma", Real, min_val=0, max_val=np.inf, include_boundaries="neither")
    return gaussian_filter(np.pad(np.ones((1,) * ndim), int(4 * sigma + 0.5)), sigma, mode="constant")
