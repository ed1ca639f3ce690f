"""From labelled data to a tuned model and an honest estimate of its error."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from mercer.gate import plain
from mercer.preprocessing import as_target, choose_task
from mercer.tuning.assessment import Assessment, assess, assess_parts
from mercer.tuning.metrics import metric_name
from mercer.tuning.model import TunedModel, fit_sharpness
from mercer.tuning.recipes import Recipe
from mercer.tuning.search import SearchOptions, Stage, search_grid, short_name
from mercer.tuning.splits import hold_out, naming_rows, subset, take

ESTIMATES = ("auto", "nested", "hold-out", "none")
# Nested folds repeat the search five times. Past these sizes a hold-out's interval is narrow enough to spare
# that, and the limit is lower where a search is dearer: for regression, and for many pairs of classes.
_NESTED_ROWS, _NESTED_ROWS_IF_DEAR, _FEW_CLASSES = 2000, 500, 10
_HOLD_OUT_SHARE = 0.2
_CALIBRATION_ROWS = 8000
_FEWEST_ROWS = 6
_FEWEST_IN_CLASS = 3


@dataclass(eq=False)
class Tuning:
    """The outcome of `tune`.

    Attributes
    ----------
    model : TunedModel
    task : {"classification", "regression"}
    metric_name : str
    rows : ndarray of int
        The rows that the model was fitted on: all of them, unless ``test`` asked for a split.
    stages : list of Stage
        The search that chose the parameters.
    assessment : Assessment or None
        The error on rows that took no part in that choice.
    """

    model: TunedModel
    task: str
    metric_name: str
    rows: np.ndarray
    stages: list[Stage]
    assessment: Assessment | None

    @property
    def best_params(self) -> dict[str, Any]:
        return {short_name(name): value for name, value in self.stages[-1].best_params.items()}

    @property
    def cv_error(self) -> float:
        """The chosen cell's cross-validation error. It was used for tuning, so it is optimistic."""
        return self.stages[-1].best_error


def tune(
    X: Any,
    y: Any,
    recipe: Recipe | None = None,
    options: SearchOptions | None = None,
    *,
    task: str | None = None,
    test: tuple[Any, Any] | float | None = None,
    estimate: str = "auto",
) -> Tuning:
    """Preprocess, search a grid suited to the data, estimate the error, and fit the final model.

    Parameters
    ----------
    X : DataFrame, sparse matrix, or array of rows or of images
    y : array-like of shape (n_samples,)
    recipe : Recipe, optional
        The model and its preprocessing. The default is an SVM with an RBF kernel.
    options : SearchOptions, optional
    task : {"classification", "regression"}, optional
        By default `mercer.preprocessing.choose_task` decides.
    test : (X, y) or number, optional
        Test data, or the share or count of rows to set aside as such. The model never sees them.
    estimate : {"auto", "nested", "hold-out", "none"}
        How the error is estimated without ``test``. ``"auto"`` nests folds up to 2,000 rows (500 for
        regression or over ten classes) and holds out a fifth of more. The final fit uses every row.

    Returns
    -------
    Tuning
    """
    if estimate not in ESTIMATES:
        raise ValueError(f"estimate must be one of {', '.join(ESTIMATES)}; got {estimate!r}.")
    X = plain(X).tocsr() if hasattr(X, "tocsr") else X if hasattr(X, "iloc") else np.asarray(X)
    task = task or choose_task(y)
    y = as_target(y, task)
    if len(y) != X.shape[0]:
        raise ValueError(f"The data has {X.shape[0]:,} rows and {len(y):,} target values.")
    options = options or SearchOptions()
    job = _Job(X, y, task, recipe or Recipe(), replace(options, metric=metric_name(options.metric, task)))
    rows, assessment = np.arange(len(y)), None
    if isinstance(test, int | float):
        rows, unseen = job.hold_out(test)
    job.prepare(rows)
    if estimate == "auto":
        is_dear = not job.classifies or len(np.unique(y)) > _FEW_CLASSES
        estimate = "nested" if len(y) <= (_NESTED_ROWS_IF_DEAR if is_dear else _NESTED_ROWS) else "hold-out"
    if test is None and estimate == "hold-out":
        searched, unseen = job.hold_out(_HOLD_OUT_SHARE)
        chosen, stages = job.choose(searched)
        assessment = job.assess("hold-out", [(job.fit(chosen, searched), unseen)])
    else:
        searched = rows
        chosen, stages = job.choose(searched)
    if test is None and estimate == "nested":
        assessment = job.assess("nested", job.outer_folds())
    sharpness = job.calibrate(chosen, searched[stages[-1].rows]) if job.classifies else None
    model = TunedModel(job.fit(chosen, rows), sharpness)
    if isinstance(test, int | float):
        assessment = job.assess("split", [(model.pipeline, unseen)])
    elif test is not None:
        assessment = assess(model, *test, metric=job.options.metric)
    return Tuning(model, task, str(job.options.metric), rows, stages, assessment)


