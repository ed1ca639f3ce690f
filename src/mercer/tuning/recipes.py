"""For each kind of model, its pipeline and a grid in the units of the data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from mercer._conventions.kernel_names import NAMES
from mercer.preprocessing import TableEncoder, column_kinds, transformer_for
from mercer.tuning.search import Axis, short_name
from mercer.tuning.splits import subset, take

FILTERS = ("mosse", "otsdf", "mace", "ecpsdf", "asef", "mmcf")
_FOR_COUNTS = ("chi2", "intersection", "minmax", "tanimoto")  # kernels to which zero means none
_MEASURED_ROWS = 2000
_MOST_CANDIDATES = 10_000


class _Data(NamedTuple):
    """What a grid is scaled by: a sample of preprocessed rows, and the whole target."""

    X: Any
    y: np.ndarray
    classifies: bool

    def distance(self, power: int) -> float:
        """The mean over random pairs of rows of Σ|xⱼ − zⱼ|^power, or 1 if the rows are all the same."""
        order = np.random.default_rng(0).permutation(self.X.shape[0])
        gaps = abs(self.X[order] - self.X[np.roll(order, 1)])
        return float((gaps.power(power) if sp.issparse(gaps) else gaps**power).sum() / len(order)) or 1.0

    @property
    def variance(self) -> float:
        """The sum of the columns' variances."""
        return self.distance(2) / 2


@dataclass
class Recipe:
    """What to train.

    Attributes
    ----------
    model : {"auto", "svm", "ridge", "tsvd", "cluster", "bayes", "filter"}
        The last three only classify. "auto" chooses for the data, but means "svm" beside any of the SVM's options:
        a ``kernel``, a ``grid`` or a ``cache_size``.
    kernel : str, optional
        The name of the SVM's kernel, "rbf" by default.
    filter : {"mosse", "otsdf", "mace", "ecpsdf", "asef", "mmcf"}, optional
        The filter bank's filter, MOSSE by default.
    grid : mapping
        Values to try for any parameter of the model, its kernel or its filter. They replace automatic ones.
    scaling : str
        As for `mercer.preprocessing.Scaler`. Under a kernel for counts, "auto" leaves them as they are.
    kinds : mapping, optional
        As for `mercer.preprocessing.TableEncoder`.
    cache_size : float, optional
        The SVM's memory budget in megabytes.
    keep : sequence of str
        Columns to use although they look like identifiers, or hold the groups.
    exact : bool
        Forbid "auto" to fit many rows by low rank or in cells, however long an exact fit takes.
    """

    model: str = "auto"
    kernel: str | None = None
    filter: str | None = None
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    scaling: str = "auto"
    kinds: Mapping[str, str] | None = None
    cache_size: float | None = None
    keep: Sequence[str] = ()
    exact: bool = False

    def __post_init__(self) -> None:
        if self.model == "auto" and (self.kernel or self.grid or self.cache_size is not None):
            self.model = "svm"
        for option, choices in (("model", _MODELS), ("kernel", NAMES), ("filter", FILTERS)):
            if getattr(self, option) not in (None, *choices):
                raise ValueError(f"The {option} is one of {', '.join(choices)}; got {getattr(self, option)!r}.")
        for option, model in (("kernel", "svm"), ("filter", "filter")):
            if getattr(self, option) and self.model != model:
                raise ValueError(f"A {option} is a choice for the model {model!r}, not for {self.model!r}.")
        if not 0 < np.prod([float(len(values)) for values in self.grid.values()]) <= _MOST_CANDIDATES:
            raise ValueError(f"A grid must have from 1 to {_MOST_CANDIDATES:,} cells.")

    @property
    def grows_faster_than_rows(self) -> bool:
        """Whether a search on subsets saves enough to be worth it."""
        return self.model in ("auto", "svm", "cluster", "filter")

    @property
    def takes_weights(self) -> bool:
        return self.model in ("auto", "svm", "ridge", "tsvd")

    def preprocessing(self, X: Any, time_column: str | None = None) -> list[tuple[str, Any]]:
        """The pipeline's steps before the model. A filter takes images as they are."""
        if self.model == "filter" and np.ndim(X) > 2:
            return []
        scaling = "shared" if self.model == "filter" and self.scaling == "auto" else self.scaling
        scaling = "none" if self.kernel in _FOR_COUNTS and scaling == "auto" else scaling
        kinds = column_kinds(X, self.kinds, self.keep) if self.keep and hasattr(X, "iloc") else self.kinds
        encoder = transformer_for(X, scaling, kinds, dense=self.model in ("bayes", "filter"))
        dates = [name for name, kind in (getattr(encoder, "kinds", None) or {}).items() if kind == "date"]
        if dates and self.kernel in _FOR_COUNTS:
            raise ValueError(
                f"The {self.kernel} kernel compares counts, and {dates[0]!r} holds dates. Drop that column."
            )
        follows_trends = self.model in ("ridge", "tsvd") or self.kernel == "linear"
        if isinstance(encoder, TableEncoder) and not follows_trends:
            encoder.set_params(timeline=time_column)
        return [("encode", encoder)]

    def plan(self, steps: list[tuple[str, Any]], X: Any, y: np.ndarray, task: str) -> tuple[Pipeline, dict[str, Axis]]:
        """An unfitted pipeline that starts with ``steps``, and the axes to search on these rows."""
        classifies = task == "classification"
        if not classifies and self.model in ("cluster", "bayes", "filter"):
            raise ValueError(f"The model {self.model!r} only classifies, and the target is a quantity.")
        sample = take(X, subset(y, _MEASURED_ROWS, stratify=False, seed=0))
        for _, step in steps:
            sample = clone(step).fit_transform(sample)
        estimator, axes = _MODELS[self.model](self, _Data(sample, y, classifies))
        axes |= {_full_name(estimator, name): Axis(list(values)) for name, values in self.grid.items()}
        return Pipeline([*steps, ("model", estimator)]), {f"model__{name}": axis for name, axis in axes.items()}


