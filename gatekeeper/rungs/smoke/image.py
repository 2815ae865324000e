"""Checks that a container image has the files that the code in it imports or reads, by its Dockerfile's COPY lines."""

from __future__ import annotations

import ast
import posixpath
import re
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.core.text import name_some
from gatekeeper.project import dockerfile
from gatekeeper.project.dockerfile import Image
from gatekeeper.project.model import Project
from gatekeeper.project.scripts import ScriptImport
from gatekeeper.repo.tree import Tree, folders_above
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.rungs.smoke.subject import Subject
from gatekeeper.rungs.smoke.wheel_contents import is_data
from gatekeeper.syntax.imports import When

_RULE = "smoke/not-in-image"
_ALLOWS_FOR_A_MISSING_FILE = re.compile(r"\.exists\(|is_?file\(|FileNotFoundError|OSError")
_PATH_IN_A_STRING = re.compile(r"""["']([\w./-]+)["']""")


def check(subject: Subject) -> list[Finding] | None:
    def was_read(path: str) -> bool:
        return needs_the_tests(subject) and path in subject.files_read()

    paths = _dockerfiles(subject.head)
    if not (paths and _may_alter_what_is_needed_or_copied(subject)):
        return None
    return [each for path in paths for each in findings(subject, path, was_read)]


def _may_alter_what_is_needed_or_copied(change: ProjectChange) -> bool:
    base, head = change.base.tree, change.head.tree
    for path in change.touched:
        is_added_or_removed = path not in base or path not in head
        if is_added_or_removed or dockerfile.NAME.search(path) or path.endswith((".dockerignore", ".sh")):
            return True
    names_a_new_path = any(_paths_named(head, path) - _paths_named(base, path) for path in change.touched_sources)
    return names_a_new_path or bool(change.new_imports)


def _paths_named(tree: Tree, path: str) -> set[str]:
    """Return the strings in a module that could be paths."""
    return {posixpath.normpath(each) for each in _PATH_IN_A_STRING.findall(tree.text(path))}


def needs_the_tests(change: ProjectChange) -> bool:
    """Whether the check may ask which files the tests made the source read."""
    return any(is_data(change.head, path) for path in change.touched) and bool(_dockerfiles(change.head))


def _dockerfiles(side: Project) -> list[str]:
    paths = filter(dockerfile.NAME.search, side.tree.files)
    return [path for path in paths if not (side.layout.is_test(path) or side.layout.is_verifier(path))]


def findings(change: ProjectChange, path: str, was_read: Callable[[str], bool]) -> Iterator[Finding]:
    """Yield what the image of the Dockerfile at `path` lacks on the head, and did not lack on the base."""
    image, old_image = Image(change.head.tree, path), Image(change.base.tree, change.old_path(path))
    old_context = old_image.context if old_image.sources else image.context
    # A removed file can sway the guess at the context, so it is guessed anew only for a Dockerfile that has moved.
    context = old_context if change.old_path(path) == path else image.context
    for source in {each.pattern: each for each in image.sources}.values():
        if "*" not in source.pattern and old_image.matches(source, old_context) and not image.matches(source, context):
            message = f"{path} copies {source.pattern}, which is gone"
            yield finding(_RULE, message, path, source.line, fix="copy it from its new place, or remove that line")
    missing = _Needs(change.head, image, was_read, change).missing()
    if not missing:
        return
    # What the base's image did without probably reaches the container in another way, such as a volume.
    was_missing = _Needs(change.base, old_image, was_read, change).missing()
    folders = {posixpath.dirname(each) for each in was_missing} - {""}
    old = {each for each in missing if change.old_path(each) in was_missing or posixpath.dirname(each) in folders}
    if new := [each for each in missing if each not in old]:
        message = f"the image of {path} lacks {name_some(new)}, although {missing[new[0]]}"
        fix = "take it out of .dockerignore" if image.ignores(new[0]) else ""
        yield finding(_RULE, message, path, max(each.line for each in image.sources), fix=fix)


