"""Reading data files, against the usual reader of each format. Run: python benchmarks/files.py [WORD ...]

The files are generated. Arrow's own CSV reader, with none of Mercer's checks, is the floor.
"""

import functools
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
import scipy.io.arff
import scipy.sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from timing import median_seconds

import mercer.io

RANDOM = np.random.default_rng(0)


def numbers(n_rows, n_columns):
    table = pd.DataFrame(RANDOM.normal(size=(n_rows, n_columns)).round(5)).add_prefix("x")
    return table.assign(label=RANDOM.integers(3, size=n_rows))


def mixed(n_rows):
    return numbers(n_rows, 8).assign(
        x0=lambda table: table.x0.mask(table.x1 > 1),
        x1=RANDOM.choice(["north", "south", "east", "west"], n_rows),
        x2=np.datetime64("2020-01-01") + RANDOM.integers(1500, size=n_rows),
        x3=RANDOM.choice([f"product {i}" for i in range(500)], n_rows),
    )


def pixels(n_rows):
    table = pd.DataFrame(RANDOM.integers(256, size=(n_rows, 784)) * (RANDOM.random((n_rows, 784)) < 0.2))
    return table.add_prefix("x").assign(label=RANDOM.integers(10, size=n_rows))


def write_csv(table, path):
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table), path, options)


def write_libsvm(path):
    X = scipy.sparse.random_array((100_000, 300), density=0.05, rng=RANDOM, format="csr")
    dump_svmlight_file(X.astype(np.float32), RANDOM.integers(2, size=X.shape[0]), str(path), zero_based=False)


def write_arff(path):
    table = numbers(20_000, 20)
    declared = "".join(f"@attribute {name} numeric\n" for name in table)
    path.write_text(f"@relation r\n{declared}@data\n{table.to_csv(index=False, header=False)}")


CSV_PEERS = {"pandas": pd.read_csv, "floor": pyarrow.csv.read_csv}
CASES = {
    "tiny.csv": (lambda path: write_csv(numbers(150, 4), path), CSV_PEERS),
    "tall.csv": (lambda path: write_csv(numbers(300_000, 20), path), CSV_PEERS),
    "wide.csv": (lambda path: write_csv(numbers(500, 5_000), path), CSV_PEERS),
    "pixels.csv": (lambda path: write_csv(pixels(10_000), path), CSV_PEERS),
    "mixed.csv": (
        lambda path: write_csv(mixed(200_000), path),
        CSV_PEERS | {"pandas": functools.partial(pd.read_csv, parse_dates=["x2"])},
    ),
    "aligned.txt": (
        lambda path: np.savetxt(path, numbers(50_000, 20), "%10.5f"),
        {"pandas": functools.partial(pd.read_csv, sep=r"\s+", header=None), "numpy": np.loadtxt},
    ),
    "sparse.libsvm": (write_libsvm, {"scikit-learn": load_svmlight_file}),
    "table.parquet": (lambda path: mixed(500_000).to_parquet(path), {"pandas": pd.read_parquet}),
    "table.xlsx": (
        lambda path: mixed(5_000).to_excel(path, index=False),
        {f"pandas, {engine}": functools.partial(pd.read_excel, engine=engine) for engine in ("openpyxl", "calamine")},
    ),
    "table.arff": (write_arff, {"scipy": scipy.io.arff.loadarff}),
}


def main(words):
    with tempfile.TemporaryDirectory() as folder:
        for name, (write, peers) in CASES.items():
            if any(word in name for word in words or [""]):
                write(path := Path(folder, name))
                ours = median_seconds(functools.partial(mercer.io.read, path))[0]
                times = {peer: median_seconds(functools.partial(read, path))[0] for peer, read in peers.items()}
                others = "  ".join(f"{peer} {time:.4f} s ({time / ours:.1f}x)" for peer, time in times.items())
                print(
                    f"{name:14} {path.stat().st_size / 1e6:6.1f} MB  Mercer {ours:.4f} s  {others}",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:])
