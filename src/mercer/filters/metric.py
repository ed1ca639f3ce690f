"""The quadratic form that every filter keeps small: M = energy · R + ridge · I.

hᵀRh is the mean energy of the correlation planes of h with the training images. The support says how images
are shifted. Circular shifts make R diagonal in frequency, with one channels x channels block a frequency;
zero-filled shifts make it block Toeplitz. Neither form is ever built as a matrix.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from mercer._machine.threads import check_cancelled, lazy, parallel_map, single_threaded_blas
from mercer.filters.images import Shape, fast_grid, from_spectra, shifts, to_spectra
from mercer.linalg import Spectrum, centred, factorise

# Power below this share of the mean is what rounding pixels to float32 leaves at an empty frequency.
_EMPTY = 1e-13
_RESIDUAL = 1e-10
_MAX_STEPS = 20_000


def mean_power(stack: np.ndarray) -> float:
    """The mean of R's diagonal, which is also the mean of the power spectrum."""
    power = np.einsum("nhwc,nhwc->", stack, stack) / (len(stack) * stack.shape[3])
    if not 1e-200 < power < 1e200:
        cause = "too small or too large to square" if stack.any() else "all zero"
        raise ValueError(f"No filter can be built: the training pixels are {cause}.")
    return float(power)


def reciprocal(power: np.ndarray, mean: float) -> np.ndarray:
    """1 / power, and 0 at frequencies that the images lack: the shortest filter leaves those out."""
    return np.divide(1, power, out=np.zeros_like(power), where=power > _EMPTY * mean)


