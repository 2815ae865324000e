"""Chooses the path at which a probe is run, so that it gets the project's fixtures."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Container
from itertools import count

from gatekeeper.repo.layout import Layout


def folder_for(layout: Layout, name: str, code: str) -> str:
    """The folder of tests whose fixtures `code` uses; else that of a module called `name`; else the fullest one."""
    tree, words = layout.tree, set(re.findall(r"\w+", code))
    modules = Counter(map(posixpath.dirname, layout.test_modules))
    namesakes = {posixpath.dirname(path) for path in layout.test_modules if posixpath.basename(path) == name}
    used = {
        path.removesuffix("conftest.py"): words.intersection(re.findall(r"def (\w+)", tree.text(path)))
        for path in layout.test_code
        if posixpath.basename(path) == "conftest.py"
    }

    def fit(folder: str) -> tuple[int, bool, int, int]:
        fixtures = {fixture for above, names in used.items() if f"{folder}/".startswith(above) for fixture in names}
        return len(fixtures), folder in namesakes, -folder.count("/"), modules[folder]

    return max([*modules, *(above.rstrip("/") for above in used)], key=fit, default="")


def free_path(folder: str, stem: str, *taken: Container[str]) -> str:
    """A path for a new test module."""
    stem = re.sub(r"\W", "_", stem, flags=re.ASCII).removeprefix("test_")[:60]
    paths = (posixpath.join(folder, f"test_{stem}{f'_{n}' if n > 1 else ''}.py") for n in count(1))
    return next(path for path in paths if not any(path in each for each in taken))
