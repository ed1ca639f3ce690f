"""What a filter is asked to do with its training images, at the least cost under a metric.

``peaks`` has a row for each filter wanted and a column for each image, so that filters which share their
images also share the factorisation. Each function returns a stack of filters.
"""

from typing import Any

import numpy as np

from mercer._machine.threads import parallel_map
from mercer.dual import MatrixGram, Problem, Settings, solve
from mercer.filters.images import Shape, from_spectra, shifts, to_spectra
from mercer.filters.metric import METRICS, CircularMetric, mean_power, reciprocal
from mercer.kernels import Linear

_PEAK_TOLERANCE = 1e-6
_DEPENDENT = 1e-9  # whitening can raise rounding errors to about this share of the greatest singular value


def exact_peaks(metric: CircularMetric, peaks: np.ndarray) -> np.ndarray:
    """Minimise hᵀMh subject to xᵢᵀh = uᵢ. After whitening, that is the shortest solution."""
    spectrum = metric.factorise()
    values = spectrum.values[spectrum.values > _DEPENDENT * spectrum.values[0]]
    left = spectrum.left_vectors(len(values))
    parts = peaks @ left
    missed = abs(parts @ left.T - peaks).max(axis=0)
    if missed.max() > _PEAK_TOLERANCE * abs(peaks).max():
        raise ValueError(
            f"No filter gives every image its peak: the {len(left)} images span only {len(values)} "
            f"dimensions, and image {missed.argmax()} is blank, or a copy, multiple or mix of others whose "
            "peaks contradict its own. Use fewer images, or MOSSE or MMCF, which need not meet the peaks."
        )
    return metric.minimise(spectrum, parts / values)


def closest_planes(metric: CircularMetric, peaks: np.ndarray, sigma: float) -> np.ndarray:
    """Minimise meanᵢ‖cᵢ − uᵢg‖² + ridge·‖h‖², where g is a Gaussian peak and the metric's energy is 1."""
    stack = metric.stack
    means = to_spectra(np.tensordot(peaks / len(stack), stack, 1), metric.grid)
    blurred = from_spectra(means * _wanted_spectrum(metric.grid, sigma), metric.grid)
    return metric.solve(blurred[:, : stack.shape[1], : stack.shape[2]])


def averaged_planes(stack: np.ndarray, support: str, ridge: float, peaks: np.ndarray, sigma: float) -> np.ndarray:
    """The mean over the images of `closest_planes` for each image alone."""
    if support == "circular":
        # For one image each block x̂x̂ᴴ has rank one, so its inverse is a division.
        spectra, size = to_spectra(stack), stack.shape[1:3]
        power = (spectra.real**2 + spectra.imag**2).sum(axis=3, keepdims=True)
        spectra *= reciprocal(power + ridge, mean_power(stack))
        return from_spectra(np.tensordot(peaks / len(stack), spectra, 1) * _wanted_spectrum(size, sigma), size)
    filters = np.zeros((len(peaks), *stack.shape[1:]))
    for image, weights in zip(stack, peaks.T / len(stack), strict=True):
        if image.any() and weights.any():
            single = closest_planes(METRICS[support](image[None], 1.0, ridge), np.ones((1, 1)), sigma)
            filters += np.multiply.outer(weights, single[0])
    return filters


def widest_margins(
    metric: CircularMetric, peaks: np.ndarray, C: float, epsilon: float, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise ½wᵀSw + CΣξᵢ with yᵢ(wᵀxᵢ + b) ≥ mᵢ − ξᵢ, and return the intercepts b too.

    S = M − κXᵀX, with κ = energy / n, takes the peaks out of the planes' energy. By Woodbury's identity,
    with G = XM⁻¹Xᵀ, the dual's Gram matrix is G(I − κG)⁻¹, and its solution β gives w = M⁻¹Xᵀ(I − κG)⁻¹β.
    """
    stack = metric.stack
    squares, vectors = metric.gram_eigenpairs()
    gains = 1 / np.maximum(1 - metric.energy / len(stack) * squares, np.finfo(np.float64).eps)
    features = vectors * np.sqrt(squares * gains)
    if (peaks > 0).all():  # with targets alone, w = 0 and b = 1 would do; a blank image rules that out
        features, peaks = np.pad(features, [(0, 1), (0, 0)]), np.pad(peaks, [(0, 0), (0, 1)])
    is_narrow = len(features) > 2 * features.shape[1]
    gram = Linear().gram(np.ascontiguousarray(features)) if is_narrow else MatrixGram(features @ features.T)

    def solve_dual(wanted: np.ndarray) -> Any:
        target, bound = np.where(wanted > 0, wanted, -epsilon), np.where(wanted > 0, float(C), -C)
        return solve(gram, Problem(np.arange(len(wanted)), target, bound), Settings(tol))

    solutions = parallel_map(solve_dual, peaks)
    betas = np.array([solution.beta[: len(stack)] for solution in solutions])
    filters = metric.solve(np.tensordot(betas @ vectors * gains @ vectors.T, stack, 1))
    return filters, np.array([solution.levels[0] for solution in solutions])


def _wanted_spectrum(grid: Shape, sigma: float) -> np.ndarray:
    """The spectrum, real by symmetry, of a Gaussian of height 1 at zero shift; a spike if sigma is 0."""
    profiles = [np.exp(-0.5 * (shifts(size) / max(sigma, 1e-3)) ** 2) for size in grid]
    return to_spectra(np.outer(*profiles)[None, :, :, None]).real
