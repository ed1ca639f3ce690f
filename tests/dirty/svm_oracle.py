"""What is true of an SVM, in plain NumPy from the definitions. It imports nothing of Mercer's."""

import itertools
import math
from typing import NamedTuple

import numpy as np

EPSILON = np.finfo(float).eps


FIELDS = "tanimoto", "minmax", "intersection", "chi2", "matern 1/2", "matern 3/2", "matern 5/2"


def _ratio(above, below, otherwise):
    return np.where(below > 0, above / np.where(below > 0, below, 1), otherwise)


def _field_values(name, gamma, x, Z, less_one):
    """Between one row and many. A Matérn kernel's length scale is 1/√γ."""
    if name == "tanimoto":
        return _ratio(Z @ x, x @ x + (Z * Z).sum(axis=1) - Z @ x, 1)
    if name in ("minmax", "intersection"):
        lesser = np.minimum(x, Z).sum(axis=1)
        return lesser if name == "intersection" else _ratio(lesser, np.maximum(x, Z).sum(axis=1), 1)
    decay = np.expm1 if less_one else np.exp
    if name == "chi2":
        return decay(-gamma * _ratio((x - Z) ** 2, x + Z, 0).sum(axis=1))
    s = np.sqrt(int(name[-3]) * Z.dtype.type(gamma) * ((x - Z) ** 2).sum(axis=1))
    return {"1": 1, "3": 1 + s, "5": 1 + s + s * s / 3}[name[-3]] * decay(-s)


def kernel_values(case, A, B, dtype=float, less_one=False):
    A, B = A.astype(dtype), B.astype(dtype)
    gamma, degree, coef0 = (case.shape[name] for name in ("gamma", "degree", "coef0"))
    if case.kernel in ("linear", "poly", "sigmoid"):
        dots = A @ B.T
        if case.kernel == "linear":
            return dots
        return (gamma * dots + coef0) ** degree if case.kernel == "poly" else np.tanh(gamma * dots + coef0)
    if case.kernel in FIELDS:
        return np.array([_field_values(case.kernel, gamma, point, B, less_one) for point in A]).reshape(len(A), len(B))
    distances = np.empty((len(A), len(B)), dtype)
    for row, point in enumerate(A):
        steps = B - point
        distances[row] = (
            np.abs(steps).sum(axis=1) if case.kernel == "laplacian" else np.einsum("ij,ij->i", steps, steps)
        )
    if less_one:
        return -gamma * distances / (1 + gamma * distances) if case.kernel == "cauchy" else np.expm1(-gamma * distances)
    if case.kernel == "cauchy":
        return 1 / (1 + gamma * distances)
    return np.exp(-gamma * distances) + (gamma * (A @ B.T) if case.kernel == "sum" else 0)


def weighted_sums(case, rows, coef, at, accuracy):
    """Σ coef k(row, ·) at some points, and how far the oracle's own rounding may have moved each sum."""
    rows, coef = rows[coef != 0], coef[coef != 0]
    # A function and a matrix define the kernel by the very float64 values that they give.
    for dtype in (float,) if case.kernel in ("function", "precomputed") else (float, np.longdouble):
        values = kernel_values(case, at, rows, dtype)
        rounding = 4 * np.finfo(dtype).eps * np.sqrt(np.square(values) @ np.square(coef))
        if rounding.max() < accuracy / 20:
            break
    else:
        if (
            case.kernel in ("rbf", "laplacian", "cauchy", "chi2", "matern 1/2") and values.mean() > 0.5
        ):  # K − 1 keeps more digits
            values = kernel_values(case, at, rows, dtype, less_one=True)
            return values @ coef + math.fsum(coef), 4 * np.finfo(dtype).eps * np.abs(values) @ np.abs(coef)
    return values.astype(np.longdouble) @ coef, rounding


class Dual(NamedTuple):
    """Minimise ½βᵀKβ − targetᵀβ, with β between 0 and bound, and each group's sum fixed."""

    rows: np.ndarray
    target: np.ndarray
    bound: np.ndarray
    groups: np.ndarray
    sums: np.ndarray

    def violation(self, beta, fitted):
        residual = self.target - fitted
        rises, falls = beta < np.maximum(self.bound, 0), beta > np.minimum(self.bound, 0)
        return max(
            residual[group & rises].max(initial=-np.inf) - residual[group & falls].min(initial=np.inf)
            for group in self.groups
        )


