"""Chooses the path at which a probe is run, so that it gets the project's fixtures."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Container
from itertools import count

from gatekeeper.repo.layout import Layout

_LONGEST_STEM = 60  # characters; a model may give a test a very long name


def folder_for(layout: Layout, name: str, code: str) -> str:
    """The folder of tests whose fixtures `code` uses; else that of a module called `name`; else the outermost one."""
    words = set(re.findall(r"\w+", code))
    modules_in = Counter(map(posixpath.dirname, layout.test_modules))
    with_namesake = {posixpath.dirname(path) for path in layout.test_modules if posixpath.basename(path) == name}
    # By the folder of a conftest.py, with its final slash.
    fixtures_used = {
        path.removesuffix("conftest.py"): words.intersection(re.findall(r"def (\w+)", layout.tree.text(path)))
        for path in layout.test_code
        if posixpath.basename(path) == "conftest.py"
    }

    def fit(folder: str) -> tuple[int, bool, int, int]:
        above = (fixtures for conftest, fixtures in fixtures_used.items() if f"{folder}/".startswith(conftest))
        available = {fixture for fixtures in above for fixture in fixtures}
        return len(available), folder in with_namesake, -folder.count("/"), modules_in[folder]

    return max([*modules_in, *(folder.rstrip("/") for folder in fixtures_used)], key=fit, default="")


def free_path(folder: str, stem: str, *taken: Container[str]) -> str:
    """A path for a new test module."""
    stem = re.sub(r"\W", "_", stem, flags=re.ASCII).removeprefix("test_")[:_LONGEST_STEM]
    names = (f"test_{stem}.py" if number == 1 else f"test_{stem}_{number}.py" for number in count(1))
    paths = (posixpath.join(folder, name) for name in names)
    return next(path for path in paths if not any(path in each for each in taken))
