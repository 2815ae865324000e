"""Searches a change for defects with probes: it runs the kept ones and new ones, and decides what each shows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gatekeeper.core.text import count, one_line
from gatekeeper.probes.results import Outcome
from gatekeeper.report import Finding
from gatekeeper.report.facts import WrittenProbe
from gatekeeper.report.parts import Part
from gatekeeper.rules import finding
from gatekeeper.rungs.judge.probing import pins, prompts, questions, written
from gatekeeper.rungs.judge.probing.attempts import Attempts
from gatekeeper.rungs.judge.probing.kept import MOST_KEPT, KeptProbes
from gatekeeper.rungs.judge.probing.prompts import Ruling
from gatekeeper.rungs.judge.probing.written import TriedProbe
from gatekeeper.rungs.judge.review import Review
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.testing.executor import Executor

REGRESSION = "judge/regression"
PINNED = "judge/pinned-regression"
CRASH = "judge/crash"
WRONG_ANSWER = "judge/wrong-answer"
CONTRADICTION = "judge/contradicts-quote"
EDGE_CASE = "judge/edge-case"
ALL_BROKEN = "judge/probes-broken"
_LONGEST_TEST_NAME = 100  # in a message
_EDGE_CASES_SHOWN = 2  # with their probes; the rest share one finding


class _Blocker(NamedTuple):
    probe: WrittenProbe
    finding: Finding


@dataclass(eq=False)
class Search:
    """One search for defects. What it has found so far stands even if `run` raises NoAnswer."""

    review: Review
    code: ParsedChange
    executor: Executor
    kept: KeptProbes
    parts: Sequence[Part] = ()  # of the change, with what the tests have verified of each
    notes: list[str] = field(default_factory=list)
    _earlier: list[WrittenProbe] = field(default_factory=list)
    _blocking: dict[str, _Blocker] = field(default_factory=dict)  # by the probe's file
    _edge_cases: list[Finding] = field(default_factory=list)
    _undecided: list[Finding] = field(default_factory=list)

    def run(self) -> None:
        self._earlier = self.kept.load()
        self._attempts.files.update(probe["file"] for probe in self._earlier)
        outdated = self._check_earlier()
        if any(found.rule in (REGRESSION, CRASH) for found in self.findings):
            self.notes.append("no new probes were asked for, since an earlier one still fails")
        else:
            self._check_new(outdated)

    @property
    def findings(self) -> list[Finding]:
        """The warnings, and one blocking finding for each rule and line: several probes often show one fault."""
        first: dict[object, Finding] = {}
        for probe, found in self._blocking.values():
            first.setdefault((found.rule, probe["path"], probe["line"]), found)
        return [*first.values(), *self._undecided, *_folded(self._edge_cases)]

    @property
    def to_keep(self) -> list[WrittenProbe]:
        """The probes to run at the next check: those that block, then the earlier ones that now pass.

        Those that pass stay while there is room, so that their faults cannot come back.
        """
        reported_first = sorted(self._blocking.values(), key=lambda blocker: blocker.finding not in self.findings)
        passing = (probe for probe in self._earlier if probe["file"] not in self._blocking)
        return [*(blocker.probe for blocker in reported_first), *passing][:MOST_KEPT]

    @cached_property
    def _attempts(self) -> Attempts:
        return Attempts(self.review, self.code, self.executor)

    def _check_earlier(self) -> list[TriedProbe]:
        """Run the kept probes again, and block on each that still fails. Return those that no longer fit the code.

        The model cannot clear one. It is asked only whether a test of the change now expects the result, in which case
        a failure becomes a hold. A probe of new code that fails in another way is sorted anew: a crash may have become
        a proper refusal.
        """
        tried = self._attempts.run(self._earlier, is_repaired=True)
        if tried:
            self.notes.append(f"ran {count(len(tried), 'probe')} kept from an earlier check: {_totals(tried)}")
        still_failing = [each for each in tried if each.still_fails]
        for each in still_failing:
            rule = REGRESSION if each.is_switched_off else _rule_for(each)
            self._block(rule, each, f"a probe from an earlier check still fails: {each.written['why']}")
        failures = [each for each in still_failing if each.is_switched_off or _rule_for(each) in (REGRESSION, CRASH)]
        rulings = self._ask_for_rulings(failures)
        pinned = pins.confirmed(self.code, self.executor, (ruling.pinned_by for ruling in rulings))
        for each, ruling in zip(failures, rulings, strict=True):
            if ruling.pinned_by in pinned:
                test = one_line(ruling.pinned_by, _LONGEST_TEST_NAME)
                self._block(PINNED, each, f"`{test}` now expects what a probe had reported: {each.written['why']}")
        mistaken = self._sort([each for each in tried if each.is_suspect and not each.still_fails])
        return [each for each in tried if each in mistaken or (each.tried_nothing and not each.still_fails)]

    def _check_new(self, outdated: Sequence[TriedProbe]) -> None:
        asked = list(questions.proposal_questions(self.code, self.review, self.parts, outdated))
        tried = [each for question in asked for each in self._attempts.probes_for(question)]
        if not tried:
            self.notes.append("it wrote no probes" if asked else "no probes were asked for: no source file changed")
            return
        self.notes.append(f"ran {count(len(tried), 'new probe')}: {_totals(tried)}")
        mistaken = self._sort([each for each in tried if each.is_suspect])
        if all(each.tried_nothing or each in mistaken for each in tried):
            message = f"none of the judge's {count(len(tried), 'probe')} worked, so they showed nothing"
            self._undecided.append(finding(ALL_BROKEN, message, detail=tried[0].evidence))

    def _sort(self, suspects: list[TriedProbe]) -> list[TriedProbe]:
        """Have the model rule on each failure, and block on the unintended ones. Return the probes that are mistaken.

        A test of the change can show that a difference from the base is meant. It cannot clear a failure of new code,
        since every test of new code fails on the base.
        """
        ruled = list(zip(suspects, self._ask_for_rulings(suspects), strict=True))
        claimed_pins = (ruling.pinned_by for each, ruling in ruled if each.regressed and ruling.verdict == "unintended")
        pinned = pins.confirmed(self.code, self.executor, claimed_pins)
        for each, ruling in ruled:
            why = written.sentence(ruling.why) or f"{each.result.test} fails on the head"
            if ruling.verdict == "unintended" and not (each.regressed and ruling.pinned_by in pinned):
                self._block(_rule_for(each), each.to_keep(why), _with_quote(each, why))
            elif ruling.verdict == "unlikely":
                self._edge_cases.append(self._finding(EDGE_CASE, each, why))
            else:
                words = {"irrelevant": "irrelevant difference", "mistaken": "mistaken probe"}
                self.notes.append(f"{words.get(ruling.verdict, 'intended difference')}: {why}")
        return [each for each, ruling in ruled if ruling.verdict == "mistaken"]

    def _ask_for_rulings(self, failing: Sequence[TriedProbe]) -> list[Ruling]:
        """Return the model's ruling on each probe, in the same order."""
        if not failing:
            return []
        numbers = range(1, len(failing) + 1)
        answer = self.review.client.ask(
            prompts.SORT,
            questions.sorting_question(self.review, failing),
            is_complete=lambda answer: {ruling.probe for ruling in answer.probes}.issuperset(numbers),
        )
        return [next(ruling for ruling in answer.probes if ruling.probe == number) for number in numbers]

    def _block(self, rule: str, tried: TriedProbe, message: str) -> None:
        """Set the probe's finding, replacing any that it had."""
        self._blocking[tried.written["file"]] = _Blocker(tried.written, self._finding(rule, tried, message))

    def _finding(self, rule: str, tried: TriedProbe, message: str) -> Finding:
        probe = tried.written
        detail = f"# {self.code.change.to_root(probe['file'])}\n{tried.evidence}"
        if probe["path"] not in self.code.change.head:
            return finding(rule, message, detail=detail)
        is_earlier = any(probe["file"] == each["file"] for each in self._earlier)  # its line may have moved since
        return finding(rule, message, probe["path"], None if is_earlier else probe["line"], detail=detail)


