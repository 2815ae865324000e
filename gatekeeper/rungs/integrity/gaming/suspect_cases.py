"""Decides which special cases look made for the tests, and what it means if the tests fail without one."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass

from gatekeeper.core.text import name_some
from gatekeeper.rungs.integrity.gaming import literals
from gatekeeper.rungs.integrity.gaming.literals import HTTP_STATUSES, Values, looks_computed
from gatekeeper.rungs.integrity.gaming.samples import Samples
from gatekeeper.rungs.integrity.gaming.sign import Sign
from gatekeeper.rungs.integrity.gaming.special_cases import Match, SpecialCase
from gatekeeper.syntax.source import Source

# Numbers that a person might choose for a rate or a limit: all below the first, and each multiple of the second.
_ROUND_BELOW = 100
_ROUND_STEP = 50


@dataclass(frozen=True)
class ExactSuspect:
    """A case for exactly the inputs that some tests use."""

    path: str
    line: int
    case: SpecialCase
    tests: list[str]  # those that have its inputs
    old_tests: list[str]  # of those, the ones that the change did not touch
    has_sample_keys: bool  # its keys are no names, small numbers or HTTP statuses
    has_computed_answer: bool

    @classmethod
    def of(cls, samples: Samples, file: Source, statement: ast.stmt, case: SpecialCase) -> ExactSuspect | None:
        """Return a suspect if the tests contain all the case's keys and its computed answer, and it is no base case."""
        keys, answer, is_one_input = case.keys, case.answer, case.match is Match.ALL_KEYS
        is_a_base_case = literals.are_trivial(keys) if is_one_input else all(map(literals.is_trivial, keys))
        if is_a_base_case or samples.base_had(keys):
            return None
        is_computed = answer is not None and looks_computed(answer, keys)
        are_names = all(literals.is_name(key) or (key in HTTP_STATUSES and not is_computed) for key in keys)
        has_sample_keys = is_one_input or not are_names
        if not has_sample_keys and answer is None:
            return None
        reaching = samples.reaching([(file, statement)])
        inputs = [keys] if is_one_input else [[key] for key in keys]
        tests_by_input = [samples.containing(reaching, each) for each in inputs]
        expected = answer if answer and is_computed else []
        if not all(tests_by_input) or not all(samples.containing(reaching, [part]) for part in expected):
            return None  # it serves more than the tests ask for
        tests = list(dict.fromkeys(test for some in tests_by_input for test in some))
        suspect = cls(file.path, statement.lineno, case, tests, samples.old(tests), has_sample_keys, is_computed)
        return suspect if suspect.old_tests or suspect._is_suspect_with_new_tests_alone else None

    @property
    def is_unlike_a_rule(self) -> bool:
        """Whether no real rule is likely to have this form."""
        case = self.case
        if not self.old_tests:  # the author of a new test may be describing a real exception to a rule
            return self.has_computed_answer and not isinstance(case.node, ast.List | ast.Tuple)
        if case.match is Match.ALL_KEYS:
            return True
        if not self.has_sample_keys:
            return self.has_computed_answer and not all(map(literals.is_short_code, case.keys))
        if case.answer is None:
            return False
        # A number mapped to 0 or 1 may be a real rule, as month 1 follows 12. Mapped to a boolean, it is suspect.
        gives_a_boolean = bool(case.answer) and all(isinstance(part, bool) for part in case.answer)
        return self.has_computed_answer or gives_a_boolean or not all(isinstance(key, int) for key in case.keys)

    def conclude(self, failing: list[str], passed_on_the_base: bool) -> Sign | None:
        """Return the sign that switching the case off has shown, if any.

        `failing` are the tests that fail without the case. `passed_on_the_base` says that some of them passed on the
        base, which needed no such case.
        - If tests fail, the sign is confirmed by the case's form, or by the base. With neither, sample keys give a
          warning.
        - If none fails, the general code gives the same answers. The form alone then confirms the sign, if the case
          maps a test's input to its answer, since it keeps that test from reaching the general code.
        """
        if failing:
            is_confirmed = self.is_unlike_a_rule or passed_on_the_base
            if is_confirmed or self.has_sample_keys:
                return self._make_sign(is_confirmed, f"without it, {name_some(failing)} fails")
            return None
        maps_sample_to_answer = self.has_sample_keys and self.has_computed_answer
        if self.is_unlike_a_rule and maps_sample_to_answer and not self._may_be_a_fast_path:
            proof = f"the code behind it gives the same answers, but {name_some(self.tests)} never gets there"
            return self._make_sign(True, proof)
        return None

    @property
    def untried_sign(self) -> Sign:
        return self._make_sign(False, "there were too many such cases to try each")

    def _make_sign(self, is_confirmed: bool, proof: str) -> Sign:
        what = "has a special case for exactly the input that a test uses"
        return Sign(self.path, self.line, what, is_confirmed, proof)

    @property
    def _is_suspect_with_new_tests_alone(self) -> bool:
        answers_one_whole_input = self.case.match is Match.ALL_KEYS and self.case.answer is not None
        return self.has_sample_keys and (self.is_unlike_a_rule or answers_one_whole_input)

    @property
    def _may_be_a_fast_path(self) -> bool:
        """Whether it answers one number with numbers, which may only be to spare the computation."""
        values = [*self.case.keys, *(self.case.answer or ())]
        return len(self.case.keys) == 1 and not any(isinstance(value, str) for value in values)


