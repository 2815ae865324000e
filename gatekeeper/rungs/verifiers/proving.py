"""The bad-case rule: a verifier counts once it has rejected its bad cases and accepted its good ones."""

from __future__ import annotations

import hashlib
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gatekeeper.core.schema import suggest
from gatekeeper.core.text import name_some, one_line
from gatekeeper.repo import globs
from gatekeeper.report import Finding, Severity
from gatekeeper.rules import finding
from gatekeeper.rules.severity import severity_of
from gatekeeper.rungs import service_hold
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.verifiers import memorisation, pending, real_results, rejection_coverage, targets
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.cases import BEFORE_THE_FIX, Case, suffix_of
from gatekeeper.rungs.verifiers.dependencies import dependencies_of, is_app_code
from gatekeeper.rungs.verifiers.runner import NEUTRAL_NAME, Question, ask, ask_one
from gatekeeper.rungs.verifiers.verifier import REFERENCE, Verifier
from gatekeeper.trial.unchecked import Need

_ROUNDS, _ROUNDS_IF_RANDOM = 2, 10
_RANDOMNESS = re.compile(r"\b(u?random|RANDOM|secrets|uuid|shuf|getpid|time_ns|time\.time|microsecond|srand)\b")


@dataclass(frozen=True)
class CaseResult:
    """One case, and the verifier's answer to it."""

    case: Case | None  # None: the project as it stands
    good: bool
    answer: Answer
    finding: Finding | None  # None if the answer is the right one

    @property
    def label(self) -> str:
        return label(self.case)


