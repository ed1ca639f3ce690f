"""Estimators' arguments, as scikit-learn's contract wants them: stored unchanged, and checked at the fit."""

import functools
from typing import Any

from mercer._contract.private import validate_parameter_constraints


def keep_arguments(arguments: dict[str, Any]) -> None:
    """Call as ``keep_arguments(locals())``, first thing in ``__init__``."""
    vars(arguments["self"]).update((name, value) for name, value in arguments.items() if name != "self")


def validate_arguments(estimator: Any) -> None:
    """scikit-learn's parameter check, which takes as long as a small fit, done once for each value."""
    for name in estimator._parameter_constraints:
        value = getattr(estimator, name)
        check: Any = _check if isinstance(value, str | int | float | None) else _check.__wrapped__
        check(type(estimator), name, value)


@functools.lru_cache(maxsize=1024, typed=True)
def _check(kind: Any, name: str, value: Any) -> None:
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)
