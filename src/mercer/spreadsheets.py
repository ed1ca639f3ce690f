"""Keeping users' text as text in a CSV file that a spreadsheet opens."""

import re
from typing import Any

# A sign alone, or a signed number, is only itself to a spreadsheet.
_FORMULA = re.compile(r"\s*([=@]|[-+](?!(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z).)", re.DOTALL)


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell
