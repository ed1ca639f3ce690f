"""What kernel ridge says of held-out rows, for many penalties and splits, by the route that is modelled to be quickest.

Leaving a few rows F out needs no refit. With H = P(M + αI)⁻¹P, their weighted residuals are (H_FF)⁻¹u_F.
Large folds get one Krylov space each, which serves every penalty, and all of them share each pass over the matrix.
Where neither pays, each split is solved alone.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mercer._machine.costs import COSTS, EIGENVECTORS, INVERSE, KRYLOV_STEP, LONE_FIT, REDUCTION
from mercer._machine.threads import check_cancelled
from mercer.kernel_ridge.krylov import shifted_solutions
from mercer.kernel_ridge.solving import product_time, solve
from mercer.kernel_ridge.system import Factor, System, factor_time, finite, kernel_sums
from mercer.kernels.gram import Gram
from mercer.linalg.eigen import leading_eigenpairs
from mercer.linalg.lapack import mirrored
from mercer.linalg.rounding import GRAM_RESOLUTION
from mercer.linalg.symmetric import symmetric_product

Split = tuple[Any, np.ndarray]  # rows to train on, or None for all the others; and rows to answer for
_LEAST_STEPS = 30  # with time for fewer, a Krylov space is not worth starting
_RESOLVED = GRAM_RESOLUTION / 100  # the least eigenvalue, beside the trace, with which an inverse keeps seven digits


def held_out_scores(
    gram: Gram,
    Y: np.ndarray,
    weights: Any,
    fit_intercept: bool,
    splits: Sequence[Split],
    alphas: np.ndarray,
    memory: float,
) -> list[np.ndarray]:
    """For each split, the scores of its held-out rows, of shape (n_alphas, n_targets, n_held_out)."""
    whole, found = System(gram, Y, weights, fit_intercept), dict[int, np.ndarray]()
    places, counts = np.full(len(Y), -1), (len(alphas), Y.shape[1])
    places[whole.rows] = np.arange(whole.size)
    omitting = [at for at, split in enumerate(splits) if _only_omits(split, places, whole.size)]
    if omitting and 40 * whole.size**2 < memory:
        omitted = [places[splits[at][1]] for at in omitting]
        refits = _refit_time([whole.size - len(rows) for rows in omitted], *counts)
        if (own := _inverse_time(whole.size, omitted, *counts)) < refits:
            if most_steps := _affordable_steps(whole, len(omitting), own, memory):
                systems = [_system_of(whole, Y, weights, splits[at]) for at in omitting]
                found = _by_krylov(whole, systems, omitting, splits, alphas, most_steps, memory)
            found = found or _by_inverse(whole, Y, dict(zip(omitting, omitted, strict=True)), alphas)
    # Rows of no weight are left out of every fit, so one fit serves all the splits that leave out only such.
    idle = [at for at, (train, test) in enumerate(splits) if train is None and (places[test] < 0).all()]
    if idle:
        solutions = solve(whole, alphas, memory)
        found |= {at: whole.scores(solutions, splits[at][1]) for at in idle}
    rest = [at for at in range(len(splits)) if at not in found]
    refits = _refit_time([len(Y) - len(test) if train is None else len(train) for train, test in splits], *counts)
    if rest and (most_steps := _affordable_steps(whole, len(rest), refits * len(rest) / len(splits), memory)):
        systems = [_system_of(whole, Y, weights, splits[at]) for at in rest]
        found |= _by_krylov(whole, systems, rest, splits, alphas, most_steps, memory)
    for at in rest:
        if at not in found:
            system = _system_of(whole, Y, weights, splits[at])
            found[at] = system.scores(solve(system, alphas, memory), splits[at][1])
    return [found[at] for at in range(len(splits))]


def _system_of(whole: System, Y: np.ndarray, weights: Any, split: Split) -> System:
    train = np.delete(np.arange(len(Y)), split[1]) if split[0] is None else split[0]
    return System(whole.gram, Y, weights, whole.fit_intercept, train)


def _only_omits(split: Split, places: np.ndarray, size: int) -> bool:
    """Whether every row is on one side, once, and the held-out ones have weight but not all of it."""
    train, test = split
    if not 0 < len(test) < size or (places[test] < 0).any():
        return False
    return train is None or bool((np.bincount(np.r_[train, test], minlength=len(places)) == 1).all())


def _targets_time(size: int, n_targets: int) -> float:
    """Of solving for the targets with one penalty, once the matrix is factorised."""
    return 2 * n_targets * size**2 * COSTS.product


def _refit_time(sizes: list[int], n_alphas: int, n_targets: int) -> float:
    solves = n_alphas * sum(LONE_FIT + _targets_time(size, n_targets) for size in sizes)
    return solves + min(n_alphas, REDUCTION) * sum(map(factor_time, sizes))


def _inverse_time(size: int, omitted: list[np.ndarray], n_alphas: int, n_targets: int) -> float:
    solves = n_alphas * (_targets_time(size, n_targets) + sum(2 * factor_time(len(rows)) for rows in omitted))
    if INVERSE * n_alphas <= EIGENVECTORS:
        return solves + factor_time(size) * INVERSE * n_alphas
    blocks = n_alphas * sum(len(rows) ** 2 for rows in omitted) * size * 2 * COSTS.product
    return solves + blocks + factor_time(size) * EIGENVECTORS


def _affordable_steps(whole: System, n_splits: int, rival: float, memory: float) -> int:
    """How many steps take a rival's time. No model knows how many are needed, so at worst the time is doubled."""
    n_lines, size = n_splits * len(whole.targets), whole.size
    if 16 * size**2 < memory:
        step = size**2 * (COSTS.read + 3 * n_lines * COSTS.product) + KRYLOV_STEP
    else:
        step = product_time(whole, n_lines)
    growth = n_lines * size * COSTS.read  # for each earlier step, which a new direction is held apart from
    steps = (np.sqrt(step**2 + 2 * growth * rival) - step) / growth
    steps = min(int(steps), int(memory / (16 * n_lines * size)), size)
    return steps if steps >= _LEAST_STEPS else 0


