"""Pixels come with the values that the file holds, and the way up that it declares."""

import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mercer.io import ReadError, read, read_array

# For each EXIF orientation, how an upright picture is stored.
STORED = {
    1: lambda upright: upright,
    2: np.fliplr,
    3: lambda upright: np.rot90(upright, 2),
    4: np.flipud,
    5: lambda upright: upright.swapaxes(0, 1),
    6: np.rot90,
    7: lambda upright: np.rot90(upright, 2).swapaxes(0, 1),
    8: lambda upright: np.rot90(upright, -1),
}
BLOCKS = np.kron([[20, 60, 100], [140, 180, 220]], np.ones((16, 16))).astype(np.uint8)


def early(layout):
    return {key: value for key, value in layout.items() if key != "options"}


def netpbm(pixels, most, plain=False):
    kind = (2 if plain else 5) + (pixels.ndim == 3)
    body = " ".join(map(str, pixels.flat)).encode() if plain else pixels.astype(">u2" if most > 255 else "u1").tobytes()
    return b"P%d\n# made up\n%d %d\n%d\n" % (kind, pixels.shape[1], len(pixels), most) + body


def png(pixels, bits, colour_type):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    digits = pixels.reshape(len(pixels), -1, 1) >> np.arange(bits)[::-1] & 1
    lines = b"".join(b"\0" + np.packbits(line).tobytes() for line in digits)
    header = struct.pack(">2I5B", pixels.shape[1], len(pixels), bits, colour_type, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [b"IHDR" + header, b"IDAT" + zlib.compress(lines), b"IEND"]))


def tiff(pixels):
    height, width, n = pixels.shape
    tags = {256: width, 257: height, 258: 16, 262: 1 + (n > 2), 273: 8, 277: n, 279: 2 * pixels.size}
    tags |= {} if n % 2 else {338: 2}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    start = b"II*\0" + struct.pack("<I", 8 + 2 * pixels.size) + pixels.astype("<u2").tobytes()
    return start + struct.pack("<H", len(tags)) + entries + bytes(4)


@settings(max_examples=40)
@given(st.integers(1, 65535) | st.integers(1, 256), st.booleans(), st.booleans())
def test_netpbm_values_are_kept_whatever_the_largest_is(tmp_path_factory, most, plain, colour):
    pixels = np.random.default_rng(most).integers(most + 1, size=(5, 4, 3) if colour and most < 256 else (5, 4))
    (path := tmp_path_factory.getbasetemp() / "t.pnm").write_bytes(netpbm(pixels, most, plain))
    np.testing.assert_array_equal(read_array(path), pixels)


@pytest.mark.parametrize("bits", [2, 4, 8, 16])
def test_grey_png_values_are_kept(write, bits):
    pixels = np.random.default_rng(0).integers(2**bits, size=(3, 5))
    np.testing.assert_array_equal(read_array(write(png(pixels, bits, 0), "t.png")), pixels)


@pytest.mark.parametrize("pixels", [np.int32([[2**24 + 1, -3], [0, 7]]), np.float32([[0.1, -2], [1e9, 0]])])
def test_deep_tiff_values_are_kept(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "t.tif")
    np.testing.assert_array_equal(read_array(tmp_path / "t.tif"), pixels.astype(float))


def test_resizing_keeps_the_scale(write):
    for most in (100, 4095):
        path = write(netpbm(np.full((4, 6), 77), most), "t.pgm")
        np.testing.assert_allclose(read_array(path, image_shape="2x3"), np.full((2, 3), 77))


@pytest.mark.parametrize(("n", "colour_type"), [(2, 4), (3, 2), (4, 6)])
def test_deep_colour_is_refused_rather_than_cut(write, n, colour_type):
    pixels = 300 * np.arange(6 * n).reshape(2, 3, n)
    np.testing.assert_array_equal(read_array(write(tiff(pixels[..., :1]), "grey.tif")), pixels[..., 0])
    files = {
        "t.png": png(pixels, 16, colour_type),
        "t.tif": tiff(pixels),
        "t.ppm": netpbm(pixels[..., [0, 1, 1]], 9999),
    }
    for name, content in files.items():
        with pytest.raises(ReadError, match="bit"):
            read(write(content, name))


def test_an_early_model_gets_the_stretched_values_that_it_learned_from(write):
    path = write(netpbm(np.array([[0, 20], [40, 100]]), 100), "t.pgm")
    layout = read(path).layout
    assert read(path, like=layout).features.tolist() == [[0, 20, 40, 100]]
    assert read(path, like=early(layout)).features.tolist() == [[0, 51, 102, 255]]
    deep = write(png(np.full((2, 2, 3), 0x1234), 16, 2), "t.png")
    assert read(deep, like=early(layout)).features.tolist() == [[0x12] * 4]


@pytest.mark.parametrize("orientation", STORED)
def test_images_are_turned_upright(tmp_path, orientation):
    (exif := Image.Exif())[274] = orientation
    colour = np.dstack([BLOCKS, BLOCKS, BLOCKS + 30])
    saved = [("png", {}), ("tif", {}), ("tif", {"compression": "tiff_lzw"})]
    cases = [(pixels, *how) for pixels in (BLOCKS, colour, BLOCKS * np.uint16(200)) for how in saved]
    for upright, suffix, options in [*cases, (BLOCKS, "jpg", {"quality": 100}), (colour, "webp", {"lossless": True})]:
        Image.fromarray(STORED[orientation](upright)).save(path := tmp_path / f"t.{suffix}", exif=exif, **options)
        np.testing.assert_array_equal(read_array(path), upright)


@pytest.mark.parametrize(
    ("orientation", "a", "b", "c", "d"),
    [(1, 1, 0, 0, 1), (2, -1, 0, 0, 1), (3, -1, 0, 0, -1), (5, 0, 1, 1, 0), (6, 0, 1, -1, 0), (8, 0, -1, 1, 0)],
)
def test_clips_are_turned_upright(tmp_path, orientation, a, b, c, d):
    av = pytest.importorskip("av")
    stored = np.ascontiguousarray(STORED[orientation](BLOCKS))
    with av.open(path := tmp_path / "t.mov", "w") as clip:
        track = clip.add_stream("png", 10)
        codec = track.codec_context
        codec.height, codec.width, codec.pix_fmt = *stored.shape, "gray"
        for frame in [*(av.VideoFrame.from_ndarray(stored, format="gray") for _ in range(2)), None]:
            clip.mux(track.encode(frame))
    content = bytearray(path.read_bytes())
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, *(entry << 16 for entry in (a, b, 0, c, d)))
    path.write_bytes(content)
    np.testing.assert_array_equal(read_array(path), [BLOCKS] * 2)
    small = read(path, image_shape="8x12")
    np.testing.assert_allclose(small.images()[0, 1::4, 1::4], BLOCKS[::16, ::16], atol=8)
    np.testing.assert_array_equal(read(path, like=small.layout).features, small.features)
    as_stored = {"n_features": stored.size, "target": None, "image_shape": stored.shape, "image_order": "rows"}
    np.testing.assert_array_equal(read(path, like=as_stored).images(), [stored] * 2)
