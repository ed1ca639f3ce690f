"""Race Mercer's validation loops against the same call in scikit-learn with n_jobs=-1.

    python benchmarks/loops.py [targets] [others] [--seed N] [--only WORD ...] [--alone]

Each contender runs in its own process. The data is generated from the seed.
"""

import argparse
import importlib
import statistics
import warnings

import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.model_selection import LeaveOneOut
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from svm_data import Shape
from timing import in_own_process, median_seconds

GRID = {"C": list(np.logspace(-1, 3, 6)), "gamma": [0.001, 0.003, 0.01, 0.03]}


class Library:
    """Every estimator and loop of one contender, by name."""

    def __init__(self, name):
        self.jobs = {"n_jobs": -1} if name == "sklearn" else {}
        for module in ("svm", "linear_model", "model_selection", "feature_selection"):
            vars(self).update(vars(importlib.import_module(f"{name}.{module}")))

    def permuted(self, model, n_permutations):
        return lambda X, y: self.permutation_test_score(model, X, y, n_permutations=n_permutations, **self.jobs)[0]

    def validated(self, model, cv, scoring=None):
        return lambda X, y: self.cross_val_score(model, X, y, cv=cv, scoring=scoring, **self.jobs).mean()

    def curve(self, loop, model, **options):
        return lambda X, y: getattr(self, loop)(model, X, y, **options, **self.jobs)[-1].mean()


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def selected(selector):
    return lambda X, y: selector.fit(X, y).score(X, y)


# Each case has rows, columns and classes (0 for regression), and makes its call from a library.
TARGETS = {
    "200 permutations, RBF, scaler": (400, 60, 2, lambda m: m.permuted(scaled(m.SVC()), 200)),
    "200 permutations, linear, scaler": (120, 4000, 2, lambda m: m.permuted(scaled(m.SVC(kernel="linear")), 200)),
    "leave-one-out": (1000, 20, 2, lambda m: m.validated(m.SVC(), LeaveOneOut())),
    "nested 5 x 5, 24 cells": (800, 30, 2, lambda m: m.validated(m.GridSearchCV(m.SVC(), GRID), 5)),
    "RFE, one column at a time": (
        200,
        1500,
        2,
        lambda m: selected(m.RFE(m.SVC(kernel="linear"), n_features_to_select=10)),
    ),
}
PIPED = {f"svc__{name}": values[::2] for name, values in GRID.items()}
OTHERS = {
    "100 permutations, 4 classes": (600, 25, 4, lambda m: m.permuted(m.SVC(C=3), 100)),
    "100 permutations, SVR": (300, 12, 0, lambda m: m.permuted(scaled(m.SVR()), 100)),
    "100 permutations, ridge": (2000, 50, 0, lambda m: m.permuted(m.Ridge(), 100)),
    "20 permutations of a search": (150, 40, 2, lambda m: m.permuted(m.GridSearchCV(scaled(m.SVC()), PIPED), 20)),
    "leave-one-out, fixed gamma": (1500, 50, 2, lambda m: m.validated(m.SVC(C=5, gamma=0.01), LeaveOneOut())),
    "leave-one-out, scaler": (500, 15, 3, lambda m: m.validated(scaled(m.SVC()), LeaveOneOut())),
    "leave-one-out, SVR": (600, 10, 0, lambda m: m.validated(m.SVR(C=10), LeaveOneOut(), "neg_mean_absolute_error")),
    "nested, scaler": (1500, 12, 3, lambda m: m.validated(m.GridSearchCV(scaled(m.SVC()), PIPED), 5)),
    "ten folds": (3000, 40, 2, lambda m: m.validated(scaled(m.SVC()), 10)),
    "one against the rest": (1200, 30, 6, lambda m: m.validated(OneVsRestClassifier(m.SVC()), 10)),
    "transformed target": (
        1500,
        10,
        0,
        lambda m: m.validated(TransformedTargetRegressor(m.SVR(), transformer=StandardScaler()), 10),
    ),
    "learning curve": (2500, 20, 2, lambda m: m.curve("learning_curve", m.SVC())),
    "validation curve": (
        1500,
        20,
        2,
        lambda m: m.curve("validation_curve", m.SVC(), param_name="C", param_range=GRID["C"]),
    ),
    "RFECV": (150, 300, 2, lambda m: selected(m.RFECV(m.SVC(kernel="linear"), **m.jobs))),
}


def load(suite, name, seed):
    rows, columns, classes, make = globals()[suite.upper()][name]
    if classes:
        return *Shape(rows, columns, classes, 0.05, seed).load(), make
    return *make_friedman1(rows, columns, noise=1, random_state=seed), make


def run(library, suite, name, seed):
    warnings.simplefilter("ignore")
    X, y, make = load(suite, name, seed)
    call, workers = make(Library(library)), Library("sklearn")
    # Mercer compiles in its warm-up, and scikit-learn starts its processes.
    warm_up = None if library == "mercer" else lambda: workers.validated(workers.SVR(), 20)(X[:40], y[:40])
    result = median_seconds(lambda: call(X, y), warm_up)
    get_reusable_executor().shutdown()
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", default=["targets"], metavar="SUITE")
    parser.add_argument("--seed", type=int, default=0, help="take a new one for each report")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD")
    parser.add_argument("--alone", action="store_true", help="leave out scikit-learn")
    options = parser.parse_args()
    for suite in options.suites:
        ratios = []
        for name, (rows, columns, *_) in globals()[suite.upper()].items():
            if any(word in name for word in options.only):
                ours, score = in_own_process(run, "mercer", suite, name, options.seed)
                line = f"{name}, {rows:,} x {columns:,}: {ours:.3g} s, score {score:.4f}"
                if not options.alone:
                    theirs, score = in_own_process(run, "sklearn", suite, name, options.seed)
                    ratios.append(theirs / ours)
                    line += f"; scikit-learn {theirs:.3g} s, score {score:.4f}; {ratios[-1]:.1f}x"
                print(line, flush=True)
        if ratios:
            print(f"{suite}: geometric mean {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
