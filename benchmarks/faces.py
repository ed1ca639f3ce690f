"""The face data and the cluttered scenes that the correlation filter benchmarks share."""

import tarfile

import imageio.v3 as iio
import numpy as np
from scipy import ndimage
from scipy.io import loadmat
from sklearn.datasets import load_sample_images
from timing import DATA


def orl():
    """The ORL faces as (40 people, 10 images, 112, 92), and the positions of the training images."""
    with tarfile.open(DATA / "images/orl_faces.tar.xz") as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    faces = [[iio.imread(files[f"orl_faces/s{s}/{i}.pgm"]) for i in range(1, 11)] for s in range(1, 41)]
    return np.array(faces, float), [0, 1, 2, 3, 4]


def pie():
    """The PIE faces as (10 people, 21 lightings, 55, 44), and the positions of the training images."""
    pixels = loadmat(DATA / "images/warpPIE10P.mat")["X"]
    return pixels.reshape(10, 21, 44, 55).swapaxes(2, 3).astype(float), [0, 7, 14]


def coil():
    """The COIL-20 objects as (20 objects, 72 turns of 5°, 32, 32), and the positions of the training images."""
    pixels = loadmat(DATA / "images/COIL20.mat")["X"]
    return pixels.reshape(20, 72, 32, 32).swapaxes(2, 3), list(range(0, 72, 6))


def backgrounds():
    """Photographs at a few scales: a temple among trees, and a flower."""
    photographs = [image.mean(axis=2) for image in load_sample_images().images]
    return [ndimage.zoom(image, zoom, order=1) for image in photographs for zoom in (0.5, 1, 1.5)]


def planted_scene(targets, clutter, rng, side=512):
    """A noisy collage of pieces of `clutter`, with the targets pasted in, and their top left corners."""
    scene = np.zeros((side, side))
    tiles = [(row, column) for row in range(0, side, 128) for column in range(0, side, 128)]
    for row, column in tiles + rng.integers(0, side - 32, (30, 2)).tolist():
        source = clutter[rng.integers(len(clutter))]
        size = (128, 128) if (row, column) in tiles else rng.integers(32, 128, 2)
        piece = scene[row : row + size[0], column : column + size[1]]
        top, left = (rng.integers(0, room + 1) for room in np.subtract(source.shape, piece.shape))
        piece[:] = source[top : top + piece.shape[0], left : left + piece.shape[1]]
    size, corners = np.array(targets.shape[1:]), []
    while len(corners) < len(targets):
        corner = rng.integers(0, side - size + 1)
        if all((abs(corner - other) >= size).any() for other in corners):
            scene[corner[0] :, corner[1] :][: size[0], : size[1]] = targets[len(corners)]
            corners.append(corner)
    return scene + rng.normal(0, 0.1 * targets.std(), scene.shape), np.array(corners)
