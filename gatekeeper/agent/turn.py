"""Runs the gate at the end of a turn, and works out which part of its report is the conversation's doing."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from gatekeeper import __version__
from gatekeeper.agent import earlier_states, history, past_turns
from gatekeeper.agent.old_findings import Earlier, has_failure, identities, without_old
from gatekeeper.agent.place import Place
from gatekeeper.agent.renames import Renames
from gatekeeper.agent.start import Start
from gatekeeper.agent.stop import Checked, concerns_the_agent
from gatekeeper.core.schema import SchemaError
from gatekeeper.engine import gate
from gatekeeper.errors import GateError, UsageError
from gatekeeper.repo.change import Change, project_of
from gatekeeper.repo.git import Git
from gatekeeper.report import DETERMINISTIC, Report, Status, Verdict, storage
from gatekeeper.rungs.context import Options
from gatekeeper.system.cache import Cache

# What can block a tree that equals its base.
_FOUND_WITHOUT_A_CHANGE = ("tests/red-base", "verifiers/")


def check(git: Git, options: Options, start: Start | None) -> Checked:
    if start is None:
        return Checked.all_new(gate.check(options))
    place = Place(git)
    with place.opened(project_of(options.directory, git.root), start) as change:
        checked = check_place(place, change, options, start)
    return replace(checked, base_option=_base_option(git, checked.whole.base))


def check_place(place: Place, opened: Change, options: Options, start: Start) -> Checked:
    name, base = history.base(place, start, options.base)
    change = replace(opened.since(base), base_name=name)
    # A required verifier is the agent's task, so it fails at the start too.
    states = [] if options.require else earlier_states.before(place, change, start)
    turns = {state: past_turns.findings_since(state, place, start) for state in states}
    # To come back to an earlier tree after a turn of work may undo a fix.
    if any(state.head_tree == change.head_tree and not turns[state] for state in states):
        return Checked.all_new(Report(change.base_sha, change.head_sha, ()))
    checked = _compare(change, turns, options, start)
    if _shows_every_finding(checked):
        for state in states:
            findings = map(_renames(state, change).undone, checked.whole.findings)
            past_turns.remember(state, place, start, identities(findings))
    return checked


def _compare(change: Change, turns: dict[Change, list[list[str]]], options: Options, start: Start) -> Checked:
    """Judge the change, and if it matters the earlier states too. `turns` has the findings since each of them."""
    report = gate.check(options, change=change)
    if not any(map(concerns_the_agent, report.findings)):
        return Checked.all_new(report)

    states = list(turns)
    if not any(found.rule.startswith(_FOUND_WITHOUT_A_CHANGE) for found in report.findings):
        states = [state for state in states if state.files_in_repository]
    earlier = []
    for state in states:
        with contextlib.suppress(GateError, UsageError):  # with no report on that state, every finding is new
            then = _report_on(state, options, start)
            earlier.append(Earlier(then, _edited(state, change), _renames(state, change).undone, turns[state]))
    if has_failure(report) and any(has_failure(each.report) for each in earlier):
        report = gate.check(_to_the_end(options), change=change)  # or an old failure would hide the new ones after it
    return Checked(report, without_old(report, earlier))


def _shows_every_finding(checked: Checked) -> bool:
    """A new failure or an error can hide an old finding, which is then not fixed."""
    has_error = any(rung.status is Status.ERROR for rung in checked.whole.rungs)
    return checked.new.verdict is not Verdict.FAIL and not has_error


def _renames(state: Change, change: Change) -> Renames:
    return Renames(change.since(state.head_tree))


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
