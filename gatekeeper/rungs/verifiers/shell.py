"""Find the scripts that shell text starts, without running it."""

from __future__ import annotations

import posixpath
import re

from gatekeeper.project.modules import module_file
from gatekeeper.repo.tree import EXECUTABLE, Tree
from gatekeeper.repo.workflows.script import simple_commands

INTERPRETERS = {
    ".py": "python",
    ".sh": "bash",
    ".bash": "bash",
    ".js": "node",
    ".mjs": "node",
    ".cjs": "node",
    ".ts": "node",
    ".rb": "ruby",
    ".pl": "perl",
    ".php": "php",
    ".lua": "lua",
    ".r": "Rscript",
    ".ps1": "pwsh",
}
_WRAPPER = re.compile(
    r"python[\d.]*|(ba|z|da)?sh|node|ruby|perl|php|lua|Rscript|pwsh|source|\.|env|exec|time|timeout|xargs|sudo|if|then"
    r"|do|!|uvx?|poetry|pdm|hatch|pipenv|coverage|run|npx|tsx|deno|bun|-.*|\w+=.*|\d+s?|\$\{?PYTHON\w*\}?"
)


def is_script(tree: Tree, path: str) -> bool:
    suffix = posixpath.splitext(path)[1].lower()
    if path not in tree or suffix in INTERPRETERS:
        return path in tree
    return not suffix and (tree.entries[path].mode == EXECUTABLE or (tree.read(path) or b"").startswith(b"#!"))


def scripts_started(tree: Tree, script: str, folder: str = ".") -> list[str]:
    """The tree's scripts that `script` starts, when it is run in `folder`."""
    found = []
    for words in simple_commands(script):
        if words[0] == "cd" and len(words) == 2:
            folder = posixpath.join(folder, words[1])
        for before, word in zip(["", *words], words, strict=False):
            bare = re.sub(r"^(\$\{?(GITHUB_WORKSPACE|PWD)\}?)/", "", word)
            path = tree.resolve(posixpath.normpath(posixpath.join(folder, bare)))
            if before == "-m":
                path = module_file(tree, word, (folder, "src"), "__main__") or ""
            if is_script(tree, path):
                found.append(path)
                break
            # An option's value, as in `uv run --with x script.py`, is not yet the program.
            if not (_WRAPPER.fullmatch(posixpath.basename(word)) or before.startswith("--")):
                break
    return found
