"""Measure this CPU's row of the table in mercer/_machine/costs.py.

For another vector width, compile for it: NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma.
"""

import numpy as np
import scipy.sparse as sp
from timing import median_seconds

from mercer._machine.costs import COSTS, Costs
from mercer._machine.simd import VECTOR_BYTES
from mercer._machine.threads import limit_threads
from mercer.kernels import RBF
from mercer.kernels.matrix import MatrixGram

N_ROWS = 4000
ROWS = np.arange(N_ROWS)
FOLD = ROWS[ROWS // 200 % 5 > 0]  # as a fold's rows lie in a stored matrix


def per_value(work, n_rows=N_ROWS):
    return 1e9 * median_seconds(work)[0] / n_rows**2


def summing(gram):
    return per_value(lambda: gram.combine(ROWS, np.ones(N_ROWS), ROWS, np.float32))


def measure():
    rng = np.random.default_rng(0)
    narrow, wide = (RBF(1 / d).gram(rng.normal(size=(N_ROWS, d))) for d in (8, 208))
    product = (summing(wide) - summing(narrow)) / 200
    mapping = summing(narrow) - 8 * product
    sparse = RBF(0.1).gram(sp.random_array((N_ROWS, 1000), density=0.05, format="csr", rng=rng))
    stored = MatrixGram(narrow.block(ROWS, ROWS, np.float32), np.float32)
    return Costs(
        product=product,
        sparse_product=(summing(sparse) - mapping) / 50,
        map=mapping,
        write=per_value(lambda: narrow.block(ROWS, ROWS, np.float32)) - summing(narrow) / 2,
        read=summing(stored),
        pick=per_value(lambda: stored.block(FOLD, FOLD, np.float32), len(FOLD)),
    )


if __name__ == "__main__":
    with limit_threads(1):
        print(f"{VECTOR_BYTES}: Costs({', '.join(f'{cost:.2g}' for cost in measure())})\nThe table has {COSTS}")
