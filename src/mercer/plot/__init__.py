"""Plots and tables, each in one call.

A plot draws on the Matplotlib ``ax`` that it is given, or on a new figure, and returns its axes.
"""

from mercer.plot.bars import importances
from mercer.plot.boundaries import boundary, boundary_panels
from mercer.plot.curves import signals, spectrum
from mercer.plot.distributions import correlation_scatter, decision_regions, gaussian_contours
from mercer.plot.images import correlation_plane, detections, eigenimages, image_grid, robust_split
from mercer.plot.points import scatter, scatter_panels
from mercer.plot.programs import qp_contours
from mercer.plot.scores import det, precision_recall, roc
from mercer.plot.search import error_curve, heat_map
from mercer.plot.tables import Table, cluster_table, confusion_table

__all__ = [
    "Table",
    "boundary",
    "boundary_panels",
    "cluster_table",
    "confusion_table",
    "correlation_plane",
    "correlation_scatter",
    "decision_regions",
    "det",
    "detections",
    "eigenimages",
    "error_curve",
    "gaussian_contours",
    "heat_map",
    "image_grid",
    "importances",
    "precision_recall",
    "qp_contours",
    "robust_split",
    "roc",
    "scatter",
    "scatter_panels",
    "signals",
    "spectrum",
]
