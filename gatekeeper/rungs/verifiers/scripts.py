"""Find check scripts outside the verifiers' folder, and report those that have no bad case."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator

from gatekeeper.repo import globs
from gatekeeper.repo.change import Change
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.repo.workflows import suite_scripts
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import SCRIPT_FOLDERS, shell
from gatekeeper.rungs.verifiers.dependencies import dependencies_of, is_app_code
from gatekeeper.rungs.verifiers.proving import prove
from gatekeeper.rungs.verifiers.runner import Question, ask_one
from gatekeeper.rungs.verifiers.verifier import Verifier, at_head

_WORKFLOW = re.compile(r"(\.\./)*\.github/(workflows/[^/]+|actions/.+/action)\.ya?ml")
_CHECKS = re.compile(
    r"\b(check(?! ?(out|in|sum|point|list|box|mate)s?\b)(?!point|sum)\w*|(?!health|pay)\w+checks?"
    r"|verif(y\w*|iers?|ication)|validat\w+|lint(er|ing)?|assert|enforce|forbid|ensure (no|all|every))\b"
)
_MAY_CHECK = re.compile(r"\b(audit|guard|gate|ensure|sanity|scan|detect|compare)\b")
_DOES_WORK = re.compile(
    r"\b(build|deploy|release|publish|install|set ?up|bootstrap|upload|download|fetch|gen(erate)?|make|prepare|notify"
    r"|sync|update|bump|migrate|seed|start|stop|wait|clean(up)?|package|report|post|comment|label|bench(mark)?s?|push"
    r"|tests?|pytest|cov(erage)?|check ?out|checksums?|create|render|export|send|init|configure|cache|format|docs)\b"
)
_CAN_FAIL = re.compile(r"\b(exit|SystemExit) ?\(? ?(?!0\b)[\w\"'$]|^\s*assert\b", re.MULTILINE)


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)).lower()


def _is_standalone_script(layout: Layout, path: str) -> bool:
    elsewhere = layout.is_verifier(path) or layout.is_test(path) or path.startswith("../")
    is_script = not elsewhere and shell.is_script(layout.tree, path)
    return is_script and not suite_scripts.only_runs_the_suite(path, layout.tree.text(path))  # the tests are its cases


def is_named_as_check(layout: Layout, path: str) -> bool:
    *folders, name = path.split("/")
    at = next((n for n, folder in enumerate(folders) if folder in SCRIPT_FOLDERS), None)
    is_foreign = at and folders[0] in ("docs", "examples", "vendor", "node_modules")
    if at is None or is_foreign or name.startswith(("_", "test_")):
        return False
    words = _words(" ".join([*folders[at + 1 :], posixpath.splitext(name)[0]]))
    if not (_CHECKS.search(words) or _MAY_CHECK.search(words)) or not _is_standalone_script(layout, path):
        return False
    text = layout.tree.text(path)
    in_package = f"{posixpath.dirname(path)}/__init__.py" in layout.tree
    library = in_package and name.endswith(".py") and not re.search(r"__main__|\bexit\(|SystemExit", text)
    if library or (at and is_app_code(layout, path)):
        return False
    return bool(_CHECKS.search(words) or _CAN_FAIL.search(text))


def _workflow_steps(change: Change, tree: Tree) -> Iterator[tuple[str, str, str]]:
    """Each script that a workflow runs, with its step's name and its job's."""
    from gatekeeper.repo.workflows import files, jobs  # imported late: most changes do not need a YAML parser

    try:
        found = jobs.read(files.Files.of(tree, change))
    except (files.Unreadable, RecursionError):
        return  # the integrity rung holds a change that makes the workflows unreadable
    steps = {
        (step.run, step.folder, f"{step.entry.get('name', '')} {step.entry.get('id', '')}", job.name.partition(" ")[2])
        for job in found
        for step in job.steps
    }
    for command, folder, name, job in sorted(steps):
        start = change.from_root(folder or ".")
        for script in shell.scripts_started(tree, command.replace(f"{files.ROOT}/", ""), start):
            yield script, _words(name), _words(job)


def _is_checking_step(layout: Layout, script: str, step: str, job: str) -> bool:
    """Decide by the name of the script, then of the step, then of the job, and last by whether it can fail."""
    if not _is_standalone_script(layout, script) or is_app_code(layout, script) or script in ("setup.py", "manage.py"):
        return False
    name = _words(posixpath.splitext(posixpath.basename(script))[0])
    if _CHECKS.search(name) or (_CHECKS.search(step) and not re.search(r"\btests?\b", name)):
        return True
    if _DOES_WORK.search(f"{name} {step}") or re.search(r"deploy|release|publish", job):
        return False
    return bool(_CHECKS.search(job) or _CAN_FAIL.search(layout.tree.text(script)))


def files_in_repository(context: Context) -> list[str]:
    """Every check script of the head."""
    layout = context.layout
    found = {path for path in layout.tree.files if is_named_as_check(layout, path)}
    found |= {step[0] for step in _workflow_steps(context.change, layout.tree) if _is_checking_step(layout, *step)}
    return sorted(path for path in found if not globs.covers(context.config.verifiers.ignore, path))


def added(context: Context) -> list[str]:
    """The check scripts that the change adds, or that it has a workflow start running. A moved one is not new."""
    change, layout = context.change, context.layout
    found = {file.path for file in change.files if file.old is None and is_named_as_check(layout, file.path)}
    steps = []
    if any(_WORKFLOW.fullmatch(file.new or "") for file in change.files_in_repository):
        steps = [step for step in _workflow_steps(change, change.head) if _is_checking_step(layout, *step)]
    if steps:
        before = {change.renames.get(script, script) for script, _, _ in _workflow_steps(change, change.base)}
        found |= {script for script, _, _ in steps} - before
    return sorted(path for path in found if not globs.covers(context.config.verifiers.ignore, path))


def verifiers_running(context: Context, script: str) -> list[Verifier]:
    verifiers = context.once(at_head).values()
    return [v for v in verifiers if v.runnable and (script in v.programs or script in dependencies_of(v).own)]


def unproven(context: Context, scripts: Iterable[str]) -> Iterator[Finding]:
    """Scripts that no verifier's bad case depends on. A verifier that is not proven has its own findings."""
    for script in scripts:
        proofs = prove(context, verifiers_running(context, script))
        if any(proof.failures(context) or _depends_on(context, proof.verifier, script) for proof in proofs):
            continue
        message = f"check script {script} has no committed bad case"
        if proofs:
            message += f": verifier '{proofs[0].verifier.name}' rejects its bad cases just as well without it"
        name = _words(posixpath.splitext(posixpath.basename(script))[0]).strip().replace(" ", "-")
        run = f"{shell.INTERPRETERS.get(posixpath.splitext(script)[1].lower(), '')} {script}".strip()
        fix = (
            f"run `gatekeeper verifier new {name} --command '{run}'` and commit a case that it must reject; "
            "if it is not a check, list it under [verifiers] ignore"
        )
        yield finding("verifiers/no-bad-case", message, script, fix=fix)


def _depends_on(context: Context, verifier: Verifier, script: str) -> bool:
    emptied = verifier.layout.code.overlay({script: b"#!/bin/sh\n" if not script.endswith(".py") else b""})
    return any(not ask_one(context, Question(verifier, case, tree=emptied)).rejected for case in verifier.bad)
