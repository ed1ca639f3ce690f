"""Image files: one, or a folder or archive of them with a folder for each class."""

import io
import itertools
import os
import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from mercer._conventions.pixels import IMAGE_SUFFIXES
from mercer._conventions.spelling import listing, natural_order
from mercer._machine.threads import parallel_map
from mercer.io.dataset import Dataset, Layout
from mercer.io.errors import Fix, ReadError
from mercer.io.limits import check_declared, check_memory
from mercer.io.pixels import spelled, wanted_shape
from mercer.io.source import Source

_DECODERS = ["PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP"]
_MAX_PIXELS = 80_000_000
_DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "F")
_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}


def datasets(source: Source) -> Iterator[Dataset]:
    files = dict(sorted(_files(source), key=lambda file: list(map(natural_order, file[0].parts))))
    if not files:
        raise ReadError("There are no image files here. To read a table, give the path of its own file.")
    # The folders that every image shares say nothing of its class.
    levels = zip(*(name.parts[:-1] for name in files), strict=False)
    depth = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, levels)))
    trained = source.like.get("target")
    depth = min(depth, max(len(name.parts) for name in files) - 2) if trained and source.labelled else depth
    folders = {name: name.parts[max(depth, 0) : -1] for name in files}
    parts = {name: _PARTS.get(inner[0].lower()) if inner else None for name, inner in folders.items()}
    if not {"train", "test"} <= set(parts.values()):
        yield _dataset(files, folders, source, source.like)
        return
    if others := sorted({folders[name][0] if folders[name] else str(name) for name in files if not parts[name]}):
        source.note(f"Skipped {listing(others)}, beside the training and test folders.")
    train, test = ({name: folders[name][1:] for name in files if parts[name] == part} for part in ("train", "test"))
    data = _dataset(files, train, source, source.like)
    data.test = _dataset(files, test, source, data.layout)
    yield data


def _is_image(name: PurePosixPath) -> bool:
    is_hidden = any(part.startswith(".") or part == "__MACOSX" for part in name.parts)
    return name.suffix.lower() in IMAGE_SUFFIXES and not is_hidden


def _files(source: Source) -> Iterator[tuple[PurePosixPath, Path | bytes]]:
    """Each image's name, and its path or contents. Archives are read in memory, never unpacked."""
    path = source.path
    if path.is_dir():
        seen = set()
        for folder, subfolders, names in os.walk(path, followlinks=True):
            seen.add(os.path.realpath(folder))
            subfolders[:] = [name for name in subfolders if os.path.realpath(Path(folder, name)) not in seen]
            for file in (Path(folder, name) for name in names):
                if _is_image(name := PurePosixPath(file.relative_to(path).as_posix())):
                    yield name, file
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        yield PurePosixPath(path.name), path
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _is_image(PurePosixPath(member.filename))]
            check_memory(2 * sum(member.file_size for member in members), "The archive is too large: it")
            yield from ((PurePosixPath(member.filename), archive.read(member)) for member in members)
    else:
        size = 0
        with tarfile.open(path) as tar:
            for member in tar:
                check_memory(2 * (size := size + member.size), "The archive is too large: it")
                if member.isfile() and _is_image(PurePosixPath(member.name)):
                    yield PurePosixPath(member.name), tar.extractfile(member).read()  # type: ignore[union-attr]


def _dataset(
    files: dict[PurePosixPath, Any], folders: dict[PurePosixPath, tuple[str, ...]], source: Source, like: Layout
) -> Dataset:
    names = list(folders)
    trained = tuple(like.get("image_shape", ()))
    wanted = wanted_shape(source, like)
    first = _pixels(names[0], files[names[0]], source, wanted)
    check_declared((len(names), *first.shape), "The set of images")

    def pixels(name: PurePosixPath) -> np.ndarray:
        image = _pixels(name, files[name], source, wanted, colour=len(trained) == 3 if trained else None)
        if image.shape[:2] != (size := trained[:2] or first.shape[:2]):
            raise ReadError(
                f"{name} is {spelled(image.shape[:2])}, and "
                f"{'each training image' if trained else names[0]} is {spelled(size)}.",
                Fix("image_shape", spelled(size), "to resize them all"),
            )
        return image

    images = parallel_map(pixels, names)
    if any(image.ndim == 3 for image in images):
        images = [image if image.ndim == 3 else np.dstack([image] * 3) for image in images]
    shape = images[0].shape
    features = np.array(images, float).reshape(len(names), -1)
    data = Dataset(features, image_shape=shape, sample_names=list(map(str, names)))
    data.layout = Layout(image_shape=list(shape), resize=wanted is not None)
    if any(folders.values()):
        data.target = np.array([inner[0] if inner else None for inner in folders.values()], object)
        data.target_name = "folder"
    elif source.labelled and source.labels is None and like is source.like:
        raise ReadError("The images need a folder for each class.", Fix("labels", "FILE", "to take them from a file"))
    return data


def _pixels(name: PurePosixPath, file: Any, source: Source, shape: Any, colour: bool | None = None) -> np.ndarray:
    """An image, resized to ``shape``. Unless ``colour`` decides, it is in colour only if it has some."""
    try:
        # Given a path, Pillow maps a TIFF that lies on its side with the wrong line length.
        image = Image.open(io.BytesIO(file if isinstance(file, bytes) else file.read_bytes()), formats=_DECODERS)
        if image.width * image.height > _MAX_PIXELS:
            raise Image.DecompressionBombError
        has_frames = image.format in ("GIF", "TIFF") and getattr(image, "is_animated", False)
        encodings = list(image.tile or ())
        ImageOps.exif_transpose(image, in_place=True)
    except Image.DecompressionBombError:
        raise ReadError(f"{name} is too large: the limit is {_MAX_PIXELS:,} pixels.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise ReadError(f"{name} is damaged or is no image, or has a bit depth that cannot be read.") from error
    if has_frames:
        raise ReadError(f"{name} holds several frames. Save them as separate images, or as a video.")
    stretch = 1 if source.for_early_model else _stretch(image, encodings)
    if stretch < 1:
        raise ReadError(f"{name} has colour or transparency in more than 8 bits. Save it as 8-bit, or as 16-bit grey.")
    flat = _flattened(image, colour)
    if shape and flat.size != (shape[1], shape[0]):
        flat = flat.convert("F") if flat.mode in _DEEP_MODES else flat
        flat = flat.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    pixels = np.asarray(flat) if stretch == 1 else np.rint(np.asarray(flat) / stretch)
    is_grey = pixels.ndim == 3 and not colour and (pixels == pixels[..., :1]).all()
    return pixels[..., 0] if is_grey else pixels


def _stretch(image: Any, encodings: list[Any]) -> float:
    """The factor by which Pillow has scaled the file's values to fill the range of its mode."""
    if image.format == "PPM" and encodings[0][0] != "raw" and image.mode != "1":
        return (65535 if image.mode == "I" else 255) / encodings[0][3][-1]
    if image.format not in ("PNG", "TIFF") or image.mode in ("1", "P", *_DEEP_MODES):
        return 1
    bits = (
        image.tag_v2[ExifTags.Base.BitsPerSample]
        if image.format == "TIFF"
        else re.findall(r"\d+", encodings[0][3]) or [8]
    )
    return 255 / (2 ** int(bits[0]) - 1)


def _flattened(image: Image.Image, colour: bool | None) -> Image.Image:
    """As a viewer shows it: on white where it is transparent."""
    if image.mode in _DEEP_MODES:
        return image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB" if colour or (colour is None and image.mode not in ("1", "L")) else "L")
