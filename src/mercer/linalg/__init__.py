"""Moments, norms, Gaussians and the singular value decomposition that the models share."""

from mercer.linalg.centring import Centred
from mercer.linalg.data import centred
from mercer.linalg.eigen import leading_eigenpairs
from mercer.linalg.factorising import factorise
from mercer.linalg.gaussian import Gaussian
from mercer.linalg.norms import counting_norm, mixed_norm, nuclear_norm, projection, vector_norm
from mercer.linalg.scatter import Moments, correlation, moments
from mercer.linalg.spectrum import Spectrum

__all__ = [
    "Centred",
    "Gaussian",
    "Moments",
    "Spectrum",
    "centred",
    "correlation",
    "counting_norm",
    "factorise",
    "leading_eigenpairs",
    "mixed_norm",
    "moments",
    "nuclear_norm",
    "projection",
    "vector_norm",
]
