"""Exact, fast kernel machines and classical pattern recognition."""

from mercer._machine import forks  # noqa: F401  (from here on, a fork waits for other threads' imports and compiling)

__version__ = "0.2.0"
