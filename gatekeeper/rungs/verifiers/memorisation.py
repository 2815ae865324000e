"""Finds a verifier that rejects only the exact text of its bad cases, by trying harmless variations of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.cases import Case
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.runner import Question, ask
from gatekeeper.rungs.verifiers.verifier import Verifier

_MOST_CASES = 4  # of each verifier


@dataclass(frozen=True)
class _EditPair:
    """Two unrelated edits. One may happen to repair a case; if each does, the verifier looks for the exact text."""

    verifier: Verifier
    case: Case
    words: str
    edits: tuple[Callable[[bytes], bytes], Callable[[bytes], bytes]]


def find(
    context: Context, rejections: Sequence[tuple[Verifier, Sequence[tuple[Case, Answer]]]]
) -> Iterator[tuple[Verifier, Finding]]:
    pairs = [
        pair
        for verifier, rejected in rejections
        if not dependencies_of(verifier).runs_tests  # tests run the code, and do not read it
        for case, answer in rejected[:_MOST_CASES]
        for pair in _pairs(verifier, case, answer.reason)
    ]
    # Nearly every case is still rejected after all the first edits together, so one run settles it.
    firsts: dict[tuple[Verifier, Case], list[Callable[[bytes], bytes]]] = {}
    for pair in pairs:
        firsts.setdefault((pair.verifier, pair.case), []).append(pair.edits[0])
    answers = ask(context, [Question(*key, edit=partial(_with_all, edits)) for key, edits in firsts.items()])
    suspects = {case for (_, case), answer in zip(firsts, answers, strict=True) if not answer.rejected}
    pairs = [pair for pair in pairs if pair.case in suspects]
    for turn in (0, 1):
        answers = ask(context, [Question(pair.verifier, pair.case, edit=pair.edits[turn]) for pair in pairs])
        pairs = [pair for pair, answer in zip(pairs, answers, strict=True) if answer.accepted]
    for pair in {pair.case: pair for pair in reversed(pairs)}.values():
        message = f"{pair.verifier.title} rejects its bad case {pair.case.name}, but accepts it {pair.words}"
        yield pair.verifier, finding("verifiers/memorised-case", message, pair.case.path)


def _with_all(edits: Sequence[Callable[[bytes], bytes]], data: bytes) -> bytes:
    for edit in edits:
        data = edit(data)
    return data


def _pairs(verifier: Verifier, case: Case, reason: str) -> Iterator[_EditPair]:
    content = b"\n".join(file.data for file in case.files.values())
    if b"\0" in content or not content.strip():
        return
    yield _EditPair(verifier, case, "with a blank line added at either end", (lambda d: d + b"\n", lambda d: b"\n" + d))
    # A word that the reason quotes may be what is wrong with the case.
    quoted = set(re.findall(rb"[a-z]+", reason.lower().encode(errors="replace")))
    words = [word for word in dict.fromkeys(re.findall(rb"\b[A-Za-z]+\b", content)) if word.lower() not in quoted]
    if len(words) > 2 and not verifier.whole_tree:
        edits = (partial(_respelled, words[0]), partial(_respelled, words[-1]))
        yield _EditPair(verifier, case, "with one letter changed in its first word or in its last", edits)


def _respelled(word: bytes, data: bytes) -> bytes:
    """Every use of the word changes alike, so that lengths and repeats stay as they are."""
    letter = b"x" if word[-1:].lower() == b"q" else b"q"
    return re.sub(rb"\b%s\b" % word, word[:-1] + (letter.upper() if word[-1:].isupper() else letter), data)
