"""Reads each kind of lock file, and lists where it disagrees with what the project declares. Nothing is resolved."""

from __future__ import annotations

import hashlib
import json
import posixpath
import shlex
from typing import Any

from packaging.utils import canonicalize_name

from gatekeeper.repo import requirements
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.smoke import uv_lock
from gatekeeper.rungs.smoke.compiled_requirements import CompiledFile, is_pylock
from gatekeeper.rungs.smoke.lock_file import Lock, beside, own_name, unmet

_NEVER_PINNED = ("pip", "setuptools", "wheel", "distribute")  # Pipenv and pip-compile leave these out
_PIPFILE_TABLES_WITHOUT_PACKAGES = ("source", "requires", "scripts", "pipenv", "pipfile")


def read(tree: Tree, path: str) -> Lock | None:
    """Return the lock at `path`, or None if that is no lock file or has a shape that we do not know."""
    if path not in tree:
        return None
    reader = _READERS.get(posixpath.basename(path), _compiled)
    try:
        return reader(tree, path)
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def may_be_lock(path: str) -> bool:
    is_requirements_file = path.endswith(".txt") and requirements.declares_dependencies(path)
    return posixpath.basename(path) in _READERS or is_pylock(path) or is_requirements_file


def _sha256(content: object, **options: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, **options).encode()).hexdigest()


def _poetry(tree: Tree, path: str) -> Lock:
    lock = requirements.toml(tree, path)
    file = beside(path, "pyproject.toml")
    pyproject = requirements.toml(tree, file)
    extras = pyproject.get("project", {}).get("optional-dependencies", ())
    groups = {"", "dev", *extras, *pyproject.get("tool", {}).get("poetry", {}).get("group", ())}
    if pyproject.get("dependency-groups"):
        groups.remove("dev")  # it may be one of those, which an older Poetry does not lock
    declared = [each for each in requirements.declared_in(tree, file) if each.group in groups]
    pins = ((package["name"], package["version"]) for package in lock.get("package", ()))
    first_line = tree.text(path).partition("\n")[0]
    return Lock(
        path,
        update_command="poetry lock",
        check_command="poetry check --lock",
        declared_in=file,
        disagreements=unmet(declared, pins, own_name(pyproject)),
        recorded_hash=lock["metadata"]["content-hash"],
        right_hashes=_poetry_hashes(pyproject),
        written_by=first_line if first_line.startswith("#") else "",  # that comment names the release
    )


def _poetry_hashes(pyproject: dict[str, Any]) -> tuple[str, ...]:
    """Return the content hash as each release of Poetry would compute it.

    Some releases hash only Poetry's own table, with null for a missing key. Others add the standard tables.
    """
    own_keys = ("dependencies", "source", "extras", "dev-dependencies")
    standard_keys = ("requires-python", "dependencies", "optional-dependencies")
    poetry = pyproject.get("tool", {}).get("poetry", {})
    own = {key: poetry[key] for key in (*own_keys, "group") if key in poetry}
    project = {key: value for key, value in pyproject.get("project", {}).items() if key in standard_keys}
    contents: list[object] = [dict.fromkeys(own_keys) | own, dict.fromkeys((*own_keys, "group")) | own]
    groups = pyproject.get("dependency-groups")
    for standard in ({"project": project}, {"project": project, "dependency-groups": groups}):
        contents.append({key: table for key, table in standard.items() if table} | {"tool": {"poetry": own}})
    return tuple(map(_sha256, contents))


def _pdm(tree: Tree, path: str) -> Lock:
    lock = requirements.toml(tree, path)
    file = beside(path, "pyproject.toml")
    pyproject = requirements.toml(tree, file)
    resolution = pyproject.get("tool", {}).get("pdm", {}).get("resolution", {})
    exempt = [*resolution.get("overrides", ()), *resolution.get("excludes", ())]
    locked_groups = set(map(canonicalize_name, lock["metadata"].get("groups", ["default"])))
    declared = [
        each
        for each in requirements.declared_in(tree, file)
        if canonicalize_name(each.group or "default") in locked_groups and each.name not in exempt
    ]
    pins = ((package["name"], package.get("version", "")) for package in lock.get("package", ()))
    recorded_hash = lock["metadata"].get("content_hash", "")
    return Lock(
        path,
        update_command="pdm lock --update-reuse",
        check_command="pdm lock --check",
        declared_in=file,
        disagreements=unmet(declared, pins, own_name(pyproject)),
        recorded_hash=recorded_hash,
        right_hashes=_pdm_hashes(pyproject),
        written_by=recorded_hash,  # the file names no release, so any new hash may be another one's
    )


