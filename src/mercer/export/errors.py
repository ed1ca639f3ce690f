"""The refusal that every exporter gives."""

from typing import Any

from sklearn.utils.validation import check_is_fitted


class ExportError(ValueError):
    """The model, or a part of it, has no form in the other library. The message names the part."""


def called(model: Any) -> str:
    """A class as a user imports it, such as "mercer.svm.SVC"."""
    return ".".join([*type(model).__module__.split(".")[:2], type(model).__name__]).replace("._", ".")


def require_fitted(model: Any) -> None:
    if not hasattr(model, "fit"):
        raise ExportError(f"{called(model)} is not an estimator, so it cannot be exported.")
    check_is_fitted(model)
    if hasattr(model, "cv_results_") and not getattr(model, "refit", True):
        raise ExportError(f"This {type(model).__name__} has refit=False, so it holds no fitted model.")


def is_from(library: str, value: Any) -> bool:
    """False for a user's subclass, which may answer in a way of its own."""
    return type(value).__module__.partition(".")[0] == library
