"""Signals, grey images and multi-channel images as one layout, and their spectra.

Inside the package a *stack* is float64 of shape (n, height, width, channels); a signal is one pixel high.
"""

from typing import Any

import numpy as np
from scipy import fft

from mercer._contract.checking import checked_array
from mercer._machine.threads import thread_count

Shape = tuple[int, ...]
ONE_IMAGE = "A two-dimensional array is read as a signal in each row. To train on one image, pass [image]."


def check_images(images: Any) -> np.ndarray:
    """A finite numeric array of shape (n, length) or (n, height, width[, channels])."""
    if isinstance(images, list | tuple) or (isinstance(images, np.ndarray) and images.dtype == object):
        shapes = [np.shape(image) for image in images]
        for position, shape in enumerate(shapes):
            if shape != shapes[0]:
                raise ValueError(
                    f"All images must have one size, but image 0 has shape {shapes[0]} and image {position} "
                    f"has shape {shape}. Crop or resize them."
                )
        images = np.array(list(images))
    images = checked_array(images, allow_nd=True, input_name="images")
    if images.ndim > 4 or images.size == 0:
        raise ValueError(f"Expected signals (n, length) or images (n, height, width[, channels]), not {images.shape}.")
    return images


def check_size(images: np.ndarray, shape: Shape) -> None:
    """Refuse a batch whose images are not of the filter's ``shape``."""
    if images.shape == shape:
        raise ValueError("Expected a batch of images. Pass a single one as [image].")
    if images.ndim > 2 and len(shape) == 1:
        raise ValueError(f"The filter was trained on signals, and these are images. {ONE_IMAGE}")
    if images.shape[1:] != shape:
        raise ValueError(
            f"The filter was trained on images of shape {shape}, but these have shape {images.shape[1:]}. "
            "Crop or resize them, or use `detect` to search a larger scene."
        )


def roughness(array: np.ndarray, axes: Shape) -> float:
    """The mean size of a step between neighbours along these axes."""
    return float(np.mean([abs(np.diff(array.astype(float), axis=axis)).mean() for axis in axes]))


def is_one_picture(rows: np.ndarray) -> bool:
    """Whether neighbouring rows are far more alike than others, as a picture's are. Examples come in no such order."""
    if rows.ndim != 2 or min(rows.shape) < 8:
        return False
    return roughness(rows, (0,)) < 0.75 * roughness(np.random.default_rng(0).permutation(rows), (0,))


def stack_shape(shape: Shape) -> Shape:
    """The height, width and channels of one signal or image."""
    return (1, *shape, 1) if len(shape) == 1 else (*shape, 1)[:3]


def as_stack(images: np.ndarray) -> np.ndarray:
    return images.astype(np.float64, copy=False).reshape(len(images), *stack_shape(images.shape[1:]))


def to_spectra(stack: np.ndarray, grid: Shape | None = None) -> np.ndarray:
    """The unnormalised DFTs, without their redundant halves, of images zero-padded to ``grid``."""
    return fft.rfft2(stack, grid, axes=(1, 2), workers=thread_count())


def from_spectra(spectra: np.ndarray, grid: Shape) -> np.ndarray:
    return fft.irfft2(spectra, grid, axes=(1, 2), workers=thread_count())


def fast_grid(smallest: Any) -> Shape:
    """The next size on each axis that transforms quickly."""
    return tuple(fft.next_fast_len(int(size), real=True) for size in smallest)


def shifts(size: int) -> np.ndarray:
    """The shift that each index of a plane stands for: 0, 1, ..., then -2, -1."""
    return (np.arange(size) + size // 2) % size - size // 2
