"""A model behind an HTTP API."""

from __future__ import annotations

import json
from typing import Any

from gatekeeper.core.settings import Judge
from gatekeeper.rungs.judge import transport
from gatekeeper.rungs.judge.apis import Api
from gatekeeper.rungs.judge.model import NoAnswer, Reply, Schema, Unfinished


class HttpModel:
    def __init__(self, api: Api, settings: Judge, key: str, deadline: float) -> None:
        self._api, self._settings, self._key, self._deadline = api, settings, key, deadline
        self._uses_max_tokens = False  # the server has refused `max_completion_tokens`

    def request(self, instructions: str, question: str, schema: Schema) -> dict[str, Any]:
        return {
            "url": self._api.url(self._settings.url),
            "headers": {"content-type": "application/json", **self._api.headers},
            "body": self._api.body(self._settings, instructions, question, schema),
        }

    def complete(self, instructions: str, question: str, schema: Schema) -> Reply:
        response = self._post(**self.request(instructions, question, schema))
        try:
            reply, problem = self._api.read(json.loads(response))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            why = f"the response is not in the {self._settings.provider} format; check [judge] provider and url"
            raise NoAnswer(why, response, self._key) from None
        if problem:
            raise Unfinished(problem, reply, self._key)
        return reply

    def _post(self, url: str, headers: dict[str, str], body: dict[str, Any]) -> str:
        if self._uses_max_tokens:
            body = {"max_tokens" if name == "max_completion_tokens" else name: value for name, value in body.items()}
        data = json.dumps(body).encode()
        try:
            return transport.post(url, headers, data, self._key, self._api.key_headers, self._deadline)
        except NoAnswer as error:
            refused = error.status in (400, 422) and "max_completion_tokens" in error.answer
            if not (refused and "max_completion_tokens" in body):
                raise
            self._uses_max_tokens = True
            return self._post(url, headers, body)
