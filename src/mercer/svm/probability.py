"""Probabilities: a sigmoid for each pair of classes, fitted on held-out decisions, then coupled."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils import check_random_state

from mercer._machine.jit import jit
from mercer._machine.threads import parallel_map, usable_cores
from mercer.paths import map_splits
from mercer.svm.spaces import Space, decision_batches
from mercer.svm.specification import Specification
from mercer.svm.training import class_pairs, pair_of, pair_targets, train
from mercer.svm.validation import Sample

_SMALL = 200  # rows, below which five folds are worth their cost
_WORTH_THREADS = 500  # rows
_LEAST_SLOPE = 1e-3
_PRIOR = 0.02  # the weight of the belief that probability rises with the decision value
_CERTAINTY = 1e-7  # as in LIBSVM, no pair is surer than this


def calibrate(
    asked: Specification, space: Space, sample: Sample, costs: Sequence[float], memory: int
) -> tuple[np.ndarray, np.ndarray]:
    """LIBSVM's A and B for each cost and pair: P(first class) = 1 / (1 + exp(A·decision + B)), with A < 0."""
    sizes, rng = np.diff(sample.segments), check_random_state(0 if asked.random_state is None else asked.random_state)
    n_folds = min(5 if len(sample.rows) < _SMALL else 3, max(sizes.max(), 2))
    fold = np.concatenate([rng.permutation(size) % n_folds for size in sizes])
    alone = sizes[sample.y] == 1  # a class's only row has to stay in training
    table, own_pairs = np.empty((len(costs), len(sizes) - 1, len(sample.rows))), pair_targets(len(sizes))

    def hold_out(number: int) -> None:
        """Each row keeps only the decisions of its own class's pairs, since those of all pairs may not fit."""
        held, part = np.flatnonzero(fold == number), sample.subset((fold != number) | alone)
        eased = asked._replace(formulation=asked.formulation.for_fold(part))
        trained = train(eased, space, part, costs, memory // usable_cores())
        for _, decisions in decision_batches(space, trained.expansion, [sample.rows[held]], asked.tol):
            batch, held = np.split(held, [decisions.shape[1]])
            by_cost = decisions.reshape(-1, len(costs), len(batch)).swapaxes(0, 1)
            table[:, :, batch] = by_cost[:, own_pairs[sample.y[batch]].T, np.arange(len(batch))]

    def fit_pair(parts: list[tuple[int, slice]]) -> list[tuple[float, float]]:
        _, signs, weights = pair_of(sample, parts)
        return [fit_sigmoid(np.concatenate([own[part] for part in parts]), signs > 0, weights) for own in table]

    threaded = len(sample.rows) > _WORTH_THREADS
    map_splits(hold_out, fold.max() + 1, threaded)
    slopes, shifts = np.array(parallel_map(fit_pair, class_pairs(sample.segments), threaded)).T
    return -slopes, -shifts


def fit_sigmoid(decisions: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The positive slope and the shift of Platt's logistic fit, with his smoothed targets."""
    weights = weights / min(weights.mean(), 1.0)
    n_positive, n_negative = weights[positive].sum(), weights[~positive].sum()
    targets = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    centre, unit = decisions.mean(), decisions.std() or 1.0
    slope, shift = _logistic_newton((decisions - centre) / unit, targets, weights)
    return slope / unit, shift - slope * centre / unit


@jit
def _logistic_newton(x: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    slope, shift, slope_step, shift_step, best = 1.0, 0.0, 0.0, 0.0, np.inf
    for _ in range(200):
        a, b = max(slope + slope_step, _LEAST_SLOPE), shift + shift_step
        # A logarithmic barrier keeps the slope positive, and fades as the evidence grows.
        loss, by_a, by_b, aa, ab, bb = -_PRIOR * np.log(a), -_PRIOR / a, 0.0, _PRIOR / a**2, 0.0, 1e-9
        for k in range(len(x)):
            z = a * x[k] + b
            small = np.exp(-abs(z))
            p = 1 / (1 + small) if z > 0 else small / (1 + small)
            loss += weights[k] * (max(z, 0.0) + np.log(1 + small) - targets[k] * z)
            error, bend = weights[k] * (p - targets[k]), weights[k] * p * (1 - p)
            by_a, by_b = by_a + error * x[k], by_b + error
            aa, ab, bb = aa + bend * x[k] * x[k], ab + bend * x[k], bb + bend
        if loss < best:
            slope, shift, best = a, b, loss
            determinant = aa * bb - ab * ab
            slope_step, shift_step = (
                (ab * by_b - bb * by_a) / determinant,
                (ab * by_a - aa * by_b) / determinant,
            )
            if slope + slope_step < _LEAST_SLOPE:
                slope_step = max(slope / 10, _LEAST_SLOPE) - slope
                shift_step = -(by_b + ab * slope_step) / bb
        else:
            slope_step, shift_step = slope_step / 2, shift_step / 2
        if abs(slope_step) + abs(shift_step) < 1e-5:
            break
    return slope, shift


def probabilities(decisions: np.ndarray, A: np.ndarray, B: np.ndarray, n_classes: int) -> np.ndarray:
    """Couple the pairs' probabilities by the second method of Wu, Lin and Weng (2004), solved directly."""
    first_wins = np.clip(0.5 - 0.5 * np.tanh((decisions.T * A + B) / 2), _CERTAINTY, 1 - _CERTAINTY)
    if n_classes == 2:
        return np.column_stack([first_wins, 1 - first_wins])
    first, second = np.triu_indices(n_classes, 1)
    wins = np.zeros((len(first_wins), n_classes, n_classes))
    wins[:, first, second], wins[:, second, first] = first_wins, 1 - first_wins
    # Minimise Σ (wins[j, i] pᵢ − wins[i, j] pⱼ)² under Σp = 1. Adding 1 to the matrix makes it definite.
    system = 1 - wins * wins.transpose(0, 2, 1)
    system[:, np.arange(n_classes), np.arange(n_classes)] += np.square(wins).sum(axis=1)
    solved = np.maximum(np.linalg.solve(system, np.ones((n_classes, 1)))[..., 0], _CERTAINTY**2)
    return solved / solved.sum(axis=1, keepdims=True)
