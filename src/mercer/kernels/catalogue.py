"""The built-in kernels."""

import abc
import copy
import functools
import pkgutil
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from mercer._contract.checking import checked_array
from mercer._contract.gate import plain
from mercer._contract.private import _num_samples
from mercer._conventions.kernel_names import NAMES
from mercer.kernels import maps, measures
from mercer.kernels.base import FLOATS, Function, Kernel, check_number
from mercer.kernels.formula import FormulaGram, ProductGram, formula_gram
from mercer.kernels.gram import Gram
from mercer.kernels.maps import Formula
from mercer.kernels.measures import DOT_PRODUCT, SQUARED_DISTANCE, Measure
from mercer.kernels.rows import rows_like

_builder = functools.cache(lambda name: pkgutil.resolve_name(f"mercer.kernels:{name}"))


class FormulaKernel(Kernel):
    """A scalar map of a distance or of a dot product. A subclass gives the ``measure`` and the ``formula``."""

    measure: Any  # a ``Measure``

    @abc.abstractmethod
    def formula(self) -> Formula:
        """The map with its checked parameters, in the form that the sweep takes."""

    @property
    def takes_short_types(self) -> bool:
        return self.measure.is_for_counts

    def gram(self, X: Any) -> Gram:
        return self.gram_on(None, plain(X), {})

    def gram_on(self, columns: tuple[int, ...] | None, X: Any, laid_out: dict[Any, Any]) -> Gram:
        """``laid_out`` has the rows of ``X`` for the measures that have read them."""
        measure = self.measure if columns is None else self.measure._replace(columns=columns)
        if measure not in laid_out:
            laid_out[measure] = measure.points(X)
        return formula_gram(measure, self.formula(), laid_out[measure])


class _DistanceKernel(FormulaKernel):
    """A map, by default exp(−t), of γ times a distance. With a γ for each column, the columns are rescaled instead."""

    _distance: Any

    @abc.abstractmethod
    def _gammas(self) -> Any:
        """A number, or an array."""

    @property
    def measure(self) -> Measure:
        if isinstance(gammas := self._gammas(), float):
            return self._distance
        with np.errstate(divide="ignore"):
            return self._distance._replace(widths=tuple((gammas ** (-1 / self._distance.power)).tolist()))

    def by_position(self, names: Sequence[Any] | None) -> Kernel:
        """Widths in a Series go by its labels."""
        twin: Any = copy.copy(self)
        for parameter, widths in vars(self).items():
            if names is not None and hasattr(widths, "iloc") and all(isinstance(label, str) for label in widths.index):
                if missing := [name for name in names if name not in widths.index]:
                    raise ValueError(f"The kernel's {parameter} has no entry for the column {missing[0]!r}.")
                setattr(twin, parameter, widths[list(names)].tolist())
        return twin

    def formula(self) -> Formula:
        return Formula(maps.DECAY, self._gain())

    def _gain(self) -> float:
        return gammas if isinstance(gammas := self._gammas(), float) else 1.0


def _each(name: str, value: Any, lowest: float = 0) -> Any:
    """A checked number, or an array of them."""
    if isinstance(value, float) or np.asarray(value, object).ndim != 1:
        return check_number(name, value, lowest)
    return np.array([check_number(name, one, lowest) for one in value])


def _width(name: str, value: Any) -> Any:
    return _each(name, value, lowest=1e-150)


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


class RBF(_DistanceKernel):
    """exp(−γ ‖x − z‖²). Give the width in at most one of three ways; with none, γ = 1.

    As in every kernel of a distance, the width may be a sequence, with one for each column.

    Parameters
    ----------
    gamma : float, optional
        γ itself, as in scikit-learn and LIBSVM.
    sigma : float, optional
        The standard deviation: γ = 1 / (2 σ²).
    scale : float, optional
        MATLAB's ``KernelScale``: γ = 1 / s².
    """

    _distance = SQUARED_DISTANCE

    def __init__(self, gamma: Any = None, *, sigma: Any = None, scale: Any = None) -> None:
        self.gamma, self.sigma, self.scale = gamma, sigma, scale

    def _gammas(self) -> Any:
        ways = [name for name in ("gamma", "sigma", "scale") if getattr(self, name) is not None]
        if len(ways) > 1:
            raise ValueError(f"RBF's width is given as both {' and '.join(ways)}. Give only one of them.")
        if self.sigma is not None:
            return 0.5 * _width("sigma", self.sigma) ** -2
        if self.scale is not None:
            return _width("scale", self.scale) ** -2
        return 1.0 if self.gamma is None else _each("gamma", self.gamma)


