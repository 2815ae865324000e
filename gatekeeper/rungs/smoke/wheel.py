"""Checks that the wheel still builds, and has the modules and the data files that the code in it needs."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from gatekeeper.core.text import name_some
from gatekeeper.project.model import Project
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke import wheel_build
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import CannotCheck, NoLongerCheckable, Subject
from gatekeeper.rungs.smoke.wheel_build import Build, compiles_extensions
from gatekeeper.rungs.smoke.wheel_contents import WITH_ITS_PACKAGE, WheelContents, is_data

_LIST_THE_WHEEL = "$ uv build --wheel && unzip -l dist/*.whl"


def check(subject: Subject) -> list[Finding] | None:
    head, base = subject.head, subject.base
    if not head.builds_a_wheel:
        return None
    contents = WheelContents(subject, was_read=lambda path: needs_the_tests(subject) and path in subject.files_read())
    in_doubt = contents.in_doubt()
    if not in_doubt:
        return None
    if compiles_extensions(head) and (compiles_extensions(base) or not base.builds_a_wheel):
        raise CannotCheck("building it would compile extension modules, which can take minutes")
    comparison = Comparison(subject, contents, functools.partial(wheel_build.build, subject.executor))
    imports = [(path, each.full_name) for path, each in subject.new_imports]
    return subject.unless_known_clean("wheel", comparison.findings, in_doubt, imports)


def needs_the_tests(change: ProjectChange) -> bool:
    """Whether the check may ask which files the tests made the source read."""
    return change.head.builds_a_wheel and any(is_data(change.head, path) for path in change.touched)


@dataclass(frozen=True)
class Comparison:
    """Decides what is newly wrong with the head's wheel. The base's is built only if something is wrong."""

    change: ProjectChange
    contents: WheelContents
    build: Callable[[Project], Build]

    def findings(self) -> list[Finding]:
        head = self.change.head
        try:
            built = self.build(head)
        except CannotCheck as error:  # it took too long, or its backend could not be fetched
            if self._base_builds():
                raise NoLongerCheckable(error, needs_something_new=True) from None
            raise
        if built.error:
            return [self._of_failed_build(built)]
        if not built.has_code and self.change.base.builds_a_wheel and head.sources and self._base_build.has_code:
            message = "the wheel no longer has any of the project's code"
            return [finding("smoke/not-shipped", message, detail=_LIST_THE_WHEEL)]
        return list(_of_missing_files(self._newly_missing(built)))

    @functools.cached_property
    def _base_build(self) -> Build:
        return self.build(self.change.base)

    def _base_builds(self) -> bool:
        return self.change.base.builds_a_wheel and not self._base_build.error

    def _of_failed_build(self, built: Build) -> Finding:
        head = self.change.head
        if not self._base_builds():
            raise CannotCheck(f"it cannot be built here: {built.cause}", built.error)
        if compiles_extensions(head):  # this machine may lack a compiler
            raise NoLongerCheckable(CannotCheck(built.cause, built.error), needs_something_new=True)
        file = "pyproject.toml" if "build-system" in head.pyproject else "setup.py"
        detail = f"$ uv build --wheel\n{built.error}"
        return finding("smoke/build", f"the wheel no longer builds: {built.cause}", file, detail=detail)

    def _newly_missing(self, built: Build) -> dict[str, str]:
        """Return the files that the head's wheel lacks and the base's did not, each with why it belongs there.

        A base that does not build counts as having lacked everything. Raises `CannotCheck` if the wheel seems unused.
        """
        base, old_path = self.change.base, self.change.old_path
        missing = self.contents.missing(self.change.head, built)
        if not (base.builds_a_wheel and any(old_path(path) in base.tree for path in missing)):
            return missing
        was_missing = set(base.tree.files if self._base_build.error else self.contents.missing(base, self._base_build))
        new = {path: why for path, why in missing.items() if old_path(path) not in was_missing}
        # A wheel that already lacked files of the same kind is probably not how the project is deployed.
        same_kind = _with_same_suffix(was_missing & missing.keys(), new)
        if same_kind and not any(path in base.tree for path in new):
            raise CannotCheck(f"it lacks {name_some(list(new))}, but it already lacked {name_some(same_kind)}")
        return new


def _with_same_suffix(paths: Collection[str], others: Collection[str]) -> list[str]:
    suffixes = {posixpath.splitext(path)[1] for path in others}
    return sorted(path for path in paths if posixpath.splitext(path)[1] in suffixes)


def _of_missing_files(reasons: Mapping[str, str]) -> Iterator[Finding]:
    """Yield a finding for each folder. It gives its first file's reason, so the weakest reason is sorted last."""
    by_folder: dict[str, list[str]] = {}
    for path in sorted(reasons, key=lambda path: (reasons[path] == WITH_ITS_PACKAGE, path)):
        by_folder.setdefault(posixpath.dirname(path), []).append(path)
    for paths in by_folder.values():
        message = f"the wheel lacks {name_some(paths)}, although {reasons[paths[0]]}"
        yield finding("smoke/not-shipped", message, paths[0], detail=_LIST_THE_WHEEL)


def plant(project: Project) -> Tree | None:
    """Return the project with a module outside any package, which its first shipped module imports."""
    path = next((path for _, path in sorted(project.modules.items()) if project.is_product(path)), None)
    if not (path and project.builds_a_wheel) or compiles_extensions(project):
        return None
    planted = project.with_appended(path, "def gatekeeper_plant():\n    import ci.gatekeeper_plant")
    return planted.overlay({"ci/gatekeeper_plant.py": b"\n"})
