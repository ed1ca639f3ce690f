"""Correlation planes, and the peaks of many images against many filters."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer._machine.aligned import aligned_empty
from mercer._machine.jit import inlined, jit
from mercer._machine.simd import fma, item, load, maximum, spread, store, where_less
from mercer._machine.threads import limit_threads, parallel_map, thread_count
from mercer.filters.images import Shape, as_stack, from_spectra, stack_shape, to_spectra
from mercer.filters.lane_fft import LANES, POINT, Plan, inverse_transform, load_point, plan_transform, store_point
from mercer.filters.scores import N_MEASURES, Peaks, measure_peak, measure_planes, sidelobe_offsets

_BATCH_PIXELS = 1 << 15  # of the planes that one task holds for one filter
_THREAD_PIXELS = 1 << 13  # less is not worth a thread
# Lanes pay once a few are filled. Their transform is quadratic in each prime factor of the plane's sides.
_FEWEST_LANES = 3
_LARGEST_RADIX = 300


def plane_grid(shape: Shape, support: str) -> Shape:
    """The height and width of the planes for images of this shape."""
    size = stack_shape(shape)[:2]
    return size if support == "circular" else tuple(2 * side if side > 1 else 1 for side in size)


def planes_from(spectra: np.ndarray, filter_spectrum: np.ndarray, grid: Shape) -> np.ndarray:
    """c(s) = Σₚ x(p + s)·h(p), summed over the channels, from the spectra of images x and of one filter h."""
    products = spectra * filter_spectrum.conj()
    return from_spectra(products.sum(axis=3) if products.shape[3] > 1 else products[..., 0], grid)


def correlate(images: np.ndarray, template: np.ndarray, support: str) -> np.ndarray:
    """The plane of each image with one filter."""
    grid = plane_grid(template.shape, support)
    spectrum = to_spectra(as_stack(template[None]), grid)
    planes = np.empty((len(images), *grid))

    def fill(batch: slice) -> None:
        planes[batch] = planes_from(to_spectra(as_stack(images[batch]), grid), spectrum, grid)

    map_batches(fill, len(images), grid)
    return planes[:, 0] if template.ndim == 1 else planes


class Matcher:
    """Filters of one shape, transformed once, to be matched against any number of images."""

    def __init__(self, filters: np.ndarray, support: str) -> None:
        self.filters, self.support = filters, support
        grid = self.grid = plane_grid(filters.shape[1:], support)
        plans = plan_transform(grid[0]), plan_transform(grid[1])
        largest_radix = max(plan.radices.max(initial=1) for plan in plans)
        if len(filters) >= _FEWEST_LANES and largest_radix <= _LARGEST_RADIX:
            groups = [filters[start : start + LANES] for start in range(0, len(filters), LANES)]
            self.spectra = parallel_map(functools.partial(_pack, grid=grid), groups)
            self.measure = functools.partial(_measure_in_lanes, plans=plans)
        else:
            self.spectra = list(to_spectra(as_stack(filters), grid))
            self.measure = functools.partial(_measure_singly, grid=grid)

    def peaks(self, images: np.ndarray, window: int | None, centre: int) -> Peaks:
        """The peak of every image with every filter, as arrays that start (n_images, n_filters)."""
        offsets = sidelobe_offsets(self.grid, window, centre)

        def measure_batch(batch: slice) -> np.ndarray:
            return self.measure(to_spectra(as_stack(images[batch]), self.grid), self.spectra, offsets)

        table = np.concatenate(map_batches(measure_batch, len(images), self.grid))
        return Peaks.from_table(table[:, : len(self.filters)], self.grid, self.filters.ndim == 2)


def map_batches(task: Callable[[slice], Any], n_images: int, grid: Shape) -> list[Any]:
    """Run ``task`` on batches of images that fit in cache, with one thread for each."""
    n_pixels = grid[0] * grid[1]
    share = max(-(-n_images // thread_count()), _THREAD_PIXELS // n_pixels)
    size = max(1, min(share, _BATCH_PIXELS // n_pixels))

    def run(start: int) -> Any:
        with limit_threads(1):
            return task(slice(start, start + size))

    return parallel_map(run, range(0, n_images, size))


def _measure_singly(spectra: np.ndarray, filters: list, offsets: np.ndarray, grid: Shape) -> np.ndarray:
    return np.stack([measure_planes(planes_from(spectra, one, grid), offsets) for one in filters], axis=1)


def _pack(filters: np.ndarray, grid: Shape) -> np.ndarray:
    """Up to `LANES` conjugated spectra as points, by column, row and channel, scaled for the inverse DFT."""
    with limit_threads(1):
        spectra = to_spectra(as_stack(filters) / (grid[0] * grid[1]), grid).transpose(2, 1, 3, 0)
    points = aligned_empty((*spectra.shape[:3], 2, LANES), np.float64)
    points[..., len(filters) :] = 0
    points[..., 0, : len(filters)] = spectra.real
    np.negative(spectra.imag, out=points[..., 1, : len(filters)])
    return points


def _measure_in_lanes(spectra: np.ndarray, groups: list, offsets: np.ndarray, plans: tuple[Plan, Plan]) -> np.ndarray:
    n_images, height, n_columns, _ = spectra.shape
    by_column = np.ascontiguousarray(spectra.transpose(0, 2, 1, 3)).view(np.float64)
    # An odd number of vectors a row keeps a column from crowding into a few cache sets.
    planes = aligned_empty((height, 2 * n_columns + 1, LANES), np.float64)
    buffer = aligned_empty((2 * max(len(plan.cos) for plan in plans), POINT), np.float64)
    table = np.empty((len(groups), n_images, LANES, N_MEASURES))
    for group, part in zip(groups, table, strict=True):
        _sweep(by_column, group, *plans, offsets, planes, buffer, part)
    return table.swapaxes(0, 1).reshape(n_images, -1, N_MEASURES)


@jit
def _sweep(
    spectra: np.ndarray,
    group: np.ndarray,
    down: Plan,
    across: Plan,
    offsets: np.ndarray,
    planes: np.ndarray,
    buffer: np.ndarray,
    table: np.ndarray,
) -> None:
    for i in range(len(spectra)):
        _invert_columns(spectra[i], group, down, buffer, planes)
        _invert_rows(across, buffer, planes)
        for lane in range(LANES):
            plane = planes[:, : len(across.cos), lane]
            measure_peak(plane, int(buffer[0, lane]), buffer[0, LANES + lane], offsets, table[i, lane])


@inlined
def _invert_columns(
    spectrum: np.ndarray, group: np.ndarray, plan: Plan, buffer: np.ndarray, planes: np.ndarray
) -> None:
    """Multiply one spectrum by a group's, and leave in ``planes`` the half spectrum of each row."""
    n_columns, height, n_channels = group.shape[:3]
    row_length, k = planes.shape[1] * LANES, 0
    for column in range(n_columns):
        for row in range(height):
            real = imag = spread(buffer, 0.0)
            for _ in range(n_channels):
                x_real, x_imag = item(spectrum, 2 * k), item(spectrum, 2 * k + 1)
                h_real, h_imag = load_point(group, k)
                real = fma(h_real, x_real, fma(h_imag, -x_imag, real))
                imag = fma(h_real, x_imag, fma(h_imag, x_real, imag))
                k += 1
            store_point(buffer, row, real, imag)
        start = inverse_transform(plan, buffer)
        for row in range(height):
            real, imag = load_point(buffer, start + row)
            store(planes, row * row_length + column * POINT, real)
            store(planes, row * row_length + column * POINT + LANES, imag)


