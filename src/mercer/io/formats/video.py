"""Video, by PyAV: each frame, in grey, is a sample."""

from collections.abc import Iterator

import numpy as np

from mercer.io.dataset import Dataset
from mercer.io.errors import ReadError
from mercer.io.limits import check_declared
from mercer.io.source import Source


def datasets(source: Source) -> Iterator[Dataset]:
    try:
        import av
    except ImportError:
        raise ReadError("Reading video needs PyAV, which Mercer's 'video' extra installs: pip install av") from None

    frames: list[np.ndarray] = []
    # A playlist in the guise of a video must not open other files or addresses.
    with (
        open(source.path, "rb") as stream,
        av.open(stream, "r", container_options={"protocol_whitelist": "none"}) as clip,
    ):
        if not clip.streams.video:
            raise ReadError("There is no video in the file.")
        track = clip.streams.video[0]
        height, width = (source.options.shape or (track.height, track.width))[:2]
        check_declared((track.frames, height, width), "The clip")
        for frame in clip.decode(track):
            frames.append(frame.to_ndarray(format="gray", height=height, width=width))
            check_declared((len(frames), height, width), "The clip")
    source.note(f"Read {len(frames):,} frames, in grey.")
    yield Dataset(np.array(frames, float).reshape(len(frames), height * width), image_shape=(height, width))