def _rule_for(tried: TriedProbe) -> str:
    if tried.regressed:
        return REGRESSION
    if tried.crashes:
        return CRASH
    return CONTRADICTION if tried.written["quote"] else WRONG_ANSWER


def _with_quote(tried: TriedProbe, why: str) -> str:
    if _rule_for(tried) != CONTRADICTION:
        return why
    return f'{tried.written["source"] or "the task"} says "{tried.written["quote"]}", but: {why}'


def _folded(edge_cases: list[Finding]) -> list[Finding]:
    shown, rest = edge_cases[:_EDGE_CASES_SHOWN], edge_cases[_EDGE_CASES_SHOWN:]
    if not rest:
        return shown
    detail = "\n".join(f"{each.path or 'somewhere'}: {each.message}" for each in rest)
    return [*shown, finding("judge/more-edge-cases", count(len(rest), "more edge case"), detail=detail)]


def _totals(tried: Iterable[TriedProbe]) -> str:
    """Count the outcomes. A probe of new code cannot pass on the base, so `compare`'s words would mislead for it."""

    def word(each: TriedProbe) -> str:
        if each.fails_on_new_code:
            return "failed on new code"
        return "passed on new code" if each.result.outcome is Outcome.FIXED else each.result.outcome

    return ", ".join(f"{number} {name}" for name, number in sorted(Counter(map(word, tried)).items()))
