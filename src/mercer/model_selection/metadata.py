"""Where metadata goes: which of it a plan can carry, and how a loop routes it."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from mercer.model_selection.planning import Candidates, is_pipeline
from mercer.model_selection.wrappers import wrapper_name


class Carried(NamedTuple):
    """Fit parameters in the form that a plan takes."""

    weights: np.ndarray | None = None
    weighted: frozenset[str] = frozenset()  # see ``Planner``
    groups: np.ndarray | None = None


def _by_step(pipeline: Any, method: str, params: dict[str, Any]) -> dict[str, Any]:
    """Routed metadata, under the names that it would have without routing."""
    routed = process_routing(pipeline, method, **params)
    return {
        f"{step}__{name}" + "!" * (callee == "transform"): value  # no plan passes anything to ``transform``
        for step, _ in pipeline.steps
        for callee, own in routed.get(step, {}).items()
        for name, value in own.items()
    }


def carried(
    estimator: Any, candidates: Candidates, fit_params: dict[str, Any], own_score_params: Any
) -> Carried | None:
    """None unless all is one set of weights, which the final estimator takes, or the groups for a search's splitter.

    ``own_score_params`` are those for the estimator's ``score`` method.
    """
    passed = {name: value for name, value in fit_params.items() if value is not None}
    steps = [name for name, _ in estimator.steps] if is_pipeline(estimator) else []
    final, last = (estimator.steps[-1][1], steps[-1] + "__") if steps else (estimator, "")
    if get_config()["enable_metadata_routing"] and (passed or own_score_params):
        if wrapper_name(final) or any(name in steps for candidate in candidates for name in candidate):
            return None  # what is wrapped, or put in a step's place, has requests of its own
        if steps:
            try:
                passed, scored = _by_step(estimator, "fit", passed), _by_step(estimator, "score", own_score_params)
            except (TypeError, ValueError):
                return None
            if own_score_params and ([*scored], [*own_score_params]) != ([last + "sample_weight"], ["sample_weight"]):
                return None
    if hasattr(final, "own_scorer") and passed:  # a search
        return Carried(groups=np.asarray(passed["groups"])) if [*passed] == ["groups"] and not steps else None
    if not passed:
        return Carried()
    takers = {name.removesuffix("sample_weight") for name in passed}
    weights = np.asarray(passed.get(last + "sample_weight"))
    is_one_set = all(name.endswith("sample_weight") and np.array_equal(passed[name], weights) for name in passed)
    if not is_one_set or not takers <= {last, *(step + "__" for step in steps)}:
        return None
    return Carried(weights, frozenset(taker.removesuffix("__") for taker in takers))


class Routed(NamedTuple):
    """The keyword arguments of each method."""

    split: dict[str, Any]
    fit: dict[str, Any]
    score: dict[str, Any]


def route(loop: str, estimator: Any, splitter: Any, scorer: Any, groups: Any, params: dict[str, Any] | None) -> Routed:
    """What a loop's ``groups`` and ``params`` mean, with metadata routing or without."""
    if not get_config()["enable_metadata_routing"]:
        return Routed({"groups": groups}, dict(params or {}), {})
    if groups is not None:
        raise ValueError(
            "`groups` can only be passed if metadata routing is not enabled. With routing, put it among the `params`."
        )
    router, users = MetadataRouter(owner=loop), {"split": splitter, "fit": estimator, "score": scorer}
    for method, user in users.items():
        if user is not None:
            router.add(**{method: user}, method_mapping=MethodMapping().add(caller="fit", callee=method))
    routed = process_routing(router, "fit", **(params or {}))
    return Routed(*({} if user is None else dict(routed[method][method]) for method, user in users.items()))
