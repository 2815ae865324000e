"""Reads each kind of lock file, and lists where it disagrees with what the project declares. Nothing is resolved."""

from __future__ import annotations

import contextlib
import hashlib
import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from gatekeeper.repo import requirements
from gatekeeper.repo.requirements import Dependency, Scope
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.smoke import compiled_requirements


@dataclass(frozen=True)
class Lock:
    path: str
    command: str  # that brings it up to date
    proof: str  # the command that shows that it is stale
    disagreements: Mapping[str, str]  # what is wrong, by the name of the package
    declared_in: str = ""
    # For the tools that keep a hash of the declarations.
    recorded_hash: str = ""
    right_hashes: tuple[str, ...] = ()  # one for each way in which releases of the tool have computed it
    written_by: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)  # a wrong version of the project itself, by its name


def read(tree: Tree, path: str) -> Lock | None:
    """None if `path` is no lock file, or is of a shape that we do not know."""
    readers = {"uv.lock": _uv, "poetry.lock": _poetry, "pdm.lock": _pdm, "Pipfile.lock": _pipenv}
    with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
        return readers.get(posixpath.basename(path), _compiled)(tree, path) if path in tree else None
    return None


def may_be_lock(path: str) -> bool:
    is_named = posixpath.basename(path) in ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")
    is_named |= compiled_requirements.is_pylock(path)
    return is_named or (path.endswith(".txt") and requirements.declares_dependencies(path))


def _beside(path: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), name))


def _unmet(declared: Iterable[Dependency], locked: Iterable[tuple[str, str]], own_name: str = "") -> dict[str, str]:
    """The requirements that no locked version meets. One for another platform need not be there."""
    versions: dict[str, list[str]] = {}
    for name, version in locked:
        versions.setdefault(canonicalize_name(name), []).append(version)
    found = {}
    for each in (each for each in declared if each.name != own_name and not each.is_conditional):
        if each.name not in versions:
            found[each.name] = f"{each.name} is declared, and is not locked"
        elif not any(_allows(each.specifier, version) for version in versions[each.name]):
            found[each.name] = f"{each} is declared, and {', '.join(versions[each.name])} is locked"
    return found


def _allows(specifier: str, version: str) -> bool:
    from poetry.core.constraints.version import Version, parse_constraint  # it reads the standard syntax too

    with contextlib.suppress(ValueError):
        return not (specifier and version) or parse_constraint(specifier).allows(Version.parse(version))
    return True


def _sha256(content: object, **options: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, **options).encode()).hexdigest()


def _own_name(document: Mapping[str, Any]) -> str:
    return canonicalize_name(document.get("project", {}).get("name", ""))


def _uv(tree: Tree, path: str) -> Lock:
    """uv copies the requirements of each of the workspace's packages into the lock."""
    lock = requirements.toml(tree, path)
    found: dict[str, str] = {}
    versions, declared_in = {}, _beside(path, "pyproject.toml")
    for package in lock["package"]:
        folder = next((package["source"][k] for k in ("editable", "virtual") if k in package.get("source", {})), None)
        file = _beside(path, f"{folder}/pyproject.toml")
        project = requirements.toml(tree, file).get("project") if folder else None
        if not project:
            continue
        if (name := _own_name({"project": project})) != package["name"]:
            found[name] = f"the project is named {name}, and {package['name']} is locked"
        if package.get("version", project.get("version")) != project.get("version", package.get("version")):
            versions[package["name"]] = f"{package['name']} is {project['version']}, and {package['version']} is locked"
        if {"dependencies", "optional-dependencies"} & {*project.get("dynamic", ())}:
            continue
        metadata = package.get("metadata", {})
        is_member = folder == "." or package["name"] in lock.get("manifest", {}).get("members", ())
        groups = metadata.get("requires-dev", {}).values() if is_member else ()
        entries = [*metadata.get("requires-dist", ()), *(entry for group in groups for entry in group)]
        elsewhere = {
            entry["name"]
            for entry in entries
            if entry.keys() & {"git", "url", "path", "editable", "virtual", "directory"}
        }
        lines = (f"{e['name']}[{','.join(e.get('extras', ()))}]{e.get('specifier', '')}" for e in entries)
        document = requirements.toml(tree, file)
        own_groups = {*project.get("optional-dependencies", ()), ""}
        own_groups |= {*document.get("dependency-groups", ()), "dev"} if is_member else set()
        declared = [each for each in requirements.declared_in(tree, file) if each.group in own_groups]
        if "lock-without-metadata" in lock.get("requires-preview-features", ()):
            overridden = {each["name"] for each in lock.get("manifest", {}).get("overrides", ())}
            pinned = ((each["name"], each.get("version", "")) for each in lock["package"])
            found |= _unmet((each for each in declared if each.name not in overridden), pinned, package["name"])
            continue
        wanted, locked = (
            _by_name(each, elsewhere) for each in (declared, requirements.parsed(lines, path, Scope.ALWAYS))
        )
        for name in sorted({*wanted, *locked} - {package["name"]}):
            if wanted.get(name) != locked.get(name):
                declared_in = file
                found[name] = _difference(name, wanted.get(name), locked.get(name))
    return Lock(path, "uv lock", "uv lock --check", found, declared_in, versions=versions)


def _by_name(listed: Iterable[Dependency], elsewhere: set[str]) -> dict[str, set[str]]:
    """uv drops the specifier of a package that does not come from an index."""
    found: dict[str, set[str]] = {}
    for each in listed:
        found.setdefault(each.name, set()).add(each.name if each.name in elsewhere else str(each))
    return found


