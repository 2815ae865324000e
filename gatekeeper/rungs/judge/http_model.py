"""A model behind an HTTP API."""

from __future__ import annotations

import json
from typing import Any

from gatekeeper.core.settings import Judge
from gatekeeper.rungs.judge import transport
from gatekeeper.rungs.judge.apis import Api
from gatekeeper.rungs.judge.model import NoAnswer, Reply, Schema

_PADDING = "Ignore this line, which only tests the length of the prompt.\n" * 20
_PADDING_TOKENS = range(120, 600)  # what any tokenizer makes of it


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
        reply, problem = self._exchange(instructions, question, schema)
        if problem:
            raise NoAnswer(problem, reply.text, self._key)
        return reply

    def was_cut(self, instructions: str, question: str, schema: Schema, reply: Reply) -> tuple[bool, list[Reply]]:
        """Some servers, Ollama among them, silently drop the start of a prompt that does not fit.

        A count that is low for the text, or close to a usual context size, is suspect. To be sure, send a longer
        prompt: the count grows only if nothing is dropped. That request keeps the usual limit on the answer, since a
        reasoning model refuses a small one.
        """
        tokens, replies = reply.tokens_in, list[Reply]()
        is_low, is_round = len(instructions) + len(question) > max(6000, 4.5 * tokens), (tokens + 8) % 256 <= 16
        if not (tokens and (is_low or is_round)):
            return False, replies
        for times in (1, 2):
            try:
                replies.append(self._exchange(f"{times}. {_PADDING * times}{instructions}", question, schema)[0])
            except NoAnswer as error:
                if error.status not in (400, 413, 422):
                    raise
                return False, replies  # a server that refuses a prompt for its length does not cut one
            before, tokens = tokens, replies[-1].tokens_in
            if tokens - before < _PADDING_TOKENS.stop:  # else the first count left out what the server had cached
                break
        return tokens - before < _PADDING_TOKENS.start, replies

    def _exchange(self, instructions: str, question: str, schema: Schema) -> tuple[Reply, str]:
        response = self._post(**self.request(instructions, question, schema))
        try:
            return self._api.read(json.loads(response))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            why = f"the response is not in the {self._settings.provider} format; check [judge] provider and url"
            raise NoAnswer(why, response, self._key) from None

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
