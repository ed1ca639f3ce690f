"""``mercer separate`` and ``mercer deblur``: what lies under outliers, or behind a blur."""

from pathlib import Path
from typing import Annotated, Any, Literal

from mercer._conventions.pixels import IMAGE_SUFFIXES
from mercer.cli import console
from mercer.cli.files import check_outputs, check_suffix, named_after, write_plot
from mercer.cli.options import Json, Plot, Reading, argument, option, subcommand
from mercer.cli.writing import TABLE_SUFFIXES, check_table_name, write_table

_WRITTEN_IMAGES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm")
_ARRAY_SUFFIXES = (".npy", ".npz")


@subcommand
def separate(
    data: Annotated[Path, argument("A video, a folder or stack of frames, or a matrix.", "DATA")],
    *,
    reading: Reading,
    sparsity: Annotated[
        float | None,
        option(
            help="The weight on the sparse part; more makes it sparser. By default 1/sqrt(longer side).",
            metavar="LAMBDA",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        option(
            help="The .npz file for low_rank and sparse. By default DATA's name with -split.npz, here.", metavar="FILE"
        ),
    ] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Split a clip into background and foreground, or a matrix into low-rank and sparse parts, by Robust PCA.

    Example: mercer separate corridor.avi --plot corridor.png
    """
    out = out or named_after(data, "-split.npz")
    check_suffix(out, [".npz"])
    check_outputs([out, plot], [data])

    import numpy as np

    from mercer import io
    from mercer.decomposition import RobustPCA
    from mercer.plot import robust_split

    # A matrix keeps its own orientation, while frames are found along whichever axis holds them.
    matrix = io.read_array(data, **reading)
    if matrix.ndim > 2 or "image_shape" in reading:
        clip = io.read(data, labelled=False, **reading)
        console.say(*clip.notes)
        matrix = clip.images()
    if matrix.ndim < 2 or len(matrix) < 2:
        raise ValueError(f"{data} holds one row or frame, and there must be several.")
    with console.progress() as progress:
        progress("Separating", 0, 0)
        model = RobustPCA(sparsity).fit(matrix)
    with io.atomic_write(out) as stream:
        np.savez(stream, low_rank=model.low_rank_, sparse=model.sparse_)
    if plot:
        write_plot(
            plot, lambda figure: robust_split(model, ax=figure.add_subplot()), (9, 7 if matrix.ndim > 2 else 3.4)
        )
    # The parts add up to the data, so its noise raises the rank and fills in zeros. Sizes say more than counts.
    share = np.count_nonzero(model.sparse_) / model.sparse_.size
    main_rank, main_share = _main_count(model.singular_values_, 0.999), _main_count(model.sparse_, 0.9) / matrix.size
    record = {
        "shape": matrix.shape,
        "rank": model.n_components_,
        "main_rank": main_rank,
        "sparse_share": share,
        "main_sparse_share": main_share,
        "sparsity": model.sparsity_,
    }
    facts = [
        ("Low-rank part", f"rank {main_rank} holds 99.9% of its sum of squares"),
        ("Sparse part", f"{main_share:.1%} of the entries hold 90% of its sum of squares"),
        ("Counting noise", f"the rank is {model.n_components_}, and {share:.1%} of the entries are not zero"),
    ]
    _show(record, [*facts, ("Data", _size(matrix))], json, out, plot)


def _main_count(values: Any, share: float) -> int:
    """The fewest of the values that hold this share of their sum of squares."""
    import numpy as np

    from mercer.linalg.spectrum import count_for_share

    squares = np.sort(np.square(values[values != 0], dtype=float))[::-1]
    return count_for_share(squares, squares.sum(), share)


@subcommand
def deblur(
    data: Annotated[Path, argument("A blurred signal or image.", "DATA")],
    *,
    reading: Reading,
    psf: Annotated[
        Path | None, option(help="A file that holds the blur's point spread function.", metavar="FILE")
    ] = None,
    box: Annotated[int | None, option(help="The blur is an average over this width.", metavar="N", min=1)] = None,
    gaussian: Annotated[
        float | None, option(help="The blur is a Gaussian of this standard deviation.", metavar="SIGMA")
    ] = None,
    mode: Annotated[
        Literal["full", "same", "valid", "circular"] | None,
        option(
            help="The part of the convolution that was observed: full, same, valid or circular. By default a "
            "signal is full, and an image is valid and keeps its size.",
            metavar="PART",
        ),
    ] = None,
    method: Annotated[
        Literal["ridge", "tsvd", "landweber", "least_squares"],
        option(help="ridge, tsvd, landweber or least_squares.", metavar="NAME"),
    ] = "ridge",
    parameter: Annotated[
        float | None, option(help="The penalty, rank or steps. By default the data decides.", metavar="VALUE")
    ] = None,
    noise: Annotated[float | None, option(help="The noise's standard deviation, if known.", metavar="SIGMA")] = None,
    out: Annotated[
        Path | None,
        option(
            help="An image, a .npy file or a table such as .csv. By default DATA's name with -restored, here.",
            metavar="FILE",
        ),
    ] = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Undo a known blur, with as much regularisation as the noise calls for.

    Example: mercer deblur photo.png --gaussian 2
    """
    if [psf, box, gaussian].count(None) != 2:
        raise ValueError("Give the blur by one of --psf FILE, --box N and --gaussian SIGMA.")
    check_suffix(out, (*TABLE_SUFFIXES, *_WRITTEN_IMAGES))
    is_table = out is not None and out.suffix.lower() not in (*_ARRAY_SUFFIXES, *_WRITTEN_IMAGES)
    if is_table:
        check_table_name(out)

    from mercer import inverse, io

    observed = io.read_array(data, **reading)
    is_picture = data.suffix.lower() in IMAGE_SUFFIXES
    out = out or named_after(data, "-restored" + (".png" if is_picture else ".csv" if observed.ndim < 3 else ".npy"))
    check_outputs([out, plot], [data, psf])
    if observed.ndim > 2 and (observed.shape[2:] != (3,) or is_table):
        raise ValueError(
            f"{data} is {_size(observed)}. Give one signal or image, and no table as --out for a colour image."
        )
    blur = io.read_array(psf) if psf else _named_blur(box, gaussian, observed.shape[:2])
    if blur.ndim != observed.ndim - (observed.ndim == 3):
        raise ValueError(
            f"The blur is {_size(blur)} and the data {_size(observed)}. A signal needs a vector, "
            "and an image a grey matrix of several rows and columns."
        )
    if psf and psf.suffix.lower() in IMAGE_SUFFIXES:
        blur /= blur.sum() or 1  # an image's grey levels give the shape of a blur, not its gain
    if parameter is not None and parameter.is_integer():
        parameter = int(parameter)
    assumed = mode or ("full" if observed.ndim == 1 else "valid")
    options: dict[str, Any] = {"method": method, "parameter": parameter, "noise": noise}
    if mode is None and observed.ndim > 1:
        result = inverse.deblur_photograph(observed, blur, **options)
    else:
        result = inverse.deblur(observed, blur, assumed, **options)
    restored = result.signal
    _write_array(out, restored, observed)
    if plot:
        write_plot(plot, lambda figure: _draw_restored(figure.add_subplot(), observed, restored), (9, 4.6))
    record = {"shape": restored.shape, "mode": assumed, "method": method, "parameter": result.parameter}
    chosen = "" if result.parameter is None else f", with the parameter {result.parameter:.4g}"
    facts = [("Restored", f"{_size(restored)} values"), ("Method", method + chosen)]
    _show(record, [*facts, ("Data", f"{_size(observed)}, as the {assumed} convolution")], json, out, plot)


def _named_blur(box: int | None, sigma: float | None, sides: tuple[int, ...]) -> Any:
    from mercer.inverse import box_psf, gaussian_psf

    if not 0 < (size := box or sigma or 0) <= min(sides):
        raise ValueError(f"The blur's size must be above 0 and at most the data's, {min(sides)}; got {size:g}.")
    return box_psf(box, len(sides)) if box else gaussian_psf(size, len(sides))


def _write_array(path: Path, array: Any, original: Any) -> None:
    import numpy as np

    from mercer.io import atomic_write

    if (suffix := path.suffix.lower()) not in (*_ARRAY_SUFFIXES, *_WRITTEN_IMAGES):
        columns = array.reshape(len(array), -1).T
        write_table(path, [{f"column_{number}": values for number, values in enumerate(columns, 1)}], header=False)
        return
    with atomic_write(path) as stream:
        if suffix == ".npy":
            np.save(stream, array)
        elif suffix == ".npz":
            np.savez(stream, restored=array)
        else:
            from PIL import Image

            # Whole grey levels keep their meaning and depth. Other values are stretched from black to white.
            depth = np.uint16 if original.max() > 255 and array.ndim == 2 else np.uint8
            white = np.iinfo(depth).max
            if (original % 1).any() or original.min() < 0 or not 1 < original.max() <= white:
                array = (array - original.min()) / (np.ptp(original) or 1) * white
            pixels = np.atleast_2d(array).round().clip(0, white).astype(depth)
            Image.fromarray(pixels).save(stream, Image.registered_extensions()[suffix])


def _draw_restored(ax: Any, observed: Any, restored: Any) -> None:
    from mercer import plot

    if observed.ndim == 1:
        plot.signals(observed, restored, ax=ax)
    else:
        shown = restored.clip(observed.min(), observed.max())
        plot.image_grid([observed, shown], captions=["Observed", "Restored"], ax=ax)


def _size(array: Any) -> str:
    return " x ".join(f"{side:,}" for side in array.shape)


def _show(record: dict[str, Any], facts: list[tuple[str, str]], json: bool, out: Path, plot: Path | None) -> None:
    if json:
        console.show_json(record | {"out": str(out)})
    else:
        console.show_facts(facts, [out, plot])
