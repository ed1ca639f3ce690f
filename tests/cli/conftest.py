import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from mercer.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def failure(self):
        """The last line of a run that must have failed cleanly."""
        assert self.status and not self.out and "Traceback" not in self.err
        return self.err.splitlines()[-1]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder. Text is split at spaces, and paths are passed whole."""
    monkeypatch.chdir(tmp_path)

    def run(*parts):
        words = [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]
        return Outcome(main(words), *capsys.readouterr())

    return run


@pytest.fixture
def patients(tmp_path):
    """A table in patients.csv, whose outcome is set by the dose and the ward."""
    rng = np.random.default_rng(0)
    dose, ward = rng.choice([-1, 1], 120) * rng.uniform(1, 3, 120) + 5, rng.choice(["north", "south"], 120)
    table = pd.DataFrame(
        {
            "id": np.arange(1000, 1120),
            "dose": dose.round(2),
            "ward": ward,
            "weight": np.where(np.arange(120) % 9, rng.normal(70, 5, 120).round(1), np.nan),
            "admitted": pd.date_range("2024-01-01", periods=120, freq="7D")[rng.permutation(120)],
            "outcome": np.where((dose > 5) == (ward == "north"), "well", "ill"),
        }
    )
    table.to_csv(tmp_path / "patients.csv", index=False)
    return table
