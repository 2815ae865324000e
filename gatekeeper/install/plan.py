"""Works out the uv commands that install a project, from the files that it has."""

from __future__ import annotations

import contextlib
import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from gatekeeper.core.text import parse_toml
from gatekeeper.errors import GateError, UsageError
from gatekeeper.install import pipfile, poetry
from gatekeeper.install.selection import (
    choose,
    for_checks,
    is_for_checks,
    is_for_local_work,
    is_for_other_work,
    is_for_production,
)
from gatekeeper.repo import globs, tool_settings
from gatekeeper.repo.tree import Tree

_REQUIREMENTS = re.compile(r"(tests?/)?([\w.-]*[-_])?requirements[\w.-]*\.txt|requirements/[\w.-]+\.txt")
_INCLUDES_A_FILE = re.compile(r"(?m)^\s*(-r|--requirement)")
_USUAL_EXTRAS = ["test", "tests", "testing", "dev"]
_PYPROJECT = "pyproject.toml"


@dataclass(frozen=True)
class Step:
    args: tuple[str, ...]
    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    optional: bool = False  # the install goes on if it fails
    pyproject: str = ""  # the text of a pyproject.toml with more requirements
    fallback: tuple[str, ...] = ()  # more arguments for a second try


def plan(tree: Tree, project: str) -> list[Step]:
    """`project` is the project's folder in the repository."""
    with _reading():
        document = _toml(tree, _PYPROJECT)
        return _uv_sync(tree, document, project) or _pip_install(tree, document)


def pythons(tree: Tree) -> list[str]:
    """The Python versions to try, in order. With "", uv chooses from `.python-version` and `requires-python`."""
    with _reading():
        allowed = poetry.pythons(_toml(tree, _PYPROJECT).get("tool", {}).get("poetry", {}))
        if allowed:
            return ["", *allowed] if ".python-version" in tree else allowed
        preferred = _toml(tree, "Pipfile").get("requires", {}).get("python_version")
        return [preferred, ""] if preferred and ".python-version" not in tree else [""]


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"the file that lists its dependencies, or its lock, has an odd shape ({type(error).__name__}: {error})"
        raise GateError(f"cannot install the project: {cause}") from None


def _uv_sync(tree: Tree, document: dict[str, Any], project: str) -> list[Step]:
    """For a uv workspace, one of its members, or a project with a uv.lock. Nothing for any other project."""

    def sync(documents: list[dict[str, Any]], *args: str) -> Step:
        declared = (name for each in documents for name in each.get("project", {}).get("optional-dependencies", ()))
        extras, groups = choose(documents, declared)
        chosen = (*(f"--extra={name}" for name in extras), *(f"--group={name}" for name in groups))
        return Step(("sync", *args, "--no-default-groups", *chosen))

    if members := _members(document, tree.files):
        return [sync([document, *(_toml(tree, path) for path in members)], "--all-packages")]
    folders = project.split("/") if project else []
    for depth in range(1, len(folders) + 1):
        root = _toml(tree, "../" * depth + _PYPROJECT)
        if _members(root, ["/".join([*folders[-depth:], _PYPROJECT])]):
            groups = [f"--only-group={name}" for name in choose([root], ())[1]]
            shared = Step(("sync", f"--project={'../' * depth}", "--inexact", *groups))
            return [sync([document]), shared] if groups else [sync([document])]
    return [sync([document])] if "uv.lock" in tree and "project" in document else []


def _members(root: dict[str, Any], paths: Iterable[str]) -> list[str]:
    """Those of `paths` that are the pyproject.toml of a member of the workspace."""
    workspace = root.get("tool", {}).get("uv", {}).get("workspace", {})

    def listed(path: str, key: str) -> bool:
        return any(globs.matches(posixpath.normpath(f"{glob}/{_PYPROJECT}"), path) for glob in workspace.get(key, ()))

    return [
        path for path in paths if path.endswith(_PYPROJECT) and listed(path, "members") and not listed(path, "exclude")
    ]


