"""A kernel ridge search as shared work: for each kernel, one step answers every penalty on every split."""

import contextlib
import functools
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from mercer._contract.arguments import validate_arguments
from mercer._contract.checking import checked_rows, count_rows, take_rows
from mercer._machine.threads import free_threads, single_threaded_blas, thread_count
from mercer.kernel_ridge.held_out import held_out_scores
from mercer.kernel_ridge.system import kernel_sums
from mercer.kernels.base import FLOATS
from mercer.linear_model.base import Classification, as_answers, encodes_differently
from mercer.paths import Answers, Folds, Step, as_positions, each_batch, group_candidates, together


def plan_ridge_path(model: Any, candidates: Sequence[dict[str, Any]], n_splits: int) -> Step | None:
    alphas = [candidate.get("alpha", model.alpha) for candidate in candidates]
    if not all(isinstance(alpha, Real) and 0 <= float(alpha) < np.inf for alpha in alphas):
        return None
    leaves = []
    for members in group_candidates(candidates, range(len(candidates)), lambda name: name != "alpha"):
        variant = clone(model).set_params(**clone(candidates[members[0]], safe=False))
        if variant.client is not None:
            return None
        variant.progress, penalties = None, np.array([alphas[at] for at in members], np.float64)
        # A seed fixes each split's centres, which must then be those that a refit would draw.
        is_apart = variant.n_centres is not None and variant.random_state is not None
        answer = functools.partial(_answer, variant, penalties)
        leaves += each_batch(answer, n_splits, 1 if is_apart else n_splits, members)
    return together(leaves)


def _answer(model: Any, alphas: np.ndarray, batch: range, folds: Folds) -> list[Answers]:
    validate_arguments(model := clone(model))
    splits = as_positions([folds.splits[at] for at in batch], count_rows(folds.X))
    has_company = free_threads() < thread_count()  # of other steps, which need cores and memory too
    with single_threaded_blas() if has_company else contextlib.nullcontext():
        if model.n_centres:
            return _answer_on_centres(model, alphas, folds, splits)
        X, y, weights = model._checked(folds.X, folds.y, folds.sample_weight)
        gram, memory = model._gram(X)
        return answer_splits(model, gram, y, weights, splits, alphas, memory / (thread_count() if has_company else 1))


def _answer_on_centres(model: Any, alphas: np.ndarray, folds: Folds, splits: Any) -> list[Answers]:
    """Without a seed any draw is as good as another, so the splits share one, and with it their sums."""
    shares = model.random_state is None and len(splits) > 1
    if shares and isinstance(model, Classification):
        signs = model._encode(np.asarray(folds.y), None)[0]
        shares = not any(encodes_differently(model, signs[train]) for train, _ in splits)
    if not shares:
        return [_answer_split(clone(model), alphas, folds, *split) for split in splits]
    with model._low_rank(folds.X, folds.y, folds.sample_weight) as problem:
        return [as_answers(model, scores) for scores in problem.held_out(splits, alphas, count_rows(folds.X))]


def _answer_split(model: Any, alphas: np.ndarray, folds: Folds, train: np.ndarray, test: np.ndarray) -> Answers:
    with model._low_rank(*(take_rows(data, train) for data in folds[:3])) as problem:
        models = problem.solve(alphas)
    new = checked_rows(model, take_rows(folds.X, test), reset=False, accept_sparse="csr", dtype=FLOATS)
    lines, centres = np.concatenate(models)[:, :-1], np.arange(problem.plain.rank)
    sums = kernel_sums(problem.gram.against(new), centres, lines, np.arange(len(test)))
    return as_answers(model, sums.reshape(*models.shape[:2], -1) + models[..., -1:])


def answer_splits(
    model: Any, gram: Any, y: np.ndarray, weights: Any, splits: Any, alphas: np.ndarray, memory: float
) -> list[Answers]:
    """What a model with each penalty, fitted on each split's training rows, says of its other rows."""
    Y, all_weights = model._encode(y, weights)
    classifies, found = isinstance(model, Classification), {}
    for at, (train, _) in enumerate(splits):
        if classifies and encodes_differently(model, Y[train]):
            own = clone(model)
            targets, factors = own._encode(y[train], take_rows(weights, train))
            own_Y, own_weights = np.zeros((len(y), targets.shape[1])), np.zeros(len(y))
            own_Y[train], own_weights[train] = targets, 1 if factors is None else factors
            (scores,) = held_out_scores(gram, own_Y, own_weights, model.fit_intercept, [splits[at]], alphas, memory)
            found[at] = as_answers(own, scores)
    if usual := [at for at in range(len(splits)) if at not in found]:
        each = held_out_scores(gram, Y, all_weights, model.fit_intercept, [splits[at] for at in usual], alphas, memory)
        found |= {at: as_answers(model, scores) for at, scores in zip(usual, each, strict=True)}
    return [found[at] for at in range(len(splits))]
