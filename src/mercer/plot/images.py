"""Images: grids, eigenimages, correlation planes, detections and the split into low-rank and sparse parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mercer._conventions.pixels import ORDERS
from mercer.plot.style import (
    GREY,
    ORANGE,
    SEQUENTIAL,
    VERMILION,
    Axes,
    label_axes,
    literal,
    one_panel,
    panels,
    require_fitted,
)

MAX_IMAGES = 400


def image_grid(
    images: Any,
    shape: Sequence[int] | None = None,
    *,
    order: str = "rows",
    captions: Sequence[Any] | None = None,
    n_columns: int | None = None,
    shared_scale: bool = True,
    ax: Axes | Sequence[Axes] | None = None,
) -> np.ndarray:
    """Draw up to 400 images side by side.

    Parameters
    ----------
    images : sequence of images, or of flattened images
        Each is (height, width) or (height, width, 1, 3 or 4), and their sizes may differ.
    shape : tuple, optional
        The shape of a flattened image. Without it they must be square.
    order : {"rows", "columns"}, default="rows"
        Whether they were flattened as NumPy does ("C") or as MATLAB does ("F"): a data set's ``image_order``.
    captions : sequence, optional
        A text above each image. By default its position.
    n_columns : int, optional
        By default up to ten images take one row, and more a near square.
    shared_scale : bool, default=True
        Whether black and white mean the same in all images, or each is stretched to its own range.
    ax : Axes or sequence of Axes, optional
        One to divide, or one for each image.

    Returns
    -------
    ndarray of Axes
    """
    count = len(images)
    if not 0 < count <= MAX_IMAGES:
        raise ValueError(f"image_grid draws 1 to {MAX_IMAGES} images, but got {count:,}.")
    if captions is not None and len(captions) != count:
        raise ValueError(f"There are {count} images but {len(captions)} captions.")
    pictures = [_as_image(image, shape, order) for image in getattr(images, "values", images)]
    n_columns = n_columns or (count if count <= 10 else int(np.ceil(np.sqrt(count))))
    width = float(np.clip(9 / min(n_columns, count), 1.1, 3.2)) if count <= 10 else 1.4
    height = width * np.clip(pictures[0].shape[0] / pictures[0].shape[1], 0.3, 2) + 0.3
    axes = panels(ax, count, n_columns, (width, height))
    shared = _range(pictures)
    for panel, picture, caption in zip(axes, pictures, range(count) if captions is None else captions, strict=True):
        _show(panel, picture, *(shared if shared_scale else _range([picture])))
        panel.set_title(literal(caption), fontsize="small", pad=3)
    return axes


def eigenimages(
    pca: Any,
    shape: Sequence[int] | None = None,
    *,
    order: str = "rows",
    n_images: int = 20,
    ax: Axes | Sequence[Axes] | None = None,
) -> np.ndarray:
    """Draw a PCA's mean and then its first components, five to a row, each on its own grey scale.

    Parameters
    ----------
    pca : fitted PCA
        One that was not centred has no mean to draw.
    shape, order, ax
        As for `image_grid`.
    n_images : int, default=20
        The mean counts as one.

    Returns
    -------
    ndarray of Axes
    """
    require_fitted(pca, "explained_variance_ratio_", "a fitted PCA")
    means = [np.reshape(pca.mean_, pca.components_.shape[1:])] * getattr(pca, "centre", True)
    images = [*means, *pca.components_[:n_images]][:n_images]
    shares = enumerate(pca.explained_variance_ratio_[: len(images) - len(means)], 1)
    captions = ["Mean"] * len(means) + [f"{j}: {share:.1%}" for j, share in shares]
    return image_grid(images, shape, order=order, captions=captions, n_columns=5, shared_scale=False, ax=ax)


def robust_split(
    model: Any,
    shape: Sequence[int] | None = None,
    *,
    order: str = "rows",
    frames: Sequence[int] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> np.ndarray:
    """Draw Robust PCA's split in three columns: the sum L + S, the low-rank L and the sparse S.

    Parameters
    ----------
    model : fitted RobustPCA
    shape, order
        As for `image_grid`, if each row is a flattened frame. A matrix without ``shape`` is drawn whole.
    frames : sequence of int, optional
        The frames to draw, one to a row. By default three, spread over the clip.
    ax : Axes or sequence of Axes, optional
        One to divide, or three for each frame.

    Returns
    -------
    ndarray of Axes, of shape (n_frames, 3)
    """
    require_fitted(model, "low_rank_", "a fitted RobustPCA")
    is_clip = shape is not None or model.low_rank_.ndim > 2
    if frames is None:
        frames = np.unique((len(model.low_rank_) * np.array([1, 3, 5])) // 6).tolist()
    parts = [model.low_rank_, model.sparse_]
    pairs = [[_as_image(part[i], shape, order) for part in parts] for i in frames] if is_clip else [parts]
    height = 3 * np.clip(pairs[0][0].shape[0] / pairs[0][0].shape[1], 0.5, 1.3) if is_clip else 3.4
    axes = panels(ax, 3 * len(pairs), 3, (3.3, height)).reshape(-1, 3)
    limits = _range([low_rank + sparse for low_rank, sparse in pairs])
    largest = max(np.abs(sparse).max() for _, sparse in pairs) or 1.0
    for index, (row, (low_rank, sparse)) in enumerate(zip(axes, pairs, strict=True)):
        if sparse.ndim == 3:
            sparse = np.take_along_axis(sparse, np.abs(sparse).argmax(axis=2, keepdims=True), 2)[..., 0]
        _show(row[0], low_rank + pairs[index][1], *limits)
        _show(row[1], low_rank, *limits)
        scale = _show(row[2], sparse, -largest, largest, "RdBu_r")
        if is_clip:
            row[0].set_ylabel(f"Frame {frames[index]}")
        else:
            for panel in row:
                panel.set(aspect="auto", xlabel="Column", ylabel="Row")
    for panel, name in zip(axes[0], ("L + S", "Low rank L", "Sparse S"), strict=True):
        panel.set_title(name)
    axes[0, 0].figure.colorbar(scale, ax=list(axes.flat), label="Value of S", shrink=0.8)
    return axes


def correlation_plane(
    plane: ArrayLike, *, circular: bool = True, title: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a correlation plane with its peak marked: as an image, or as a surface on three-dimensional axes.

    Parameters
    ----------
    plane : array of shape (height, width)
    circular : bool, default=True
        Whether negative shifts wrap round from ``[0, 0]``, as in the planes of `mercer.filters`. The zero
        shift is then drawn in the middle.
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    values = np.asarray(plane, dtype=float)
    if values.ndim != 2:
        raise ValueError(f"plane must be one two-dimensional array, but has shape {values.shape}.")
    rows, columns = (np.arange(size) - size // 2 * circular for size in values.shape)
    values = np.fft.fftshift(values) if circular else values
    row, column = np.unravel_index(np.nanargmax(values), values.shape)
    peak = [columns[column], rows[row]]
    panel: Any = one_panel(ax, (5.6, 4.6))
    if panel.name == "3d":
        panel.plot_surface(*np.meshgrid(columns, rows), values, cmap=SEQUENTIAL, rcount=200, ccount=200)
        panel.set_zlabel("Correlation")
        peak.append(values[row, column])
    else:
        extent = (columns[0] - 0.5, columns[-1] + 0.5, rows[-1] + 0.5, rows[0] - 0.5)
        panel.figure.colorbar(panel.imshow(values, SEQUENTIAL, extent=extent), ax=panel, label="Correlation")
    text = f"Peak {values[row, column]:.3g} at row {rows[row]}, column {columns[column]}"
    panel.plot(*peak, "o", color=VERMILION, fillstyle="none", markersize=14, markeredgewidth=1.5, label=text)
    panel.legend(loc="best", fontsize="small")
    label_axes(panel, "Column" + " shift" * circular, "Row" + " shift" * circular, title)
    return panel


def detections(
    model: Any, scene: ArrayLike, found: Any = None, *, title: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a scene with a box round each place where a filter finds its pattern, and the box's score.

    Parameters
    ----------
    model : fitted CorrelationFilter
    scene : array of shape (height, width[, channels]) or (length,)
    found : Detections, optional
        What ``model.detect`` gave. By default it is called with its defaults.
    title : str, optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    from matplotlib.patches import Rectangle

    positions, scores = model.detect(scene) if found is None else found
    values, size = np.asarray(scene, dtype=float), model.filter_.shape
    ax = one_panel(ax, (7.4, 3.2 if values.ndim == 1 else 5.6))
    if values.ndim == 1:
        ax.plot(values, color=GREY, linewidth=1)
        boxes = [((start - 0.5, values.max()), size[0], -np.ptp(values)) for (start,) in positions]
    else:
        picture = values if values.shape[2:] in ((), (3,)) else values.mean(axis=2)
        _show(ax, picture, *_range([picture]), ticks=True)
        boxes = [((column - 0.5, row - 0.5), size[1], size[0]) for row, column in positions]
    for box, score in zip(boxes, scores, strict=True):
        ax.add_patch(Rectangle(*box, fill=False, edgecolor=ORANGE, linewidth=2))
        ax.annotate(
            f"{score:.3g}",
            box[0],
            va="bottom",
            fontsize="small",
            bbox={"color": ORANGE, "pad": 1},
            annotation_clip=False,
        )
    label_axes(ax, *(("Sample", "Value") if values.ndim == 1 else ("Column", "Row")), title)
    return ax


def _as_image(values: Any, shape: Sequence[int] | None, order: str) -> np.ndarray:
    if order not in ORDERS:
        raise ValueError(f"order must be one of {list(ORDERS)}, not {order!r}.")
    image = np.asarray(values, dtype=float)
    if image.ndim == 1:
        size = (round(np.sqrt(image.size)),) * 2 if shape is None else tuple(map(int, shape))
        if np.prod(size) != image.size:
            wanted = "a square. Give shape=(height, width)" if shape is None else f"shape={size}"
            raise ValueError(f"A row of {image.size:,} values does not fill {wanted}.")
        image = image.reshape(size, order=ORDERS[order])
    if image.shape[2:] not in ((), (1,), (3,), (4,)) or image.ndim < 2:
        raise ValueError(f"An image is (height, width) or (height, width, 1, 3 or 4), not {image.shape}.")
    return image[..., 0] if image.shape[2:] == (1,) else image


def _range(images: Sequence[np.ndarray]) -> tuple[float, float]:
    colours = [np.atleast_3d(image)[..., :3] for image in images]
    low, high = min(map(np.nanmin, colours)), max(map(np.nanmax, colours))
    return low, high if high > low else low + 1


def _show(ax: Axes, image: np.ndarray, low: float, high: float, palette: str = "gray", ticks: bool = False) -> Any:
    if not ticks:
        ax.set(xticks=[], yticks=[])
    if image.ndim == 2:
        return ax.imshow(image, palette, vmin=low, vmax=high)
    colours, opacity = (image[..., :3] - low) / (high - low), image[..., 3:]
    return ax.imshow(np.dstack([colours, opacity / (255 if (opacity > 1).any() else 1)]).clip(0, 1))
