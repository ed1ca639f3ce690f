"""``mercer fit``: from a file to a tuned model."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from mercer._conventions.kernel_names import NAMES
from mercer.cli import console
from mercer.cli.files import check_outputs, named_after
from mercer.cli.grid import parse_grid
from mercer.cli.options import (
    Data,
    FilterName,
    Groups,
    Json,
    Keep,
    Metric,
    Positive,
    Reading,
    Report,
    Scale,
    Seed,
    Time,
    option,
    subcommand,
)

_MODEL, _TESTING, _SIZE = "Model and search", "Testing", "Large jobs"
_FEW_ROWS, _FEW_ENTRIES = 2000, 500_000  # up to which float32 would save a fraction of a second
_KernelName = Literal[*NAMES]  # type: ignore[valid-type]
_DEFAULT_KERNEL, *_OTHER_KERNELS, _LAST_KERNEL = NAMES
_KERNEL_HELP = f"{_DEFAULT_KERNEL} (the default), {', '.join(_OTHER_KERNELS)} or {_LAST_KERNEL}."


@subcommand
def fit(
    context: typer.Context,
    data: Data,
    *,
    reading: Reading,
    out: Annotated[
        Path | None, option(help="Where to save the model. By default DATA's name with .mercer, here.", metavar="MODEL")
    ] = None,
    report: Report = None,
    json: Json = False,
    model: Annotated[
        Literal["auto", "svm", "ridge", "tsvd", "cluster", "bayes", "filter"],
        option(
            help="auto chooses for the data, unless an option of the SVM's is given. Or svm, ridge, tsvd, cluster, "
            "bayes or filter.",
            metavar="NAME",
            panel=_MODEL,
        ),
    ] = "auto",
    kernel: Annotated[_KernelName | None, option(help=_KERNEL_HELP, metavar="NAME", panel=_MODEL)] = None,
    filter: Annotated[
        FilterName | None,
        option(help="mosse (the default), otsdf, mace, ecpsdf, asef or mmcf.", metavar="NAME", panel=_MODEL),
    ] = None,
    grid: Annotated[
        list[str] | None,
        option(
            help="Values to try, not the automatic ones, as in C=1,10 or gamma=2^-9..2^1 or rank=1..9. "
            "Repeat for each parameter.",
            metavar="NAME=VALUES",
            panel=_MODEL,
        ),
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        option(help="classification or regression. By default the target decides.", metavar="KIND", panel=_MODEL),
    ] = None,
    folds: Annotated[int, option(help="The folds of cross-validation.", metavar="N", min=2, panel=_MODEL)] = 5,
    contiguous: Annotated[
        bool, option("--contiguous", help="Cut folds and test rows as blocks, unshuffled.", panel=_MODEL)
    ] = False,
    groups: Groups = None,
    time: Time = None,
    metric: Metric = None,
    positive: Positive = None,
    scale: Scale = "auto",
    keep: Keep = None,
    seed: Seed = 0,
    test: Annotated[Path | None, option(help="A file of test data.", metavar="DATA", panel=_TESTING)] = None,
    test_labels: Annotated[
        Path | None, option(help="The test data's target, if it is in another file.", metavar="FILE", panel=_TESTING)
    ] = None,
    test_size: Annotated[
        float | None,
        option(
            help="Test on this share or count of DATA's rows, and never train on them.", metavar="SIZE", panel=_TESTING
        ),
    ] = None,
    estimate: Annotated[
        Literal["auto", "nested", "hold-out", "none"],
        option(
            help="Without test data: nested, hold-out or none. auto nests on small data.", metavar="HOW", panel=_TESTING
        ),
    ] = "auto",
    permutations: Annotated[
        int | None,
        option(
            help="Give a p-value: could luck do as well? Searches again on N shuffles of the labels, such as 200.",
            metavar="N",
            min=1,
            panel=_TESTING,
        ),
    ] = None,
    subsets: Annotated[
        bool, option(help="Search large data on growing subsets, and run --permutations on a sample.", panel=_SIZE)
    ] = True,
    exact: Annotated[
        bool, option("--exact", help="Never fit by low rank or in cells, however long it takes.", panel=_SIZE)
    ] = False,
    cache_size: Annotated[
        float | None, option(help="The SVM's memory budget. By default a quarter of memory.", metavar="MB", panel=_SIZE)
    ] = None,
    scheduler: Annotated[
        str | None, option(help="Search on the Dask cluster with this scheduler.", metavar="ADDRESS", panel=_SIZE)
    ] = None,
    checkpoint: Annotated[
        Path | None, option(help="Keep finished work here, and resume from it.", metavar="DIR", panel=_SIZE)
    ] = None,
) -> None:
    """Tune and train a model, estimate its error on unseen rows, and save it.

    Example: mercer fit patients.csv --target outcome --report patients.html
    """
    if test and test_size is not None:
        raise ValueError("Give --test or --test-size, not both.")
    if test_labels and not test:
        raise ValueError("--test-labels needs --test.")
    out = out or named_after(data, ".mercer")
    check_outputs([out, report], [data, test, test_labels, reading.get("labels")])
    values = parse_grid(grid or [])

    from mercer._machine.address_space import free_address_space

    if free_address_space() < math.inf:  # Arrow's own allocator reserves a gigabyte of it.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

    from mercer import io
    from mercer._machine.jit import in_one_precision
    from mercer.cli import datasets, large, studies
    from mercer.model_selection.job import naming_rows
    from mercer.report import Study, write_report
    from mercer.report.study import unseen_notes
    from mercer.tuning import Recipe, SearchOptions, tune
    from mercer.tuning.tuner import structured_kinds

    recipe = Recipe(model, kernel, filter, values, scale, cache_size=cache_size, keep=keep or (), exact=exact)
    in_memory_only: dict[str, Any] = {
        "--exact": exact, f"--model {model}": model != "auto", "--kernel": kernel, "--grid": grid,
        "--cache-size": cache_size is not None, "--scheduler": scheduler, "--checkpoint": checkpoint,
        "--no-subsets": not subsets, "--test-size": test_size is not None,
    }  # fmt: skip
    too_large = large.open_if_large(data, reading, task, [name for name, given in in_memory_only.items() if given])
    training = too_large.draw_sample(seed) if too_large else datasets.read_training(data, reading, task)
    scaling, kinds = datasets.column_settings(training, scale, keep, reading)
    recipe = replace(recipe, scaling=scaling, kinds=kinds)
    structure = datasets.structure_options(training, groups, time)
    testing = training.test if test_size is None else None
    if test:  # It is read now, so that a fault in it shows before the search.
        kinds = structured_kinds(recipe, training.features, structure.get("groups"), structure.get("time"))
        test_reading = reading | {"labels": test_labels, "target": None, "drop": None, "variable": None}
        testing = datasets.read_test(test, datasets.layout_for(training, kinds, structure.get("time")), test_reading)
    if as_images := model == "filter" and training.image_shape is not None:
        training, testing = datasets.with_images(training), testing and datasets.with_images(testing)

    n_rows, n_entries = training.features.shape[0], training.features.size
    with (
        console.progress() as progress,
        in_one_precision(n_rows <= _FEW_ROWS and n_entries <= _FEW_ENTRIES and not permutations),
    ):
        options = SearchOptions(metric, folds, not contiguous, seed, subsets, scheduler, checkpoint, progress)
        # People count rows from 1, as the report does.
        with naming_rows(range(1, n_rows + 1)):
            tuning = tune(
                training.features,
                training.target,
                recipe,
                options,
                task=task,
                test=test_size,
                estimate="none" if testing else estimate,
                positive=positive,
                aside=training.aside,
                permutations=permutations,
                **structure,
            )
        kind_of_study = too_large.finish(tuning, progress, seed) if too_large else Study
        encoder, found = tuning.model.pipeline[0], tuning.assessment
        kinds = getattr(encoder, "kinds_", {})
        metadata: dict[str, Any] = {
            "layout": datasets.layout_for(training, kinds),
            "as_images": as_images,
            "metric": tuning.metric_name,
            "positive": tuning.positive,
            "structure": tuning.structure.for_test_data(),
            "identifiers": datasets.identifier_columns(training, kinds, tuning.structure),
        }
        if testing:
            shared = datasets.shared_groups(tuning.structure, training, testing)
            console.say(*unseen_notes(encoder, testing.features), *shared)
            testing = replace(testing, notes=[*testing.notes, *shared])
            found = datasets.assess_file(
                tuning.model, testing, tuning.metric_name, tuning.positive, metadata["structure"]
            )
            tuning.model.residuals = found.residuals
        name = data.resolve().name
        study = kind_of_study(name, tuning.model, training, found, tuning, testing, context.obj, bool(positive))
        io.save(tuning.model, out, metadata)
        if report:
            progress("Writing the report", 0, 0)
            write_report(study, report)
    studies.show(study, json, {"model_file": out, "report_file": report})
