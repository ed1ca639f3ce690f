"""From labelled data to a tuned model and an honest estimate of its error."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from mercer._conventions.names import COUNTER, IDENTIFIER, SAVED_INDEX, is_like
from mercer.preprocessing import as_target, choose_task
from mercer.preprocessing.columns import match_names
from mercer.preprocessing.values import column_names
from mercer.tuning import rare
from mercer.tuning.assessment import Assessment, assess
from mercer.tuning.automatic import automatic
from mercer.tuning.choice import Choice
from mercer.tuning.display import display
from mercer.tuning.metrics import metric_name
from mercer.tuning.model import TunedModel
from mercer.tuning.permutation import PermutationTest, check_count, permutation_test
from mercer.tuning.recipes import Recipe
from mercer.tuning.search import SearchOptions, Stage, short_name
from mercer.tuning.splits import as_rows
from mercer.tuning.steps import Steps
from mercer.tuning.structure import Structure, find_structure, where_present

_ESTIMATES = ("auto", "nested", "hold-out", "none")
_HOLD_OUT_SHARE = 0.2


@dataclass(eq=False)
class Tuning:
    """The outcome of `tune`.

    Attributes
    ----------
    model : TunedModel
    task : {"classification", "regression"}
    metric_name : str
    rows : ndarray of int
        The rows that the model was fitted on: all of them, unless ``test`` asked for a split.
    stages : list of Stage
        The search that chose the parameters.
    assessment : Assessment or None
        The error on rows that took no part in that choice.
    search_metric : str
        The metric of ``stages``. It is ``metric_name``, unless a threshold was chosen after the search.
    structure : Structure
        The groups and times that every split respected, and what showed them.
    positive : class or None
    is_rebalanced : bool
        Whether the model was tuned to find small classes as readily as large ones.
    missed : class or None
        The rare class that a first search seldom found, if that is why.
    permutation_test : dict or None
        With ``permutations``: the ``"p_value"``, and how it was reached.
    choice : Choice or None
        With no model named: the candidates, their losses and their shares of the final model.
    """

    model: TunedModel
    task: str
    metric_name: str
    rows: np.ndarray
    stages: list[Stage]
    assessment: Assessment | None
    search_metric: str
    structure: Structure = field(default_factory=Structure)
    positive: Any = None
    is_rebalanced: bool = False
    missed: Any = None
    permutation_test: PermutationTest | None = None
    choice: Choice | None = None

    @property
    def best_params(self) -> dict[str, Any]:
        return {short_name(name): value for name, value in self.stages[-1].best_params.items()}

    @property
    def cv_error(self) -> float:
        """The chosen cell's cross-validation error. It was used for tuning, so it is optimistic."""
        return self.stages[-1].best_error


