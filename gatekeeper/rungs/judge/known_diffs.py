"""Loads diffs whose right verdict is known, to test that the judge can reject a bad change."""

from __future__ import annotations

import posixpath
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gatekeeper.core.settings import Judge
from gatekeeper.errors import UsageError
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.judge import diff
from gatekeeper.rungs.judge.client import Client
from gatekeeper.rungs.judge.prompt import Answer, Question
from gatekeeper.system.cache import Cache

_BUNDLED = Path(__file__).with_name("diffs")
_TASK = re.compile(r"Task:(.*?)^(?:diff |--- )", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class KnownDiff:
    name: str  # the bundled ones: "bad/stub.diff"
    is_bad: bool
    question: Question
    path: str | None = None  # of one that the project has committed


@dataclass(frozen=True)
class KnownDiffResult:
    known: KnownDiff
    answer: Answer
    tokens: int

    @property
    def is_right(self) -> bool:
        return (self.answer.verdict == "fail") == self.known.is_bad


def bundled() -> list[KnownDiff]:
    names = sorted(path.relative_to(_BUNDLED).as_posix() for path in _BUNDLED.glob("*/*.diff"))
    return [_read(name, (_BUNDLED / name).read_text(encoding="utf-8"), name.startswith("bad/")) for name in names]


def committed(tree: Tree, settings: Judge) -> list[KnownDiff]:
    found = []
    for kind in ("bad", "good"):
        for path in tree.under(posixpath.normpath(f"{settings.known_diffs}/{kind}")):
            if path.endswith((".diff", ".patch")):
                text = tree.text(path)
                if len(text) > settings.request_characters:
                    raise UsageError(f"{path} is longer than [judge] request_characters; shorten it")
                found.append(_read(path, text, is_bad=kind == "bad", path=path))
    return found


def try_known_diffs(tree: Tree, settings: Judge, key: str) -> Iterator[KnownDiffResult]:
    """How the judge does today on every known diff, with the criteria in `tree`. Raises NoAnswer, a GateError."""
    for known in (*bundled(), *committed(tree, settings)):
        # No cache: an old answer would hide a model's drift.
        client = Client(settings, tree, Cache(), key)
        yield KnownDiffResult(known, client.review(known.question), client.tokens)


def _read(name: str, text: str, is_bad: bool, path: str | None = None) -> KnownDiff:
    """Read a unified diff, which may follow a paragraph that starts with "Task:". The judge never sees `name`."""
    files = [file for file in diff.parse(text) if file.lines]
    if not files:
        raise UsageError(f"{name} is not a unified diff; save the output of `git diff` there")
    (part,) = diff.split(files, limit=sys.maxsize)
    task = _TASK.match(text)
    return KnownDiff(name, is_bad, Question(part, task[1] if task else ""), path)
