"""Builds the requests and reads the responses of the two supported APIs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Protocol
from urllib.parse import urlsplit

from gatekeeper.core.settings import Judge
from gatekeeper.rungs.judge.model import Reply, Schema


class Api(Protocol):
    headers: Mapping[str, str]

    def url(self, base: str | None) -> str: ...

    def key_headers(self, url: str, key: str) -> Mapping[str, str]: ...

    def body(self, settings: Judge, instructions: str, question: str, schema: Schema) -> dict[str, Any]: ...

    def read(self, response: Any) -> tuple[Reply, str]:
        """The reply, and why it is unfinished if it is. Raises LookupError, TypeError or AttributeError."""


CUT_OFF = "its answer was cut off; raise [judge] max_output_tokens"
_REFUSED = "it refused to answer"


class Anthropic:
    headers: Mapping[str, str] = {"anthropic-version": "2026-10-21"}

    def url(self, base: str | None) -> str:
        root = (base or "https://api.anthropic.com").rstrip("/").removesuffix("/messages").removesuffix("/v1")
        return f"{root}/v1/messages"

    def key_headers(self, url: str, key: str) -> Mapping[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def body(self, settings: Judge, instructions: str, question: str, schema: Schema) -> dict[str, Any]:
        return {
            "model": settings.model,
            "max_tokens": settings.max_output_tokens,
            "system": instructions,
            "messages": [{"role": "user", "content": question}],
            "output_config": {"format": {"type": "json_schema", "schema": schema}},
        }

    def read(self, response: Any) -> tuple[Reply, str]:
        stop = response["stop_reason"]
        usage = response.get("usage")
        problems = {"end_turn": "", "max_tokens": CUT_OFF, "refusal": _REFUSED}
        reply = Reply(
            text="".join(block["text"] for block in response["content"] if block["type"] == "text"),
            tokens_in=count_tokens(usage, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
            tokens_out=count_tokens(usage, "output_tokens"),
        )
        return reply, problems.get(stop, f"it stopped with {stop!r}")


class OpenAI:
    headers: Mapping[str, str] = {}

    def url(self, base: str | None) -> str:
        parts = urlsplit(base or "https://api.openai.com")
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        return parts._replace(path=f"{path}/chat/completions").geturl()

    def key_headers(self, url: str, key: str) -> Mapping[str, str]:
        """Azure reads `api-key`, and takes a bearer token for another kind of login. A gateway may be either."""
        is_azure = re.search(r"^\w+://[^/]*\.azure\.(com|us|cn)[:/]|/openai/deployments/|[?&]api-version=", url)
        return {"api-key": key} if is_azure else {"api-key": key, "Authorization": f"Bearer {key}"}

    def body(self, settings: Judge, instructions: str, question: str, schema: Schema) -> dict[str, Any]:
        wanted = {"name": "verdict", "strict": True, "schema": schema}
        return {
            "model": settings.model,
            "max_completion_tokens": settings.max_output_tokens,
            "messages": [{"role": "system", "content": instructions}, {"role": "user", "content": question}],
            "response_format": {"type": "json_schema", "json_schema": wanted},
        }

    def read(self, response: Any) -> tuple[Reply, str]:
        choice = response["choices"][0]
        message = choice["message"]
        stop = choice["finish_reason"]
        usage = response.get("usage")
        reply = Reply(
            text="".join(message.get("refusal") or message.get("content") or ""),  # raises unless it is text
            tokens_in=count_tokens(usage, "prompt_tokens"),
            tokens_out=count_tokens(usage, "completion_tokens"),
        )
        if message.get("refusal"):
            return reply, _REFUSED
        problems = {"stop": "", "length": CUT_OFF, "content_filter": f"{_REFUSED} (content_filter)"}
        return reply, problems.get(stop, f"it stopped with {stop!r}")


APIS: Mapping[str, Api] = {"anthropic": Anthropic(), "openai": OpenAI()}


def count_tokens(usage: object, *keys: str) -> int:
    """The sum of those counts that a server has reported."""
    if not isinstance(usage, dict):
        return 0
    return sum(usage[key] for key in keys if isinstance(usage.get(key), int))
