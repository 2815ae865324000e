"""List every check that one side of the change runs, from each place where a run can start."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gatekeeper.repo.workflows import OTHER_SYSTEMS, jobs, other_systems
from gatekeeper.repo.workflows.files import Files, items, string, table
from gatekeeper.repo.workflows.jobs import Step
from gatekeeper.repo.workflows.runners.pre_commit import CONFIG
from gatekeeper.repo.workflows.script import Script
from gatekeeper.repo.workflows.triggers import Stage, Trigger
from gatekeeper.rungs.integrity.ci import actions
from gatekeeper.rungs.integrity.ci.check import Check
from gatekeeper.rungs.integrity.ci.checks_in_scripts import JobScripts
from gatekeeper.rungs.integrity.ci.dry_run import DryRunner


@dataclass(eq=False)
class Inventory:
    files: Files
    runner: DryRunner
    _known: dict[object, tuple[list[Check], JobScripts]] = field(default_factory=dict)

    def checks_in_ci(self, branches: tuple[str, ...]) -> list[Check]:
        """What CI runs, and what pre-commit does."""
        files = self.files
        found = [check for job in jobs.read(files, branches) for check in self._job(job)]
        for path in filter(files.__contains__, OTHER_SYSTEMS):
            checks = (
                check for script in other_systems.scripts(files, path) for check in self._scripts().checks(script)
            )
            found += (replace(check, trigger=Trigger(Stage.ON_PUSH), job=path) for check in checks)
        is_hosted = "ci" in files.document(CONFIG)  # pre-commit.ci runs it on pull requests
        skipped = ",".join(map(string, items(table(files.document(CONFIG), "ci").get("skip"))))
        for stage, skip in ((Stage.ON_PULL_REQUEST, skipped), (Stage.AFTER_MERGE, ""))[not is_hosted :]:
            hooks = self._scripts().checks(Script("pre-commit run --all-files", CONFIG, variables=(("SKIP", skip),)))
            found += (replace(check, trigger=Trigger(stage), job=CONFIG) for check in hooks)
        return list(dict.fromkeys(found))

    def checks_of_commands(self, folder: str, *commands: str) -> list[Check]:
        """What a person runs by typing these commands in `folder`."""
        found = (check for text in commands for check in self._scripts().checks(Script(text, "", folder=folder)))
        return [check for check in dict.fromkeys(found) if check.path]

    def _scripts(self) -> JobScripts:
        return JobScripts(self.files, self.runner)

    def _job(self, job: jobs.Job) -> Iterator[Check]:
        scripts = self._scripts()
        requirements = (
            {"its place in the `needs` of the job that reports the overall result"} if job.has_summary_job else set()
        )
        for step in job.steps:
            scripts.code_edits |= {("", why) for why in actions.code_edits(step.uses, step.inputs)}
            check_or_command = actions.check_or_command(step.uses, step.inputs) if step.uses else None
            if isinstance(check_or_command, Check):
                found = [replace(check_or_command, path=step.scope.path, line=step.line)]
            else:  # most steps are the same in every job of a matrix
                script = step.script(check_or_command, scripts.exported)
                key = (script, tuple(scripts.exported.items()), scripts.code_edits)
                if key not in self._known:
                    self._known[key] = (scripts.checks(script), replace(scripts))
                found, scripts = self._known[key][0], replace(self._known[key][1])
            cannot_fail = "" if found and self._is_failed_by_a_later_step(step) else step.scope.cannot_fail
            for check in found:
                check = replace(
                    check,
                    restrictions=check.restrictions | step.scope.restrictions,
                    cannot_fail=check.cannot_fail or cannot_fail,
                )
                yield replace(check, requirements=check.requirements | requirements, trigger=job.trigger, job=job.name)

    def _is_failed_by_a_later_step(self, step: Step) -> bool:
        """Whether another step reads the outcome of this one, which may not fail, and fails the job in its place."""

        def fails(outcome: str) -> bool:
            return any(self._scripts().exit_statuses(later.script(None, {})) == {1} for later in step.after(outcome))

        return bool(step.scope.cannot_fail) and fails("failure") and not fails("success")
