"""A convolution in a form that can be inverted: by its SVD where that is cheap, else by its products.

Signals and observations here have a last axis of channels, which the blur does not mix. For the blur X = U·diag(s)·Vᵀ
and the observation y, the signal is Σfᵢ(uᵢᵀy/sᵢ)vᵢ, with the filter factors f of the method.
"""

import abc
import functools
import warnings
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from mercer._machine.threads import check_cancelled, lazy, thread_count
from mercer.inverse.choice import Pilot, Terms, filter_factors, fit_pilot
from mercer.inverse.quiet import flattening
from mercer.linalg import centred, factorise
from mercer.linalg.rounding import EPSILON

_LARGEST_SVD = 2000  # unknowns along an axis, or in all if the blur does not separate
_MOST_ITERATIONS = 5000
_WEAK_TERMS = 16
_outer = functools.partial(functools.reduce, np.multiply.outer)  # of one vector for each axis


class Blur(abc.ABC):
    """A blur and an observation through it.

    Attributes
    ----------
    top : float
        s₁².
    squares : ndarray
        s²/s₁², with zero for what is lost in rounding.
    counts : ndarray or float
        How many singular values each of those stands for.
    """

    squares: np.ndarray
    counts: Any = 1.0
    most_steps = 1e18

    def _set_squares(self, squares: np.ndarray) -> None:
        self.top = float(squares.max())
        if not self.top:
            raise ValueError("No part of the signal reaches the observation through this psf.")
        self.squares = np.where(squares > (64 * EPSILON) ** 2 * self.top, squares / self.top, 0)

    def _terms(self, roughness: list[np.ndarray], power: np.ndarray, outside: float, size: int) -> Terms:
        """``power`` has the shape of ``squares``, and ``outside`` is the rest of the observation's."""
        channels = power.shape[-1]
        summed, live = power.sum(axis=-1), self.squares > 0
        counts = np.broadcast_to(self.counts * channels, live.shape)
        columns = np.array([self.squares, functools.reduce(np.add.outer, roughness), summed, counts])[:, live]
        squares, rough, summed_live, counts = columns[:, np.argsort(-columns[0], kind="stable")]
        outside_count = max(round(size - counts.sum(), 6), 0)
        return Terms(squares, rough, summed_live, counts, outside + summed[~live].sum(), outside_count)

    def _inverse_factors(self, method: str, level: float) -> np.ndarray:
        """f/s², and zero where s is."""
        live, result = self.squares > 0, np.zeros(self.squares.shape)
        result[live] = filter_factors(method, self.squares[live], level) / (self.squares[live] * self.top)
        return result[..., None]

    def pilot(self, terms: Terms, noise: float | None, ceiling: float) -> Pilot:
        """See :func:`fit_pilot`."""
        return fit_pilot(terms, noise, ceiling)

    @abc.abstractmethod
    def terms(self) -> Terms:
        """What the rules need to choose a parameter."""

    @abc.abstractmethod
    def solve(self, method: str, level: float) -> np.ndarray:
        """The regularised signal; see :func:`filter_factors`."""


