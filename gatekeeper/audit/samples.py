"""Checks that a verifier's cases are recent, and that it rejects a corrupted copy of a good case."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gatekeeper.audit import pins
from gatekeeper.audit.history import DAY, UNSHALLOW, History, concluded
from gatekeeper.core.text import count
from gatekeeper.report import Finding, RungResult
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers.cases import Case
from gatekeeper.rungs.verifiers.runner import Question, ask
from gatekeeper.rungs.verifiers.verifier import PIN, Verifier, at_head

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


def check(context: Context) -> RungResult:
    verifiers = [verifier for verifier in context.once(at_head).values() if verifier.good or verifier.bad]
    if not verifiers:
        return RungResult.skipped("samples", "no verifier has cases")
    unknown: list[str] = []
    findings = [found for verifier in verifiers for found in _age(context.once(History.of), verifier, unknown)]
    findings += _too_loose(context, [v for v in verifiers if v.runnable and not v.whole_tree])
    cases = count(sum(len(verifier.good) + len(verifier.bad) for verifier in verifiers), "case")
    return concluded("samples", f"{cases} of {count(len(verifiers), 'verifier')}", findings, unknown)


def _age(history: History, verifier: Verifier, unknown: list[str]) -> Iterator[Finding]:
    cases = [f"{case.path}/{inner}".rstrip("/") for case in (*verifier.good, *verifier.bad) for inner in case.files]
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


def _too_loose(context: Context, verifiers: Sequence[Verifier]) -> Iterator[Finding]:
    """Corrupt each verifier's largest good case in three ways. A result that equals another good case is skipped."""
    trials = []
    for verifier in (verifier for verifier in verifiers if verifier.good):
        whole = max(verifier.good, key=_size)
        for how, damage in _DAMAGE.items():
            files = {inner: file._replace(data=damage(file.data)) for inner, file in whole.files.items()}
            if all(files != good.files for good in verifier.good):
                trials.append((whole, how, Question(verifier, replace(whole, files=files))))
    accepted: dict[tuple[Verifier, Case], list[str]] = {}
    for (whole, how, question), answer in zip(trials, ask(context, [trial[2] for trial in trials]), strict=True):
        if answer.accepted:
            accepted.setdefault((question.verifier, whole), []).append(how)
    history = context.once(History.of)
    for (verifier, whole), ways in accepted.items():
        since = history.since(history.last(verifier.programs or verifier.paths))
        message = f"verifier '{verifier.name}', unchanged {since}, accepts good/{whole.name} when {' or '.join(ways)}"
        yield finding("audit/too-loose", message, whole.path)
