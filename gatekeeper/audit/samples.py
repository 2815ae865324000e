"""Checks that a verifier's cases are recent, and that it rejects a corrupted copy of a good case."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gatekeeper.audit import pins
from gatekeeper.audit.evidence import Evidence
from gatekeeper.audit.history import DAY, UNSHALLOW, History, concluded
from gatekeeper.core.text import count
from gatekeeper.report import Finding, RungResult
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers.cases import Case
from gatekeeper.rungs.verifiers.question import Question
from gatekeeper.rungs.verifiers.runner import Runner
from gatekeeper.rungs.verifiers.verifier import PIN, Verifier

DRIFT_COMMITS = 10


def _scrambled(data: bytes) -> bytes:
    characters = list(data.decode(errors="surrogateescape"))
    random.Random(0).shuffle(characters)
    return "".join(characters).encode(errors="surrogateescape")


def _cut_short(data: bytes) -> bytes:
    text = data.decode(errors="surrogateescape")
    return text[: len(text) // 2].encode(errors="surrogateescape")


_DAMAGE: dict[str, Callable[[bytes], bytes]] = {
    "emptied": lambda _: b"",
    "cut short": _cut_short,
    "scrambled": _scrambled,
}


def check(context: Context, evidence: Evidence) -> RungResult:
    verifiers = [verifier for verifier in context.verifiers.sides.head.values() if verifier.all_cases]
    if not verifiers:
        return RungResult.skipped("samples", "no verifier has cases")
    unknown: list[str] = []
    findings = [found for verifier in verifiers for found in _age(evidence.history, verifier, unknown)]
    findings += _too_loose(context.verifiers.runner, evidence.history, verifiers)
    cases = count(sum(len(verifier.all_cases) for verifier in verifiers), "case")
    return concluded("samples", f"{cases} of {count(len(verifiers), 'verifier')}", findings, unknown)


def _age(history: History, verifier: Verifier, unknown: list[str]) -> Iterator[Finding]:
    cases = [path for case in verifier.all_cases for path in case.file_paths]
    newest, pin, limit = history.last(cases), pins.read(verifier), verifier.settings.max_age_days
    who = f"verifier '{verifier.name}'"
    fix = f"add a recent result as a case, or run `gatekeeper verifier pin {verifier.name}` if they are still typical"
    days = int((time.time() - max(newest.time, pin.time if pin else 0)) // DAY)
    if limit and days > limit:
        looked = f", last pinned on {pin.date}" if pin else ""
        message = (
            f"the cases of {who} are unchanged {history.since(newest)}{looked}: {days} days, and the limit is {limit}"
        )
        yield finding("audit/samples-aged", message, verifier.folder, fix=fix)
    elif limit and newest == history.cut and not (pin and time.time() - pin.time <= (limit + 1) * DAY):
        unknown.append(f"cannot tell how old the cases of {who} are; {UNSHALLOW}")
    seen = history.last([*cases, f"{verifier.folder}/{PIN}"])
    later = [commit for commit in history.touching(history.matching(verifier.settings.targets)) if commit > seen]
    if len(later) >= DRIFT_COMMITS:
        message = f"the targets of {who} changed in {len(later)} commits, and its cases in none, {history.since(seen)}"
        yield finding("audit/samples-drifted", message, verifier.folder, fix=fix)


def _size(case: Case) -> int:
    return sum(len(file.data) for file in case.files.values())


def _too_loose(runner: Runner, history: History, verifiers: Sequence[Verifier]) -> Iterator[Finding]:
    """Damage the largest good case of each verifier of results, which must then not accept it."""
    suitable = (verifier for verifier in verifiers if verifier.runnable and verifier.good and not verifier.whole_tree)
    largest = {verifier: max(verifier.good, key=_size) for verifier in suitable}
    questions = {verifier: _damaged(verifier, case) for verifier, case in largest.items()}
    answers = runner.ask(question for own in questions.values() for question in own.values())
    for verifier, case in largest.items():
        if ways := [how for how, question in questions[verifier].items() if answers[question].accepted]:
            since = history.since(history.last(verifier.programs or verifier.paths))
            message = f"{verifier.title}, unchanged {since}, accepts good/{case.name} when {' or '.join(ways)}"
            yield finding("audit/too-loose", message, case.path)


def _damaged(verifier: Verifier, case: Case) -> dict[str, Question]:
    """By the kind of damage. What then equals a good case is left out."""
    questions = {}
    for how, damage in _DAMAGE.items():
        files = {inner: file._replace(data=damage(file.data)) for inner, file in case.files.items()}
        damaged = replace(case, files=files)
        if not damaged.is_among(verifier.good):
            questions[how] = Question(verifier, damaged)
    return questions
