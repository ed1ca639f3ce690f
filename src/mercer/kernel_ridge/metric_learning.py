"""Learning a metric: a few dozen steps down the loss of ``metric_likelihood.py``, each on another batch of the rows.

Each column is stretched, evenly or by another factor between each pair of its knots, and the columns may be mixed.
Priors hold each stretch near the common one until the rows say otherwise.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mercer._machine.threads import check_cancelled, single_threaded_blas
from mercer.kernel_ridge.metric_likelihood import Shape, Slopes, loss_slopes, stand_ins
from mercer.kernel_ridge.metric_map import PIECES, Metric

_POOL = 100_000  # rows that the batches are drawn from; the steps could not visit more
_NATURAL_REPEATS = 10  # rows for each value of every column
_MOST_ODDS, _FEWEST_KEPT = 9, 3000  # of the commoner of two classes
_LEAST_BATCH, _USUAL_BATCH, _GREATEST_BATCH = 500, 1000, 1500
_NEIGHBOURHOOD = 8  # every second batch is the nearest rows among so many times as many, to see the fine detail
_FIRST_ALPHA, _LEAST_ALPHA, _GREATEST_ALPHA = 0.1, 1e-7, 1e3
_DAMPING, _SETTLED_VISITS = 0.7, 2  # the share of a working target that an update replaces, and how many it needs
_RATE, _MOMENTUM, _MEMORY, _SLIGHT = 0.3, 0.5, 0.8, 0.3  # Adam's; a slope below the last is not worth a whole step
_FREEDOM = 4  # of the priors, which are Student's: their heavy tails let a few columns or pieces stand far out


class Sample(NamedTuple):
    """Rows to learn from, and how many of the user's rows, or how much weight, each stands for."""

    X: np.ndarray
    Y: np.ndarray
    mean_weight: float

    @classmethod
    def of(cls, X: np.ndarray, Y: np.ndarray, weights: np.ndarray, are_signs: bool, rng: Any) -> "Sample":
        """Each distinct row with weight comes once, since a copy would pass for proof that there is no noise.

        But where the columns have so few values that most rows repeat by nature, that proof is real.
        """
        rows = np.flatnonzero(weights)
        if are_signs:  # A batch must hold enough of a rare class, so the other is thinned where it has rows to spare.
            few, many = sorted((rows[Y[rows, 0] == sign] for sign in (-1, 1)), key=len)
            most = max(_MOST_ODDS * len(few), _FEWEST_KEPT)
            rows = np.r_[few, rng.choice(many, most, replace=False)] if len(many) > most else rows
        rows = rng.choice(rows, _POOL, replace=False) if len(rows) > _POOL else rows
        both = np.ascontiguousarray(np.column_stack([X[rows], Y[rows]]), np.float64)
        kept = np.unique(both.view(f"V{both[0].nbytes}")[:, 0], return_index=True)[1]
        if 2 * len(kept) <= len(rows) and _NATURAL_REPEATS * max(len(np.unique(x)) for x in X[rows].T) <= len(rows):
            kept = np.arange(len(rows))
        return cls(both[kept, : X.shape[1]], both[kept, X.shape[1] :], float(weights[rows].sum() / len(kept)))


def batch_size(n_rows: int, classifies: bool) -> int:
    """A step costs the cube of this, so it grows slowly. A quantity may be known finely, and so repays more rows."""
    least = _LEAST_BATCH if classifies else _USUAL_BATCH
    return int(np.clip(n_rows / 3, least, np.clip(n_rows / 20, _USUAL_BATCH, _GREATEST_BATCH)))


class _Parameter:
    """Values that start at zero, where their prior has its peak, and move by Adam's rule."""

    def __init__(self, shape: Any, spread: float, pace: float) -> None:
        self.values, self.drift, self.squares = np.zeros(shape), np.zeros(shape), np.zeros(shape)
        self.spread, self.pace = spread, pace

    @property
    def pulls(self) -> np.ndarray:
        """The prior's slopes."""
        return self.values / (self.spread**2 + self.values**2 / _FREEDOM)

    def step(self, slopes: Any, number: int, rate: float) -> None:
        slopes = slopes + self.pulls
        self.drift += (1 - _MOMENTUM) * (slopes - self.drift)
        self.squares += (1 - _MEMORY) * (slopes**2 - self.squares)
        sizes = np.sqrt(self.squares / (1 - _MEMORY**number)) + _SLIGHT
        self.values -= rate * self.pace * self.drift / (1 - _MOMENTUM**number) / sizes


