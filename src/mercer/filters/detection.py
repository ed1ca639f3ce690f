"""Finding a pattern in a scene that is larger than its filter."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from mercer._machine.jit import array_jit
from mercer.filters.correlation import map_batches, plane_grid, planes_from
from mercer.filters.images import Shape, as_stack, fast_grid, to_spectra
from mercer.filters.scores import FLAT, sidelobe_offsets, sidelobe_ratio

_IMAGE_WINDOW = 41
_NEIGHBOURHOOD = 5  # the side of the square that a proposed place tops
_PROPOSED = 2.5  # its least peak-to-sidelobe ratio in the scene's plane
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
) -> Detections:
    """Propose places from the scene's plane, then score the box at each as a training image would be.

    Clutter beside a target fills its sidelobes in the scene's plane, but is no part of its box.
    """
    stack, kernel = as_stack(scene[None]), as_stack(template[None])
    size, grid = kernel.shape[1:3], plane_grid(template.shape, support)
    offsets = sidelobe_offsets(grid, window, centre, _IMAGE_WINDOW)
    floor = FLAT * abs(stack).max() * abs(kernel).sum()
    places, ratios = _local_maxima(stack, kernel, offsets, floor)
    places = places[_best_apart(places, ratios, min(threshold, _PROPOSED), size, max(overlap, _SAME_PLACE))]

    boxes = np.moveaxis(sliding_window_view(stack[0], size, axis=(0, 1)), 2, 4)
    spectrum, origin = to_spectra(kernel, grid), np.zeros((1, 2), np.intp)

    def score_boxes(batch: slice) -> list[float]:
        planes = planes_from(to_spectra(boxes[tuple(places[batch].T)], grid), spectrum, grid)
        return [_ratios(plane, origin, offsets, floor)[0] for plane in planes]

    scores = np.concatenate([[], *map_batches(score_boxes, len(places), grid)])
    kept = _best_apart(places, scores, threshold, size, overlap)[:max_detections]
    return Detections(places[kept, int(template.ndim == 1) :], scores[kept])


def _local_maxima(
    stack: np.ndarray, kernel: np.ndarray, offsets: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """The places inside the scene where its plane peaks, and their peak-to-sidelobe ratios."""
    n_places = np.subtract(stack.shape[1:3], kernel.shape[1:3]) + 1
    # A mirrored border gives a target at the edge as many sidelobes as any other.
    border = abs(offsets).max(axis=0, initial=0)
    padded = np.pad(stack, [(0, 0), *zip(border, border, strict=True), (0, 0)], mode="symmetric")
    grid = fast_grid(padded.shape[1:3])
    plane = planes_from(to_spectra(padded, grid), to_spectra(kernel, grid), grid)[0]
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
