"""Exact, fast kernel machines and classical pattern recognition."""

__version__ = "0.1.0"
