"""Finds a verifier that rejects only the exact text of its bad cases, by trying harmless variations of them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.verifiers.cases import Case
from gatekeeper.rungs.verifiers.dependencies import dependencies_of
from gatekeeper.rungs.verifiers.proof import Proof
from gatekeeper.rungs.verifiers.question import Edit, Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.verifier import Verifier

_MOST_CASES = 4  # of each verifier; a judgement, since each costs at least one more run
_FEWEST_WORDS_TO_RESPELL = 3  # with fewer, the first and the last word could be all that is wrong with a case


@dataclass(frozen=True)
class _EditPair:
    """Two unrelated edits. One may happen to repair a case; if each does, the verifier looks for the exact text."""

    verifier: Verifier
    case: Case
    in_words: str
    first: Edit
    second: Edit

    def question(self, edit: Edit) -> Question:
        return Question(self.verifier, self.case, edit=edit)


def find(runner: Runner, proofs: Iterable[Proof]) -> list[tuple[Verifier, Finding]]:
    """Return a warning for each bad case that is accepted after either of two harmless edits.

    Each step runs only the pairs of edits that the step before has left in doubt.
    """
    pairs = _not_rejected_after_all_first_edits(runner, [pair for proof in proofs for pair in _pairs_for(proof)])
    pairs = _accepted(runner, {pair: pair.question(pair.first) for pair in pairs})
    pairs = _accepted(runner, {pair: pair.question(pair.second) for pair in pairs})
    one_for_each_case = {pair.case: pair for pair in reversed(pairs)}
    return [(pair.verifier, _finding(pair)) for pair in one_for_each_case.values()]


def _not_rejected_after_all_first_edits(runner: Runner, pairs: Sequence[_EditPair]) -> list[_EditPair]:
    """Return the pairs whose case is no longer rejected once the first edits of all its pairs are made together.

    Nearly every case is still rejected then, so one run settles it.
    """
    by_case: dict[Case, list[_EditPair]] = {}
    for pair in pairs:
        by_case.setdefault(pair.case, []).append(pair)
    questions = [own[0].question(partial(_after_all, [pair.first for pair in own])) for own in by_case.values()]
    in_doubt = {question.case for question, answer in runner.ask(questions).items() if not answer.rejected}
    return [pair for pair in pairs if pair.case in in_doubt]


def _accepted(runner: Runner, questions: dict[_EditPair, Question]) -> list[_EditPair]:
    answers = runner.ask(questions.values())
    return [pair for pair, question in questions.items() if answers[question].accepted]


def _finding(pair: _EditPair) -> Finding:
    message = f"{pair.verifier.title} rejects its bad case {pair.case.name}, but accepts it {pair.in_words}"
    return finding("verifiers/memorised-case", message, pair.case.path)


def _pairs_for(proof: Proof) -> Iterator[_EditPair]:
    if dependencies_of(proof.verifier).runs_tests:  # tests run the code, and do not read it
        return
    rejected = [(result.case, result.answer.reason) for result in proof.rejections if result.case]
    for case, reason in rejected[:_MOST_CASES]:
        yield from _pairs_for_case(proof.verifier, case, reason)


def _pairs_for_case(verifier: Verifier, case: Case, reason: str) -> Iterator[_EditPair]:
    content = b"\n".join(file.data for file in case.files.values())
    is_binary = b"\0" in content
    if is_binary or not content.strip():
        return
    in_words = "with a blank line added at either end"
    yield _EditPair(verifier, case, in_words, lambda data: data + b"\n", lambda data: b"\n" + data)
    # A word that the reason quotes may be what is wrong with the case.
    quoted = set(re.findall(rb"[a-z]+", reason.lower().encode(errors="replace")))
    words = [word for word in dict.fromkeys(re.findall(rb"\b[A-Za-z]+\b", content)) if word.lower() not in quoted]
    if len(words) >= _FEWEST_WORDS_TO_RESPELL and not verifier.whole_tree:
        in_words = "with one letter changed in its first word or in its last"
        yield _EditPair(verifier, case, in_words, partial(_respelled, words[0]), partial(_respelled, words[-1]))


def _after_all(edits: Sequence[Edit], data: bytes) -> bytes:
    for edit in edits:
        data = edit(data)
    return data


def _respelled(word: bytes, data: bytes) -> bytes:
    """Change the word's last letter. Every use of it changes alike, so that lengths and repeats stay as they are."""
    last = word[-1:]
    other = b"x" if last.lower() == b"q" else b"q"
    return re.sub(rb"\b%s\b" % word, word[:-1] + (other.upper() if last.isupper() else other), data)
