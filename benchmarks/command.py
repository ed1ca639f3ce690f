"""Time the command from start to exit against its two yardsticks.

python benchmarks/command.py [table] [sizes] [million] [first] [mnist]

table: `mercer fit` on 1,000 rows, against importing scikit-learn's SVM and pandas.
sizes, million: `mercer fit` on 3,000 and 50,000 noisy rows, or a million, and its error beside gradient boosting's.
first: `mercer fit` on the digits, and `mercer predict` of five rows, each with nothing compiled yet and then again.
mnist: `mercer fit` on all of MNIST, search included, against one scikit-learn SVC(C=10) fit (minutes).
"""

import functools
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_classification, make_friedman1
from timing import DATA, in_own_process, median_seconds

TRAIN, TEST = (DATA / "bench" / f"mnist-{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True).stdout


def mercer(*arguments):
    return json.loads(python("-m", "mercer", *arguments, "--json"))


def tables():
    rng = np.random.default_rng(0)
    X, y = make_classification(1000, 20, n_informative=8, flip_y=0.1, random_state=0)
    numbers = pd.DataFrame(X).add_prefix("x")
    yield "20 numbers, noisy labels", numbers.assign(label=y)
    mixed = numbers.iloc[:, :8].mask(rng.random((1000, 8)) < 0.05)
    for name in ("a", "b", "c", "d"):
        mixed[name] = rng.choice(["red", "green", "blue", "grey", "white"], 1000)
    yield "text and gaps", mixed.assign(id=np.arange(1000), label=np.where(y, "yes", "no"))
    yield "digits, 10 classes", load_digits(as_frame=True).frame[:1000]
    X, y = make_classification(1000, 16, n_informative=12, n_classes=26, class_sep=2, random_state=0)
    yield "26 classes", pd.DataFrame(X).add_prefix("x").assign(label=y)
    for noise in (1, 0):
        X, y = make_friedman1(1000, 10, noise=noise, random_state=0)
        yield f"regression, noise {noise}", pd.DataFrame(X).add_prefix("x").assign(target=y)


def time_tables(folder):
    imports, _ = median_seconds(lambda: python("-c", "import sklearn.svm, pandas"))
    print(f"import sklearn.svm, pandas: {imports:.2f} s")
    for name, table in tables():
        table.to_csv(folder / "table.csv", index=False)
        seconds, result = median_seconds(lambda: mercer("fit", folder / "table.csv", "--out", folder / "model"))
        print(
            f"{name}: {seconds:.2f} s, {seconds / imports:.1f}x the imports; error {result['error']:.3f}",
            flush=True,
        )


def noisy_table(n_rows, seed=5):
    """Twelve numbers, of which one is skewed and five are useless, a category, and a quantity that they explain."""
    rng = np.random.default_rng(seed)
    x, town = rng.normal(size=(12, n_rows)), rng.integers(0, 6, n_rows)
    signal = np.tanh(x[0] * x[1]) + (x[2] > 0.5) * x[3] + np.cos(x[4] + x[5]) - 0.4 * x[6] * (town % 3) - 0.4
    table = pd.DataFrame(x.T.round(4)).add_prefix("x").assign(x3=np.exp(x[3]).round(4))
    return table.assign(town=np.array(list("abcdef"))[town]), signal + 0.5 * rng.logistic(size=n_rows)


def time_sizes(folder, sizes=(3000, 50_000), tasks=("classification", "regression")):
    from tables import boosting

    from mercer.io import load

    for n_rows, task in itertools.product(sizes, tasks):
        X, y = noisy_table(n_rows + 50_000)
        y = y > 0 if task == "classification" else y
        (X, new), (y, truth) = (X[:n_rows], X[n_rows:]), np.split(y, [n_rows])
        X.assign(target=y * 1).to_csv(folder / "table.csv", index=False)
        start = time.perf_counter()
        printed = mercer("fit", folder / "table.csv", "--out", folder / "model")["error"]
        seconds, model = time.perf_counter() - start, load(folder / "model")
        one_row, _ = median_seconds(functools.partial(model.predict, new[:1]))
        answers = [fitted.predict(rows) for fitted, rows in ((model, new), boosting(task, X, new, y))]
        ours, theirs = (
            np.mean(own != truth) if y.dtype == bool else np.mean((own - truth) ** 2) ** 0.5 for own in answers
        )
        print(
            f"{n_rows:,} rows, {task}: {seconds:.1f} s, one row {one_row * 1e3:.1f} ms; printed error {printed:.4f}, "
            f"on new rows {ours:.4f}, boosting {theirs:.4f}",
            flush=True,
        )


def time_million(folder):
    time_sizes(folder, [10**6], ["classification"])


def time_first_use(folder):
    digits = load_digits(as_frame=True).frame
    digits.to_csv(folder / "digits.csv", index=False)
    digits[:5].to_csv(folder / "few.csv", index=False)
    commands = [
        ("fit", folder / "digits.csv", "--out", folder / "model"),
        ("predict", folder / "model", folder / "few.csv"),
    ]
    for command in commands:
        os.environ["NUMBA_CACHE_DIR"] = str(folder / command[0])
        for turn in ("first", "second"):
            start = time.perf_counter()
            python("-m", "mercer", *command)
            print(f"the {turn} mercer {command[0]}: {time.perf_counter() - start:.1f} s", flush=True)


def scikit_learn_seconds():
    from sklearn.svm import SVC

    from mercer.io import read

    digits = read(TRAIN)
    X = digits.features / 255
    start = time.perf_counter()
    SVC(C=10, cache_size=4000).fit(X, digits.target)
    return time.perf_counter() - start


def time_mnist(folder):
    start = time.perf_counter()
    mercer("fit", TRAIN, "--out", folder / "model")
    seconds = time.perf_counter() - start
    accuracy = 1 - mercer("evaluate", folder / "model", TEST)["test_error"]
    print(f"mercer fit on MNIST: {seconds:.1f} s, test accuracy {accuracy:.2%}", flush=True)
    theirs = in_own_process(scikit_learn_seconds)
    print(f"one scikit-learn SVC(C=10) fit: {theirs:.1f} s, {theirs / seconds:.1f}x as long")


if __name__ == "__main__":
    cases = {
        "table": time_tables,
        "sizes": time_sizes,
        "million": time_million,
        "first": time_first_use,
        "mnist": time_mnist,
    }
    with tempfile.TemporaryDirectory() as folder:
        for case in sys.argv[1:] or cases:
            in_own_process(cases[case], Path(folder))