class CircularMetric:
    """M for shifts that wrap around.

    Attributes
    ----------
    grid : tuple
        The size of the transforms that correlate an image with a filter.
    """

    def __init__(self, stack: np.ndarray, energy: float, ridge: float) -> None:
        self.stack, self.size, self.energy = stack, stack.shape[1:3], energy
        self.grid = self.grid_for(self.size)
        self.spectra = to_spectra(stack, self.grid)
        self.blocks = energy * _cross_power(self.spectra) + ridge * np.eye(stack.shape[3])
        # A half spectrum stands for two columns of the whole, except at 0 and the Nyquist frequency.
        columns = np.arange(self.size[1] // 2 + 1)
        copies = np.where(2 * columns % self.size[1] == 0, 1, 2)
        parseval = np.sqrt(copies / np.prod(self.size))[:, None, None]
        root = _inverse_root(self.circular_blocks(), energy * mean_power(stack) + ridge)
        self.whitener, self.colourer = root * parseval, root / parseval

    @staticmethod
    def grid_for(size: Shape) -> Shape:
        return size

    def circular_blocks(self) -> np.ndarray:
        """The circulant matrix nearest to M, by frequency."""
        return self.blocks

    def whiten(self, stack: np.ndarray) -> np.ndarray:
        """Real rows whose dot products are xᵀM⁻¹z, for the circulant matrix nearest to M."""
        spectra = self.spectra if stack is self.stack and self.grid == self.size else to_spectra(stack)
        return _apply(self.whitener, spectra).reshape(len(stack), -1).view(np.float64)

    def colour(self, rows: np.ndarray) -> np.ndarray:
        """The transpose of `whiten`: from whitened rows to filters."""
        spectra = np.ascontiguousarray(rows).view(np.complex128).reshape(-1, *self.colourer.shape[:3])
        return from_spectra(_apply(self.colourer, spectra), self.size)

    def factorise(self) -> Spectrum:
        """The singular value decomposition of the whitened training images."""
        return factorise(centred(self.whiten(self.stack), centre=False))

    def gram_eigenpairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The positive eigenvalues of XM⁻¹Xᵀ, and their vectors as columns."""
        spectrum = self.factorise()
        return spectrum.values[: spectrum.rank] ** 2, spectrum.left_vectors(spectrum.rank)

    def solve(self, stack: np.ndarray) -> np.ndarray:
        """M⁻¹ times each image."""
        return self.colour(self.whiten(stack))

    def minimise(self, spectrum: Spectrum, parts: np.ndarray) -> np.ndarray:
        """The filters of least hᵀMh whose whitened forms have these parts along the leading right vectors."""
        return self.colour(spectrum.combine(np.pad(parts.T, [(0, spectrum.rank - parts.shape[1]), (0, 0)])).T)


class ZeroFilledMetric(CircularMetric):
    """M for shifts that fill with zeros, solved by conjugate gradients on whitened rows."""

    @staticmethod
    def grid_for(size: Shape) -> Shape:
        return fast_grid(2 * np.array(size) - 1)

    def circular_blocks(self) -> np.ndarray:
        # The nearest circulant averages each wrapped diagonal: weigh a lag by its pairs of pixels, and fold.
        lags = from_spectra(self.blocks[None], self.grid)
        for axis, size in enumerate(self.size, start=1):
            lag = np.arange(size)
            share = np.expand_dims(lag / size, tuple(range(1, lags.ndim - axis)))
            lags = (1 - share) * lags.take(lag, axis) + share * lags.take(lag - size, axis, mode="wrap")
        return to_spectra(lags)[0]

    def gram_eigenpairs(self) -> tuple[np.ndarray, np.ndarray]:
        # One solve for each dimension that the images span, which is fewer than for each image.
        images = factorise(centred(self.stack.reshape(len(self.stack), -1), centre=False))
        basis = images.left_vectors(images.rank)
        mixes = np.tensordot(basis.T, self.stack, 1)
        squares, vectors = np.linalg.eigh(np.tensordot(mixes, self.solve(mixes), ((1, 2, 3), (1, 2, 3))))
        return squares[squares > 0], basis @ vectors[:, squares > 0]

    def solve(self, stack: np.ndarray) -> np.ndarray:
        return self._each(functools.partial(_conjugate_gradients, self._times), self.whiten(stack))

    def minimise(self, spectrum: Spectrum, parts: np.ndarray) -> np.ndarray:
        fixed = spectrum.right_vectors(parts.shape[1]).T

        def free(row: np.ndarray) -> np.ndarray:
            return row - (fixed @ row) @ fixed

        def times(row: np.ndarray) -> np.ndarray:
            part = free(row)  # acting as the identity on the rest stops rounding errors from growing there
            return free(self._times(part)) + (row - part)

        def improve(row: np.ndarray) -> np.ndarray:
            return row - free(_conjugate_gradients(times, free(self._times(row)), np.linalg.norm(row)))

        return self._each(improve, parts @ fixed)

    def _each(self, improve: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        with single_threaded_blas():
            return np.array(parallel_map(lambda row: self.colour(improve(row))[0], rows))

    @lazy
    def _excess(self) -> np.ndarray:
        """M less its nearest circulant, as blocks on the padded grid."""
        lags = from_spectra(self.circular_blocks()[None], self.size)
        for axis, size in enumerate(self.grid, start=1):
            lags = lags.take(shifts(size), axis, mode="wrap")
        return self.blocks - to_spectra(lags)[0]

    def _times(self, row: np.ndarray) -> np.ndarray:
        """M in whitened coordinates. It acts as the identity on those that stand for no filter."""
        check_cancelled()
        padded = from_spectra(_apply(self._excess, to_spectra(self.colour(row), self.grid)), self.grid)
        return row + self.whiten(padded[:, : self.size[0], : self.size[1]])[0]


METRICS = {"circular": CircularMetric, "zero-filled": ZeroFilledMetric}


def _conjugate_gradients(times: Callable[[np.ndarray], np.ndarray], right: np.ndarray, scale: Any = 0.0) -> np.ndarray:
    operator = LinearOperator((len(right), len(right)), times, dtype=np.float64)
    solution, unfinished = cg(operator, right, rtol=_RESIDUAL, atol=_RESIDUAL * scale, maxiter=_MAX_STEPS)
    if unfinished:
        warnings.warn(
            f"The zero-filled filter did not converge in {_MAX_STEPS} steps. Raise alpha or delta.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return solution


def _cross_power(spectra: np.ndarray) -> np.ndarray:
    """The mean of x̂x̂ᴴ over the images, at each frequency."""
    if spectra.shape[3] == 1:
        real, imag = (np.einsum("nhwc,nhwc->hwc", part, part) for part in (spectra.real, spectra.imag))
        return (real + imag)[..., None] / len(spectra)
    by_frequency = spectra.transpose(1, 2, 3, 0)
    return by_frequency @ by_frequency.conj().swapaxes(2, 3) / len(spectra)


def _inverse_root(blocks: np.ndarray, mean: float) -> np.ndarray:
    if blocks.shape[3] == 1:
        return np.sqrt(reciprocal(blocks.real, mean))
    powers, axes = np.linalg.eigh(blocks)
    powers[powers < _EMPTY * powers[..., -1:]] = 0  # what eigh leaves of a repeated channel
    return axes * np.sqrt(reciprocal(powers, mean))[..., None, :] @ axes.conj().swapaxes(2, 3)


def _apply(blocks: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    if blocks.shape[3] == 1:
        return np.multiply(spectra, blocks[..., 0], order="C")
    product = np.empty(spectra.shape, np.complex128)
    np.matmul(spectra.transpose(1, 2, 0, 3), blocks.swapaxes(2, 3), out=product.transpose(1, 2, 0, 3))
    return product
