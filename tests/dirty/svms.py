"""Fit one dirty problem, and hold the answer or the refusal to the oracle."""

import itertools
import warnings

import numpy as np
import scipy.sparse as sp
import svm_oracle as oracle
from sklearn.exceptions import ConvergenceWarning
from svm_problems import draw, laid_out

from mercer import kernels, svm


def _dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix)


def named_kernel(case):
    is_matern = case.kernel.startswith("matern")
    return kernels.Matern(case.shape["gamma"] ** -0.5, int(case.kernel[-3]) / 2) if is_matern else case.kernel


def _model(case):
    kernel = named_kernel(case)
    if kernel == "sum":
        kernel = kernels.RBF(case.shape["gamma"]) + case.shape["gamma"] * kernels.Linear()
    elif kernel == "function":
        kernel = lambda A, B: oracle.kernel_values(case, _dense(A), _dense(B))  # noqa: E731
    return getattr(svm, case.kind)(kernel=kernel, **case.shape, **case.options)


def _given(case, rows, layout):
    if case.kernel != "precomputed":
        return laid_out(rows, layout)
    layout = "plain" if "cs" in layout or layout == "float32" else layout
    return laid_out(oracle.kernel_values(case, rows, case.X), layout)


def _values(model, X):
    """A line for each machine, with LIBSVM's signs."""
    values = getattr(model, "decision_function", model.predict)(X)
    return values.T if values.ndim == 2 else values[None] * _sign(model)


def _sign(model):
    return -1 if len(getattr(model, "classes_", ())) == 2 else 1


def _coefficients(model, case):
    """Each machine's coefficient at every training row."""
    table = np.zeros((model.dual_coef_.shape[0], len(case.X)))
    table[:, model.support_] = _sign(model) * _dense(model.dual_coef_)
    if not hasattr(model, "classes_"):
        return list(table)
    pairs = itertools.combinations(enumerate(model.classes_), 2)
    return [table[b - 1] * (case.y == first) + table[a] * (case.y == second) for (a, first), (b, second) in pairs]


def _machine_at(case, model, number, coef, rows):
    if case.kernel != "linear":
        return oracle.weighted_sums(case, case.X, coef, rows, model.tol)
    normal = _sign(model) * _dense(model.coef_)[number]
    return rows.astype(np.longdouble) @ normal, 4 * np.finfo(np.longdouble).eps * np.abs(rows) @ np.abs(normal)


def _check_normal(case, normal, coef, tol):
    """``coef_`` must be the support vectors' sum. Return the values of that sum, if float64 gives them well."""
    centred = case.X - np.median(case.X, axis=0) * (case.kind != "OneClassSVM")
    sums, sizes = coef.astype(np.longdouble) @ centred, np.abs(coef) @ np.abs(centred)
    rounding = 4 * oracle.EPSILON * np.abs(coef) @ np.abs(case.X)
    excess = (np.abs(sums - normal) - 1e-5 * sizes - rounding) * np.ptp(case.X, axis=0)
    assert excess.max() <= tol / 10, "coef_ is not the support vectors' sum"
    return centred @ sums if oracle.EPSILON * (np.abs(centred) @ sizes).max() < tol / 1000 else None


def _check_optimal(case, model, number, dual, coef, tol):
    fitted, rounding = _machine_at(case, model, number, coef, case.X)
    fitted, own = fitted[dual.rows], coef[dual.rows]
    summed = (
        _check_normal(case, _sign(model) * _dense(model.coef_)[number], coef, tol) if case.kernel == "linear" else None
    )
    if case.kind == "NuSVC":  # rescaled to a margin of 1, it is a C-SVC
        scale = np.abs(own).sum() / np.abs(dual.sums).sum()
        dual = dual._replace(target=np.sign(dual.bound), bound=dual.bound * scale)
    size = np.abs(dual.sums).sum()
    if case.kind != "OneClassSVM":
        dual = dual._replace(sums=0 * dual.sums)
    beta = np.where(own * np.sign(dual.bound) > 0, own, 0)
    assert np.all(np.abs(beta) <= np.abs(dual.bound) * (1 + 1e-7)), "a coefficient is past its bound"
    slip = 2e-6 * np.abs(beta).sum()
    assert abs(beta.sum() - dual.sums.sum()) <= slip, "the coefficients' sum is off"
    beta = np.where(np.abs(beta) > np.abs(dual.bound) * (1 - 1e-7), dual.bound, beta)
    if case.kind != "NuSVR":
        dual = dual._replace(groups=np.ones((1, len(beta)), bool))
    violation, allowed = dual.violation(beta, fitted), 2 * tol + 2 * rounding[dual.rows].max()
    assert violation <= allowed, f"the violation is {violation / tol:.3g} x tol"
    if summed is not None:
        violation = dual.violation(beta, summed[dual.rows])
        assert violation <= allowed, f"the support vectors' own violation is {violation / tol:.3g} x tol"
    excess = dual.target - fitted - _sign(model) * model.intercept_[number]
    rises, falls = beta < np.maximum(dual.bound, 0), beta > np.minimum(dual.bound, 0)
    allowed += tol + 2e-13 * np.abs(fitted).max()
    if case.kind == "NuSVR":  # some tube must suit every row, and have no width unless ν is used up
        assert np.abs(beta).sum() <= size + slip, "the coefficients pass what nu allows"
        outward, grows = excess * np.sign(dual.bound), beta != dual.bound
        widest = outward[beta != 0].min(initial=np.inf if np.abs(beta).sum() > size - 2 * slip else 0)
        assert outward[grows].max(initial=0) <= widest + allowed, "no tube suits the intercept"
    else:
        assert np.abs(excess[np.where(excess > 0, rises, falls)]).max(initial=0) <= allowed, "the intercept is off"


