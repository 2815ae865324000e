"""Looks for a regression in one change: the model proposes probes, they are run, and the model sorts what differs."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gatekeeper.core.text import count, one_line
from gatekeeper.probes import placement, runner
from gatekeeper.probes.results import Outcome, Probe
from gatekeeper.report import Finding
from gatekeeper.report.facts import WrittenProbe
from gatekeeper.rules import finding
from gatekeeper.rungs.judge.probing import pins, prompts, questions, written
from gatekeeper.rungs.judge.probing.kept import MOST_KEPT, KeptProbes
from gatekeeper.rungs.judge.probing.prompts import Proposal, Ruling
from gatekeeper.rungs.judge.probing.questions import ProposalQuestion
from gatekeeper.rungs.judge.probing.written import TriedProbe
from gatekeeper.rungs.judge.review import Review
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.results import file_of

REGRESSION = "judge/regression"
PINNED = "judge/pinned-regression"
CONTRADICTION = "judge/contradicts-quote"
EDGE_CASE = "judge/edge-case"
_TELLING_FIRST = (Outcome.REGRESSED, Outcome.BROKEN, Outcome.FLAKY, Outcome.FIXED, Outcome.SAME)
# Of what the model wrote, in a message.
_LONGEST_TEST_NAME = 100
_LONGEST_SENTENCE = 500


class _Blocker(NamedTuple):
    probe: WrittenProbe
    finding: Finding


@dataclass(eq=False)
class Search:
    """One search for regressions. What it has found so far stands even if `run` raises NoAnswer."""

    review: Review
    code: ParsedChange
    executor: Executor
    kept: KeptProbes
    notes: list[str] = field(default_factory=list)
    _earlier: list[WrittenProbe] = field(default_factory=list)
    _blocking: dict[str, _Blocker] = field(default_factory=dict)  # by the probe's file
    _warnings: list[Finding] = field(default_factory=list)
    _files: set[str] = field(default_factory=set)  # the paths that probes have taken

    def run(self) -> None:
        self._earlier = self.kept.load()
        self._files = {probe["file"] for probe in self._earlier}
        self._check_earlier()
        if any(found.rule == REGRESSION for found in self.findings):
            self.notes.append("no new probes were asked for, since an earlier one still fails")
        else:
            self._check_new()

    @property
    def findings(self) -> list[Finding]:
        """The warnings, and one blocking finding for each rule and line: several probes often show one fault."""
        first: dict[object, Finding] = {}
        for probe, found in self._blocking.values():
            first.setdefault((found.rule, probe["path"], probe["line"]), found)
        return [*first.values(), *self._warnings]

    @property
    def to_keep(self) -> list[WrittenProbe]:
        """The probes to run at the next check: those that block, then the earlier ones that now pass.

        Those that pass stay while there is room, so that their faults cannot come back.
        """
        reported_first = sorted(self._blocking.values(), key=lambda blocker: blocker.finding not in self.findings)
        passing = (probe for probe in self._earlier if probe["file"] not in self._blocking)
        return [*(blocker.probe for blocker in reported_first), *passing][:MOST_KEPT]

    def _check_earlier(self) -> None:
        """Run the kept probes again, and block on each that still fails.

        The model cannot clear one. It is asked only whether a test of the change now expects the new behaviour, in
        which case the probe is reported as a pinned regression in place of a plain one.
        """
        tried = self._run_probes(self._earlier)
        self._hold_contradictions(tried)
        failing = [each for each in tried if each.regressed or each.is_switched_off]
        for each in failing:
            self._block(REGRESSION, each, f"a probe from an earlier check still fails: {each.written['why']}")
        if tried:
            self.notes.append(f"ran {count(len(tried), 'probe')} kept from an earlier check: {_totals(tried)}")
        rulings = self._ask_for_rulings(failing)
        pinned = pins.confirmed(self.code, self.executor, (ruling.pinned_by for ruling in rulings))
        for each, ruling in zip(failing, rulings, strict=True):
            if ruling.pinned_by in pinned:
                test = one_line(ruling.pinned_by, _LONGEST_TEST_NAME)
                self._block(PINNED, each, f"`{test}` now expects what a probe had reported: {each.written['why']}")

    def _check_new(self) -> None:
        asked = list(questions.proposal_questions(self.code, self.review))
        tried = [each for question in asked for each in self._proposed_and_repaired(question)]
        if not tried:
            self.notes.append("it wrote no probes" if asked else "no probes were asked for: no source file changed")
            return
        self.notes.append(f"ran {count(len(tried), 'new probe')}: {_totals(tried)}")
        self._hold_contradictions(tried)
        if all(each.needs_repair for each in tried):
            message = f"none of the judge's {count(len(tried), 'probe')} worked, so they showed nothing"
            self._warnings.append(finding("judge/probes-broken", message, detail=tried[0].evidence))
        self._rule_on([each for each in tried if each.regressed])

    def _rule_on(self, regressed: list[TriedProbe]) -> None:
        """Have the model rule on each difference. Only an unintended one that no test of the change pins blocks."""
        rulings = self._ask_for_rulings(regressed)
        claimed_pins = (ruling.pinned_by for ruling in rulings if ruling.verdict == "unintended")
        pinned = pins.confirmed(self.code, self.executor, claimed_pins)
        for each, ruling in zip(regressed, rulings, strict=True):
            why = one_line(ruling.why, _LONGEST_SENTENCE)
            why = why or f"{each.result.test} passes on the base and fails on the head"
            if ruling.verdict == "unintended" and ruling.pinned_by not in pinned:
                # Once it has regressed it needs no quote, and must not be dropped when the task is reworded.
                self._block(REGRESSION, replace(each, written=each.written | {"why": why, "quote": ""}), why)
            elif ruling.verdict == "unlikely":
                self._warnings.append(self._finding(EDGE_CASE, each, why))
            elif ruling.verdict == "irrelevant":
                self.notes.append(f"irrelevant difference: {why}")
            else:
                self.notes.append(f"intended difference: {why}")

    def _proposed_and_repaired(self, question: ProposalQuestion) -> list[TriedProbe]:
        """Ask for probes and run them. The model gets one chance to repair those that show nothing."""
        tried = self._ask_and_run(question, question.text, question.most)
        broken = [each for each in tried if each.needs_repair]
        if not broken:
            return tried
        request = prompts.repair_question(question.text, [_for_repair(each) for each in broken])
        repaired = self._ask_and_run(question, request, len(broken))
        not_repaired = broken[len(repaired) :]
        return [*(each for each in tried if not each.needs_repair), *repaired, *not_repaired]

    def _ask_and_run(self, question: ProposalQuestion, request: str, most: int) -> list[TriedProbe]:
        proposals = self.review.client.ask(prompts.PROPOSE, request).probes
        usable = [each for each in proposals if 0 < len(each.code.strip()) <= written.LONGEST_CODE]
        return self._run_probes([self._written(proposal, question) for proposal in usable[:most]])

    def _written(self, proposal: Proposal, question: ProposalQuestion) -> WrittenProbe:
        """Give a proposed probe a file and a place in the diff. A quote that is in none of the documents is dropped."""
        code = proposal.code.strip() + "\n"
        if question.beside:
            folder = posixpath.dirname(question.beside)
        else:
            folder = placement.folder_for(self.code.layout, "", code)
        file = written.file_for(code, folder, self.code.change.base, self.code.change.head, self._files)
        self._files.add(file)
        path, line = question.part.place(proposal.path, proposal.line) or ("", None)
        source = written.source_of(proposal.quote, question.documents)
        quote = "" if source is None else " ".join(proposal.quote.split())[:_LONGEST_SENTENCE]
        return WrittenProbe(file=file, code=code, path=path, line=line, quote=quote, source=source or "", why="")

    def _run_probes(self, probes: Sequence[WrittenProbe]) -> list[TriedProbe]:
        """Run the probes on the base and the head. A file with several tests gets the result that tells most."""
        by_file = {probe["file"]: probe for probe in probes}

        def is_worth_repeating(result: Probe) -> bool:
            tried = TriedProbe(by_file[file_of(result.test)], result)
            return tried.regressed or tried.contradicts_quote

        files = {file: probe["code"].encode(errors="replace") for file, probe in by_file.items()}
        results = runner.run(self.executor, files, is_worth_repeating)
        most_telling: dict[str, Probe] = {}
        for result in sorted(results, key=lambda result: _TELLING_FIRST.index(result.outcome)):
            most_telling.setdefault(file_of(result.test), result)
        return [TriedProbe(probe, most_telling[probe["file"]]) for probe in probes]

    def _ask_for_rulings(self, regressed: Sequence[TriedProbe]) -> list[Ruling]:
        """Return the model's ruling on each probe, in the same order."""
        if not regressed:
            return []
        numbers = range(1, len(regressed) + 1)
        evidence = [each.evidence for each in regressed]
        answer = self.review.client.ask(
            prompts.SORT,
            questions.sorting_question(self.review, evidence, suspected=[each.written["path"] for each in regressed]),
            is_complete=lambda answer: {ruling.probe for ruling in answer.probes}.issuperset(numbers),
        )
        return [next(ruling for ruling in answer.probes if ruling.probe == number) for number in numbers]

    def _hold_contradictions(self, tried: Iterable[TriedProbe]) -> None:
        for each in tried:
            if each.contradicts_quote:
                source = each.written["source"] or "the task"
                quote = each.written["quote"]
                self._block(CONTRADICTION, each, f'{source} says "{quote}", and a probe of that fails')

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


def _for_repair(tried: TriedProbe) -> str:
    probe = tried.written
    return f"# path: {probe['path']}, line: {probe['line']}, quote: {probe['quote']!r}\n{tried.evidence}"


def _totals(tried: Iterable[TriedProbe]) -> str:
    counts = Counter(each.result.outcome for each in tried)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome])
