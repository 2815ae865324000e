"""Runs the audit on a schedule, and keeps one issue with its findings."""

from __future__ import annotations

import contextlib
from typing import Any

from gatekeeper import audit
from gatekeeper.errors import GateError, UsageError
from gatekeeper.github import comment, runner
from gatekeeper.github.api import ACTIONS_BOT, Api, Refused
from gatekeeper.github.job import Job
from gatekeeper.repo import settings_file
from gatekeeper.report import Verdict


def run(job: Job) -> int:
    """Returns the step's exit code."""
    head, report_only = "", False
    try:
        change = job.checkout.history()
        head, settings = change.head_sha, settings_file.load(change.head)
        report_only = settings.report_only
        with job.running(change, settings) as context:
            report = audit.run(context)
        code = report.verdict.exit_code
    except (UsageError, GateError) as error:
        report, code = job.undecided(error, head, rungs=()), error.exit_code
    job.tell_runner(report)
    if job.inputs.publish:
        text = job.markdown(report, comment.LONGEST)
        try:
            _identify(job.api)
            job.api.with_retries(lambda: _track(job.api, job.project, text, report.verdict is not Verdict.PASS))
        except GateError as error:
            fix = "; give the job `issues: write`" if isinstance(error, Refused) else ""
            runner.warn(f"the tracking issue was not written: {error}{fix}")
    return 0 if report_only else code


def _identify(api: Api) -> None:
    with contextlib.suppress(Refused):  # GitHub answers this only for a person's token
        api.login = api.call("GET", "/user")["login"]


def _track(api: Api, project: str, text: str, failing: bool) -> None:
    marker = comment.marker(project, "audit")
    body = f"{marker}\n{text}"
    # Search only our own closed issues, since a repository can have many thousands.
    issue = _find(api, marker, state="open") or (
        failing and _find(api, marker, state="closed", creator=api.login or ACTIONS_BOT)
    )
    if issue:
        state = {"state": "open"} if failing else {"state": "closed", "state_reason": "completed"}
        api.call("PATCH", f"issues/{issue['number']}", {"body": body, **state})
    elif failing:
        title = f"Gatekeeper audit: checks {f'in {project} ' if project else ''}need attention"
        api.once("POST", "issues", {"title": title, "body": body})


def _find(api: Api, marker: str, **query: str) -> Any:
    for issue in api.pages("issues", **query):
        user = issue.get("user") or {}
        ours = api.is_ours(user) or (api.login is None and user.get("type") == "Bot")
        if ours and not issue.get("pull_request") and (issue.get("body") or "").startswith(marker):
            return issue
    return None
