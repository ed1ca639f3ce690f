"""The names of image files, and the orders in which people flatten an image."""

from typing import Literal

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".pbm", ".pnm", ".bmp", ".gif", ".tif", ".tiff", ".webp")
# Line by line, as NumPy does, or column by column, as MATLAB does.
ORDERS: dict[str, Literal["C", "F"]] = {"rows": "C", "columns": "F", "C": "C", "F": "F"}
