"""The one problem that every formulation reduces to, and what the solver returns."""

from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    """Minimise ½ βᵀKβ − targetᵀβ, with each βᵢ between 0 and ``bound[i]`` and Σβ held at its starting value.

    This is LIBSVM's problem with the labels folded in: βᵢ = yᵢαᵢ, and a negative bound marks yᵢ = −1.
    No bound is zero. ``target``, ``bound`` and ``start`` have shape (n,), or (2, n) where two variables share
    each row of K, as in regression.
    """

    rows: np.ndarray  # (n,) positions in the Gram matrix
    target: np.ndarray
    bound: np.ndarray
    start: np.ndarray | None = None  # feasible; zero by default
    per_sign: bool = False  # hold the sums of the positive and of the negative variables apart: the nu forms


class Solution(NamedTuple):
    """A minimiser. With r = target − Kβ, no βᵢ that can rise has rᵢ above the rⱼ of one that can fall by
    more than ``gap``: LIBSVM's measure of the KKT violation."""

    beta: np.ndarray
    levels: np.ndarray  # r on the free variables: the intercept, or with ``per_sign`` one for each sign
    gap: float
    n_iter: int
    cut_short: bool = False  # by ``max_iter``


class Settings(NamedTuple):
    tol: float = 1e-3
    max_iter: int = -1
    memory: int = 1 << 28  # bytes for tiles and cached rows
