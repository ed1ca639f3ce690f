"""Variables of equal points with equal targets always share a residual, so they can be solved as one."""

import numpy as np

from mercer.dual.problem import Problem


class Merger:
    """A problem with each such group as one variable, whose bound is the sum of theirs."""

    def __init__(self, problem: Problem, twins: np.ndarray) -> None:
        self.original = problem
        keys = [*np.atleast_2d(problem.target), *np.atleast_2d(problem.bound > 0), twins[problem.rows]]
        self.order = np.lexsort(keys)
        opens = np.append(True, np.any([np.diff(key[self.order]) != 0 for key in keys], axis=0))
        # Groups stay in the order of their first rows, which a stored matrix reads fastest.
        firsts = self.order[opens]
        place = np.argsort(firsts)
        self.starts, self.group = np.flatnonzero(opens), np.argsort(place)[np.cumsum(opens) - 1]

        def summed(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values[..., self.order], self.starts, axis=-1).take(place, axis=-1)

        start = None if problem.start is None else summed(problem.start)
        rows, target = problem.rows[firsts[place]], problem.target.take(firsts[place], axis=-1)
        self.merged = Problem(rows, target, summed(problem.bound), start, problem.per_sign)

    def spread(self, beta: np.ndarray, scale: float) -> np.ndarray:
        """Share out the merged solution, filling one variable after another, which leaves fewest support vectors."""
        bound, total = self.original.bound[..., self.order] * scale, beta[..., self.group]
        room = np.minimum(np.abs(bound), np.abs(total))
        before = np.cumsum(room, axis=-1) - room
        before -= np.repeat(before[..., self.starts], np.diff(self.starts, append=len(self.order)), axis=-1)
        left = np.abs(total) - before  # the running sum's rounding must not leave crumbs
        shares = np.copysign(np.where(left < 1e-10 * room, 0, np.where(left > (1 - 1e-10) * room, room, left)), bound)
        result = np.empty(bound.shape)
        result[..., self.order] = np.where(total == self.merged.bound[..., self.group] * scale, bound, shares)
        return result
