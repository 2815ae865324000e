"""What each smoke check is given: the project before and after, and a way to run our scripts in either."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from gatekeeper.core.text import clip, one_line
from gatekeeper.project.model import Project
from gatekeeper.repo import tool_settings
from gatekeeper.repo.change import Change
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rungs.smoke.called_at_import import edit_may_run_at_import
from gatekeeper.syntax.imports import Import, top_level_code
from gatekeeper.system.cache import digest
from gatekeeper.testing.command import ANSWER_FILE, Command, runtime_script
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment
from gatekeeper.trial.interpreter import Python
from gatekeeper.trial.workspace import Workspace

T = TypeVar("T")
SCRIPT_SECONDS = 180


class CannotCheck(Exception):
    """A check applies to the change, and could not be carried out."""

    def __init__(self, why: str, detail: str = "") -> None:
        super().__init__(one_line(why, 300))
        self.detail = clip(detail)


class NoLongerCheckable(CannotCheck):
    """The same could be carried out on the base, so the change is the cause."""

    def __init__(self, cause: CannotCheck, needs_something_new: bool) -> None:
        super().__init__(str(cause), cause.detail)
        self.needs_something_new = needs_something_new


class ScriptFailed(CannotCheck):
    """One of the runtime's scripts ended without an answer."""

    def __init__(self, why: str, detail: str, refused: set[str]) -> None:
        super().__init__(why, detail)
        self.refused = refused  # the addresses that the sandbox kept it from


@dataclass(frozen=True, eq=False)
class Subject:
    executor: Executor
    base: Project
    head: Project
    files_read: Callable[[], Container[str]] = tuple  # the data files that the source read during the tests

    @property
    def workspace(self) -> Workspace:
        return self.executor.workspace

    @property
    def change(self) -> Change:
        return self.workspace.change

    @property
    def python(self) -> Python:
        return self.workspace.python

    @cached_property
    def touched(self) -> list[str]:
        old, new = self.base.tree.entries, self.head.tree.entries
        return sorted(path for path in {*old, *new} if old.get(path) != new.get(path) and not path.startswith("../"))

    @cached_property
    def touched_sources(self) -> list[str]:
        """Added, edited or removed."""
        paths = [p for p in self.touched if (self.head if p in self.head.tree else self.base).layout.is_source(p)]
        for side in (self.base, self.head):
            side.tree.load(paths)
        return paths

    def old_path(self, path: str) -> str:
        return self.change.old_path(path)

    @cached_property
    def changed_top_levels(self) -> dict[str, list[str] | None]:
        """The source files that differ outside the bodies of their functions, with what they have there now."""
        after = {path: _top_level(self.head, path) for path in self.touched_sources}
        return {path: code for path, code in after.items() if code != _top_level(self.base, path)}

    @cached_property
    def changed_at_import(self) -> list[str]:
        """The source files whose edits may change what an import does."""
        return [
            path
            for path in self.touched_sources
            if path in self.changed_top_levels or edit_may_run_at_import(self.base, self.head, path)
        ]

    @cached_property
    def new_imports(self) -> list[tuple[str, Import]]:
        """The imports that a file did not have before, or not in that way."""
        found = []
        for path in self.touched_sources:
            had = {(each.full_name, each.when) for each in self.base.imports(path)}
            found += [(path, each) for each in self.head.imports(path) if (each.full_name, each.when) not in had]
        return found

    def unless_known_clean(self, name: str, work: Callable[[], Iterable[Finding]], *inputs: object) -> list[Finding]:
        """Do `work`, unless it found nothing before and only tests and the product's functions have changed since.

        Not for work that imports the project, since nothing records what an import depends on.
        """
        head = self.head
        others = [path for path in self.touched if not (head.is_product(path) or head.layout.is_test(path))]
        state = (self.base.tree, self.changed_top_levels, [(p, head.tree.entries.get(p)) for p in others], inputs)
        entry = self.workspace.cache_entry(f"smoke: {name}", digest(state))
        if entry.get():
            return []
        if not (findings := list(work())):
            entry.put(True)
        return findings

    def on_head(self, work: Callable[[Project], T]) -> T:
        """Do `work`, which runs scripts, for the head. If one gives no answer, the base shows whose fault that is."""
        try:
            return work(self.head)
        except ScriptFailed as error:
            try:
                work(self.base)
            except CannotCheck:
                raise error from None
            raise NoLongerCheckable(error, needs_something_new=bool(error.refused)) from None

    def run_script(self, side: Project, script: str, request: Mapping[str, object]) -> Any:
        """Run one of the runtime's scripts in the sandbox, without the network, and return its answer."""
        return self.watch_script(side, script, request, {})[0]

    def watch_script(
        self, side: Project, script: str, request: Mapping[str, object], variables: Mapping[str, str]
    ) -> tuple[Any, set[str]]:
        """As `run_script`, with more environment variables. Also returns the addresses that it was refused."""
        command = Command(
            runtime_script(self.python, script, ANSWER_FILE),
            stdin=json.dumps(request).encode(),
            timeout=SCRIPT_SECONDS,
            default_variables={**variables, **_variables_for_tests(side)},
            import_roots=list(dict.fromkeys([*self.workspace.import_roots(side.layout), *side.roots])),
        )
        run = self.executor.run(Experiment(side.tree, command=command, purpose="smoke"))
        try:
            return json.loads(run.answer), run.refused()
        except ValueError:
            last_line = run.output.rpartition("\n")[2] or f"exit status {run.code}"
            why = f"it was not done in {SCRIPT_SECONDS} s" if run.timed_out else last_line
            raise ScriptFailed(why, run.output, run.refused()) from None


def _top_level(side: Project, path: str) -> list[str] | None:
    return [ast.dump(part) for part in top_level_code(file)] if (file := side.file(path)) else None


def _variables_for_tests(side: Project) -> dict[str, str]:
    """Those that the project sets with pytest-env. Its code may not load without them."""
    listed = side.layout.pytest_options.get("env", ())
    lines = listed.splitlines() if isinstance(listed, str) else tool_settings.words(listed)
    table = side.setting("tool.pytest_env", {})
    found = {name: str(value) for name, value in table.items() if not isinstance(value, dict | list)}
    return found | {m[1]: m[2] for line in lines if (m := re.fullmatch(r"\s*(?:[DR]:)*(\w+) *= *(.*)", line))}


def line_of(tree: Tree, path: str, text: str) -> int | None:
    """The first line that has `text` as a whole word. As in a package's name, case and separators do not matter."""
    word = "[-_.]".join(map(re.escape, re.split("[-_.]", text)))
    content = tree.text(path)
    found = re.search(rf"(?i)(?<![\w-]){word}(?![\w-])", content)
    return content.count("\n", 0, found.start()) + 1 if found else None
