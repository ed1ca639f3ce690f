"""Sums that keep their digits however much their terms cancel."""

import numpy as np

from mercer._machine.jit import jit

ONE_TARGET = np.zeros((1, 1), np.int64)


@jit
def _add_segments(terms: np.ndarray, edges: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    """What each addition rounds away is found exactly, by Knuth's two-sum, and added up apart."""
    for segment in range(len(edges) - 1):
        for output in range(len(terms)):
            total, lost = out[0, targets[segment, output]], out[1, targets[segment, output]]
            for at in range(edges[segment], edges[segment + 1]):
                before, term = total, terms[output, np.uintp(at)]
                total = before + term
                kept = total - before
                lost += (before - (total - kept)) + (term - kept)
            out[0, targets[segment, output]], out[1, targets[segment, output]] = total, lost


def writable(array: np.ndarray) -> np.ndarray:
    """Contiguous float64 that is not read-only, so that every array shares one compiled signature."""
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.writeable else array.copy()


def segment_sums(terms: np.ndarray, edges: np.ndarray, targets: np.ndarray, n_sums: int) -> np.ndarray:
    """Row t of ``terms``, between ``edges[s]`` and the next, goes to the sum ``targets[s, t]``."""
    out = np.zeros((2, n_sums))
    _add_segments(writable(terms), edges, targets, out)
    return out[0] + out[1]


def row_sums(terms: np.ndarray) -> np.ndarray:
    return segment_sums(terms, np.array((0, terms.shape[1])), np.arange(len(terms))[None], len(terms))


def exact_sum(terms: np.ndarray) -> float:
    return float(segment_sums(terms.reshape(1, -1), np.array((0, terms.size)), ONE_TARGET, 1)[0])
