"""Mercer's own FFT and sparse products, against the library calls that could replace them.

Run: python benchmarks/handwritten.py. A routine earns its place only while it is at least 1.5x ahead.
"""

from unittest import mock

import numpy as np
import scipy.sparse
from timing import median_seconds

from mercer._machine.threads import parallel_map, thread_count
from mercer.filters import correlation
from mercer.linalg import sparse

RANDOM = np.random.default_rng(3)


def race(name, ours, *rivals):
    best = min(median_seconds(rival)[0] for rival in rivals)
    print(f"{name:52} {best / median_seconds(ours)[0]:5.1f}x", flush=True)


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

    normal = sparse.NormalProduct(S, a, b)
    against_scipy("normal product", lambda: normal(v), normal_product, sum)
    if n_columns <= 2000:
        against_scipy("Gram matrix", lambda: sparse.lower_gram(S), lambda S, _: (S.T @ S).toarray(), sum)


if __name__ == "__main__":
    for case in ((32, 10), (64, 40), (100, 4)):
        filters(*case)
    for case in ((100_000, 300, 15), (20_000, 50_000, 80), (500_000, 2000, 5)):
        products(*case)
