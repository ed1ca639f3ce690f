"""Print a requirement for the oldest release that pyproject.toml allows of each dependency."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    print(requirement.split(",<")[0].replace(">=", "=="))
