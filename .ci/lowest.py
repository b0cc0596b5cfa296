"""Prints each dependency pinned to the lowest version that pyproject.toml allows."""

import tomllib
from pathlib import Path

for requirement in tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]:
    print(requirement.replace(">=", "=="))
