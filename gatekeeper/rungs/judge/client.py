"""Asks the configured model, caches its answers, and counts the tokens used."""

from __future__ import annotations

import json
import posixpath
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from gatekeeper.core.settings import Judge
from gatekeeper.core.text import count
from gatekeeper.errors import UsageError
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.judge.apis import APIS
from gatekeeper.rungs.judge.command_model import CommandModel
from gatekeeper.rungs.judge.http_model import HttpModel
from gatekeeper.rungs.judge.model import SHORTEST_REAL_KEY, Model, NoAnswer, PromptCut, Reply, redacted
from gatekeeper.rungs.judge.programs import command_line
from gatekeeper.rungs.judge.prompt import Answer, Form, Question, review_form
from gatekeeper.system.cache import Cache

T = TypeVar("T")
MOST_CHARACTERS = 100_000  # of the criteria, and of the task
_MOST_CACHED_ANSWERS = 500


def criteria_in(tree: Tree, settings: Judge) -> str:
    if settings.criteria is None:
        return ""
    text = tree.text(posixpath.normpath(settings.criteria))
    if not text.strip() or len(text) > MOST_CHARACTERS:
        problem = f"is over {MOST_CHARACTERS:,} characters" if text.strip() else "is missing or empty"
        raise UsageError(f"'judge.criteria' names {settings.criteria}, which {problem}; fix that file or the setting")
    return text


def _model(settings: Judge, key: str, checkout: Path, deadline: float) -> Model:
    if settings.provider is None or not settings.enabled:
        raise UsageError("no judge is configured; set provider and model under [judge] in gatekeeper.toml")
    if settings.provider == "command":
        return CommandModel(command_line.parse(settings.command), settings.model, checkout, key, deadline)
    return HttpModel(APIS[settings.provider], settings, key, deadline)


class Client:
    def __init__(self, settings: Judge, tree: Tree, cache: Cache, key: str) -> None:
        """Read the criteria from `tree`, and start the clock: all requests together get `[judge] timeout`."""
        self._cache = cache
        self._key = key.strip()
        deadline = time.monotonic() + settings.timeout
        self._model = _model(settings, self._key, tree.git.root, deadline)
        self.review_form = review_form(criteria_in(tree, settings))
        self.replies: list[Reply] = []
        self._cached = 0

    @property
    def tokens(self) -> int:
        return sum(reply.tokens_in + reply.tokens_out for reply in self.replies)

    @property
    def usage(self) -> str:
        """The tokens and requests used so far, as in "1,400 tokens in, 18 out, in 2 requests"."""
        text = count(len(self.replies), "request")
        if self.tokens or not self.replies:  # replies without any tokens come from a model that does not count them
            tokens_in = sum(reply.tokens_in for reply in self.replies)
            text = f"{tokens_in:,} tokens in, {self.tokens - tokens_in:,} out, in {text}"
        return f"{text}; {count(self._cached, 'answer')} from the cache" if self._cached else text

    def request(self, form: Form[Any], question: str) -> dict[str, Any]:
        """All that is sent for `question`, except the key."""
        return self._model.request(form.instructions, question, form.schema)

    def review(self, question: Question) -> Answer:
        """Return the model's verdict on a part of the diff, or raise NoAnswer.

        A "pass" counts only if the model saw the whole prompt. A "fail" stands even if it saw only a part.
        """
        return self.ask(self.review_form, question.text, needs_whole_prompt=lambda answer: answer.verdict == "pass")

    def ask(
        self,
        form: Form[T],
        question: str,
        *,
        is_complete: Callable[[T], bool] = lambda _: True,
        needs_whole_prompt: Callable[[T], bool] = lambda _: True,
    ) -> T:
        """Return the model's parsed answer, from the cache if it is there.

        Raises NoAnswer if there is none, if it is malformed, or if `is_complete` refuses it. Raises PromptCut if
        `needs_whole_prompt` holds for the answer and the server dropped a part of the prompt.
        """
        entry = self._cache.entry("answers", self.request(form, question), most_kept=_MOST_CACHED_ANSWERS)
        if kept := entry.get():
            self._cached += 1
            return form.parse(kept)
        reply = self._model.complete(form.instructions, question, form.schema)
        self.replies.append(reply)
        try:
            text = json.dumps(_without_key(form.json_in(reply.text), self._key))
            answer = form.parse(text)
        except (ValueError, RecursionError):
            why = "its answer is malformed: not the JSON that it was asked for"
            raise NoAnswer(why, reply.text, self._key) from None
        if not is_complete(answer):
            raise NoAnswer("its answer leaves out a part of what it was asked", reply.text, self._key)
        if needs_whole_prompt(answer):
            was_cut, more = self._model.was_cut(form.instructions, question, form.schema, reply)
            self.replies += more
            if was_cut:
                raise PromptCut(f"the server read only {reply.tokens_in:,} tokens of a longer prompt")
        entry.put(text)
        return answer


def _without_key(value: object, key: str) -> object:
    """Return the JSON value with the key redacted from every string.

    A short key is left in: it is a stand-in word for a local server, and replacing it would spoil verdicts and probes.
    """
    if isinstance(value, dict):
        return {name: _without_key(item, key) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_key(item, key) for item in value]
    return redacted(value, key) if isinstance(value, str) and len(key) >= SHORTEST_REAL_KEY else value