@dataclass(frozen=True)
class _Needs:
    """What the code in one side's image needs."""

    side: Project
    image: Image
    was_read: Callable[[str], bool]
    change: ProjectChange

    def missing(self) -> dict[str, str]:
        """Return each file that is needed and is not in the image, with the reason."""
        if self.image.files.issuperset(self.side.sources) and not self._data:
            return {}
        found: dict[str, str] = {}
        running, waiting = set(), self._starts()
        while waiting:
            if (path := waiting.pop()) in running:
                continue
            running.add(path)
            for needed in self._imported_by(path):
                if needed in self.image.files:
                    waiting.append(needed)
                else:
                    found.setdefault(needed, f"{path} imports it")
            found |= {each: f"{path} reads it" for each in self._read_by(path) if each not in found}
        return found

    def _starts(self) -> list[str]:
        """Return the Python files that the image's command names, and the product. Other scripts may never run."""
        side, tree = self.side, self.side.tree
        copied = [path for path in side.sources if path in self.image.files]
        tree.load(copied)
        words = list(self.image.command)
        scripts = (path for path in self.image.files if path.endswith(".sh") and _is_named(path, words))
        words += [word for script in scripts for word in re.findall(r"[\w./:-]+", tree.text(script))]
        words += [entry.module for entry in side.entry_points if entry.name in words]
        modules = [word.partition(":")[0].replace(".", "/") for word in words]  # as in `uvicorn shop.web:app`
        names = [*words, *(f"{module}{end}" for module in modules for end in (".py", "/__main__.py"))]
        started = [path for path in copied if _is_named(path, names)]
        return [*started, *(path for path in copied if not started or ("/" in path and side.is_product(path)))]

    def _imported_by(self, path: str) -> Iterator[str]:
        """Yield the repository's files that its imports load. A folder above it that is no package may be a root."""
        tree = self.side.tree
        above = (folder or "." for folder in folders_above(path))
        roots = [*(folder for folder in above if f"{folder}/__init__.py" not in tree), *self.side.roots]
        for app in _django_apps(self.side, path):
            yield from self.side.loaded_by(app)
        for each in self.side.imports(path):
            if each.when is When.IF_POSSIBLE or each.top in sys.stdlib_module_names or each.top in self._installed:
                continue
            by_root = (ScriptImport(each.full_name, root).files(tree, ()).values() for root in roots)
            choices = [list(files) for files in by_root if files] or [[]]
            loaded = next(filter(self.image.files.issuperset, choices), choices[0])
            # Python imports a folder without its __init__.py too, so only one with content is needed.
            yield from (file for file in loaded if tree.text(file).strip() or not file.endswith("__init__.py"))

    def _read_by(self, path: str) -> Iterator[str]:
        """Yield the data files outside the image that the module names, if the tests showed that the source reads them.

        A new file that it names in full counts without that.
        """
        text = self.side.tree.text(path)
        strings = _paths_named(self.side.tree, path)
        last_parts = {posixpath.basename(each) for each in strings}
        for file in () if _ALLOWS_FOR_A_MISSING_FILE.search(text) else self._data:
            if last_parts.isdisjoint(file.split("/")[-2:]):  # rules out nearly all, and quickly
                continue
            is_named = _is_named(file, strings) and "." in posixpath.basename(file)
            is_new_and_opened = file not in self.change.base.tree and re.search(r"__file__|open\(|render_templ", text)
            names_its_folder = "__file__" in text and _is_named(posixpath.dirname(file), strings)
            if (is_named and is_new_and_opened) or ((is_named or names_its_folder) and self.was_read(file)):
                yield file

    @cached_property
    def _data(self) -> list[str]:
        """The data files in the build's context that the image lacks."""
        files = (path for path in self.side.tree.files if path.startswith(self.image.context))
        return [path for path in files if path not in self.image.files and is_data(self.side, path)]

    @cached_property
    def _installed(self) -> set[str]:
        """The names that a declared dependency may provide."""
        return {each.name.replace("-", "_") for each in self.side.dependencies}


def _django_apps(side: Project, path: str) -> list[str]:
    """Return the apps that a settings module lists. Django imports them by name."""
    file = side.file(path)
    lists = (
        (value for name, values in file.constants.items() if name.endswith("_APPS") for value in values) if file else ()
    )
    return [str(each.value) for value in lists for each in ast.walk(value) if isinstance(each, ast.Constant)]


def _is_named(path: str, words: Collection[str]) -> bool:
    """Whether one of the words is an end of the path. A word may begin with the folder that the image puts it in."""
    ends = (re.sub(r"^(\./|/\w+/)", "", word) for word in words)
    return bool(path) and any(f"/{path}".endswith(f"/{end}") for end in ends)


def plant(project: Project) -> Tree | None:
    """Return the project without a file that a Dockerfile copies by name."""
    images = (Image(project.tree, path) for path in _dockerfiles(project))
    named = (posixpath.join(image.context, each.pattern) for image in images for each in image.sources)
    path = next((path for path in named if path in project.tree), None)
    return project.tree.without([path]) if path else None
