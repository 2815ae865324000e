"""List every check that one side of the change runs, from each place where a run can start."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace

from gatekeeper.repo.workflows import OTHER_SYSTEMS, jobs, other_systems
from gatekeeper.repo.workflows.files import Files, items, string, table
from gatekeeper.repo.workflows.jobs import Step
from gatekeeper.repo.workflows.runners.pre_commit import CONFIG
from gatekeeper.repo.workflows.script import Script
from gatekeeper.repo.workflows.triggers import Stage, Trigger
from gatekeeper.rungs.integrity.ci import actions
from gatekeeper.rungs.integrity.ci.check import Check
from gatekeeper.rungs.integrity.ci.checks_in_scripts import ALL_TOOLS, CodeEdit, JobScripts
from gatekeeper.rungs.integrity.ci.dry_run import DryRunner

_NEEDED_BY_SUMMARY_JOB = "its place in the `needs` of the job that reports the overall result"


@dataclass(eq=False)
class Inventory:
    files: Files
    runner: DryRunner
    _known: dict[object, tuple[list[Check], JobScripts]] = field(default_factory=dict)

    def checks_in_ci(self, branches: tuple[str, ...]) -> list[Check]:
        """Return the checks that CI and pre-commit run. `branches` are the names that the default branch may have."""
        on_github = [check for job in jobs.read(self.files, branches) for check in self._checks_of_job(job)]
        return list(dict.fromkeys([*on_github, *self._checks_of_other_systems(), *self._checks_of_pre_commit()]))

    def checks_of_commands(self, folder: str, *commands: str) -> list[Check]:
        """Return the checks in the project's files that these commands lead to, when typed in `folder`."""
        found = (check for text in commands for check in self._new_job().checks(Script(text, "", folder=folder)))
        return [check for check in dict.fromkeys(found) if check.path]

    def _new_job(self) -> JobScripts:
        return JobScripts(self.files, self.runner)

    def _checks_of_other_systems(self) -> Iterator[Check]:
        for path in (path for path in OTHER_SYSTEMS if path in self.files):
            for script in other_systems.scripts(self.files, path):
                for check in self._new_job().checks(script):
                    yield replace(check, trigger=Trigger(Stage.ON_PUSH), job=path)

    def _checks_of_pre_commit(self) -> Iterator[Check]:
        config = self.files.document(CONFIG)
        if "ci" in config:  # pre-commit.ci runs the hooks on pull requests, but for those that it is told to skip
            skipped = ",".join(map(string, items(table(config, "ci").get("skip"))))
            yield from self._checks_of_hooks(Stage.ON_PULL_REQUEST, skipped)
        yield from self._checks_of_hooks(Stage.AFTER_MERGE, skipped="")

    def _checks_of_hooks(self, stage: Stage, skipped: str) -> Iterator[Check]:
        script = Script("pre-commit run --all-files", CONFIG, variables=(("SKIP", skipped),))
        for check in self._new_job().checks(script):
            yield replace(check, trigger=Trigger(stage), job=CONFIG)

    def _checks_of_job(self, job: jobs.Job) -> Iterator[Check]:
        scripts = self._new_job()
        requirements = {_NEEDED_BY_SUMMARY_JOB} if job.has_summary_job else set()
        for step in job.steps:
            scripts.code_edits |= {CodeEdit(ALL_TOOLS, how) for how in actions.code_edits(step.uses, step.inputs)}
            check_or_command = actions.check_or_command(step.uses, step.inputs) if step.uses else None
            if isinstance(check_or_command, Check):
                found = [replace(check_or_command, path=step.scope.path, line=step.line)]
            else:
                found, scripts = self._run_step(step.script(check_or_command, scripts.exported), scripts)
            cannot_fail = "" if found and self._is_failed_by_a_later_step(step) else step.scope.cannot_fail
            for check in found:
                yield replace(
                    check,
                    restrictions=check.restrictions | step.scope.restrictions,
                    requirements=check.requirements | requirements,
                    cannot_fail=check.cannot_fail or cannot_fail,
                    trigger=job.trigger,
                    job=job.name,
                )

    def _run_step(self, script: Script, job: JobScripts) -> tuple[list[Check], JobScripts]:
        """Return the step's checks, and the job's state after it.

        The answer is cached, since most steps are the same in every job of a matrix.
        """
        key = (script, tuple(job.exported.items()), job.code_edits)
        if key not in self._known:
            checks = job.checks(script)
            self._known[key] = (checks, copy(job))
        checks, job_afterwards = self._known[key]
        return checks, copy(job_afterwards)  # the next step alters it

    def _is_failed_by_a_later_step(self, step: Step) -> bool:
        """Whether this step's failure is ignored at first, but a later step reads its outcome and fails the job."""

        def fails(outcome: str) -> bool:
            scripts = (later.script(command=None, exported={}) for later in step.after(outcome))
            return any(self._new_job().exit_statuses(script) == {1} for script in scripts)  # it has no way to pass

        return bool(step.scope.cannot_fail) and fails("failure") and not fails("success")