def _difference(name: str, wanted: set[str] | None, locked: set[str] | None) -> str:
    if not (wanted and locked):
        return f"{name} is declared, and is not locked" if wanted else f"{name} is locked, and is no longer declared"
    return f"{' and '.join(sorted(wanted))} is declared, and the lock was made for {' and '.join(sorted(locked))}"


def _poetry(tree: Tree, path: str) -> Lock:
    lock, file = requirements.toml(tree, path), _beside(path, "pyproject.toml")
    document = requirements.toml(tree, file)
    poetry, groups = document.get("tool", {}).get("poetry", {}), document.get("dependency-groups")
    keys = ("requires-python", "dependencies", "optional-dependencies")
    project = {key: value for key, value in document.get("project", {}).items() if key in keys}
    first_keys = ("dependencies", "source", "extras", "dev-dependencies")
    given = {key: poetry[key] for key in (*first_keys, "group") if key in poetry}
    contents: list[object] = [dict.fromkeys(first_keys) | given, dict.fromkeys((*first_keys, "group")) | given]
    for standard in ({"project": project}, {"project": project, "dependency-groups": groups}):
        contents.append({key: value for key, value in standard.items() if value} | {"tool": {"poetry": given}})
    own = {"", "dev", *document.get("project", {}).get("optional-dependencies", ()), *poetry.get("group", ())}
    declared = [
        each for each in requirements.declared_in(tree, file) if each.group in own - ({"dev"} if groups else set())
    ]
    unmet = _unmet(declared, ((p["name"], p["version"]) for p in lock.get("package", ())), _own_name(document))
    header = "".join(re.findall(r"\A#.*", tree.text(path)))
    hashes = tuple(map(_sha256, contents))
    return Lock(
        path, "poetry lock", "poetry check --lock", unmet, file, lock["metadata"]["content-hash"], hashes, header
    )


def _pdm(tree: Tree, path: str) -> Lock:
    lock, file = requirements.toml(tree, path), _beside(path, "pyproject.toml")
    document = requirements.toml(tree, file)
    project, pdm, metadata = document.get("project", {}), document.get("tool", {}).get("pdm", {}), lock["metadata"]
    groups: dict[str, list[object]] = {}
    for name, listed in (*document.get("dependency-groups", {}).items(), *pdm.get("dev-dependencies", {}).items()):
        groups.setdefault(canonicalize_name(name), []).extend(listed)
    content = {
        "sources": pdm.get("source", []),
        "dependencies": project.get("dependencies", []),
        "dev-dependencies": groups,
        "optional-dependencies": project.get("optional-dependencies", {}),
        "requires-python": project.get("requires-python", ""),
    }
    resolution = pdm.get("resolution", {})
    endings = ({"resolution": resolution}, {"overrides": resolution.get("overrides", {})})
    hashes = tuple(f"sha256:{_sha256(content | ending)}" for ending in endings)
    locked_groups = set(map(canonicalize_name, metadata.get("groups", ["default"])))
    declared = [
        d for d in requirements.declared_in(tree, file) if canonicalize_name(d.group or "default") in locked_groups
    ]
    declared = [each for each in declared if each.name not in resolution.get("overrides", ())]
    declared = [each for each in declared if each.name not in resolution.get("excludes", ())]
    unmet = _unmet(declared, ((p["name"], p.get("version", "")) for p in lock.get("package", ())), _own_name(document))
    recorded = metadata.get("content_hash", "")
    return Lock(path, "pdm lock --update-reuse", "pdm lock --check", unmet, file, recorded, hashes, written_by=recorded)


def _pipenv(tree: Tree, path: str) -> Lock:
    lock, file = json.loads(tree.text(path)), _beside(path, "Pipfile")
    pipfile = requirements.toml(tree, file)
    names = {"packages": "default", "dev-packages": "develop"}
    tables: dict[str, Any] = {"default": {}, "develop": {}} | {
        names.get(key, key): table
        for key, table in pipfile.items()
        if key not in ("source", "requires", "scripts", "pipenv", "pipfile")
    }
    meta = {
        "_meta": {
            "sources": pipfile.get("source", lock["_meta"].get("sources")),
            "requires": pipfile.get("requires", {}),
        }
    }
    normalised = {key: {canonicalize_name(name): spec for name, spec in table.items()} for key, table in tables.items()}
    hashes = tuple(_sha256(meta | each, separators=(",", ":")) for each in (tables, normalised))
    packages = (package for key, table in lock.items() if key != "_meta" for package in table.items())
    locked = ((name, package.get("version", "").lstrip("=")) for name, package in packages)
    unmet = _unmet((d for d in requirements.declared_in(tree, file) if d.name not in _NEVER_PINNED), locked)
    return Lock(path, "pipenv lock", "pipenv verify", unmet, file, lock["_meta"]["hash"]["sha256"], hashes)


_NEVER_PINNED = ("pip", "setuptools", "wheel", "distribute")


def _compiled(tree: Tree, path: str) -> Lock | None:
    """A file of pins that pip-compile or uv wrote."""
    words, pins = compiled_requirements.command_of(tree, path), compiled_requirements.pins(tree, path)
    first_input = next(iter(compiled_requirements.inputs(tree, path)), None)
    if not first_input or not (words or any(version for _, version in pins)):
        return None
    declared = (each for each in compiled_requirements.declared(tree, path) if each.name not in _NEVER_PINNED)
    unmet = _unmet(declared, pins, requirements.project_name(tree))
    usual = "pip lock ." if compiled_requirements.is_pylock(path) else f"pip-compile {first_input}"
    return Lock(path, shlex.join(words) or usual, "", unmet, first_input)
