"""Reads a pull request's reviews and requests new ones, for the human rung."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from gatekeeper.errors import GateError
from gatekeeper.github import scope
from gatekeeper.github.api import Api, Refused
from gatekeeper.github.comment_state import CommentState
from gatekeeper.github.subject import Pull
from gatekeeper.rungs.reviews import Review

_COPILOT = ("copilot", "copilot-swe-agent[bot]")


class PullReviews:
    def __init__(self, api: Api, pull: Pull, memory: CommentState, why_not_ask: str | None = None) -> None:
        self._api, self._pull = api, pull
        self.assignees = tuple(login for login in pull.assignees if not _is_bot(login))
        self.asked = list(dict.fromkeys((*memory.asked, *pull.requested)))
        self.reviewed = dict(memory.reviewed)
        self.approved_holds = memory.approved_holds
        self.why_not_ask = why_not_ask or ("no review is requested for a draft" if pull.draft else None)

    @cached_property
    def author(self) -> str:
        """For Copilot's pull request this is the person who asked for it, whose approval GitHub does not count.

        Copilot names that person as the co-author of its commits, and assigns the pull request to them.
        """
        if self._pull.author.lower() not in _COPILOT:
            return self._pull.author
        addresses = scope.co_authors(c["message"] for c in scope.commits_of(self._pull, self._api))
        logins = (login for address in addresses if (login := scope.login_of(address)) and not _is_bot(login))
        return next(logins, next(iter(self.assignees), self._pull.author))

    def submitted(self) -> Sequence[Review]:
        return self._reviews

    @cached_property
    def _reviews(self) -> list[Review]:
        reviews = []
        for data in self._api.pages(f"pulls/{self._pull.number}/reviews"):
            user, state, commit = data.get("user"), data["state"].upper(), data.get("commit_id") or ""
            if not user or state == "PENDING":
                continue
            first_seen_on = self.reviewed.setdefault(str(data["id"]), commit) if state == "APPROVED" else commit
            login = user["login"]
            machine = user.get("type") == "Bot" or _is_bot(login)
            on_head = commit == first_seen_on == self._pull.head
            reviews.append(Review(login, state, on_head, not machine, data.get("body") or ""))
        return reviews

    def can_write(self, login: str) -> bool:
        try:
            answer = self._api.call("GET", f"collaborators/{login}/permission")
        except Refused as refusal:
            if refusal.status == 404:
                return False
            raise GateError(f"cannot tell whether {login} has write access: {refusal}") from None
        return answer["permission"] in ("admin", "maintain", "write")

    def ask(self, name: str) -> str | None:
        """Send one name per request, because GitHub refuses the whole request if it refuses one name."""
        if "@" in name:
            return "GitHub takes a login here, not an address"
        _, is_team, slug = name.partition("/")
        body = {"team_reviewers": [slug]} if is_team else {"reviewers": [name]}
        try:
            self._api.call("POST", f"pulls/{self._pull.number}/requested_reviewers", body)
        except GateError as error:
            return str(error)
        self.asked.append(name)
        return None


def _is_bot(login: str) -> bool:
    return login.endswith("[bot]") or login.lower() in scope.AGENT_LOGINS
