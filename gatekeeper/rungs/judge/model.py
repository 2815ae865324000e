"""What the judge needs of a model, wherever that model runs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from gatekeeper.core.text import clip
from gatekeeper.errors import GateError

MOST_BYTES = 4 * 2**20  # of one reply; far more than any honest answer needs
SHORTEST_REAL_KEY = 8  # a shorter one is a stand-in for a local server, and may be a common word or one letter
_MOST_DETAIL_CHARACTERS = 1500
Schema = Mapping[str, Any]  # a JSON Schema


class Reply(NamedTuple):
    text: str
    tokens_in: int = 0  # 0 if the model does not say
    tokens_out: int = 0


class Model(Protocol):
    def complete(self, instructions: str, question: str, schema: Schema) -> Reply:
        """The model's whole answer. Raises NoAnswer."""

    def request(self, instructions: str, question: str, schema: Schema) -> dict[str, Any]:
        """All that `complete` sends, except a key."""

    def was_cut(self, instructions: str, question: str, schema: Schema, reply: Reply) -> tuple[bool, list[Reply]]:
        """Whether `reply` was to only a part of the prompt, and the further replies that it took to find out."""


class NoAnswer(GateError):
    """The judge gave no verdict."""

    def __init__(self, why: str, detail: str = "", key: str = "", status: int = 0) -> None:
        """Keep `why`, and as `detail` what the server or the program said. `key` is taken out of both."""
        self.status = status  # of HTTP
        self.answer = redacted(detail, key)
        super().__init__(redacted(f"the judge gave no verdict: {why}", key), clip(self.answer, _MOST_DETAIL_CHARACTERS))


class PromptCut(NoAnswer):
    """The server dropped a part of the prompt without saying so."""


def redacted(text: str, key: str) -> str:
    """Return the text with "[key]" in place of the key. Servers quote a key that they refuse."""
    if not key:
        return text
    pattern = re.escape(key).replace("/", r"\\?/")  # JSON may put a backslash before a slash
    if len(key) < SHORTEST_REAL_KEY:
        pattern = rf"(?<!\w){pattern}(?!\w)"  # only as a whole word
    return re.sub(pattern, "[key]", text)
