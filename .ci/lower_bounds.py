"""Print pip constraints that hold each dependency at its lower bound."""

import re
import sys
import tomllib
from pathlib import Path

TOOLS = {"dev", "integration"}

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [group for name, group in project["optional-dependencies"].items() if name not in TOOLS]
for group in (project["dependencies"], *extras):
    for requirement in group:
        bound = re.match(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", requirement)
        if bound is None:
            sys.exit(f"Give {requirement!r} a lower bound in pyproject.toml.")
        print(f"{bound[1]}=={bound[2]}")