def _check_answers(case, model, coefs, tol):
    rows = np.vstack([case.new, case.X[:50]])
    X = _given(case, rows, case.layout)
    values = _values(model, X)
    for number, coef in enumerate(coefs):
        intercept = _sign(model) * model.intercept_[number]
        exact = _machine_at(case, model, number, coef, rows)[0] + intercept
        if case.kernel == "linear":
            size = np.abs(rows) @ np.abs(_dense(model.coef_)[number])
        elif case.kernel in ("rbf", "laplacian", "cauchy", "chi2", "matern 1/2"):  # a wide one is summed as K − 1
            size = np.full(len(rows), np.abs(coef).sum() / 100)
        else:
            size = np.abs(oracle.kernel_values(case, rows, case.X[coef != 0])) @ np.abs(coef[coef != 0])
        error = np.abs(values[number] - exact) / (tol + 1e-13 * (size + abs(intercept)))
        assert error.max() <= 1, f"a decision value is off by {error.max():.3g} x tol"
        if case.kernel not in ("linear", "function", "precomputed"):  # BLAS may sum a batch in another order
            some = np.arange(len(rows))[number :: 1 + 17 * len(coefs)]
            alone = _values(model, _given(case, rows[some], "plain"))[number]
            assert np.all(np.abs(alone - values[number, some]) <= 1e-12 * size[some]), "the batch changes an answer"
        if number == 2:
            break
    if hasattr(model, "classes_"):
        votes = np.zeros((len(model.classes_), len(rows)))
        for line, (a, b) in zip(values, itertools.combinations(range(len(votes)), 2), strict=True):
            votes[a], votes[b] = votes[a] + (line > 0), votes[b] + (line <= 0)
        assert np.all(model.predict(X) == model.classes_[votes.argmax(axis=0)]), "predict contradicts its values"
    if case.kind == "OneClassSVM":
        assert np.all((model.predict(X) > 0) == (values[0] > 0)), "predict contradicts its values"
        share = np.average(model.predict(_given(case, case.X, case.layout)) < 0, weights=case.weights)
        assert share <= model.nu + 1e-9, f"{share:.3g} of the weight is outliers"


def _tolerance(case):
    """``tol`` shrinks with the range of the targets, and with νn."""
    weights = np.ones(len(case.y)) if case.weights is None else case.weights
    if case.kind == "OneClassSVM":
        return case.options["tol"] * min(1, case.options["nu"] * weights.sum())
    return case.options["tol"] * (min(1, np.ptp(case.y[weights > 0])) if case.kind.endswith("SVR") else 1)


def check(seed, largest=3000):
    """Return "right" or "refused", or raise an ``AssertionError`` that describes the case."""
    case = draw(seed, largest)
    try:
        return judge(case)
    except AssertionError as error:
        raise AssertionError(f"{str(error).splitlines()[0]}: {case}") from error


def judge(case):
    model, duals, tol = _model(case), oracle.duals(case), _tolerance(case)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(_given(case, case.X, case.layout), case.y, case.weights)
        except ValueError as error:
            if not all(map(oracle.is_feasible, duals)):
                return "infeasible"
            assert type(error) is not ValueError or "Raise nu" in str(error), f"unexpected error: {error}"
            solvable = all(oracle.float64_suffices(case, dual, tol) for dual in duals)
            assert not solvable, f"refused what float64 can do ({error})"
            return "refused"
    assert not any(warning.category is RuntimeWarning for warning in caught), f"NumPy warned: {caught[-1].message}"
    outcome, coefs = "right", _coefficients(model, case)
    if told := [float(str(one.message).split()[-1][:-1]) for one in caught if one.category is ConvergenceWarning]:
        assert not all(oracle.float64_suffices(case, dual, tol) for dual in duals), "gave up on a reachable tol"
        outcome, tol = "warned", max(told)
    for number, (dual, coef) in enumerate(zip(duals, coefs, strict=True)):
        if case.kind == "NuSVC" and not coef.any():
            assert caught and not oracle.float64_suffices(case, dual, tol), "a pair lost its margin"
            outcome = "warned"
        else:
            _check_optimal(case, model, number, dual, coef, tol)
    _check_answers(case, model, coefs, tol)
    return outcome
