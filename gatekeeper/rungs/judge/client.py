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
from gatekeeper.rungs.judge import prompt
from gatekeeper.rungs.judge.apis import APIS
from gatekeeper.rungs.judge.http_model import HttpModel
from gatekeeper.rungs.judge.model import Model, NoAnswer, PromptCut, Reply, Unfinished, redacted
from gatekeeper.rungs.judge.prompt import SCHEMA, Answer, Question, Reason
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


def _model(settings: Judge, key: str, deadline: float) -> Model:
    if settings.provider is None or not settings.enabled:
        raise UsageError("no judge is configured; set provider and model under [judge] in gatekeeper.toml")
    return HttpModel(APIS[settings.provider], settings, key, deadline)


class Client:
    def __init__(self, settings: Judge, criteria: str, cache: Cache, key: str) -> None:
        self._cache, self._key = cache, key.strip()
        deadline = time.monotonic() + settings.timeout
        self._model = _model(settings, self._key, deadline)
        self._brief_model = _model(replace(settings, max_output_tokens=16), self._key, deadline)
        self._instructions = prompt.instructions(criteria)
        self._requests = self._cached = self._tokens_in = self._tokens_out = 0

    @property
    def tokens(self) -> int:
        return self._tokens_in + self._tokens_out

    @property
    def usage(self) -> str:
        tokens = f"{self._tokens_in:,} tokens in, {self._tokens_out:,} out, in {count(self._requests, 'request')}"
        return tokens + (f"; {count(self._cached, 'answer')} from the cache" if self._cached else "")

    def request(self, question: Question) -> dict[str, Any]:
        """All that is sent for `question`, except the key."""
        return self._model.request(self._instructions, question.text, SCHEMA)

    def ask(self, question: Question) -> Answer:
        """Raises NoAnswer."""
        key = f"judge answer {digest(self.request(question))}"
        if kept := self._cache.get(key):
            self._cached += 1
            return Answer.parse(kept)
        reply = self._counted(self._model.complete(self._instructions, question.text, SCHEMA))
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
        for times in (1, 2):
            before, tokens = tokens, self._prompt_tokens(f"{times}. {_PADDING * times}{self._instructions}", question)
            if tokens - before < _PADDING_TOKENS.stop:  # else the first count left out what the server had cached
                break
        return tokens - before < _PADDING_TOKENS.start

    def _prompt_tokens(self, instructions: str, question: Question) -> int:
        try:
            return self._counted(self._brief_model.complete(instructions, question.text, SCHEMA)).tokens_in
        except Unfinished as error:
            return self._counted(error.reply).tokens_in

    def _counted(self, reply: Reply) -> Reply:
        self._requests += 1
        self._tokens_in += reply.tokens_in
        self._tokens_out += reply.tokens_out
        return reply

    def _answer_in(self, reply: Reply) -> Answer:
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
