"""Writes and reads the commit status, which is the check that a repository requires."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from gatekeeper.core.text import one_line
from gatekeeper.github.api import Api
from gatekeeper.report import Report, Verdict
from gatekeeper.rules import headlines

_STATES = {Verdict.PASS: "success", Verdict.FAIL: "failure", Verdict.ERROR: "error", Verdict.HOLD: "pending"}
_NOT_CHECKED = "Not checked"
_CHECKING = "Checking this commit"
_SETUP_ERROR = "error: setup:"
_DIGEST = "#gatekeeper-"


def context_of(project: str) -> str:
    return f"gatekeeper/{project}" if project else "gatekeeper"


@dataclass(frozen=True)
class CommitStatus:
    api: Api
    commit: str
    project: str
    run_url: str
    queued: bool = False  # the commit is a merge group's

    def begin(self) -> None:
        """Write `pending` first, so that a crash cannot leave an earlier success in place."""
        self._write("pending", _CHECKING)

    def end(self, report: Report, digest: str, report_only: bool) -> None:
        """`digest` is of the state in the comment. It shows later edits, since a status cannot be edited."""
        deciding = next((rung for rung in report.rungs if rung.status.value == report.verdict.value), None)
        if report.verdict is Verdict.PASS or deciding is None:
            lifters = sorted({login for rung in report.rungs for login in rung.lifted_by})
            description = (
                f"pass: holds lifted by {', '.join(lifters)}" if lifters else "pass: no rung found a reason to block"
            )
            if unchecked := headlines.not_checked(report):
                description += f"; not checked: {unchecked}"
        else:
            lead = "hold: needs an approval" if report.verdict is Verdict.HOLD else report.verdict
            description = f"{lead}: {deciding.name}: {deciding.summary}"
        if report_only:
            self._write("success", f"Report only. Verdict {description}", digest)
        elif self.queued and report.verdict is Verdict.HOLD:  # `pending` would stall the queue until its time-out
            why = "a merge queue cannot wait for an approval; approve the pull request, then queue it again"
            self._write("failure", f"hold: {why} ({deciding.name if deciding else ''})", digest)
        else:
            self._write(_STATES[report.verdict], description, digest)

    def not_checked(self, why: str) -> bool:
        """Write a success, unless another pull request with this commit has a verdict or is being checked.

        An error from before the ladder, such as a failed fetch, is not a verdict. Returns True if one was replaced.
        """
        said = [status.get("description") or "" for status in self._history()]
        if said[:1] == [_CHECKING] or not all(s.startswith((_NOT_CHECKED, _CHECKING, _SETUP_ERROR)) for s in said):
            return False
        self._write("success", f"{_NOT_CHECKED}: {why}")
        return bool(said) and said[0].startswith(_SETUP_ERROR)

    def digest(self) -> str | None:
        """The digest that was written with our latest verdict on this commit."""
        ours = (status for status in self._history() if self.api.is_ours(status.get("creator")))
        return next((url.partition(_DIGEST)[2] for s in ours if _DIGEST in (url := s.get("target_url") or "")), None)

    def was_decided_by(self, run_url: str) -> bool:
        """Whether the run at `run_url` wrote a final status other than `error`."""
        last = next((s for s in self._history() if (s.get("target_url") or "").partition("#")[0] == run_url), None)
        return last is not None and last["state"] != "error" and last.get("description") != _CHECKING

    def _history(self) -> list[Any]:
        """Newest first."""
        statuses = self.api.pages(f"commits/{self.commit}/statuses")
        ours = [status for status in statuses if status["context"] == context_of(self.project)]
        return sorted(ours, key=lambda status: -status.get("id", 0))

    def _write(self, state: str, description: str, digest: str = "") -> None:
        body = {
            "state": state,
            "context": context_of(self.project),
            # GitHub refuses a longer description, and one with a four-byte character.
            "description": one_line(re.sub("[^ -\ud7ff\ue000-\uffff]", " ", description), 140),
            "target_url": self.run_url + (_DIGEST + digest if digest else ""),
        }
        written = self.api.call("POST", f"statuses/{self.commit}", body)
        # This answer is the only place where an App's token can learn its own login.
        self.api.login = ((written or {}).get("creator") or {}).get("login") or self.api.login
