"""The bad-case rule: a verifier counts once it has rejected its bad cases and accepted its good ones."""

from __future__ import annotations

import hashlib
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gatekeeper.core.schema import suggest
from gatekeeper.core.text import name_some, one_line
from gatekeeper.repo import globs
from gatekeeper.report import Finding, Severity
from gatekeeper.rules import finding
from gatekeeper.rules.severity import severity_of
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import pending, real_results, rejection_coverage, targets, variations
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.cases import Case, suffix_of
from gatekeeper.rungs.verifiers.dependencies import dependencies_of, is_product
from gatekeeper.rungs.verifiers.runner import NEUTRAL, Question, ask
from gatekeeper.rungs.verifiers.verifier import REFERENCE, Verifier

_ROUNDS, _ROUNDS_IF_RANDOM = 2, 10
_RANDOMNESS = re.compile(r"\b(u?random|RANDOM|secrets|uuid|shuf|getpid|time_ns|time\.time|microsecond|srand)\b")


@dataclass(frozen=True)
class CaseResult:
    """One case, and the verifier's answer to it."""

    case: Case | None  # None: the tree itself
    good: bool
    answer: Answer
    fault: Finding | None

    @property
    def label(self) -> str:
        return label(self.case)


@dataclass(frozen=True)
class Proof:
    verifier: Verifier
    rows: tuple[CaseResult, ...]
    lacks: tuple[Finding, ...]  # what is missing or wrong before anything runs
    warnings: tuple[Finding, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (*self.lacks, *(row.fault for row in self.rows if row.fault), *self.warnings)

    def faults(self, context: Context) -> list[Finding]:
        """The findings that keep it from being proven, without the rules that the project has relaxed."""
        return [
            found
            for found in self.findings
            if severity_of(found.rule, found.severity, context.config) is Severity.FAIL
            or found.rule == "verifiers/sandboxed"
        ]

    @property
    def rejections(self) -> list[CaseResult]:
        return [row for row in self.rows if not row.good and not row.fault]


def label(case: Case | None) -> str:
    return "/".join(case.path.split("/")[-2:]) if case else "the repository"


def prove(context: Context, verifiers: Iterable[Verifier]) -> list[Proof]:
    """Run every case of these verifiers, in parallel. No verifier's cases are run twice in one context."""
    done, wanted = context.once(_proofs), list(verifiers)
    plans = {verifier: _plan(verifier) for verifier in wanted if verifier not in done}
    answers = iter(ask(context, [question for plan in plans.values() for _, _, question in plan]))
    for verifier, plan in plans.items():
        asked: dict[tuple[Case | None, bool], list[tuple[Question, Answer]]] = {}
        for case, good, question in plan:
            answer = next(answers)
            if question.traced and answer.outcome is Decision.CRASHED:  # perhaps only slowed by the tracing
                [answer] = ask(context, [replace(question, traced=False)])
            asked.setdefault((case, good), []).append((question, answer))
        rows = sorted((_row(verifier, *key, runs) for key, runs in asked.items()), key=lambda r: (not r.good, r.label))
        if verifier.pending and verifier.runnable:
            rows.append(_pending_row(context, verifier))
        traced = [answer for runs in asked.values() for question, answer in runs if question.traced]
        sound = rows and not verifier.pending and not any(row.fault for row in rows)
        warnings = tuple(rejection_coverage.unreached(verifier, traced)) if sound else ()
        done[verifier] = Proof(
            verifier, tuple(rows), (*_lacks(context, verifier), *targets.unmatched(verifier)), warnings
        )
    current = [done[v] for v in plans if v.layout is context.layout and not any(row.fault for row in done[v].rows)]
    rejected = [(p.verifier, [(row.case, row.answer) for row in p.rejections if row.case]) for p in current]
    for verifier, warning in variations.memorised(context, rejected):
        done[verifier] = replace(done[verifier], warnings=(*done[verifier].warnings, warning))
    return [done[verifier] for verifier in wanted]


def _proofs(_: Context) -> dict[Verifier, Proof]:
    return {}


def _pending_row(context: Context, verifier: Verifier) -> CaseResult:
    """The project as it stands is a pending verifier's bad case."""
    answer = real_results.on_project(context, verifier)
    fault = pending.fault(verifier, answer)
    if verifier.whole_tree and not fault and not (again := ask(context, [Question(verifier, seed=2)])[0]).rejected:
        message = f"verifier '{verifier.name}' rejected the repository once, and {again.outcome} the second time"
        fault = finding("verifiers/not-deterministic", message, verifier.place, detail=answer.reason)
    return CaseResult(None, False, answer, fault)


def _plan(verifier: Verifier) -> list[tuple[Case | None, bool, Question]]:
    """Run each case at least twice. The order depends only on the cases' content, and is reversed each round."""
    if not verifier.runnable:
        return []
    cases: list[tuple[Case | None, bool]] = [(None, True)] if verifier.whole_tree and not verifier.pending else []
    cases += [*((case, True) for case in verifier.good), *((case, False) for case in verifier.bad)]
    cases.sort(key=lambda pair: hashlib.sha256(repr(pair[0] and pair[0].files).encode()).digest())
    parts = dependencies_of(verifier)
    traceable = parts.runs_tests or bool(rejection_coverage.ways_to_reject(verifier))
    plan = []
    may_vary = _RANDOMNESS.search(parts.code) and not verifier.whole_tree  # too expensive for a whole tree
    for turn in range(_ROUNDS_IF_RANDOM if may_vary else _ROUNDS):
        for case, good in cases[:: -1 if turn % 2 else 1]:
            traced = traceable and turn == 1 and not good
            plan.append((case, good, Question(verifier, case, seed=turn + 1, traced=traced)))
    return plan + [(case, False, question) for case in verifier.bad for question in _disguises(verifier, case)]


def _disguises(verifier: Verifier, case: Case) -> Iterator[Question]:
    """A bad case with a good case's extension, or among the real results, must be rejected too."""
    if verifier.whole_tree:
        return
    suffixes = [good.suffix for good in verifier.good if good.data is not None]
    if case.data is not None and suffixes and case.suffix not in suffixes:
        yield Question(verifier, replace(case, path=NEUTRAL + suffixes[0]))
    if case is next(other for other in verifier.bad if other.suffix == case.suffix):
        for pattern in verifier.settings.targets:
            place = globs.example(pattern)
            if place.endswith(NEUTRAL):
                place += case.suffix
            if suffix_of(place) == case.suffix:
                yield Question(verifier, case, at=place)


def _row(verifier: Verifier, case: Case | None, good: bool, runs: Sequence[tuple[Question, Answer]]) -> CaseResult:
    plain = [answer for question, answer in runs if question.case is case and not question.at]
    answer = replace(plain[0], tests=next((run.tests for run in plain if run.tests.failed), plain[0].tests))
    who, what = (
        f"verifier '{verifier.name}'",
        f"its {'good' if good else 'bad'} case {case.name}" if case else label(None),
    )

    def row(rule: str, message: str, detail: str = answer.detail) -> CaseResult:
        fault = finding(f"verifiers/{rule}", message, case.path if case else verifier.place, detail=detail)
        return CaseResult(case, good, answer, fault)

    if other := next((run for run in plain if run.outcome is not answer.outcome), None):
        message = f"{who} first {answer.outcome} and then {other.outcome} {what}"
        return row("not-deterministic", message.replace("crashed", "crashed on"), other.reason or answer.reason)
    if answer.outcome is Decision.BLOCKED:
        return row("sandboxed", f"{who} does not work in Gatekeeper's sandbox, so {what} was not tried")
    if answer.outcome is Decision.UNUSABLE:
        return row("unusable-case", f"{who} cannot use {what}: {answer.headline}")
    if answer.outcome is Decision.CRASHED:
        return row("crashed", f"{who} crashed on {what}: {answer.headline}")
    if good or case is None:
        if answer.accepted:
            return CaseResult(case, good, answer, None)
        return row("rejects-good-case" if case else "rejected", f"{who} rejects {what}: {answer.headline}")
    if answer.accepted:
        twin = next((other.name for other in verifier.good if other.files == case.files), None)
        return row("accepts-bad-case", f"{who} accepts {what}" + (f", a copy of good/{twin}" if twin else ""))
    if edited := _own_files_edited(verifier, case):
        return row("case-edits-verifier", f"{who} is itself altered by {what}: {name_some(edited)}", "")
    if fooled := next((question for question, run in runs if run.accepted), None):
        name = fooled.at or (fooled.case or case).path
        return row("answers-from-path", f"{who} rejects {what}, but accepts the same content as {name}", "")
    wanted = verifier.settings.expect.get(case.name)
    if wanted and " ".join(wanted.split()) not in " ".join(answer.reason.split()):
        return row("wrong-reason", f"{who} rejects {what} with {answer.headline!r}, which lacks {one_line(wanted)!r}")
    return CaseResult(case, good, answer, None)


def _own_files_edited(verifier: Verifier, case: Case) -> list[str]:
    """A case that edits the check itself, or its approved example, would make any check fail."""
    if not verifier.whole_tree:
        return []
    own = {*verifier.paths, posixpath.normpath(verifier.settings.approved or "")}
    if verifier.kind in ("rule", "test"):  # otherwise the program is what is measured
        own |= {path for path in verifier.programs if not is_product(verifier.layout, path)}
    return sorted(case.altered & own)


def _lacks(context: Context, verifier: Verifier) -> Iterator[Finding]:
    who, folder = f"verifier '{verifier.name}'", verifier.folder

    def lack(rule: str, message: str, fix: str = "") -> Finding:
        return finding(f"verifiers/{rule}", message, verifier.place, fix=fix)

    if verifier.broken:
        yield lack("broken-settings", verifier.broken)
        return
    if not verifier.runnable:
        yield lack("no-program", f"{who} has nothing to run: no verify script, `command` or `function`")
    if misnamed := verifier.misnamed_settings:
        message = f"{misnamed} is not read; the settings of {who} belong in {verifier.settings_path}"
        yield finding("verifiers/broken-settings", message, misnamed, fix="rename the file to verifier.toml")
    seen_rejecting = verifier.pending and (verifier.whole_tree or bool(verifier.results))
    if not verifier.bad and not seen_rejecting:
        what = "a .patch or a folder of files" if verifier.whole_tree else "a result"
        message = f"{who} has no committed bad case{_not_counted(context, verifier, 'bad')}"
        fix = f"commit {what} that it must reject to {folder}/bad/"
        if verifier.whole_tree:
            fix += f"; if this change is what meets it, `gatekeeper verifier done {verifier.name}` makes the patch"
        yield lack("no-bad-case", message, fix)
    if not verifier.good and not verifier.whole_tree:
        message = f"{who} has no committed good case{_not_counted(context, verifier, 'good')}"
        yield lack("no-good-case", message, f"commit a result that it must accept to {folder}/good/")
    if not verifier.reference:
        fix = f"say what makes a result acceptable in {folder}/{REFERENCE}, or in the script's docstring"
        yield lack("no-reference", f"{who} has no written reference", fix)
    names = [case.name for case in verifier.bad]
    for name in verifier.settings.expect:
        if names and name not in names:
            message = f"'expect' names {name!r}, which is not a bad case of {who}; {suggest(name, names)}"
            yield finding("verifiers/unknown-case", message, verifier.settings_path)


def _not_counted(context: Context, verifier: Verifier, side: str) -> str:
    folder = f"{verifier.folder}/{side}"
    if present := [path for path in verifier.paths if (path + "/").startswith(folder + "/")]:
        return (
            f" (a link or a placeholder is none: {name_some([path[len(verifier.folder) + 1 :] for path in present])})"
        )
    on_disk = context.change.root / folder
    if context.change.in_working_tree and on_disk.is_dir() and any(path.is_file() for path in on_disk.rglob("*")):
        return f" (git ignores what is in {folder}/)"
    return ""
