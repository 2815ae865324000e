"""Finds the job that runs a project's tests, among a repository's workflows."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gatekeeper.github.existing_ci import values
from gatekeeper.github.existing_ci.suite_run import Environment, SuiteRun, suite_run
from gatekeeper.repo.workflows import WORKFLOW, actions
from gatekeeper.repo.workflows.files import Files, inside, items, join, string, table
from gatekeeper.repo.workflows.triggers import Stage, Trigger, combinations, triggers

Step = dict[str, Any]
_DEEPEST = 3  # workflows or actions that call others
_OTHER_SYSTEM = re.compile(r"windows|macos|arm", re.IGNORECASE)
_SPECIAL_JOB = re.compile(
    r"e2e|end.to.end|playwright|browser|bench|nightly|minim|lowest|oldest|downstream|docs?\b", re.I
)
_USUAL_FILE = re.compile(r"/(ci|tests?|main|checks?)\.ya?ml$")
_UNRELEASED = re.compile(r"dev|alpha|beta|rc|nightly|pypy|graal|\dt\b|main|master|pre|lowest|min")
_NAMES_A_CHECK = re.compile(r"lint|docs|typing|mypy|style")
_PYTHON_VERSION = re.compile(r"\b3\.(\d+)")


@dataclass(frozen=True, eq=False)
class TestJob:
    """A job that runs tests, with the values of one combination of its matrix filled in."""

    files: Files
    path: str
    name: str
    entry: dict[str, Any]  # the job, with the workflow's `env` merged in
    steps: list[Step]  # those that run on a pull request, each with the job's `defaults`
    combination: list[str]  # such as "python=3.12"

    def __str__(self) -> str:
        chosen = f", with {', '.join(self.combination)} from its matrix" if self.combination else ""
        return f"the job `{self.name}` of {self.path}{chosen}"

    def run_in(self, step: Step) -> SuiteRun | None:
        """Return the step's run of the tests, if it has one."""
        return suite_run(script_of(step), self.folder_of(step), self.files)

    def folder_of(self, step: Step) -> str:
        """Return the folder where a step starts, from the repository's root."""
        folder = join("", string(step.get("working-directory")).replace("${{ github.workspace }}", ""))
        return folder.removeprefix(self.checkout_folder).lstrip("/") if inside(folder, self.checkout_folder) else folder

    @cached_property
    def checkout(self) -> Step:
        """The step that checks this repository out; empty if there is none."""
        checkouts = (step for step in self.steps if string(step.get("uses")).startswith("actions/checkout@"))
        own = ("", "${{ github.repository }}", "${{ github.event.pull_request.head.repo.full_name }}")
        return next((step for step in checkouts if table(step, "with").get("repository", "") in own), {})

    @property
    def checkout_folder(self) -> str:
        return join("", string(table(self.checkout, "with").get("path")))

    @cached_property
    def runs(self) -> list[SuiteRun]:
        return list(filter(None, map(self.run_in, self.steps)))


def script_of(step: Step) -> str:
    """Return a step's `run`, or the command that a well-known action runs for it."""
    if uses := string(step.get("uses")):
        return actions.command_of(uses, {key: string(each) for key, each in table(step, "with").items()}) or ""
    return string(step.get("run")) if re.match(r"(\S*/)?(ba|z)?sh\b|$", string(step.get("shell"))) else ""


def test_jobs(files: Files, default_branch: str) -> list[TestJob]:
    """Return the jobs that run Python tests on Linux. The likeliest to be the ordinary run comes first."""
    ranked = []
    for path in filter(WORKFLOW.fullmatch, files.tree.files):
        events = list(triggers(files.document(path).get("on"), (default_branch,)))
        for job in _jobs_of(files, path, {}, 0) if events else ():
            if job.runs:
                ranked.append((_rank(job, max(events, key=lambda trigger: trigger.stage)), job))
    return [job for _, job in sorted(ranked, key=lambda each: each[0], reverse=True)]


