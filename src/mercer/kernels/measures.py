"""What a built-in kernel measures between two rows, before its map turns that into a value."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from mercer._contract.arrays import dense
from mercer._machine import panels
from mercer.kernels.bits import BitPoints, are_worth_packing
from mercer.kernels.maps import RATIO, ROOT, SUM
from mercer.kernels.points import Points, canonical


class Measure(NamedTuple):
    """A sum over the columns of two rows. It is the key under which kernels share their rows and a stored matrix."""

    term: int  # what the micro-kernel adds for each column
    power: int  # p for a distance that grows as the pth power of the rows, and 0 for a product
    centred: bool  # whether the origin may be moved to the middle of the data
    finish: int = SUM
    columns: tuple[int, ...] | None = None  # by default, all
    widths: tuple[float, ...] | None = None  # what each of those columns is divided by

    @property
    def is_for_counts(self) -> bool:
        """Whether it is meant for bits, counts and histograms, which may then stay in their short types."""
        return self.term in (panels.LESSER, panels.CHI_SQUARED) or self.finish == RATIO

    def points(self, X: Any, like: Points | None = None) -> Points:
        """What the measure reads of ``X``, laid out for the sweep."""
        X = canonical(X) if self.columns is None else canonical(X)[:, list(self.columns)]
        if self.term in (panels.LESSER, panels.CHI_SQUARED) and X.size and (least := X.min()) < 0:
            raise ValueError(
                f"Negative values in data: the intersection, min-max and chi-squared kernels take none, but X has "
                f"{least:g}. Do not centre the columns, or use another kernel."
            )
        if self.widths is not None:
            if len(self.widths) != X.shape[1]:
                raise ValueError(f"The kernel has {len(self.widths)} widths, for {X.shape[1]} columns.")
            X = X * np.divide(1, self.widths)
        if self.finish == RATIO and X.dtype == np.float64 and X.size:
            largest = dense(abs(X).max(axis=1)).ravel()
            if ((largest > 1e150) | ((largest > 0) & (largest < 1e-150))).any():
                raise ValueError("A row of X is too large or too small for float64 to hold its square. Scale the data.")
        # For bits, a product and a minimum are the same.
        may_pack = self.is_for_counts and not self.power and (like is None or isinstance(like, BitPoints))
        if may_pack and are_worth_packing(X, at_any_density=like is not None):
            return BitPoints(X)
        return Points(
            X, self.centred, None if isinstance(like, BitPoints) else like, by_sums=self.term == panels.LESSER
        )

    def typical(self, points: Points) -> float:
        """A usual distance between the points."""
        if self.term == panels.CHI_SQUARED:
            first, second = sp.csr_array(points.sample[1:]), sp.csr_array(points.sample[:-1])
            shares = first + second
            shares.data = 1 / np.maximum(shares.data, 1e-300)
            with np.errstate(over="ignore", invalid="ignore"):
                return points.usual((shares * (first - second) * (first - second)).sum(axis=1))
        return points.typical_distance(2) ** 0.5 if self.finish == ROOT else points.typical_distance(self.power)


DOT_PRODUCT = Measure(panels.DOT, power=0, centred=False)
TANIMOTO = Measure(panels.DOT, power=0, centred=False, finish=RATIO)
INTERSECTION = Measure(panels.LESSER, power=0, centred=False)
MIN_MAX = Measure(panels.LESSER, power=0, centred=False, finish=RATIO)
SQUARED_DISTANCE = Measure(panels.SQUARED, power=2, centred=True)
DISTANCE = Measure(panels.SQUARED, power=1, centred=True, finish=ROOT)
L1_DISTANCE = Measure(panels.MANHATTAN, power=1, centred=True)
CHI_SQUARED_DISTANCE = Measure(panels.CHI_SQUARED, power=1, centred=False)
