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
from gatekeeper.rungs.smoke import lock_formats
from gatekeeper.rungs.smoke.lock_file import Lock
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import Subject, line_of
from gatekeeper.rungs.smoke.uv_tool import Uv

_SAMPLE = re.compile(r"(^|/)(tests?/.*/|fixtures?/|test_?data/)")  # a lock file here is data for a test
_MOST_REASONS_SHOWN = 3
_NO_PACKAGE = ""  # in place of a package's name, for a reason that concerns the whole lock
_PLANTED = "gatekeeper-planted-package"
# A pattern and its replacement, for each way to declare a dependency. The first that matches is used.
_WAYS_TO_PLANT = (
    (r"(?m)^\[(packages|tool\.poetry\.dependencies)\].*\n", rf'\g<0>{_PLANTED} = "*"\n'),
    (r"(?ms)^\[project\].*?^dependencies *= *\[|install_requires *= *\[", rf'\g<0>"{_PLANTED}", '),
    (r"(?m)^\[project\].*\n", rf'\g<0>dependencies = ["{_PLANTED}"]\n'),
    (r"\Z", f"\n{_PLANTED}\n"),
)


def check(subject: Subject) -> list[Finding] | None:
    return findings(subject, Uv(subject.executor))


def findings(change: ProjectChange, uv: Uv) -> list[Finding] | None:
    """Return the findings about the lock files; None if there is no lock, or the change touches no dependencies."""
    if not any(requirements.declares_dependencies(path) or lock_formats.may_be_lock(path) for path in change.touched):
        return None
    by_path = {path: lock_formats.read(change.head.tree, path) for path in _possible_locks(change.head)}
    locks = [lock for lock in by_path.values() if lock]
    unreadable = [path for path, lock in by_path.items() if not lock and path.endswith(".lock")]
    if not (locks or unreadable):
        return None
    stale = [each for lock in locks for each in _of_lock(change, lock, uv)]
    return [*stale, *(_of_unreadable_lock(change, path) for path in unreadable)]


def _possible_locks(side: Project) -> list[str]:
    paths = filter(lock_formats.may_be_lock, side.tree.files)
    return [path for path in paths if not (side.layout.is_case(path) or _SAMPLE.search(path))]


def _of_unreadable_lock(change: ProjectChange, path: str) -> Finding:
    if lock_formats.read(change.base.tree, path) and _does_not_parse(change.head.tree, path):
        return finding("smoke/stale-lock", f"{path} can no longer be parsed", path)
    return finding("smoke/not-checked", f"could not check {path}: its format is not known", path)


def _does_not_parse(tree: Tree, path: str) -> bool:
    has_merge_conflict = "<<<<<<<" in tree.text(path)
    is_toml = not path.endswith("Pipfile.lock")
    return has_merge_conflict or (is_toml and not requirements.toml(tree, path))


def _of_lock(change: ProjectChange, lock: Lock, uv: Uv) -> Iterator[Finding]:
    """Yield a finding if the change has made this lock stale. What was wrong on the base too does not count.

    Where uv can be asked, its answer wins over our own comparison.
    """
    old = lock_formats.read(change.base.tree, lock.path) or Lock(lock.path)
    reasons = {name: why for name, why in lock.disagreements.items() if why != old.disagreements.get(name)}
    if posixpath.basename(lock.path) == "uv.lock":
        is_in_doubt = bool(reasons) or _uv_settings_changed(change, lock)
        if is_in_doubt and uv.accepts_lock(change.head, lock.path):
            return
        if is_in_doubt and not reasons and uv.accepts_lock(change.base, lock.path):
            reasons = {_NO_PACKAGE: f"uv rejects it since {lock.declared_in} was edited"}
    elif (differences := _new_export_differences(change, lock.path, uv)) is not None:
        reasons = differences
    if not reasons and _hash_went_stale(old, lock):
        reasons = {_NO_PACKAGE: f"its hash is that of another version of {lock.declared_in}"}
    if reasons:
        first_package = next(iter(reasons))
        line = None if first_package == _NO_PACKAGE else line_of(change.head.tree, lock.declared_in, first_package)
        yield _out_of_date("smoke/stale-lock", lock, _in_words(reasons), line)
    elif lock.wrong_versions and not old.wrong_versions:
        yield _out_of_date("smoke/lock-version", lock, next(iter(lock.wrong_versions.values())))


def _in_words(reasons: dict[str, str]) -> str:
    shown = "; ".join(list(reasons.values())[:_MOST_REASONS_SHOWN])
    other_packages = list(reasons)[_MOST_REASONS_SHOWN:]
    return f"{shown}; it is also wrong about {name_some(other_packages)}" if other_packages else shown


def _out_of_date(rule: str, lock: Lock, why: str, line: int | None = None) -> Finding:
    fix = f"run `{lock.update_command}`, and commit {lock.path}"
    detail = f"$ {lock.check_command}" if lock.check_command else ""
    return finding(rule, f"{lock.path} is out of date: {why}", lock.declared_in, line, fix=fix, detail=detail)


def _new_export_differences(change: ProjectChange, path: str, uv: Uv) -> dict[str, str] | None:
    """Return where the file differs from what `uv export` writes, or None if that cannot be told.

    It cannot be if the base's file differs too, which may come from settings that the header does not show.
    """
    differences = uv.export_differences(change.head, path)
    return None if differences and uv.export_differences(change.base, path) else differences


def _hash_went_stale(old: Lock, new: Lock) -> bool:
    """Whether the lock's hash no longer fits the declarations.

    That is trusted only if we could reproduce the base's hash, and the same release of the tool wrote both.
    """
    is_comparable = old.recorded_hash in old.right_hashes and old.written_by == new.written_by
    return bool(new.recorded_hash) and is_comparable and new.recorded_hash not in new.right_hashes


def _uv_settings_changed(change: ProjectChange, lock: Lock) -> bool:
    """Whether the change edits something that goes into uv.lock, and leaves the lock alone.

    Markers, groups, sources and overrides go into it too, and only uv can say whether those still agree.
    """
    if lock.path in change.touched or lock.wrong_versions:
        return False
    return _what_uv_locks(change.base, lock.declared_in) != _what_uv_locks(change.head, lock.declared_in)


def _what_uv_locks(side: Project, path: str) -> object:
    pyproject = requirements.toml(side.tree, path)
    project = pyproject.get("project", {})
    needs = {key: value for key, value in project.items() if "dependenc" in key or "python" in key}
    return needs, pyproject.get("dependency-groups"), pyproject.get("tool", {}).get("uv")


def plant(project: Project) -> Tree | None:
    """Return the project with a new dependency that its first lock file lacks."""
    locks = (lock_formats.read(project.tree, path) for path in _possible_locks(project))
    lock = next(filter(None, locks), None)
    if lock is None:
        return None
    text = project.tree.text(lock.declared_in)
    pattern, replacement = next(way for way in _WAYS_TO_PLANT if re.search(way[0], text))
    return project.tree.overlay({lock.declared_in: re.sub(pattern, replacement, text, count=1).encode()})
