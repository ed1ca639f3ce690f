"""The graph of each model that predicts."""

import functools
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from mercer._contract.checking import require_fitted
from mercer.bayes import GaussianBayes
from mercer.cluster import KMeans, KMeansClassifier
from mercer.decomposition import FukunagaKoontz
from mercer.export.cells import blender, cell_probabilities, cell_scores
from mercer.export.errors import ExportError, called
from mercer.export.kernels import gram, squared_distances
from mercer.export.steps import FEWEST_ROWS, no_graph, require_known, transform, unit_rows
from mercer.export.tables import Table, doubles, finite, one_hot
from mercer.export.tensors import Tensor, apply, clip, constant, in_batches, join, where
from mercer.kernel_ridge import LearnedMetricClassifier, LearnedMetricRegressor
from mercer.kernel_ridge.base import KernelModel
from mercer.kernels import Linear
from mercer.linear_model.base import LinearModel
from mercer.local import LocalModels
from mercer.svm import OneClassSVM
from mercer.svm.base import BaseSVM
from mercer.svm.classifiers import BaseSVC
from mercer.svm.probability import _CERTAINTY
from mercer.tuning import Average
from mercer.tuning.model import _LEAST_PROBABILITY, TunedModel, _scores_pairs


class Answers(NamedTuple):
    """What a model's methods give. Each is a matrix, and the prediction holds positions in any ``labels``."""

    prediction: Tensor
    probabilities: Tensor | None = None
    scores: Tensor | None = None
    labels: np.ndarray | None = None
    is_flat: bool = True  # whether ``predict`` gives a vector, if it has only one column


def split(model: Any) -> tuple[list[Any], Any]:
    """The transformers that rows pass through, and the model that then answers, out of any wrappers."""
    require_known(model)
    if hasattr(model, "best_estimator_"):
        return split(model.best_estimator_)
    if isinstance(model, Pipeline) and hasattr(model, "predict"):
        steps, last = split(model[-1])
        return [*(step for _, step in model.steps[:-1]), *steps], last
    if isinstance(model, RFE) and hasattr(model, "predict"):
        steps, last = split(model.estimator_)
        return [model, *steps], last
    if isinstance(model, TunedModel):
        return split(model.pipeline)[0], model
    return [], model


def answer(model: Any, table: Table) -> Answers:
    steps, last = split(model)
    for step in steps:
        table = transform(step, table)
    own: Any = None

    def side_by_side(rows: Tensor) -> Tensor:
        nonlocal own
        own = _answer(last, rows)
        return join([part.astype(np.float64) for part in own[:3] if part])

    together, start, parts = in_batches(side_by_side, finite(table), FEWEST_ROWS), 0, {}
    for name, part in own._asdict().items():
        if isinstance(part, Tensor):
            parts[name] = together.columns(start, start := start + part.width).astype(part.dtype)
    return own._replace(**parts)


@functools.singledispatch
def _answer(model: Any, x: Tensor) -> Answers:
    raise no_graph(model)


def _by_scores(scores: Tensor, labels: np.ndarray) -> Answers:
    """The class of the greatest score; or of a lone score, the second class if it is positive."""
    choice = scores.argmax() if scores.width > 1 else (scores > 0).astype(np.int64) * (len(labels) > 1)
    return Answers(choice, scores=scores, labels=labels)


def _lead(scores: Tensor) -> Tensor:
    """A score for each class as ``decision_function`` gives it: of two, only the second's lead."""
    return scores.columns(1, 2) - scores.columns(0, 1) if scores.width == 2 else scores


@_answer.register
def _linear(model: LinearModel, x: Tensor) -> Answers:
    return _least_squares(model, x @ np.atleast_2d(model.coef_).T + model.intercept_, model.coef_.ndim == 1)


