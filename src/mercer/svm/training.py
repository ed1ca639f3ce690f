"""From labelled rows to decision functions: one machine, or one for each pair of classes."""

import functools
import itertools
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from mercer._machine.memory import require_memory
from mercer._machine.threads import parallel_map, usable_cores
from mercer.dual import Settings
from mercer.kernels.gram import Mixture
from mercer.kernels.points import canonical
from mercer.svm.class_blocks import sharing_class_blocks
from mercer.svm.expansion import Expansion
from mercer.svm.formulations import Formulation, NuClassification, Task
from mercer.svm.small_pairs import SmallTask
from mercer.svm.spaces import KernelSpace, LinearSpace, Space
from mercer.svm.specification import Specification
from mercer.svm.validation import Sample

_WORTH_THREADS = 200  # rows in a pair
_RELATIVE = 30  # so the default tol is also 3% of what one row can add to a decision value


class Trained(NamedTuple):
    """Machines for several costs. The sums of ``expansion`` run over the costs, for each pair of each fit."""

    expansion: Expansion
    n_iter: np.ndarray
    cut_short: bool


@functools.lru_cache(maxsize=2)
def pair_targets(n_classes: int) -> np.ndarray:
    """For each class, the numbers of its pairs with the other classes in order: LIBSVM's layout."""
    if n_classes <= 2:
        return np.zeros((n_classes, 1), np.int64)
    numbers = np.zeros((n_classes, n_classes), np.int64)
    numbers[np.triu_indices(n_classes, 1)] = np.arange(n_classes * (n_classes - 1) // 2)
    return (numbers + numbers.T)[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)


def class_pairs(segments: np.ndarray, n_fits: int = 1) -> list[list[tuple[int, slice]]]:
    """For each machine, the part of the coefficient table that belongs to each of its classes.

    The table has a column for each training row, and a row for each rival: each class other than that row's own.
    """
    spans = [slice(start, stop) for start, stop in itertools.pairwise(segments.tolist())]
    if len(spans) == n_fits:
        return [[(0, span)] for span in spans]
    n_classes = len(spans) // n_fits
    return [
        [(b - 1, spans[first + a]), (a, spans[first + b])]
        for first in range(0, len(spans), n_classes)
        for a, b in itertools.combinations(range(n_classes), 2)
    ]


def pair_of(sample: Sample, parts: list[tuple[int, slice]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One machine's rows, its signs or targets, and its weights. The earlier class is the positive one."""
    if len(parts) == 1:
        return sample.rows[parts[0][1]], sample.y[parts[0][1]], sample.weights[parts[0][1]]
    (_, first), (_, second) = parts
    rows = np.concatenate([sample.rows[first], sample.rows[second]])
    signs = np.ones(len(rows))
    signs[first.stop - first.start :] = -1
    return rows, signs, np.concatenate([sample.weights[first], sample.weights[second]])


def train(
    asked: Specification,
    space: Space,
    sample: Sample,
    costs: Sequence[float],
    memory: int,
    guess: np.ndarray | None = None,
) -> Trained:
    """Train every machine for each of the rising ``costs``. ``guess`` is a coefficient table over the sample's rows."""
    tol, formulation = float(asked.tol), asked.formulation
    if isinstance(space, KernelSpace) and sample.n_classes > 2:
        gram, memory = sharing_class_blocks(space.gram, sample, memory)
        space = KernelSpace(gram)
    settings = Settings(
        float(formulation.tolerance(tol, sample)), int(asked.max_iter), memory, relative=_RELATIVE * tol
    )
    trained = _train_pairs(formulation, space, sample, costs, settings, guess)
    if trained.cut_short:
        warnings.warn(
            f"Solver terminated early (max_iter={asked.max_iter}).  Consider pre-processing your data with "
            "StandardScaler or MinMaxScaler.",
            ConvergenceWarning,
            stacklevel=3,
        )
    elif isinstance(formulation, NuClassification):
        mixture = trained.expansion.mixture
        formulation.report_zero_margins(
            [not mixture.weights[parts[0]].any() for parts in class_pairs(mixture.segments)]
        )
    return trained


def _train_pairs(
    formulation: Formulation,
    space: Space,
    sample: Sample,
    costs: Sequence[float],
    settings: Settings,
    guess: np.ndarray | None,
) -> Trained:
    n_classes, n_rows, n_costs = sample.n_classes, len(sample.rows), len(costs)
    n_rivals, n_pairs = max(n_classes - 1, 1), max(n_classes * (n_classes - 1) // 2, 1) * sample.n_fits
    require_memory(16 * n_costs * n_rivals * n_rows + 500 * n_pairs, f"A model of {n_classes:,} classes")
    entries: list[tuple[np.ndarray, ...]] = []
    intercepts, n_iter = np.empty((n_costs, n_pairs)), np.empty((n_costs, n_pairs), np.int32)
    normals: list[tuple[np.ndarray, Any]] = []
    sparse = isinstance(space, LinearSpace) and sp.issparse(space.X) and n_pairs > 1
    # Shared by cores rather than by threads, so that n_jobs cannot change a result.
    settings = settings._replace(memory=settings.memory // min(n_pairs, usable_cores()))

    def keep(cells: np.ndarray, coefficients: np.ndarray) -> None:
        """A table over all the rows could be far larger than the model, so only what is not zero is kept."""
        used = np.flatnonzero(coefficients.any(axis=0))
        rivals, rows = np.divmod(cells[used], n_rows)
        entries.append((rivals.astype(np.int32), rows.astype(np.int32), coefficients.take(used, axis=1)))

    def keep_normals(pairs: Any, found: Any) -> None:
        """``found`` has those pairs' rows for each cost in turn."""
        places = np.add.outer(np.arange(n_costs), pairs * n_costs).ravel()
        normals.append((places, sp.csr_array(found) if sparse else found))

    def train_pair(numbered: tuple[int, list[tuple[int, slice]]]) -> bool:
        pair, parts = numbered
        start = None if guess is None else np.concatenate([guess[part] for part in parts])
        machines = formulation.solve(Task(space, formulation.problem(*pair_of(sample, parts)), costs, settings, start))
        cells = [np.arange(rival * n_rows + span.start, rival * n_rows + span.stop) for rival, span in parts]
        keep(np.concatenate(cells), np.array([machine.coef for machine in machines]))
        for cost, machine in enumerate(machines):
            intercepts[cost, pair], n_iter[cost, pair] = machine.intercept, min(machine.n_iter, 2**31 - 1)
        if machines[0].normal is not None:
            keep_normals(pair, np.array([machine.normal for machine in machines]))
        return any(machine.cut_short for machine in machines)

    left, cut_short = np.ones(n_pairs, bool), False
    if n_pairs > 1 and costs[-1] < np.inf:
        for pairs, cells, paths in formulation.solve_small(SmallTask(space, sample, costs, settings, guess)):
            keep(cells, paths.beta)
            intercepts[:, pairs], n_iter[:, pairs], left[pairs] = paths.level, paths.n_iter, False
            cut_short |= paths.cut_short
            if paths.normals is not None:
                keep_normals(pairs, paths.normals)
    if left.any():
        pairs_left = itertools.compress(enumerate(class_pairs(sample.segments, sample.n_fits)), left)
        cut_short |= any(
            parallel_map(
                train_pair, pairs_left, n_pairs > 1 and 2 * n_rows > _WORTH_THREADS * (len(sample.segments) - 1)
            )
        )
    used, table = _coefficient_table(entries, n_costs, n_rivals, n_rows)
    support = sample.subset(used)
    targets = pair_targets(n_classes)[:, None] * n_costs + np.arange(n_costs)[:, None]
    targets = (
        targets.reshape(1, n_classes, -1)
        + np.arange(0, intercepts.size, intercepts.size // sample.n_fits)[:, None, None]
    )
    mixture = Mixture(support.rows, table, support.segments, targets.reshape(-1, n_costs * n_rivals), intercepts.size)
    return Trained(Expansion(mixture, intercepts.T.ravel(), _stack(normals)), n_iter, cut_short)


def _coefficient_table(entries: list[Any], n_costs: int, n_rivals: int, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are support vectors, and the table over those. ``entries`` is emptied as that fills."""
    used = np.zeros(n_rows, bool)
    for _, rows, _ in entries:
        used[rows] = True
    places = used.cumsum() - 1
    table = np.zeros((n_costs, n_rivals * (places[-1] + 1)))
    while entries:
        rivals, rows, coefficients = entries.pop()
        cells = rivals * (places[-1] + 1) + places[rows]
        for cost in range(n_costs):
            table[cost][cells] = coefficients[cost]
    return used, table.reshape(n_costs * n_rivals, -1)


def _stack(normals: list[tuple[np.ndarray, Any]]) -> Any:
    """One matrix, from blocks of its rows with their places."""
    if not normals:
        return None
    places, blocks = zip(*normals, strict=True)
    if sp.issparse(blocks[0]):
        return canonical(sp.vstack(blocks, format="csr")[np.concatenate(places).argsort()])
    joined = np.empty((sum(map(len, places)), blocks[0].shape[1]))
    for own, block in normals:
        joined[own] = block
    return joined
