"""Why every fit ends.

Each loop of each route either runs a fixed number of times, or pays an ``Effort`` for every pass. A pass costs at
least ``_LEAST`` and does a bounded amount of work, since compiled calls return after a fixed modelled time. The
allowance is finite, and overdrawing it raises ``PrecisionError``. So a solve ends, whatever its kernel, cost or
rounding errors, and returns only what ``proof.py`` has proved. A fit is a bounded number of solves: one for each
machine, cost and route, and for a ν-margin one for each halving of a goal that has a positive floor.

The allowance would cover an interior-point solve of the whole problem several times over, and that takes much the
same time however ill-conditioned the problem is. So a problem that float64 can resolve has room to spare.
Effort is time as a model gives it, in nanoseconds, and never the clock's: results are repeatable.
"""

from mercer._machine.threads import check_cancelled

_LEAST = 5e4


class PrecisionError(ValueError):
    """Float64 cannot resolve the problem."""


REMEDY = "Standardise the columns and mend wild values, use a milder kernel, or lower C if there is one."


def factor_nanoseconds(size: int) -> float:
    """One Newton step of this order, by LAPACK."""
    return 3e5 + 3.0 * size**2 + 0.008 * size**3


class Effort:
    """The work that one solve may do. A route that goes over the data itself says how many entries that has."""

    def __init__(self, n_rows: int, n_entries: int = 0) -> None:
        self.spent, self.allowed = 0.0, 5e8 + 200 * factor_nanoseconds(n_rows) + 1000 * n_entries

    def spend(self, nanoseconds: float) -> None:
        check_cancelled()
        self.spent += max(nanoseconds, _LEAST)
        if self.spent > self.allowed:
            raise PrecisionError(f"This problem is too ill-conditioned to solve in float64. {REMEDY}")
