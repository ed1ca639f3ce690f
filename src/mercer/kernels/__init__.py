"""Mercer kernels and their algebra."""

from mercer.kernels.base import Constant, Exp, Function, Kernel, On, Power, Product, Scaled, Sum, exp
from mercer.kernels.catalogue import (
    RBF,
    Cauchy,
    ChiSquared,
    FeatureMap,
    Intersection,
    Laplacian,
    Linear,
    Matern,
    MinMax,
    Polynomial,
    Sigmoid,
    Tanimoto,
    as_kernel,
)
from mercer.kernels.check import check_mercer
from mercer.kernels.definite import MercerCheck

__all__ = [
    "RBF",
    "Cauchy",
    "ChiSquared",
    "Constant",
    "Exp",
    "FeatureMap",
    "Function",
    "Intersection",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "MercerCheck",
    "MinMax",
    "On",
    "Polynomial",
    "Power",
    "Product",
    "Scaled",
    "Sigmoid",
    "Sum",
    "Tanimoto",
    "as_kernel",
    "check_mercer",
    "exp",
]
