"""List the jobs and steps that a repository's workflows run, through reusable workflows and composite actions."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gatekeeper.repo.workflows import WORKFLOW, expressions
from gatekeeper.repo.workflows.expressions import Unknown, condition, interpolate, typed
from gatekeeper.repo.workflows.files import ROOT, Files, Unreadable, items, join, string, strings, table
from gatekeeper.repo.workflows.script import Script, shell_flags
from gatekeeper.repo.workflows.triggers import Trigger, combinations, triggers

MOST_JOBS = 5000
_DEEPEST = 4
_RUNNER = {"CI": "true", "GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": ROOT}
_SYSTEMS = {"ubuntu": "Linux", "windows": "Windows", "macos": "macOS"}


@dataclass(frozen=True)
class Scope:
    """What a job or a step inherits."""

    path: str
    known: Mapping[str, Any]
    env: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    restrictions: frozenset[str] = frozenset()
    cannot_fail: str = ""
    depth: int = 0

    def enter(self, entry: dict[str, Any]) -> Scope | None:
        """Inside a workflow, a job or a step; None if its `if:` is false."""
        env = {**self.env, **{key: interpolate(value, self.known) for key, value in table(entry, "env").items()}}
        settled = {f"env.{key}".lower(): value for key, value in env.items() if "$" not in value}
        known = {**self.known, **settled}
        runs, forgiven = condition(entry.get("if"), known), condition(entry.get("continue-on-error"), known, False)
        if runs is False:
            return None
        restrictions = {f"only if `{part}`" for part in runs.parts} if isinstance(runs, Unknown) else set()
        if isinstance(forgiven, Unknown):
            restrictions.add(f"continue-on-error if `{forgiven}`")
        cannot_fail = self.cannot_fail or ("it has continue-on-error" if forgiven is True else "")
        defaults = {**self.defaults, **table(entry, "defaults", "run")}
        return Scope(self.path, known, env, defaults, self.restrictions | restrictions, cannot_fail, self.depth)

    def with_success_of(self, name: str, *fields: str) -> Scope:
        """With an earlier step or job taken to have succeeded."""
        return replace(self, known={**self.known, **{f"{name}.{field}".lower(): "success" for field in fields}})

    def with_context(self, context: str, values: Mapping[str, Any]) -> Scope:
        """With a whole context, such as `matrix`, replaced."""
        known = {key: value for key, value in self.known.items() if key.partition(".")[0] != context}
        known |= {context: None, **{f"{context}.{key}".lower(): typed(value) for key, value in values.items()}}
        return replace(self, known=known)

    def enter_call(self, path: str, declared: dict[str, Any], given: dict[str, Any]) -> Scope:
        """Inside a reusable workflow or a composite action."""
        inputs = {name: string(table(entry).get("default")) for name, entry in declared.items()}
        inputs |= {name: interpolate(value, self.known) for name, value in given.items()}
        return replace(self.with_context("inputs", inputs), path=path, defaults={}, depth=self.depth + 1)


@dataclass(frozen=True)
class Step:
    entry: dict[str, Any]  # as it is written
    scope: Scope  # inside the step
    outer: Scope  # around it
    later: list[Any]  # the steps after it, as they are written

    @property
    def uses(self) -> str:
        return string(self.entry.get("uses"))

    @property
    def inputs(self) -> dict[str, str]:
        return {key: interpolate(value, self.scope.known) for key, value in table(self.entry, "with").items()}

    @property
    def run(self) -> str:
        return self._option("run")

    @property
    def shell(self) -> str:
        return self._option("shell")

    @property
    def folder(self) -> str:
        return join("", self._option("working-directory"))

    @property
    def line(self) -> int:
        return getattr(self.entry.get("run") or self.entry.get("uses"), "line", 1)

    def script(self, command: str | None, exported: dict[str, str]) -> Script:
        """The step's `run`, or the `command` that its action stands for."""
        shell, text = (self.shell, self.run) if command is None else ("", command)
        if shell and not re.match(r"(\S*/)?((ba|z|da)?sh|pwsh|powershell|cmd|msys2|\$\S+)\b", shell):
            text = ""
        flags = shell_flags(shell) if "{0}" in shell else "-e -o pipefail" if shell == "bash" else "-e"
        env = tuple(
            pair for pair in self.scope.env.items() if pair[0] not in exported or pair[0] in table(self.entry, "env")
        )
        folder, failure_ignored = self.folder if command is None else "", bool(re.search(r"\|\||;", shell))
        return Script(text, self.scope.path, self.line, folder, env, failure_ignored=failure_ignored, flags=flags)

    def after(self, outcome: str) -> Iterator[Step]:
        """The later steps that are sure to run, and can fail the job, when this one has that outcome."""
        key = f"steps.{string(self.entry.get('id'))}.outcome".lower()
        outer = replace(self.outer, known={**self.outer.known, key: outcome})
        for entry in map(table, self.later if "id" in self.entry else ()):
            if (scope := outer.enter(entry)) and not scope.cannot_fail and scope.restrictions == outer.restrictions:
                yield Step(entry, scope, outer, [])

    def _option(self, key: str) -> str:
        return interpolate(self.entry.get(key, self.scope.defaults.get(key)), self.scope.known)


