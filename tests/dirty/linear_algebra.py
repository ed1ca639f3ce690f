"""Seeded dirty problems for subspaces and least squares, judged in 200 digits by code that shares none with Mercer."""

import contextlib
import decimal
import functools
import itertools
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np
import scipy.sparse as sp

from mercer.decomposition import PCA, FukunagaKoontz, KernelPCA
from mercer.linear_model import TSVD, Landweber, Ridge, RidgeClassifier, RidgeCV
from mercer.paths import Folds, run_plan

TOL, ROUNDING = 1e-6, 1e-13  # relative to an answer, and to the terms that float64 must add to give it
exact = np.vectorize(lambda value: +decimal.Decimal(float(value)), otypes=[object])
LARGE_ROUTES = {  # thresholds that send problems small enough for the oracle down the routes of large ones
    "mercer.linalg.data._DENSE_FROM": 2,
    "mercer.linalg.centring.TINY_ENTRIES": 0,
    "mercer.linalg.factorising.TINY_ORDER": 1,
    "mercer.decomposition.pca._SMALL_FACTOR": 0,
    "mercer.linear_model.problem._BATCH_UP_TO": 0,
    "mercer.linear_model.problem._REDUCE_FROM": 1,
    "mercer.linear_model.problem._ITERATE_FROM": 4,
    "mercer.linear_model.leave_one_out._INVERSES_FROM": 0,
}
LAYOUTS = [np.asarray, np.asfortranarray, lambda X: X.repeat(2, axis=1)[:, ::2], lambda X: X[::-1].copy()[::-1]]
LAYOUTS += [lambda X: X.astype(X.dtype.newbyteorder()), sp.csr_array, sp.csc_matrix, sp.coo_array]


class Case(NamedTuple):
    X: np.ndarray
    new: np.ndarray  # ordinary rows, and then a wild one
    Y: np.ndarray
    weights: np.ndarray | None
    single: bool  # the values fit float32
    blurred: bool  # a column is the rounded sum of two others
    lenient: bool = False  # allow what moving each value by a few units in its last place could do

    def given(self, X, random, layouts=LAYOUTS):
        return layouts[random.integers(len(layouts))](X.astype("f4" if self.single and random.random() < 0.7 else "f8"))


def draw(random):
    def sometimes(share=0.3):
        return random.random() < share

    short, long = random.integers(1, 11), random.choice([6, 12, 30, 150])
    n, d = (max(long, 6), short) if sometimes(0.55) else (short + 5, long + 5)
    X = random.standard_t(1.5, (n + 4, d)) if sometimes(0.2) else random.normal(size=(n + 4, d))
    if sometimes(0.15):
        X *= random.random(X.shape) < 0.4
    single, blurred = sometimes(), bool(d > 3) and sometimes(0.15)
    Y = X[:n, :3] @ random.normal(size=(min(d, 3), 3)) + random.normal(size=(n, 3))
    units = (
        10 ** random.uniform(-1, 1, d) ** random.choice([1, 3]) if not sometimes() else 10 ** random.uniform(-9, 9, d)
    )
    if blurred:
        units[:3] = units[0]
    if sometimes(0.4):
        X += (random.random(d) < random.choice([0.2, 1])) * 10 ** random.uniform(*((1, 3) if single else (4, 12)), d)
    X *= units
    if sometimes(0.15):
        X[:, -1] = random.choice([0, 0.1, 1.7e9])
    elif d > 4 and sometimes(0.15):
        X[:, -1] = X[:, -2]
    wild, size = random.integers(n) * sometimes(0.7), 10.0 ** random.choice([3, 5, 7, 9, 12, 15, 20, 30])
    size, kind = min(size, 1e36 / np.abs(X).max(initial=1)), random.integers(9)
    if kind in (0, 1, 4):
        X[wild] = {0: size, 1: X[wild] * size, 4: 0}[kind]
    elif kind == 2:
        X[wild, random.integers(d)] = -size
    elif kind == 3:
        X[np.ix_(random.choice(n, 2), random.random(d) < 0.6)] = size
    X[-1] *= min(1e6, 1e37 / np.abs(X[-1]).max(initial=1))
    if sometimes(0.2):
        X[random.integers(n, size=2)] = X[random.integers(n)]
    X = X.astype("f4" if single else "f8")
    if blurred:
        X[:, 2] = X[:, 0] + X[:, 1]
    if sometimes(0.1):
        Y[random.integers(n)] *= 1e6
    Y += sometimes(0.2) * 10 ** random.uniform(4, 10)
    weights = [None, None, random.integers(0, 4, n) + (np.arange(n) % 2) * 0.5, 10 ** random.uniform(-4, 4, n)]
    return Case(
        *np.split(X.astype("f8"), [n]), Y[:, : random.choice([1, 3])], weights[random.integers(4)], single, blurred
    )