def _rank(job: TestJob, trigger: Trigger) -> tuple[bool, ...]:
    return (
        trigger.stage >= Stage.ON_PUSH,
        not _SPECIAL_JOB.search(f"{job.path} {job.name}"),
        any(run.environment is not Environment.A_CONTAINER for run in job.runs),
        job.entry.get("continue-on-error", "false") == "false",
        "postgres" in str(job.entry.get("services")),  # where a project is tested with several databases
        bool(job.entry.get("services")),  # the gate runs the whole suite, so it needs the fullest set-up
        bool(_USUAL_FILE.search(job.path)),
        "test" in job.name.lower(),
    )


def _jobs_of(files: Files, path: str, inputs: Mapping[str, str], depth: int) -> Iterator[TestJob]:
    workflow = files.document(path)
    for name, written in table(workflow, "jobs").items():
        known = _best_combination(table(written), {**values.ON_A_PULL_REQUEST, **inputs}, files)
        if known is None:
            continue
        job = values.filled(table(written), known)
        if values.condition(job) is False:
            continue
        if (called := string(job.get("uses"))).startswith("./") and depth < _DEEPEST:
            declared = table(files.document(join("", called)), "on", "workflow_call", "inputs")
            yield from _jobs_of(files, join("", called), _inputs(declared, job), depth + 1)
            continue
        outer = values.filled({key: table(workflow, key) for key in ("env", "defaults")}, known)
        job["env"] = table(outer, "env") | table(job, "env")
        defaults = table(outer, "defaults", "run") | table(job, "defaults", "run")
        steps = [defaults | step if "run" in step else step for step in map(table, items(job.get("steps")))]
        combination = [f"{key.partition('.')[2]}={each}" for key, each in known.items() if key.startswith("matrix.")]
        yield TestJob(files, path, name, job, list(_that_run(steps, files, 0)), combination)


def _best_combination(job: dict[str, Any], known: dict[str, str], files: Files) -> dict[str, str] | None:
    """Return `known` with the matrix's values for Linux and the project's usual Python. None if it never has Linux."""
    matrix = values.filled(table(job, "strategy").get("matrix", {}), known)
    choices = [{f"matrix.{key}".lower(): each for key, each in row.items()} for row in combinations(matrix) or [{}]]
    pinned = _PYTHON_VERSION.findall(files.text(".python-version"))[:1]

    def rank(choice: dict[str, str]) -> tuple[object, ...]:
        minors = [minor for key, each in choice.items() if "py" in key for minor in _PYTHON_VERSION.findall(each)]
        return (
            values.filled(job.get("continue-on-error", "false"), known | choice) in ("false", ""),
            not _UNRELEASED.search(" ".join(choice.values())),
            not _NAMES_A_CHECK.search(" ".join(choice.values())),
            "postgres" in " ".join(choice.values()),  # as among jobs
            minors[:1] == pinned,
            max(map(int, minors), default=0),
        )

    on_linux = [each for each in choices if not _OTHER_SYSTEM.search(str(values.filled(job.get("runs-on"), each)))]
    return known | max(on_linux, key=rank) if on_linux else None


def _that_run(steps: list[Step], files: Files, depth: int) -> Iterator[Step]:
    """Yield the steps that can run. A composite action of the repository that runs the tests is opened up."""
    for step in steps:
        runs = values.condition(step)
        if runs is False:
            continue
        if runs is True:
            step = {key: each for key, each in step.items() if key != "if"}
        inner = _steps_of_action(step, files, depth)
        if any(suite_run(script_of(each), "", files) for each in inner):
            yield from ({**each, "env": table(step, "env") | table(each, "env")} for each in inner)
        else:
            yield step


def _steps_of_action(step: Step, files: Files, depth: int) -> list[Step]:
    uses = string(step.get("uses"))
    path = files.first(uses, "action.yml", "action.yaml") if uses.startswith("./") and depth < _DEEPEST else ""
    if not path:
        return []
    action = files.document(path)
    known = values.ON_A_PULL_REQUEST | _inputs(table(action, "inputs"), step)
    known["github.action_path"] = "${{ github.workspace }}/" + join("", uses)
    steps = values.filled(items(table(action, "runs").get("steps")), known)
    return list(_that_run(list(map(table, steps)), files, depth + 1))


def _inputs(declared: dict[str, Any], caller: dict[str, Any]) -> dict[str, str]:
    given = {name: table(entry).get("default") for name, entry in declared.items()} | table(caller, "with")
    return {f"inputs.{name}".lower(): string(each) for name, each in given.items()}
