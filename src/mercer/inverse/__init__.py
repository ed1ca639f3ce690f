"""Inverse problems."""

from mercer.inverse.deblurring import Deblurred, deblur

__all__ = ["Deblurred", "deblur"]