def eigenpairs(matrix):
    """By Jacobi's rotations, in decreasing order, without those that are zero."""
    size, floor = len(matrix), abs(matrix).max() * decimal.Decimal("1e-180")
    A, V, turned = matrix.copy(), exact(np.eye(size)), True
    while turned:
        turned = False
        for p, q in itertools.combinations(range(size), 2):
            if abs(A[p, q]) > floor:
                ratio, turned = (A[q, q] - A[p, p]) / (2 * A[p, q]), True
                tangent = (1 / (abs(ratio) + (1 + ratio**2).sqrt())).copy_sign(ratio)
                cosine = 1 / (1 + tangent**2).sqrt()
                for M in (A, A.T, V.T):
                    M[p], M[q] = cosine * (M[p] - tangent * M[q]), cosine * (M[q] + tangent * M[p])
    order = [k for k in np.argsort(-A.diagonal()) if A[k, k] > floor * 10**10]
    return A.diagonal()[order], V[:, order]


class Truth:
    """The SVD of the weighted, centred rows. Each of ``classes`` is centred by itself."""

    def __init__(
        self, case, rows=slice(None), centre=True, weighted=True, classes=None, unblurred=False, streamed=False
    ):
        X, values = case.X[rows], exact(case.X[rows])
        if unblurred:
            values[:, 2] = values[:, 0] + values[:, 1]
        self.w = exact(case.weights[rows] if weighted and case.weights is not None else np.ones(len(X)))
        self.root, self.centre, self.Y = np.sqrt(self.w)[:, None], int(centre), exact(case.Y[rows])
        self.mean = self.average(values)
        A = values - self.mean
        for members in () if classes is None else (classes, ~classes):
            A[members] = values[members] - values[members].sum(axis=0) / int(members.sum())
        A *= self.root
        A[abs(A) < abs(values) * decimal.Decimal("1e-190")] = decimal.Decimal(0)
        upright = A if len(A) >= A.shape[1] else A.T
        squares, short = eigenpairs(upright.T @ upright)
        self.s = np.sqrt(squares)
        long = upright @ short / self.s
        self.U, self.V = (long, short) if upright is A else (short, long)
        # A direction may be dropped if it is a near-dependence that the rounding of the stored values could have made.
        u, v, s = abs(self.U * self.root).astype(float), abs(self.V).astype(float), self.s.astype(float)
        stored, varying = (((u.T @ M) * v.T).sum(axis=1) for M in (abs(X), abs(X - centre * np.median(X, axis=0))))
        noise = 8 * np.sqrt(X.shape).sum() * (2.0**-23 if case.single else 2.0**-49) * stored
        doubtful = np.flatnonzero((s < noise) & (s < 3e-2 * varying))
        subsets = [[k for k in doubtful if s[k] / noise[k] <= s[last] / noise[last]] for last in doubtful]
        self.choices = [np.delete(np.arange(len(s)), dropped) for dropped in [[], *subsets]]
        # Two huge rows that all but repeat each other would make a direction if either were moved in its last place.
        # Between batches, a huge row also shares its digits with any other direction that is about as large.
        crowded = streamed and len(s) > 1 and s[1] > 1e-3 * s[0]
        second = np.sort(abs(X - centre * np.median(X, axis=0)), axis=0)[-1 if crowded else -2]
        # There too, one row of zeros undoes the centring of the others' offset.
        if streamed and len(s) and s[0] > 0.01 * abs(np.median(X, axis=0)).max() > 1e-3 * abs(X).max():
            varying = np.maximum(varying, stored)
        self.conditions, self.blur = np.maximum(varying, second @ v) / s, noise / s / 100
        # The planted sum must be dropped, unless the offset leaves it too few digits to tell.
        spare = case.blurred and len(s) + centre < np.count_nonzero(self.w)  # with fewer rows, it adds no rank
        spread = np.minimum(varying, float(self.w.sum()) ** 0.5 * np.median(abs(X - np.median(X, axis=0)), axis=0) @ v)
        self.planted = [k for k in doubtful if spare and v[:3, k].min() > 0.5 and s[k] < 1e-5 * spread[k]]

    def average(self, values):
        return self.w @ values / self.w.sum() * self.centre

    def coordinates(self, kept, Y):
        return self.U[:, kept].T @ (self.root * (Y - self.average(Y)))

    def fit(self, factors, kept, Y=None):
        Y = self.Y if Y is None else exact(Y)
        coefficients = self.V[:, kept] @ (self.coordinates(kept, Y) * (factors(self.s[kept]) / self.s[kept])[:, None])
        return coefficients, self.average(Y) - self.mean @ coefficients

    def left_out_residuals(self, alpha, kept):
        U, targets = self.U[:, kept], self.root * (self.Y - self.average(self.Y))
        shrunk = U * ridge(alpha)(self.s[kept])
        leverage = (shrunk * U).sum(axis=1) + self.centre * self.w / self.w.sum()
        return ((targets - shrunk @ (U.T @ targets)) / (1 - leverage)[:, None]).astype(float)


