"""Kernel ridge against scikit-learn and himalaya: one fit of 6,000 rows, and 20 penalties over five folds of 3,000.

python benchmarks/kernel_ridge.py [fit] [search] [--seed 0] [--cases 3] [--rows N] [--targets 1] [--peers NAME ...]

Each case draws its columns, width and penalties from the seed. Of several targets, himalaya gives each its own
penalty, so its predictions then differ.
"""

import argparse
import warnings

import numpy as np
from scipy.stats import gmean
from sklearn.model_selection import KFold
from timing import in_own_process, median_seconds


def case(seed, n_rows, n_targets=1):
    rng = np.random.default_rng(seed)
    n_columns = int(np.exp(rng.uniform(np.log(5), np.log(200))))
    gamma, alpha = 2 ** rng.uniform(-2, 1) / n_columns, 10 ** rng.uniform(-3, 0)
    X = rng.normal(size=(n_rows + 200, n_columns))
    waves = np.sin(X @ rng.normal(size=(n_targets, n_columns, 3)) / n_columns**0.5).prod(axis=2).T.squeeze()
    y = waves + 0.1 * rng.normal(size=waves.shape)
    return X[200:], y[200:], X[:200], gamma, alpha, np.geomspace(10 ** rng.uniform(-5, -2), 100, 20)


def model_for(contender, job, gamma, alpha, alphas):
    if contender == "himalaya":
        from himalaya.kernel_ridge import KernelRidge, KernelRidgeCV

        kernel = {"kernel": "rbf", "kernel_params": {"gamma": gamma}}
        return KernelRidge(alpha, **kernel) if job == "fit" else KernelRidgeCV(alphas, cv=KFold(5), **kernel)
    if contender == "scikit-learn":
        from sklearn.kernel_ridge import KernelRidge
        from sklearn.model_selection import GridSearchCV
    else:
        from mercer.kernel_ridge import KernelRidge, KernelRidgeCV
        from mercer.model_selection import GridSearchCV
    ridge, folds = KernelRidge(alpha, kernel="rbf", gamma=gamma), {"cv": KFold(5), "scoring": "neg_mean_squared_error"}
    if job == "fit":
        return ridge
    if contender == "KernelRidgeCV":
        return KernelRidgeCV(alphas, kernel="rbf", gamma=gamma, **folds)
    return GridSearchCV(ridge, {"alpha": alphas}, **folds)  # BLAS takes every core


def run(contender, job, seed, n_rows, n_targets):
    warnings.simplefilter("ignore")
    X, y, new, *settings = case(seed, n_rows or (6000 if job == "fit" else 3000), n_targets)
    model = model_for(contender, job, *settings)
    warm_up = (lambda: model.fit(X[:200], y[:200])) if contender in ("himalaya", "scikit-learn") else None
    seconds, _ = median_seconds(lambda: model.fit(X, y), warm_up)
    return seconds, np.ravel(model.predict(new))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=3)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--targets", type=int, default=1)
    parser.add_argument("--peers", nargs="*", default=["scikit-learn", "himalaya"])
    parser.add_argument("jobs", nargs="*", default=["fit", "search"])
    asked = parser.parse_args()
    for job in asked.jobs:
        ours, peers, ratios = ["KernelRidge"] if job == "fit" else ["KernelRidgeCV", "GridSearchCV"], asked.peers, []
        for seed in ([asked.seed, number] for number in range(asked.cases)):
            found = {name: in_own_process(run, name, job, seed, asked.rows, asked.targets) for name in ours + peers}
            times = ", ".join(f"{name} {seconds:.2f} s" for name, (seconds, _) in found.items())
            gap = np.abs(found[ours[0]][1] - found[(peers or ours)[0]][1]).max()
            print(f"{job}, {case(seed, 1)[0].shape[1]} columns: {times}; predictions differ by {gap:.0e}", flush=True)
            ratios += [min(found[name][0] for name in peers) / max(found[name][0] for name in ours)] if peers else []
        if ratios:
            print(f"{job}: {gmean(ratios):.1f}x the faster peer, and {min(ratios):.1f}x at worst")


if __name__ == "__main__":
    main()
