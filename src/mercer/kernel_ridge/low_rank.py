"""Nyström's kernel ridge: minimise Σwᵢ‖yᵢ − f(xᵢ) − b‖² + α‖f‖² over f = Σcⱼk(zⱼ, ·), for m centres z.

In the coordinates of ``centres.py`` that is Hx = Σwφy, with H = Σwφφᵀ + αG. There are two routes to x:

- One pass forms the sums, at m² operations a row. They then serve every α and, kept by group, every split.
- A sample's sums give a factor UUᵀ ≈ H, which steers conjugate gradients. A step costs m kernel values a row.

For the gradient g, ‖U⁻¹g‖² estimates Σw(f − f*)² + α‖f − f*‖², where f* is the minimum. Iteration stops once that is
below tol² times the objective, by a gradient from float64 values.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mercer._machine.costs import COSTS, KRYLOV_STEP, SAMPLE_SPREAD
from mercer._parts import Parts, Progress, Tally
from mercer.kernel_ridge import passes
from mercer.kernel_ridge.centres import Centres, Features
from mercer.kernel_ridge.krylov import solve_lines
from mercer.kernel_ridge.system import Factor, factor_time, finite
from mercer.kernels.gram import UNIT
from mercer.linalg.eigen import leading_eigenpairs
from mercer.linalg.interruption import matmul
from mercer.linalg.lapack import solve_triangular
from mercer.linalg.rounding import EPSILON

_STEERING_ACCURACY, _DIRECT_MARGIN = 0.1, 0.01  # of sums that only steer; and beside tol, of those that are solved
_SINGLE_MARGIN = 0.8  # of tol, to which float32 steps go, so that the float64 gradient will pass


class Route(NamedTuple):
    time: float  # modelled, in nanoseconds
    sample_size: int = 0  # none for the one pass


class LowRank:
    """One set of centres, and the parts whose rows are fitted on them.

    Its models are coefficients of shape (n_alphas, n_targets, rank + 1), with the intercept last.
    """

    def __init__(
        self, parts: Parts, centres: Centres, targets: passes.Targets, seed: int, tol: float, memory: int,
        progress: Progress | None,
    ) -> None:  # fmt: skip
        self.parts, self.centres, self.targets = parts, centres, targets
        self.seed, self.tol, self.memory, self.progress = seed, tol, memory, progress
        self.total_weight = parts.total_weight if targets.classes is None else parts.class_totals @ targets.factors
        self.plain, self.gram, self.tally = centres.plain, centres.plain.gram(), Tally(None, 0)
        self.width = self.plain.size + len(targets.shift)
        self.known: tuple[Features, np.ndarray] | None = None  # the sums over all the rows, once a pass has made them

    def solve(self, alphas: np.ndarray) -> np.ndarray:
        """The models of all the rows."""
        if self.known:
            found = self._from_sums(*self.known, alphas)
        else:
            self._expect((route := self._route(alphas, 1)).time)
            found = self._solve(self.targets, alphas, route, 1)
        if self.progress:
            self.progress(self.tally.total, self.tally.total)
        return found

    def held_out(self, splits: Sequence[tuple[np.ndarray, np.ndarray]], alphas: np.ndarray, n_rows: int) -> Any:
        """For each split in turn, its held-out rows' scores, of shape (n_alphas, n_targets, n_held_out)."""
        shares = [len(train) / n_rows for train, _ in splits]
        routes, features = [self._route(alphas, share) for share in shares], self._direct_features(alphas)
        apart, final = sum(route.time for route in routes), self._route(alphas[:1], 1).time
        together = self._sums_time(features, self.parts.n_rows) + len(splits) * len(alphas) * factor_time(self.width)
        group_time = 2 * self.width**2 * (len(self.parts) * COSTS.write + len(splits) * COSTS.read)
        most_groups = int(min(self.memory / (8 * self.width**2), (apart + final - together) / group_time))
        if grouping := _grouped(splits, n_rows, most_groups):
            self._expect(together)
            sums = self._sums(features, self.targets, self.parts.n_rows, groups=grouping[0])
            self.known = features, sums.sum(axis=0)
        else:
            self._expect(apart + final)
        for at, (train, test) in enumerate(splits):
            if grouping:
                models = self._from_sums(features, np.tensordot(grouping[1][at], sums, 1), alphas)
            else:
                copies = np.bincount(train, minlength=n_rows)
                targets = replace(self.targets, copies=copies.astype(np.min_scalar_type(copies.max())))
                models = self._solve(targets, alphas, routes[at], shares[at])
            positions, order = np.unique(test, return_inverse=True)
            score = functools.partial(passes.scores_at, self.plain, models.reshape(-1, models.shape[2]), positions)
            yield finite(np.hstack(list(self.parts.map(score))))[:, order].reshape(*models.shape[:2], -1)

    def left_out(self, alphas: np.ndarray) -> np.ndarray:
        """Each row's scores from a fit to the others on the same centres, as (n_rows, n_targets, n_alphas).

        With UUᵀ = H at a middling α₀, and U⁻¹GU⁻ᵀ = QΛQᵀ, the axes V = U⁻ᵀQ give H⁻¹ = V(I + (α − α₀)Λ)⁻¹Vᵀ.
        """
        features, size, n_rows = self._direct_features(alphas), self.plain.size, self.parts.n_rows
        self._expect(self._sums_time(features, n_rows) + (leverage_time := 2 * self._sums_time(self.plain, n_rows)))
        self.known = _, sums = features, self._sums(features, self.targets, n_rows)[0]
        middle = math.sqrt(alphas.min()) * math.sqrt(alphas.max())
        lower, penalty = self._factor(features, sums, middle).lower, self.centres.penalised(features, np.eye(size))
        values, vectors = leading_eigenpairs(solve_triangular(lower, solve_triangular(lower, penalty).T), size)
        axes = solve_triangular(lower, vectors, "T")
        gains = 1 / (1 + (alphas[:, None] - middle) * np.clip(values, 0, 1 / middle))
        fits = gains[:, None] * matmul(sums[:size, size:].T, axes)
        score = functools.partial(
            passes.left_out_scores, self.plain, self.targets, features.coefficients(axes.T), gains, fits
        )
        return finite(np.concatenate(list(self.parts.map(score, self._pace(leverage_time)))))

    def _direct_features(self, alphas: np.ndarray) -> Features:
        return self.centres.features(self.total_weight, alphas.min(), _DIRECT_MARGIN * self.tol)

    def _steering_features(self, alphas: np.ndarray) -> Features:
        return self.centres.features(self.total_weight, alphas.min(), _STEERING_ACCURACY)

    def _sums_time(self, features: Features, n_rows: float) -> float:
        products = self.width**2 * COSTS.product * (1 if features.lower is None else 2)
        return n_rows * (products + 2 * features.rank * (self.gram.cost + COSTS.write))

    def _step_time(self, n_lines: int, n_rows: float, dtype: Any) -> float:
        each = self.gram.cost + 2 * (COSTS.read + n_lines * COSTS.product) + (n_lines > 1) * COSTS.pick
        return n_rows * self.plain.rank * each * np.dtype(dtype).itemsize / 4 + KRYLOV_STEP * len(self.parts)

    def _route(self, alphas: np.ndarray, share: float) -> Route:
        """The quickest, for that share of the rows. A sample of s rows cuts the error by about √(m/s) at each step."""
        n_rows, n_lines = share * self.parts.n_rows, len(alphas) * len(self.targets.shift)
        routes = [Route(self._sums_time(self._direct_features(alphas), n_rows))]
        steering = self._steering_features(alphas)
        is_single = self.gram.suits_float32 and steering.lower is None
        step, ratio = self._step_time(n_lines, n_rows, np.float32 if is_single else np.float64), 2.0 * SAMPLE_SPREAD
        while (size := int(ratio * self.width)) < n_rows / 2 and 8 * len(alphas) * self.width**2 < self.memory:
            n_passes = math.ceil(2 * math.log(self.tol) / math.log(SAMPLE_SPREAD / ratio)) + 2 * is_single
            routes.append(Route(self._sums_time(steering, size) + n_passes * step, size))
            ratio *= 1.25
        return min(routes)

    def _expect(self, time: float) -> None:
        """Progress is counted in modelled microseconds. The first estimate is that of the whole fit."""
        if not self.tally.total:
            self.tally = Tally(self.progress, math.ceil(time / 1e3))

    def _pace(self, time: float) -> Callable[[], None]:
        """What to call after each part, in a pass of that modelled time."""
        amount = math.ceil(time / 1e3 / len(self.parts))
        self.tally.expect_at_least(amount * len(self.parts) + 1)
        return functools.partial(self.tally.advance, amount)

    def _sums(
        self, features: Features, targets: passes.Targets, n_rows: float, groups: Any = None, sampling: Any = None
    ) -> np.ndarray:
        shape = 1 if groups is None else int(groups.max()) + 1, self.width, self.width
        add = functools.partial(passes.add_products, features, targets, groups, sampling)
        return finite(self.parts.total(add, shape, self._pace(self._sums_time(features, n_rows))))

    def _factor(self, features: Features, sums: np.ndarray, alpha: float) -> Factor:
        """Of H. If that is singular, as it can be at α = 0, a penalty as small as its rounding chooses a solution."""
        products = sums[: features.size, : features.size].T
        if features.fit_intercept and not products[-1, -1]:
            raise ValueError("A split has no training row of non-zero weight.")
        for extra in 0.0, features.size * EPSILON * products.trace():
            if factor := Factor(self.centres.with_penalty(features, products, alpha), extra):
                return factor
        raise ValueError("The low-rank system is singular. Raise alpha.")

    def _models(self, features: Features, coordinates: np.ndarray) -> np.ndarray:
        models = features.coefficients(coordinates)
        models[..., -1] += self.targets.shift
        return models

    def _from_sums(self, features: Features, sums: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        right = sums[: features.size, features.size :].T
        return self._models(features, np.array([self._factor(features, sums, alpha).solve(right) for alpha in alphas]))

    def _solve(self, targets: passes.Targets, alphas: np.ndarray, route: Route, share: float) -> np.ndarray:
        features, n_rows = self._direct_features(alphas), share * self.parts.n_rows
        if route.sample_size:
            found = self._iterate(targets, alphas, route.sample_size, share, self._sums_time(features, n_rows))
            if found is not None:
                return found
        return self._from_sums(features, self._sums(features, targets, n_rows)[0], alphas)

    def _iterate(
        self, targets: passes.Targets, alphas: np.ndarray, sample_size: int, share: float, rival: float
    ) -> np.ndarray | None:
        """By conjugate gradients, with a line for each α and target; or None once they have taken a rival's time."""
        features, n_rows = self._steering_features(alphas), share * self.parts.n_rows
        sampling = self.seed + 1, sample_size / (share * self.total_weight)
        sums = self._sums(features, targets, sample_size, sampling=sampling)[0]
        factors = [self._factor(features, sums, alpha) for alpha in alphas]
        solutions = np.concatenate([factor.solve(sums[: features.size, features.size :].T) for factor in factors])
        del sums
        every = np.arange(len(solutions))
        own_alpha, own_target = np.divmod(every, len(targets.shift))

        def divided(vectors: np.ndarray, lines: np.ndarray, transpose: str) -> np.ndarray:
            """U⁻¹, or its transpose, times each vector."""
            found = np.empty(vectors.shape)
            for at in np.unique(own_alpha[lines]):
                own = own_alpha[lines] == at
                found[own] = solve_triangular(factors[at].lower, vectors[own].T, transpose).T
            return found

        def gradient(points: np.ndarray, lines: np.ndarray, wanted: Any, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
            """U⁻¹g and the objective."""
            add = functools.partial(
                passes.add_residual_sums, self.plain, targets, features.coefficients(points), wanted, dtype
            )
            found = self.parts.total(
                add, (len(lines), features.rank + 2), self._pace(self._step_time(len(lines), n_rows, dtype))
            )
            pulls = alphas[own_alpha[lines], None] * self.centres.penalised(features, points)
            return divided(features.sums(found[:, :-1]) + pulls, lines, "N"), found[:, -1] + np.vecdot(points, pulls)

        def times(dtype: Any, vectors: np.ndarray, lines: np.ndarray) -> np.ndarray:
            return gradient(divided(vectors, lines, "T"), lines, None, dtype)[0]

        for dtype in [np.float32, np.float64][not self._suits_float32(features, factors[alphas.argmin()]) :]:
            slopes, objectives = gradient(solutions, every, own_target, dtype)
            allowed = self.tol * np.sqrt(objectives) * (_SINGLE_MARGIN if dtype is np.float32 else 1)
            most_steps = int(rival / self._step_time(len(every), n_rows, dtype))
            if (moves := solve_lines(functools.partial(times, dtype), -slopes, most_steps, allowed)) is None:
                return None
            solutions += divided(moves, every, "T")
        return self._models(features, solutions.reshape(len(alphas), -1, features.size))

    def _suits_float32(self, features: Features, factor: Factor) -> bool:
        """Whether float32's errors in a gradient are likely to stay below tol. This steers, and proves nothing."""
        noise = np.random.default_rng(0).normal(size=(1, features.rank + 1))
        noise[:, -1] = 0
        spread = np.linalg.norm(solve_triangular(factor.lower, features.sums(noise).T))
        size = UNIT[np.float32] * self.gram.magnitude * math.sqrt(self.total_weight / self.parts.n_rows)
        return bool(self.gram.suits_float32 and size * spread < self.tol)


def _grouped(splits: Sequence[Any], n_rows: int, most: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Rows that every split treats alike form a group. Give each row's, and each split's copies of each group's rows.

    None if there are more than ``most``.
    """
    groups, table = np.zeros(n_rows, np.int64), np.zeros((0, 1))
    for train, _ in splits:
        copies = np.bincount(train, minlength=n_rows)
        groups = groups * (base := copies.max() + 1) + copies
        used = np.flatnonzero(counts := np.bincount(groups))
        if len(used) > most:
            return None
        groups, table = (np.cumsum(counts > 0) - 1)[groups], np.vstack([table[:, used // base], used % base])
    return groups.astype(np.min_scalar_type(table.shape[1])), table
