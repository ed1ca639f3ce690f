"""The bounds on rounding hold, against sums in a longer float, on dirty points and with awkward weights."""

import math

import numpy as np
import pytest
import svm_oracle as oracle
from svm_problems import draw, laid_out
from svms import named_kernel

from mercer.kernels import RBF, as_kernel
from mercer.kernels.gram import Mixture
from mercer.kernels.precision import exposures, precise_sums
from mercer.kernels.sums import exact_sum

NAMED = ["rbf", "laplacian", "cauchy", "poly", "sigmoid", *oracle.FIELDS]
needs_long_floats = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 60, reason="long double is only float64 here")


def problem(seed):
    name = NAMED[seed % len(NAMED)]
    case = draw(seed // len(NAMED) + 20 * (seed % len(NAMED)), 400, name if name in oracle.FIELDS else None)._replace(
        kernel=name
    )
    rng, n = np.random.default_rng(seed), len(case.X)
    one = np.arange(n) == rng.integers(n)
    by_side = np.sign(case.X[:, 0] - np.median(case.X[:, 0]))
    weights = np.array([np.ones(n), np.sort(rng.choice([-1.0, 1], n)), by_side, rng.standard_cauchy(n), 0.3 * one])
    return case, as_kernel(named_kernel(case), **case.shape).gram(laid_out(case.X, case.layout)), weights


def true_sums(case, gram, weights, at):
    values = oracle.kernel_values(case, case.X, at, np.longdouble) - gram.offset
    # The oracle takes K − 1 by subtracting, so it has a floor of its own. Values under 1e-240 count as zero.
    return weights @ values, np.finfo(np.longdouble).eps * np.abs(weights) @ (
        10 * np.abs(values) + gram.offset + 1e-220
    )


@pytest.mark.parametrize("seed", range(240))
def test_a_float32_sum_is_within_its_doubt_at_any_new_point(seed):
    case, gram, weights = problem(seed)
    if not gram.suits_float32:
        case = case._replace(X=np.tanh(case.X), shape=case.shape | {"gamma": 0.1})
        gram = as_kernel(named_kernel(case), **case.shape).gram(case.X)
    at = np.vstack([case.new, case.X[:60]])
    mixture, crossed = Mixture.plain(np.arange(len(case.X)), weights), gram.against(at)
    doubts = np.outer(exposures(gram, mixture, np.float32), crossed.column_errors(np.float32))
    errors = np.abs(crossed.mix(mixture, np.arange(len(at)), np.float32) - true_sums(case, gram, weights, at)[0])
    assert np.all((errors <= doubts) | (doubts > 1e20))


@needs_long_floats
@pytest.mark.parametrize("seed", range(144))
def test_float64_and_precise_sums_are_within_their_doubts(seed):
    case, gram, weights = problem(seed)
    rows, columns = np.arange(len(case.X)), np.arange(min(len(case.X), 60))
    mixture, (truth, floor) = Mixture.plain(rows, weights), true_sums(case, gram, weights, case.X[columns])
    doubts = np.outer(exposures(gram, mixture, np.float64), gram.column_errors(np.float64)[columns])
    assert np.all(np.abs(gram.mix(mixture, columns) - truth) <= doubts + floor)
    sums, doubts = precise_sums(gram, rows, weights, columns)
    assert np.all(np.abs(sums - truth) <= doubts + floor + 2e-16 * np.abs(truth))


def test_a_far_point_casts_doubt_on_itself_alone():
    X = np.random.default_rng(0).normal(size=(2000, 10))
    far = X.copy()
    far[1, 3] = -9999
    mixture = Mixture.plain(np.arange(2000), np.where(X[None, :, 0] > 0, 1.0, -1.0))
    clean, dirty = (
        exposures(gram, mixture, np.float32) * gram.column_errors(np.float32) for gram in map(RBF(0.1).gram, (X, far))
    )
    assert dirty[1] > 100 * clean.max()
    assert np.all(np.delete(dirty, 1) <= np.delete(clean, 1))


def test_the_errors_of_equal_rows_add_up_in_full():
    X = np.random.default_rng(0).normal(size=(400, 3))
    mixture = Mixture.plain(np.arange(400), np.repeat([[1.0, -1.0]], 200, axis=1))
    assert exposures(RBF().gram(X), mixture, np.float64) == pytest.approx(20)
    assert exposures(RBF().gram(X[:2].repeat(200, axis=0)), mixture, np.float64) == pytest.approx(200 * 2**0.5)


def test_a_sum_that_cancels_keeps_its_digits():
    terms = np.sort(np.random.default_rng(0).normal(size=5000) * 1e12)
    terms[-1] -= terms.sum()
    assert exact_sum(terms) == pytest.approx(math.fsum(terms), abs=1e-9)
