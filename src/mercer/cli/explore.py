"""``mercer pca`` and ``mercer cluster``: the structure of data, with or without labels."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from mercer._conventions.spelling import as_known
from mercer.cli import console
from mercer.cli.files import check_outputs, write_plot
from mercer.cli.options import Data, Json, Keep, Plot, Reading, Scale, Seed, option, subcommand, table_option
from mercer.cli.writing import write_table

_LISTED_COMPONENTS = 10
_MOST_IMAGES = 20
_MOST_EIGENVALUES, _MOST_VALUES = 2500, 50_000_000  # of data whose whole spectrum takes only seconds


class _Samples:
    """A file's rows as a matrix, with what was done to get it."""

    def __init__(self, path: Path, reading: Reading, scale: str, keep: list[str] | None) -> None:
        from mercer import io
        from mercer.cli.datasets import column_settings
        from mercer.preprocessing import transformer_for

        self.data = io.read(path, labelled=False, **reading)
        console.say(*self.data.notes)
        scale, kinds = column_settings(self.data, scale, keep, reading)
        # Thousands of words would swamp the other columns, with no target to show which matter.
        kept = as_known(keep or (), kinds or ())
        kinds = kinds and {
            name: "dropped" if kind == "words" and name not in kept else kind for name, kind in kinds.items()
        }
        self.transformer = transformer_for(self.data.features, scale, kinds)
        self.X = self.transformer.fit_transform(self.data.features)

    @property
    def labels(self) -> Any:
        """The target, if it is classes. Rows without one form a class of their own."""
        import pandas as pd

        from mercer.preprocessing import as_target, choose_task

        if self.data.target is None or choose_task(self.data.target) == "regression":
            return None
        target = pd.Series(self.data.target, dtype=object)
        return as_target(target.where(target.notna(), "(none)"), "classification")

    @property
    def are_images(self) -> bool:
        return bool(self.data.image_shape) and self.X.shape[1] == self.data.features.shape[1]

    def write(self, path: Path, columns: dict[str, Any]) -> None:
        names = {"file": self.data.sample_names} if self.data.sample_names else {}
        write_table(path, [names | columns])

    def show(self, record: dict[str, Any], facts: list[tuple[str, str]], json: bool, *written: Path | None) -> None:
        from mercer.cli.studies import column_facts

        n_samples, n_features = self.data.features.shape
        if json:
            console.show_json({"n_samples": n_samples, "n_features": n_features, **record, "notes": self.data.notes})
            return
        facts = [*facts, ("Data", f"{n_samples:,} rows of {n_features:,} columns"), *column_facts(self.transformer)]
        if self.data.target is not None:
            facts.append(("Target", f"{self.data.target_name}, which took no part"))
        console.show_facts(facts, written)


