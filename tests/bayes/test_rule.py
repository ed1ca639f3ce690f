import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mercer.bayes import BayesRule, UniformBall, UniformPolygon
from mercer.linalg import Gaussian

PHI = stats.norm.cdf
SQUARE = [(0, 0), (2, 0), (2, 2), (0, 2)]


@pytest.mark.parametrize(
    "normal",
    [
        stats.norm,
        lambda mean: stats.Normal(mu=mean),
        stats.multivariate_normal,
        lambda mean: Gaussian(mean, 1),
        lambda mean: stats.gaussian_kde([mean - 1e-6, mean + 1e-6], 1e6 / 2**0.5),
    ],
)
def test_two_normals(normal):
    rule = BayesRule([normal(-1), normal(1)], [0.5, 0.5])
    assert rule.error_probability() == pytest.approx(PHI(-1), abs=1e-8)
    assert rule.error_probability().standard_error == 0
    assert rule.thresholds() == pytest.approx([0], abs=1e-12)
    assert list(rule.predict([-0.1, 0.1, 500])) == [0, 1, 1]
    assert rule.predict_proba(1.0) == pytest.approx([1 / (1 + np.e**2), 1 / (1 + np.e**-2)])


def test_laplace_pair():
    rule, t = BayesRule([stats.laplace(), stats.laplace(scale=0.2)]), np.log(5) / 4
    assert rule.thresholds() == pytest.approx([-t, t], abs=1e-14)
    assert [region.decision for region in rule.regions()] == [0, 1, 0]
    assert rule.confusion()[[0, 1], [1, 0]] == pytest.approx([0.331260, 0.133748], abs=1e-6)
    assert rule.error_probability() == pytest.approx(0.5 - 0.4 * np.exp(-t), abs=1e-14)


def test_uniform_intervals():
    rule = BayesRule([stats.uniform(0, 2), stats.uniform(1, 2), stats.uniform(1.5, 0.5)], [1 / 2, 1 / 3, 1 / 6])
    assert rule.error_probability() == pytest.approx(7 / 24, abs=1e-14)
    np.testing.assert_allclose(rule.regions(), [(0, 1.5, 0), (1.5, 2, 2), (2, 3, 1)], atol=1e-14)
    assert list(rule.predict([[1], [1.7], [2.5], [4]])) == [0, 2, 1, -1]
    assert np.isnan(rule.predict_proba(4)).all()
    apart = BayesRule([stats.uniform(0, 1), stats.uniform(3, 1)])
    assert (apart.error_probability(), list(apart.thresholds())) == (0, [2])


@given(st.floats(-3, 3), st.floats(1.2, 1000), st.floats(0.05, 0.5), st.sampled_from([1e-9, 1, 1e9]))
def test_unequal_normals_against_the_quadratic(mean, sd, prior, unit):
    rule = BayesRule([stats.norm(0, unit), stats.norm(mean * unit, sd * unit)], [1 - prior, prior])
    quadratic = [1 - sd**-2, 2 * mean / sd**2, -((mean / sd) ** 2) - 2 * np.log(sd * (1 - prior) / prior)]
    low, high = np.sort(np.roots(quadratic))
    assert rule.thresholds() / unit == pytest.approx([low, high])
    error = (1 - prior) * (PHI(low) + PHI(-high)) + prior * (PHI(high, mean, sd) - PHI(low, mean, sd))
    assert rule.error_probability() == pytest.approx(error, rel=1e-10)


def test_tiny_errors_identical_classes_and_poles():
    assert BayesRule([stats.norm(-10), stats.norm(10)]).error_probability() == pytest.approx(PHI(-10), 1e-9, 0)
    assert BayesRule([stats.cauchy()] * 2, [0.7, 0.3]).error_probability() == pytest.approx(0.3)
    edge = (1 - np.sqrt(1 - 4 / np.pi**2)) / 2
    rule = BayesRule([stats.beta(0.5, 0.5), stats.uniform()])
    assert rule.thresholds() == pytest.approx([edge, 1 - edge])
    assert rule.predict_proba(0.0) == pytest.approx([1, 0])


def test_costs_move_the_threshold():
    rule, t = BayesRule([stats.norm(-1), stats.norm(1)], costs=[[0, 1], [5, 0]]), -np.log(5) / 2
    assert rule.thresholds() == pytest.approx([t])
    assert rule.risk() == pytest.approx((PHI(-1 - t) + 5 * PHI(t - 1)) / 2)
    assert rule.error_probability() == pytest.approx((PHI(-1 - t) + PHI(t - 1)) / 2)


def test_counts():
    pair, counts = [stats.poisson(2), stats.poisson(6)], np.arange(99)
    expected = np.minimum(pair[0].pmf(counts), pair[1].pmf(counts)).sum() / 2
    assert BayesRule(pair).error_probability() == pytest.approx(expected)
    assert BayesRule(pair).thresholds() == pytest.approx([3.5])
    assert BayesRule([[one, stats.norm()] for one in pair]).error_probability() == pytest.approx(expected)


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")
def test_scipys_new_kind_of_discrete_distribution():
    new, old = ([make(n=10, p=p) for p in (0.3, 0.6)] for make in (stats.Binomial, stats.binom))
    assert BayesRule(new).error_probability() == pytest.approx((old[0].sf(4) + old[1].cdf(4)) / 2)


