"""A model behind an HTTP API."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

from gatekeeper.core.settings import Judge
from gatekeeper.rungs.judge import transport
from gatekeeper.rungs.judge.apis import CUT_OFF, Api
from gatekeeper.rungs.judge.model import NoAnswer, Reply, Schema

_PADDING = "Ignore this line, which only tests the length of the prompt.\n" * 20
# Wide bounds on what a tokenizer makes of that text.
_FEWEST_PADDING_TOKENS = 120
_MOST_PADDING_TOKENS = 600
# When a count of tokens is suspect. These are judgements: a wrong suspicion only costs a request.
_SHORTEST_CUT_PROMPT = 6000  # characters
_MOST_CHARACTERS_PER_TOKEN = 4.5
_CONTEXT_SIZE_STEP = 256  # the usual context sizes are multiples of it
_CLOSE_TO_CONTEXT_SIZE = 8  # tokens
_REFUSED_FOR_LENGTH = (400, 413, 422)
_NAMES_THE_LIMIT = re.compile(r"(?i)max\w*_tokens|context.length")
_ACCEPTED_BY_OLDER_MODELS = 8192  # tokens of answer


class HttpModel:
    def __init__(self, api: Api, settings: Judge, key: str, deadline: float) -> None:
        self._api = api
        self._settings = settings
        self._key = key
        self._deadline = deadline
        self._uses_max_tokens = False  # the server has refused `max_completion_tokens`
        self._refuses_long_answers = False

    def request(self, instructions: str, question: str, schema: Schema) -> dict[str, Any]:
        return {
            "url": self._api.url(self._settings.url),
            "headers": {"content-type": "application/json", **self._api.headers},
            "body": self._api.body(self._settings, instructions, question, schema),
        }

    def complete(self, instructions: str, question: str, schema: Schema) -> Reply:
        """Return the answer. If it is cut off, ask once more with twice the room."""
        reply, problem = self._exchange(instructions, question, schema)
        if problem == CUT_OFF and not self._refuses_long_answers:
            again, problem = self._exchange(instructions, question, schema, 2 * self._settings.max_output_tokens)
            reply = again._replace(tokens_out=reply.tokens_out + again.tokens_out)
        if problem:
            raise NoAnswer(problem, reply.text, self._key)
        return reply

    def was_cut(self, instructions: str, question: str, schema: Schema, reply: Reply) -> tuple[bool, list[Reply]]:
        """Find out whether the server dropped a part of the prompt, and return the further replies that this took.

        Some servers, Ollama among them, silently drop the start of a prompt that does not fit. If the count of tokens
        is suspect, a longer prompt is sent: the count grows only if nothing is dropped. That request keeps the usual
        limit on the answer, since a reasoning model refuses a small one.
        """
        if not _is_suspect(reply.tokens_in, characters=len(instructions) + len(question)):
            return False, []
        replies: list[Reply] = []
        previous = reply
        for times in (1, 2):
            try:
                longer, _ = self._exchange(f"{times}. {_PADDING * times}{instructions}", question, schema)
            except NoAnswer as error:
                if error.status not in _REFUSED_FOR_LENGTH:
                    raise
                return False, replies  # a server that refuses a prompt for its length does not cut one
            replies.append(longer)
            growth = longer.tokens_in - previous.tokens_in
            if growth < _MOST_PADDING_TOKENS:
                return growth < _FEWEST_PADDING_TOKENS, replies
            previous = longer  # the earlier count left out what the server had cached, so compare with this one
        return False, replies

    def _exchange(self, instructions: str, question: str, schema: Schema, most_tokens: int = 0) -> tuple[Reply, str]:
        """Send one question. If the server refuses to allow so long an answer, allow a short one from then on."""
        wanted = most_tokens or self._settings.max_output_tokens
        allowed = min(wanted, _ACCEPTED_BY_OLDER_MODELS) if self._refuses_long_answers else wanted
        request = self.request(instructions, question, schema)
        body = self._api.body(replace(self._settings, max_output_tokens=allowed), instructions, question, schema)
        try:
            response = self._post(request["url"], request["headers"], body)
        except NoAnswer as error:
            is_about_length = error.status in _REFUSED_FOR_LENGTH and _NAMES_THE_LIMIT.search(error.answer)
            if not is_about_length or allowed <= _ACCEPTED_BY_OLDER_MODELS:
                raise
            if most_tokens:
                return Reply(""), CUT_OFF
            self._refuses_long_answers = True
            return self._exchange(instructions, question, schema)
        try:
            return self._api.read(json.loads(response))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            why = f"the response is not in the {self._settings.provider} format; check [judge] provider and url"
            raise NoAnswer(why, response, self._key) from None

    def _post(self, url: str, headers: dict[str, str], body: dict[str, Any]) -> str:
        """Send the request. If the server refuses `max_completion_tokens`, use its older name from then on."""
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


def _is_suspect(tokens: int, characters: int) -> bool:
    """Whether a prompt's count of tokens hints at a cut: it is low for the text, or near a usual context size."""
    if not tokens:
        return False  # the server does not count them
    is_low = characters > max(_SHORTEST_CUT_PROMPT, _MOST_CHARACTERS_PER_TOKEN * tokens)
    remainder = tokens % _CONTEXT_SIZE_STEP
    return is_low or min(remainder, _CONTEXT_SIZE_STEP - remainder) <= _CLOSE_TO_CONTEXT_SIZE