def ridge(alpha):
    return lambda s: s**2 / (s**2 + decimal.Decimal(float(alpha)))


def close(found, expected, allowed, what):
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    assert found.shape == expected.shape, f"{what}: shape {found.shape}, not {expected.shape}"
    with np.errstate(over="ignore"):
        excess = np.abs(found - expected) / (allowed + 1e-300)
    assert (excess <= 1).all(), f"{what}: {excess.max():.2g} times the allowed error"


def readings(case, strict=False, **options):
    """Each honest reading of the data: a `Truth`, the directions that count, and the relative error to allow."""
    targets = 1 if options.get("centre", True) else np.abs(case.Y).max() / case.Y.std(axis=0).min()
    for unblurred in range(1 + case.blurred):
        truth = Truth(case, unblurred=unblurred, **options)
        for kept in truth.choices:
            if not (strict and np.isin(truth.planted, kept).any()):
                slack = ROUNDING * truth.conditions[kept].max(initial=0) * targets
                slack += (case.blurred or case.single) * truth.blur[kept].max(initial=0)
                yield truth, kept, TOL + case.lenient * slack


def any_of(choices, judge):
    faults = []
    for choice in choices:
        try:
            return judge(*choice)
        except AssertionError as fault:
            faults.append(str(fault))
    raise AssertionError("; or ".join(faults))


def judge_predictions(found, X, solution, Y, tol, what):
    """Allowing each term of xᵀw a relative error beside an ordinary row, and the sum its rounding."""
    w, b = solution
    terms = abs(X - np.median(X, axis=0)) @ abs(w).astype(float)
    rounding = ROUNDING * (abs(X) @ abs(w).astype(float) + abs(Y).max())
    close(found, exact(X) @ w + b, tol * (terms + np.median(terms, axis=0) + Y.std(axis=0)) + rounding, what)


