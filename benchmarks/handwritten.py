"""Mercer's own numerical routines, against the library calls that could replace them.

Run: python benchmarks/handwritten.py [filters,products,eigenpairs,shifts,blas,quadrature]. A routine earns its place
only while it is at least 1.5x ahead.
"""

import functools
import sys
import time
from unittest import mock

import numpy as np
import scipy.integrate
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
from scipy import stats
from timing import median_seconds

from mercer._machine.threads import parallel_map, thread_count
from mercer.bayes import BayesRule, UniformBall, UniformPolygon, quadrature
from mercer.filters import correlation
from mercer.linalg import centred, centring, eigen, lapack, sparse, tridiagonal
from mercer.linear_model import RidgeCV, leave_one_out

RANDOM = np.random.default_rng(3)


def seconds(work):
    time.sleep(0.2)  # NumPy and SciPy may each have a BLAS, whose threads spin for a while after a call
    return median_seconds(work)[0]


def race(name, ours, *rivals):
    print(f"{name:68} {min(map(seconds, rivals)) / seconds(ours):5.1f}x", flush=True)


def replaced(work, module, **names):
    return mock.patch.multiple(module, **names)(lambda: work())


def filters(side, n_filters):
    """The other route is SciPy's FFT, on batches of images in every thread."""
    bank, images = RANDOM.normal(size=(n_filters, side, side)), RANDOM.normal(size=(2**22 // side**2, side, side))
    ours = correlation.Matcher(bank, "circular")
    with mock.patch.object(correlation, "_FEWEST_LANES", np.inf):
        theirs = correlation.Matcher(bank, "circular")
    name = f"peaks of {n_filters} filters, {side} x {side}"
    race(name, lambda: ours.peaks(images, None, 5), lambda: theirs.peaks(images, None, 5))


def products(n_rows, n_columns, per_row):
    """SciPy gets the whole matrix, or a block of rows for each thread, whichever is quicker."""
    S = scipy.sparse.random_array((n_rows, n_columns), density=per_row / n_columns, format="csr", rng=RANDOM)
    a, b, v = RANDOM.normal(size=n_rows), RANDOM.normal(size=n_columns), RANDOM.normal(size=n_columns)
    blocks = [(S[rows], a[rows]) for rows in np.array_split(np.arange(n_rows), thread_count())]

    def against_scipy(name, ours, theirs, join):
        rivals = lambda: theirs(S, a), lambda: join(parallel_map(lambda block: theirs(*block), blocks))
        race(f"{name}, {n_rows:,} x {n_columns:,}, {per_row} a row", ours, *rivals)

    def normal_product(S, a):
        image = S @ v - (b * v).sum() * a
        return S.T @ image - (a * image).sum() * b

    for width in (1, 4):
        V = RANDOM.normal(size=(n_columns, width))
        against_scipy(f"S V of {width}", lambda V=V: sparse.product(S, V), lambda S, _, V=V: S @ V, np.concatenate)
    normal = sparse.NormalProduct(S, a, b)
    against_scipy("normal product", lambda: normal(v), normal_product, sum)
    if n_columns <= 2000:
        against_scipy("Gram matrix", lambda: sparse.lower_gram(S), lambda S, _: (S.T @ S).toarray(), sum)


def symmetric(size):
    A = RANDOM.normal(size=(2 * size, size)) / np.sqrt(1 + np.arange(size))
    return np.asfortranarray(A.T @ A)


def eigenpairs(size, count):
    """SciPy's routines for part of a spectrum hold the GIL, so neither Ctrl-C nor other threads get past them."""
    M, ours = symmetric(size), lambda: eigen.leading_eigenpairs(M, count)
    part = [lambda: scipy.linalg.eigh(M, subset_by_index=(size - count, size - 1), check_finite=False)]
    if eigen.lanczos_pays(size, count):
        part.append(lambda: scipy.sparse.linalg.eigsh(M, count, which="LA"))  # which may miss a copy of a tie
    with lapack.blas_threads_for(size):
        race(f"{count} eigenpairs of {size}, against NumPy", ours, lambda: np.linalg.eigh(M))
        race(f"{count} eigenpairs of {size}, against SciPy", ours, *part)


def shifts(size):
    """The other route to many penalties is one eigendecomposition."""
    M, y, alphas = symmetric(size), RANDOM.normal(size=(size, 1)), np.logspace(-1, 2, 20)

    def by_eigenvectors():
        values, vectors = np.linalg.eigh(M)
        return vectors @ (vectors.T @ y / (values[:, None] + alphas))

    with lapack.blas_threads_for(size):
        race(
            f"20 shifted solves of {size}", lambda: tridiagonal.Tridiagonal(M).solve_shifted(y, alphas), by_eigenvectors
        )
    X = RANDOM.normal(size=(size, 2 * size))

    def fit():
        return RidgeCV(alphas).fit(X, y)

    race(f"leave-one-out by inverses, {size} x {2 * size}", fit, replaced(fit, leave_one_out, _INVERSES_FROM=np.inf))


def blas(size):
    """Sums of blocks' products, added in place or by NumPy."""
    data, Y = centred(RANDOM.normal(size=(4000, size))), RANDOM.normal(size=(4000, 3))
    by_numpy = {
        "add_gram": lambda gram, block: np.add(gram, (block.T @ block).T, out=gram),
        "add_cross": lambda cross, block, other: np.add(cross, block.T @ other, out=cross),
    }
    race(f"Gram matrix, 4,000 x {size:,}", lambda: data.gram(Y), replaced(lambda: data.gram(Y), centring, **by_numpy))
    M = symmetric(size)
    race(f"mirroring {size:,}", lambda: lapack.mirrored(M), lambda: np.copyto(M, M.T, where=~np.tri(size, dtype=bool)))


def confusion(name, *densities):
    """SciPy integrates over the same lines, from the same panels, at the loosest tolerance that is as accurate."""

    def cubature(atol, function, edges):
        limits, options = (edges[:1], edges[-1:]), {"rule": "gk15", "rtol": 0, "points": list(edges[1:-1, None])}
        return scipy.integrate.cubature(lambda x: function(x[:, 0]), *limits, atol=atol, **options).estimate

    ours = BayesRule(densities).confusion
    exact = replaced(ours, quadrature, _TOLERANCE=1e-11)()
    for atol in np.logspace(-4, -10, 13):
        theirs = replaced(ours, quadrature, _adaptive=functools.partial(cubature, atol))
        if abs(theirs() - exact).max() <= abs(ours() - exact).max():
            break
    race(f"quadrature of {name}", ours, theirs)


NORMAL, SKEWED = stats.multivariate_normal([0, 0]), stats.multivariate_normal([1, 1], [[2, 0.5], [0.5, 0.5]])
RACES = {
    "filters": (filters, [(32, 10), (64, 40), (100, 4)]),
    "products": (products, [(100_000, 300, 15), (20_000, 50_000, 80), (500_000, 2000, 5)]),
    "eigenpairs": (eigenpairs, [(300, 5), (300, 30), (1200, 5), (1200, 120), (1200, 1200)]),
    "shifts": (shifts, [(150,), (400,), (1000,)]),
    "blas": (blas, [(1500,), (3000,)]),
    "quadrature": (
        confusion,
        [
            ("two Gaussians", NORMAL, SKEWED),
            ("a disc and a triangle", UniformBall([0, 0], 1), UniformPolygon([[0, 0], [2, 0], [1, 2]])),
            ("Gaussians and Student's t", NORMAL, SKEWED, stats.multivariate_t([0, 2], df=3)),
        ],
    ),
}

if __name__ == "__main__":
    for run, cases in (RACES[name] for name in (sys.argv[1].split(",") if sys.argv[1:] else RACES)):
        for case in cases:
            run(*case)