@_answer.register(KernelModel)
def _kernel_ridge(model: Any, x: Tensor) -> Answers:
    weights = model.dual_coef_.reshape(len(model.dual_coef_), -1)
    if model.kernel == "cosine":
        x, weights = unit_rows(x, "l2"), model.kernel_.features(model.X_fit_).T @ weights
    elif type(model.kernel_) is Linear:
        weights = model.X_fit_.T @ weights
    elif model.kernel == "additive_chi2":
        raise ExportError("The kernel 'additive_chi2' has no ONNX graph.")
    elif model.kernel_ is not None:
        x = gram(model.kernel_, x, model.X_fit_)
    return _least_squares(model, x @ weights + model.intercept_, model.dual_coef_.ndim == 1)


@_answer.register(LearnedMetricRegressor)
@_answer.register(LearnedMetricClassifier)
def _learned_metric(model: Any, x: Tensor) -> Answers:
    require_fitted(model, "ridge_")
    ridge = answer(model.ridge_, transform(model, [x]))
    return _least_squares(model, ridge.prediction, ridge.is_flat)


def _least_squares(model: Any, scores: Tensor, is_flat: bool) -> Answers:
    if not is_classifier(model):
        return Answers(scores, is_flat=is_flat)
    if model.multilabel_:
        return Answers((scores > 0).astype(np.int64), scores=scores)
    return _by_scores(scores, model.classes_)


def _decisions(model: BaseSVM, x: Tensor) -> Tensor:
    """A column for each machine, with LIBSVM's signs."""
    mixture, intercepts, normals = model._expansion()
    if normals is not None:
        return x @ doubles(normals).T + intercepts
    if not len(model.support_):
        return x.columns(0, 1) * 0 + intercepts
    values = x.take(model.support_) if model.kernel_ is None else gram(model.kernel_, x, model.support_vectors_)
    if len(intercepts) == 1:
        return values @ mixture.weights.T + intercepts
    # A class's support vectors have weights only in its own pairs, and a pair adds up the sums of two classes.
    spans = zip(mixture.segments[:-1].tolist(), mixture.segments[1:].tolist(), strict=True)
    sums = join([values.columns(start, stop) @ mixture.weights[:, start:stop].T for start, stop in spans])
    first, second = np.argsort(mixture.targets.ravel(), kind="stable").reshape(-1, 2).T
    return sums.take(first) + sums.take(second) + intercepts


@_answer.register
def _svr(model: BaseSVM, x: Tensor) -> Answers:
    return Answers(_decisions(model, x))


@_answer.register
def _one_class(model: OneClassSVM, x: Tensor) -> Answers:
    return _by_scores(_decisions(model, x), np.array([-1, 1]))


def _against(of_first: Tensor, of_second: Tensor, own: float, n_classes: int) -> Tensor:
    """From each pair's value for its two classes, each row's matrix of class i against class j, with a diagonal."""
    places, pairs = np.full((n_classes, n_classes), 2 * of_first.width), np.triu_indices(n_classes, 1)
    places[pairs], places[pairs[::-1]] = np.arange(2 * of_first.width).reshape(2, -1)
    return join([of_first, of_second, of_first.columns(0, 1) * 0 + own]).take(places)


@_answer.register
def _svc(model: BaseSVC, x: Tensor) -> Answers:
    model._rule().check()
    scores, count = _decisions(model, x), len(model.classes_)
    probabilities = _coupled(scores, model) if model._calibrates() and len(model.probA_) else None

    def votes(first_wins: Tensor) -> Tensor:
        wins = first_wins.astype(np.float64)
        return _against(wins, 1 - wins, 0, count).sum(2, keep=False)

    merits = votes(scores > 0)
    if count == 2:
        scores = -scores
    elif model.decision_function_shape == "ovr":
        support = _against(scores, -scores, 0, count).sum(2, keep=False)
        scores = votes(~(scores < 0)) + support / (3 * (abs(support) + 1))
        merits = scores if model.break_ties else merits
    return Answers((probabilities or merits).argmax(), probabilities, scores, model.classes_)