class _Decay(_DistanceKernel):
    def __init__(self, gamma: Any = 1.0) -> None:
        self.gamma = gamma

    def _gammas(self) -> Any:
        return _each("gamma", self.gamma)


class Laplacian(_Decay):
    """exp(−``gamma`` ‖x − z‖₁)."""

    _distance = measures.L1_DISTANCE


class ChiSquared(_Decay):
    """exp(−``gamma`` Σ (xⱼ − zⱼ)² / (xⱼ + zⱼ)), with 0/0 = 0. For histograms; no value may be negative."""

    _distance = measures.CHI_SQUARED_DISTANCE


class Cauchy(_DistanceKernel):
    """1 / (1 + ‖x − z‖² / ``sigma``²)."""

    _distance = SQUARED_DISTANCE

    def __init__(self, sigma: Any = 1.0) -> None:
        self.sigma = sigma

    @classmethod
    def from_gamma(cls, gamma: float) -> "Cauchy":
        """The kernel with σ² = 1/γ, as ``kernel="cauchy"`` takes it."""
        return cls(max(check_number("gamma", gamma), 1e-300) ** -0.5)

    def _gammas(self) -> Any:
        return _width("sigma", self.sigma) ** -2

    def formula(self) -> Formula:
        return Formula(maps.RECIPROCAL, self._gain())


class Matern(_DistanceKernel):
    """The Matérn kernel of r = ‖(x − z) / ``length_scale``‖, for a smoothness ``nu`` of 0.5, 1.5 or 2.5.

    Those give exp(−r), (1 + √3 r) exp(−√3 r) and (1 + √5 r + 5r²/3) exp(−√5 r).
    """

    def __init__(self, length_scale: Any = 1.0, nu: float = 1.5) -> None:
        self.length_scale, self.nu = length_scale, nu

    @classmethod
    def from_gamma(cls, gamma: float) -> "Matern":
        """The kernel with ν = 3/2 and the length scale of an RBF with that γ, as ``kernel="matern"`` takes it."""
        return cls(max(2 * check_number("gamma", gamma), 1e-300) ** -0.5)

    @property
    def _distance(self) -> Measure:
        if not isinstance(self.nu, Real) or self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(
                f"The kernel's nu must be 0.5, 1.5 or 2.5; got {self.nu!r}. The RBF is the limit of large nu."
            )
        return measures.DISTANCE if self.nu == 0.5 else SQUARED_DISTANCE

    def _gammas(self) -> Any:
        return _width("length_scale", self.length_scale) ** -self._distance.power

    def formula(self) -> Formula:
        if self._distance is measures.DISTANCE:
            return super().formula()
        return Formula(maps.MATERN, self._gain() * self.nu / (2 * self.nu - 2), degree=int(self.nu))


class _Overlap(FormulaKernel):
    def formula(self) -> Formula:
        return Formula(maps.POWER, 1.0)


class Tanimoto(_Overlap):
    """xᵀz / (‖x‖² + ‖z‖² − xᵀz), and 1 for two empty rows. For fingerprints and other sets."""

    measure = measures.TANIMOTO


class MinMax(_Overlap):
    """Σ min(xⱼ, zⱼ) / Σ max(xⱼ, zⱼ), and 1 for two empty rows. For counts; no value may be negative."""

    measure = measures.MIN_MAX


class Intersection(_Overlap):
    """Σ min(xⱼ, zⱼ). For histograms; no value may be negative."""

    measure = measures.INTERSECTION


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
