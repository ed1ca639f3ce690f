"""The mass of each class in each decision region, in one and two dimensions.

Entry (i, j) of the confusion matrix is ∫pᵢ(x)·[the decision at x is j] dx, for the density pᵢ of class i.

Along a line, bisection finds every point where the decision or a support changes, so the integrand is smooth
on each piece. In the plane, an adaptive rule then integrates over parallel lines.
"""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.integrate import IntegrationWarning

from mercer.bayes.decisions import NO_CLASS, Classes, decide, with_priors
from mercer.bayes.densities import Independent

_TOLERANCE = 1e-8  # for each panel of the outer rule
_MOST_PANELS = 4000
_KNOTS_AT_ONCE = 1 << 17


def line_regions(classes: Classes) -> tuple[np.ndarray, np.ndarray]:
    """In one dimension: edges from −∞ to ∞, and the decision between each and the next."""
    knots = _first_knots(classes)
    spread = np.diff(np.quantile(knots, [0.3, 0.7]))
    outside = knots[[0, -1]] + spread * [-1e-6, 1e-6]  # shows whether the supports end there
    _, edges = _cut(classes, None, np.union1d(knots, outside)[None], n_steps=64)
    decisions = classes.decide(_middles(edges[:-1], edges[1:])[:, None])
    firsts = np.flatnonzero(np.diff(decisions, prepend=NO_CLASS - 1))
    starts, decisions = edges[firsts], decisions[firsts]
    # A run as narrow as rounding is a tie, or a point that two closed supports share.
    wide = np.diff(starts, append=edges[-1]) > 1e-14 * np.maximum(abs(starts), spread)
    starts, decisions = starts[wide], decisions[wide]
    changes = np.flatnonzero(np.diff(decisions)) + 1
    return np.r_[-np.inf, starts[changes], np.inf], decisions[np.r_[0, changes]]


def confusion_on_line(classes: Classes) -> np.ndarray:
    """P(decision j | class i) in one dimension: by distribution functions if all the classes have them."""
    parts = [density.parts[0] for density in classes.densities if isinstance(density, Independent)]
    if len(parts) < len(classes.densities):
        return _line_masses(classes, None, _first_knots(classes)[None])[0]
    edges, decisions = line_regions(classes)
    return np.array([part.masses(edges) for part in parts]) @ (decisions[:, None] == np.arange(len(parts)))


