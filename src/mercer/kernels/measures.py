"""What a built-in kernel measures between two rows, before its map turns that into a value."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from mercer._machine import panels
from mercer.kernels.points import Points, canonical


class Measure(NamedTuple):
    """A sum over the columns of two rows. It is the key under which kernels share a stored matrix of those sums."""

    term: int  # what the micro-kernel adds for each column
    power: int  # p for a distance Σ|xⱼ − zⱼ|ᵖ, and 0 for a product
    centred: bool  # whether the origin may be moved to the middle of the data
    columns: tuple[int, ...] | None = None  # by default, all
    widths: tuple[float, ...] | None = None  # what each of those columns is divided by

    @property
    def points_key(self) -> Hashable:
        """Equal for measures that can share one copy of the rows."""
        return self.centred, self.columns, self.widths

    def points(self, X: Any, like: Points | None = None) -> Points:
        """What the measure reads of ``X``, laid out for the sweep."""
        if self.columns is not None:
            X = canonical(X)[:, list(self.columns)]
        if self.widths is not None:
            X = canonical(X) * np.divide(1, self.widths)
        return Points(X, self.centred, like)


DOT_PRODUCT = Measure(panels.DOT, power=0, centred=False)
SQUARED_DISTANCE = Measure(panels.SQUARED, power=2, centred=True)
L1_DISTANCE = Measure(panels.MANHATTAN, power=1, centred=True)