class Learner:
    """The state of the descent. For two classes, ``targets`` and ``weights`` are the rows' Gaussian stand-ins."""

    def __init__(self, sample: Sample, start: Metric, shape: Shape, form: str, are_signs: bool) -> None:
        self.X, self.start, self.shape, self.form = sample.X, start, shape, form
        (n_rows, n_columns), Y = sample.X.shape, sample.Y
        # The logs of the stretches and of α, and what the mixing adds to the identity.
        self.common, self.column = _Parameter((), 2.0, 0.7), _Parameter(n_columns, 0.35, 1.0)
        self.piece, self.log_alpha = _Parameter((len(start.warped), PIECES), 0.35, 0.7), _Parameter((), 1e3, 1.5)
        self.mix = _Parameter((n_columns * (form == "full"),) * 2, 0.05, 0.2 * min(1, 4 / n_columns**0.5))
        self.signs = Y[:, 0] if are_signs else None
        self.weights, self.visits = np.full(n_rows, 0.5), np.zeros(n_rows)
        Y = Y if are_signs else (Y - Y.mean(axis=0)) / (np.ptp(Y) or 1)
        self.targets = 1.5 * Y if are_signs else Y / (Y.std() or 1)

    @property
    def metric(self) -> Metric:
        start, factors = self.start, np.exp(self.common.values + self.column.values)
        rises = np.diff(start.heights, prepend=0) * factors[start.warped, None]
        rises[:, 1:] *= np.exp(self.piece.values)
        mixing = np.eye(len(factors)) + self.mix.values if self.form == "full" else None
        return start._replace(scales=start.scales * factors, heights=rises.cumsum(axis=1), mixing=mixing)

    @property
    def alpha(self) -> float:
        return float(np.clip(_FIRST_ALPHA * np.exp(self.log_alpha.values), _LEAST_ALPHA, _GREATEST_ALPHA))

    @property
    def optimism(self) -> float:
        """About how much of a row's log likelihood comes from the metric having seen it.

        Each parameter that the rows have set gains them about a half in all. Such are counted in MacKay's way.
        """
        count = sum(float(np.vdot(own.values, own.pulls)) for own in (self.column, self.piece, self.mix))
        return count / 2 / len(self.X)

    def run(self, n_steps: int, last_size: int, rng: Any, after_step: Callable[[], None]) -> None:
        with single_threaded_blas():  # small products, between which BLAS's threads would only spin
            for number in range(1, n_steps + 1):
                check_cancelled()
                size = math.ceil(last_size * (1 + number / n_steps) / 2)  # the first steps need only a rough direction
                metric, rows = self.metric, rng.permutation(len(self.X))[: size * (1 if number % 2 else _NEIGHBOURHOOD)]
                if len(rows) > size:
                    Z = metric.map(self.X[rows])
                    rows = rows[np.square(Z - Z[0]).sum(axis=1).argsort(kind="stable")[:size]]
                self._step(metric, rows, number, _RATE * min(1, 2 * (1 - (number - 1) / n_steps)))
                after_step()

    def _step(self, metric: Metric, rows: np.ndarray, number: int, rate: float) -> None:
        stretched = metric.unmixed(self.X[rows])
        stretched -= stretched.mean(axis=0)
        if (found := self._slopes(stretched if metric.mixing is None else stretched @ metric.mixing, rows)) is None:
            self.log_alpha.values += 1
            return
        share = len(rows) / len(self.X)
        slopes = found.rows / share
        if metric.mixing is not None:
            self.mix.step(stretched.T @ slopes, number, rate)
            slopes = slopes @ metric.mixing.T
        if self.form == "warped":
            self.piece.step(_piece_slopes(metric, self.X[rows], slopes), number, rate)
        by_column = np.vecdot(slopes.T, stretched.T)
        if self.form != "single":
            self.column.step(by_column, number, rate)
        self.common.step(by_column.sum(), number, rate)
        self.log_alpha.step(found.log_alpha / share, number, rate)

    def _slopes(self, Z: np.ndarray, rows: np.ndarray) -> Slopes | None:
        """Each evaluation also improves the stand-ins. Those of rows that are new are brought near first."""
        if self.signs is None:
            return loss_slopes(self.shape, Z, self.targets[rows], self.alpha, None)
        while found := loss_slopes(self.shape, Z, self.targets[rows], self.alpha, self.weights[rows]):
            targets, weights = stand_ins(self.signs[rows], found.means, found.variances)
            old, new = (1 - _DAMPING) * self.weights[rows], _DAMPING * weights
            self.targets[rows, 0] = (old * self.targets[rows, 0] + new * targets) / (old + new)
            self.weights[rows] = old + new
            self.visits[rows] += 1
            if self.visits[rows].mean() > _SETTLED_VISITS:
                break
        return found


def _piece_slopes(metric: Metric, X: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Along the log of each piece's rise, which lifts the rows beyond that piece, and those on it by their share."""
    each = zip(metric.warped, metric.knots, strict=True)
    places = np.reshape([np.interp(X[:, at], knots, np.arange(PIECES + 1)) for at, knots in each], (-1, len(X)))
    shares, pieces = np.modf(places)
    cells = (pieces.astype(int) + np.arange(len(pieces))[:, None] * (PIECES + 1)).ravel()
    own, shape = slopes[:, metric.warped].T, metric.knots.shape
    on, partly = (np.bincount(cells, terms.ravel(), metric.knots.size).reshape(shape) for terms in (own, own * shares))
    return (on.sum(axis=1, keepdims=True) - on.cumsum(axis=1) + partly)[:, :-1] * np.diff(metric.heights)
