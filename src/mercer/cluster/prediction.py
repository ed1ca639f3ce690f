"""New rows against fitted centres, by the route that suits their number and width."""

from typing import Any

import numpy as np

from mercer._machine.rows import as_rows
from mercer.cluster.assignment import Assignment
from mercer.cluster.columns import Columns, suits_columns
from mercer.cluster.rows import all_distances, as_centres
from mercer.cluster.screen import make_screen

_SCREEN_FROM = 48  # centres; with fewer, or a few more for short rows, one search does not repay a screen


def distances(X: Any, points: np.ndarray) -> np.ndarray:
    """The distance of each row to each centre."""
    if suits_columns(X):
        return Columns(X).distances(points)
    rows = as_rows(X)
    squares = all_distances(rows, as_centres(rows, points))
    return np.sqrt(squares, out=squares)


def nearest(X: Any, points: np.ndarray) -> np.ndarray:
    """Each row's nearest centre, the lowest-numbered of several."""
    if suits_columns(X) and len(points) < _SCREEN_FROM * (1 + 30 / X.shape[1]):
        return Columns(X).nearest(points, np.empty(X.shape[0], np.int32))
    rows = as_rows(X)
    centres = as_centres(rows, points)
    if len(points) <= 4 or rows.n_rows <= 32:  # too little work to repay a screen
        return all_distances(rows, centres).argmin(axis=1).astype(np.int32)
    assignment = Assignment(rows, make_screen(rows), centres, once=True)
    assignment.update()
    return assignment.labels
