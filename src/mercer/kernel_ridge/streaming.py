"""The estimators' side of a low-rank fit: its parameters, its rows in parts, and the model that it leaves."""

import contextlib
import os
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from mercer._contract.private import Interval
from mercer._machine.memory import memory_budget
from mercer._parts import KeepsConnections, Parts, open_parts
from mercer.kernel_ridge.base import KernelModel, distinct_penalties
from mercer.kernel_ridge.centres import Centres
from mercer.kernel_ridge.low_rank import LowRank
from mercer.kernel_ridge.passes import Targets
from mercer.linear_model.base import Classification


class OffersCentres(KeepsConnections, KernelModel):
    """A kernel model that, given ``n_centres``, is a sum over so many of the rows."""

    n_centres: int | None
    tol: float
    random_state: Any
    _parameter_constraints = KernelModel._parameter_constraints | {
        "n_centres": [Interval(Integral, 1, None, closed="left"), None],
        "tol": [Interval(Real, 0, 1, closed="neither")],
        "random_state": ["random_state"],
        "client": "no_validation",
        "progress": [callable, None],
    }

    @contextlib.contextmanager
    def _exactly(self, X: Any) -> Iterator[None]:
        """Around an exact fit, which is one piece of work on this machine."""
        if self.client is not None or isinstance(X, str | os.PathLike):
            raise ValueError("A fit on a cluster, or from Parquet files, needs n_centres.")
        report = self.progress or (lambda *_: None)
        report(0, 1)
        yield
        report(1, 1)

    @contextlib.contextmanager
    def _low_rank(self, X: Any, y: Any, sample_weight: Any) -> Iterator[LowRank]:
        """The problem on freshly drawn centres."""
        if self.kernel == "precomputed":
            raise ValueError("n_centres needs the rows themselves, so the kernel cannot be precomputed.")
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        with open_parts(self, X, y, sample_weight, self.client) as parts:
            drawn, kernel = parts.sample(self.n_centres, seed), self._kernel()  # type: ignore[arg-type]
            targets = self._targets(parts, drawn.y)
            centres = Centres(kernel, drawn.X, self.fit_intercept)  # type: ignore[arg-type]
            yield LowRank(parts, centres, targets, seed, self.tol, memory_budget(self.cache_size), self.progress)

    def _targets(self, parts: Parts, some: np.ndarray) -> Targets:
        if not isinstance(self, Classification):
            return Targets(self._encode(some, None)[0].mean(axis=0) * self.fit_intercept, some.ndim == 1)
        # Each class is encoded once. It comes three times, or scikit-learn would suspect so many of being numbers.
        signs, factors = self._encode(parts.classes.repeat(3), (totals := parts.class_totals.repeat(3)))
        factors = np.divide(factors, totals, out=np.zeros(len(totals)), where=totals > 0)
        return Targets(np.zeros(signs.shape[1]), signs.shape[1] == 1, parts.classes, signs[::3], factors[::3])

    def _fit_low_rank(self, problem: LowRank, alphas: np.ndarray) -> None:
        distinct, own = distinct_penalties(alphas, n_targets := len(problem.targets.shift))
        models = problem.solve(distinct)[own, np.arange(n_targets)]
        self.X_fit_ = problem.centres.drawn
        dual, intercepts = np.zeros((self.X_fit_.shape[0], n_targets)), models[:, -1].copy()
        dual[problem.centres.kept] = models[:, :-1].T  # centres that the others account for get no weight
        self.dual_coef_, self.intercept_ = (dual[:, 0], intercepts[0]) if problem.targets.flat else (dual, intercepts)
