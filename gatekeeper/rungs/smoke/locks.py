"""Checks that each lock file agrees with the declared dependencies. It needs no network."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.repo import requirements
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke import lock_formats, uv_tool
from gatekeeper.rungs.smoke.lock_formats import Lock
from gatekeeper.rungs.smoke.subject import Subject, line_of


def _paths(side: Project) -> list[str]:
    return [p for p in side.tree.files if lock_formats.may_be_lock(p) and not (side.layout.is_case(p) or _is_sample(p))]


def _is_sample(path: str) -> bool:
    return bool(re.search(r"(^|/)(tests?/.*/|fixtures?/|test_?data/)", path))


def check(subject: Subject) -> list[Finding] | None:
    if not any(requirements.declares_dependencies(p) or lock_formats.may_be_lock(p) for p in subject.touched):
        return None
    locks = {path: lock_formats.read(subject.head.tree, path) for path in _paths(subject.head)}
    unreadable = [path for path, lock in locks.items() if not lock and path.endswith(".lock")]
    if not (unreadable or any(locks.values())):
        return None
    found = [each for lock in locks.values() if lock for each in _findings(subject, lock)]
    for path in unreadable:
        if lock_formats.read(subject.base.tree, path) and _does_not_parse(subject.head.tree, path):
            found.append(finding("smoke/stale-lock", f"{path} can no longer be parsed", path))
        else:
            found.append(finding("smoke/not-checked", f"could not check {path}: its format is not known", path))
    return found


def _does_not_parse(tree: Tree, path: str) -> bool:
    return "<<<<<<<" in tree.text(path) or not (path.endswith("Pipfile.lock") or requirements.toml(tree, path))


def _findings(subject: Subject, lock: Lock) -> Iterator[Finding]:
    old = lock_formats.read(subject.base.tree, lock.path) or Lock(lock.path, "", "", {})
    reasons = {name: why for name, why in lock.disagreements.items() if why != old.disagreements.get(name)}
    if posixpath.basename(lock.path) == "uv.lock":
        if (reasons or _uv_settings_changed(subject, lock)) and uv_tool.accepts_lock(subject, subject.head, lock.path):
            return
        if (
            not reasons
            and _uv_settings_changed(subject, lock)
            and uv_tool.accepts_lock(subject, subject.base, lock.path)
        ):
            reasons = {"": f"uv rejects it since {lock.declared_in} was edited"}
    elif (differences := _new_export_differences(subject, lock.path)) is not None:
        reasons = differences
    if not reasons and hash_went_stale(old, lock):
        reasons = {"": f"its hash is that of another version of {lock.declared_in}"}
    fix = f"run `{lock.command}`, and commit {lock.path}"
    detail = f"$ {lock.proof}" if lock.proof else ""
    if reasons:
        line = line_of(subject.head.tree, lock.declared_in, name) if (name := next(iter(reasons))) else None
        message = f"{lock.path} is out of date: {'; '.join(list(reasons.values())[:3])}"
        message += f"; so are {name_some(list(reasons)[3:])}" if len(reasons) > 3 else ""
        yield finding("smoke/stale-lock", message, lock.declared_in, line, fix=fix, detail=detail)
    elif lock.versions and not old.versions:
        message = f"{lock.path} is out of date: {next(iter(lock.versions.values()))}"
        yield finding("smoke/lock-version", message, lock.declared_in, fix=fix, detail=detail)


def _new_export_differences(subject: Subject, path: str) -> dict[str, str] | None:
    """None if uv does not write the base's file either: that may come from settings that its header does not show."""
    differences = uv_tool.export_differences(subject, subject.head, path)
    return None if differences and uv_tool.export_differences(subject, subject.base, path) else differences


def hash_went_stale(old: Lock, new: Lock) -> bool:
    """A hash that we cannot reproduce counts only if we could on the base, and the same release wrote both."""
    is_comparable = old.recorded_hash in old.right_hashes and old.written_by == new.written_by
    return bool(new.recorded_hash) and is_comparable and new.recorded_hash not in new.right_hashes


def _uv_settings_changed(subject: Subject, lock: Lock) -> bool:
    """Markers, groups, sources and overrides also go into the lock. Only uv can say whether they still agree."""

    def settings(side: Project) -> object:
        document = requirements.toml(side.tree, lock.declared_in)
        project = {
            key: value for key, value in document.get("project", {}).items() if "dependenc" in key or "python" in key
        }
        return project, document.get("dependency-groups"), document.get("tool", {}).get("uv")

    return lock.path not in subject.touched and not lock.versions and settings(subject.base) != settings(subject.head)


def plant(project: Project) -> Tree | None:
    """A new dependency, beside the first lock file, which is left as it is."""
    tree, name = project.tree, "gatekeeper-planted-package"
    for lock in filter(None, (lock_formats.read(tree, path) for path in _paths(project))):
        text = tree.text(lock.declared_in)
        edits = (
            (r"(?m)^\[(packages|tool\.poetry\.dependencies)\].*\n", rf'\g<0>{name} = "*"\n'),
            (r"(?ms)^\[project\].*?^dependencies *= *\[|install_requires *= *\[", rf'\g<0>"{name}", '),
            (r"(?m)^\[project\].*\n", rf'\g<0>dependencies = ["{name}"]\n'),
            (r"\Z", f"\n{name}\n"),
        )
        pattern, replacement = next(edit for edit in edits if re.search(edit[0], text))
        return tree.overlay({lock.declared_in: re.sub(pattern, replacement, text, count=1).encode()})
    return None
