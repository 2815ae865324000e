"""Runs the action on a pull request or a merge group: it checks the change, then publishes the verdict."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from gatekeeper.core.settings import Config
from gatekeeper.core.text import name_some
from gatekeeper.engine import gate
from gatekeeper.engine.ladder import stopped_at
from gatekeeper.engine.policy import Policy
from gatekeeper.errors import GateError, UsageError
from gatekeeper.github import comment, comment_state, runner, saved_reports, scope
from gatekeeper.github.api import Refused
from gatekeeper.github.checkout import at_head, parts_at_head
from gatekeeper.github.comment import Comment
from gatekeeper.github.comment_state import CommentState
from gatekeeper.github.confinement import in_container
from gatekeeper.github.job import Job
from gatekeeper.github.linked_issues import LinkedIssues, verifiers_named
from gatekeeper.github.localhost import with_advice_on_localhost
from gatekeeper.github.reviews import PullReviews
from gatekeeper.github.status import CommitStatus
from gatekeeper.github.subject import SHA, Subject
from gatekeeper.render.escape import inline
from gatekeeper.repo import settings_file
from gatekeeper.repo.change import Change
from gatekeeper.repo.tree import Tree
from gatekeeper.report import APPROVALS, DETERMINISTIC, REVIEWS, Report, Verdict
from gatekeeper.rules import finding
from gatekeeper.rules.severity import with_severities
from gatekeeper.rungs.context import Context

_REPORT_ONLY = "**Report only:** this verdict blocks nothing while `report_only` is set."
_READ_ONLY = "This job's token cannot write, so there is no status and no comment from it."
_FOR_FORKS = "For a fork, they come from the second workflow that `gatekeeper init` writes."
_NO_REQUIREMENT = "integrity/requirement-removed"


def run(job: Job) -> int:
    """Returns the step's exit code."""
    subject = Subject.of(job.event, job.api)
    if subject is None:
        return _nothing_to_do("the pull request is closed, or has a newer commit")
    foreign = job.event.name == "pull_request_target" and subject.pull and subject.pull.from_fork
    if job.inputs.may_run_the_change and (foreign or job.event.name == "workflow_run"):
        fix = "check it on pull_request, and pass its saved report here as `reports`"
        raise UsageError(f"a {job.event.name} job holds secrets, so it must not run a fork's code; {fix}")
    if job.inputs.reports and subject.superseded(job.api):
        raise GateError(f"nothing is published: {subject.head[:7]} is no longer the pull request's current head")
    status = CommitStatus(job.api, subject.head, job.project, job.event.run_url, subject.queued)
    if job.event.trigger.get("id") and status.was_decided_by(f"{job.event.url}/actions/runs/{job.event.trigger['id']}"):
        return _nothing_to_do("the first workflow has published the verdict itself")
    issues = LinkedIssues(job.api, job.event, subject.pull) if subject.pull else None
    return _Run(job, subject, status, issues, writable=job.inputs.publish).run()


def _nothing_to_do(why: str) -> int:
    runner.log(f"Nothing to do: {why}.")
    runner.output(checked="false")
    return 0


def _left_for_the_next_job() -> int:
    runner.log("This commit has to be checked, and the next job does that.")
    runner.output(**{"checked": "false", "needs-check": "true"})
    return 0