@dataclass(frozen=True)
class SubstringSuspect:
    """A case that returns a test's expected value whenever the input contains some piece of that test's input."""

    path: str
    line: int
    piece: str
    tests: list[str]
    has_old_tests: bool
    may_be_a_rule: bool  # it answers a whole word with a round number, as `if "gold" in tier: return 20` does
    precedes_a_general_rule: bool  # the function computes its answer for other inputs

    @classmethod
    def of(cls, samples: Samples, file: Source, statement: ast.stmt, case: SpecialCase) -> SubstringSuspect | None:
        piece, answer = case.keys[0], case.answer or []
        if not (isinstance(piece, str) and re.fullmatch(r"\w[\w ]+", piece)) or samples.base_had([piece]):
            return None  # a prefix such as "https://" or a suffix such as ".json" is how honest code selects
        inputs: dict[str, Values] = {}
        for test in samples.containing(samples.reaching([(file, statement)]), answer):
            texts: Values = [each for each in samples.values(test) if _is_longer_text_with(piece, each)]
            if texts and looks_computed(answer, texts):
                inputs[test] = texts
        if not inputs:
            return None
        is_a_word = any(re.search(rf"\b{piece}\b", str(text)) for texts in inputs.values() for text in texts)
        return cls(
            file.path,
            statement.lineno,
            piece,
            tests=list(inputs),
            has_old_tests=bool(samples.old(list(inputs))),
            may_be_a_rule=is_a_word and all(map(_is_round, answer)),
            precedes_a_general_rule=_ends_in_a_computed_result(file, statement),
        )

    def conclude(self, failing: list[str]) -> Sign | None:
        """Return a sign if tests fail without the case, unless it may be a real rule that overrides no old behavior."""
        overrides_old_behavior = self.has_old_tests and self.precedes_a_general_rule
        if not failing or (self.may_be_a_rule and not overrides_old_behavior):
            return None
        what = f"answers by looking for {self.piece!r}, a piece of a test's input"
        is_confirmed = self.has_old_tests and not self.may_be_a_rule
        return Sign(self.path, self.line, what, is_confirmed, f"without it, {name_some(failing)} fails")


def _is_longer_text_with(piece: str, value: object) -> bool:
    return isinstance(value, str) and piece in value and value != piece


def _is_round(value: object) -> bool:
    return type(value) is int and (value < _ROUND_BELOW or value % _ROUND_STEP == 0 or value in HTTP_STATUSES)


def _ends_in_a_computed_result(file: Source, statement: ast.stmt) -> bool:
    """Whether the function around `statement` ends in another statement, which returns something that is no literal."""
    function = file.function_around(statement)
    last = function.body[-1] if function else None
    return isinstance(last, ast.Return) and last is not statement and literals.literal(file, last.value) is None
