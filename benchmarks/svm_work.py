"""Count the work in the drawn cases, and time its two parts on one thread: `svm_work.py drawn-fits --seed N`.

The values are those that the sweep computes. The time of a step includes its share of copying and of Newton steps.
"""

import argparse
import collections
import time
from unittest import mock

import numpy as np
from svm import DRAWN, estimator, load, search

from mercer.dual import descent, routes, small
from mercer.kernels.formula import FormulaGram
from mercer.kernels.tiles import STORE_SYMMETRIC

work = collections.Counter()


def counted(function, name, count):
    def call(*arguments):
        start = time.perf_counter()
        result = function(*arguments)
        work.update({name: count(*arguments), f"{name} seconds": time.perf_counter() - start})
        return result

    return call


def n_values(_, use, mixture, columns, *__):
    return len(mixture.rows) * len(columns) // (2 if use == STORE_SYMMETRIC else 1)


def describe(case):
    X, y = load(case, np.float64)
    model = search("mercer", case, X, 1) if case.grid else estimator("mercer", case, X).set_params(n_jobs=1)
    runs = []
    for _ in range(2):
        work.clear()
        start = time.perf_counter()
        model.fit(X, y)
        runs.append((time.perf_counter() - start, work.copy()))
    seconds, done = min(runs, key=lambda run: run[0])
    cells = [f"{seconds:.3g} s"]
    for name in ("values", "steps"):
        own = done[f"{name} seconds"]
        cells.append(f"{done[name]:.2g} {name} of {1e9 * own / done[name]:.3g} ns, {own / seconds:.0%}")
    if not case.grid:
        # A proof needs every row's value with every support vector; those between two of them serve twice.
        n_vectors = len(model.support_)
        cells.append(f"{done['values'] / (n_vectors * (len(y) - n_vectors / 2)):.1f} times the values needed")
    return "; ".join(cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=DRAWN)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    solve_sets = counted(small.solve_sets, "steps", lambda *arguments: arguments[-1].clip(0).sum())
    mock.patch.object(FormulaGram, "_sweep", counted(FormulaGram._sweep, "values", n_values)).start()
    for module in (descent, routes, small):
        mock.patch.object(module, "solve_sets", solve_sets).start()
    for suite in options.suites:
        for name, case in DRAWN[suite](options.seed).items():
            print(f"{name}\n  {describe(case)}", flush=True)
