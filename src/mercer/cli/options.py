"""The arguments and options that mean the same in every subcommand."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from mercer.cli.files import check_suffix
from mercer.cli.writing import check_table_name


def option(*names: str, help: str, metavar: str | None = None, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, **more)


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, show_default=False)


def table_option(help: str) -> Any:
    """A file to write a table in, whose name is checked before any work."""
    return option(help=help, metavar="FILE", callback=check_table_name)


def _check_plot_name(path: Path | None) -> Path | None:
    return check_suffix(path, (".png", ".svg", ".pdf"))


Scaling = Literal["auto", "standard", "range", "shared", "none"]
FilterName = Literal["otsdf", "mace", "ecpsdf", "mosse", "asef", "mmcf"]

Data = Annotated[Path, argument("A table, a LIBSVM, MATLAB, NumPy, HDF5 or IDX file, or a folder of images.", "DATA")]
Model = Annotated[Path, argument("A model that mercer fit saved.", "MODEL")]
Json = Annotated[bool, option("--json", help="Print the result as one JSON object.")]
Plot = Annotated[
    Path | None, option(help="Draw the result: .png, .svg or .pdf.", metavar="FILE", callback=_check_plot_name)
]
Report = Annotated[Path | None, option(help="Write a self-contained HTML report.", metavar="FILE")]
Seed = Annotated[int, option(help="The seed of every random choice.", metavar="N", min=0)]
Scale = Annotated[
    Scaling,
    option(
        help="standard: mean 0 and variance 1. range: each column to [0, 1]. shared: all columns together, "
        "as for pixels. none. auto picks by the data.",
        metavar="METHOD",
    ),
]
Keep = Annotated[
    list[str] | None, option(help="Use this column, though it looks like an identifier.", metavar="COLUMN")
]
Metric = Annotated[
    Literal["error", "balanced-error", "f1", "auc", "rmse", "mae"] | None,
    option(
        help="error, balanced-error, f1 or auc; for regression rmse or mae. By default error, or balanced-error "
        "if that misses a rare class.",
        metavar="NAME",
    ),
]
Positive = Annotated[
    str | None, option(help="The class to find, for precision and recall. By default the rarest.", metavar="CLASS")
]
Groups = Annotated[
    str | None,
    option(
        help="Rows with one value of this column, such as one patient's, belong together. By default such a "
        "column is looked for; none says that the rows are independent.",
        metavar="COLUMN",
    ),
]
Time = Annotated[
    str | None,
    option(
        help="The model is for rows that come later in this column. By default a date column that the rows follow; "
        "none says that order does not matter.",
        metavar="COLUMN",
    ),
]

# The fields of mercer.io.ReadOptions, which is not imported here because --help should not wait for NumPy.
_READING: dict[str, tuple[Any, str, str]] = {
    "target": (str, "COLUMN", "The column or variable to predict, by name or number. By default the last."),
    "labels": (Path, "FILE", "Take the target from another file."),
    "drop": (list[str], "COLUMN", "Leave this column out. Repeat for more."),
    "text": (list[str], "COLUMN", "Take this column as categories, even if they are numbers."),
    "missing": (list[str], "WORD", "Another word or code that means no value."),
    "variable": (str, "NAME", "The array that holds the data, in a file of several."),
    "sheet": (str, "NAME", "The sheet of a workbook."),
    "samples": (str, "rows|columns", "Where an array's samples lie."),
    "image_shape": (str, "HxW", "The rows are images of this shape, as in 28x28."),
    "image_order": (str, "rows|columns", "How the images were flattened."),
    "header": (int, "ROW", "The row of column names, or 0 for none."),
    "separator": (str, "CHARACTER", "What parts the fields: a character, tab or space."),
    "decimal": (str, "point|comma", "The decimal mark."),
    "dates": (str, "ORDER", "day-first, month-first or year-first."),
    "case": (str, "ignore|keep", "Whether letter case tells categories apart."),
    "encoding": (str, "NAME", "The encoding of text that is not UTF-8."),
    "format": (str, "NAME", "The file's format, where its name misleads."),
}
Reading = dict[str, Any]  # those of them that the user gave


def subcommand(command: Callable[..., None]) -> Callable[..., None]:
    """Add ``--jobs``, and put the reading options in place of the parameter ``reading``."""
    jobs = option(help="Use at most this many threads. By default every core.", metavar="N", min=1)
    added = {"jobs": Annotated[int | None, jobs]} | {
        name: Annotated[kind | None, option(help=help, metavar=metavar, panel="Reading the data")]
        for name, (kind, metavar, help) in _READING.items()
    }

    @functools.wraps(command)
    def run(jobs: int | None, **values: Any) -> None:
        from mercer._machine.jit import announce_compiling
        from mercer._machine.threads import limit_threads

        announce_compiling()
        reading = {name: value for name in _READING if (value := values.pop(name)) is not None}
        with limit_threads(jobs):
            command(reading=reading, **values)

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "reading"]
    own += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in added.items()
    ]
    run.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
    return run
