"""Recognises check scripts outside the verifiers' folder, by their names and by the workflow steps that run them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from gatekeeper.project.scripts import is_app_code, is_script, scripts_started
from gatekeeper.repo import globs
from gatekeeper.repo.change import Change
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows import suite_scripts
from gatekeeper.rungs.verifiers import SCRIPT_FOLDERS

_WORKFLOW = re.compile(r"(\.\./)*\.github/(workflows/[^/]+|actions/.+/action)\.ya?ml")
_FOLDERS_OF_OTHER_CODE = ("docs", "examples", "vendor", "node_modules")
# The next four are searched for in a name that `words_of` has split.
_CHECKS = re.compile(
    r"\b(check(?! ?(out|in|sum|point|list|box|mate)s?\b)(?!point|sum)\w*|(?!health|pay)\w+checks?"
    r"|verif(y\w*|iers?|ication)|validat\w+|lint(er|ing)?|assert|enforce|forbid|ensure (no|all|every))\b"
)
_MAY_CHECK = re.compile(r"\b(audit|guard|gate|ensure|sanity|scan|detect|compare)\b")
_DOES_OTHER_WORK = re.compile(
    r"\b(build|deploy|release|publish|install|set ?up|bootstrap|upload|download|fetch|gen(erate)?|make|prepare|notify"
    r"|sync|update|bump|migrate|seed|start|stop|wait|clean(up)?|package|report|post|comment|label|bench(mark)?s?|push"
    r"|tests?|pytest|cov(erage)?|check ?out|checksums?|create|render|export|send|init|configure|cache|format|docs)\b"
)
_JOB_THAT_SHIPS = re.compile(r"deploy|release|publish")
# These two are searched for in a script's text.
_CAN_FAIL = re.compile(r"\b(exit|SystemExit) ?\(? ?(?!0\b)[\w\"'$]|^\s*assert\b", re.MULTILINE)
_RUNS_BY_ITSELF = re.compile(r"__main__|\bexit\(|SystemExit")


class _Step(NamedTuple):
    """A script that a workflow runs, with the words of its step's name and of its job's."""

    script: str
    name: str
    job: str


def in_repository(change: Change, layout: Layout, ignore: tuple[str, ...]) -> list[str]:
    """Every check script of the head."""
    found = {path for path in layout.tree.files if looks_like_a_check_script(layout, path)} | _run_as_checks(
        change, layout
    )
    return sorted(path for path in found if not globs.covers(ignore, path))


def added(change: Change, layout: Layout, ignore: tuple[str, ...]) -> list[str]:
    """The check scripts that the change adds, or that it has a workflow start running. A moved one is not new."""
    found = {file.path for file in change.files if file.old is None and looks_like_a_check_script(layout, file.path)}
    edits_a_workflow = any(_WORKFLOW.fullmatch(file.new or "") for file in change.files_in_repository)
    if edits_a_workflow and (run_now := _run_as_checks(change, layout)):
        run_before = {change.renames.get(step.script, step.script) for step in _steps(change, change.base)}
        found |= run_now - run_before
    return sorted(path for path in found if not globs.covers(ignore, path))


def words_of(name: str) -> str:
    """Split a name into lower-case words: "checkLinks" and "check_links" both give "check links"."""
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower()


def words_of_file(path: str) -> str:
    return words_of(posixpath.splitext(posixpath.basename(path))[0])


def looks_like_a_check_script(layout: Layout, path: str) -> bool:
    """Whether it is a standalone script, in a folder of scripts, whose name says that it checks something.

    A clear word such as "check" is enough. With a vaguer one, such as "audit", its code must also be able to fail.
    """
    *folders, name = path.split("/")
    depth = next((number for number, folder in enumerate(folders) if folder in SCRIPT_FOLDERS), None)
    if depth is None or folders[0] in _FOLDERS_OF_OTHER_CODE or name.startswith(("_", "test_")):
        return False
    words = words_of(" ".join([*folders[depth + 1 :], posixpath.splitext(name)[0]]))
    if not (_CHECKS.search(words) or _MAY_CHECK.search(words)):
        return False
    is_inside_the_app = depth > 0 and is_app_code(layout, path)
    if is_inside_the_app or not _is_standalone_script(layout, path) or _is_only_imported(layout.tree, path):
        return False
    return bool(_CHECKS.search(words) or _CAN_FAIL.search(layout.tree.text(path)))


def _is_standalone_script(layout: Layout, path: str) -> bool:
    if layout.is_verifier(path) or layout.is_test(path) or path.startswith("../") or not is_script(layout.tree, path):
        return False
    return not suite_scripts.only_runs_the_suite(path, layout.tree.text(path))  # the tests are such a script's cases


def _is_only_imported(tree: Tree, path: str) -> bool:
    is_in_a_package = path.endswith(".py") and f"{posixpath.dirname(path)}/__init__.py" in tree
    return is_in_a_package and not _RUNS_BY_ITSELF.search(tree.text(path))


def _run_as_checks(change: Change, layout: Layout) -> set[str]:
    """Return the scripts that a workflow runs, and that seem to be checks."""
    return {step.script for step in _steps(change, layout.tree) if _is_a_check(layout, step)}


def _steps(change: Change, tree: Tree) -> Iterator[_Step]:
    from gatekeeper.repo.workflows import files, jobs  # imported late: most changes do not need a YAML parser

    try:
        found = jobs.read(files.Files.of(tree, change))
    except (files.Unreadable, RecursionError):
        return  # the integrity rung holds a change that makes the workflows unreadable
    # The jobs of a matrix repeat their steps.
    distinct = {
        (step.run, step.folder, f"{step.entry.get('name', '')} {step.entry.get('id', '')}", job.name.partition(" ")[2])
        for job in found
        for step in job.steps
    }
    for command, folder, step_name, job_name in distinct:
        for script in scripts_started(tree, command.replace(f"{files.ROOT}/", ""), change.from_root(folder or ".")):
            yield _Step(script, words_of(step_name), words_of(job_name))


def _is_a_check(layout: Layout, step: _Step) -> bool:
    """Whether the step's script is a check, going by its name, the step's, the job's, and whether it can fail."""
    script, script_name = step.script, words_of_file(step.script)
    if not _is_standalone_script(layout, script) or is_app_code(layout, script) or script in ("setup.py", "manage.py"):
        return False
    is_named_for_tests = re.search(r"\btests?\b", script_name)
    if _CHECKS.search(script_name) or (_CHECKS.search(step.name) and not is_named_for_tests):
        return True
    if _DOES_OTHER_WORK.search(f"{script_name} {step.name}") or _JOB_THAT_SHIPS.search(step.job):
        return False
    return bool(_CHECKS.search(step.job) or _CAN_FAIL.search(layout.tree.text(script)))
