"""What the SVM benchmarks run."""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    data: str
    params: dict
    model: str = "SVC"
    grid: dict | None = None
    scaler: bool = False


SCALE = {"C": 10, "gamma": "scale"}

FITS = {
    "a9a": Case("a9a", {"C": 1, "gamma": 0.05}),
    "w8a": Case("w8a", {"C": 10, "gamma": 0.05}),
    "ijcnn1": Case("ijcnn1", {"C": 32, "gamma": 2}),
    "cod-rna": Case("cod-rna", {"C": 8, "gamma": 0.125}),
    "heart_scale": Case("heart_scale", SCALE),
    "USPS": Case("USPS", SCALE),
    "MNIST": Case("MNIST", SCALE),
    "covtype": Case("covtype", SCALE),
    "a9a sparse": Case("a9a sparse", {"C": 1, "gamma": 0.05}),
    "w8a sparse": Case("w8a sparse", {"C": 10, "gamma": 0.05}),
    "California SVR": Case("California", SCALE, "SVR"),
}

FAMILY = {
    "covtype NuSVC": Case("covtype", {"nu": 0.4}, "NuSVC"),
    "California NuSVR": Case("California", SCALE | {"nu": 0.5}, "NuSVR"),
    "ijcnn1 one-class": Case("ijcnn1", {"nu": 0.1}, "OneClassSVM"),
    "USPS polynomial": Case("USPS", SCALE | {"kernel": "poly"}),
}

GENERATED = {
    name: Case(name, SCALE)
    for name in (
        "50 classes",
        "few support vectors",
        "noisy labels",
        "1% positive",
        "5,000 columns",
        "2,000 rows",
    )
} | {"5 columns, C = 1000": Case("5 columns", {"C": 1000})}

COSTS = [0.1, 1, 10, 100, 1000]
WIDTHS = 2.0 ** np.arange(6)
DIABETES_COSTS = list(2.0 ** np.arange(6, 12))

SEARCHES = {
    "diabetes RBF": Case("diabetes", {}, grid={"C": DIABETES_COSTS, "gamma": list(WIDTHS**-2)}),
    "diabetes Cauchy": Case("diabetes", {"kernel": "cauchy"}, grid={"C": DIABETES_COSTS, "gamma": list(WIDTHS**-2)}),
    "ijcnn1 5,000": Case(
        "ijcnn1 5,000", {}, grid={"C": [0.5, 2, 8, 32, 128, 512], "gamma": [1 / 32, 1 / 8, 0.5, 2, 8]}
    ),
    "USPS 3,000": Case("USPS 3,000", {}, grid={"C": COSTS, "gamma": [0.001, 0.003, 0.01, 0.03, 0.1]}),
    "covtype 3,000, pipeline": Case(
        "covtype 3,000", {}, "SVC", {"C": COSTS, "gamma": [0.003, 0.01, 0.03, 0.1, 0.3]}, True
    ),
    "abalone SVR, pipeline": Case("abalone", {}, "SVR", {"C": COSTS, "gamma": [0.01, 0.03, 0.1, 0.3]}, True),
}
