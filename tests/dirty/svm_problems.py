"""A seeded generator of dirty problems for the five SVMs. It imports nothing of Mercer's."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

KINDS = ["SVC", "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
KERNELS = [*["rbf"] * 5, *["laplacian", "cauchy", "poly", "linear"] * 2, "sigmoid", "precomputed", "sum", "function"]
LAYOUTS = ["plain", "plain", "fortran", "strided", "reversed", "csr", "csc", "strided csr", "float32", "read-only"]


class Case(NamedTuple):
    kind: str
    kernel: str
    shape: dict[str, float]  # gamma, degree and coef0
    options: dict[str, Any]
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    new: np.ndarray
    layout: str
    dirt: list[str]

    def __str__(self):
        weighted = "weighted" if self.weights is not None else ""
        parts = self.kind, self.kernel, self.X.shape, self.shape, self.options, self.layout, self.dirt, weighted
        return " ".join(map(str, parts))


def _some_rows(rng, X):
    return rng.choice(len(X), rng.integers(1, max(2, len(X) // rng.choice([4, 20, 100]))), replace=False)


def _missing_code(rng, X):
    X[_some_rows(rng, X), rng.integers(X.shape[1])] = rng.choice([-999, -9999, 99999, -1e9])


def _outliers(rng, X):
    rows = _some_rows(rng, X)[:12]
    X[rows] *= 10 ** rng.uniform(1, 6, (len(rows), 1))


def _heavy_tails(rng, X):
    X /= np.sqrt(rng.chisquare(rng.choice([1, 2]), X.shape if rng.random() < 0.5 else (len(X), 1)))


def _offset(rng, X):
    X[:, rng.random(X.shape[1]) < rng.choice([0.2, 1])] += rng.choice([30, 1e4, 1e6, 1.7e9])


def _units(rng, X):
    X *= 10 ** rng.uniform(-3, 3, X.shape[1]) if rng.random() < 0.6 else 10 ** rng.uniform(-8, 8)


def _far_groups(rng, X):
    X += 10 ** rng.uniform(1, 4) * rng.normal(size=(3, X.shape[1]))[rng.integers(3, size=len(X))]


def _repeats(rng, X):
    X[:] = X[rng.integers(max(2, len(X) // rng.choice([2, 10, 200])), size=len(X))]


def _coarse(rng, X):
    X[:] = np.round(X) * rng.choice([1, 0.1])


def _zeros(rng, X):
    X *= rng.random(X.shape) < rng.choice([0.05, 0.2, 0.5])


DIRT = [_zeros, _coarse, _repeats, _heavy_tails, _far_groups, _outliers, _missing_code, _units, _offset]


def _options(rng, kind, y_unit):
    options = {"tol": float(rng.choice([1e-3, 1e-3, 1e-3, 1e-3, 1e-2, 1e-6]))}
    if kind in ("SVC", "SVR", "NuSVR"):
        options["C"] = y_unit * 10 ** (rng.uniform(-2, 4) if rng.random() < 0.7 else rng.uniform(-9, 13))
        if kind != "NuSVR" and rng.random() < 0.04:
            options["C"] = np.inf
    if kind in ("NuSVC", "NuSVR", "OneClassSVM"):
        options["nu"] = float(rng.choice([1e-3, 0.01, 0.1, 0.3, 0.3, 0.5, 0.5, 0.8]))
    if kind == "SVR":
        options["epsilon"] = y_unit * float(rng.choice([0, 0.1, 0.1, 2]))
    if kind.endswith("SVC"):
        options["decision_function_shape"] = "ovo"
        options["class_weight"] = "balanced" if rng.random() < 0.2 else None
    if rng.random() < 0.1:
        options["cache_size"] = 2
    return options


def draw(seed, largest=3000, field=None):
    """``field`` names one of the oracle's ``FIELDS``, in place of the kernel that is drawn."""
    rng = np.random.default_rng([12, seed])
    kind, kernel, layout = (str(rng.choice(names)) for names in (KINDS, KERNELS, LAYOUTS))
    n = min(
        int(rng.choice([8, 40, 150, 350, 700, 1000, 1500, 3000], p=[0.05, 0.2, 0.25, 0.2, 0.1, 0.1, 0.08, 0.02])),
        largest,
    )
    d = int(rng.choice([1, 2, 5, 20, 60, 450], p=[0.07, 0.18, 0.25, 0.3, 0.15, 0.05]))
    rows = rng.normal(size=(n + 70, d))
    signal = rows[:n, 0] + np.sin(2 * rows[:n, -1]) + rng.choice([0, 0.3, 1.5]) * rng.normal(size=n)
    dirt = [spoil for spoil in DIRT if rng.random() < 0.2]
    for spoil in dirt:
        spoil(rng, rows)
    for spoil in (_missing_code, _outliers):  # new rows may be wild where no training row was
        if rng.random() < 0.3:
            spoil(rng, rows[n:])
    if field in ("tanimoto", "minmax", "intersection", "chi2"):
        rows = [np.abs(rows), np.maximum(rows, 0), np.maximum(rows - 1, 0), (rows > 0.5) * 1.0][seed % 4]
    kernel = field or kernel
    rows = rows.astype(np.float32).astype(float) if layout == "float32" else rows
    X, y_unit = rows[:n], 1.0
    if kind.endswith("SVC"):
        cuts = np.linspace(0, 1, min(rng.choice([2, 2, 2, 3, 7]), n // 4) + 1)[1:-1] ** rng.choice([1, 1, 0.2])
        y = np.digitize(signal, np.quantile(signal, cuts))
    else:
        y_unit = 10 ** rng.uniform(-6, 4) if rng.random() < 0.2 else 1.0
        y = y_unit * (signal + rng.choice([0, 0, 1e4]))
    weights = [None, None, None, rng.integers(0, 4, n), 10 ** rng.uniform(-4, 3, n)][rng.integers(5)]
    if weights is not None:
        weights = np.where(np.isin(np.arange(n), np.unique(y, return_index=True)[1][:8]), 1.0, weights)
    # A width from the spread of all rows, as gamma="scale" has, or of the usual ones.
    steps = np.abs(X - np.roll(X, 1, axis=0)) if kernel not in ("poly", "sigmoid") else np.abs(X)
    lengths = (steps if kernel in ("laplacian", "chi2") else steps**2).sum(axis=1)
    usual = (np.mean if rng.random() < 0.4 else np.median)(lengths) or lengths.max() or 1.0
    gamma = 10 ** (rng.uniform(-1, 1) if rng.random() < 0.6 else rng.uniform(-7, 3)) / usual
    shape = {"gamma": float(gamma), "degree": int(rng.choice([2, 3, 5])), "coef0": float(rng.choice([0, 1]))}
    names = [spoil.__name__[1:] for spoil in dirt]
    return Case(kind, kernel, shape, _options(rng, kind, y_unit), X, y, weights, rows[n:], layout, names)


def laid_out(X, layout):
    """The same values, as they might lie in memory."""
    if layout == "strided csr":
        X = sp.csr_array(X)
        return sp.csr_array((X.data.repeat(2)[::2], X.indices.repeat(2)[::2], X.indptr), X.shape)
    if layout == "read-only":
        return np.frombuffer(X.tobytes()).reshape(X.shape)
    return {
        "plain": np.array,
        "fortran": np.asfortranarray,
        "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
        "reversed": lambda X: X[::-1].copy()[::-1],
        "csr": sp.csr_array,
        "csc": sp.csc_matrix,
        "float32": lambda X: X.astype(np.float32),
    }[layout](X)
