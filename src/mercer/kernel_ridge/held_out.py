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
    places = np.full(len(Y), -1)
    places[whole.rows] = np.arange(whole.size)
    omitting = [at for at, split in enumerate(splits) if _only_omits(split, places, whole.size)]
    if omitting and 40 * whole.size**2 < memory:
        omitted = [places[splits[at][1]] for at in omitting]
        refits = _refit_time([whole.size - len(rows) for rows in omitted], len(alphas))
        if (own := _inverse_time(whole.size, omitted, len(alphas))) < refits:
            if most_steps := _affordable_steps(whole, len(omitting), own, memory):
                systems = [_system_of(whole, Y, weights, splits[at]) for at in omitting]
                found = _by_krylov(whole, systems, omitting, splits, alphas, most_steps, memory)
            if not found and (residuals := _omitted_residuals(whole, omitted, alphas)) is not None:
                each = zip(omitting, omitted, residuals, strict=True)
                found = {at: Y[splits[at][1]].T - own / whole.root[rows] for at, rows, own in each}
    # Rows of no weight are left out of every fit, so one fit serves all the splits that leave out only such.
    idle = [at for at, (train, test) in enumerate(splits) if train is None and (places[test] < 0).all()]
    if idle:
        solutions = solve(whole, alphas, memory)
        found |= {at: whole.scores(solutions, splits[at][1]) for at in idle}
    rest = [at for at in range(len(splits)) if at not in found]
    refits = _refit_time([len(Y) - len(test) if train is None else len(train) for train, test in splits], len(alphas))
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


def _refit_time(sizes: list[int], n_alphas: int) -> float:
    return sum(factor_time(size) * min(n_alphas, REDUCTION) + LONE_FIT * n_alphas for size in sizes)


def _inverse_time(size: int, omitted: list[np.ndarray], n_alphas: int) -> float:
    solves = n_alphas * sum(2 * factor_time(len(rows)) for rows in omitted)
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


def _omitted_residuals(whole: System, omitted: list[np.ndarray], alphas: np.ndarray) -> list[np.ndarray] | None:
    """For each set of rows, their weighted residuals, of shape (n_alphas, n_targets, n_rows); None if inaccurate."""
    lengths = np.array([len(rows) for rows in omitted])
    numbers = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
    stacks = [np.array([omitted[at] for at in own]) for own in numbers]  # sets of one length are solved in one call
    found = [np.empty((len(stack), len(alphas), len(whole.targets), stack.shape[1])) for stack in stacks]
    for at, inverse in enumerate(_inverses(whole, stacks, alphas)):
        if inverse is None:
            return None
        solutions, blocks = inverse
        for stack, block, residuals in zip(stacks, blocks, found, strict=True):
            residuals[:, at] = np.linalg.solve(block, solutions.T[stack]).swapaxes(1, 2)
    by_number: Any = {
        at: own for ats, stack in zip(numbers, found, strict=True) for at, own in zip(ats, stack, strict=True)
    }
    return [by_number[at] for at in range(len(omitted))]


def _inverses(whole: System, stacks: list[np.ndarray], alphas: np.ndarray) -> Iterator[Any]:
    """For each penalty, the solutions and each stack's blocks of H; or None where rounding would spoil them."""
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
            yield (solutions, blocks) if alpha > floor or floor * H.trace() < 1 else None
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
        yield (coordinates * factors) @ vectors.T, [(part * factors) @ part.swapaxes(1, 2) for part in parts]
