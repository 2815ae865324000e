"""Judges the work that a conversation has left in other worktrees and branches, and adds it to the turn's result."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gatekeeper.agent import history, other_places, turn
from gatekeeper.agent.place import Place
from gatekeeper.agent.start import Start
from gatekeeper.agent.stop import Checked, Decision
from gatekeeper.errors import GateError, UsageError
from gatekeeper.repo.change import Change, project_of
from gatekeeper.repo.git import Git
from gatekeeper.report import Report, RungResult, Status, Verdict
from gatekeeper.rungs.context import Options
from gatekeeper.system.cache import Cache, Entry

_MOST_JUDGED = 4  # at one stop: each may run the whole suite, and the hook has a time limit
_MOST_SETTLED = 200
_ADVICE = "Run `gatekeeper check` there. If that work is not yours, or is given up, leave it and say so."


@dataclass(frozen=True)
class Work:
    """What is new in one other place."""

    report: Report
    settled: Entry  # set once this very tree need not be judged again


def check(git: Git, options: Options, start: Start) -> list[Work]:
    """Judge each place that has work, unless that work is settled."""
    options = replace(options, require=())  # the task need not be done on every branch
    project = project_of(options.directory, git.root)
    works: list[Work] = []
    for place in other_places.find(git, start):
        settled = _settled(place, "", start)
        try:
            with place.opened(project, start) as change:
                settled = _settled(place, change.head_tree, start)
                if settled.get() or not _has_work(git, change, start):
                    continue
                if len(works) >= _MOST_JUDGED:
                    raise GateError(f"the hook judges only {_MOST_JUDGED} other places at a time")
                checked = turn.check_place(place, _with_an_environment(change, git), options, start)
            works.append(Work(_naming(place, checked.new), settled))
        except (GateError, UsageError, OSError) as error:
            if not settled.get():
                works.append(Work(_not_checked(place, str(error)), settled))
    return works


def added_to(checked: Checked, works: list[Work]) -> Checked:
    rungs = tuple(rung for work in works for rung in work.report.rungs)
    if not rungs:
        return checked
    whole, new = (replace(each, rungs=each.rungs + rungs, unchanged=False) for each in (checked.whole, checked.new))
    return replace(checked, whole=whole, new=new)


def settle(works: list[Work], verdict: Verdict, decision: Decision) -> None:
    """Mark the work of which nothing is left to say. Otherwise an abandoned branch would block every later turn."""
    for work in works:
        # A message shows only what decides the verdict, so a failure in one place hides a hold in another.
        was_told = not decision.send_back and work.report.verdict in (Verdict.PASS, verdict)
        if was_told or not work.report.rungs:
            work.settled.put(True)


def _settled(place: Place, tree: str, start: Start) -> Entry:
    return Cache(start.folder).entry("settled", place.name, tree, most_kept=_MOST_SETTLED)


def _has_work(here: Git, change: Change, start: Start) -> bool:
    """Whether it has uncommitted edits, or a commit of the conversation's that the agent's checkout lacks."""
    if change.files_in_repository:
        return True
    tip = change.head_sha
    return tip in history.made_since(here, start, [tip]) and not history.contains(here, "HEAD", tip)


def _with_an_environment(change: Change, here: Git) -> Change:
    """A fresh worktree has no .venv and no other ignored files, so it borrows those of the agent's checkout."""
    if any((folder / ".venv").exists() for folder in (change.root, change.git.root)):
        return change
    return replace(change, git=here.with_env(**change.git.env))


def _naming(place: Place, new: Report) -> Report:
    """Keep the rungs that have something to say, and make each say where."""
    telling = (rung for rung in new.rungs if rung.findings or rung.status is Status.ERROR)
    named = (
        replace(rung, summary=f"in {place.name}: {rung.summary}", detail=f"{rung.detail}\n{_ADVICE}".strip())
        for rung in telling
    )
    return replace(new, rungs=tuple(named))


def _not_checked(place: Place, why: str) -> Report:
    return Report("", "", (RungResult("hook", Status.ERROR, f"the work in {place.name} was not checked: {why}"),))
