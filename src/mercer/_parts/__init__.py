"""Training rows in parts, which a function visits in a stream on this machine, or where they lie on a cluster."""

from mercer._parts.opening import open_parts
from mercer._parts.parts import Part, Parts
from mercer._parts.progress import KeepsConnections, Progress, Tally

__all__ = ["KeepsConnections", "Part", "Parts", "Progress", "Tally", "open_parts"]
