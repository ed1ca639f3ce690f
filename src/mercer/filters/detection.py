"""Finding a pattern in a scene that is larger than its filter."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from mercer._machine.jit import array_jit
from mercer._machine.threads import single_threaded_blas
from mercer.filters.correlation import correlate, map_batches, plane_grid, planes_from
from mercer.filters.images import Shape, as_stack, fast_grid, from_spectra, to_spectra
from mercer.filters.scores import COLUMN, FLAT, PSR, ROW, measure_planes, sidelobe_offsets, sidelobe_ratio

_BOX_WINDOW = 41  # the default side of the sidelobes' square, in an image
_NEIGHBOURHOOD = 5  # the side of the square that a proposed place tops
_PROPOSED = 2.5  # its least peak-to-sidelobe ratio in the scene's plane
_ALIKE = 0.8  # the correlation of two planes from which a box is taken to show the same thing as an example
_MOST_PASSES = 100  # over the scene, to propose places for single examples
_SAME_PLACE = 0.6  # proposals that overlap by more are one, which bounds their number by the scene's area


class Detections(NamedTuple):
    """The places where a filter found its pattern, best first.

    Attributes
    ----------
    positions : ndarray of int, of shape (n_found, 2), or (n_found, 1) in a signal
        The scene's row and column under the filter's first pixel, its top left corner.
    scores : ndarray of shape (n_found,)
        The peak-to-sidelobe ratios.
    """

    positions: np.ndarray
    scores: np.ndarray


def detect(
    scene: np.ndarray,
    template: np.ndarray,
    support: str,
    threshold: float,
    overlap: float,
    max_detections: int | None,
    window: int | None,
    centre: int,
    examples: np.ndarray | None,
) -> Detections:
    """Propose places from the scene's plane, then score the box at each as a training image would be.

    Clutter beside a target fills its sidelobes in the scene's plane, but is no part of its box. No threshold suits
    every pattern, since the examples of a smooth or varied one score no more than clutter does. So a box also counts,
    and wins any overlap, if its whole plane is like that of one of the ``examples``.
    """
    stack, kernel = as_stack(scene[None]), as_stack(template[None])
    size, grid = kernel.shape[1:3], plane_grid(template.shape, support)
    offsets = sidelobe_offsets(grid, window, centre, _BOX_WINDOW)
    floor = FLAT * abs(stack).max() * abs(kernel).sum()
    spectrum, origin = to_spectra(kernel, grid), np.zeros((1, 2), np.intp)

    def propose(kernels: np.ndarray) -> np.ndarray:
        places, ratios = _local_maxima(stack, kernels, offsets, FLAT * abs(stack).max() * abs(kernels[0]).sum())
        return places[_best_apart(places, ratios, min(threshold, _PROPOSED), size, max(overlap, _SAME_PLACE))]

    places, known = propose(kernel), np.empty((0, grid[0] * grid[1]))
    if examples is not None:
        own = correlate(examples, template, support).reshape(-1, *grid)
        known, peaks = _unit(own), measure_planes(own, offsets)
        # The filter's peak may miss a weak example's place. The template whose response is the likeness does not.
        if len(weak := known[(peaks[:, PSR] < threshold) | peaks[:, [ROW, COLUMN]].any(axis=1)]):
            weak = weak[:: -(-len(weak) // _MOST_PASSES)]
            matched = from_spectra(to_spectra(weak.reshape(-1, *grid, 1)) * spectrum, grid)
            places = np.r_[places, propose(matched[:, : size[0], : size[1]])]

    boxes = np.moveaxis(sliding_window_view(stack[0], size, axis=(0, 1)), 2, 4)

    def score_boxes(batch: slice) -> np.ndarray:
        planes = planes_from(to_spectra(boxes[tuple(places[batch].T)], grid), spectrum, grid)
        likeness = (_unit(planes) @ known.T).max(axis=1, initial=0)
        return np.c_[[_ratios(plane, origin, offsets, floor)[0] for plane in planes], likeness]

    with single_threaded_blas():
        scores, likeness = np.vstack([np.empty((0, 2)), *map_batches(score_boxes, len(places), grid)]).T
    ranks = np.where(likeness >= _ALIKE, scores.max(initial=threshold) * (1 + likeness), scores)
    kept = sorted(_best_apart(places, ranks, threshold, size, overlap), key=lambda k: -scores[k])[:max_detections]
    return Detections(places[kept, int(template.ndim == 1) :], scores[kept])


def _unit(planes: np.ndarray) -> np.ndarray:
    """Planes as rows whose dot products are their correlations."""
    rows = planes.reshape(len(planes), -1)
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny)


def _local_maxima(
    stack: np.ndarray, kernels: np.ndarray, offsets: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """The places inside the scene where the greatest of its planes peaks, and their peak-to-sidelobe ratios."""
    n_places = np.subtract(stack.shape[1:3], kernels.shape[1:3]) + 1
    # A mirrored border gives a target at the edge as many sidelobes as any other.
    border = abs(offsets).max(axis=0, initial=0)
    padded = np.pad(stack, [(0, 0), *zip(border, border, strict=True), (0, 0)], mode="symmetric")
    grid = fast_grid(padded.shape[1:3])
    spectrum = to_spectra(padded, grid)
    planes = (planes_from(spectrum, to_spectra(kernel[None], grid), grid)[0] for kernel in kernels)
    plane = functools.reduce(np.maximum, planes)
    inside = plane[border[0] :, border[1] :][: n_places[0], : n_places[1]]
    places = np.argwhere(inside == ndimage.maximum_filter(inside, _NEIGHBOURHOOD))
    return places, _ratios(plane, np.ascontiguousarray(places + border), offsets, floor)


@array_jit
def _ratios(plane: np.ndarray, places: np.ndarray, offsets: np.ndarray, floor: float) -> np.ndarray:
    ratios = np.empty(len(places))
    for k in range(len(places)):
        ratios[k] = sidelobe_ratio(plane, places[k, 0], places[k, 1], offsets, floor)
    return ratios


def _best_apart(places: np.ndarray, scores: np.ndarray, least: float, size: Shape, overlap: float) -> list[int]:
    """Those that score at least ``least``, best first, less any that overlaps a kept one by too much."""
    order = np.flatnonzero(scores >= least)
    order = order[np.argsort(-scores[order], kind="stable")]
    clash = np.outer(*(1 - abs(np.arange(1 - side, side)) / side for side in size)) > overlap
    taken = np.zeros(places.max(axis=0, initial=0) + clash.shape, bool)  # shifted by size - 1, to fit `clash`
    kept = []
    for k, (row, column) in zip(order.tolist(), places[order].tolist(), strict=True):
        if not taken[row + size[0] - 1, column + size[1] - 1]:
            kept.append(k)
            taken[row : row + len(clash), column : column + clash.shape[1]] |= clash
    return kept
