"""Reads what a pull request is asked to do: the issues that it closes, and the verifiers that it must meet."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gatekeeper.errors import GateError
from gatekeeper.github.api import Api, Refused
from gatekeeper.github.event import Event
from gatekeeper.github.subject import Pull

_MOST_ISSUES = 20
_MOST_TASKS = 5
_EXAMPLES = re.compile(r"(?ms)<!--.*?(?:-->|\Z)|^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)")
_NAME = r"`?\w[\w./-]*`?"
_VERIFIER_LINE = re.compile(rf"(?im)^[ \t]*(?:[-*+] +)?[*_]*verifiers?[*_]*:[*_]*[ \t]*({_NAME}(?: *, *{_NAME})*)\s*?$")


def verifiers_named(text: str) -> Iterator[str]:
    """The names on `Verifier: NAME` lines. Code blocks and HTML comments hold a template's examples, not requests."""
    for listed in _VERIFIER_LINE.findall(_EXAMPLES.sub("", text)):
        names = (name.strip(" `.") for name in listed.split(","))
        yield from (name for name in names if name.lower() not in ("none", "n/a"))


@dataclass(frozen=True)
class LinkedIssues:
    api: Api
    event: Event
    pull: Pull

    @cached_property
    def description(self) -> str:
        """The current text. A job that is run again gets its old event, with the old text."""
        with contextlib.suppress(Refused):
            return self.api.call("GET", f"pulls/{self.pull.number}").get("body", self.pull.body) or ""
        return self.pull.body

    def verifiers(self) -> set[str]:
        """Anyone may name one, even the author: a required verifier only makes the gate stricter."""
        texts = (self.description, *(issue.get("body") or "" for issue in self._issues))
        return {name for text in texts for name in verifiers_named(text)}

    def task(self) -> str | None:
        """The text for the judge. It leaves out issues that the pull request's own author wrote."""
        author = self.pull.author.lower()
        others = [issue for issue in self._issues if (issue.get("user") or {}).get("login", author).lower() != author]
        return "\n\n".join(f"{i['title']}\n\n{i.get('body') or ''}".strip() for i in others[:_MOST_TASKS]) or None

    def claims(self) -> tuple[str, ...]:
        """What the pull request says that it does: its title, and a phrase for each issue that it closes."""
        return self.pull.title, *(f"closes #{number}" for number in self._numbers)

    @cached_property
    def _numbers(self) -> list[str]:
        place = rf"(?:{re.escape(self.event.repository)})?#|{re.escape(self.event.url)}/issues/"
        closes = rf"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+(?:{place})(\d{{1,9}})\b"
        return list(dict.fromkeys(re.findall(closes, self.description)))[:_MOST_ISSUES]

    @cached_property
    def _issues(self) -> list[Any]:
        issues = []
        for number in self._numbers:
            try:
                issues.append(self.api.call("GET", f"issues/{number}"))
            except Refused as refusal:
                if refusal.status not in (404, 410):
                    raise GateError(f"cannot read the linked issue: {refusal}; give the job `issues: read`") from None
        return [issue for issue in issues if not issue.get("pull_request")]
