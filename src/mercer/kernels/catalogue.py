"""The built-in kernels."""

import abc
import functools
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer._contract.checking import checked_array
from mercer._contract.gate import plain
from mercer._contract.private import _num_samples
from mercer._conventions.kernel_names import NAMES
from mercer.kernels import maps
from mercer.kernels.base import FLOATS, Function, Kernel, check_number
from mercer.kernels.formula import FormulaGram, ProductGram, formula_gram
from mercer.kernels.gram import Gram
from mercer.kernels.maps import Formula
from mercer.kernels.measures import DOT_PRODUCT, L1_DISTANCE, SQUARED_DISTANCE, Measure
from mercer.kernels.rows import rows_like

_builder = functools.cache(lambda name: pkgutil.resolve_name(f"mercer.kernels:{name}"))


class FormulaKernel(Kernel):
    """A scalar map of a distance or of a dot product. A subclass gives the ``measure`` and the ``formula``."""

    measure: Measure

    @abc.abstractmethod
    def formula(self) -> Formula:
        """The map with its checked parameters, in the form that the sweep takes."""

    def gram(self, X: Any) -> Gram:
        return formula_gram(self.measure, self.formula(), self.measure.points(plain(X)))


def _width(name: str, value: Any) -> float:
    return check_number(name, value, lowest=1e-150)


class Linear(FormulaKernel):
    """xᵀz."""

    measure = DOT_PRODUCT

    def formula(self) -> Formula:
        return Formula(maps.POWER, 1.0)


class Polynomial(FormulaKernel):
    """(``gamma`` xᵀz + ``coef0``) ^ ``degree``. A Mercer kernel where ``coef0`` ≥ 0."""

    measure = DOT_PRODUCT

    def __init__(self, degree: int = 3, gamma: float = 1.0, coef0: float = 1.0) -> None:
        self.degree, self.gamma, self.coef0 = degree, gamma, coef0

    @property
    def is_mercer(self) -> bool:
        return self.coef0 >= 0

    def formula(self) -> Formula:
        gamma, coef0 = check_number("gamma", self.gamma), check_number("coef0", self.coef0, -np.inf)
        return Formula(maps.POWER, gamma, coef0, check_number("degree", self.degree, integer=True))


class Sigmoid(FormulaKernel):
    """tanh(``gamma`` xᵀz + ``coef0``). Offered for compatibility: it is not a Mercer kernel."""

    measure, is_mercer = DOT_PRODUCT, False

    def __init__(self, gamma: float = 1.0, coef0: float = 0.0) -> None:
        self.gamma, self.coef0 = gamma, coef0

    def formula(self) -> Formula:
        return Formula(maps.TANH, check_number("gamma", self.gamma), check_number("coef0", self.coef0, -np.inf))


class RBF(FormulaKernel):
    """exp(−γ ‖x − z‖²). Give the width in at most one of three ways; with none, γ = 1.

    Parameters
    ----------
    gamma : float, optional
        γ itself, as in scikit-learn and LIBSVM.
    sigma : float, optional
        The standard deviation: γ = 1 / (2 σ²).
    scale : float, optional
        MATLAB's ``KernelScale``: γ = 1 / s².
    """

    measure = SQUARED_DISTANCE

    def __init__(self, gamma: float | None = None, *, sigma: float | None = None, scale: float | None = None) -> None:
        self.gamma, self.sigma, self.scale = gamma, sigma, scale

    def formula(self) -> Formula:
        ways = [name for name in ("gamma", "sigma", "scale") if getattr(self, name) is not None]
        if len(ways) > 1:
            raise ValueError(f"RBF's width is given as both {' and '.join(ways)}. Give only one of them.")
        if self.sigma is not None:
            gamma = 0.5 * _width("sigma", self.sigma) ** -2
        elif self.scale is not None:
            gamma = _width("scale", self.scale) ** -2
        else:
            gamma = 1.0 if self.gamma is None else check_number("gamma", self.gamma)
        return Formula(maps.DECAY, gamma)


class Laplacian(FormulaKernel):
    """exp(−``gamma`` ‖x − z‖₁)."""

    measure = L1_DISTANCE

    def __init__(self, gamma: float = 1.0) -> None:
        self.gamma = gamma

    def formula(self) -> Formula:
        return Formula(maps.DECAY, check_number("gamma", self.gamma))


class Cauchy(FormulaKernel):
    """1 / (1 + ‖x − z‖² / ``sigma``²)."""

    measure = SQUARED_DISTANCE

    def __init__(self, sigma: float = 1.0) -> None:
        self.sigma = sigma

    @classmethod
    def from_gamma(cls, gamma: float) -> "Cauchy":
        """The kernel with σ² = 1/γ, as ``kernel="cauchy"`` takes it."""
        return cls(max(check_number("gamma", gamma), 1e-300) ** -0.5)

    def formula(self) -> Formula:
        return Formula(maps.RECIPROCAL, _width("sigma", self.sigma) ** -2)


class FeatureMap(Kernel):
    """φ(x)ᵀφ(z), where ``phi(X)`` returns one row of features for each row of ``X``."""

    needs_numbers = False

    def __init__(self, phi: Callable[[Any], Any]) -> None:
        self.phi = phi

    def features(self, X: Any) -> Any:
        """φ of each row, checked."""
        mapped = checked_array(self.phi(X), accept_sparse="csr", dtype=FLOATS, input_name="phi(X)")
        if mapped.shape[0] != _num_samples(X):
            raise ValueError(f"The feature map returned {mapped.shape[0]} rows for {_num_samples(X)}.")
        return mapped

    def gram(self, X: Any) -> Gram:
        return _MappedGram(self.features, X)


class _MappedGram(ProductGram):
    def __init__(self, features: Callable[[Any], Any], X: Any) -> None:
        super().__init__(DOT_PRODUCT, Linear().formula(), DOT_PRODUCT.points(features(X)))
        self.features, self.X = features, X

    def against(self, Z: Any) -> FormulaGram:
        return super().against(self.features(rows_like(self.X, Z)))


def as_kernel(kernel: Any, gamma: float = 1.0, degree: int = 3, coef0: float = 0.0) -> Kernel:
    """A kernel object for a name (with scikit-learn's parameters), a function of two blocks, or a kernel."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        return Function(kernel)
    if not isinstance(kernel, str) or kernel not in NAMES:
        raise ValueError(f"Unknown kernel {kernel!r}. Use one of {', '.join(NAMES)}, a kernel object or a function.")
    (builder, parameters), values = NAMES[kernel], {"gamma": gamma, "degree": degree, "coef0": coef0}
    return _builder(builder)(**{name: values[name] for name in parameters})