def judge_fit(model, case, solution, Y, tol):
    scores = getattr(model, "decision_function", model.predict)(case.new[:3]).reshape(3, -1)
    judge_predictions(scores, case.new[:3], solution, Y, tol, "predictions")
    w = solution[0].astype(float)
    floor = Y.std(axis=0) / (np.abs(case.X - np.median(case.X, axis=0)).max() or 1)
    close(np.atleast_2d(model.coef_).T, w, tol * (np.linalg.norm(w, axis=0) + floor), "coef_")


def check_least_squares(case, random):
    centre, Y, (n, d) = random.random() < 0.8, case.Y, case.X.shape
    alpha = random.choice([0, 1, 10 ** random.uniform(-10, 10)])
    strict, factors = not alpha, ridge(alpha)
    match random.integers(5):
        case 0:
            rank, strict = int(random.integers(1, min(n, d) + 1)), True
            model, factors = TSVD(rank), lambda s: exact(np.arange(len(s)) < rank)
        case 1:
            steps, strict = int(random.choice([1, 30, 1000])), False
            model, factors = Landweber(steps), lambda s: 1 - (1 - (s / s[:1]) ** 2) ** steps
        case 2:
            model, Y = RidgeClassifier(alpha), np.where(np.arange(n) % 3, 1.0, -1.0)[:, None]
        case other:
            model = Ridge(alpha if other == 3 else np.full(Y.shape[1], alpha))
    model.set_params(fit_intercept=centre).fit(case.given(case.X, random), Y.squeeze(), case.weights)
    choices = readings(case, strict, centre=centre)
    any_of(choices, lambda truth, kept, tol: judge_fit(model, case, truth.fit(factors, kept, Y), Y, tol))


def check_positive(case, random):
    case, alpha = case._replace(X=case.X[:, :10], new=case.new[:, :10], Y=case.Y[:, :1]), 10 ** random.uniform(-4, 2)
    model = Ridge(alpha, positive=True).fit(case.given(case.X, random), case.Y, case.weights)

    def judge(truth, kept, tol):
        factor, size, free = (truth.V * truth.s)[:, kept], len(truth.V), model.coef_ > 0
        gram, pull = factor @ factor.T + exact(alpha * np.eye(size)), factor @ truth.coordinates(kept, truth.Y)
        while True:  # Murty's rule, which ends in exact arithmetic
            system, w = np.c_[gram, pull][free][:, [*free, True]], exact(np.zeros((size, 1)))
            for i in range(len(system)):
                row = system[i] / system[i, i]
                system -= np.outer(system[:, i], row)
                system[i] = row
            w[free] = system[:, -1:]
            if not (wrong := np.where(free, w[:, 0] < 0, (gram @ w - pull)[:, 0] < -1e-100)).any():
                return judge_fit(model, case, (w, truth.average(truth.Y) - truth.mean @ w), case.Y, tol)
            free[wrong.argmax()] ^= True

    any_of(readings(case), judge)


def check_leave_one_out(case, random):
    centre, alphas = random.random() < 0.8, np.array([0.1, 1, 10]) ** random.choice([1, 7])
    model = RidgeCV(alphas, fit_intercept=centre, store_cv_results=True)
    model.fit(case.given(case.X, random), case.Y, case.weights)

    def judge(truth, kept, tol):
        root = truth.root.astype(float)[:, :, None]
        residuals = abs(np.stack([truth.left_out_residuals(alpha, kept) for alpha in alphas], axis=2))
        allowed = 10 * tol * (residuals + np.median(residuals, axis=0) + root * case.Y.std(axis=0)[:, None])
        close(np.sqrt(model.cv_results_), residuals, allowed, "left-out residuals")
        best = np.square(residuals).mean(axis=(0, 1)).min()
        close(-model.best_score_, best, 100 * tol * best, "best_score_")

    any_of(choices := list(readings(case, centre=centre)), judge)
    factors = ridge(model.alpha_)
    any_of(choices, lambda truth, kept, tol: judge_fit(model, case, truth.fit(factors, kept), case.Y, tol))


