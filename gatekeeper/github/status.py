"""The commit status: the one check that a repository requires."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from gatekeeper.github.api import Api
from gatekeeper.report import Report, Verdict
from gatekeeper.text import one_line

_STATES = {Verdict.PASS: "success", Verdict.FAIL: "failure", Verdict.ERROR: "error", Verdict.HOLD: "pending"}
_NOT_CHECKED = "Not checked"
_SEAL = "#gatekeeper-"


def context_of(project: str) -> str:
    return f"gatekeeper/{project}" if project else "gatekeeper"


@dataclass(frozen=True)
class CommitStatus:
    api: Api
    commit: str
    project: str
    run_url: str

    def begin(self) -> None:
        """So that a crash cannot leave an earlier success standing."""
        self._write("pending", "Checking this commit")

    def end(self, report: Report, seal: str, report_only: bool) -> None:
        """`seal` is a digest of what the comment stores. A comment can be edited; a status cannot."""
        deciding = next((rung for rung in report.rungs if rung.status.value == report.verdict.value), None)
        if report.verdict is Verdict.PASS or deciding is None:
            lifters = sorted({login for rung in report.rungs for login in rung.lifted_by})
            description = f"pass: holds lifted by {', '.join(lifters)}" if lifters else "pass: every rung is green"
        else:
            lead = "hold: needs an approval" if report.verdict is Verdict.HOLD else report.verdict
            description = f"{lead}: {deciding.name}: {deciding.summary}"
        if report_only:
            self._write("success", f"Report only. Verdict {description}", seal)
        else:
            self._write(_STATES[report.verdict], description, seal)

    def not_checked(self, why: str) -> None:
        """Green, unless another pull request with this commit has earned it a verdict."""
        if all((status.get("description") or "").startswith(_NOT_CHECKED) for status in self._history()):
            self._write("success", f"{_NOT_CHECKED}: {why}")

    def seal(self) -> str | None:
        """The seal of our latest verdict on this commit."""
        ours = (status for status in self._history() if self.api.is_ours(status.get("creator")))
        return next((url.partition(_SEAL)[2] for s in ours if _SEAL in (url := s.get("target_url") or "")), None)

    def _history(self) -> list[Any]:
        """Newest first."""
        statuses = self.api.pages(f"commits/{self.commit}/statuses")
        ours = [status for status in statuses if status["context"] == context_of(self.project)]
        return sorted(ours, key=lambda status: -status.get("id", 0))

    def _write(self, state: str, description: str, seal: str = "") -> None:
        body = {
            "state": state,
            "context": context_of(self.project),
            # GitHub refuses a longer description, and one with a four-byte character.
            "description": one_line(re.sub("[^ -\ud7ff\ue000-\uffff]", " ", description), 140),
            "target_url": self.run_url + (_SEAL + seal if seal else ""),
        }
        written = self.api.call("POST", f"statuses/{self.commit}", body)
        # Only here does GitHub tell an App's token whose it is.
        self.api.login = ((written or {}).get("creator") or {}).get("login") or self.api.login
