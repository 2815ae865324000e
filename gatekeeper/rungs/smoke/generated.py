"""Tells whether a build makes a module, so that it need not be in the repository."""

from __future__ import annotations

import posixpath

from gatekeeper.project.model import Project

_COMPILED_FROM = (".pyi", ".pyx", ".c", ".cpp", ".rs")
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "hatch_build.py", "Makefile", "justfile")


def is_built(project: Project, module: str) -> bool:
    """Whether the repository has what the module is made from, or build settings that name it."""
    if module in project.modules:
        return False
    name = module.rpartition(".")[2]
    sources = {name + suffix for suffix in _COMPILED_FROM}
    if name.endswith(("_pb2", "_pb2_grpc")):
        sources.add(name.rpartition("_pb2")[0] + ".proto")
    if not sources.isdisjoint(map(posixpath.basename, project.tree.files)):
        return True
    settings = "\n".join(project.tree.text(path) for path in project.tree.files if path.endswith(_BUILD_FILES))
    is_extension = module == project.setting("tool.maturin.module-name")
    return is_extension or any(f"{start}{name}.py" in settings for start in ("/", '"', "'"))