def confusion_in_plane(classes: Classes) -> np.ndarray:
    """P(decision j | class i) in two dimensions."""
    edges = []
    for density in classes.densities:
        knots = density.first_knots()
        edges += [knots[:: max(1, len(knots) // 7)], knots[-1:], density.corners()]

    def knots_at(x: np.ndarray) -> np.ndarray:
        return np.sort(np.hstack([density.second_knots(x) for density in classes.densities]), axis=1)

    def masses(x: np.ndarray) -> np.ndarray:
        n_batches = 1 + len(x) * knots_at(x[:1]).size // _KNOTS_AT_ONCE
        return np.concatenate([_line_masses(classes, xs, knots_at(xs)) for xs in np.array_split(x, n_batches)])

    return _adaptive(masses, np.unique(np.concatenate(edges)))


def _first_knots(classes: Classes) -> np.ndarray:
    return np.unique(np.concatenate([density.first_knots() for density in classes.densities]))


def _middles(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return low / 2 + high / 2


def _points(x: np.ndarray | None, line_ids: np.ndarray, y: np.ndarray) -> np.ndarray:
    return y[:, None] if x is None else np.column_stack([x[line_ids], y])


def _cut(classes: Classes, x: np.ndarray | None, knots: np.ndarray, n_steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Add to each line's knots the points where the state changes. Return line numbers and knots, sorted."""
    # A knot may lie on the edge of a support, so each interval is probed just inside its ends.
    inset = 1e-9 * np.diff(knots, axis=1)
    probes = np.stack([knots[:, :-1] + inset, knots[:, 1:] - inset], axis=2).reshape(-1, 2)
    line_ids = np.repeat(np.arange(len(knots)), inset.shape[1])
    states = classes.state(_points(x, np.repeat(line_ids, 2), probes.ravel())).reshape(-1, 2)
    found_ids, found = [np.repeat(np.arange(len(knots)), knots.shape[1])], [knots.ravel()]
    (low, end), (low_state, end_state) = probes.T, states.T
    for _ in range(2 * len(classes.priors)):  # an interval may hold several changes, found from left to right
        changing = low_state != end_state
        if not changing.any():
            break
        line_ids, low, end, low_state, end_state = (a[changing] for a in (line_ids, low, end, low_state, end_state))
        high, high_state = end, end_state
        for _ in range(n_steps):
            middle = _middles(low, high)
            state = classes.state(_points(x, line_ids, middle))
            same = state == low_state
            low, high = np.where(same, middle, low), np.where(same, high, middle)
            high_state = np.where(same, high_state, state)
        found_ids.append(line_ids)
        found.append(high)
        low, low_state = high, high_state
    line_ids, cuts = np.concatenate(found_ids), np.concatenate(found)
    order = np.lexsort([cuts, line_ids])
    return line_ids[order], cuts[order]


def _line_masses(classes: Classes, x: np.ndarray | None, knots: np.ndarray) -> np.ndarray:
    """Along each line, the integral of each class's density over each decision's part."""
    n_classes = len(classes.priors)
    line_ids, cuts = _cut(classes, x, knots, n_steps=30)
    pieces = np.flatnonzero((line_ids[:-1] == line_ids[1:]) & (cuts[:-1] < cuts[1:]))
    line_ids, (y, weights) = line_ids[pieces], _gauss(cuts[pieces], cuts[pieces + 1], 3)
    logs = classes.log_densities(_points(x, np.repeat(line_ids, 3), y.ravel()))
    decisions = decide(with_priors(logs[1::3], classes.priors), classes.costs)
    logs[logs == np.inf] = -np.inf  # a node that rounding put on a pole
    masses = np.einsum("kcn,cn->kc", np.exp(logs.T).reshape(n_classes, -1, 3), weights)
    bins = line_ids * n_classes + np.maximum(decisions, 0)
    sums = [np.bincount(bins, mass, len(knots) * n_classes) for mass in masses]
    return np.reshape(sums, (n_classes, -1, n_classes)).swapaxes(0, 1)


def _gauss(low: np.ndarray, high: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = leggauss(order)
    return _middles(low, high)[:, None] + np.outer(high - low, nodes / 2), np.outer(high - low, weights / 2)


def _adaptive(function: Callable[[np.ndarray], np.ndarray], edges: np.ndarray) -> np.ndarray:
    """Integrate, halving in each round all the panels whose halves disagree with their whole."""

    def panels(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        x, weights = _gauss(low, high, 5)
        values = function(x.ravel())
        return np.einsum("pn,pnij->pij", weights, values.reshape(*x.shape, *values.shape[1:]))

    low, high = edges[:-1], edges[1:]
    unsplit = panels(low, high)
    total, allowed = np.zeros(unsplit.shape[1:]), _MOST_PANELS + 2 * len(unsplit)
    while len(unsplit):
        middle = _middles(low, high)
        low, high = np.r_[low, middle], np.r_[middle, high]
        halves = panels(low, high)
        errors = abs(sum(np.split(halves, 2)) - unsplit).max(axis=(1, 2))
        allowed -= len(halves)
        if allowed < 0:
            warnings.warn(f"The quadrature stopped at an error near {errors.sum():.0e}.", IntegrationWarning, 2)
            return total + halves.sum(axis=0)
        rough = np.tile(errors > _TOLERANCE, 2)
        total += halves[~rough].sum(axis=0)
        low, high, unsplit = low[rough], high[rough], halves[rough]
    return total
