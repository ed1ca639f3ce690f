"""Models for use without Mercer: as ONNX graphs, or as scikit-learn's own objects.

Importing this package also registers Mercer's estimators with skl2onnx, if that is installed.
"""

import importlib.util

from mercer.export.errors import ExportError
from mercer.export.graphs import to_onnx
from mercer.export.namesakes import to_sklearn

__all__ = ["ExportError", "to_onnx", "to_sklearn"]

if importlib.util.find_spec("skl2onnx") and importlib.util.find_spec("onnx"):
    from mercer.export.registration import register

    register()
