"""The Gram matrix of an expression of kernels. Its parts' blocks are combined in one compiled pass, a row at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mercer._machine.costs import COSTS
from mercer._machine.jit import jit
from mercer._machine.rows import frozen
from mercer._machine.threads import lazy
from mercer.kernels.gram import BlockwiseGram, Gram, empty_block

# An expression is a list of (operation, number), in the order of a stack machine. Each PART pushes the next part.
PART, CONSTANT, ADD, MULTIPLY, SCALE, POWER, EXP = range(7)
Program = list[tuple[int, float]]
_NUDGE = 2.0**-30  # small enough that an expression is linear across it


@jit
def _run(program: np.ndarray, offsets: np.ndarray, blocks: np.ndarray, out: np.ndarray) -> None:
    """The expression of the parts' ``blocks``, which leave out their ``offsets``."""
    width = out.shape[1]
    stack = np.empty((len(program) + 2, width))
    for row in range(len(out)):
        depth = part = 0
        for step in range(len(program)):
            operation, number = program[step, 0], program[step, 1]
            depth += 1 if operation <= CONSTANT else -1 if operation <= MULTIPLY else 0
            top, popped = stack[depth] if depth > 1 else out[row], stack[depth + 1]
            if operation == PART:
                values, offset, part = blocks[part, row], offsets[part], part + 1
                for at in range(width):
                    top[at] = values[at] + offset
            elif operation == ADD:
                for at in range(width):
                    top[at] += popped[at]
            elif operation == MULTIPLY:
                for at in range(width):
                    top[at] *= popped[at]
            elif operation == SCALE:
                for at in range(width):
                    top[at] *= number
            else:
                for at in range(width):
                    top[at] = (
                        number
                        if operation == CONSTANT
                        else np.exp(top[at])
                        if operation == EXP
                        else top[at] ** int(number)
                    )


class ComposedGram(BlockwiseGram):
    """``readers`` give each part its form of new rows."""

    def __init__(self, program: Program, parts: list[Gram], readers: list[Callable[[Any], Any]], n_rows: int) -> None:
        self.program, self.parts, self.readers, self.n_rows = program, parts, readers, n_rows
        self._steps, self._offsets = np.array(program, float), np.array([part.offset for part in parts], float)
        self.cost = sum(2 * part.cost + COSTS.pick for part in parts) + COSTS.write
        self.row_length = sum(part.row_length for part in parts)
        self.runs_python, self.symmetric = (
            any(part.runs_python for part in parts),
            all(part.symmetric for part in parts),
        )

    def against(self, Z: Any) -> Gram:
        parts = [part.against(read(Z)) for part, read in zip(self.parts, self.readers, strict=True)]
        crossed = ComposedGram(self.program, parts, self.readers, self.n_rows)
        crossed.symmetric = False
        return crossed

    def evaluate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        blocks, out = (
            empty_block(len(self.parts) * len(rows), len(columns), np.float64),
            np.empty((len(rows), len(columns))),
        )
        blocks = blocks.reshape(len(self.parts), len(rows), blocks.shape[1])
        for part, block in zip(self.parts, blocks, strict=True):
            part.fill(block, rows, columns)
        _run(self._steps, self._offsets, blocks, out)
        return out

    def _expression(self, values: Sequence[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
        out = np.empty(shape)
        _run(self._steps, 0 * self._offsets, np.array(values, float).reshape(len(values), *shape), out)
        return out

    @np.errstate(over="ignore", invalid="ignore")
    def _propagated(self, sizes: list[np.ndarray], errors: list[np.ndarray], shape: tuple[int, int]) -> tuple[Any, Any]:
        """The size and the roundings of the expression, from those of its parts. It rises with each of them."""
        size = self._expression(sizes, shape)
        nudged = self._expression([part + _NUDGE * error for part, error in zip(sizes, errors, strict=True)], shape)
        return size, size + (nudged - size) / _NUDGE

    @lazy
    def _diagonal(self) -> tuple[Any, Any]:
        with np.errstate(over="ignore"):
            squares = [part.sizes**2 for part in self.parts]
            errors = [square * part.roundings for square, part in zip(squares, self.parts, strict=True)]
        return self._propagated(squares, errors, (1, self.n_rows))

    @lazy
    def sizes(self) -> np.ndarray:
        return np.sqrt(self._diagonal[0][0])

    @lazy
    def roundings(self) -> float:
        with np.errstate(invalid="ignore"):
            return float(np.nanmax(np.divide(*self._diagonal[::-1]), initial=Gram.roundings))

    def fingerprints(self, dtype: Any) -> np.ndarray:
        prints = [part.fingerprints(np.float64) for part in self.parts]
        return frozen(np.sum(prints, axis=0)) if prints and all(map(len, prints)) else super().fingerprints(dtype)

    def precise(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        blocks, shape = [part.precise(rows, columns) for part in self.parts], (len(rows), len(columns))
        values = [block[0] + part.offset for block, part in zip(blocks, self.parts, strict=True)]
        errors = self._propagated([np.abs(part) for part in values], [block[1] for block in blocks], shape)[1]
        return self._expression(values, shape), errors