def _coupled(decisions: Tensor, model: BaseSVC) -> Tensor:
    """As ``mercer.svm.probability.probabilities``. The system is positive definite, so elimination needs no pivots."""
    count, eye = len(model.classes_), np.eye(len(model.classes_))
    first = clip(1 / (apply("Exp", decisions * model.probA_ + model.probB_) + 1), _CERTAINTY, 1 - _CERTAINTY)
    if count == 2:
        return join([first, 1 - first])
    wins, losses = _against(first, 1 - first, 0, count), _against(1 - first, first, 0, count)
    system = 1 - wins * losses + (losses**2).sum(2) * eye
    system = join([system, system.take([0], 2) ** 0])
    for at in range(count):
        row = system.take([at])
        system -= (system.take([at], 2) - eye[:, [at]]) * (row / row.take([at], 2))
    solved = clip(system.take(count, 2), _CERTAINTY**2, np.inf)
    return solved / solved.sum()


@_answer.register(KMeans)
@_answer.register(KMeansClassifier)
def _nearest_centre(model: Any, x: Tensor) -> Answers:
    nearest = (-squared_distances(x, doubles(model.cluster_centers_))).argmax()
    if not is_classifier(model):
        return Answers(nearest)
    choice = constant(np.searchsorted(model.classes_, model.cluster_labels_), np.int64).take(nearest, 0)
    return Answers(choice, constant(model._class_shares()).take(nearest.reshape(), 0), labels=model.classes_)


@_answer.register
def _fukunaga_koontz(model: FukunagaKoontz, x: Tensor) -> Answers:
    counts, middle = model.class_count_, model.means_.mean(axis=0).ravel()
    half_step = model._basis @ (model.means_[1].ravel() - middle)
    scatters = np.array([model.eigenvalues_, 1 - model.eigenvalues_])
    first, second = 1 / ((1 - model.shrinkage) * scatters / counts[:, None] + model.shrinkage / counts.sum())
    linear = model.null_coef_ + (half_step * (first + second)) @ model._basis
    shift = np.log(counts[1] / counts[0]) + (half_step**2 @ (first - second) + np.log(second / first).sum()) / 2
    x -= middle
    odds = (x @ model._basis.T) ** 2 @ ((first - second) / 2)[:, None] + x @ linear[:, None] + shift
    return _by_scores(odds, model.classes_)


@_answer.register
def _bayes(model: GaussianBayes, x: Tensor) -> Answers:
    centre, used = model.means_.mean(axis=0), np.flatnonzero(model.scale_)
    if len(model.covariances_) == 1:
        logs = (x - centre) @ model.coef_.T - (model.coef_ * (model.means_ - centre)).sum(axis=1) / 2
    else:
        distances = []
        for mean, covariance in zip(model.means_, model.covariances_, strict=True):
            rows = (x - mean).take(used) / model.scale_[used]
            parts = rows @ covariance.axes
            distance = (parts**2 / covariance.variances).sum() + covariance.log_determinant()
            if len(covariance.variances) < len(used):
                distance += ((rows - parts @ covariance.axes.T) ** 2).sum() / covariance.rest
            distances.append(distance)
        logs = join(distances) / -2
    with np.errstate(divide="ignore"):
        logs += np.log(model.priors_)
    logs -= logs.max()
    logs -= apply("Log", apply("Exp", logs).sum())
    posteriors = apply("Exp", logs)
    merits = logs if model.costs is None else posteriors @ -np.asarray(model.costs, float)
    return Answers(merits.argmax(), posteriors, _lead(logs), model.classes_)


