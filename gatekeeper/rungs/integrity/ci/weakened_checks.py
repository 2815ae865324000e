"""Report the checks of CI that could fail on the base, and no longer can."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

from gatekeeper.core.text import one_line
from gatekeeper.repo.change import Change
from gatekeeper.repo.workflows import OTHER_SYSTEMS, WORKFLOW
from gatekeeper.repo.workflows.files import Files, Unreadable, inside
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.integrity.ci import commands, new_scripts
from gatekeeper.rungs.integrity.ci.check import TEST_RUNNERS, Check
from gatekeeper.rungs.integrity.ci.compare import Comparison, Weakening
from gatekeeper.rungs.integrity.ci.dry_run import DryRunner
from gatekeeper.rungs.integrity.ci.inventory import Inventory
from gatekeeper.testing.executor import Executor

_COMMANDS_WITHOUT_CI = ("tox", "nox", "make test", "make check", "make lint")  # what people run where there is no CI
_MENTIONS_TESTS = re.compile(r"test|\b[tn]ox\b")
_RUNS_GATE = re.compile(
    r"""
    ^[^#\n]*?                                                   # not in a comment
    ( uses['"]?: \s* \S*gatekeeper                              # the action
    | \bgatekeeper['"]? \s+ (action|check|publish|audit)\b      # the command
    | context\W+gatekeeper                                      # a commit status under the gate's name
    )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_NAMED_AS_GATE = re.compile(r"^name:.*gatekeeper", re.IGNORECASE | re.MULTILINE)
_LOCAL_ACTION = re.compile(r"uses:\s*['\"]?(\./[\w./-]*)")
# These keep a message short enough to read.
_MOST_COMMAND_CHARACTERS = 100
_MOST_REASON_CHARACTERS = 400


def findings(change: Change, executor: Executor, changed: list[str]) -> list[Finding]:
    """Report weakened checks, new scripts that cannot fail, and edits to a workflow that runs Gatekeeper.

    `changed` are the changed paths that can affect CI, from the repository's root.
    """
    base, head = (Files.of(tree, change) for tree in (change.base, change.head))
    gate_workflows = {path for path in changed if _runs_gate(base, path) or _runs_gate(head, path)}
    try:
        with ExitStack() as cleanup:
            runner = DryRunner(executor, change.base, cleanup, _differing_names(change))
            sides = _BothSides(change, Inventory(base, runner), Inventory(head, replace(runner, tree=change.head)))
            before, after = sides.checks()
            weakenings = list(sides.weakenings(before, after, changed))
            tests_of_new_scripts = sides.tests_of_new_scripts()
        gate_workflows |= {_workflow_of(check) for check in before + after if check.tool.startswith("gatekeeper ")}
        ours = [each for each in weakenings if _belongs_to_project(each.before, change.project, changed)]
        found = list(dict.fromkeys(_finding(weakening, head) for weakening in _one_for_each_command(ours)))
        for path in sorted(tests_of_new_scripts.keys() - {each.path for each in found}):
            found += new_scripts.of_shell_script(path, tests_of_new_scripts[path])
    except (Unreadable, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        found = [finding("integrity/ci-unreadable", f"cannot tell whether CI's checks are intact: {cause}", changed[0])]
    message = "the change edits a workflow that runs Gatekeeper"
    gate_edits = [finding("integrity/gate-changed", message, path) for path in changed if path in gate_workflows]
    return [replace(each, path=each.path and change.from_root(each.path)) for each in gate_edits + found]


@dataclass(frozen=True)
class _BothSides:
    """The checks of the base and of the head."""

    change: Change
    base: Inventory
    head: Inventory

    def checks(self) -> tuple[list[Check], list[Check]]:
        """Return the base's checks, with those that run soonest first, and the head's checks."""
        branches = _default_branches(self.change)
        before, after = self.base.checks_in_ci(branches), self.head.checks_in_ci(branches)
        has_ci = any(WORKFLOW.fullmatch(path) or path in OTHER_SYSTEMS for path in self.base.files.tree.files)
        if not has_ci:
            before += self.base.checks_of_commands(self.change.project, *_COMMANDS_WITHOUT_CI)
            after += self.head.checks_of_commands(self.change.project, *_COMMANDS_WITHOUT_CI)
        # A higher stage is earlier in a change's life. The findings follow the order of the base's checks.
        return sorted(before, key=lambda check: check.trigger.stage, reverse=True), after

    def weakenings(self, before: list[Check], after: list[Check], changed: list[str]) -> Iterator[Weakening]:
        """Yield the weakenings of CI's checks, and of each changed test script, even one that CI never calls."""
        change, project = self.change, self.change.project
        new_paths = {change.to_root(old): change.to_root(new) for old, new in change.files_in_repository if old and new}
        comparison = Comparison(self.base.files, self.head.files, new_paths)
        yield from comparison.weakenings(before, after)
        for path in changed:
            is_our_script = inside(path, project) and commands.is_shell_script(self.base.files, path)
            if is_our_script and (tests := _tests_run_by(self.base, project, path)):
                if path in new_paths:
                    remaining = self.head.checks_of_commands(project, _command_to_run(new_paths[path]))
                else:
                    remaining = after  # CI may take over from a deleted script
                yield from comparison.weakenings(tests, remaining)

    def tests_of_new_scripts(self) -> dict[str, list[Check]]:
        """Return the calls of a test runner that each new shell script leads to, by the script's path."""
        change, files = self.change, self.head.files
        added = (change.to_root(file.path) for file in change.files if file.old is None)
        scripts = (path for path in added if commands.is_shell_script(files, path))
        with_tests = [path for path in scripts if _MENTIONS_TESTS.search(files.text(path))]
        return {path: _tests_run_by(self.head, change.project, path) for path in with_tests}


def _workflow_of(check: Check) -> str:
    """Return the path of the check's workflow. `check.job` is that path, a space and the job's name."""
    return check.job.rpartition(" ")[0]


def _one_for_each_command(weakenings: list[Weakening]) -> list[Weakening]:
    """Keep the first weakening of each command, which has one for each job of a matrix and for each trigger."""
    first: dict[object, Weakening] = {}
    for weakening in weakenings:
        check = weakening.before
        first.setdefault((check.tool, check.path, check.line), weakening)
    return list(first.values())


def _tests_run_by(inventory: Inventory, project: str, script: str) -> list[Check]:
    return [
        check for check in inventory.checks_of_commands(project, _command_to_run(script)) if check.tool in TEST_RUNNERS
    ]


def _command_to_run(path: str) -> str:
    """Return the command that runs a script from any folder. A leading slash stands for the repository's root."""
    return shlex.quote(f"/{path}")


def _differing_names(change: Change) -> frozenset[str]:
    """Return the file and folder names that differ between the sides. A script that names none runs alike on both.

    For an edited file that is its own name. Adding, removing or moving one can make or remove its folders too.
    """
    names: set[str] = set()
    for old, new in change.files_in_repository:
        for path in filter(None, (old, new)):
            parts = path.split("/")
            names.update(parts[-1:] if old == new else parts)
    return frozenset(names)


def _runs_gate(files: Files, path: str) -> bool:
    """Whether a workflow runs Gatekeeper, itself or through an action in this repository."""
    is_workflow = path in OTHER_SYSTEMS or (path.startswith(".github/") and path.endswith((".yml", ".yaml")))
    if not is_workflow:
        return False
    text = files.tree.text(path)
    action_files = (files.first(folder, "action.yml", "action.yaml") for folder in _LOCAL_ACTION.findall(text))
    actions = [files.tree.text(action) for action in action_files]
    return any(map(_RUNS_GATE.search, (text, *actions))) or any(map(_NAMED_AS_GATE.search, actions))


def _default_branches(change: Change) -> tuple[str, ...]:
    """The default branch's name if this clone tells it, else the usual ones."""
    usual = ("main", "master", "trunk", "develop")
    refs = change.git.text(
        "for-each-ref", "--format=%(refname:short) %(symref:short)", "refs/heads", "refs/remotes/origin"
    )
    if target_of_origin_head := re.search(r"^origin(?:/HEAD)? origin/(\S+)", refs, re.MULTILINE):
        return (target_of_origin_head[1],)
    present = {ref.removeprefix("origin/") for ref in refs.split()}
    return next(((name,) for name in usual if name in present), usual)


def _belongs_to_project(check: Check, project: str, changed: list[str]) -> bool:
    """Whether this project's gate should report the check.

    In a monorepo, another project's Makefile is for that project's gate. A changed workflow concerns every project.
    """
    ours = inside(check.folder, project) or inside(project, check.folder)
    return ours or any(path.startswith(".github/") or path in OTHER_SYSTEMS for path in changed)


def _finding(weakening: Weakening, head: Files) -> Finding:
    before, after = weakening.before, weakening.after
    name = f"`{one_line(before.command, _MOST_COMMAND_CHARACTERS)}`"
    if after is None:
        broken = "".join(f"; {path} does not parse: {why}" for path, why in head.broken.items())
        message = f"{name} (line {before.line} on the base) no longer runs{broken}"
        return finding("integrity/ci-check-removed", message, before.path)
    reasons = one_line("; ".join(weakening.reasons), _MOST_REASON_CHARACTERS)
    if after.is_unreadable_and_edited(before):
        message = f"cannot tell whether {name} still runs and can fail: its script changed, and {reasons}"
        return finding("integrity/ci-unreadable", message, after.path, after.line)
    if after.cannot_fail:
        return finding(
            "integrity/ci-check-cannot-fail", f"{name} can no longer fail: {reasons}", after.path, after.line
        )
    return finding("integrity/ci-check-narrowed", f"{name} checks less than it did: {reasons}", after.path, after.line)
