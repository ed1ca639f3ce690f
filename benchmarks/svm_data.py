"""The data of the SVM benchmarks: public sets from ../shared/data, and generated ones."""

import gzip
import lzma
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
import scipy.io
from sklearn.datasets import load_iris, load_svmlight_file, make_classification
from sklearn.preprocessing import scale
from timing import DATA

BENCH = DATA / "bench"


def libsvm_text(name, dense=True):
    with (lzma.open if name.endswith(".xz") else open)(BENCH / name, "rb") as stream:
        X, y = load_svmlight_file(stream)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X.toarray() if dense else X, y


def matlab(path, labels="y"):
    content = scipy.io.loadmat(path)
    X = content["X"].toarray() if hasattr(content["X"], "toarray") else content["X"]
    return np.ascontiguousarray(X, float), content[labels].ravel().astype(float)


def usps():
    with h5py.File(BENCH / "usps.h5") as file:
        return file["train/data"][:].astype(float), file["train/target"][:]


def mnist(part="train"):
    def content(name, header):
        return np.frombuffer(gzip.decompress((BENCH / name).read_bytes()), np.uint8, offset=header)

    images = content(f"mnist-{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784) / 255
    return images, content(f"mnist-{part}-labels-idx1-ubyte.gz", 8).astype(int)


def covtype():
    table = pd.read_csv(BENCH / "covtype_15120.csv.xz").to_numpy(float)
    return np.ascontiguousarray(table[:, 1:-1]), table[:, -1].astype(int)


def california():
    table = scale(np.loadtxt(BENCH / "cal_housing.data.xz", delimiter=","))
    return np.ascontiguousarray(table[:, :-1]), table[:, -1].copy()


def abalone():
    table = pd.read_csv(BENCH / "abalone.csv", header=None)
    return np.ascontiguousarray(pd.get_dummies(table.iloc[:, :-1]), float), table.iloc[:, -1].to_numpy(float)


def generated(n_samples, n_features, **options):
    options = {"n_informative": min(n_features, 12), "n_redundant": 0, "random_state": 0} | options
    X, y = make_classification(n_samples, n_features, **options)
    return scale(X), y


class Shape(NamedTuple):
    """Generated data with continuous columns and no repeated rows."""

    rows: int
    columns: int
    classes: int
    noise: float  # the share of labels that are drawn at random
    seed: int

    def __str__(self):
        return f"{self.rows:,} x {self.columns}, {self.classes} classes, {self.noise:.0%} noise"

    def load(self):
        informative = min(self.columns, 4 + self.columns // 4)
        options = {"n_classes": self.classes, "flip_y": self.noise, "random_state": self.seed, "class_sep": 1.5}
        return generated(self.rows, self.columns, n_informative=informative, **options)


def standardised(data):
    return scale(data[0]), data[1]


def subset(data, n_samples):
    rows = np.random.default_rng(0).permutation(len(data[1]))[:n_samples]
    return data[0][rows], data[1][rows]


LOADERS = {
    "a9a": lambda: libsvm_text("a9a.xz"),
    "a9a sparse": lambda: libsvm_text("a9a.xz", dense=False),
    "w8a": lambda: libsvm_text("w8a.xz"),
    "w8a sparse": lambda: libsvm_text("w8a.xz", dense=False),
    "ijcnn1": lambda: matlab(BENCH / "ijcnn1.mat"),
    "cod-rna": lambda: matlab(BENCH / "cod_rna_scaled.mat"),
    "heart_scale": lambda: libsvm_text("heart_scale"),
    "USPS": usps,
    "MNIST": mnist,
    "covtype": lambda: standardised(covtype()),
    "California": california,
    "abalone": abalone,
    "iris": lambda: load_iris(return_X_y=True),
    "diabetes": lambda: tuple(part[:500] for part in matlab(DATA / "classic" / "diabetes_scaled.mat")),
    "BASEHOCK": lambda: matlab(BENCH / "BASEHOCK.mat", "Y"),
    "ijcnn1 5,000": lambda: subset(matlab(BENCH / "ijcnn1.mat"), 5000),
    "USPS 3,000": lambda: subset(usps(), 3000),
    "covtype 3,000": lambda: subset(covtype(), 3000),
    "50 classes": lambda: generated(10_000, 30, n_classes=50, n_clusters_per_class=1, class_sep=2),
    "few support vectors": lambda: generated(100_000, 20, class_sep=3, flip_y=0),
    "noisy labels": lambda: generated(15_000, 40, flip_y=0.4),
    "1% positive": lambda: generated(50_000, 30, weights=[0.99], flip_y=0.002),
    "5 columns": lambda: generated(20_000, 5),
    "5,000 columns": lambda: generated(3000, 5000),
    "2,000 rows": lambda: generated(2000, 20),
}