def check_folds(case, random):
    alphas, rows = np.array([0.1, 10]) ** random.choice([1, 7]), np.arange(len(case.X))
    splits = [(rows[rows % 3 != k], rows[rows % 3 == k]) for k in range(3)]
    X, outcomes, errors = case.given(case.X, random, LAYOUTS[:6]), [], np.zeros((2, 3))
    plan = Ridge().plan_path([{"alpha": alpha} for alpha in alphas], 3)
    run_plan(
        plan,
        Folds(X, case.Y, case.weights, splits),
        lambda leaf, found: outcomes.extend(zip(leaf.cells, found.predictions, strict=True)),
    )
    truths = [list(readings(case, rows=train)) for train, _ in splits]
    for (at, split), found in outcomes:
        test, found = splits[split][1], found.reshape(-1, case.Y.shape[1])

        def judge(truth, kept, tol, alpha=alphas[at], test=test, found=found):
            judge_predictions(found, case.X[test], truth.fit(ridge(alpha), kept), case.Y, tol, "held-out predictions")

        any_of(truths[split], judge)
        weights = None if case.weights is None else case.weights[test]
        errors[at, split] = np.average((found - case.Y[test]) ** 2, axis=0, weights=weights).mean()
    model, best = RidgeCV(alphas, cv=splits, scoring="neg_mean_squared_error"), errors.mean(axis=1).min()
    close(-model.fit(X, case.Y, case.weights).best_score_, best, TOL * best, "best_score_")


def judge_axes(values, transform, case, truth, kept, tol):
    """The singular values, and the scores of new rows on each axis that stands apart from its neighbours."""
    s, count = np.r_[truth.s[kept].astype(float), np.zeros(len(values) + 1)], len(values)
    close(values, s[:count], tol * np.maximum(s[:count], (tol > 1) * s[len(kept) - 1]), "singular values")
    gaps = np.minimum(-np.diff(s), -np.diff(np.r_[np.inf, s[:-1]]))
    apart = np.flatnonzero((gaps > 0.02 * s[:-1])[:count])
    V, X = truth.V[:, kept][:, apart], case.new
    expected, V = ((exact(X) - truth.mean) @ V).astype(float), abs(V).astype(float)
    terms = abs(X - np.median(X, axis=0)) @ V + ROUNDING / TOL * abs(X) @ V * (not truth.centre)
    terms[-1] += np.abs(X[-1] - X[0]).max()  # the wild row has the digits of its own size
    close(abs(transform(X)[:, apart]), abs(expected), 10 * tol * (terms + abs(expected) + s[apart]), "scores")


def check_pca(case, random):
    centre, n = random.random() < 0.85, len(case.X)
    count = int(random.integers(1, min(case.X.shape) + 1))
    model = PCA(random.choice([None, count]), centre=centre)
    if not (streamed := random.random() >= 0.5):
        model.fit(case.given(case.X, random))
    else:
        for batch in np.array_split(case.X, random.choice([2, 3, min(n, 30)])):
            model.partial_fit(case.given(batch, random))
    judge = functools.partial(judge_axes, model.singular_values_, model.transform, case)
    strict = not (streamed and case.lenient)  # a batch of too few rows cannot show that a direction is only rounding
    any_of(readings(case, strict, centre=centre, weighted=False, streamed=streamed), judge)
    basis = model.components_.astype(float)
    close(basis @ basis.T, np.eye(len(basis)), TOL, "orthonormality")