@dataclass
class _Job:
    """The steps of `tune`, each on some rows of the same data."""

    X: Any
    y: np.ndarray
    task: str
    recipe: Recipe
    options: SearchOptions
    steps: list[tuple[str, Any]] = field(default_factory=list)

    @property
    def classifies(self) -> bool:
        return self.task == "classification"

    def data(self, rows: np.ndarray) -> tuple[Any, np.ndarray]:
        return (self.X, self.y) if len(rows) == len(self.y) else (take(self.X, rows), self.y[rows])

    def hold_out(self, size: float) -> tuple[np.ndarray, np.ndarray]:
        return hold_out(self.y, size, stratify=self.classifies, shuffle=self.options.shuffle, seed=self.options.seed)

    def prepare(self, rows: np.ndarray) -> None:
        """Check that there is enough to learn from, and settle what kind of data it is."""
        X, y = self.data(rows)
        values, counts = np.unique(y, return_counts=True)
        if len(values) == 1:
            kind = "one class" if self.classifies else "one value"
            raise ValueError(f"The rows to train on have only {kind}, {str(values[0])!r}.")
        if len(y) < _FEWEST_ROWS:
            raise ValueError(f"There are {len(y)} rows to train on, and tuning needs at least {_FEWEST_ROWS}.")
        if self.classifies and (counts >= _FEWEST_IN_CLASS).sum() < 2:
            raise ValueError(
                f"Cross-validation needs two classes of at least {_FEWEST_IN_CLASS} rows each; the target's "
                f"{len(values):,} classes have {', '.join(map(str, sorted(counts, reverse=True)[:5]))}"
                f"{', ...' * (len(values) > 5)} rows."
            )
        self.steps = self.recipe.preprocessing(X)

    def choose(self, rows: np.ndarray, options: SearchOptions | None = None) -> tuple[Pipeline, list[Stage]]:
        """An unfitted pipeline with the best parameters. No other row shapes the grid or the choice."""
        options = options or self.options
        X, y = self.data(rows)
        pipeline, axes = self.recipe.plan(self.steps, X, y, self.task)
        options = replace(options, subsets=options.subsets and self.recipe.grows_faster_than_rows)
        with naming_rows(rows):
            stages = search_grid(pipeline, axes, X, y, options)
        return pipeline.set_params(**stages[-1].best_params), stages

    def fit(self, chosen: Pipeline, rows: np.ndarray) -> Pipeline:
        self.options.report(f"Fitting on {len(rows):,} rows")
        return self.fit_quietly(chosen, rows)

    def fit_quietly(self, chosen: Pipeline, rows: np.ndarray) -> Pipeline:
        with naming_rows(rows):
            return clone(chosen).fit(*self.data(rows))

    def outer_folds(self) -> Iterator[tuple[Pipeline, np.ndarray]]:
        folds = self.options.split(self.y, self.classifies)
        for done, (train, unseen) in enumerate(folds):
            self.options.report("Estimating the error by nested folds", done, len(folds))
            chosen, _ = self.choose(train, replace(self.options, progress=None))
            yield self.fit_quietly(chosen, train), unseen

    def assess(self, method: str, models: Any) -> Assessment:
        parts = ((model, take(self.X, rows), rows) for model, rows in models)
        classes = np.unique(self.y) if self.classifies else None
        return assess_parts(method, str(self.options.metric), parts, self.y, classes)

    def calibrate(self, chosen: Pipeline, rows: np.ndarray) -> float:
        self.options.report("Calibrating probabilities")
        rows = rows[subset(self.y[rows], _CALIBRATION_ROWS, stratify=True, seed=self.options.seed)]
        folds = self.options.split(self.y[rows], stratify=True)
        held = self.assess("nested", ((self.fit_quietly(chosen, rows[a]), rows[b]) for a, b in folds))
        assert held.scores is not None and held.classes is not None
        return fit_sharpness(held.scores, np.searchsorted(held.classes, held.truth))
