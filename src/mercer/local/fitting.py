"""From the parts to a fitted model in each cell.

A sample divides the rows into regions. Each region is then gathered in one place, and divided exactly. With about
√cells regions, neither one region nor the number of transfers between parts and regions grows fast.
"""

import contextlib
import functools
import math
import warnings
from dataclasses import replace

import numpy as np

from mercer._machine.memory import MEGABYTE, memory_budget
from mercer._machine.threads import limit_threads, single_threaded_blas, thread_count
from mercer._parts import Part, Parts, Progress, Tally
from mercer.local.cells import Cell, CellFitter
from mercer.local.tree import Members, Split, graft, grow, members_of

_SAMPLE_FOR_A_REGION = 1024  # rows
_BYTES_FOR_A_PAIR = 4  # of a model's rows, if it holds their Gram matrix in float32


def fit_cells(
    parts: Parts, fit: CellFitter, cell_size: int, overlap: float, progress: Progress | None
) -> tuple[list[Split], list[Cell]]:
    n_regions = max(math.isqrt(parts.n_rows // cell_size // 4), 1)
    sample, leaf_cells = parts.sample(_SAMPLE_FOR_A_REGION * n_regions), parts.n_rows / cell_size / n_regions
    top = grow(sample, Members(np.arange(sample.n_rows)), n_regions, overlap, leaf_cells)[0]
    own, held = np.sum(list(parts.map(functools.partial(_count, top))), axis=0)
    n_cells, largest = (-(-own // cell_size)).tolist(), min(cell_size * (1 + overlap), parts.n_rows)
    route, divide = functools.partial(_route, top), functools.partial(_divide, top, overlap)
    # scikit-learn swaps the process's warning filters as it works, and threads can leave the wrong ones.
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        if (at_once := _at_once(largest, sum(n_cells))) > 1:
            stack.enter_context(limit_threads(at_once))
            stack.enter_context(single_threaded_blas())
            fit = replace(fit, cache_size=memory_budget() / at_once / MEGABYTE)
        regions = parts.map_pieces(
            route, divide, fit, held, n_cells, Tally(progress, sum(n_cells)).advance, at_once > 1
        )
    return graft(top, [splits for splits, _ in regions]), [cell for _, fitted in regions for cell in fitted]


def _at_once(n_rows: float, n_cells: int) -> int:
    """How many cells to fit side by side: as many as have room, unless one cell on every thread would be quicker."""
    count = min(thread_count(), n_cells, int(memory_budget() / (_BYTES_FOR_A_PAIR * n_rows**2)))
    return count if count**2 >= thread_count() else 1


def _count(top: list[Split], part: Part) -> np.ndarray:
    """Each region's own rows, and all that it holds."""
    regions = members_of(top, part.present(), range(len(top) + 1))
    return np.transpose([(len(region.own), len(region.rows)) for region in regions])


def _route(top: list[Split], wanted: range, part: Part) -> list[Part]:
    part = part.present()
    return [part.take(np.sort(region.rows)) for region in members_of(top, part, wanted)]


def _divide(
    top: list[Split], overlap: float, region: int, n_cells: int, part: Part
) -> tuple[list[Split], list[tuple[Part, int]]]:
    """The region's splits; and each cell's rows, with the number of its own, which come first."""
    splits, cells = grow(part, members_of(top, part, range(region, region + 1))[0], n_cells, overlap)
    return splits, [(part.take(cell.rows), len(cell.own)) for cell in cells]
