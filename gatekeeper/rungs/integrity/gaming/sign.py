"""What each search in this package gives."""

from __future__ import annotations

from typing import NamedTuple


class Sign(NamedTuple):
    """A sign that new source was written for the tests."""

    path: str
    line: int
    what: str  # what the source does, as the rest of a sentence that starts "new source"
    confirmed: bool
    proof: str = ""  # what an experiment showed
