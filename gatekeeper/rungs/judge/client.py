"""Asks the configured model, caches its answers, and counts the tokens used."""

from __future__ import annotations

import json
import posixpath
import time
from dataclasses import asdict, replace
from typing import Any

from gatekeeper.core.settings import Judge
from gatekeeper.core.text import count
from gatekeeper.errors import UsageError
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.judge import prompt, transport
from gatekeeper.rungs.judge.prompt import Answer, Question, Reason
from gatekeeper.rungs.judge.providers import PROVIDERS, Reply
from gatekeeper.rungs.judge.transport import NoAnswer, PromptCut, redacted
from gatekeeper.system.cache import Cache, digest

MOST_CHARACTERS = 100_000  # of the criteria, and of the task
_PADDING = "Ignore this line, which only tests the length of the prompt.\n" * 20
_PADDING_TOKENS = range(120, 600)  # what any tokenizer makes of it


def criteria_in(tree: Tree, settings: Judge) -> str:
    if settings.criteria is None:
        return ""
    text = tree.text(posixpath.normpath(settings.criteria))
    if not text.strip() or len(text) > MOST_CHARACTERS:
        problem = f"is over {MOST_CHARACTERS:,} characters" if text.strip() else "is missing or empty"
        raise UsageError(f"'judge.criteria' names {settings.criteria}, which {problem}; fix that file or the setting")
    return text


class Client:
    def __init__(self, settings: Judge, criteria: str, cache: Cache, key: str) -> None:
        if settings.provider is None or not settings.enabled:
            raise UsageError("no judge is configured; set provider and model under [judge] in gatekeeper.toml")
        self._settings, self._cache, self._key = settings, cache, key.strip()
        self._provider = PROVIDERS[settings.provider]
        self._instructions = prompt.instructions(criteria)
        self._deadline = time.monotonic() + settings.timeout
        self._requests = self._cached = self._tokens_in = self._tokens_out = 0
        self._uses_max_tokens = False  # the server has refused `max_completion_tokens`

    @property
    def tokens(self) -> int:
        return self._tokens_in + self._tokens_out

    @property
    def usage(self) -> str:
        tokens = f"{self._tokens_in:,} tokens in, {self._tokens_out:,} out, in {count(self._requests, 'request')}"
        return tokens + (f"; {count(self._cached, 'answer')} from the cache" if self._cached else "")

    def request(self, question: Question) -> dict[str, Any]:
        """All that is sent for `question`, except the key."""
        return {
            "url": self._provider.url(self._settings.url),
            "headers": {"content-type": "application/json", **self._provider.headers},
            "body": self._provider.body(self._settings, self._instructions, question.text),
        }

    def ask(self, question: Question) -> Answer:
        """Raises NoAnswer."""
        request = self.request(question)
        key = f"judge answer {digest(request)}"
        if kept := self._cache.get(key):
            self._cached += 1
            return Answer.parse(kept)
        reply = self._send(request["body"])
        answer = self._answer_in(reply)
        if answer.verdict == "pass" and self._was_cut(question, reply.tokens_in):
            raise PromptCut(f"the server read only {reply.tokens_in:,} tokens of a longer prompt")
        self._cache.put(key, json.dumps(asdict(answer)))
        return answer

    def _was_cut(self, question: Question, tokens: int) -> bool:
        """Some servers, Ollama among them, silently drop the start of a prompt that does not fit.

        A count that is low for the text, or close to a usual context size, is suspect. To be sure, send a longer
        prompt: the count grows only if nothing is dropped.
        """
        length = len(self._instructions) + len(question.text)
        is_low, is_round = length > max(6000, 4.5 * tokens), (tokens + 8) % 256 <= 16
        if not (tokens and (is_low or is_round)):
            return False
        brief = replace(self._settings, max_output_tokens=16)
        for times in (1, 2):
            instructions = f"{times}. {_PADDING * times}{self._instructions}"
            before, tokens = tokens, self._send(self._provider.body(brief, instructions, question.text)).tokens_in
            if tokens - before < _PADDING_TOKENS.stop:  # else the first count left out what the server had cached
                break
        return tokens - before < _PADDING_TOKENS.start

    def _send(self, body: dict[str, Any]) -> Reply:
        if self._uses_max_tokens:
            body = {"max_tokens" if name == "max_completion_tokens" else name: value for name, value in body.items()}
        provider, data = self._provider, json.dumps(body).encode()
        url, headers = provider.url(self._settings.url), {"content-type": "application/json", **provider.headers}
        try:
            response = transport.post(url, headers, data, self._key, provider.key_headers, self._deadline)
        except NoAnswer as error:
            refused = error.status in (400, 422) and "max_completion_tokens" in error.answer
            if not (refused and "max_completion_tokens" in body):
                raise
            self._uses_max_tokens = True
            return self._send(body)
        self._requests += 1
        try:
            reply = provider.read(json.loads(response))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            why = f"the response is not in the {self._settings.provider} format; check [judge] provider and url"
            raise NoAnswer(why, response, self._key) from None
        self._tokens_in += reply.tokens_in
        self._tokens_out += reply.tokens_out
        return reply

    def _answer_in(self, reply: Reply) -> Answer:
        if reply.problem:
            raise NoAnswer(reply.problem, reply.text, self._key)
        try:
            answer = Answer.parse(reply.text)
        except (ValueError, RecursionError):
            raise NoAnswer(
                "its answer is malformed: not the JSON that it was asked for", reply.text, self._key
            ) from None
        return replace(answer, reasons=tuple(_without_key(reason, self._key) for reason in answer.reasons))


def _without_key(reason: Reason, key: str) -> Reason:
    criterion, path, why = (text and redacted(text, key) for text in (reason.criterion, reason.path, reason.why))
    return Reason(criterion, path, reason.line, why)