def _full_name(estimator: Any, name: str) -> str:
    """A kernel's or filter's parameter hides the estimator's own of that name, which then has no effect."""
    known = sorted(estimator.get_params(), key=len)
    names = {short_name(full): full for full in known} | {full: full for full in known if "__" in full}
    if name not in names:
        raise ValueError(
            f"The model has no parameter {name!r}. It has {', '.join(sorted(set(map(short_name, known))))}."
        )
    return names[name]


def _round(value: float) -> float:
    return float(f"{value:.1g}")


def _svm(recipe: Recipe, data: _Data) -> tuple[Any, dict[str, Axis]]:
    from mercer import kernels, svm
    from mercer.kernels.measures import CHI_SQUARED_DISTANCE

    kernel: Any = recipe.kernel or "rbf"
    # Costs and tolerances in units of the target's spread are the same as a standardised target.
    unit = 1.0 if data.classifies else _round(data.y.std()) or 1.0
    axes = {"C": Axis.geometric(unit, 4, (-1, 3), (-4, 7 if data.classifies else 5))}
    if kernel == "linear":
        axes["C"] = Axis.geometric(_round(unit / data.variance), 4, (-1, 4), (-5, 9))
    elif kernel == "cauchy":
        kernel = kernels.Cauchy()
        axes["kernel__sigma"] = Axis.geometric(_round(data.variance**0.5), 2, (-1, 2), (-6, 7))
    elif kernel == "laplacian":
        kernel = kernels.Laplacian()
        axes["kernel__gamma"] = Axis.geometric(_round(1 / data.distance(1)), 4, (-2, 1), (-7, 4))
    elif kernel == "matern":
        kernel = kernels.Matern()
        axes["kernel__length_scale"] = Axis.geometric(_round(data.variance**0.5), 2, (-1, 2), (-6, 7))
        axes["kernel__nu"] = Axis([0.5, 1.5, 2.5], range(3))
    elif kernel == "chi2":
        usual = CHI_SQUARED_DISTANCE.typical(CHI_SQUARED_DISTANCE.points(data.X)) or 1.0
        axes["gamma"] = Axis.geometric(_round(1 / usual), 4, (-2, 1), (-7, 4))
    elif kernel == "intersection":  # whose values are in the data's units, as the linear kernel's are
        axes["C"] = Axis.geometric(_round(unit / data.distance(1)), 4, (-1, 4), (-5, 9))
    elif kernel in _FOR_COUNTS:
        pass  # a ratio has no width
    elif kernel == "rbf" and {"sigma", "scale"} & set(recipe.grid):
        kernel = kernels.RBF()
    elif kernel == "rbf":
        axes["gamma"] = Axis.geometric(_round(1 / data.variance), 4, (-2, 1), (-7, 5))
    else:
        # Dot products, unlike distances, grow with the rows' offset from zero.
        squares = data.X.power(2) if sp.issparse(data.X) else data.X**2
        gamma = _round(data.X.shape[0] / (squares.sum() or 1))
        axes["gamma"] = Axis.geometric(gamma, 4, (-2, 0), (-5, 1))
        if kernel == "poly":
            axes["degree"] = Axis([2, 3, 4, 5], range(2))
    shared = {"kernel": kernel, "coef0": float(kernel == "poly"), "cache_size": recipe.cache_size}
    if data.classifies:
        return svm.SVC(decision_function_shape="ovo", **shared), axes
    return svm.SVR(epsilon=_round(unit / 50), tol=_round(unit / 1000), **shared), axes


