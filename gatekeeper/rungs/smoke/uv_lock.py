"""Reads uv.lock. It has a copy of the requirements of each package in the repository, to compare with their own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from gatekeeper.repo import requirements
from gatekeeper.repo.requirements import Dependency, Scope
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.smoke.lock_file import Lock, beside, own_name, unmet

_SOURCES_OTHER_THAN_AN_INDEX = {"git", "url", "path", "editable", "virtual", "directory"}


@dataclass(frozen=True)
class _LocalPackage:
    locked: dict[str, Any]  # its entry in the lock
    file: str  # its pyproject.toml
    pyproject: dict[str, Any]
    is_member: bool  # of the workspace; only then are its groups for development locked

    @property
    def name(self) -> str:
        return str(self.locked["name"])

    @property
    def has_computed_requirements(self) -> bool:
        return not {"dependencies", "optional-dependencies"}.isdisjoint(self.pyproject["project"].get("dynamic", ()))

    def declared(self, tree: Tree) -> list[Dependency]:
        """Those of its requirements that go into the lock."""
        groups = {"", *self.pyproject["project"].get("optional-dependencies", ())}
        if self.is_member:
            groups |= {"dev", *self.pyproject.get("dependency-groups", ())}
        return [each for each in requirements.declared_in(tree, self.file) if each.group in groups]

    def copied_requirements(self) -> list[dict[str, Any]]:
        metadata = self.locked.get("metadata", {})
        groups = metadata.get("requires-dev", {}).values() if self.is_member else ()
        return [*metadata.get("requires-dist", ()), *(entry for group in groups for entry in group)]


def read(tree: Tree, path: str) -> Lock:
    lock = requirements.toml(tree, path)
    declared_in = beside(path, "pyproject.toml")
    disagreements: dict[str, str] = {}
    wrong_versions = {}
    for package in _local_packages(tree, path, lock):
        name = own_name(package.pyproject)
        if name != package.name:
            disagreements[name] = f"the project is named {name}, and {package.name} is locked"
        version, locked_version = package.pyproject["project"].get("version"), package.locked.get("version")
        if None not in (version, locked_version) and version != locked_version:
            wrong_versions[package.name] = f"{package.name} is {version}, and {locked_version} is locked"
        if package.has_computed_requirements:
            continue
        if "lock-without-metadata" in lock.get("requires-preview-features", ()):
            disagreements |= _unmet_by_pins(tree, lock, package)
        elif differences := _differences_from_copy(tree, path, package):
            disagreements |= differences
            declared_in = package.file
    return Lock(path, "uv lock", "uv lock --check", declared_in, disagreements, wrong_versions)


def _local_packages(tree: Tree, path: str, lock: dict[str, Any]) -> Iterator[_LocalPackage]:
    for locked in lock["package"]:
        source = locked.get("source", {})
        folder = source.get("editable") or source.get("virtual")
        if not folder:
            continue
        file = beside(path, f"{folder}/pyproject.toml")
        pyproject = requirements.toml(tree, file)
        if pyproject.get("project"):
            is_member = folder == "." or locked["name"] in lock.get("manifest", {}).get("members", ())
            yield _LocalPackage(locked, file, pyproject, is_member)


def _unmet_by_pins(tree: Tree, lock: dict[str, Any], package: _LocalPackage) -> dict[str, str]:
    """Compare the requirements with the locked versions, for a lock that has no copy of the requirements."""
    overridden = {each["name"] for each in lock.get("manifest", {}).get("overrides", ())}
    pins = ((each["name"], each.get("version", "")) for each in lock["package"])
    return unmet((each for each in package.declared(tree) if each.name not in overridden), pins, package.name)


def _differences_from_copy(tree: Tree, path: str, package: _LocalPackage) -> dict[str, str]:
    entries = package.copied_requirements()
    from_elsewhere = {entry["name"] for entry in entries if entry.keys() & _SOURCES_OTHER_THAN_AN_INDEX}
    lines = (f"{entry['name']}[{','.join(entry.get('extras', ()))}]{entry.get('specifier', '')}" for entry in entries)
    declared = _texts_by_name(package.declared(tree), from_elsewhere)
    locked = _texts_by_name(requirements.parsed(lines, path, Scope.ALWAYS), from_elsewhere)
    names = sorted({*declared, *locked} - {package.name})
    return {
        name: _difference(name, declared.get(name), locked.get(name))
        for name in names
        if declared.get(name) != locked.get(name)
    }


def _texts_by_name(listed: Iterable[Dependency], from_elsewhere: set[str]) -> dict[str, set[str]]:
    """Group the requirements, as text, by package. Like uv, drop the specifier of those `from_elsewhere`."""
    found: dict[str, set[str]] = {}
    for each in listed:
        found.setdefault(each.name, set()).add(each.name if each.name in from_elsewhere else str(each))
    return found


def _difference(name: str, declared: set[str] | None, locked: set[str] | None) -> str:
    if not declared:
        return f"{name} is locked, and is no longer declared"
    if not locked:
        return f"{name} is declared, and is not locked"
    return f"{' and '.join(sorted(declared))} is declared, and the lock was made for {' and '.join(sorted(locked))}"