@_answer.register
def _transformed_target(model: TransformedTargetRegressor, x: Tensor) -> Answers:
    y, step = answer(model.regressor_, [x]).prediction, model.transformer_
    if type(step) in (StandardScaler, RobustScaler, MinMaxScaler, MaxAbsScaler):
        # A huge step finds the slope of a scaler whose offset would swallow a step of 1.
        zero, far = np.asarray(step.inverse_transform(np.outer([0, 2.0**200], np.ones(y.width))))
        y = y * ((far - zero) / 2.0**200) + zero
    elif type(step) is not FunctionTransformer:
        raise ExportError(f"A target that {called(step)} transforms has no ONNX graph.")
    else:
        (y,) = transform(FunctionTransformer(step.inverse_func), [y])
    return Answers(y, is_flat=model._training_dim == 1)


@_answer.register
def _average(model: Average, x: Tensor) -> Answers:
    each = [answer(one, [x]) for one in model.estimators_]
    parts: list[Any] = [own.scores if is_classifier(model) else own.prediction for own in each]
    total = functools.reduce(Tensor.__add__, (part * weight for part, weight in zip(parts, model.weights, strict=True)))
    return _by_scores(total, model.classes_) if is_classifier(model) else each[0]._replace(prediction=total)


@_answer.register
def _local(model: LocalModels, x: Tensor) -> Answers:
    if len(model.estimators_) == 1:
        return answer(model.estimators_[0], [x])
    blend, are_flat = blender(model, x), []

    def values(cell: int, rows: Tensor) -> Tensor:
        are_flat.append((own := answer(model.estimators_[cell], [rows])).is_flat)
        return own.prediction

    if not is_classifier(model):
        return Answers(blend(values), is_flat=all(are_flat))
    methods = {"predict_proba": cell_probabilities, "decision_function": cell_scores}
    offered = {name: one for name, one in methods.items() if hasattr(model, name)}
    if not offered:
        raise no_graph(model)

    def opinions(cell: int, rows: Tensor) -> Tensor:
        own = model.estimators_[cell]
        _, probabilities, scores, *_ = answer(own, [rows]) if own is not None else [rows.columns(0, 1) ** 0] * 3
        said = {"predict_proba": probabilities, "decision_function": scores}
        return join([spread(model, cell, said[name]) for name, spread in offered.items()])

    together, count = blend(opinions), len(model.classes_)
    first, last = together.columns(0, count), together.columns(together.width - count, together.width)
    scores = None if "decision_function" not in offered else last.columns(1, 2) if count == 2 else last
    return Answers(first.argmax(), first if "predict_proba" in offered else None, scores, model.classes_)


@_answer.register
def _tuned(model: TunedModel, x: Tensor) -> Answers:
    own = _answer(last := split(model.pipeline)[1], x)
    if not is_classifier(model):
        return own
    scores = _class_scores(last, own) / model.score_unit_ - model._times_log_shares(model.lean)
    probabilities = None
    if model.sharpness is not None:
        offsets = model._times_log_shares(model.sharpness * model.lean + model.prior_weight)
        probabilities = apply("Softmax", scores * model.sharpness + offsets, axis=1)
    return Answers(scores.argmax() if model.lean else own.prediction, probabilities, _lead(scores), own.labels)


def _class_scores(model: Any, own: Answers) -> Tensor:
    """As ``mercer.tuning.model._classify``: a score for each class, greatest for the model's own prediction."""
    count = len(model.classes_)
    if own.probabilities:
        scores = apply("Log", clip(own.probabilities, _LEAST_PROBABILITY, 1))
    elif not own.scores:
        raise no_graph(model)
    elif count == 2:
        scores = join([-own.scores, own.scores]) / 2
    elif _scores_pairs(model):
        scores = _against(-own.scores, own.scores, -np.inf, count).max(2, keep=False) / -2
    else:
        scores = own.scores
    raised = scores.max() + 1e-9
    if _scores_pairs(model) and not own.probabilities:
        raised = where(scores.max() > 0, scores, raised)
    return where(one_hot(own.prediction, count) > 0, raised, scores)