@dataclass(frozen=True)
class Job:
    """One job, for one trigger and one combination of its matrix."""

    name: str  # the workflow's path, a space, and the job's key
    steps: list[Step]
    has_summary_job: bool = False  # another job waits for it, to report one result for all
    trigger: Trigger = field(default_factory=Trigger)


def read(files: Files, branches: tuple[str, ...] = ()) -> list[Job]:
    """Every job that can run. `branches` are the names that the default branch may have."""
    paths = [path for path in files.tree.files if WORKFLOW.fullmatch(path)]
    files.tree.load(paths)
    found = []
    for path in paths:
        for trigger in triggers(files.document(path).get("on"), branches):
            for job in _workflow(files, Scope(path, _event(trigger, files.document(path)), _RUNNER)):
                found.append(replace(job, trigger=trigger))
                if len(found) > MOST_JOBS:
                    raise Unreadable(f"the workflows have over {MOST_JOBS} jobs")
    return found


def steps_in(files: Files, path: str) -> Iterator[Step]:
    """The steps of one workflow that can run, whichever event or other workflow starts it."""
    for job in itertools.islice(_workflow(files, Scope(path, {}, _RUNNER)), MOST_JOBS):
        yield from job.steps


def _workflow(files: Files, outer: Scope) -> Iterator[Job]:
    document = files.document(outer.path)
    scope, jobs = outer.enter(document) or outer, table(document, "jobs")
    for name in jobs:
        scope = scope.with_success_of(f"needs.{name}", "result")
    # The job that branch protection requires may be one that only sums up the others.
    summed = {other for name, job in jobs.items() if _is_summary_job(table(job)) for other in _ancestors(name, jobs)}
    for name, job in jobs.items():
        needed = _ancestors(name, jobs, only_skipping=True)
        waited = [scope.enter({"if": table(jobs, other).get("if")}) for other in needed]
        if None in waited:
            continue  # a job that needs a skipped one is skipped too
        start = replace(
            scope, restrictions=scope.restrictions.union(*(other.restrictions for other in waited if other))
        )
        matrix = combinations(table(job, "strategy").get("matrix"))
        for each in [start] if matrix is None else (start.with_context("matrix", values) for values in matrix):
            for found in _job(files, table(job), each):
                yield Job(f"{outer.path} {name}", found.steps, found.has_summary_job or name in summed)


def _job(files: Files, job: dict[str, Any], outer: Scope) -> Iterator[Job]:
    if system := _SYSTEMS.get(interpolate(job.get("runs-on"), outer.known).partition("-")[0].lower()):
        outer = replace(outer, known={**outer.known, "runner.os": system}, env={**outer.env, "RUNNER_OS": system})
    scope, uses = outer.enter(job), string(job.get("uses"))
    if scope is None or not uses.startswith("./") or scope.depth >= _DEEPEST:  # counted even if it has no steps
        entries = [{"uses": job["uses"]}] if uses else items(job.get("steps"))
        yield Job("", list(_steps(files, entries, scope)) if scope else [])
    else:
        declared = table(files.document(join("", uses)), "on", "workflow_call", "inputs")
        yield from _workflow(
            files, replace(scope.enter_call(join("", uses), declared, table(job, "with")), env=_RUNNER)
        )


def _steps(files: Files, entries: list[Any], outer: Scope) -> Iterator[Step]:
    for index, entry in enumerate(map(table, entries)):
        if scope := outer.enter(entry):
            step = Step(entry, scope, outer, entries[index + 1 :])
            outer = outer.with_success_of(f"steps.{string(entry.get('id'))}", "outcome", "conclusion")
            if not step.uses.startswith("./"):
                yield step
            elif scope.depth < _DEEPEST:
                path = files.first(step.uses, "action.yml", "action.yaml")
                action = files.document(path)
                inner = scope.enter_call(path, table(action, "inputs"), table(entry, "with"))
                yield from _steps(files, items(table(action, "runs").get("steps")), inner)


def _event(trigger: Trigger, document: dict[str, Any]) -> expressions.Known:
    known: dict[str, Any] = {"github.event_name": trigger.event, "github.workspace": ROOT}
    if "ready_for_review" in strings(table(document, "on", trigger.event).get("types")):
        known["github.event.pull_request.draft"] = False  # a draft cannot be merged, and is checked once it can
    return known


def _is_summary_job(job: dict[str, Any]) -> bool:
    steps = (table(step) for step in items(job.get("steps")))
    texts = (
        string(value) for step in steps for value in (step.get("run"), step.get("if"), *table(step, "with").values())
    )
    return _runs_regardless(job) and any(re.search(r"needs\.\S+\.result|tojson\(needs", text.lower()) for text in texts)


def _runs_regardless(job: dict[str, Any]) -> bool:
    return bool(re.search(r"always\(|cancelled\(", string(job.get("if"))))


def _ancestors(name: str, jobs: dict[str, Any], only_skipping: bool = False) -> set[str]:
    """The jobs that this one waits for; with `only_skipping`, those whose being skipped would skip it."""
    found: set[str] = set()
    waiting = [name]
    while waiting:
        job = table(jobs, waiting.pop())
        if not (only_skipping and _runs_regardless(job)):
            waiting += (new := set(strings(job.get("needs"))) - found)
            found |= new
    return found