def _pdm_hashes(pyproject: dict[str, Any]) -> tuple[str, ...]:
    """Return the content hash as each release of PDM would compute it.

    Some releases hash the whole table `resolution`, and others only its overrides.
    """
    project = pyproject.get("project", {})
    pdm = pyproject.get("tool", {}).get("pdm", {})
    groups: dict[str, list[object]] = {}
    for name, listed in (*pyproject.get("dependency-groups", {}).items(), *pdm.get("dev-dependencies", {}).items()):
        groups.setdefault(canonicalize_name(name), []).extend(listed)
    content = {
        "sources": pdm.get("source", []),
        "dependencies": project.get("dependencies", []),
        "dev-dependencies": groups,
        "optional-dependencies": project.get("optional-dependencies", {}),
        "requires-python": project.get("requires-python", ""),
    }
    resolution = pdm.get("resolution", {})
    variants = ({"resolution": resolution}, {"overrides": resolution.get("overrides", {})})
    return tuple(f"sha256:{_sha256(content | variant)}" for variant in variants)


def _pipenv(tree: Tree, path: str) -> Lock:
    lock = json.loads(tree.text(path))
    file = beside(path, "Pipfile")
    packages = (package for key, table in lock.items() if key != "_meta" for package in table.items())
    pins = ((name, package.get("version", "").lstrip("=")) for name, package in packages)
    declared = (each for each in requirements.declared_in(tree, file) if each.name not in _NEVER_PINNED)
    return Lock(
        path,
        update_command="pipenv lock",
        check_command="pipenv verify",
        declared_in=file,
        disagreements=unmet(declared, pins),
        recorded_hash=lock["_meta"]["hash"]["sha256"],
        right_hashes=_pipenv_hashes(requirements.toml(tree, file), default_sources=lock["_meta"].get("sources")),
    )


def _pipenv_hashes(pipfile: dict[str, Any], default_sources: object) -> tuple[str, ...]:
    """Return the Pipfile's hash as each release of Pipenv would compute it.

    Some releases hash the names of packages as they are written, and others their canonical forms.
    """
    names_in_lock = {"packages": "default", "dev-packages": "develop"}
    tables: dict[str, Any] = {"default": {}, "develop": {}}
    for key, table in pipfile.items():
        if key not in _PIPFILE_TABLES_WITHOUT_PACKAGES:
            tables[names_in_lock.get(key, key)] = table
    canonical = {key: {canonicalize_name(name): spec for name, spec in table.items()} for key, table in tables.items()}
    meta = {"_meta": {"sources": pipfile.get("source", default_sources), "requires": pipfile.get("requires", {})}}
    return tuple(_sha256(meta | each, separators=(",", ":")) for each in (tables, canonical))


def _compiled(tree: Tree, path: str) -> Lock | None:
    """A file of pins that pip-compile or uv wrote. None for a list that a person keeps."""
    file = CompiledFile(tree, path)
    pins = file.pins
    if not file.inputs or not (file.command or any(version for _, version in pins)):
        return None
    first_input = next(iter(file.inputs))
    declared = (each for each in file.declared() if each.name not in _NEVER_PINNED)
    usual_command = "pip lock ." if is_pylock(path) else f"pip-compile {first_input}"
    return Lock(
        path,
        update_command=shlex.join(file.command) or usual_command,
        declared_in=first_input,
        disagreements=unmet(declared, pins, requirements.project_name(tree)),
    )


_READERS = {"uv.lock": uv_lock.read, "poetry.lock": _poetry, "pdm.lock": _pdm, "Pipfile.lock": _pipenv}
