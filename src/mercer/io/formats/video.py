"""Video, by PyAV: each frame, in grey, is a sample."""

from collections.abc import Iterator

import numpy as np

from mercer.io.dataset import Dataset, Layout
from mercer.io.errors import ReadError
from mercer.io.limits import check_declared
from mercer.io.pixels import wanted_shape
from mercer.io.source import Source


def datasets(source: Source) -> Iterator[Dataset]:
    try:
        import av
    except ImportError:
        raise ReadError("Reading video needs PyAV, which Mercer's 'video' extra installs: pip install av") from None

    frames: list[np.ndarray] = []
    wanted = wanted_shape(source, source.like)
    # A playlist in the guise of a video must not open other files or addresses.
    with (
        open(source.path, "rb") as stream,
        av.open(stream, "r", container_options={"protocol_whitelist": "none"}) as clip,
    ):
        if not (clip.streams.video and clip.streams.video[0].codec_context):
            raise ReadError("There is no video in the file, or none that can be decoded.")
        track, codec = clip.streams.video[0], clip.streams.video[0].codec_context
        check_declared((track.frames, *(wanted or (codec.height, codec.width))[:2]), "The clip")
        for frame in clip.decode(track):
            if not frames:
                # The display matrix shows the pixel (x, y) at (a x + c y, b x + d y).
                matrix = None if source.for_early_model else frame.side_data.get("DISPLAYMATRIX")
                a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
                on_side = abs(b) > abs(a)
                height, width = wanted[:2][:: -1 if on_side else 1] if wanted else (frame.height, frame.width)
            pixels = frame.to_ndarray(format="gray", height=height, width=width)
            frames.append((pixels.T if on_side else pixels)[:: -1 if b + d < 0 else 1, :: -1 if a + c < 0 else 1])
            check_declared((len(frames), height, width), "The clip")
    if not frames:
        raise ReadError("The video has no frames.")
    source.note(f"Read {len(frames):,} frames, in grey.")
    features = np.array(frames, float).reshape(len(frames), -1)
    yield Dataset(features, image_shape=frames[0].shape, layout=Layout(resize=wanted is not None))
