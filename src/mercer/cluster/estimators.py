"""k-means as a clusterer and as a classifier."""

import warnings
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets

from mercer._contract.arguments import keep_arguments, validate_arguments
from mercer._contract.arrays import dense
from mercer._contract.checking import checked_array, checked_rows, checked_rows_and_targets, require_fitted
from mercer._contract.private import Interval, StrOptions, checked_weights
from mercer._machine.memory import require_memory
from mercer._machine.rows import Rows, as_rows
from mercer._machine.threads import limit_threads
from mercer.cluster.lloyd import Clustering, lloyd
from mercer.cluster.means import unit_of
from mercer.cluster.prediction import distances, nearest
from mercer.cluster.rows import as_centres, own_distances, take
from mercer.cluster.screen import Screen, make_screen
from mercer.cluster.seeding import plus_plus

# NaN and infinity are caught in the first sweep over the data.
_INPUT: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}


class _BaseKMeans(BaseEstimator):
    _parameter_constraints: dict[str, list[Any]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "init": [StrOptions({"k-means++", "random"}), callable, "array-like"],
        "n_init": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_jobs: int | None = None,
    ) -> None:
        keep_arguments(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _cluster(self, X: Any, weights: np.ndarray) -> None:
        if X.shape[0] < self.n_clusters:
            raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={self.n_clusters}.")
        require_memory(40 * self.n_clusters * X.shape[1], f"{self.n_clusters:,} centres of {X.shape[1]:,} features")
        rows, random_state = as_rows(X), check_random_state(self.random_state)
        unit = float(unit_of(weights.max()))
        with limit_threads(self.n_jobs):
            screen = make_screen(rows)

            def run(_: int) -> Clustering:
                start = self._start(X, rows, screen, weights / unit, random_state)
                return lloyd(X, rows, screen, weights, start, self.max_iter, self.tol, bool(self.verbose))

            best = min(map(run, range(self._count_starts())), key=lambda result: result.inertia)
        if best.n_empty:
            warnings.warn(
                f"Number of distinct clusters ({self.n_clusters - best.n_empty}) found smaller than "
                f"n_clusters ({self.n_clusters}): X has only that many distinct rows of positive weight.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self.cluster_centers_ = best.centres.astype(X.dtype, copy=False)
        self.labels_, self.inertia_, self.n_iter_ = best.labels, best.inertia * unit, best.n_iter

    def _count_starts(self) -> int:
        if isinstance(self.init, str) or callable(self.init):
            return (1 if self.init == "k-means++" else 10) if self.n_init == "auto" else int(self.n_init)
        if self.n_init not in ("auto", 1):
            message = f"Explicit initial center position passed: one start is run, not n_init={self.n_init}."
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        return 1

    def _start(self, X: Any, rows: Rows, screen: Screen, weights: np.ndarray, random_state: Any) -> np.ndarray:
        k = self.n_clusters
        if isinstance(self.init, str):
            if self.init == "k-means++":
                return take(rows, plus_plus(rows, screen, weights, k, random_state))
            odds = weights / weights.sum()
            drawn = random_state.choice(rows.n_rows, min(k, int(np.count_nonzero(odds))), replace=False, p=odds)
            return take(rows, np.resize(drawn, k))
        given = self.init(X, k, random_state=random_state) if callable(self.init) else self.init
        start = dense(checked_array(given, accept_sparse="csr", dtype=X.dtype, input_name="init"))
        if start.shape != (k, rows.n_features):
            which = f"clusters {k}" if len(start) != k else f"features of the data {rows.n_features}"
            raise ValueError(f"The shape of the initial centers {start.shape} does not match the number of {which}.")
        return start

    def _new_rows(self, X: Any) -> Any:
        require_fitted(self, "cluster_centers_")
        return checked_rows(self, X, reset=False, **_INPUT)

    def _nearest(self, X: Any) -> np.ndarray:
        with limit_threads(self.n_jobs):
            return nearest(self._new_rows(X), self.cluster_centers_)


def _weights(sample_weight: Any, X: Any) -> np.ndarray:
    return np.ones(X.shape[0]) if sample_weight is None else checked_weights(sample_weight, X)


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, _BaseKMeans):
    """Minimise Σwᵢ‖xᵢ − c(xᵢ)‖², where c(x) is the nearest of k centres, by exact Lloyd iterations.

    Parameters
    ----------
    n_clusters : int, default=8
    init : "k-means++", "random", array of shape (n_clusters, n_features) or callable, default="k-means++"
        The starting centres. A callable is called as ``init(X, n_clusters, random_state=...)``.
    n_init : int or "auto", default="auto"
        The number of starts, of which the best is kept. "auto" is 10 for "random" or a callable, else 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when the centres' squared steps sum to at most ``tol`` times the features' mean variance.
        With 0 the iterations go on until no row changes cluster.
    verbose : int, default=0
        Print the inertia at each iteration.
    random_state : int, RandomState or None, default=None
    copy_x, algorithm
        Accepted for scikit-learn's sake, with no effect. X is never changed.
    n_jobs : int, optional
        The number of threads, by default every usable core. It does not change the result.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre. No cluster is empty, unless X has fewer distinct rows than clusters.
    inertia_ : float
        The minimised sum.
    n_iter_ : int
    n_features_in_, feature_names_in_
    """

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of a dense or sparse X. A weight of zero means absent."""
        validate_arguments(self)
        X = checked_rows(self, X, **_INPUT)
        self._cluster(X, _weights(sample_weight, X))
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """Cluster the rows and return ``labels_``."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> np.ndarray:
        """Cluster the rows and return their distances to the centres."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's nearest centre, the lowest-numbered of several."""
        return self._nearest(X)

    def transform(self, X: Any) -> np.ndarray:
        """The distance of each row to each centre."""
        X = self._new_rows(X)
        with limit_threads(self.n_jobs):
            found = distances(X, self.cluster_centers_)
        return found.astype(np.result_type(X.dtype, self.cluster_centers_), copy=False)

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of X under the fitted centres."""
        X = self._new_rows(X)
        with limit_threads(self.n_jobs):
            rows, points = as_rows(X), self.cluster_centers_
            squares = own_distances(rows, as_centres(rows, points), nearest(X, points))
        return -float((squares * _weights(sample_weight, squares)).sum())

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class KMeansClassifier(ClassifierMixin, _BaseKMeans):
    """Cluster without the labels, then give each centre the commonest training label of its cluster.

    A new row takes its nearest centre's label. The other parameters are those of `KMeans`.

    Parameters
    ----------
    smoothing : float
        The weight, in rows, that each cluster is given of the whole training set's mix of classes. Above 0, a class
        that a cluster happens to lack is unlikely there and not impossible.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    cluster_labels_ : ndarray of shape (n_clusters,)
        Each centre's class. A tie goes to the first in ``classes_``.
    class_counts_ : ndarray of shape (n_clusters, n_classes)
        The training weight of each class in each cluster.
    cluster_centers_, labels_, inertia_, n_iter_, n_features_in_, feature_names_in_
        As in `KMeans`, so ``labels_`` holds the training rows' clusters.
    """

    smoothing: float
    _parameter_constraints = _BaseKMeans._parameter_constraints | {
        "smoothing": [Interval(Real, 0, None, closed="left")]
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_jobs: int | None = None,
        smoothing: float = 0.0,
    ) -> None:
        keep_arguments(locals())

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of a dense or sparse X, and label the centres from y."""
        validate_arguments(self)
        X, y = checked_rows_and_targets(self, X, y, **_INPUT)
        check_classification_targets(y)
        weights = _weights(sample_weight, X)
        self._cluster(X, weights)
        self.classes_, codes = np.unique(y, return_inverse=True)
        cells = self.labels_ * np.intp(len(self.classes_)) + codes
        counts = np.bincount(cells, weights, self.n_clusters * len(self.classes_))
        self.class_counts_ = counts.reshape(self.n_clusters, -1)
        self.cluster_labels_ = self.classes_[self._class_shares().argmax(axis=1)]
        return self

    def predict_cluster(self, X: Any) -> np.ndarray:
        """Each row's nearest centre."""
        return self._nearest(X)

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row's nearest centre."""
        clusters = self._nearest(X)
        return self.cluster_labels_[clusters]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The classes' shares of the training weight in each row's cluster."""
        clusters = self._nearest(X)
        return self._class_shares()[clusters]

    def _class_shares(self) -> np.ndarray:
        """An empty cluster takes the shares of the whole training set."""
        counts, totals = self.class_counts_, self.class_counts_.sum(axis=0)
        counts = np.where(counts.any(axis=1, keepdims=True), counts + self.smoothing * (totals / totals.sum()), totals)
        return counts / counts.sum(axis=1, keepdims=True)
