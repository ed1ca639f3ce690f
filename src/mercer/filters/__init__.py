"""Correlation filters, which recognise and locate a pattern from a handful of training images."""

from mercer.filters.bank import FilterBank
from mercer.filters.base import CorrelationFilter
from mercer.filters.detection import Detections
from mercer.filters.estimators import ASEF, ECPSDF, MACE, MMCF, MOSSE, OTSDF
from mercer.filters.scores import Peaks, find_peaks, peak_to_correlation_energy, peak_to_sidelobe

__all__ = [
    "ASEF",
    "ECPSDF",
    "MACE",
    "MMCF",
    "MOSSE",
    "OTSDF",
    "CorrelationFilter",
    "Detections",
    "FilterBank",
    "Peaks",
    "find_peaks",
    "peak_to_correlation_energy",
    "peak_to_sidelobe",
]
