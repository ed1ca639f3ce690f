"""Training all the small pairs of classes at once. One by one, most of their time would be Python's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mercer.dual import Settings
from mercer.dual.small import SMALL_PROBLEM
from mercer.dual.solver import Paths, solve_many
from mercer.kernels.gram import Gram
from mercer.svm.problems import c_svc

_TINY_CLASS, _GROUP_ROWS = 64, 256  # rows: classes this small form groups, and two groups share a block
_BATCH_VALUES, _VALUE_BYTES = 1 << 18, 256  # variables times costs; the room that each takes, with some to spare


class SolvedPairs(NamedTuple):
    numbers: np.ndarray  # in LIBSVM's order of the pairs
    cells: np.ndarray  # each variable's place in a flat coefficient table
    paths: Paths


def train_small_pairs(
    gram: Gram, rows: np.ndarray, weights: np.ndarray, segments: np.ndarray, costs: Sequence[float], settings: Settings
) -> Iterator[SolvedPairs]:
    """The C-SVC of each small pair. ``segments`` divides the ``rows`` and ``weights`` into classes."""
    sizes, classes = np.diff(segments), np.arange(len(segments) - 1)
    first, second = np.nonzero(classes[:, None] < classes)
    tiny = sizes <= _TINY_CLASS
    group = np.cumsum(sizes * tiny) // _GROUP_ROWS
    # The pairs with one key share a block. The others go first, largest first, for an even load on the threads.
    lengths = sizes[first] + sizes[second]
    keys = np.where(tiny[first] & tiny[second], group[first] * len(sizes) + group[second], -lengths)
    order = np.argsort(keys, kind="stable")
    order = order[lengths[order] <= SMALL_PROBLEM]
    batch_of = np.cumsum(lengths[order]) * len(costs) // min(_BATCH_VALUES, settings.memory // _VALUE_BYTES + 1)
    for numbers in np.split(order, np.flatnonzero(np.diff(batch_of)) + 1) if len(order) else ():
        sides = np.column_stack([first[numbers], second[numbers]]).ravel()
        counts = sizes[sides]
        ends = np.cumsum(counts)
        members = np.arange(ends[-1]) + np.repeat(segments[sides] + counts - ends, counts)
        rivals = np.column_stack([second[numbers] - 1, first[numbers]]).ravel()
        problem = c_svc(rows[members], np.repeat(np.tile([1.0, -1.0], len(numbers)), counts), weights[members])
        own = keys[numbers]
        blocks = [0, *(np.flatnonzero((own[1:] != own[:-1]) | (own[1:] < 0)) + 1).tolist(), len(numbers)]
        paths = solve_many(gram, problem, np.append(0, ends[1::2]), blocks, costs, settings)
        yield SolvedPairs(numbers, np.repeat(rivals * len(rows), counts) + members, paths)
