"""Convex quadratic programs, and the SVM's primal and dual written out as such."""

from mercer.qp.solve import InfeasibleError, QPSolution, UnboundedError, solve_qp
from mercer.qp.svm import Machine, SVMDual, SVMPrimal, svm_dual, svm_primal

__all__ = [
    "InfeasibleError",
    "Machine",
    "QPSolution",
    "SVMDual",
    "SVMPrimal",
    "UnboundedError",
    "solve_qp",
    "svm_dual",
    "svm_primal",
]