def check_kernel_pca(case, random):
    count, name = random.choice([None, 3]), random.choice(["linear", "rbf", "poly"])
    if name == "linear":
        model = KernelPCA(count).fit(case.given(case.X, random))
        values = np.sqrt(np.r_[model.eigenvalues_, np.zeros(0 if count else 1)])
        return any_of(
            readings(case, True, weighted=False), functools.partial(judge_axes, values, model.transform, case)
        )
    X = case.X[:12]
    gamma = 10 ** random.uniform(-6, 0) / (np.median(np.square(X - np.median(X, axis=0)).sum(axis=1)) or 1)
    model = KernelPCA(count, kernel=name, gamma=gamma, degree=2).fit(case.given(X, random))
    points, gamma = exact(np.r_[X, case.new[:3]]), decimal.Decimal(gamma)
    if name == "poly":
        K = (gamma * (points @ points[: len(X)].T) + 1) ** 2
    else:
        K = np.exp(-np.minimum(gamma * ((points[:, None] - points[: len(X)]) ** 2).sum(axis=2), decimal.Decimal(999)))
    # Float64 knows a kernel value only so well; the median says how well, for the rows that are not wild.
    noise = 1e-12 * float(np.median(K.diagonal().astype(float)) if name == "poly" else 1 - K[: len(X)].min())
    if case.lenient and name == "poly":  # the kernel values of two huge rows may not tell them apart
        noise = 1e-14 * float(np.sort(K.diagonal())[-1]) * (np.sort(K.diagonal())[-2] > 1e14 * noise) or 10 * noise
    K = K - K[: len(X)].sum(axis=0) / len(X)
    K -= K.sum(axis=1)[:, None] / len(X)
    squares, U = eigenpairs(K[: len(X)])
    expected, found = (
        np.r_[values.astype(float), np.zeros(12)][: count or 12] for values in (squares, model.eigenvalues_)
    )
    close(found, expected, (TOL * expected + noise) * (expected > 0), "eigenvalues")
    gaps = np.minimum(-np.diff(np.r_[squares.astype(float), 0]), -np.diff(np.r_[np.inf, squares.astype(float)]))
    apart = np.flatnonzero((gaps > 0.02 * squares.astype(float) + 1e4 * noise)[: len(model.eigenvalues_)])
    scores = abs(K[len(X) :] @ U[:, apart] / np.sqrt(squares[apart])).astype(float)
    close(abs(model.transform(case.new[:3])[:, apart]), scores, 1e-4 * (scores + np.sqrt(expected[apart])), "scores")


def check_fukunaga_koontz(case, random):
    second = np.arange(len(case.X)) % 2 == 1
    try:
        model = FukunagaKoontz().fit(case.given(case.X, random, LAYOUTS[:5]), second)
    except ValueError:
        assert not len(Truth(case, classes=second, weighted=False).s), "refused, though the classes vary"
        return "refused"

    def judge(truth, kept, tol):
        U = truth.U[:, kept].astype(float)
        close(model.eigenvalues_, np.linalg.eigvalsh(U[~second].T @ U[~second])[::-1], tol, "eigenvalues")
        whitened = (exact(model.components_) @ (truth.V * truth.s)).astype(float)
        rounding = ROUNDING * abs(model.components_) @ abs(truth.V * truth.s).astype(float).sum(axis=1)
        allowed = 10 * tol + np.add.outer(rounding, rounding) + np.outer(rounding, rounding)
        close(whitened[:, kept] @ whitened[:, kept].T, np.eye(len(kept)), allowed, "whitening")

    any_of(readings(case, True, weighted=False, classes=second), judge)


CHECKS = [check_least_squares, check_leave_one_out, check_folds, check_pca, check_kernel_pca, check_fukunaga_koontz]
CHECKS += [check_least_squares, check_pca, check_positive]


def check(seed):
    """Fit one dirty problem: "right", "refused" with good cause, or "ill-conditioned", if it lacks six digits but is as
    good as the data's last digits allow. Offsets that centring removes are no excuse."""
    try:
        return _check(seed, False) or "right"
    except AssertionError:
        return _check(seed, True) or "ill-conditioned"


def _check(seed, lenient):
    random = np.random.default_rng(seed)
    with contextlib.ExitStack() as stack, decimal.localcontext(prec=200), warnings.catch_warnings():
        warnings.simplefilter("error")
        for name, value in LARGE_ROUTES.items():
            if random.random() < 0.4:
                stack.enter_context(mock.patch(name, value))
        return CHECKS[seed % len(CHECKS)](draw(random)._replace(lenient=lenient), random)