def _by_krylov(
    whole: System,
    systems: list[System],
    numbers: list[int],
    splits: Sequence[Split],
    alphas: np.ndarray,
    most_steps: int,
    memory: float,
) -> dict[int, np.ndarray]:
    """The scores by split, or none. Each system's vectors are spread over all the rows, with zeros for the others."""
    gram, rows, n_targets = whole.gram, whole.rows, len(whole.targets)
    roots, units, targets = np.zeros((3, len(systems), n_targets, whole.size))
    places = [rows.searchsorted(system.rows) for system in systems]
    for at, (system, own) in enumerate(zip(systems, places, strict=True)):
        roots[at][:, own], units[at][:, own], targets[at][:, own] = system.root, system.unit, system.targets
    roots, units, targets = (lines.reshape(-1, whole.size) for lines in (roots, units, targets))
    stored = gram.block(rows, rows) if 16 * whole.size**2 < memory else None

    def projected(vectors: np.ndarray) -> np.ndarray:
        return vectors - np.vecdot(vectors, units)[:, None] * units

    def times(vectors: np.ndarray) -> np.ndarray:
        lines = roots * projected(vectors)
        if stored is None:
            return projected(roots * kernel_sums(gram, rows, lines, rows))
        return projected(roots * finite(symmetric_product(stored, lines) + gram.offset * lines.sum(1, keepdims=True)))

    if not alphas.all() or (solutions := shifted_solutions(times, alphas, targets, most_steps)) is None:
        return {}
    each = zip(numbers, systems, places, np.split(solutions, len(systems), axis=1), strict=True)
    return {at: system.scores(own[..., kept], splits[at][1]) for at, system, kept, own in each}


def _by_inverse(
    whole: System, Y: np.ndarray, omitted: dict[int, np.ndarray], alphas: np.ndarray
) -> dict[int, np.ndarray]:
    """The scores by split, or none if they would be inaccurate. Sets of one length are solved in one call."""
    numbers: dict[int, list[int]] = {}
    for at, rows in omitted.items():
        numbers.setdefault(len(rows), []).append(at)
    stacks = [np.array([omitted[at] for at in own]) for own in numbers.values()]
    found = [np.empty((len(alphas), *stack.shape, Y.shape[1])) for stack in stacks]
    for at, inverse in enumerate(_inverses(whole, stacks, alphas)):
        if inverse is None:
            return {}
        solutions, blocks = inverse
        for stack, block, scores in zip(stacks, blocks, found, strict=True):
            scores[at] = Y[whole.rows[stack]] - np.linalg.solve(block, solutions[stack]) / whole.root[stack, None]
    each = zip(numbers.values(), found, strict=True)
    return {at: own for ats, scores in each for at, own in zip(ats, scores.transpose(1, 0, 3, 2), strict=True)}


def _inverses(whole: System, stacks: list[np.ndarray], alphas: np.ndarray) -> Iterator[Any]:
    """For each penalty, the solutions as columns and each stack's blocks of H; or None if rounding spoils them."""
    size = whole.size
    matrix = finite(whole.matrix()[:size])
    floor = _RESOLVED * abs(matrix.trace())
    if INVERSE * len(alphas) <= EIGENVECTORS:
        for alpha in alphas.tolist():
            if not (factor := Factor(matrix.copy("F"), alpha)):
                yield None
                return
            solutions, along = np.split(factor.solve(np.r_[whole.targets, [whole.unit]]), [-1])
            H = mirrored(factor.invert())
            H -= np.outer(along, whole.unit).T
            blocks = [H[stack[:, :, None], stack[:, None]] for stack in stacks]
            yield (solutions.T, blocks) if alpha > floor or floor * H.trace() < 1 else None
        return
    values, vectors = leading_eigenpairs(matrix, size)
    vectors -= np.outer(whole.unit @ vectors, whole.unit).T
    coordinates, parts = whole.targets @ vectors, [vectors[stack] for stack in stacks]
    for alpha in alphas.tolist():
        check_cancelled()
        if not values[-1] + alpha > floor:
            yield None
            return
        factors = 1 / (values + alpha)
        yield vectors @ (coordinates * factors).T, [(part * factors) @ part.swapaxes(1, 2) for part in parts]