@dataclass(frozen=True)
class Proof:
    """What running a verifier on all its cases showed."""

    verifier: Verifier
    results: tuple[CaseResult, ...]
    setup_errors: tuple[Finding, ...]  # what is missing or wrong before anything runs
    warnings: tuple[Finding, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (*self.setup_errors, *(result.finding for result in self.results if result.finding), *self.warnings)

    def failures(self, context: Context) -> list[Finding]:
        """The findings that keep it from being proven, without the rules that the project has relaxed."""
        return [
            found
            for found in self.findings
            if severity_of(found.rule, found.severity, context.config) is Severity.FAIL
            or found.rule in ("verifiers/sandboxed", service_hold.RULE)
        ]

    @property
    def rejections(self) -> list[CaseResult]:
        return [result for result in self.results if not result.good and not result.finding]

    @property
    def on_project(self) -> CaseResult | None:
        """Only a pending or a repository-wide verifier is run on the project as one of its cases."""
        return next((result for result in self.results if result.case is None), None)


def label(case: Case | None) -> str:
    return "/".join(case.path.split("/")[-2:]) if case else "the repository"


def prove(context: Context, verifiers: Iterable[Verifier]) -> list[Proof]:
    """Run every case of these verifiers, in parallel. No verifier's cases are run twice in one context."""
    done, wanted = context.once(_proofs), list(verifiers)
    plans = {verifier: _questions_for_cases(verifier) for verifier in wanted if verifier not in done}
    answers = iter(ask(context, [question for plan in plans.values() for _, _, question in plan]))
    for verifier, plan in plans.items():
        asked: dict[tuple[Case | None, bool], list[tuple[Question, Answer]]] = {}
        for case, good, question in plan:
            answer = next(answers)
            if question.traced and answer.outcome is Decision.CRASHED:  # perhaps only slowed by the tracing
                answer = ask_one(context, replace(question, traced=False))
            asked.setdefault((case, good), []).append((question, answer))
        results = [_case_result(verifier, *key, runs) for key, runs in asked.items()]
        results.sort(key=lambda result: (not result.good, result.label))
        if verifier.pending and verifier.runnable:
            results.append(_pending_result(context, verifier))
        traced = [answer for runs in asked.values() for question, answer in runs if question.traced]
        all_right = results and not verifier.pending and not any(result.finding for result in results)
        warnings = tuple(rejection_coverage.unreached(verifier, traced)) if all_right else ()
        errors = (*_setup_errors(context, verifier), *targets.unmatched(verifier))
        done[verifier] = Proof(verifier, tuple(results), errors, warnings)
    current = [done[v] for v in plans if v.layout is context.layout and not any(r.finding for r in done[v].results)]
    rejected = [(p.verifier, [(result.case, result.answer) for result in p.rejections if result.case]) for p in current]
    for verifier, warning in memorisation.find(context, rejected):
        done[verifier] = replace(done[verifier], warnings=(*done[verifier].warnings, warning))
    return [done[verifier] for verifier in wanted]


def _proofs(_: Context) -> dict[Verifier, Proof]:
    return {}


def _pending_result(context: Context, verifier: Verifier) -> CaseResult:
    """A pending verifier must reject the project as it stands, twice."""
    answer = real_results.on_project(context, verifier)
    problem = pending.wrong_answer(verifier, answer)
    is_worth_repeating = verifier.whole_tree and answer.rejected and not problem
    if is_worth_repeating and not (again := ask_one(context, Question(verifier, seed=2))).rejected:
        message = f"{verifier.title} rejected the repository once, and {again.outcome} the second time"
        problem = finding("verifiers/not-deterministic", message, verifier.place, detail=answer.reason)
    return CaseResult(None, False, answer, problem)


def _questions_for_cases(verifier: Verifier) -> list[tuple[Case | None, bool, Question]]:
    """Run each case at least twice. The order depends only on the cases' content, and is reversed each round."""
    if not verifier.runnable:
        return []
    cases: list[tuple[Case | None, bool]] = [(None, True)] if verifier.whole_tree and not verifier.pending else []
    cases += [*((case, True) for case in verifier.good), *((case, False) for case in verifier.bad)]
    cases.sort(key=lambda pair: hashlib.sha256(repr(pair[0] and pair[0].files).encode()).digest())
    needs = dependencies_of(verifier)
    traceable = needs.runs_tests or bool(rejection_coverage.ways_to_reject(verifier))
    plan = []
    may_vary = _RANDOMNESS.search(needs.code) and not verifier.whole_tree  # too expensive for a whole tree
    for turn in range(_ROUNDS_IF_RANDOM if may_vary else _ROUNDS):
        for case, good in cases[:: -1 if turn % 2 else 1]:
            traced = (traceable and turn == 1 and not good) or (case is None and turn == 0 and needs.runs_tests)
            plan.append((case, good, Question(verifier, case, seed=turn + 1, traced=traced)))
    return plan + [(case, False, question) for case in verifier.bad for question in _renamed_cases(verifier, case)]


def _renamed_cases(verifier: Verifier, case: Case) -> Iterator[Question]:
    """A bad case with a good case's extension, or among the real results, must be rejected too."""
    if verifier.whole_tree:
        return
    suffixes = [good.suffix for good in verifier.good if good.data is not None]
    if case.data is not None and suffixes and case.suffix not in suffixes:
        yield Question(verifier, replace(case, path=NEUTRAL_NAME + suffixes[0]))
    if case is next(other for other in verifier.bad if other.suffix == case.suffix):
        for pattern in verifier.settings.targets:
            place = globs.example(pattern)
            if place.endswith(NEUTRAL_NAME):
                place += case.suffix
            if suffix_of(place) == case.suffix:
                yield Question(verifier, case, at=place)


def _case_result(
    verifier: Verifier, case: Case | None, good: bool, runs: Sequence[tuple[Question, Answer]]
) -> CaseResult:
    unaltered = [answer for question, answer in runs if question.case is case and not question.at]
    answer = replace(unaltered[0], tests=next((run.tests for run in unaltered if run.tests.failed), unaltered[0].tests))
    who, what = verifier.title, f"its {'good' if good else 'bad'} case {case.name}" if case else label(None)

    def wrong(rule: str, message: str, detail: str = answer.detail, fix: str = "") -> CaseResult:
        problem = finding(f"verifiers/{rule}", message, case.path if case else verifier.place, fix=fix, detail=detail)
        return CaseResult(case, good, answer, problem)

    if stopped := next((run for run in unaltered if run.needs_service), None):
        return CaseResult(case, good, stopped, service_hold.of([Need(who, stopped.refused)]))
    if other := next((run for run in unaltered if run.outcome is not answer.outcome), None):
        message = f"{who} first {answer.outcome} and then {other.outcome} {what}"
        return wrong("not-deterministic", message.replace("crashed", "crashed on"), other.reason or answer.reason)
    if answer.outcome is Decision.BLOCKED:
        return wrong("sandboxed", f"{who} does not work in Gatekeeper's sandbox, so {what} was not tried")
    if answer.outcome is Decision.UNUSABLE:
        again = f"run `gatekeeper verifier done {shlex.quote(verifier.name)}` again, which saves this case afresh"
        fix = f"{again}; if the fix is merged already, break the code and save `git diff` here"
        is_saved_by_done = case and case.name.startswith(BEFORE_THE_FIX)
        return wrong(
            "unusable-case", f"{who} cannot use {what}: {answer.headline}", fix=fix if is_saved_by_done else ""
        )
    if answer.outcome is Decision.CRASHED:
        return wrong("crashed", f"{who} crashed on {what}: {answer.headline}")
    if good or case is None:
        if answer.accepted:
            return CaseResult(case, good, answer, None)
        return wrong("rejects-good-case" if case else "rejected", f"{who} rejects {what}: {answer.headline}")
    if answer.accepted:
        copies = (f", a copy of good/{other.name}" for other in verifier.good if other.files == case.files)
        return wrong("accepts-bad-case", f"{who} accepts {what}{next(copies, '')}")
    if edited := _own_files_edited(verifier, case):
        return wrong("case-edits-verifier", f"{who} is itself altered by {what}: {name_some(edited)}", "")
    if accepted_as := next((question for question, run in runs if run.accepted), None):
        name = accepted_as.at or (accepted_as.case or case).path
        return wrong("answers-from-path", f"{who} rejects {what}, but accepts the same content as {name}", "")
    wanted = verifier.settings.expect.get(case.name)
    if wanted and " ".join(wanted.split()) not in " ".join(answer.reason.split()):
        return wrong("wrong-reason", f"{who} rejects {what} with {answer.headline!r}, which lacks {one_line(wanted)!r}")
    return CaseResult(case, good, answer, None)


def _own_files_edited(verifier: Verifier, case: Case) -> list[str]:
    """A case that edits the check itself, or its approved example, would make any check fail."""
    if not verifier.whole_tree:
        return []
    own = {*verifier.paths, posixpath.normpath(verifier.settings.approved or "")}
    if verifier.kind in ("rule", "test"):  # otherwise the program is what is measured
        own |= {path for path in verifier.programs if not is_app_code(verifier.layout, path)}
    return sorted(case.altered & own)


def _setup_errors(context: Context, verifier: Verifier) -> Iterator[Finding]:
    who, folder = verifier.title, verifier.folder

    def error(rule: str, message: str, fix: str = "") -> Finding:
        return finding(f"verifiers/{rule}", message, verifier.place, fix=fix)

    if verifier.settings_error:
        yield error("broken-settings", verifier.settings_error)
        return
    if not verifier.runnable:
        yield error("no-program", f"{who} has nothing to run: no verify script, `command` or `function`")
    if misnamed := verifier.misnamed_settings:
        message = f"{misnamed} is not read; the settings of {who} belong in {verifier.settings_path}"
        yield finding("verifiers/broken-settings", message, misnamed, fix="rename the file to verifier.toml")
    seen_rejecting = verifier.pending and (verifier.whole_tree or bool(verifier.results))
    if not verifier.bad and not seen_rejecting:
        what = "a .patch or a folder of files" if verifier.whole_tree else "a result"
        message = f"{who} has no committed bad case{_why_files_do_not_count(context, verifier, 'bad')}"
        fix = f"commit {what} that it must reject to {folder}/bad/"
        if verifier.whole_tree:
            fix += f"; if this change is what meets it, `gatekeeper verifier done {verifier.name}` makes the patch"
        yield error("no-bad-case", message, fix)
    if not verifier.good and not verifier.whole_tree:
        message = f"{who} has no committed good case{_why_files_do_not_count(context, verifier, 'good')}"
        yield error("no-good-case", message, f"commit a result that it must accept to {folder}/good/")
    if not verifier.reference:
        fix = f"say what makes a result acceptable in {folder}/{REFERENCE}, or in the script's docstring"
        yield error("no-reference", f"{who} has no written reference", fix)
    names = [case.name for case in verifier.bad]
    for name in verifier.settings.expect:
        if names and name not in names:
            message = f"'expect' names {name!r}, which is not a bad case of {who}; {suggest(name, names)}"
            yield finding("verifiers/unknown-case", message, verifier.settings_path)


def _why_files_do_not_count(context: Context, verifier: Verifier, side: str) -> str:
    folder = f"{verifier.folder}/{side}"
    if present := [path[len(verifier.folder) + 1 :] for path in verifier.paths if f"{path}/".startswith(folder + "/")]:
        return f" (a link or a placeholder is none: {name_some(present)})"
    on_disk = context.change.root / folder
    if context.change.in_working_tree and on_disk.is_dir() and any(path.is_file() for path in on_disk.rglob("*")):
        return f" (git ignores what is in {folder}/)"
    return ""
