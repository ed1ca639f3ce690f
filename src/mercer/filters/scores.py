"""How sharp a correlation plane's peak is."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mercer._contract.checking import checked_array
from mercer._machine.jit import jit
from mercer.filters.images import Shape, as_stack, shifts

# The side of the default window. Along a signal it holds as many sidelobes as 21 x 21 - 5 x 5.
_IMAGE_WINDOW, _SIGNAL_WINDOW = 21, 421
# Sidelobes flatter than this share of the plane's scale are rounding noise.
FLAT = 1e-12
# The columns of the table that the compiled sweeps fill, with a row for each plane.
HEIGHT, ROW, COLUMN, PSR, PCE = range(5)
N_MEASURES = 5


class Peaks(NamedTuple):
    """The highest point of each correlation plane.

    Attributes
    ----------
    height : ndarray
        The plane's value there.
    shift : ndarray of int
        How far the pattern lies down and to the right of its place in the training images. The last axis has
        two entries for images and one for signals.
    psr, pce : ndarray
        The peak-to-sidelobe ratio and the peak-to-correlation energy.
    """

    height: np.ndarray
    shift: np.ndarray
    psr: np.ndarray
    pce: np.ndarray

    @classmethod
    def from_table(cls, table: np.ndarray, grid: Shape, is_signal: bool) -> "Peaks":
        places = [shifts(size)[table[..., k].astype(int)] for size, k in zip(grid, (ROW, COLUMN), strict=True)]
        shift = np.stack(places[is_signal:], axis=-1)
        return cls(table[..., HEIGHT], shift, table[..., PSR], table[..., PCE])


def find_peaks(planes: ArrayLike, window: int | None = None, centre: int = 5) -> Peaks:
    """Locate and score the peak of each correlation plane.

    Parameters
    ----------
    planes : array-like of shape (n, height, width) or (n, length)
        Planes with zero shift at index 0.
    window : int, optional
        The odd side of the square round the peak that holds the sidelobes: by default 21, or 421 along a
        signal. It wraps round the plane and counts no value twice.
    centre : int, default=5
        The odd side of the square that is left out of the window. In a plane no larger than that, only the
        peak is left out.

    Returns
    -------
    Peaks
    """
    checked = checked_array(planes, allow_nd=True, dtype=np.float64, order="C", input_name="planes")
    if checked.ndim > 3 or checked.size == 0:
        raise ValueError(f"Expected planes (n, height, width) or (n, length), got shape {checked.shape}.")
    stack = as_stack(checked)[..., 0]
    table = measure_planes(stack, sidelobe_offsets(stack.shape[1:], window, centre))
    return Peaks.from_table(table, stack.shape[1:], checked.ndim == 2)


def peak_to_sidelobe(planes: ArrayLike, window: int | None = None, centre: int = 5) -> np.ndarray:
    """(peak − mean) / standard deviation of the sidelobes, for each plane. See `find_peaks`.

    The deviation divides by the number of sidelobes. A constant plane scores 0, and a perfect spike 1e12.
    """
    return find_peaks(planes, window, centre).psr


def peak_to_correlation_energy(planes: ArrayLike) -> np.ndarray:
    """peak² / Σc² for each plane, from 0 to 1. A plane with no positive value scores 0."""
    return find_peaks(planes).pce


def sidelobe_offsets(grid: Shape, window: Any, centre: Any, image_window: int = _IMAGE_WINDOW) -> np.ndarray:
    """The offsets (down, right) from a peak to its sidelobes, in a plane of size ``grid``."""
    if window is None:
        window = _SIGNAL_WINDOW if 1 in grid else image_window
    if not (0 < centre < window and window % 2 == centre % 2 == 1):
        raise ValueError(f"window and centre must be odd, and centre the smaller: got {window} and {centre}.")
    down, right = np.meshgrid(*(np.sort(shifts(min(size, int(window)))) for size in grid), indexing="ij")
    outside = np.maximum(abs(down), abs(right)) > (centre // 2 if max(grid) > centre else 0)
    return np.column_stack([down[outside], right[outside]])


@jit
def sidelobe_ratio(plane: np.ndarray, row: int, column: int, offsets: np.ndarray, floor: float) -> float:
    height, width = plane.shape
    # Sums about the first sidelobe cannot cancel, however high the plane lies.
    origin = total = squares = 0.0
    for k in range(len(offsets)):
        y, x = row + offsets[k, 0], column + offsets[k, 1]
        value = plane[y - height if y >= height else y, x - width if x >= width else x]
        if k == 0:
            origin = value
        total += value - origin
        squares += (value - origin) ** 2
    mean = total / len(offsets)
    deviation = max(np.sqrt(max(squares / len(offsets) - mean**2, 0.0)), floor)
    return (plane[row, column] - origin - mean) / deviation if deviation > 0 and len(offsets) else 0.0


@jit
def measure_peak(plane: np.ndarray, row: int, energy: float, offsets: np.ndarray, out: np.ndarray) -> None:
    """Fill a row of the table, given the plane's energy and the row that holds its peak."""
    column = 0
    for x in range(plane.shape[1]):
        if plane[row, x] > plane[row, column]:
            column = x
    peak = plane[row, column]
    out[HEIGHT], out[ROW], out[COLUMN] = peak, row, column
    out[PSR] = sidelobe_ratio(plane, row, column, offsets, FLAT * np.sqrt(energy))
    out[PCE] = peak**2 / energy if peak > 0 else 0.0


def measure_planes(planes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The table for planes of shape (n, height, width)."""
    table = np.empty((len(planes), N_MEASURES))
    rows = planes.reshape(len(planes), -1).argmax(axis=1) // planes.shape[2]
    energies = np.einsum("nhw,nhw->n", planes, planes)
    _measure_each(np.require(planes, requirements=["C", "W"]), rows, energies, offsets, table)
    return table


@jit
def _measure_each(
    planes: np.ndarray, rows: np.ndarray, energies: np.ndarray, offsets: np.ndarray, table: np.ndarray
) -> None:
    for i in range(len(planes)):
        measure_peak(planes[i], rows[i], energies[i], offsets, table[i])
