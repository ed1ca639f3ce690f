"""A classifier with one correlation filter for each class."""

import warnings
from numbers import Integral, Real
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.attributes import check_attributes
from mercer._contract.checking import require_fitted
from mercer._contract.private import Interval, StrOptions
from mercer._conventions.pixels import ORDERS
from mercer._machine.threads import limit_threads, parallel_map, single_threaded_blas
from mercer.filters.base import CorrelationFilter, fit_together
from mercer.filters.correlation import Matcher
from mercer.filters.estimators import MOSSE
from mercer.filters.images import Shape, check_images, check_size, roughness, stack_shape
from mercer.filters.scores import Peaks

# Transformed filters serve later calls, one image at a time, but are no part of a saved model.
_matchers: WeakKeyDictionary["FilterBank", Matcher] = WeakKeyDictionary()


class FilterBank(ClassifierMixin, BaseEstimator):
    """Give an image, however shifted, the class whose filter answers with the best peak.

    Parameters
    ----------
    filter : CorrelationFilter, optional
        The filter to copy for each class; ``MOSSE()`` by default. Its parameters nest, as ``filter__delta``.
    criterion : {"pce", "psr", "peak", "origin"}, optional
        The score of a plane: its peak-to-correlation energy, its peak-to-sidelobe ratio, its peak's height,
        or its value at zero shift, for aligned images. The last two include the filter's intercept.
        By default "pce", or "origin" for `ECPSDF`.
    threshold : float, optional
        Predict ``unknown_label`` for an image whose best score is lower.
    unknown_label : optional
        By default -1, or "unknown" if the classes are text. If you give it, training images with this label
        get no filter, so that a search can tune ``threshold`` on them.
    negatives : bool, optional
        Train each filter on all other images too, as negative examples. By default `ECPSDF` and `MMCF` do.
    window, centre : int
        The sidelobe region, as in `find_peaks`.
    image_shape : tuple of int, optional
        Reshape each row of X to this, unless X holds images already. Without it, rows of a table are signals.
    image_order : {"rows", "columns"}, default="rows"
        How those images were flattened: as NumPy does ("C") or as MATLAB does ("F"). `mercer.io.read` gives both
        this and ``image_shape``. A fit warns if the other order gives far smoother images.
    n_jobs : int, optional
        The number of threads; every core by default.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list of CorrelationFilter
        The fitted filter of each class.
    """

    _parameter_constraints: dict = {
        "filter": [CorrelationFilter, None],
        "criterion": [StrOptions({"pce", "psr", "peak", "origin"}), None],
        "threshold": [Interval(Real, -np.inf, np.inf, closed="both"), None],
        "unknown_label": [str, Real, None],
        "negatives": ["boolean", None],
        "window": [Interval(Integral, 3, None, closed="left"), None],
        "centre": [Interval(Integral, 1, None, closed="left")],
        "image_shape": [tuple, list, None],
        "image_order": [StrOptions(set(ORDERS))],
        "n_jobs": [Integral, None],
    }
    image_order: str

    def __init__(
        self,
        filter: CorrelationFilter | None = None,
        *,
        criterion: str | None = None,
        threshold: float | None = None,
        unknown_label: Any = None,
        negatives: bool | None = None,
        window: int | None = None,
        centre: int = 5,
        image_shape: tuple[int, ...] | None = None,
        image_order: str = "rows",
        n_jobs: int | None = None,
    ) -> None:
        keep_arguments(locals())

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on images (n, height, width[, channels]) or signals (n, length), and their labels."""
        validate_arguments(self)
        images = self._images(X, reset=True)
        labels = column_or_1d(validate_data(self, y=y, reset=False), warn=True)
        check_consistent_length(images, labels)
        check_classification_targets(labels.repeat(2))  # one image a class is no sign of a regression
        classes = np.unique(labels)
        classes = classes[classes != self.unknown_label]
        if len(classes) == 0:
            raise ValueError(f"Every training image has the unknown label, {self.unknown_label!r}.")
        template = MOSSE() if self.filter is None else self.filter
        validate_arguments(template)
        filters = [clone(template) for _ in classes]

        def fit_class(k: int) -> None:
            own = images[labels == classes[k]]
            try:
                with limit_threads(1 if len(classes) > 1 else None):
                    fit_together([filters[k]], own, np.ones((1, len(own))))
            except ValueError as error:
                raise ValueError(f"In class {classes[k]}: {error}") from error

        with limit_threads(self.n_jobs):
            if template._needs_negatives if self.negatives is None else self.negatives:
                fit_together(filters, images, (classes[:, None] == labels).astype(np.float64))
            else:
                with single_threaded_blas():
                    parallel_map(fit_class, range(len(classes)))
        self.classes_, self.estimators_ = classes, filters
        return self

    def peaks(self, X: ArrayLike) -> Peaks:
        """The peak of every image with every class's filter, as arrays that start (n, n_classes)."""
        self._check_filters()
        images = self._images(X, reset=False)
        with limit_threads(self.n_jobs):
            return self._matcher().peaks(images, self.window, self.centre)

    def class_scores(self, X: ArrayLike) -> np.ndarray:
        """The criterion for every image and class, of shape (n, n_classes)."""
        self._check_filters()
        criterion = self.criterion or self.estimators_[0]._criterion
        intercepts = [one.intercept_ for one in self.estimators_]
        if criterion == "origin":
            images, filters = self._images(X, reset=False), np.array([one.filter_ for one in self.estimators_])
            return images.reshape(len(images), -1) @ filters.reshape(len(filters), -1).T + intercepts
        peaks = self.peaks(X)
        return peaks.height + intercepts if criterion == "peak" else getattr(peaks, criterion)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """`class_scores`; for two classes the second's less the first's, as scikit-learn requires."""
        scores = self.class_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class of the best score, or the unknown label if that score is below ``threshold``."""
        scores = self.class_scores(X)
        best = scores.argmax(axis=1)
        if self.threshold is None:
            return self.classes_[best]
        best[scores.max(axis=1) < self.threshold] = len(self.classes_)
        return self._classes_and_unknown()[best]

    def _check_filters(self) -> None:
        require_fitted(self, "estimators_")
        check_attributes(self)

    def _classes_and_unknown(self) -> np.ndarray:
        classes, unknown = self.classes_.tolist(), self.unknown_label
        is_text = isinstance(classes[0], str)
        if unknown is None:
            unknown = "unknown" if is_text else -1
        if unknown in classes:
            raise ValueError(f"{unknown!r} is one of the classes, so set unknown_label to mark rejected images.")
        return np.array([*classes, unknown], dtype=None if isinstance(unknown, str) == is_text else object)

    def _matcher(self) -> Matcher:
        filters, support = [one.filter_ for one in self.estimators_], self.estimators_[0].support
        kept = _matchers.get(self)
        is_alike = kept and (len(kept.filters), kept.support) == (len(filters), support)
        if not (kept and is_alike and all(map(np.array_equal, kept.filters, filters))):
            kept = _matchers[self] = Matcher(np.array(filters), support)
        return kept

    def _images(self, X: Any, reset: bool) -> np.ndarray:
        images = check_images(X)
        if self.image_shape is not None:
            images = _unflattened(images, tuple(self.image_shape), ORDERS[self.image_order], reset)
        # For signals against a filter of signals, scikit-learn's check below gives its usual message.
        if not reset and (images.ndim > 2 or self.estimators_[0].filter_.ndim > 1):
            check_size(images, self.estimators_[0].filter_.shape)
        table = X if hasattr(X, "columns") else images.reshape(len(images), -1)
        validate_data(self, table, reset=reset, skip_check_array=True)
        return images

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.classifier_tags.poor_score = True  # on tables, whose rows are no shifted patterns
        return tags


def _unflattened(X: np.ndarray, shape: Shape, order: Any, checks_order: bool) -> np.ndarray:
    """Rows as images of this shape. What are images already must have it."""
    if X.ndim > 2 and stack_shape(X.shape[1:]) != stack_shape(shape):
        raise ValueError(f"X holds images of shape {X.shape[1:]}, but image_shape={shape}.")
    if X[0].size != np.prod(shape):
        raise ValueError(f"Rows of {X[0].size} values do not fill image_shape={shape}.")
    if checks_order and X.ndim == 2:
        _check_order(X, shape, order)
    return X.reshape((len(X), *shape), order=order)


def _check_order(rows: np.ndarray, shape: Shape, order: str) -> None:
    """Warn of images that this order scrambles. A square one is only transposed, which does no harm."""
    if len(shape) < 2 or min(shape[:2]) < 8:
        return
    some = rows[:: len(rows) // 20 + 1]
    steps = {each: roughness(some.reshape((-1, *shape), order=ORDERS[each]), (1, 2)) for each in "CF"}
    if min(steps.values()) < 0.75 * steps[order]:
        other = "columns" if order == "C" else "rows"
        warnings.warn(f"The images look scrambled. They seem to need image_order={other!r}.", stacklevel=5)
