import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of real data, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def reference(data):
    return json.loads((data / "reference.json").read_text())


@pytest.fixture
def check_scikit_learns_tests(request, tmp_path):
    """Run modules of tests from its installed wheel, under a plugin that lies beside the calling test."""

    def check(plugin, modules):
        folder = str(request.path.parent)
        script = f"import sys, pytest; sys.path.append({folder!r}); sys.exit(pytest.main(sys.argv[1:]))"
        options = ["-q", "-p", plugin, "-p", "no:cacheprovider", "--tb=short", "--pyargs", *modules]
        run = subprocess.run([sys.executable, "-c", script, *options], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-9000:]
        assert " passed" in run.stdout

    return check
