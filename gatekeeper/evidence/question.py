"""What is still to be found out about one part of the change, and the search that finds it out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.outcomes import Faults, Outcome
from gatekeeper.report.parts import Part

# These limits are judgements. A fault that the tests catch costs about one test; one that survives ends its part.
_PARTS_FOR_A_MUTANT = 3  # how many parts are given faults, for each of `[proof] source_mutants`
_MOST_SPARE_FAULTS = 3
_MOST_THOROUGH = 300
_MOST_THOROUGH_STARTS = 24  # of those, the ones that cost a start of pytest each
_NOT_ALL_TRIED = "with the faults that were tried, but there are too many to try each"


class Depth(Enum):
    USUAL = "a few faults in each part, and none in a part that has a gap already"
    THOROUGH = "then every fault, if the change could merge without a person"


class Fault(NamedTuple):
    mutant: Mutant
    tests: list[str]  # the test functions to put it before
    is_telling: bool = True  # False if nearly any test would fail, so that only its survival says something
    statement: int = 0  # the first line of the one that it is in


@dataclass(eq=False)
class Question:
    part: Part  # `executed` or `not-run` so far, unless it is settled and has no faults
    usual: list[Fault] = field(default_factory=list)
    spare: list[Fault] = field(default_factory=list)  # tried until one is noticed, if none of the usual ones was
    further: list[Fault] = field(default_factory=list)  # for a thorough search
    unsettled: set[int] = field(default_factory=set)  # the statements that each need a noticed fault of their own

    @property
    def faults(self) -> list[Fault]:
        return [*self.usual, *self.spare, *self.further]


@dataclass(frozen=True)
class EvidenceSearch:
    questions: Sequence[Question]
    budget: int  # `[proof] source_mutants`
    depth: Depth = Depth.USUAL
    sharded: bool = False  # then nothing ends the search early: another shard may run the line, or catch the fault

    def tests_needed(self, faults: Faults) -> set[str]:
        wanted = (each.faults if self.depth is Depth.THOROUGH else each.usual or each.spare for each in self._chosen)
        untried = (fault for chosen in wanted for fault in chosen if not faults.known(fault.mutant, fault.tests))
        return {test for fault in untried for test in fault.tests}

    def answer(self, faults: Faults) -> list[Part]:
        """Try the faults, and return each part with its evidence."""
        for question in self._open:
            if question not in self._chosen:
                question.part = replace(question.part, why="it runs, but the budget of faults went to larger parts")
        faults.executor.map(lambda question: self._try_usual(question, faults), self._chosen)
        if self.depth is Depth.THOROUGH and (self.sharded or all(map(_could_be_tested, self.questions))):
            _try_further(self._chosen, faults, self.sharded)
        return [_graded(question) if question.faults else question.part for question in self.questions]

    @cached_property
    def _open(self) -> list[Question]:
        return [each for each in self.questions if each.faults and (self.sharded or not each.part.unrun)]

    @cached_property
    def _chosen(self) -> list[Question]:
        most = _MOST_THOROUGH if self.depth is Depth.THOROUGH and self.budget else _PARTS_FOR_A_MUTANT * self.budget
        return sorted(self._open, key=lambda question: -question.part.size)[:most]

    def _try_usual(self, question: Question, faults: Faults) -> None:
        for fault in (*question.usual, *question.further):  # the search for survivors has tried some
            if fault.mutant in faults.outcomes:
                _try(question, fault, faults)
        _try_each(question, question.usual, faults, is_exhaustive=self.sharded)
        for fault in question.spare[:_MOST_SPARE_FAULTS]:
            if not (question.part.caught or question.part.missed):
                _try(question, fault, faults)


def _could_be_tested(question: Question) -> bool:
    part = question.part
    return bool(part.caught or question.further) and not (part.unrun or part.missed)


def _try_further(questions: list[Question], faults: Faults, sharded: bool) -> None:
    waiting = [fault for question in questions for fault in question.further]
    is_affordable = len(waiting) <= _MOST_THOROUGH
    has_few_starts = sum(map(_needs_a_start, waiting)) <= _MOST_THOROUGH_STARTS

    def try_them(question: Question) -> None:
        if not is_affordable or (not has_few_starts and any(map(_needs_a_start, question.further))):
            question.part = replace(question.part, missed=(*question.part.missed, _NOT_ALL_TRIED))
        _try_each(question, question.further, faults, is_exhaustive=sharded and not question.part.missed)

    faults.executor.map(try_them, [question for question in questions if question.further])


def _needs_a_start(fault: Fault) -> bool:
    return not (fault.mutant.is_cheap or fault.mutant.preview)


def _try_each(question: Question, chosen: list[Fault], faults: Faults, is_exhaustive: bool) -> None:
    for fault in chosen:
        if is_exhaustive or not question.part.missed:
            _try(question, fault, faults)


def _try(question: Question, fault: Fault, faults: Faults) -> None:
    part, description = question.part, fault.mutant.description
    if not fault.tests or description in (*part.caught, *part.missed):
        return
    outcome = _outcome(fault, faults)
    if outcome is Outcome.SURVIVED:
        question.part = replace(part, missed=(*part.missed, description))
    elif outcome is Outcome.NOTICED and fault.is_telling:
        question.part = replace(part, caught=(*part.caught, description))
        question.unsettled.discard(fault.statement)


def _outcome(fault: Fault, faults: Faults) -> Outcome:
    """A preview that survives shows nothing: what was computed from the constant at import stayed as it was."""
    mutant = fault.mutant
    if mutant.preview and (outcome := faults.outcome(mutant.preview, fault.tests)) is not Outcome.SURVIVED:
        return outcome
    return Outcome.SHOWED_NOTHING if mutant.is_preview else faults.outcome(mutant, fault.tests)


def _graded(question: Question) -> Part:
    return (replace(question.part, caught=()) if question.unsettled else question.part).graded()
