"""Subspaces and low rank."""

from mercer.decomposition.fukunaga_koontz import FukunagaKoontz
from mercer.decomposition.kernel_pca import KernelPCA
from mercer.decomposition.pca import PCA, low_rank
from mercer.decomposition.robust_pca import RobustPCA

__all__ = ["PCA", "FukunagaKoontz", "KernelPCA", "RobustPCA", "low_rank"]