def test_a_distribution_function_that_goes_round():
    angle = stats.vonmises(2)
    expected = 1 - angle.cdf(0.5) + angle.cdf(0.5 - np.pi)
    assert BayesRule([angle, stats.vonmises(2, 1)]).error_probability() == pytest.approx(expected)


@settings(max_examples=6)
@given(st.integers(0, 999), st.sampled_from([1, 1e3]))
def test_shared_covariance_in_the_plane(seed, stretch):
    rng = np.random.default_rng(seed)
    root, step = rng.normal(size=(2, 2)) * [stretch, 1], rng.normal(size=2)
    rule = BayesRule([stats.multivariate_normal(mean, root @ root.T) for mean in ([0, 0], root @ step)])
    assert rule.error_probability() == pytest.approx(PHI(-np.linalg.norm(step) / 2), abs=1e-7)


@pytest.mark.parametrize(
    ("densities", "expected"),
    [
        (
            [Gaussian([0, 0], np.eye(2)), Gaussian([0, 0], 4 * np.eye(2))],
            (4 ** (-4 / 3) + 1 - 4 ** (-1 / 3)) / 2,
        ),
        ([stats.multivariate_t([m, m], df=3) for m in (0, 1)], stats.t(3).cdf(-(0.5**0.5))),
        ([stats.uniform([0, 0], [2, 2]), [stats.uniform(1, 2), stats.uniform(1, 4)]], 1 / 16),
        ([UniformPolygon(SQUARE), UniformPolygon([(1, 1), (4, 1), (1, 4)])], 1 / 9),
        ([UniformPolygon([(0, 0), (3, 0), (1, 1), (3, 3), (0, 3)]), stats.uniform([0, 0], [3, 3])], 1 / 3),
        ([UniformBall([0, 0], 1), UniformBall([0.6, 0.8], 1)], 1 / 3 - 3**0.5 / (4 * np.pi)),
        ([UniformBall([0, 0], 1), stats.multivariate_normal([0, 0])], (1 - np.exp(-0.5)) / 2),
    ],
)
def test_known_errors_in_the_plane(densities, expected):
    rule = BayesRule(densities)
    assert rule.error_probability() == pytest.approx(expected, abs=1e-7)
    simulated = rule.error_probability(n_samples=50_000)
    assert abs(simulated - expected) < 4 * simulated.standard_error < 0.01


class Ring:
    def __init__(self, area=3 * np.pi):
        self.area = area

    def pdf(self, points):
        return (abs(np.hypot(*points.T) - 1.5) <= 0.5) / self.area

    def rvs(self, size, random_state):
        z = np.sqrt(random_state.uniform(1, 4, size)) * np.exp(2j * np.pi * random_state.random(size))
        return np.c_[z.real, z.imag]


def test_a_density_of_ones_own():
    assert BayesRule([Ring(), UniformBall([0, 0], 2)]).error_probability() == pytest.approx(3 / 8, abs=1e-4)
    with pytest.raises(ValueError, match="Density 0 integrates to"):
        BayesRule([Ring(area=1), UniformBall([0, 0], 2)]).error_probability()


def test_monte_carlo_above_two_dimensions():
    rule = BayesRule([stats.multivariate_normal(np.full(4, mean)) for mean in (0, 1)])
    error = pickle.loads(pickle.dumps(rule.error_probability()))
    assert error.standard_error == pytest.approx(np.sqrt(PHI(-1) * PHI(1) / 1e6), rel=0.02)
    assert abs(error - PHI(-1)) < 4 * error.standard_error


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: BayesRule([stats.norm()]), "at least two"),
        (lambda: BayesRule([stats.norm()] * 2, [0.5, 0.6]), "sum to 1"),
        (lambda: BayesRule([stats.norm()] * 2, [1]), "each of 2 classes"),
        (lambda: BayesRule([stats.norm()] * 2, costs=[0, 1]), "2 x 2"),
        (lambda: BayesRule([stats.norm(), stats.norm(0, -1)]), "invalid parameters"),
        (lambda: BayesRule([stats.norm(), stats.poisson(1)]), "discrete"),
        (lambda: BayesRule([stats.norm(), UniformBall([0, 0], 1)]), "differ in dimension"),
        (lambda: BayesRule([stats.norm(), np.exp]), "no distribution"),
        (lambda: BayesRule([UniformPolygon(SQUARE)] * 2).thresholds(), "one dimension"),
        (lambda: BayesRule([UniformPolygon(SQUARE)] * 2).predict([1, 2, 3]), "2 coordinates"),
        (lambda: UniformPolygon([(0, 0), (3, 2), (2, 0), (0, 2)]), "crosses itself"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        make()
