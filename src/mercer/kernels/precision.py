"""The precision policy: how far rounding can have moved a weighted sum of kernel values, Σᵢ βᵢ k(xᵢ, z).

There are three ways to such a sum: in float32, in float64, and ``precise_sums``. A sum is used only where its
*doubt*, the bound on its error, shows that the error cannot matter. Otherwise that z alone takes the next way.

Every Gram matrix bounds the error of a value by both of its points, as ``row_scales[x] * column_errors[z]``. So

    doubt = exposure × column_errors[z],  where the exposure adds up βᵢ row_scales[xᵢ].

The bounds take each intermediate number at the largest size that the two points allow. They assume only that
roundings of different numbers are independent, and lie at five standard deviations.
Errors that can be shared are added in full: those of equal rows, and any that all rows have in common.
Worst-case sums would be a hundred times as large, and would leave float32 no use.
"""

import numpy as np

from mercer._machine.jit import inlined, jit
from mercer._machine.threads import map_row_chunks
from mercer.kernels.gram import DEVIATIONS, UNIT, Gram, Mixture, padded, positions
from mercer.kernels.sums import row_sums, writable

_PRECISE_VALUES = 1 << 17  # in one block
_UNDERFLOW = 1e-25  # an exposure that covers the terms too small for float32 to hold
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _find_repeats(rows: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the rows whose fingerprint came earlier, and for each the place where it came first."""
    bits = 1
    while 1 << bits < 4 * len(rows):
        bits += 1
    slots, pairs, count = np.zeros(1 << bits, np.int64), np.empty((2, len(rows)), np.int64), 0
    for at in range(len(rows)):
        key = keys[rows[at]]
        slot = np.int64(key * _SCRAMBLE >> np.uint64(64 - bits))
        while slots[slot] and keys[rows[slots[slot] - 1]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot]:
            pairs[0, count], pairs[1, count], count = at, slots[slot] - 1, count + 1
        else:
            slots[slot] = at + 1
    return pairs[0, :count], pairs[1, :count]


@jit(fastmath={"reassoc", "contract"})
def _add_exposures(
    weights: np.ndarray,
    rows: np.ndarray,
    segments: np.ndarray,
    targets: np.ndarray,
    scales: np.ndarray,
    prints: np.ndarray,
    out: np.ndarray,
) -> None:
    totals = np.zeros(len(out))
    for segment in range(len(targets)):
        first, own = segments[segment], rows[segments[segment] : segments[segment + 1]]
        repeats, originals = _find_repeats(own if len(prints) else own[:0], prints.view(np.uint64))
        own_scales, sizes = np.empty(len(own)), np.empty(len(own))
        for at in range(len(own)):
            own_scales[at] = scales[own[at]]
        for output in range(len(weights)):
            apart = joint = total = 0.0
            for at in range(len(own)):
                weight = weights[output, np.uintp(first + at)]
                sizes[at] = size = weight * own_scales[at] if weight else 0.0
                apart, total = apart + size * size, total + size
            for at in range(len(repeats)):  # what the square of a group's sum has beyond the sum of its squares
                joint += 2 * sizes[originals[at]] * sizes[repeats[at]]
                sizes[originals[at]] += sizes[repeats[at]]
            out[targets[segment, output]] += apart + (joint if joint > 0 else 0.0)
            totals[targets[segment, output]] += total
    for at in range(len(out)):
        out[at] = np.sqrt(out[at] + totals[at] * totals[at])


def _exposures(mixture: Mixture, scales: np.ndarray, prints: np.ndarray) -> np.ndarray:
    out = np.zeros(mixture.n_sums)
    weights, rows = writable(mixture.weights), positions(mixture.rows)
    _add_exposures(weights, rows, mixture.segments, mixture.targets, scales, prints, out)
    return out


def exposures(gram: Gram, mixture: Mixture, dtype: type) -> np.ndarray:
    """For each of the mixture's sums, what multiplies ``gram.column_errors(dtype)`` to give its doubts."""
    found = _exposures(mixture, gram.row_scales(dtype), gram.fingerprints(dtype))
    return found + _UNDERFLOW if dtype is np.float32 else found


def plain_sums(
    gram: Gram, rows: np.ndarray, weights: np.ndarray, columns: np.ndarray, dtype: type = np.float64
) -> tuple[np.ndarray, ...]:
    """A sum for each row of ``weights`` and each column, and its doubt."""
    mixture = Mixture.plain(rows, weights)
    doubts = exposures(gram, mixture, dtype)[:, None] * gram.column_errors(dtype)[columns]
    return gram.mix(mixture, columns, dtype), doubts


def precise_sums(gram: Gram, rows: np.ndarray, weights: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """Like ``plain_sums``, but as good as float64 values allow.

    Only the values and their products round. The bound is that of each pair of points, from the value itself.
    """
    sums, doubts = np.empty((2, len(weights), len(columns)))
    prints, ones = gram.fingerprints(np.float64), np.ones(len(rows))
    prints = prints[rows] if len(prints) else prints

    @np.errstate(over="ignore", invalid="ignore")
    def sum_block(part: slice) -> None:
        values, errors = (np.ascontiguousarray(block.T) for block in gram.precise(rows, columns[part]))
        errors = np.sqrt(errors * errors + values * values / 3)
        for output, own_weights in enumerate(weights):
            sums[output, part] = row_sums(values * own_weights)
            doubts[output, part] = _exposures(Mixture.plain(np.arange(len(rows)), errors * own_weights), ones, prints)

    map_row_chunks(sum_block, columns.shape, padded(_PRECISE_VALUES // max(len(rows), 1) + 1))
    return sums, DEVIATIONS * UNIT[np.float64] * doubts
