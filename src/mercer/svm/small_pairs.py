"""Training many small machines at once: pairs of classes, or the fits of many folds. One by one, most of their time
would be Python's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mercer._machine.costs import SMALL_PROBLEM
from mercer.dual import Problem, Settings
from mercer.dual.problem import nearest_start
from mercer.dual.routes import is_always_one_set
from mercer.dual.solver import Paths
from mercer.kernels.sums import segment_sums
from mercer.svm.problems import c_svc, epsilon_svr
from mercer.svm.spaces import KernelSpace, Space
from mercer.svm.validation import Sample

_TINY_CLASS, _GROUP_ROWS = 64, 256  # rows: classes this small form groups, and two groups share a block
_BATCH_VALUES, _VALUE_BYTES = 1 << 18, 256  # variables times costs; the room that each takes, with some to spare


class SmallTask(NamedTuple):
    """A sample's machines, for each of the rising ``costs``. ``guess`` is a coefficient table for the first."""

    space: Space
    sample: Sample
    costs: Sequence[float]
    settings: Settings
    guess: np.ndarray | None

    def runs(self, order: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
        """The machines that are small, in runs that fit the memory. Among many fits, larger ones count as small."""
        is_small = lengths <= SMALL_PROBLEM * min(self.sample.n_fits, 2)
        # A problem on its own would merge twins, or find a linear kernel's w directly.
        if not is_small.all() and isinstance(self.space, KernelSpace) and self.space.gram.twins is None:
            is_small |= is_always_one_set(self.space.gram, lengths, len(self.costs), self.settings.memory)
        order = order[is_small[order]]
        most = min(_BATCH_VALUES, self.settings.memory // _VALUE_BYTES + 1)
        run_of = np.cumsum(lengths[order]) * len(self.costs) // most
        return np.split(order, np.flatnonzero(np.diff(run_of)) + 1) if len(order) else []

    def solve(self, problem: Problem, cells: np.ndarray, edges: np.ndarray, blocks: list[int]) -> Paths | None:
        """``cells`` has each variable's place in a flat coefficient table. None leaves them to be solved one by one."""
        if self.guess is not None:
            problem = problem._replace(start=nearest_start(problem, self.guess.ravel()[cells] / self.costs[0], edges))
        return self.space.solve_many(problem, edges, blocks, self.costs, self.settings)


Solved = tuple[np.ndarray, np.ndarray, Paths]  # the machines' numbers, their coefficients' cells, and their solutions


def _spans(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ranges laid end to end, and where each ends."""
    ends = np.cumsum(counts)
    return np.arange(ends[-1]) + np.repeat(starts + counts - ends, counts), ends


def train_small_pairs(task: SmallTask) -> Iterator[Solved]:
    """The C-SVC of each small pair of classes. They are numbered in LIBSVM's order, for each fit in turn."""
    sample, n_classes = task.sample, task.sample.n_classes
    sizes, classes = np.diff(sample.segments), np.arange(n_classes)
    fits = np.arange(0, len(sizes), n_classes)[:, None]
    first, second = ((fits + side).ravel() for side in np.nonzero(classes[:, None] < classes))
    tiny = sizes <= _TINY_CLASS
    group = ((sizes * tiny).reshape(-1, n_classes).cumsum(axis=1) // _GROUP_ROWS + fits).ravel()
    # The pairs with one key share a block. The others go first, largest first, for an even load on the threads.
    lengths = sizes[first] + sizes[second]
    keys = np.where(tiny[first] & tiny[second], group[first] * len(sizes) + group[second], -lengths)
    for numbers in task.runs(np.argsort(keys, kind="stable"), lengths):
        sides = np.column_stack([first[numbers], second[numbers]]).ravel()
        counts = sizes[sides]
        members, ends = _spans(sample.segments[sides], counts)
        rivals = np.column_stack([second[numbers] - 1, first[numbers]]).ravel() % n_classes
        signs = np.repeat(np.tile([1.0, -1.0], len(numbers)), counts)
        own, cells = keys[numbers], np.repeat(rivals * len(sample.rows), counts) + members
        blocks = [0, *(np.flatnonzero((own[1:] != own[:-1]) | (own[1:] < 0)) + 1).tolist(), len(numbers)]
        problem = c_svc(sample.rows[members], signs, sample.weights[members])
        if paths := task.solve(problem, cells, np.append(0, ends[1::2]), blocks):
            yield numbers, cells, paths


def train_small_regressions(task: SmallTask, epsilon: float) -> Iterator[Solved]:
    """The ε-SVR of each small fit. A row's two variables lie side by side."""
    sample, sizes = task.sample, np.diff(task.sample.segments)
    for numbers in task.runs(np.arange(len(sizes)), 2 * sizes):
        members, ends = _spans(sample.segments[numbers], sizes[numbers])
        edges, y = np.append(0, ends), sample.y[members]
        centres = np.add.reduceat(y, edges[:-1]) / sizes[numbers]  # centred targets keep their digits
        both = epsilon_svr(sample.rows[members], y - centres.repeat(sizes[numbers]), sample.weights[members], epsilon)
        problem = Problem(both.rows.repeat(2), both.target.T.ravel(), both.bound.T.ravel())
        if not (paths := task.solve(problem, members.repeat(2), 2 * edges, list(range(len(edges))))):
            continue
        # Adding up a row's variables rounds Σβ, which the kernel's offset would add to every value.
        merged, places = (
            paths.beta[:, ::2] + paths.beta[:, 1::2],
            np.arange(paths.level.size).reshape(paths.level.shape),
        )
        drift = segment_sums(merged, edges, places.T.copy(), places.size)
        drift -= segment_sums(paths.beta, 2 * edges, places.T.copy(), places.size)
        yield (
            numbers,
            members,
            paths._replace(beta=merged, level=paths.level + centres - task.space.offset * drift[places]),
        )