@inlined
def _invert_rows(plan: Plan, buffer: np.ndarray, planes: np.ndarray) -> None:
    """Finish the planes in place. Leave in the buffer's first point each peak's row and each energy."""
    height, width, row_length = len(planes), len(plan.cos), planes.shape[1] * LANES
    best, best_row, energy = spread(buffer, -np.inf), spread(buffer, 0.0), spread(buffer, 0.0)
    # Two real rows a and b come from one complex transform, of a + ib. An odd last row pairs with itself.
    for row in range(0, height, 2):
        a, b = row * row_length, min(row + 1, height - 1) * row_length
        for column in range(width // 2 + 1):
            ar, ai = load(planes, a + column * POINT), load(planes, a + column * POINT + LANES)
            br, bi = load(planes, b + column * POINT), load(planes, b + column * POINT + LANES)
            store_point(buffer, width - column, ar + bi, br - ai)
            store_point(buffer, column, ar - bi, ai + br)
        start = inverse_transform(plan, buffer)
        for part in range(min(2, height - row)):
            highest = spread(buffer, -np.inf)
            for column in range(width):
                value = load(buffer, (start + column) * POINT + part * LANES)
                store(planes, (row + part) * row_length + column * LANES, value)
                highest, energy = maximum(value, highest), fma(value, value, energy)
            best_row = where_less(best, highest, row + part, best_row)
            best = maximum(highest, best)
    store_point(buffer, 0, best_row, energy)
