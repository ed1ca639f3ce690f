"""The timing rules that every benchmark shares."""

import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SHORT_SECONDS, SLOW_SECONDS = 0.1, 20


def median_seconds(work, warm_up=None):
    """Time `work()` after a warm-up: the median of three runs, more if short and one if slow. Return its result too."""
    (warm_up or work)()
    seconds = []
    while (len(seconds) < 3 or sum(seconds) < SHORT_SECONDS) and sum(seconds[:1]) < SLOW_SECONDS:
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def in_own_process(function, *args):
    """Call a top-level function in a fresh interpreter, with BLAS free to pick its best kernels."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()
