"""Decides whether a pull request is checked: it must be an agent's, and it must touch the project."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

from gatekeeper.checkers import SETTINGS_FILES
from gatekeeper.errors import GateError
from gatekeeper.github.api import Api
from gatekeeper.github.checkout import Checkout
from gatekeeper.github.subject import Pull, Subject
from gatekeeper.repo import codeowners, globs, tool_settings
from gatekeeper.repo.change import Change

AGENT_LOGINS = frozenset(
    {"claude[bot]", "copilot", "copilot-swe-agent[bot]", "chatgpt-codex-connector[bot]", "cursor[bot]"}
    | {"devin-ai-integration[bot]", "google-labs-jules[bot]", "openhands-agent", "amazon-q-developer[bot]"}
)
AGENT_ADDRESSES = frozenset(
    {"noreply@anthropic.com", "copilot@github.com", "codex@openai.com", "cursoragent@cursor.com"}
    | {"openhands@all-hands.dev", "noreply@aider.chat", "aider@aider.chat", "noreply@openai.com"}
)
_CO_AUTHOR = re.compile(r"^[ \t]*co-authored-by:[^<\n]*<([^<>\s]+)>", re.IGNORECASE | re.MULTILINE)
_PRIVATE_ADDRESS = re.compile(r"(?:\d+\+)?(.+)@users\.noreply\.github\.com")
# In a folder above a monorepo's project, these decide how it is installed and checked.
_SHARED = frozenset({*chain(*SETTINGS_FILES.values()), *tool_settings.PYTEST, "conftest.py", "uv.lock", "uv.toml"})


def why_not_checked(subject: Subject, change: Change, branches: Iterable[str], api: Api, checkout: Checkout) -> str:
    """The reason to skip this change, or "" if it must be checked."""
    if change.project and not _concerns_project(change):
        return f"the change does not touch {change.project}"
    pull = subject.pull
    if pull is None or pull.author.lower() in AGENT_LOGINS or any(matches(b, pull.branch) for b in branches):
        return ""
    try:
        commits = commits_of(pull, api)
        messages = [commit["message"] for commit in commits]
        authors = [(commit.get("author") or {}).get("email") or "" for commit in commits]
    except GateError:
        messages, authors = checkout.log(subject, "%B"), checkout.log(subject, "%ae")
    return "" if any(map(is_agents_address, (*authors, *co_authors(messages)))) else "not an agent's pull request"


def commits_of(pull: Pull, api: Api) -> list[Any]:
    return [entry["commit"] for entry in api.pages(f"pulls/{pull.number}/commits")]


def co_authors(messages: Iterable[str]) -> list[str]:
    """The email addresses on the `Co-authored-by` lines."""
    return [address for message in messages for address in _CO_AUTHOR.findall(message)]


def login_of(address: str) -> str:
    """The login in one of GitHub's private email addresses; "" for any other address."""
    private = _PRIVATE_ADDRESS.fullmatch(address)
    return private[1] if private else ""


def matches(pattern: str, branch: str) -> bool:
    """As in a workflow's `branches` filter: `*` stops at a slash, and `**` does not."""
    return globs.matches(pattern + "**" * pattern.endswith("/"), branch)


def is_agents_address(address: str) -> bool:
    return address.lower() in AGENT_ADDRESSES or login_of(address.lower()) in AGENT_LOGINS


def _concerns_project(change: Change) -> bool:
    def concerns(path: str) -> bool:
        from_root = change.to_root(path)
        above = not posixpath.dirname(path).strip("./") and posixpath.basename(path) in _SHARED
        return above or from_root in codeowners.PLACES or from_root.startswith(".github/workflows/")

    return bool(change.files) or any(concerns(path) for file in change.files_in_repository for path in file if path)
