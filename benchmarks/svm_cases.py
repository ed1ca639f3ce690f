"""What the SVM benchmarks run."""

from typing import NamedTuple

import numpy as np
from svm_data import Shape


class Case(NamedTuple):
    data: str | Shape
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


def _drawn_shape(rng, fewest, most):
    def between(low, high):
        return int(np.exp(rng.uniform(np.log(low), np.log(high))))

    n_classes = int(rng.choice([2, 2, 2, 3, 6, 12]))
    columns = between(4 if n_classes < 6 else 8, 400)
    return Shape(
        between(fewest, most), columns, n_classes, float(rng.choice([0, 0.02, 0.1])), int(rng.integers(1 << 30))
    )


def drawn_fits(seed, count=8):
    """Fits whose rows, columns, classes, noise, cost and width are all drawn, so that nothing is tuned to them."""
    rng, cases = np.random.default_rng([seed, 0]), {}
    for _ in range(count):
        shape = _drawn_shape(rng, 2000, 30_000)
        cost, width = 10.0 ** rng.integers(0, 3), 2.0 ** rng.integers(-2, 2)
        cases[f"{shape}, C = {cost:g}, γ = {width:g}/d"] = Case(shape, {"C": cost, "gamma": width / shape.columns})
    return cases


def drawn_searches(seed, count=6):
    """Grids of 20 to 36 candidates. Every other one has a scaler in its pipeline."""
    rng, cases = np.random.default_rng([seed, 1]), {}
    for number in range(count):
        shape, (n_costs, n_widths) = _drawn_shape(rng, 500, 4000), rng.integers((5, 4), 7)
        grid = {"C": list(np.logspace(-1, 3, n_costs)), "gamma": list(np.logspace(-1.5, 0.7, n_widths) / shape.columns)}
        cases[f"{shape}, {n_costs} x {n_widths}" + ", pipeline" * (number % 2)] = Case(
            shape, {}, "SVC", grid, number % 2
        )
    return cases


def drawn_grids(seed, count=4):
    """10 x 10 grids that run from wide kernels to very narrow ones."""
    rng = np.random.default_rng([seed, 2])
    shapes = [_drawn_shape(rng, 3000, 6000) for _ in range(count)]
    costs, widths = list(np.logspace(-1, 4, 10)), np.logspace(-2, 2, 10)
    return {str(shape): Case(shape, {}, grid={"C": costs, "gamma": list(widths / shape.columns)}) for shape in shapes}
