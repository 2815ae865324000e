"""Report the checks of CI that could fail on the base, and no longer can."""

from __future__ import annotations

import re
import shlex
from contextlib import ExitStack
from dataclasses import replace

from gatekeeper.core.text import one_line
from gatekeeper.repo.change import Change
from gatekeeper.repo.workflows import OTHER_SYSTEMS, WORKFLOW
from gatekeeper.repo.workflows.files import Files, Unreadable, inside
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.integrity.ci import commands, new_scripts
from gatekeeper.rungs.integrity.ci.check import TESTERS, Check
from gatekeeper.rungs.integrity.ci.compare import Comparison, Weakening
from gatekeeper.rungs.integrity.ci.dry_run import DryRunner
from gatekeeper.rungs.integrity.ci.inventory import Inventory
from gatekeeper.trial.workspace import Workspace

_USUAL_COMMANDS = ("tox", "nox", "make test", "make check", "make lint")
_MENTIONS_TESTS = re.compile(r"test|\b[tn]ox\b")
_RUNS_GATE = re.compile(
    r"^[^#\n]*?(uses['\"]?:\s*\S*gatekeeper|\bgatekeeper['\"]?\s+(action|check|publish|audit)\b|context\W+gatekeeper)",
    re.IGNORECASE | re.MULTILINE,
)


def findings(change: Change, workspace: Workspace, changed: list[str]) -> list[Finding]:
    """`changed` are the paths that can affect CI, from the repository's root."""
    base, head = (Files.of(tree, change) for tree in (change.base, change.head))
    gates = [path for path in changed if _runs_gate(base, path) or _runs_gate(head, path)]
    renames = {change.to_root(old): change.to_root(new) for old, new in change.files_in_repository if old and new}
    comparison, project = Comparison(base, head, renames), change.project
    try:
        with ExitStack() as cleanup:
            runner = DryRunner(workspace, change.base, cleanup, _differing_names(change))
            old, new = Inventory(base, runner), Inventory(head, replace(runner, tree=change.head))
            branches = _default_branches(change)
            before, after = old.checks_in_ci(branches), new.checks_in_ci(branches)
            if not any(WORKFLOW.fullmatch(path) or path in OTHER_SYSTEMS for path in base.tree.files):
                before += old.checks_of_commands(project, *_USUAL_COMMANDS)
                after += new.checks_of_commands(project, *_USUAL_COMMANDS)
            before.sort(key=lambda check: -check.trigger.stage)
            weakened = list(comparison.weakenings(before, after))
            # A script that runs the tests is guarded even if CI does not call it. CI may take over from a deleted one.
            for path in (path for path in changed if inside(path, project) and commands.is_shell_script(base, path)):
                if tests := _tests_run_by(old, project, path):
                    kept = new.checks_of_commands(project, _command_to_run(renames[path])) if path in renames else after
                    weakened += comparison.weakenings(tests, kept)
            added = (change.to_root(file.path) for file in change.files if file.old is None)
            scripts = [p for p in added if commands.is_shell_script(head, p) and _MENTIONS_TESTS.search(head.text(p))]
            of_new_scripts = {path: _tests_run_by(new, project, path) for path in scripts}
        gates += (check.job.rpartition(" ")[0] for check in before + after if check.tool.startswith("gatekeeper "))
        weakenings: dict[object, Weakening] = {}
        for weakening in (
            weakening for weakening in weakened if _belongs_to_project(weakening.before, project, changed)
        ):
            weakenings.setdefault((weakening.before.tool, weakening.before.path, weakening.before.line), weakening)
        found = list(dict.fromkeys(_finding(weakening, head) for weakening in weakenings.values()))
        for path in sorted(of_new_scripts.keys() - {each.path for each in found}):
            found += new_scripts.of_shell_script(path, of_new_scripts[path])
    except (Unreadable, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        found = [finding("integrity/ci-unreadable", f"cannot tell whether CI's checks are intact: {cause}", changed[0])]
    message = "the change edits a workflow that runs Gatekeeper"
    found[:0] = (finding("integrity/gate-changed", message, path) for path in changed if path in gates)
    return [replace(each, path=each.path and change.from_root(each.path)) for each in found]


def _tests_run_by(inventory: Inventory, project: str, script: str) -> list[Check]:
    return [check for check in inventory.checks_of_commands(project, _command_to_run(script)) if check.tool in TESTERS]


def _command_to_run(path: str) -> str:
    return shlex.quote(f"/{path}")


def _differing_names(change: Change) -> frozenset[str]:
    """The names of edited files, and of added or removed ones with their folders."""
    parts = (path.split("/")[-(old == new) :] for old, new in change.files_in_repository for path in (old, new) if path)
    return frozenset(name for names in parts for name in names)


def _runs_gate(files: Files, path: str) -> bool:
    if not (path in OTHER_SYSTEMS or (path.startswith(".github/") and path.endswith((".yml", ".yaml")))):
        return False
    text = files.tree.text(path)
    local = (
        files.first(folder, "action.yml", "action.yaml") for folder in re.findall(r"uses:\s*['\"]?(\./[\w./-]*)", text)
    )
    is_gate = re.compile(r"^name:.*gatekeeper", re.IGNORECASE | re.MULTILINE)
    actions = [files.tree.text(action) for action in local]
    return any(map(_RUNS_GATE.search, (text, *actions))) or any(map(is_gate.search, actions))


def _default_branches(change: Change) -> tuple[str, ...]:
    """The default branch's name if this clone tells it, else the usual ones."""
    usual = ("main", "master", "trunk", "develop")
    refs = change.git.text(
        "for-each-ref", "--format=%(refname:short) %(symref:short)", "refs/heads", "refs/remotes/origin"
    )
    if named := re.search(r"^origin(?:/HEAD)? origin/(\S+)", refs, re.MULTILINE):
        return (named[1],)
    present = {ref.removeprefix("origin/") for ref in refs.split()}
    return tuple(name for name in usual if name in present)[:1] or usual


def _belongs_to_project(check: Check, project: str, changed: list[str]) -> bool:
    """In a monorepo, another project's Makefile is for that project's gate. The workflows are everyone's."""
    ours = inside(check.folder, project) or inside(project, check.folder)
    return ours or any(path.startswith(".github/") or path in OTHER_SYSTEMS for path in changed)


def _finding(weakening: Weakening, head: Files) -> Finding:
    before, after = weakening.before, weakening.after
    name = f"`{one_line(before.command, 100)}`"
    if after is None:
        broken = "".join(f"; {path} does not parse: {why}" for path, why in head.broken.items())
        message = f"{name} (line {before.line} on the base) no longer runs{broken}"
        return finding("integrity/ci-check-removed", message, before.path)
    reasons = one_line("; ".join(weakening.reasons), 400)
    if after.script_digest not in ("", before.script_digest):
        message = f"cannot tell whether {name} still runs and can fail: its script changed, and {reasons}"
        return finding("integrity/ci-unreadable", message, after.path, after.line)
    if after.cannot_fail:
        return finding(
            "integrity/ci-check-cannot-fail", f"{name} can no longer fail: {reasons}", after.path, after.line
        )
    return finding("integrity/ci-check-narrowed", f"{name} checks less than it did: {reasons}", after.path, after.line)
