"""How people lay out a table, name its columns and write its values."""
