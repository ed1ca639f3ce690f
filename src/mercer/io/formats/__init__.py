"""One reader for each file format, imported only when a file of that format is read."""