@subcommand
def pca(
    data: Data,
    *,
    reading: Reading,
    components: Annotated[
        str,
        option(
            "--components", "-k", help="How many to keep, or a share of the variance such as 0.9 or 1.0.", metavar="K"
        ),
    ] = "0.95",
    scale: Scale = "none",
    keep: Keep = None,
    out: Annotated[Path | None, table_option("Write each row's scores: .csv, .xlsx, .parquet and others.")] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Find the principal components, and how much of the variance they hold.

    Example: mercer pca faces/ --components 0.99 --plot eigenfaces.png
    """
    wanted = _n_components(components)
    check_outputs([out, plot], [data, reading.get("labels")])

    from mercer.decomposition import PCA

    samples = _Samples(data, reading, scale, keep)
    model = PCA(wanted).fit(samples.X)
    shares = model.explained_variance_ratio_
    if scale == "none" and samples.X.shape[1] > 1 and shares[0] * (model.components_[0] ** 2).max() > 0.9:
        console.say("One column holds over 90% of the variance. If the columns' units differ, add --scale standard.")
    if out:
        samples.write(out, {f"PC{k}": scores for k, scores in enumerate(model.transform(samples.X).T, 1)})
    if plot:
        write_plot(
            plot, lambda figure: _draw_components(figure, model, samples), (12, 9 if samples.are_images else 4.6)
        )
    record = {"n_components": model.n_components_, "explained_variance": model.explained_variance_}
    facts = [
        ("Components", f"{model.n_components_:,} of {samples.X.shape[1]:,} hold {shares.sum():.2%} of the variance")
    ]
    facts += [
        (f"PC{k}", f"{share:7.2%}, {total:7.2%} so far")
        for k, share, total in zip(range(1, _LISTED_COMPONENTS + 1), shares, shares.cumsum(), strict=False)
    ]
    samples.show(record | {"explained_variance_ratio": shares}, facts, json, out, plot)


def _n_components(typed: str) -> float | None:
    """As `PCA` takes it. 1 is a count, but 1.0 is the whole variance, as 0.99 is nearly all of it."""
    with contextlib.suppress(ValueError):
        if (number := float(typed)) == 1 and not typed.isdigit():
            return None
        if 0 < number < 1 or (number >= 1 and number.is_integer()):
            return number if number < 1 else int(number)
    raise ValueError(f"--components is a whole number, or a share between 0 and 1; got {typed}.")


def _draw_components(figure: Any, model: Any, samples: _Samples) -> None:
    from mercer import plot
    from mercer.decomposition import PCA

    # The eigenvalues that were left out are what shows whether enough were kept.
    shortest, longest = sorted(samples.X.shape)
    is_small = shortest <= _MOST_EIGENVALUES and shortest * longest <= _MOST_VALUES
    count = shortest if is_small else min(shortest, 2 * model.n_components_ + 20)
    wider = PCA(count).fit(samples.X) if count > model.n_components_ else model
    top, *bottom = figure.subfigures(1 + samples.are_images, squeeze=False).ravel()
    left, right = top.subplots(1, 2)
    plot.spectrum(wider, kept=model.n_components_, ax=left)
    plot.scatter(samples.X, samples.labels, pca=wider, ax=right)
    if bottom:
        shape, order = samples.data.image_shape, samples.data.image_order
        plot.eigenimages(model, shape, order=order, n_images=10, ax=bottom[0].add_subplot())


@subcommand
def cluster(
    data: Data,
    *,
    reading: Reading,
    clusters: Annotated[
        int | None,
        option("--clusters", "-k", help="How many. By default one for each class of the target.", metavar="K", min=1),
    ] = None,
    restarts: Annotated[int, option(help="Keep the best of this many starts.", metavar="N", min=1)] = 10,
    scale: Scale = "auto",
    keep: Keep = None,
    seed: Seed = 0,
    out: Annotated[Path | None, table_option("Write each row's cluster: .csv, .xlsx, .parquet and others.")] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Group the rows by k-means, and compare the groups with the target if there is one.

    Example: mercer cluster customers.csv -k 5 --out groups.csv
    """
    check_outputs([out, plot], [data, reading.get("labels")])

    import numpy as np

    from mercer.cluster import KMeans
    from mercer.plot import cluster_table

    samples = _Samples(data, reading, scale, keep)
    labels = samples.labels
    if clusters is None and labels is None:
        raise ValueError("The data has no classes to count. Give the number of clusters, as in --clusters 5.")
    model = KMeans(clusters or len(np.unique(labels)), n_init=restarts, random_state=seed).fit(samples.X)
    if out:
        samples.write(out, {"cluster": model.labels_})
    if plot:
        write_plot(plot, lambda figure: _draw_clusters(figure, model, samples), (8, 7 if samples.are_images else 5))
    sizes = np.bincount(model.labels_, minlength=model.n_clusters)
    record = {"n_clusters": model.n_clusters, "inertia": model.inertia_, "sizes": sizes}
    facts = [("Clusters", f"{model.n_clusters:,}, with {', '.join(map(str, sizes))} rows")]
    facts.append(("Sum of squares", f"{model.inertia_:.6g} within the clusters, after preprocessing"))
    if table := None if labels is None else cluster_table(labels, model.labels_):
        record |= {"classes": table.classes, "class_counts": table.counts, "error": table.error_rate}
        facts.append(("Impurity", f"{table.error_rate:.2%} of the rows are not of their cluster's commonest class"))
    samples.show(record, facts, json, out, plot)
    console.show_table(None if json else table)


def _draw_clusters(figure: Any, model: Any, samples: _Samples) -> None:
    from mercer import plot

    top, *bottom = figure.subfigures(2, height_ratios=[5, 2]) if samples.are_images else [figure]
    centres = model.cluster_centers_
    plot.scatter(samples.X, model.labels_, centers=centres, legend_title="Cluster", ax=top.add_subplot())
    if bottom:
        plot.image_grid(samples.data.images(centres[:_MOST_IMAGES]), n_columns=10, ax=bottom[0].add_subplot())