@dataclass
class _Run:
    job: Job
    subject: Subject
    status: CommitStatus
    issues: LinkedIssues | None
    writable: bool
    settings: Config = field(default_factory=Config)
    memory: CommentState | None = None
    remarks: list[str] = field(default_factory=list)

    def run(self) -> int:
        job = self.job
        try:
            self.subject = job.checkout.with_current_base(self.subject)
            change = job.checkout.change(self.subject)
            policy = Policy.of(change)
            self.settings = _trusted_settings(job.checkout.base_tree(self.subject))
            if why := scope.why_not_checked(self.subject, change, self.settings.branches, job.api, job.checkout):
                return self.not_checked(why, change)
            report = self.decide(change, policy)
            if report is None:
                return _left_for_the_next_job()
            code = report.verdict.exit_code
        except (UsageError, GateError) as error:
            report, code = job.undecided(error, self.subject.head), error.exit_code
        except Exception as error:  # even a crash must end with a status
            crash = GateError(f"Gatekeeper itself failed: {type(error).__name__}: {error}")
            report, code = job.undecided(crash, self.subject.head), crash.exit_code
        if self.settings.report_only:
            self.remarks.append(_REPORT_ONLY)
        delivered = self.publish(report)
        job.tell_runner(report, *self.remarks)
        if self.settings.report_only:
            return 0
        if report.verdict is Verdict.HOLD and not job.inputs.fail_on_hold:
            code = 0  # the pending status blocks in the job's place
        return code or (0 if delivered else GateError.exit_code)

    def not_checked(self, why: str, change: Change) -> int:
        def write() -> None:
            if self.status.not_checked(why) and self.subject.pull and not self.subject.queued:
                with contextlib.suppress(GateError):  # the comment is about the error that was just replaced
                    Comment(self.job.api, self.subject.pull.number, self.job.project).remove()

        delivered = self.write(write)
        runner.log(f"Not checked: {why}")
        runner.summarise(f"Gatekeeper has not checked this commit: {inline(why)}.")
        report = Report(change.base_sha, self.subject.head, (), change.project)
        runner.output(verdict=report.verdict, checked="false", report=runner.save(report, self.job.event.workspace))
        return 0 if delivered else GateError.exit_code

    def decide(self, change: Change, policy: Policy) -> Report | None:
        """None if this job only sorts the events, and the change has to be checked."""
        job, subject = self.job, self.subject
        earlier = self.begin()
        required = self.required_verifiers(change)
        # A verdict that an earlier release stored may lack a rung. Then the change is checked again.
        complete = earlier and all(map(earlier.rung, DETERMINISTIC))
        if earlier and complete and job.event.code_is_unchanged and earlier.required == required:
            runner.log("This commit already has a verdict, so only the reviews are read again.")
            return self.conclude(earlier, change, APPROVALS) if job.inputs.publish else earlier
        if job.inputs.triage:
            return None
        if job.inputs.reports:
            with job.reading(change, policy.ruling) as context:
                paths = map(job.event.find, job.inputs.reports)
                report = saved_reports.merged(paths, subject.head, context, required)
                workflow = job.event.trigger.get("path", "").partition("@")[0]
                report = saved_reports.guarded(report, context, policy.objection, workflow)
        else:
            if not job.checkout.prepare(subject, change):
                runner.warn("the pull request's earlier commits could not be fetched; check out with `fetch-depth: 0`")
            claims = self.issues.claims() if self.issues else ()
            with job.running(change, policy.ruling, required, claims) as context:
                report = gate.examine(context, policy, runner.progress)
                rungs = tuple(at_head(rung, change, subject.head) for rung in report.rungs)
                if in_container(job.event.workspace):
                    rungs = tuple(map(with_advice_on_localhost, rungs))
                changes = parts_at_head(report.changes, change, subject.head)
                report = replace(report, head=subject.head, rungs=rungs, changes=changes)
                if self.settings.judge.probes and not self.why_no_probes:  # they need the installed project
                    return self.review(report, change, earlier, context)
        return self.review(report, change, earlier)

    @property
    def why_no_probes(self) -> str:
        if self.subject.pull and self.subject.pull.from_fork:
            return "a job that holds the judge's key must not run a fork's code"
        return "the job that publishes saved reports runs none of the change's code" if self.job.inputs.reports else ""

    def review(self, report: Report, change: Change, earlier: Report | None, running: Context | None = None) -> Report:
        """Add the rungs that follow the deterministic ones."""
        if not self.job.inputs.publish:
            return report
        report = self.hold_removed_requirements(report, change)
        # In a merge queue the pull request's reviews stand, since a model may not answer twice alike.
        standing = earlier.rungs if self.subject.queued and earlier and not stopped_at(earlier.rungs) else ()
        kept = {rung.name: rung for rung in standing if rung.name in REVIEWS}
        report = replace(report, rungs=(*report.rungs, *kept.values()))
        return self.conclude(report, change, tuple(name for name in REVIEWS + APPROVALS if name not in kept), running)

    def required_verifiers(self, change: Change) -> tuple[str, ...]:
        if self.issues is None:
            return ()
        try:
            return tuple(sorted(self.issues.verifiers()))
        except GateError as error:
            if self.job.inputs.publish and change.base.under(self.settings.verifiers.folder):
                raise
            runner.warn(str(error))  # there is no verifier to require, or the job that publishes will look again
            return tuple(sorted(set(verifiers_named(self.issues.description))))

    def hold_removed_requirements(self, report: Report, change: Change) -> Report:
        """An agent can edit the description, so a person must approve the removal of a `Verifier:` line."""
        memory, folder = self.memory or CommentState(), self.settings.verifiers.folder.rstrip("/")
        known = sorted(name for name in {*memory.required, *report.required} if change.base.under(f"{folder}/{name}"))
        self.memory = replace(memory, required=tuple(known))
        removed, rung = [name for name in known if name not in report.required], report.rung("integrity")
        message = f"this pull request had to meet the verifier {name_some(removed)}, and no longer names it"
        found = with_severities([finding(_NO_REQUIREMENT, message)], self.settings)
        if not (removed and rung and found) or stopped_at(report.rungs):
            return report
        others = (other for other in rung.findings if other.rule != _NO_REQUIREMENT)
        return report.with_rung(replace(rung.with_findings((*found, *others)), summary=message))

    def begin(self) -> Report | None:
        """Write the pending status. Returns the gate's own verdict on the pull request's head, if it has one."""
        pull = self.subject.pull
        self.write(self.status.begin)
        self.memory = CommentState()
        with contextlib.suppress(GateError):
            text = Comment(self.job.api, pull.number, self.job.project).read() if pull else ""
            self.memory = CommentState.parse(text)
            report = self.memory.report
            approved_holds, self.memory = self.memory.approved_holds, replace(self.memory, approved_holds={})
            is_for_this_base = (
                pull and report and SHA.fullmatch(report.head) and self.memory.base_branch == pull.base_branch
            )
            if not (pull and report and is_for_this_base and (approved_holds or report.head == pull.head)):
                return None
            if replace(self.status, commit=report.head).digest() != comment_state.digest_of(text):
                return None  # someone has edited the comment
            self.memory = replace(self.memory, approved_holds=approved_holds)
            return report if report.head == pull.head and report.verdict is not Verdict.ERROR else None
        return None

    def conclude(
        self, report: Report, change: Change, rungs: tuple[str, ...], running: Context | None = None
    ) -> Report:
        job, pull, known = self.job, self.subject.pull, self.memory or CommentState()
        judging = rungs != APPROVALS and self.settings.judge.enabled and self.settings.judge.provider
        task = self.issues.task() if self.issues and judging and not stopped_at(report.rungs) else None
        quiet = "no review is requested in a merge queue" if self.subject.queued else None
        quiet = quiet or (None if self.writable else "this job's token cannot ask for a review")
        reviews = PullReviews(job.api, pull, known, quiet) if pull else None
        with contextlib.nullcontext(running) if running else job.reading(change, self.settings) as opened:
            options = replace(opened.options, task=task, kept_probes=known.probes, why_no_probes=self.why_no_probes)
            context = replace(opened.with_config(self.settings), options=options, reviews=reviews)
            report = gate.conclude(report, context, runner.progress, rungs)
        if reviews:
            probes = judge.facts.get("probes", known.probes) if (judge := report.rung("judge")) else known.probes
            self.memory = replace(known, asked=tuple(reviews.asked), reviewed=reviews.reviewed, probes=tuple(probes))
            self.memory = self.memory.with_approvals_of(report)
        for rung in report.rungs:
            if rung.name in REVIEWS and rung.name in rungs:
                report = report.with_rung(at_head(rung, change, self.subject.head))
        return report

    def publish(self, report: Report) -> bool:
        """False if the status should have been written and was not."""
        job, subject, stored = self.job, self.subject, ""
        if self.memory is None:
            self.begin()
        if self.writable and subject.pull and not subject.queued:
            stored = replace(
                self.memory or CommentState(), report=report, base_branch=subject.pull.base_branch
            ).stored()
            text = f"{job.markdown(report, comment.LONGEST - len(stored), *self.remarks)}\n\n{stored}"
            try:
                Comment(job.api, subject.pull.number, job.project).write(text, lambda: subject.superseded(job.api))
            except GateError as error:
                runner.warn(f"the comment was not written: {error}")
        return self.write(lambda: self.status.end(report, comment_state.digest_of(stored), self.settings.report_only))

    def write(self, status: Callable[[], None]) -> bool:
        """False if GitHub is failing. A token that may not write is no failure: forks have no other."""
        try:
            if self.writable:
                status()
        except GateError as error:
            runner.warn(f"the status was not written: {error}")
            if not (isinstance(error, Refused) and error.status in (401, 403, 404)):
                return False
            self.writable = False
            forked = self.subject.pull and self.subject.pull.from_fork
            self.remarks.append(f"{_READ_ONLY} {_FOR_FORKS}" if forked else _READ_ONLY)
        return True


def _trusted_settings(base: Tree) -> Config:
    """The base's settings. A change that fixes broken ones must not choose its approvers or the judge's URL."""
    try:
        return settings_file.load(base)
    except UsageError:
        return Config(branches=("**",))
