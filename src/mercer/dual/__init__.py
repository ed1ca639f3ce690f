"""One exact solver for a box-constrained quadratic program over a kernel, with one or two equality constraints.

``solve(gram, Problem(rows, target, bound))`` takes its kernel values from ``kernel.gram(X)``, or from
``MatrixGram(K)`` for a matrix in memory. For a classifier with labels y = ±1 and margins c, the target is
y·c and the bound y·C; the decision function is then ``K @ solution.beta + solution.levels[0]``.
"""

from mercer.dual.effort import PrecisionError
from mercer.dual.problem import Problem, Settings, Solution
from mercer.dual.solver import solve, solve_path
from mercer.kernels.matrix import MatrixGram

__all__ = ["MatrixGram", "PrecisionError", "Problem", "Settings", "Solution", "solve", "solve_path"]
