"""The models that the automatic choice compares, each with its answers for held-out rows."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from mercer._machine import costs
from mercer._machine.costs import CELL_ROWS, CENTRES
from mercer._machine.threads import lazy
from mercer._parts import Progress
from mercer.kernel_ridge import KernelRidge, KernelRidgeClassifier, LearnedMetricClassifier, LearnedMetricRegressor
from mercer.kernel_ridge.system import factor_time
from mercer.kernels import RBF
from mercer.local import LocalModels
from mercer.tuning.average import side_by_side
from mercer.tuning.choice import Choice, Entry
from mercer.tuning.forecast import timed
from mercer.tuning.model import TunedModel
from mercer.tuning.recipes import Recipe
from mercer.tuning.search import SearchOptions, search_grid
from mercer.tuning.splits import Split, take
from mercer.tuning.stacking import Judge
from mercer.tuning.structure import Structure

_PENALTY_STEP, _MOST_PENALTY_STEPS = 6.0, 4
_PLAIN_STEPS = 12  # of learning, where there is only one width to learn
_LEARNED = {
    "a width for each column": {"metric": "diagonal", "kernel": "exponential"},
    "a scale for each stretch of each column": {"metric": "warped", "kernel": "laplacian"},
    "a smooth kernel on mixed columns": {"metric": "full", "kernel": "cauchy"},
}


class Candidate(NamedTuple):
    name: str
    model: Any  # with its parameters set and its metric learned, but perhaps not yet fitted
    answers: np.ndarray  # (n_held_out, n_scores)
    support_share: float | None = None  # of an SVM's rows

    @property
    def optimism(self) -> float:
        return getattr(self.model, "optimism_", 0.0)


class Ranking(NamedTuple):
    """One round of a contest."""

    candidates: list[Candidate]
    weights: np.ndarray
    choice: Choice

    @property
    def winners(self) -> list[Candidate]:
        return [candidate for candidate, weight in zip(self.candidates, self.weights, strict=True) if weight]

    @property
    def answers(self) -> np.ndarray:
        """Those of the weighted average, for the held-out rows."""
        return np.tensordot(self.weights, [candidate.answers for candidate in self.candidates], 1)


def solved(model: Any, X: Any, y: np.ndarray, progress: Progress | None = None) -> Any:
    """A copy that is fitted to these rows, and keeps any metric that it has learned."""
    model = copy.copy(model) if hasattr(model, "metric_") else clone(model)
    if progress and hasattr(model, "progress"):
        model.progress = progress
    with timed(None if hasattr(model, "progress") else progress, model, X, y):
        getattr(model, "solve", model.fit)(X, y)
    for part in model, getattr(model, "ridge_", model):
        if hasattr(part, "progress"):
            part.progress = None  # a later fit must not report to this one's listener
    return model


@dataclass
class Contest:
    """Encoded rows to learn from, of which some, in ``splits``, are also held out in turn."""

    X: Any
    y: np.ndarray
    classes: np.ndarray | None
    options: SearchOptions
    structure: Structure
    rows: np.ndarray  # that the splits are cut from
    splits: list[Split]

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @lazy
    def held(self) -> np.ndarray:
        return np.concatenate([self.rows[test] for _, test in self.splits])

    @lazy
    def judge(self) -> Judge:
        truth = self.y[self.held]
        return Judge(truth) if self.classes is None else Judge(self.classes.searchsorted(truth), self.n_classes)

    @lazy
    def _data(self) -> tuple[Any, np.ndarray]:
        return (self.X, self.y) if len(self.rows) == len(self.y) else (take(self.X, self.rows), self.y[self.rows])

    def rank(self, candidates: list[Candidate], least_gain: float = 0.0) -> Ranking:
        """Weigh the candidates. The best stands alone unless the average cuts its loss by the share ``least_gain``."""
        judge, answers = self.judge, np.array([candidate.answers for candidate in candidates])
        if (is_wild := judge.wild_rows(answers)).any():
            judge, answers = Judge(judge.truth[~is_wild]), answers[:, ~is_wild]
        optimisms = np.array([candidate.optimism for candidate in candidates])
        weights, losses = judge.weights(answers, optimisms), judge.losses(answers, optimisms)
        if least_gain and judge.losses(np.tensordot([weights], answers, 1))[0] > (1 - least_gain) * losses.min():
            weights = np.eye(len(losses))[losses.argmin()]
        entries = map(Entry, (candidate.name for candidate in candidates), losses.tolist(), weights.tolist())
        rounds = [(judge.n_rows, sorted(entries, key=lambda entry: entry.loss))]
        loss = judge.losses(np.tensordot([weights], answers, 1), weights @ optimisms)[0]
        return Ranking(candidates, weights, Choice(rounds, judge.name, float(loss), n_wild=int(is_wild.sum())))

    def ridges(self, may_rank: bool) -> list[Candidate]:
        """Two plain kernels show whether the columns' ranks suit a smooth one better than their values do."""
        names = {"none": "one width for all columns", "rank": "one width for all columns, with their skew tamed"}
        how = {"metric": "single", "n_steps": _PLAIN_STEPS}
        plain = [(names[scaling], how | {"scaling": scaling}) for scaling in list(names)[: 1 + may_rank]]
        found = side_by_side(self._ridge, plain)
        best = found[self.judge.losses(np.array([one.answers for one in found])).argmin()].model.scaling
        usual = "rank" if may_rank else "none"
        learned = [
            (name, how | {"scaling": best if how["metric"] == "full" else usual}) for name, how in _LEARNED.items()
        ]
        return found + side_by_side(self._ridge, learned)

    def _ridge(self, entry: tuple[str, dict[str, Any]]) -> Candidate:
        """The penalty is learned as if the rows were independent. Where they are not, the folds may move it."""
        kind = LearnedMetricRegressor if self.classes is None else LearnedMetricClassifier
        model = kind(random_state=self.options.seed, **entry[1]).learn(self.X, self.y)
        best = self._ridge_at(f"kernel ridge with {entry[0]}", model, 1.0)
        for ratio in (_PENALTY_STEP, 1 / _PENALTY_STEP) if self.structure else ():
            for _ in range(_MOST_PENALTY_STEPS):
                other = self._ridge_at(best.name, best.model, best.model.alpha_factor * ratio)
                if not self.judge.prefers(other.answers, best.answers):
                    break
                best = other
            if best.model.alpha_factor != 1:  # A larger penalty helped, so a smaller one will not.
                break
        return best

    def _ridge_at(self, name: str, model: Any, alpha_factor: float) -> Candidate:
        model = solved(copy.copy(model).set_params(alpha_factor=alpha_factor), *self._data)
        scores = model.held_out_scores(*self._data, self.splits)
        return Candidate(name, model, np.c_[-scores, scores] / 2 if self.n_classes == 2 else scores)

    def svm(self) -> Candidate:
        """The RBF SVM, with the cost and width that its own search finds."""
        X, y = self._data
        pipeline, axes = Recipe("svm").plan([], X, y, "regression" if self.classes is None else "classification")
        options = replace(self.options, metric=None, progress=None)
        best = search_grid(pipeline, axes, X, y, options, self.structure.of(self.rows))[-1].best_params
        model = TunedModel(pipeline.set_params(**best))
        fits, answers = self._cross_validated(model)
        share = np.mean(
            [len(fit.pipeline[-1].support_) / len(own[0]) for fit, own in zip(fits, self.splits, strict=True)]
        )
        return Candidate("an SVM with the RBF kernel", model, answers, float(share))

    def entered(self, name: str, model: Any) -> Candidate:
        """A model that is fitted on the training rows of the one split."""
        (fitted,), answers = self._cross_validated(model)
        return Candidate(name, fitted, answers)

    def approximations(self, candidate: Candidate) -> Iterator[Candidate]:
        """The candidate, `entered` in each way whose time is linear in the rows."""
        name, model = candidate.name, candidate.model
        in_cells, on_centres = "in local cells", f"on {CENTRES:,} centres"
        if candidate.support_share is None:
            yield (first := self.entered(f"{name}, {on_centres}", copy.copy(model).set_params(n_centres=CENTRES)))
            local = copy.copy(first.model).set_params(n_centres=None, cell_size=CELL_ROWS)  # it starts from that fit
            yield self.entered(f"{name}, {in_cells}", local)
            return
        svm = model.pipeline[-1]
        yield self.entered(f"{name}, {in_cells}", LocalModels(by_class(svm)))
        ridge = KernelRidge(0.5, fit_intercept=True) if self.classes is None else KernelRidgeClassifier(0.5 / svm.C)
        ridge.set_params(kernel="rbf", gamma=svm.gamma, n_centres=CENTRES, random_state=self.options.seed)
        yield self.entered(f"kernel ridge with the SVM's kernel, {on_centres}", ridge)

    def _cross_validated(self, model: Any) -> tuple[list[Any], np.ndarray]:
        X, y = self._data
        fits = [solved(model, take(X, train), y[train]) for train, _ in self.splits]
        answers = [self._answers(fit, take(X, test)) for fit, (_, test) in zip(fits, self.splits, strict=True)]
        return fits, np.concatenate(answers)

    def _answers(self, model: Any, X: Any) -> np.ndarray:
        return (
            model.predict(X)[:, None] if self.classes is None else TunedModel.around(model).classify(X, self.classes)[1]
        )


def by_class(svm: Any) -> Any:
    """With a score for each class, and not for each pair."""
    return clone(svm).set_params(decision_function_shape="ovr") if is_classifier(svm) else svm


def contest_time(n_rows: int, n_classes: int) -> float:
    """The modelled nanoseconds to fit and to judge the kernel ridge candidates on so many rows."""
    return (len(_LEARNED) + 2) * (ridge_time(n_rows, n_classes) + costs.INVERSE * factor_time(n_rows))


def ridge_time(n_rows: int, n_classes: int) -> float:
    """Those of one exact fit, by a factor or else by iteration."""
    iterating = costs.USUAL_PRODUCTS * 2 * n_rows**2 * (costs.COSTS.map + costs.COSTS.read)
    return min(factor_time(n_rows, np.float32), iterating) * (costs.USUAL_NEWTON_STEPS if n_classes == 2 else 1)


def svm_time(X: Any, n_rows: int, support_share: float = 1.0) -> float:
    """The modelled nanoseconds of an SVM on so many rows like these, of which that share are support vectors."""
    return costs.SVM_PASSES * support_share * n_rows**2 * RBF().gram(X).cost
