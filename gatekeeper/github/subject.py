"""Finds the commit that an event is about, and the pull request that the commit belongs to."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gatekeeper.errors import GateError, UsageError
from gatekeeper.github.api import Api, Refused
from gatekeeper.github.event import Event

PULL_EVENTS = ("pull_request", "pull_request_review", "pull_request_target")
SHA = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")


@dataclass(frozen=True)
class Pull:
    number: int
    author: str
    head: str
    branch: str
    base: str
    base_branch: str
    draft: bool
    from_fork: bool
    body: str
    assignees: tuple[str, ...]
    requested: tuple[str, ...]
    title: str = ""

    @classmethod
    def of(cls, data: Mapping[str, Any], repository: str) -> Pull:
        owner = repository.partition("/")[0]
        teams = (f"{owner}/{team['slug']}" for team in data.get("requested_teams") or ())
        source = data["head"].get("repo", {"full_name": repository}) or {}  # null once a fork is deleted
        return cls(
            number=int(data["number"]),
            author=(data.get("user") or {}).get("login", "ghost"),
            head=_sha(data["head"]["sha"]),
            branch=data["head"]["ref"],
            base=_sha(data["base"]["sha"]),
            base_branch=data["base"]["ref"],
            draft=bool(data.get("draft")),
            from_fork=source.get("full_name", "").lower() != repository.lower(),
            body=data.get("body") or "",
            assignees=tuple(user["login"] for user in data.get("assignees") or ()),
            requested=(*(user["login"] for user in data.get("requested_reviewers") or ()), *teams),
            title=data.get("title") or "",
        )


@dataclass(frozen=True)
class Subject:
    head: str  # the commit that gets the status
    base: str
    pull: Pull | None  # None only for a merge group that names no pull request
    queued: bool = False

    @classmethod
    def of(cls, event: Event, api: Api) -> Subject | None:
        """None for a review or an edit of a closed pull request, where there is nothing to do."""
        try:
            if event.name == "merge_group":
                return _queued(event, api)
            if event.name == "workflow_run":
                pull = _pull_of_run(event, api)
            elif event.name in PULL_EVENTS:
                data = event.payload["pull_request"]
                pull = None if data.get("state") == "closed" else Pull.of(data, event.repository)
            else:
                known = "pull_request, pull_request_review, merge_group, workflow_run and schedule"
                raise UsageError(f"Gatekeeper has nothing to do on a {event.name!r} event; it runs on {known}")
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            raise UsageError(f"GITHUB_EVENT_PATH does not hold a {event.name} event: {cause}") from None
        return cls(pull.head, pull.base, pull) if pull else None

    def superseded(self, api: Api) -> bool:
        """Whether the pull request has had another push since."""
        with contextlib.suppress(Refused):
            if self.pull and not self.queued:
                return bool(api.call("GET", f"pulls/{self.pull.number}")["head"]["sha"] != self.head)
        return False


def _sha(text: str) -> str:
    if not SHA.fullmatch(text):
        raise ValueError(f"{text!r:.60} is not a commit's id")
    return text


def _queued(event: Event, api: Api) -> Subject:
    group = event.payload["merge_group"]
    number = re.search(r"/pr-(\d+)-[^/]*$", group["head_ref"])
    pull = Pull.of(api.call("GET", f"pulls/{number[1]}"), event.repository) if number else None
    return Subject(_sha(group["head_sha"]), _sha(group["base_sha"]), pull, queued=True)


def _pull_of_run(event: Event, api: Api) -> Pull | None:
    """Use what GitHub says about the run, never the report that the run saved."""
    run = event.payload["workflow_run"]
    head = _sha(run["head_sha"])
    source = (run.get("head_repository") or {}).get("full_name", event.repository).partition("/")[0]
    # The run of a fork lists no pull requests, and the run of a review may name the wrong repository.
    for query in ({"head": f"{source}:{run.get('head_branch')}"}, {}):
        for data in api.pages("pulls", state="open", **query):
            if data["head"]["sha"] == head:
                return Pull.of(data, event.repository)
    if event.is_review:
        return None
    raise GateError(f"nothing is published: {head[:7]} is not the current head of an open pull request")
