"""From rows of cells to typed columns and a target, for every format that holds a table."""
