"""Mercer kernels and their algebra."""

from mercer.kernels.base import Constant, Exp, Function, Kernel, Power, Product, Scaled, Sum, exp
from mercer.kernels.catalogue import (
    RBF,
    Cauchy,
    FeatureMap,
    Laplacian,
    Linear,
    Polynomial,
    Sigmoid,
    as_kernel,
)
from mercer.kernels.check import check_mercer
from mercer.kernels.definite import MercerCheck

__all__ = [
    "RBF",
    "Cauchy",
    "Constant",
    "Exp",
    "FeatureMap",
    "Function",
    "Kernel",
    "Laplacian",
    "Linear",
    "MercerCheck",
    "Polynomial",
    "Power",
    "Product",
    "Scaled",
    "Sigmoid",
    "Sum",
    "as_kernel",
    "check_mercer",
    "exp",
]
