"""What all correlation filters share: training input, and everything done with a trained filter."""

import contextlib
import warnings
from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from mercer._contract.arguments import validate_arguments
from mercer._contract.attributes import check_attributes
from mercer._contract.checking import checked_array
from mercer._contract.private import StrOptions
from mercer._machine.threads import single_threaded_blas
from mercer.filters.correlation import Matcher, correlate
from mercer.filters.detection import Detections, detect
from mercer.filters.images import ONE_IMAGE, as_stack, check_images, check_size, is_one_picture
from mercer.filters.metric import METRICS
from mercer.filters.scores import Peaks

_MANY_IMAGES = 500  # with fewer, BLAS's waiting threads cost the transforms more than its products gain


class CorrelationFilter(BaseEstimator, ABC):
    """The base of the correlation filters.

    Attributes
    ----------
    filter_ : ndarray of the shape of one image
        The filter h in the space domain: an image x has the value ``(x * filter_).sum()`` at zero shift.
    intercept_ : float
        The offset b of an `MMCF`, and 0 for the others. Planes and their peaks do not include it.
    examples_ : ndarray or None
        The training images that show the pattern, for `detect`. The filters of a `FilterBank` keep none.
    """

    _parameter_constraints: dict = {"support": [StrOptions(set(METRICS))]}
    # What `FilterBank` and `detect` do with this filter unless they are told otherwise.
    _needs_negatives = False
    _criterion = "pce"
    _threshold = 8.0
    examples_: np.ndarray | None = None  # as in a bank's filters, and in files from before it was kept
    support: str

    @abstractmethod
    def _design(self, stack: np.ndarray, peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A filter and an intercept for each row of ``peaks``."""

    def fit(self, images: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Build the filter.

        Parameters
        ----------
        images : array-like of shape (n, height, width[, channels]) or (n, length)
            Aligned examples, all of one size. A two-dimensional array is read as signals, so pass a single
            image as ``[image]``.
        y : array-like of shape (n,), optional
            The peak wanted from each image: by default 1, and 0 or less for a negative example.
        """
        images = check_images(images)
        peaks = np.ones(len(images))
        if y is not None:
            peaks = checked_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        elif is_one_picture(images):
            warnings.warn(f"This looks like one image. {ONE_IMAGE} If the rows are signals, give y.", stacklevel=2)
        if peaks.shape != (len(images),):
            raise ValueError(f"y must hold one peak for each of {len(images)} images, but has shape {peaks.shape}.")
        if not (peaks > 0).any():
            raise ValueError("y marks no image as a target: at least one peak must be positive.")
        fit_together([self], images, peaks[None])
        self.examples_ = images[peaks > 0]
        return self

    def correlate(self, images: ArrayLike) -> np.ndarray:
        """The correlation plane c(s) = Σₚ x(p + s)·h(p) of each image, summed over channels.

        Returns
        -------
        ndarray of shape (n, height, width) or (n, length)
            Indexed by the shift, so negative indices are negative shifts; ``numpy.fft.fftshift`` centres a
            plane. With the zero-filled support each side is twice as long, and nothing wraps round.
        """
        return correlate(self._check(images), self.filter_, self.support)

    def peaks(self, images: ArrayLike, window: int | None = None, centre: int = 5) -> Peaks:
        """`find_peaks` for each image's plane, without keeping the planes."""
        images = self._check(images)
        peaks = Matcher(self.filter_[None], self.support).peaks(images, window, centre)
        return Peaks(*(field[:, 0] for field in peaks))

    def decision_function(self, images: ArrayLike) -> np.ndarray:
        """xᵀh + b for each image x: the response at zero shift."""
        images = self._check(images)
        return images.reshape(len(images), -1) @ self.filter_.ravel() + self.intercept_

    def detect(
        self,
        scene: ArrayLike,
        threshold: float | None = None,
        *,
        overlap: float = 0.25,
        max_detections: int | None = None,
        window: int | None = None,
        centre: int = 5,
    ) -> Detections:
        """Find the pattern wherever it lies wholly inside a larger scene. Nothing wraps round.

        Parameters
        ----------
        scene : array-like of shape (height, width[, channels]) or (length,)
            One image or signal, at least as large as the filter.
        threshold : float, optional
            The least peak-to-sidelobe ratio of a detection, in the plane of its own box. By default a box needs 8
            (11 for `MACE`, whose false peaks are sharper too), or else a plane that is like a training image's.
        overlap : float, default=0.25
            Of two detections whose boxes share more than this part of their area, the weaker is dropped.
        max_detections : int, optional
            Keep only this many of the best.
        window, centre : int
            As in `find_peaks`, but the default window in an image is 41.

        Returns
        -------
        Detections
            Unpacks as ``positions, scores``, best first.
        """
        self._check_filter()
        check_scalar(overlap, "overlap", Real, min_val=0, max_val=1)
        if max_detections is not None:
            check_scalar(max_detections, "max_detections", Integral, min_val=1)
        pixels, shape = np.asarray(scene), self.filter_.shape
        if pixels.ndim > len(shape) == 1:
            raise ValueError(f"The filter was trained on signals, and the scene is an image. {ONE_IMAGE}")
        if pixels.ndim != len(shape) or pixels.shape[2:] != shape[2:] or np.less(pixels.shape, shape).any():
            raise ValueError(
                f"The scene must be one image with the filter's channels and at least its size, {shape}, "
                f"but has shape {pixels.shape}."
            )
        pixels = check_images(pixels[None])[0]
        examples = self._check(self.examples_) if threshold is None and self.examples_ is not None else None
        threshold = self._threshold if threshold is None else threshold
        return detect(pixels, self.filter_, self.support, threshold, overlap, max_detections, window, centre, examples)

    def _check_filter(self) -> None:
        check_is_fitted(self)
        check_attributes(self)

    def _check(self, images: Any) -> np.ndarray:
        self._check_filter()
        images = check_images(images)
        check_size(images, self.filter_.shape)
        return images


def fit_together(filters: list[CorrelationFilter], images: np.ndarray, peaks: np.ndarray) -> None:
    """Fit filters with equal parameters to the same checked images, each to its own row of ``peaks``."""
    validate_arguments(filters[0])
    with single_threaded_blas() if len(images) < _MANY_IMAGES else contextlib.nullcontext():
        templates, intercepts = filters[0]._design(as_stack(images), peaks)
    for one, template, intercept in zip(filters, templates, intercepts, strict=True):
        one.filter_, one.intercept_ = template.reshape(images.shape[1:]), float(intercept)
