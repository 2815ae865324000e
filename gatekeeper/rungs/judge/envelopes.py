"""Finds the model's answer in what a command printed. Several command lines wrap it in JSON of their own."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from gatekeeper.rungs.judge.apis import count_tokens
from gatekeeper.rungs.judge.model import Reply

_VALUE_START = re.compile(r"(?m)^[{\[]")


def unwrap(output: str) -> tuple[Reply, str]:
    """The reply, and the failure that the envelope reports, if it does."""
    reply = Reply(output)
    failure = ""
    for value in _json_values(output):
        match value:
            case {"type": "result"}:  # Claude Code
                usage = value.get("usage")
                read = count_tokens(usage, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
                answer = value.get("structured_output") or value.get("result") or ""
                reply = Reply(_answer(answer), read, count_tokens(usage, "output_tokens"))
                if value.get("is_error") or value.get("subtype", "success") != "success":
                    failure = str(value.get("result") or value.get("errors") or value.get("subtype"))
            case {"error": {"message": str(message)}} | {"error": str(message)}:  # Gemini; Codex's `turn.failed`
                failure = message
            case {"response": str(answer)}:  # Gemini
                reply = Reply(_answer(answer), *_gemini_tokens(value))
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(answer)}}:  # Codex --json
                reply = Reply(_answer(answer))
            case {"type": "turn.completed", "usage": usage}:
                reply = Reply(reply.text, count_tokens(usage, "input_tokens"), count_tokens(usage, "output_tokens"))
            case dict() if "type" not in value:  # the answer itself, with no envelope
                reply = Reply(json.dumps(value))
    return reply, failure


def _answer(answer: object) -> str:
    """Return the answer as JSON text, without the sentence or code fence that a model may put round it."""
    if not isinstance(answer, str):
        return json.dumps(answer)
    values = list(_json_values(answer))
    return json.dumps(values[-1]) if values else answer


def _json_values(text: str) -> Iterator[Any]:
    """The JSON values that start a line. A list stands for its items."""
    position = 0
    while start := _VALUE_START.search(text, position):
        position = start.end()
        with contextlib.suppress(ValueError, RecursionError):
            value, position = json.JSONDecoder().raw_decode(text, start.start())
            yield from value if isinstance(value, list) else [value]


def _gemini_tokens(envelope: dict[str, Any]) -> tuple[int, int]:
    """Return how many tokens went in, and how many came out."""
    try:
        counts = [model["tokens"] for model in envelope["stats"]["models"].values()]
    except (LookupError, TypeError, AttributeError):
        counts = []
    written = sum(count_tokens(each, "candidates", "thoughts") for each in counts)
    return sum(count_tokens(each, "prompt") for each in counts), written
