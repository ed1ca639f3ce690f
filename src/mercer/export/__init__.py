"""Models for use without Mercer: as ONNX graphs, or as scikit-learn's own objects.

Importing this package also registers Mercer's estimators with skl2onnx, if that is installed.
"""

from mercer.export.errors import ExportError
from mercer.export.graphs import to_onnx
from mercer.export.namesakes import to_sklearn

__all__ = ["ExportError", "to_onnx", "to_sklearn"]

try:
    import skl2onnx  # noqa: F401
except ImportError:
    pass
else:
    from mercer.export.registration import register

    register()
