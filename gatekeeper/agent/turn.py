"""Runs the gate at the end of a turn, and works out which part of its report is the conversation's doing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from gatekeeper import __version__
from gatekeeper.agent import history
from gatekeeper.agent.old_findings import Earlier, has_failure, without_old
from gatekeeper.agent.start import Start
from gatekeeper.agent.stop import Checked, concerns_the_agent
from gatekeeper.core.schema import SchemaError
from gatekeeper.engine import gate
from gatekeeper.errors import GateError, UsageError
from gatekeeper.repo import snapshot
from gatekeeper.repo.change import Change
from gatekeeper.repo.git import Git
from gatekeeper.report import DETERMINISTIC, Report, storage
from gatekeeper.rungs.context import Options
from gatekeeper.system.cache import Cache
from gatekeeper.trial import location
from gatekeeper.trial.copy import remove

# What can block a tree that equals its base.
_FOUND_WITHOUT_A_CHANGE = ("tests/red-base", "verifiers/")


def check(git: Git, options: Options, start: Start | None) -> Checked:
    if start is None:
        return Checked.all_new(gate.check(options))
    name, base = history.base(git, start, options.base)
    scratch = location.temporary_folder(git.root)
    try:
        change = Change.of_working_tree(git, options.directory, "HEAD", scratch)
        if start.tree:
            snapshot.add_objects(scratch, start.folder)
        checked = _check(replace(change.since(base), base_name=name), options, start)
    finally:
        remove(scratch)
    return replace(checked, base_option=_base_option(git, base))


def _check(change: Change, options: Options, start: Start) -> Checked:
    # A required verifier is the agent's task, so it fails at the start too.
    before = [] if options.require else list(_states_before(change, start))
    if any(state.head_tree == change.head_tree for state in before):
        return Checked.all_new(Report(change.base_sha, change.head_sha, ()))
    report = gate.check(options, change=change)
    if not any(map(concerns_the_agent, report.findings)):
        return Checked.all_new(report)

    if not any(found.rule.startswith(_FOUND_WITHOUT_A_CHANGE) for found in report.findings):
        before = [state for state in before if state.files_in_repository]
    earlier = []
    for state in before:
        with contextlib.suppress(GateError, UsageError):  # with no report on that state, every finding is new
            earlier.append(Earlier(_report_on(state, options, start), _edited(state, change)))
    if has_failure(report) and any(has_failure(each.report) for each in earlier):
        report = gate.check(_to_the_end(options), change=change)  # or an old failure would hide the new ones after it
    return Checked(report, without_old(report, earlier))


def _states_before(change: Change, start: Start) -> Iterator[Change]:
    """The working tree at the start, and the commit of other people's that the agent has moved to, if it has."""
    if start.tree is None:
        return
    git = change.git

    def state(commit: str, tree: str, conflicts: tuple[str, ...] = ()) -> Change:
        # Against a base that was pulled since, an earlier tree would seem to undo what the pull brought.
        base = git.common_ancestor(change.base_sha, commit) or change.base_sha
        return Change(git, change.project, base, commit, tree, True, change.base_name, conflicts)

    if git.attempt("ls-tree", "-r", start.tree).code == 0:  # git may have pruned the objects that the note borrows
        yield state(start.head or git.empty_tree, start.tree, start.conflicts)
    if found := history.found_commit(git, start):
        yield state(found, git.text("rev-parse", f"{found}^{{tree}}"))


def _report_on(state: Change, options: Options, start: Start) -> Report:
    """Judge an earlier state, once for each conversation. The judge's model is not asked about it."""
    up_to = options.up_to if options.up_to in DETERMINISTIC else DETERMINISTIC[-1]
    options = replace(_to_the_end(options), up_to=up_to, affected=False)
    inputs = (__version__, state.base_sha, state.head_tree, state.project, replace(options, directory=state.root))
    entry = Cache(start.folder).entry("report", *inputs)
    with contextlib.suppress(SchemaError):
        return storage.loads(entry.get() or "")
    report = gate.check(options, change=state)
    entry.put(storage.dumps(report))
    return report


def _to_the_end(options: Options) -> Options:
    return replace(options, keep_going=True, fail_fast=False)


def _edited(state: Change, change: Change) -> set[str]:
    return {change.to_root(path) for path, _ in state.head.entries.items() ^ change.head.entries.items()}


def _base_option(git: Git, base: str) -> str:
    """Return what `gatekeeper check` needs as `--base` to use this base; "" if it finds the same one by itself."""
    with contextlib.suppress(GateError, UsageError):
        if git.merge_base(None, "HEAD")[1] == base:
            return ""
    return base[:12] if git.commit(base) else ""
