"""The orders in which people flatten an image."""

from typing import Literal

# Line by line, as NumPy does, or column by column, as MATLAB does.
ORDERS: dict[str, Literal["C", "F"]] = {"rows": "C", "columns": "F", "C": "C", "F": "F"}