class FactoredBlur(Blur):
    """A blur that is one small matrix along each axis. Its SVD is the Kronecker product of theirs."""

    def __init__(self, observed: np.ndarray, matrices: list[np.ndarray], shape: tuple[int, ...]) -> None:
        self.shape = (*shape, observed.shape[-1])
        self.observed = observed.reshape(*(len(matrix) for matrix in matrices), -1)
        spectra = [factorise(centred(matrix, centre=False)) for matrix in matrices]
        self.left = [spectrum.left_vectors(len(spectrum.values)) for spectrum in spectra]
        self.right = [spectrum.right_vectors(len(spectrum.values)) for spectrum in spectra]
        self.values = _outer([spectrum.values for spectrum in spectra])
        self._set_squares(self.values**2)
        self.coordinates = _along_axes([U.T for U in self.left], self.observed)

    def terms(self) -> Terms:
        separate = len(self.right) == len(self.shape) - 1
        roughness = [_roughness(V if separate else V.reshape(*self.shape[:-1], -1)) for V in self.right]
        outside = np.square(self.observed - _along_axes(self.left, self.coordinates)).sum()
        return self._terms(roughness, self.coordinates**2, outside, self.observed.size)

    def pilot(self, terms: Terms, noise: float | None, ceiling: float) -> Pilot:
        """A short blur nearly loses a few terms of a signal, whose shape says more of those than its spectrum."""
        n_terms = len(terms.squares)
        n_weak = min(_WEAK_TERMS, n_terms // 8)
        if self.shape[1:] != (1,) or not n_weak or not terms.power.all():
            return fit_pilot(terms, noise, ceiling)
        vectors, values, seen = self.right[0][:, :n_terms], self.values[:n_terms], self.coordinates[:n_terms, 0]
        # A level or a slope is no detail, though where the signal is cut off it reaches every term.
        lines = vectors.T @ np.vander(np.linspace(-1, 1, len(vectors)), 2)
        trend = lines @ np.linalg.lstsq(values[:, None] * lines, seen)[0]
        rest = seen - values * trend
        factors, noise = fit_pilot(terms._replace(power=rest**2), noise, ceiling)
        estimate = trend + factors * rest / values
        estimate[-n_weak:] += flattening(vectors @ estimate, vectors[:, -n_weak:])
        return Pilot(estimate * values / seen, noise)

    def solve(self, method: str, level: float) -> np.ndarray:
        weights = self._inverse_factors(method, level) * self.values[..., None]
        return _along_axes(self.right, weights * self.coordinates).reshape(self.shape)


def _along_axes(matrices: list[np.ndarray], array: np.ndarray) -> np.ndarray:
    for axis, matrix in enumerate(matrices):
        array = np.moveaxis(np.tensordot(matrix, array, (1, axis)), 0, axis)
    return array


def _roughness(vectors: np.ndarray) -> np.ndarray:
    axes = tuple(range(vectors.ndim - 1))
    return np.sum([np.square(np.diff(vectors, axis=axis)).sum(axis=axes) for axis in axes], axis=0)


class FourierBlur(Blur):
    """A blur applied by FFTs on a periodic grid, which for a circular blur is its SVD."""

    def __init__(self, observed: np.ndarray, psf: np.ndarray, mode: str, shape: tuple[int, ...]) -> None:
        self.observed, self.mode, self.axes = observed, mode, tuple(range(psf.ndim))
        self.grid = shape
        if mode != "circular":
            self.grid = tuple(scipy.fft.next_fast_len(n + k - 1, True) for n, k in zip(shape, psf.shape, strict=True))
            self.most_steps = 1e6
        padded = np.zeros(self.grid)
        padded[_corner(psf.shape)] = psf
        # Shifted so that the observation, like the signal, lies in the corner of the grid.
        self.response = self._fft(np.roll(padded, [-_first(k, mode) for k in psf.shape], self.axes)[..., None])
        self._set_squares(np.abs(self.response[..., 0]) ** 2)
        self.signal_part, self.observed_part = _corner(shape), _corner(observed.shape[:-1])
        columns = np.arange(self.squares.shape[-1])
        self.copies = np.where((columns == 0) | (2 * columns == self.grid[-1]), 1, 2)  # a real FFT keeps half
        self.counts = self.copies * observed[..., 0].size / np.prod(self.grid)

    def _fft(self, array: np.ndarray) -> np.ndarray:
        return scipy.fft.rfftn(array, self.grid, self.axes, workers=thread_count())

    def _convolved(self, array: np.ndarray, response: np.ndarray, part: Any = ...) -> np.ndarray:
        check_cancelled()
        spectrum = self._fft(array)
        spectrum *= response
        return scipy.fft.irfftn(spectrum, self.grid, self.axes, overwrite_x=True, workers=thread_count())[part]

    @lazy
    def _conjugate(self) -> np.ndarray:
        return self.response.conj()

    def forward(self, signal: np.ndarray) -> np.ndarray:
        return self._convolved(signal, self.response, self.observed_part)

    def adjoint(self, observed: np.ndarray) -> np.ndarray:
        return self._convolved(observed, self._conjugate, self.signal_part)

    def _normal(self, array: np.ndarray) -> np.ndarray:
        """N, the smaller of XᵀX and XXᵀ, times an array. For "full" and "valid" that is one convolution."""
        if self.mode == "same":
            return self.adjoint(self.forward(array))
        return self._convolved(array, self.squares[..., None] * self.top, _corner(array.shape[:-1]))

    def terms(self) -> Terms:
        observed = self.observed
        if self.mode in ("same", "valid"):  # the cut edges would pass for detail, so fade them out
            window = _outer([scipy.signal.windows.tukey(n + 2, 0.3)[1:-1] for n in observed.shape[:-1]])
            observed = observed * (window / np.sqrt(np.mean(window**2)))[..., None]
        power = np.abs(self._fft(observed)) ** 2 * (self.copies / np.prod(self.grid))[:, None]
        lengths = zip(self.grid, self.squares.shape, strict=True)
        roughness = [4 * np.sin(np.pi * np.arange(kept) / n) ** 2 for n, kept in lengths]
        return self._terms(roughness, power, 0.0, observed.size)

    def solve(self, method: str, level: float) -> np.ndarray:
        if self.mode == "circular" or (method == "tsvd" and level):
            inverse = self._inverse_factors(method, level) * self._conjugate
            return self._convolved(self._extended(level), inverse, self.signal_part)
        right_side = self.observed if self.mode == "valid" else self.adjoint(self.observed)
        solution = (self._landweber if method == "landweber" else self._ridge)(right_side, level)
        return self.adjoint(solution) if self.mode == "valid" else solution

    def _extended(self, level: float) -> np.ndarray:
        """The observation on the whole grid, with what was cut off predicted by ridge at a like level."""
        if self.mode in ("full", "circular"):
            return self.observed
        extended = self._convolved(self.solve("ridge", level), self.response)
        extended[self.observed_part] = self.observed
        return extended

    def _ridge(self, right_side: np.ndarray, level: float) -> np.ndarray:
        """Solve (N + αI)x = right_side by conjugate gradients, preconditioned by the circulant nearest to N."""
        shape, alpha = right_side.shape, level * self.top
        lags = [np.minimum(np.arange(n), n - np.arange(n)) for n in self.grid]
        taper = _outer([np.maximum(1 - lag / n, 0) for lag, n in zip(lags, shape, strict=False)])
        smoothed = self._fft((scipy.fft.irfftn(self.squares, self.grid) * taper)[..., None]).real
        inverse = 1 / (np.maximum(smoothed, EPSILON) + level)

        def operator(apply: Any) -> LinearOperator:
            return LinearOperator((right_side.size,) * 2, lambda v: apply(v.reshape(shape)).ravel(), dtype=float)

        solution, unfinished = cg(
            operator(lambda array: self._normal(array) + alpha * array),
            right_side.ravel(),
            rtol=1e-11,
            maxiter=_MOST_ITERATIONS,
            M=operator(lambda array: self._convolved(array, inverse, _corner(shape[:-1]))),
        )
        if unfinished:
            message = "Deblurring did not converge: the blur is nearly singular. Regularise it more."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return solution.reshape(shape)

    def _landweber(self, right_side: np.ndarray, n_steps: float) -> np.ndarray:
        """k steps make a polynomial in the normal matrix, whose Chebyshev series needs about 6√k terms."""
        size = int(min(n_steps + 1, 6 * np.sqrt(n_steps) + 8))
        nodes = np.cos(np.pi * (np.arange(size) + 0.5) / (2 * size)) ** 2
        series = scipy.fft.dct(filter_factors("landweber", nodes, n_steps) / nodes) / (size * self.top)
        previous, current, total = None, right_side, series[0] / 2 * right_side
        for coefficient in series[1:]:
            mapped = self._normal(current) * (2 / self.top) - current
            previous, current = current, mapped if previous is None else 2 * mapped - previous
            total += coefficient * current
        return total


def _corner(shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(n) for n in shape)


def _first(width: int, mode: str) -> int:
    """Where the observation starts within the full convolution."""
    return {"full": 0, "valid": width - 1}.get(mode, (width - 1) // 2)


def _matrix(psf: np.ndarray, shape: tuple[int, ...], observed_shape: tuple[int, ...], mode: str) -> np.ndarray:
    """The blur of a flattened signal."""
    padded = np.pad(psf, [(n, n + m) for n, m in zip(shape, observed_shape, strict=True)])
    outputs, inputs = (np.indices(each).reshape(len(each), -1) for each in (observed_shape, shape))
    steps = np.array(padded.strides) // padded.itemsize
    origin = np.array([n + _first(k, mode) for n, k in zip(shape, psf.shape, strict=True)])
    return padded.ravel("K")[np.subtract.outer(steps @ (outputs + origin[:, None]), steps @ inputs)]


def _separated(psf: np.ndarray) -> list[np.ndarray] | None:
    """Vectors whose outer product is the psf, to rounding, if there are any."""
    peak = np.unravel_index(np.abs(psf).argmax(), psf.shape)
    profiles = [psf[(*peak[:axis], slice(None), *peak[axis + 1 :])] / psf[peak] for axis in range(psf.ndim)]
    profiles[0] = profiles[0] * psf[peak]
    error = np.abs(_outer(profiles) - psf).max()
    return profiles if error <= 16 * EPSILON * abs(psf[peak]) else None


def blur_of(observed: np.ndarray, psf: np.ndarray, mode: str) -> Blur:
    """The blur in the form that suits its size."""
    lengths = observed.shape[:-1]
    growth = {"full": -1, "valid": 1}.get(mode, 0)
    shape = tuple(m + growth * (k - 1) for m, k in zip(lengths, psf.shape, strict=True))
    if mode in ("full", "circular") and any(k > m for m, k in zip(lengths, psf.shape, strict=True)):
        raise ValueError(f"With mode={mode!r} the psf, of shape {psf.shape}, cannot exceed the observation, {lengths}.")
    if mode != "circular":
        profiles, longest, size = _separated(psf), max(*shape, *lengths), max(np.prod(shape), np.prod(lengths))
        if profiles and (longest <= _LARGEST_SVD or longest**2 <= 4 * size):
            axes = zip(profiles, shape, lengths, strict=True)
            return FactoredBlur(observed, [_matrix(profile, (n,), (m,), mode) for profile, n, m in axes], shape)
        if size <= _LARGEST_SVD:
            return FactoredBlur(observed, [_matrix(psf, shape, lengths, mode)], shape)
    return FourierBlur(observed, psf, mode, shape)