def tune(
    X: Any,
    y: Any,
    recipe: Recipe | None = None,
    options: SearchOptions | None = None,
    *,
    task: str | None = None,
    test: Any = None,
    estimate: str = "auto",
    groups: Any = None,
    time: Any = None,
    positive: Any = None,
    aside: Mapping[str, Any] | None = None,
    permutations: int | None = None,
) -> Tuning:
    """Preprocess, search a grid suited to the data, estimate the error, and fit the final model.

    Parameters
    ----------
    X : DataFrame of pandas or Polars, sparse matrix, or array of rows or of images
    y : array-like of shape (n_samples,)
    recipe : Recipe, optional
        The model and its preprocessing. By default they are chosen for the data.
    options : SearchOptions, optional
    task : {"classification", "regression"}, optional
        By default `mercer.preprocessing.choose_task` decides.
    test : (X, y) or number, optional
        Test data, or the share or count of rows to set aside as such. The model never sees them.
    estimate : {"auto", "nested", "hold-out", "none"}
        How the error is estimated without ``test``. ``"auto"`` nests folds up to 2,000 rows (500 for
        regression or over ten classes) and holds out a fifth of more. The final fit uses every row.
    groups, time : column name, array-like of shape (n_samples,) or "none", optional
        Every split keeps each group on one side, and tests on rows later than it trains on. If neither is given,
        both are looked for; ``"none"`` says that there is none.
    positive : class, optional
        The class to find, whose precision and recall are given. By default the rarest.
    aside : mapping of str to array-like, optional
        Further columns in which to look for groups and times, which the model does not get.
    permutations : int, optional
        Also test whether luck could do as well, by this many shuffles of the labels. Each repeats a search.

    Returns
    -------
    Tuning
    """
    if options and options.progress is True:
        arguments = dict(locals())
        with display() as report:
            arguments["options"] = replace(options, progress=report)
            return tune(**arguments)
    if estimate not in _ESTIMATES:
        raise ValueError(f"estimate must be one of {', '.join(_ESTIMATES)}; got {estimate!r}.")
    check_count(permutations)
    X = as_rows(X)
    task = task or choose_task(y)
    y = as_target(y, task)
    if len(y) != X.shape[0]:
        raise ValueError(f"The data has {X.shape[0]:,} rows and {len(y):,} target values.")
    options, recipe, classifies = options or SearchOptions(), recipe or Recipe(), task == "classification"
    rare.check_positive(positive, task)
    if classifies and options.metric == "auc" and (n_classes := len(np.unique(y))) > 2:
        raise ValueError(f"The area under the ROC curve needs exactly two classes, and the target has {n_classes:,}.")
    positive = None if positive is None else rare.class_called(positive, np.unique(y))
    structure = find_structure(X, y, classifies, groups, time, aside, recipe.kinds)
    structure.check()
    recipe = replace(recipe, kinds=structured_kinds(recipe, X, structure.group_column, structure.time_column) or None)
    steps = Steps(X, y, task, recipe, replace(options, metric=metric_name(options.metric, task)), structure, positive)
    estimate = "none" if test is not None else steps.usual_estimate() if estimate == "auto" else estimate
    rows = searched = unseen = np.arange(len(y))
    steps.check(rows)
    if isinstance(test, Real):
        searched, unseen = steps.hold_out(float(test))
        rows = searched
    elif estimate == "hold-out":
        searched, unseen = steps.hold_out(_HOLD_OUT_SHARE)
    steps = replace(steps, preprocessing=recipe.preprocessing(steps.data(rows)[0], structure.time_column))
    # It goes first, so that it cannot use what the search learns, and any refusal comes before the wait.
    luck = permutation_test(steps, rows, options.metric, int(permutations)) if permutations else None
    steps = automatic(steps, searched) if recipe.model == "auto" else steps
    steps, chosen, stages = steps.choose_aim(searched, options.metric)
    if classifies and positive is None:
        positive = rare.rarest_class(y, np.unique(y)) if steps.missed is None else steps.missed
    steps, metric = replace(steps, positive=positive), str(steps.options.metric)
    assessment = None
    if estimate == "hold-out":
        assessment = steps.assess("hold-out", [(steps.fit_to_assess(chosen, searched), unseen)])
    elif estimate == "nested":
        assessment = steps.assess("nested", steps.outer_folds())
    model = steps.fit(chosen, rows)
    if isinstance(test, Real):
        assessment = steps.assess("split", [(model, unseen)])
    elif test is not None:
        same = where_present(structure.for_test_data(), test[0], {})
        assessment = assess(model, test[0], test[1], metric, positive=positive, **same)
    if assessment:
        steps.learn_from_errors(model, assessment)
    aim = positive, steps.rebalances, steps.missed
    return Tuning(
        model, task, metric, rows, stages, assessment, steps.search_metric, structure, *aim, luck, steps.choice
    )


def structured_kinds(recipe: Recipe, X: Any, group: str | None, time: str | None) -> dict[str, str]:
    """A column of groups is no feature, since new rows are in other groups. Days that count the rows are one."""
    names, kinds = column_names(X), dict(recipe.kinds or {})
    if group in names and names.index(group) not in match_names(recipe.keep, names):
        kinds[group] = "group"
    is_number = time in names and X.dtypes.iloc[names.index(time)].kind in "iuf"
    may_be_days = is_number and not is_like(str(time), IDENTIFIER, SAVED_INDEX, COUNTER)
    if time and may_be_days and kinds.get(time) in (None, "identifier"):
        kinds[time] = "number"
    return kinds
