"""The speed of the verification metrics against scikit-learn's roc_curve.

python benchmarks/metrics.py [N_SCORES ...]
"""

import sys
from functools import partial

import numpy as np
from sklearn.metrics import roc_curve
from timing import in_own_process, median_seconds

from mercer.metrics import equal_error_rate, roc

CONTENDERS = {
    "roc_curve": roc_curve,
    "equal_error_rate": equal_error_rate,
    "with an interval": partial(equal_error_rate, confidence=0.95),
    "roc": roc,
}


def seconds(name, sizes):
    rng, work = np.random.default_rng(0), CONTENDERS[name]
    labels = [rng.random(n) < 0.3 for n in sizes]
    cases = [(y.astype(int), rng.normal(size=len(y)) + 2 * y) for y in labels]
    return [median_seconds(partial(work, *case), partial(work, *cases[0]))[0] for case in cases]


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]] or [200, 100_000, 10_000_000]
    times = {name: in_own_process(seconds, name, sizes) for name in CONTENDERS}
    for name, row in times.items():
        cells = zip(sizes, row, times["roc_curve"], strict=True)
        print(f"{name:17}", *(f"{n:>12,}: {own:.5f} s ({peer / own:4.1f}x)" for n, own, peer in cells))
