"""Looks for a regression in one change: the model proposes probes, they are run, and the model sorts what differs."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from gatekeeper.core.text import count, one_line
from gatekeeper.probes import placement, runner
from gatekeeper.probes.results import Outcome, Probe
from gatekeeper.report import Finding
from gatekeeper.report.facts import WrittenProbe
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.judge.probing import kept, pins, prompts, questions, written
from gatekeeper.rungs.judge.probing.prompts import Proposal, Ruling
from gatekeeper.rungs.judge.probing.questions import ProposalQuestion
from gatekeeper.rungs.judge.probing.written import TriedProbe
from gatekeeper.rungs.judge.review import Review
from gatekeeper.testing.results import file_of

REGRESSION, PINNED, CONTRADICTION = "judge/regression", "judge/pinned-regression", "judge/contradicts-quote"
EDGE_CASE = "judge/edge-case"
_TELLING_FIRST = (Outcome.REGRESSED, Outcome.BROKEN, Outcome.FLAKY, Outcome.FIXED, Outcome.SAME)


@dataclass(eq=False)
class Search:
    """What it has found so far stands even if `run` raises NoAnswer."""

    context: Context
    review: Review
    notes: list[str] = field(default_factory=list)
    _earlier: list[WrittenProbe] = field(default_factory=list)
    _blocking: dict[str, tuple[WrittenProbe, Finding]] = field(default_factory=dict)  # by the probe's file
    _warnings: list[Finding] = field(default_factory=list)
    _files: set[str] = field(default_factory=set)

    def run(self) -> None:
        self._earlier = kept.load(self.context)
        self._files = {probe["file"] for probe in self._earlier}
        self._check_earlier()
        if any(found.rule == REGRESSION for found in self.findings):
            self.notes.append("no new probes were asked for, since an earlier one still fails")
        else:
            self._check_new()

    @property
    def findings(self) -> list[Finding]:
        """One for each suspected line, since several probes often show one fault. All of them are kept."""
        first: dict[object, Finding] = {}
        for probe, found in self._blocking.values():
            first.setdefault((found.rule, probe["path"], probe["line"]), found)
        return [*first.values(), *self._warnings]

    @property
    def to_keep(self) -> list[WrittenProbe]:
        """An earlier probe stays after it has passed, while there is room, so that its fault cannot come back."""
        blocking = sorted(self._blocking.values(), key=lambda each: each[1] not in self.findings)
        passing = (probe for probe in self._earlier if probe["file"] not in self._blocking)
        return [*(probe for probe, _ in blocking), *passing][: kept.MOST_KEPT]

    def _check_earlier(self) -> None:
        tried = self._tried(self._earlier)
        self._hold_contradictions(tried)
        # A change that makes pytest skip the probe has not fixed what it showed.
        failing = [t for t in tried if t.regressed or (t.result.outcome is Outcome.BROKEN and t.result.base.passed)]
        for each in failing:
            self._block(REGRESSION, each, f"a probe from an earlier check still fails: {each.written['why']}")
        if tried:
            self.notes.append(f"ran {count(len(tried), 'probe')} kept from an earlier check: {_totals(tried)}")
        rulings = self._sorted(failing)
        pinned = pins.confirmed(self.context, (ruling.pinned_by for ruling in rulings))
        for each, ruling in zip(failing, rulings, strict=True):
            if ruling.pinned_by in pinned:
                test = one_line(ruling.pinned_by, 100)
                self._block(PINNED, each, f"`{test}` now expects what a probe had reported: {each.written['why']}")

    def _check_new(self) -> None:
        asked = list(questions.proposal_questions(self.context, self.review))
        tried = [each for question in asked for each in self._proposed_and_repaired(question)]
        if not tried:
            self.notes.append("it wrote no probes" if asked else "no probes were asked for: no source file changed")
            return
        self.notes.append(f"ran {count(len(tried), 'new probe')}: {_totals(tried)}")
        self._hold_contradictions(tried)
        if all(each.needs_repair for each in tried):
            message = f"none of the judge's {count(len(tried), 'probe')} worked, so they showed nothing"
            self._warnings.append(finding("judge/probes-broken", message, detail=tried[0].evidence))
        regressed = [each for each in tried if each.regressed]
        rulings = self._sorted(regressed)
        pinned = pins.confirmed(self.context, (r.pinned_by for r in rulings if r.verdict == "unintended"))
        for each, ruling in zip(regressed, rulings, strict=True):
            why = one_line(ruling.why, 500) or f"{each.result.test} passes on the base and fails on the head"
            if ruling.verdict == "unintended" and ruling.pinned_by not in pinned:
                # Once it has regressed it needs no quote, and must not be dropped when the task is reworded.
                self._block(REGRESSION, replace(each, written=each.written | {"why": why, "quote": ""}), why)
            elif ruling.verdict == "unlikely":
                self._warnings.append(self._finding(EDGE_CASE, each, why))
            else:
                self.notes.append(f"{'irrelevant' if ruling.verdict == 'irrelevant' else 'intended'} difference: {why}")

    def _proposed_and_repaired(self, question: ProposalQuestion) -> list[TriedProbe]:
        client = self.review.client
        tried = self._tried(self._accepted(client.ask(prompts.PROPOSE, question.text).probes, question, question.most))
        if not (broken := [each for each in tried if each.needs_repair]):
            return tried
        repairs = client.ask(prompts.PROPOSE, prompts.repair_question(question.text, [*map(_for_repair, broken)]))
        repaired = self._tried(self._accepted(repairs.probes, question, len(broken)))
        return [*(each for each in tried if not each.needs_repair), *repaired, *broken[len(repaired) :]]

    def _accepted(self, proposals: Sequence[Proposal], question: ProposalQuestion, most: int) -> list[WrittenProbe]:
        """A quote that is in no document that the model was sent is dropped, which leaves an ordinary probe."""
        change, accepted = self.context.change, []
        for proposal in [each for each in proposals if 0 < len(each.code.strip()) <= written.LONGEST_CODE][:most]:
            code, beside = proposal.code.strip() + "\n", question.beside
            folder = posixpath.dirname(beside) if beside else placement.folder_for(self.context.layout, "", code)
            self._files.add(file := written.file_for(code, folder, change.base, change.head, self._files))
            path, line = question.part.place(proposal.path, proposal.line) or ("", None)
            source = written.source_of(proposal.quote, question.documents)
            quote = "" if source is None else " ".join(proposal.quote.split())[:500]
            accepted.append(
                WrittenProbe(file=file, code=code, path=path, line=line, quote=quote, source=source or "", why="")
            )
        return accepted

    def _tried(self, probes: Sequence[WrittenProbe]) -> list[TriedProbe]:
        """A file with several tests is represented by the one that tells most."""
        by_file = {probe["file"]: probe for probe in probes}

        def is_worth_repeating(result: Probe) -> bool:
            tried = TriedProbe(by_file[file_of(result.test)], result)
            return tried.regressed or tried.contradicts_quote

        files = {file: probe["code"].encode(errors="replace") for file, probe in by_file.items()}
        results = runner.run(self.context.executor, files, is_worth_repeating) if files else []
        results.sort(key=lambda result: _TELLING_FIRST.index(result.outcome))
        return [TriedProbe(p, next(r for r in results if file_of(r.test) == p["file"])) for p in probes]

    def _sorted(self, regressed: Sequence[TriedProbe]) -> list[Ruling]:
        if not regressed:
            return []
        numbers = range(1, len(regressed) + 1)
        texts, suspected = [each.evidence for each in regressed], [each.written["path"] for each in regressed]
        answer = self.review.client.ask(
            prompts.SORT,
            questions.sorting_question(self.context, self.review, texts, suspected),
            is_complete=lambda answer: {ruling.probe for ruling in answer.probes}.issuperset(numbers),
        )
        return [next(ruling for ruling in answer.probes if ruling.probe == number) for number in numbers]

    def _hold_contradictions(self, tried: Iterable[TriedProbe]) -> None:
        for each in tried:
            if each.contradicts_quote:
                source, quote = each.written["source"] or "the task", each.written["quote"]
                self._block(CONTRADICTION, each, f'{source} says "{quote}", and a probe of that fails')

    def _block(self, rule: str, tried: TriedProbe, message: str) -> None:
        self._blocking[tried.written["file"]] = tried.written, self._finding(rule, tried, message)

    def _finding(self, rule: str, tried: TriedProbe, message: str) -> Finding:
        probe, head = tried.written, self.context.change.head
        is_earlier = any(probe["file"] == each["file"] for each in self._earlier)  # its line may have moved since
        place = (probe["path"], None if is_earlier else probe["line"]) if probe["path"] in head else (None, None)
        detail = f"# {self.context.change.to_root(probe['file'])}\n{tried.evidence}"
        return finding(rule, message, *place, detail=detail)


def _for_repair(tried: TriedProbe) -> str:
    probe = tried.written
    return f"# path: {probe['path']}, line: {probe['line']}, quote: {probe['quote']!r}\n{tried.evidence}"


def _totals(tried: Iterable[TriedProbe]) -> str:
    counts = Counter(each.result.outcome for each in tried)
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome if counts[outcome])
