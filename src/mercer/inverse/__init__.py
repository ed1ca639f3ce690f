"""Undoing a known blur of a signal, image or volume."""

from mercer.inverse.deblurring import Deblurred, deblur, deblur_photograph
from mercer.inverse.psfs import box_psf, gaussian_psf

__all__ = ["Deblurred", "box_psf", "deblur", "deblur_photograph", "gaussian_psf"]
