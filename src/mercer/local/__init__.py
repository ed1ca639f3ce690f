"""Millions of rows, by an exact model in each cell of a few thousand."""

from mercer.local.estimator import LocalModels

__all__ = ["LocalModels"]
