"""What each smoke check is given: the project before and after, and a way to run our scripts in either."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from gatekeeper.core.text import clip, one_line
from gatekeeper.project.model import Project
from gatekeeper.repo import tool_settings
from gatekeeper.repo.tree import Tree
from gatekeeper.report import Finding
from gatekeeper.rungs.smoke.project_change import ProjectChange
from gatekeeper.runtime.site.gatekeeper_runtime.events import Warned
from gatekeeper.system.cache import digest
from gatekeeper.testing.command import ANSWER_FILE, Command, runtime_script
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.experiment import Experiment
from gatekeeper.trial.interpreter import Python

T = TypeVar("T")
SCRIPT_SECONDS = 180  # a judgement: enough to load a large project on a slow machine
_MOST_REASON_CHARACTERS = 300
_PYTEST_ENV_LINE = re.compile(r"\s*(?:[DR]:)*(\w+) *= *(.*)")  # "D:" marks a default, and "R:" a raw value


class CannotCheck(Exception):
    """A check applies to the change, and could not be carried out."""

    def __init__(self, why: str, detail: str = "") -> None:
        super().__init__(one_line(why, _MOST_REASON_CHARACTERS))
        self.detail = clip(detail)


class NoLongerCheckable(CannotCheck):
    """A check cannot be carried out on the head and could be on the base, so the change is the cause."""

    def __init__(self, cause: CannotCheck, needs_something_new: bool) -> None:
        super().__init__(str(cause), cause.detail)
        self.needs_something_new = needs_something_new


class ScriptFailed(CannotCheck):
    """One of the runtime's scripts ended without an answer."""

    def __init__(self, why: str, detail: str, refused: set[str]) -> None:
        super().__init__(why, detail)
        self.refused = refused  # the addresses that the sandbox kept it from


class ScriptRun(NamedTuple):
    answer: Any  # its JSON
    refused: set[str]  # the addresses that the sandbox kept it from


class Subject(ProjectChange):
    """A change, with the means to run things in it. Code that only decides takes a `ProjectChange`."""

    def __init__(
        self,
        executor: Executor,
        base: Project,
        head: Project,
        files_read: Callable[[], Container[str]] = tuple,
        warnings: Callable[[], list[Warned] | None] = lambda: None,
    ) -> None:
        super().__init__(base, head, executor.workspace.change.old_path)
        self.executor = executor
        self.workspace = executor.workspace
        self.files_read = files_read  # the data files that the source read during the tests
        self.warnings = warnings  # of the test run; None if there is no such run

    @property
    def python(self) -> Python:
        return self.workspace.python

    def unless_known_clean(self, name: str, work: Callable[[], Iterable[Finding]], *inputs: object) -> list[Finding]:
        """Do `work`, unless it found nothing before and only tests and the product's functions have changed since.

        Not for work that imports the project, since nothing records what an import depends on.
        """
        head = self.head
        others = [path for path in self.touched if not (head.is_product(path) or head.layout.is_test(path))]
        other_files = [(path, head.tree.entries.get(path)) for path in others]
        state = (self.base.tree, self.changed_top_levels, other_files, inputs)
        was_clean = self.workspace.cache_entry(f"smoke: {name}", digest(state))
        if was_clean.get():
            return []
        findings = list(work())
        if not findings:
            was_clean.put(True)
        return findings

    def on_head(self, work: Callable[[Project], T]) -> T:
        """Return `work(head)`. If one of its scripts gives no answer, try the base to see whose fault that is.

        Raises NoLongerCheckable if the work can be done on the base, and else the head's own ScriptFailed.
        """
        try:
            return work(self.head)
        except ScriptFailed as error:
            try:
                work(self.base)
            except CannotCheck:
                raise error from None
            raise NoLongerCheckable(error, needs_something_new=bool(error.refused)) from None

    def run_script(
        self, side: Project, script: str, request: Mapping[str, object], variables: Mapping[str, str] | None = None
    ) -> ScriptRun:
        """Run one of the runtime's scripts in the sandbox, without the network, perhaps with more `variables`."""
        command = Command(
            runtime_script(self.python, script, ANSWER_FILE),
            stdin=json.dumps(request).encode(),
            timeout=SCRIPT_SECONDS,
            default_variables={**(variables or {}), **_variables_for_tests(side)},
            import_roots=list(dict.fromkeys([*self.workspace.import_roots(side.layout), *side.roots])),
        )
        run = self.executor.run(Experiment(side.tree, command=command, purpose="smoke"))
        try:
            return ScriptRun(json.loads(run.answer), run.refused())
        except ValueError:
            last_line = run.output.rpartition("\n")[2] or f"exit status {run.code}"
            why = f"it was not done in {SCRIPT_SECONDS} s" if run.timed_out else last_line
            raise ScriptFailed(why, run.output, run.refused()) from None


def _variables_for_tests(side: Project) -> dict[str, str]:
    """Return the environment variables that the project sets with pytest-env. Its code may not load without them."""
    listed = side.layout.pytest_options.get("env", ())
    lines = listed.splitlines() if isinstance(listed, str) else tool_settings.words(listed)
    table = side.setting("tool.pytest_env", {})
    found = {name: str(value) for name, value in table.items() if not isinstance(value, dict | list)}
    assignments = filter(None, map(_PYTEST_ENV_LINE.fullmatch, lines))
    return found | {assignment[1]: assignment[2] for assignment in assignments}


def line_of(tree: Tree, path: str, text: str) -> int | None:
    """The first line that has `text` as a whole word. As in a package's name, case and separators do not matter."""
    word = "[-_.]".join(map(re.escape, re.split("[-_.]", text)))
    content = tree.text(path)
    found = re.search(rf"(?i)(?<![\w-]){word}(?![\w-])", content)
    return content.count("\n", 0, found.start()) + 1 if found else None
