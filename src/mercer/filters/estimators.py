"""The named filters, each a choice of metric and loss."""

from numbers import Real

import numpy as np

from mercer._contract.arguments import keep_arguments
from mercer._contract.private import Interval
from mercer.filters.base import CorrelationFilter
from mercer.filters.losses import averaged_planes, closest_planes, exact_peaks, widest_margins
from mercer.filters.metric import METRICS, mean_power

_NON_NEGATIVE = [Interval(Real, 0, None, closed="left")]


class _ExactPeakFilter(CorrelationFilter):
    def __init__(self, *, support: str = "circular") -> None:
        keep_arguments(locals())

    def _design(self, stack: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        metric = METRICS[self.support](stack, 1 - self.alpha, self.alpha * mean_power(stack))
        return exact_peaks(metric, peaks), np.zeros(len(peaks))


class ECPSDF(_ExactPeakFilter):
    """The equal correlation peak filter: the shortest h with xᵢᵀh = uᵢ.

    It resists white noise best, but its peaks are broad, so it suits aligned images and cannot `detect`.

    Parameters
    ----------
    support : {"circular", "zero-filled"}, default="circular"
        How images are shifted. It changes this filter's planes, but not the filter.
    """

    alpha = 1.0
    _needs_negatives = True
    _criterion = "origin"


class MACE(_ExactPeakFilter):
    """The minimum average correlation energy filter: minimise hᵀRh subject to xᵢᵀh = uᵢ.

    hᵀRh is the mean energy of the training images' planes. The peaks are sharp, and sensitive to noise.

    Parameters
    ----------
    support : {"circular", "zero-filled"}, default="circular"
        Whether shifted images wrap round or are filled with zeros.
    """

    alpha = 0.0
    _threshold = 11.0


class OTSDF(_ExactPeakFilter):
    """The optimal trade-off filter: minimise (1 − α)·hᵀRh + α·p·‖h‖² subject to xᵢᵀh = uᵢ.

    p is the mean of the training images' power spectrum.

    Parameters
    ----------
    alpha : float, default=0.1
        α, from 0 (`MACE`) to 1 (`ECPSDF`). Raise it for noisier images.
    support : {"circular", "zero-filled"}, default="circular"
        Whether shifted images wrap round or are filled with zeros.
    """

    _parameter_constraints = {
        **CorrelationFilter._parameter_constraints,
        "alpha": [Interval(Real, 0, 1, closed="both")],
    }

    def __init__(self, alpha: float = 0.1, *, support: str = "circular") -> None:
        keep_arguments(locals())


class _PlaneFilter(CorrelationFilter):
    _parameter_constraints = {
        **CorrelationFilter._parameter_constraints,
        "sigma": _NON_NEGATIVE,
        "delta": _NON_NEGATIVE,
        "relative": ["boolean"],
    }

    def __init__(
        self, sigma: float = 0.5, delta: float = 0.1, *, relative: bool = True, support: str = "circular"
    ) -> None:
        keep_arguments(locals())


class MOSSE(_PlaneFilter):
    """The minimum output sum of squared error filter: minimise Σᵢ‖cᵢ − uᵢg‖² + δ‖h‖².

    cᵢ is the plane of image i, and g a Gaussian of height 1 at zero shift.

    Parameters
    ----------
    sigma : float, default=0.5
        The standard deviation of g, in pixels. 0 makes it a spike: the unconstrained MACE filter.
    delta : float, default=0.1
        The regulariser δ. Raise it for noisier images.
    relative : bool, default=True
        Measure ``delta`` in units of the mean of Σᵢ|x̂ᵢ|², so that it suits any pixel scale and number of
        images. If False, δ is ``delta`` itself.
    support : {"circular", "zero-filled"}, default="circular"
        Whether shifted images wrap round or are filled with zeros.
    """

    def _design(self, stack: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ridge = self.delta * (mean_power(stack) if self.relative else 1 / len(stack))
        return closest_planes(METRICS[self.support](stack, 1.0, ridge), peaks, self.sigma), np.zeros(len(peaks))


class ASEF(_PlaneFilter):
    """The average of synthetic exact filters: the mean of each image's own `MOSSE` filter.

    Parameters
    ----------
    sigma : float, default=0.5
        The standard deviation of the wanted Gaussian peak, in pixels.
    delta : float, default=0.1
        The regulariser δ of each image's filter.
    relative : bool, default=True
        Measure ``delta`` in units of the mean of |x̂ᵢ|² over images and frequencies.
    support : {"circular", "zero-filled"}, default="circular"
        Whether shifted images wrap round or are filled with zeros.
    """

    def _design(self, stack: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        power = mean_power(stack)  # which also refuses blank images
        ridge = self.delta * (power if self.relative else 1)
        return averaged_planes(stack, self.support, ridge, peaks, self.sigma), np.zeros(len(peaks))


class MMCF(CorrelationFilter):
    """The maximum margin correlation filter: a support vector machine that also keeps its planes quiet.

    Minimise ½wᵀSw + CΣξᵢ subject to yᵢ(wᵀxᵢ + b) ≥ mᵢ − ξᵢ and ξ ≥ 0. S = αI + (1 − α)Z, and wᵀZw is the
    energy of the training images' planes away from their peaks. Z is used whole, not only its diagonal.
    An image with a positive ``y`` is a target, whose margin mᵢ is that value; any other has mᵢ = ε. If all
    the images are targets, a blank image is the one negative example.

    Parameters
    ----------
    alpha : float, default=0.1
        α, above 0 and up to 1, which is a linear support vector machine.
    C : float, default=1
        The cost of a margin error.
    epsilon : float, default=0
        ε, the margin of negative examples.
    relative : bool, default=True
        Use S = α·p·I + (1 − α)Z/n, with p as in `OTSDF`, so that ``alpha`` and ``C`` suit any pixel scale.
    tol : float, default=1e-6
        The violation of the dual's optimality conditions at which the solver stops.
    support : {"circular", "zero-filled"}, default="circular"
        Whether shifted images wrap round or are filled with zeros.
    """

    _parameter_constraints = {
        **CorrelationFilter._parameter_constraints,
        "alpha": [Interval(Real, 0, 1, closed="right")],
        "C": [Interval(Real, 0, None, closed="neither")],
        "epsilon": _NON_NEGATIVE,
        "relative": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="neither")],
    }
    _needs_negatives = True

    def __init__(
        self,
        alpha: float = 0.1,
        C: float = 1.0,
        *,
        epsilon: float = 0.0,
        relative: bool = True,
        tol: float = 1e-6,
        support: str = "circular",
    ) -> None:
        keep_arguments(locals())

    def _design(self, stack: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        energy, ridge = (1, mean_power(stack)) if self.relative else (len(stack), 1)
        metric = METRICS[self.support](stack, (1 - self.alpha) * energy, self.alpha * ridge)
        return widest_margins(metric, peaks, self.C, self.epsilon, self.tol)