def _pip_install(tree: Tree, document: dict[str, Any]) -> list[Step]:
    project, tools, pipenv = document.get("project", {}), document.get("tool", {}), _toml(tree, "Pipfile")
    uv, pdm, by_poetry = tools.get("uv", {}), tools.get("pdm", {}), tools.get("poetry", {})
    extras, chosen = choose([document], _extras(tree, document))
    groups = [f"--group={name}" for name in chosen if name in document.get("dependency-groups", ())]
    sources = (source for source in (*pdm.get("source", ()), *pipenv.get("source", ())) if source["name"] != "pypi")
    indexes = [f"--index={source['name']}={source['url']}" for source in sources if "$" not in source.get("url", "$")]
    install = ("pip", "install", *poetry.indexes(by_poetry, "default", "primary"), *indexes)

    files = [path for path in ("pylock.toml", *_requirement_files(tree)) if path in tree]
    steps = [Step((*install, f"--requirements={path}")) for path in files]
    listed = (
        *poetry.requirements(by_poetry, extras, is_for_checks),
        *pipfile.requirements(pipenv),
        *_other_tools_groups(tools),
    )
    if not (groups or listed or for_checks(files) or extras not in ([], _USUAL_EXTRAS)) and (tox := _tox(tree)):
        steps.append(Step(install, tox, optional=True))

    described = project or by_poetry or "setup.py" in tree or "metadata" in _setup_cfg(tree, "metadata")
    packaged = described and uv.get("package", True) and by_poetry.get("package-mode", True)
    packaged = packaged and pdm.get("distribution", True)
    if packaged and not by_poetry and ("setup.py" in tree or "build-system" in document):
        itself = f"--editable=.[{','.join(extras)}]" if extras else "--editable=."
        return [*steps, Step((*install, itself, *groups), listed, _locked(tree))]
    if project and not (by_poetry and "dependencies" not in project):
        standard = [name for name in extras if name not in by_poetry.get("extras", ())]
        groups += ["--requirements=pyproject.toml", *(f"--extra={name}" for name in standard)]
    if groups or listed:
        tied = poetry.pinned_sources(by_poetry, extras, is_for_checks)
        fallback = poetry.indexes(by_poetry, "supplemental", "secondary")
        steps.append(Step((*install, *groups), listed, _locked(tree), pyproject=tied, fallback=fallback))
    if packaged and (project or by_poetry):  # many applications cannot be built; their tests import them from the copy
        steps.append(Step((*install, "--no-deps", "--editable=."), optional=True))
    return steps


def _toml(tree: Tree, path: str) -> dict[str, Any]:
    try:
        return parse_toml(tree.read(path) or b"", path)
    except UsageError as error:
        raise GateError(f"cannot install the project: {error}") from None


def _setup_cfg(tree: Tree, section: str) -> dict[str, Any]:
    return tool_settings.read(tree, "setup.cfg", {"setup.cfg": section}) or {}


def _extras(tree: Tree, document: dict[str, Any]) -> Iterable[str]:
    project, by_poetry = document.get("project", {}), document.get("tool", {}).get("poetry", {})
    if by_poetry or (project and "optional-dependencies" not in project.get("dynamic", ())):
        return [*project.get("optional-dependencies", ()), *by_poetry.get("extras", ())]
    declared = _setup_cfg(tree, "options.extras_require").get("options.extras_require")
    return declared or _USUAL_EXTRAS  # only a build would tell, and uv ignores an extra that does not exist


def _requirement_files(tree: Tree) -> list[str]:
    found = [path for path in tree.files if _REQUIREMENTS.fullmatch(path) and not is_for_other_work(path)]
    others = [path for path in found if not is_for_production(path)]
    if any(_lists_the_product(tree, path) for path in others):  # then production's only adds servers and source builds
        found = others
    return sorted(found, key=lambda path: (path != "requirements.txt", path))


def _lists_the_product(tree: Tree, path: str) -> bool:
    """Whether a requirements file is a general one, such as base.txt, or includes another file."""
    is_general = not (is_for_checks(path) or is_for_local_work(path))
    return is_general or bool(_INCLUDES_A_FILE.search(tree.text(path)))


def _locked(tree: Tree) -> tuple[str, ...]:
    """The versions in the lock of Poetry, PDM or Pipenv. One that differs between platforms is left to uv."""
    packages = [package for name in ("poetry.lock", "pdm.lock") for package in _toml(tree, name).get("package", ())]
    versions = {(package["name"], package["version"]) for package in packages}
    counts = Counter(name for name, _ in versions)
    pinned = (f"{name}=={version}" for name, version in sorted(versions) if counts[name] == 1)
    return (*pinned, *pipfile.locked(json.loads(tree.text("Pipfile.lock") or "{}")))


def _other_tools_groups(tools: dict[str, Any]) -> list[str]:
    pdm, hatch = tools.get("pdm", {}).get("dev-dependencies", {}), tools.get("hatch", {}).get("envs", {})
    environments = [hatch[name] for name in ("default", *for_checks(hatch)) if name in hatch]
    lines = [*tools.get("uv", {}).get("dev-dependencies", ()), *(line for n in for_checks(pdm) for line in pdm[n])]
    lines += [
        line for env in environments for key in ("dependencies", "extra-dependencies") for line in env.get(key, ())
    ]
    # uv fills in ${PROJECT_ROOT}. Only the tool itself can fill in any other placeholder.
    return [line for line in lines if "{" not in line.replace("${PROJECT_ROOT}", "")]


def _tox(tree: Tree) -> tuple[str, ...]:
    """The packages that tox gives every test environment."""
    section = (tool_settings.read(tree, "tox.ini", {"tox.ini": "testenv"}) or {}).get("testenv", {})
    lines = map(str.strip, section.get("deps", "").splitlines())
    return tuple(line for line in lines if re.fullmatch(r"\w[^:{}]*", line))
