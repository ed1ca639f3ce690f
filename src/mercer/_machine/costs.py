"""The one table of what work costs, from which routes are chosen. ``benchmarks/costs.py`` measures a row of it.

A route is picked by comparing such modelled times, never by the clock, so results are repeatable.
"""

from typing import NamedTuple

from mercer._machine.panels import CHI_SQUARED, COMMON_BITS, MANHATTAN
from mercer._machine.simd import VECTOR_BYTES


class Costs(NamedTuple):
    """Nanoseconds on one core, in float32. Float64 takes twice as long."""

    product: float  # for each column of two dense rows
    sparse_product: float  # for each entry of a sparse row
    map: float  # to turn a measure into a kernel value, and add it to a sum
    write: float  # to store a value in fresh memory
    read: float  # to add a stored value to a sum
    pick: float  # to copy a stored value into a block, from a run of them


_BY_VECTOR_BYTES = {
    32: Costs(0.016, 0.039, 0.29, 0.22, 0.12, 0.36),
    64: Costs(0.008, 0.026, 0.15, 0.35, 0.1, 0.43),
}
COSTS = _BY_VECTOR_BYTES[VECTOR_BYTES]
# Nanoseconds of Python, at any width: around one fit, in the rounds of one descent, to join a block's parts, and
# to lay rows out in another way. The rounds count double, since their Python also holds up the other threads.
LONE_FIT, ROUNDS, JOINING, NEW_LAYOUT = 3e5, 3e6, 3e4, 1e4
MIRRORING = 1e6  # likewise, to sum a square of values from one of its triangles
TERM_COSTS = {MANHATTAN: 1.5, CHI_SQUARED: 6, COMMON_BITS: 1 / 10}  # for a column, in products
BITS_FOR_AN_ENTRY = 64  # that take as long to count as one entry of a sparse row takes

# How much work to expect, as far as can be told beforehand.
USUAL_PARTNERS = 2500  # the values that one fit wants for each row
COMPUTED_SHARE = 0.6  # of the wanted values; the rest are mirrored
USUAL_PASSES = 1.5  # that rounds of working sets make over the support vectors' values
USUAL_READINGS = 4  # of each value of a whole block, by the solver's steps
SCATTERED_PICKS = 4  # for a stored value that has no wanted neighbours
TRIAL_ROWS = 256  # that are solved first, to foresee the share of support vectors
SMALL_PROBLEM = 1024  # variables, which are always one working set

# When a prediction is tried in float32 first.
DEAR_ROW, DEAR_BATCH = 300, 5e4  # nanoseconds in float64, for one row and for a batch
MOST_DOUBT = 1.5  # the sum of one row's doubts, in units of the margin; with more, too many are computed twice

# What a batch of splits may have in all: kernel values, if the splits are few; rows; and entries of copied rows.
BATCH_VALUES, BATCH_ROWS, BATCH_ENTRIES = 1 << 22, 1 << 16, 1 << 22
FEWEST_BATCHES = 16  # to keep the cores busy
SIDE_BY_SIDE = 256  # splits whose targets are fitted at once
FEW_SPLITS = 20  # up to which a fold's rows are long runs of a stored matrix
ANCHORED_SPLITS, ANCHORED_SHARE = 8, 0.95  # the fewest splits, and the least that each keeps, to repay an anchor

# In Cholesky factorisations of the same matrix: its inverse, its tridiagonal form, and all its eigenvectors.
INVERSE, REDUCTION, EIGENVECTORS = 3, 10, 22
REFINEMENTS = 4  # the products with the Gram matrix that bring a float32 solution to float64
KRYLOV_STEP = 1e5  # nanoseconds of Python around each such product
SAMPLE_SPREAD = 2  # steered by s sampled rows, a step on m centres cuts the squared error to this times m/s
USUAL_NEWTON_STEPS, USUAL_PRODUCTS = 3, 100  # of kernel ridge: on two classes, and past the memory budget
SVM_PASSES = 2.5  # kernel values that an SVM's fit computes, for each pair of a row and a support vector
# The modelled nanoseconds that the automatic choice allows an exact fit: with rivals on a table, and for an SVM alone.
AFFORDABLE, AFFORDABLE_ALONE = 3e10, 6e11
MOST_METRIC_COLUMNS, MOST_ENCODED = 512, 1024  # with more, a metric has too much to learn, and dear steps
SCREENED_ROWS, PROBED_ROWS, JUDGED_ROWS = 1000, 2000, 4000  # that try pixels, show the encoding, and judge kinds
CHECKED_SHARE, MOST_CHECKED = 0.2, 50_000  # of many rows, those that compare the ways to fit the others
MOST_KINDS, ROWS_FOR_KINDS = 3, 200_000  # that go on to be fitted to all the rows, and their rows together
WORTHWHILE_GAIN = 0.005  # of the loss: what a further model must save to repay its fit to more rows than that
CONTEST_FITS = 3  # of the chosen model: to compare it, to estimate its error, and the final one
CENTRES, CELL_ROWS, STREAM_SAMPLE = 2000, 1200, 200_000  # rows: of a low-rank fit, of a cell, and tuned of a stream
