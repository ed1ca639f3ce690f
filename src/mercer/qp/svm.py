"""The two-class SVM's primal and dual as explicit quadratic programs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score
from sklearn.utils import check_X_y

from mercer._contract.checking import checked_array
from mercer._contract.gate import plain
from mercer._machine.memory import require_memory
from mercer.qp.solve import InfeasibleError, UnboundedError, solve_qp

Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]
_NOT_SEPARABLE = "The hard margin is infeasible: the classes are not separable with this kernel. Use a finite C."


@dataclass(frozen=True, eq=False)
class Machine:
    """The classifier g(x) = Σαᵢyᵢk(xᵢ, x) + b, which is wᵀx + b for the linear kernel.

    Attributes
    ----------
    w : ndarray of shape (n_features,), or None with a kernel
    b : float
        Where a whole interval is optimal, its midpoint.
    alpha : ndarray of shape (n_samples,)
        The dual variables, 0 ≤ αᵢ ≤ C.
    slack : ndarray of shape (n_samples,)
        ξᵢ = max(0, 1 − yᵢg(xᵢ)).
    value : float
        ½‖w‖² + CΣξᵢ from the primal, Σαᵢ − ½‖w‖² from the dual. They agree.
    classes_ : ndarray of shape (2,)
        The labels for y = −1 and y = +1.
    support_vectors_, dual_coef_ : ndarray
        The rows with αᵢ > 0, and their αᵢyᵢ.
    kernel : callable or None
    """

    w: np.ndarray | None
    b: float
    alpha: np.ndarray
    slack: np.ndarray
    value: float
    classes_: np.ndarray
    support_vectors_: np.ndarray
    dual_coef_: np.ndarray
    kernel: Kernel | None

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """g(x) for each row."""
        rows = checked_array(X, dtype=float)
        if rows.shape[1] != (n_features := self.support_vectors_.shape[1]):
            raise ValueError(f"X has {rows.shape[1]} features, but the machine was trained on {n_features}.")
        if self.kernel is None:
            return rows @ self.w + self.b
        return self.kernel(rows, self.support_vectors_) @ self.dual_coef_ + self.b

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The second class where g(x) > 0, else the first."""
        return self.classes_[(self.decision_function(X) > 0).astype(int)]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows that are classified correctly."""
        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))


class _SVMProgram:
    kernel: Kernel | None = None

    def __init__(self, X: ArrayLike, y: ArrayLike, C: float) -> None:
        self.X, labels = check_X_y(plain(X), y, dtype=float, copy=True)
        self.classes, codes = np.unique(labels, return_inverse=True)
        if len(self.classes) != 2:
            raise ValueError(f"y must hold exactly two classes, but holds {len(self.classes)}.")
        if not C > 0:
            raise ValueError(f"C must be positive, or infinite for a hard margin. Got {C}.")
        self.signs, self.C = 2.0 * codes - 1, float(C)

    def _centred(self) -> np.ndarray:
        """Moving the origin changes only b, and spares the solver offsets such as timestamps."""
        return self.X - self.X.mean(axis=0)

    def _machine(self, w: Any, alpha: np.ndarray, scores: np.ndarray, value: float) -> Machine:
        # The slope of Σξ in b starts at −n_positive and rises by one at each yᵢ − scoreᵢ.
        n_positive = int((self.signs > 0).sum())
        b = float(np.sort(self.signs - scores)[n_positive - 1 : n_positive + 1].mean())
        slack = np.maximum(0, 1 - self.signs * (scores + b))
        support = alpha > 0
        weights = (alpha * self.signs)[support]
        return Machine(w, b, alpha, slack, value, self.classes, self.X[support], weights, self.kernel)


class SVMPrimal(_SVMProgram):
    """The blocks ``H, f, A, b, A_eq, b_eq, lower, upper`` for t = (w, b, ξ). See `svm_primal`."""

    def __init__(self, X: ArrayLike, y: ArrayLike, C: float) -> None:
        super().__init__(X, y, C)
        n, d = self.X.shape
        self._n_slacks = n if np.isfinite(self.C) else 0
        self._curvature = np.r_[np.ones(d), np.zeros(1 + self._n_slacks)]
        self.f = np.r_[np.zeros(d + 1), np.full(self._n_slacks, self.C)]
        self.b = np.full(n, -1.0)
        self.A_eq, self.b_eq = np.empty((0, len(self.f))), np.empty(0)
        self.lower = np.r_[np.full(d + 1, -np.inf), np.zeros(self._n_slacks)]
        self.upper = np.full(len(self.f), np.inf)

    # These two are mostly zeros, so they are written out only for those who look at them.
    @property
    def H(self) -> np.ndarray:
        """diag(1, …, 1, 0, …, 0), with a one for each feature."""
        require_memory(8 * len(self.f) ** 2, "The primal's H as a dense matrix")
        return np.diag(self._curvature)

    @property
    def A(self) -> np.ndarray:
        """−[diag(y)X, y, I]."""
        require_memory(8 * len(self.f) * len(self.b), "The primal's A as a dense matrix")
        return self._margin_rows(self.X).toarray()

    def _margin_rows(self, X: np.ndarray) -> sp.csr_array:
        signed = sp.csr_array(self.signs[:, None] * np.c_[X, np.ones(len(X))])
        return -sp.hstack([signed, sp.eye_array(len(X), self._n_slacks)], format="csr")

    def solve(self) -> Machine:
        """Solve the program. A hard margin on inseparable classes raises `InfeasibleError`."""
        H, A = sp.diags_array(self._curvature), self._margin_rows(self._centred())
        try:
            solution = solve_qp(H, self.f, A, self.b, lower=self.lower)
        except InfeasibleError:
            raise InfeasibleError(_NOT_SEPARABLE) from None
        w = solution.x[: self.X.shape[1]]
        return self._machine(w, solution.multipliers.clip(0, self.C), self.X @ w, solution.value)


class SVMDual(_SVMProgram):
    """The blocks ``H, f, A, b, A_eq, b_eq, lower, upper`` of `solve_qp` for α, and ``K``. See `svm_dual`."""

    def __init__(self, X: ArrayLike, y: ArrayLike, C: float, kernel: Kernel | None) -> None:
        super().__init__(X, y, C)
        n = len(self.X)
        if not (kernel is None or callable(kernel)):
            raise TypeError(f"kernel must be a function k(A, B), such as mercer.kernels.RBF(). Got {kernel!r}.")
        require_memory(200 * n**2, f"The explicit dual of {n:,} rows")
        self.kernel = kernel
        self.K = self.X @ self.X.T if kernel is None else np.asarray(kernel(self.X, self.X), dtype=float)
        if self.K.shape != (n, n):
            raise ValueError(f"kernel(X, X) must have shape {(n, n)}, but has {self.K.shape}.")
        self.H, self.f = self.K * np.outer(self.signs, self.signs), np.full(n, -1.0)
        self.A, self.b = np.empty((0, n)), np.empty(0)
        self.A_eq, self.b_eq = self.signs[None, :], np.zeros(1)
        self.lower, self.upper = np.zeros(n), np.full(n, self.C)

    def solve(self) -> Machine:
        """Solve the program. A hard margin on inseparable classes raises `InfeasibleError`."""
        signed = self.signs[:, None] * self._centred()
        H = signed @ signed.T if self.kernel is None else self.H
        try:
            solution = solve_qp(H, self.f, self.A, self.b, self.A_eq, self.b_eq, self.lower, self.upper)
        except UnboundedError:
            raise InfeasibleError(_NOT_SEPARABLE) from None
        alpha = solution.x
        w = alpha @ signed if self.kernel is None else None
        scores = self.X @ w if self.kernel is None else self.K @ (alpha * self.signs)
        return self._machine(w, alpha, scores, -solution.value)


def svm_primal(X: ArrayLike, y: ArrayLike, C: float = 1.0) -> SVMPrimal:
    """Write out: minimise ½‖w‖² + CΣξᵢ with yᵢ(wᵀxᵢ + b) ≥ 1 − ξᵢ and ξ ≥ 0.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    y : array of shape (n_samples,)
        Two labels. The larger is y = +1.
    C : float
        ``inf`` is the hard margin, whose program has no ξ.

    Returns
    -------
    SVMPrimal
        The blocks as attributes, and ``solve()``, which returns a `Machine`.
    """
    return SVMPrimal(X, y, C)


def svm_dual(X: ArrayLike, y: ArrayLike, C: float = 1.0, kernel: Kernel | None = None) -> SVMDual:
    """Write out: minimise ½ΣΣαᵢαⱼyᵢyⱼKᵢⱼ − Σαᵢ with 0 ≤ α ≤ C and yᵀα = 0.

    Parameters
    ----------
    X, y, C
        As for `svm_primal`.
    kernel : callable, optional
        ``kernel(A, B)`` is the Gram matrix between the rows of A and B. The default is the linear kernel.

    Returns
    -------
    SVMDual
        The blocks as attributes, and ``solve()``, which returns a `Machine`.
    """
    return SVMDual(X, y, C, kernel)