def _ridge(recipe: Recipe, data: _Data) -> tuple[Any, dict[str, Axis]]:
    from mercer.linear_model import Ridge, RidgeClassifier

    mean_eigenvalue = len(data.y) * data.variance / min(data.X.shape[1], len(data.y))
    axes = {"alpha": Axis.geometric(_round(mean_eigenvalue), 4, (-8, 2), (-20, 6))}
    return RidgeClassifier() if data.classifies else Ridge(), axes


def _tsvd(recipe: Recipe, data: _Data) -> tuple[Any, dict[str, Axis]]:
    from mercer.linear_model import TSVD, TSVDClassifier

    most = min(data.X.shape[1], len(data.y))
    ranks = np.arange(1, most + 1) if most <= 24 else np.unique(np.geomspace(1, most, 24).round().astype(int))
    return TSVDClassifier() if data.classifies else TSVD(), {"rank": Axis(ranks.tolist(), range(len(ranks)))}


def _cluster(recipe: Recipe, data: _Data) -> tuple[Any, dict[str, Axis]]:
    from mercer.cluster import KMeansClassifier

    n_classes, most = len(np.unique(data.y)), max(len(data.y) // 3, 2)
    counts = sorted({min(n_classes * 2**k, most) for k in range(7)})
    # The logarithm of a share of 0 would swamp the calibration, and so the threshold for a rare class.
    model = KMeansClassifier(random_state=0, smoothing=1.0)
    return model, {"n_clusters": Axis(counts, range(min(4, len(counts))))}


def _bayes(recipe: Recipe, data: _Data) -> tuple[Any, dict[str, Axis]]:
    from mercer.bayes import GaussianBayes

    shrinkages = Axis([1e-6, 1e-4, 0.001, 0.01, 0.1, 0.3, 0.6, 0.9], range(2, 6))
    return GaussianBayes(), {"covariance": Axis(["shared", "separate"]), "shrinkage": shrinkages}


def _filter(recipe: Recipe, data: _Data) -> tuple[Any, dict[str, Axis]]:
    from mercer import filters

    # MOSSE fits any number of images. The filters that fix each peak need them to be independent.
    name = recipe.filter or "mosse"
    axes = {"criterion": Axis(["pce", "psr", "peak", "origin"])}
    if name == "otsdf":
        axes["filter__alpha"] = Axis([1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.1, 0.5, 0.9, 1.0], range(4, 7))
    elif name in ("mosse", "asef"):
        axes["filter__delta"] = Axis.geometric(0.1, 10, (-1, 1), (-5, 3))
    return filters.FilterBank(getattr(filters, name.upper())()), axes


_MODELS: dict[str, Callable[[Recipe, _Data], tuple[Any, dict[str, Axis]]]] = {
    "auto": _svm,  # the one of its candidates that has a grid
    "svm": _svm,
    "ridge": _ridge,
    "tsvd": _tsvd,
    "cluster": _cluster,
    "bayes": _bayes,
    "filter": _filter,
}
