"""The kernels that have a name. They are listed here so that ``mercer fit --help`` need not wait for NumPy."""

# What builds each one in ``mercer.kernels``, and the estimator's parameters that it takes. The first is the default.
NAMES = {
    "rbf": ("RBF", ["gamma"]),
    "linear": ("Linear", []),
    "poly": ("Polynomial", ["degree", "gamma", "coef0"]),
    "laplacian": ("Laplacian", ["gamma"]),
    "cauchy": ("Cauchy.from_gamma", ["gamma"]),
    "matern": ("Matern.from_gamma", ["gamma"]),
    "chi2": ("ChiSquared", ["gamma"]),
    "intersection": ("Intersection", []),
    "minmax": ("MinMax", []),
    "tanimoto": ("Tanimoto", []),
    "sigmoid": ("Sigmoid", ["gamma", "coef0"]),
}