def duals(case):
    """The problem of each machine, in LIBSVM's order and scaling."""
    weights = np.ones(len(case.X)) if case.weights is None else case.weights.astype(float)
    rows, cost, nu = np.flatnonzero(weights), case.options.get("C", 1.0), case.options.get("nu")
    if case.kind == "OneClassSVM":
        return [Dual(rows, 0.0 * rows, weights[rows], np.ones((1, len(rows)), bool), np.array([nu * weights.sum()]))]
    if case.kind.endswith("SVR"):
        rows, signs = np.tile(rows, 2), np.repeat([1.0, -1.0], len(rows))
        sides = [(rows, signs, case.y[rows] - signs * case.options.get("epsilon", 0))]
    else:
        labels, totals = np.unique(case.y), np.bincount(case.y, weights)
        if case.options["class_weight"]:
            weights = weights * totals[labels].mean() / totals[case.y]
        sides = []
        for first, second in itertools.combinations(labels, 2):
            own = rows[np.isin(case.y[rows], (first, second))]
            signs = np.where(case.y[own] == first, 1.0, -1.0)
            sides.append((own, signs, signs * (nu is None)))
    problems = []
    for own, signs, target in sides:
        bound, groups, sums = signs * cost * weights[own], np.ones((1, len(own)), bool), np.zeros(1)
        if nu is not None:
            half = nu * np.abs(bound).sum() / (4 if case.kind == "NuSVR" else 2)
            groups, sums = np.array([signs > 0, signs < 0]), np.array([half, -half])
        problems.append(Dual(own, target, bound, groups, sums))
    return problems


def is_feasible(dual):
    return bool(np.all(np.abs(dual.sums) <= dual.groups @ np.abs(dual.bound) * (1 + 1e-9)))


def interior_point(K, dual):
    """A near-optimal β and the groups' multipliers, by Mehrotra's method; or None if it does not converge."""
    signs, size = np.sign(dual.bound), len(K)
    # No variable can be this large in a problem that float64 resolves.
    largest = 1e17 * (np.abs(dual.target).max() or np.inf) / np.maximum(np.abs(K.diagonal()), 1e-200)
    width = np.minimum(np.abs(dual.bound), largest)
    Q, linear = K * np.outer(signs * width, signs * width), -dual.target * signs * width
    A = dual.groups * signs * width
    x, room, level = np.full(size, 0.5), np.full(size, 0.5), np.zeros(len(A))
    low = high = np.abs(Q @ x + linear) + np.abs(Q.diagonal()) + np.abs(linear).mean() + 1e-200
    for _ in range(120):
        slope, missing, gap = Q @ x + linear + level @ A, dual.sums - A @ x, x @ low + room @ high
        if gap < 1e-7 * (abs(x @ Q @ x) + abs(linear @ x)) and np.all(np.abs(missing) < 1e-7 * np.abs(A) @ x):
            return signs * width * x, level
        diagonal = low / x + high / room + 1e-15 * np.abs(Q.diagonal())
        unit = (np.abs(Q.diagonal()) + diagonal) ** -0.5
        system = (Q + np.diag(diagonal)) * np.outer(unit, unit)
        wanted_low = wanted_high = 0.0
        for _ in ("predict", "correct"):
            right = np.column_stack([wanted_low / x - wanted_high / room - slope, A.T])
            solved = unit[:, None] * np.linalg.solve(system, unit[:, None] * right)
            shift = np.linalg.solve(A @ solved[:, 1:], A @ solved[:, 0] - missing)
            move = solved[:, 0] - solved[:, 1:] @ shift
            to_low, to_high = (wanted_low - low * move) / x - low, (wanted_high + high * move) / room - high
            step = 0.99 / max(
                0.99, *(np.max(-b / a) for a, b in ((x, move), (room, -move), (low, to_low), (high, to_high)))
            )
            after = (x + step * move) @ (low + step * to_low) + (room - step * move) @ (high + step * to_high)
            centre = (after / gap) ** 3 * gap / (2 * size)
            wanted_low, wanted_high = centre - move * to_low, centre + move * to_high
        x, room, level = x + step * move, room - step * move, level + step * shift
        low, high = low + step * to_low, high + step * to_high
    return None


def float64_suffices(case, dual, tol):
    """Whether the optimum's decision values, summed in float64, are surely good to a tenth of ``tol``."""
    if case.kernel == "sigmoid" and (case.kind == "NuSVC" or np.isinf(dual.bound).any()):
        return False  # it is not definite, so it may have no margin at all
    if len(dual.rows) > 900:  # more rows are harder, so a part that is too hard settles it quickly
        kept = np.isin(dual.rows, dual.rows[: len(dual.rows) // (1 + case.kind.endswith("SVR")) : 3])
        share = np.abs(dual.bound[kept]).sum() / np.abs(dual.bound).sum() if dual.sums.any() else 0
        part = Dual(dual.rows[kept], dual.target[kept], dual.bound[kept], dual.groups[:, kept], dual.sums * share)
        if is_feasible(part) and not float64_suffices(case, part, tol):
            return False
    X = case.X[dual.rows]
    K = kernel_values(case, X, X)
    with np.errstate(all="ignore"):
        try:
            found = interior_point(K, dual) if is_feasible(dual) else None
        except np.linalg.LinAlgError:
            return False
    if found is None:
        return False
    beta, levels = found
    margin = (levels[1] - levels[0]) / 2 if case.kind == "NuSVC" else 1.0
    # A sum of n terms gathers about √n roundings.
    return bool(EPSILON * (np.abs(K) @ np.abs(beta)).max() * len(K) ** 0.5 < 0.1 * tol * margin)
