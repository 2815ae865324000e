"""What the human rung needs to know about a pull request's people, whoever hosts it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

# The states of a review, in GitHub's spelling.
APPROVED = "APPROVED"
CHANGES_REQUESTED = "CHANGES_REQUESTED"
DISMISSED = "DISMISSED"
COMMENTED = "COMMENTED"


@dataclass(frozen=True)
class Review:
    reviewer: str
    state: str
    on_head: bool  # it was given for the commit that is being checked
    by_person: bool
    body: str = ""

    def is_by(self, login: str) -> bool:
        return self.reviewer.lower() == login.lower()


class Reviews(Protocol):
    @property
    def author(self) -> str: ...

    @property
    def assignees(self) -> Sequence[str]: ...

    @property
    def asked(self) -> Sequence[str]:
        """Who has been asked for a review already, at this commit or an earlier one."""

    @property
    def approved_holds(self) -> Mapping[str, Sequence[str]]:
        """By a hold's fingerprint, the people whose approval lifted it at an earlier commit."""

    @property
    def why_not_ask(self) -> str | None:
        """Why nobody is to be asked now: the pull request is a draft, say."""

    def submitted(self) -> Sequence[Review]:
        """Oldest first."""

    def can_write(self, login: str) -> bool: ...

    def ask(self, name: str) -> str | None:
        """Request a review from a person or an 'org/team'. Returns the reason if that is refused."""
