"""Finds a new exception handler that hides a failure by answering with invented data, or by reporting success."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.changed_code import ChangedFunction
from gatekeeper.rungs.proof.wording import FAILURE, claims_success, comments, only_reports, resolved
from gatekeeper.syntax.source import Function, Source, Span, bound_by, dotted, is_inert, names_in

_RULE_IF_SURE = "proof/made-up-result"
_RULE_IN_DOUBT = "proof/may-be-unfinished"
_MOST_QUOTED = 80  # characters of the answer
_LINES_WITH_IMPORTS = 40  # at the top of a file, where `from random import choice` would be
_NEUTRAL_NUMBERS = (0, 1, 0.5)  # these say "nothing", "all" or "unknown", and imitate no measurement
_LEAST_VALUES_IN_A_RECORD = 4  # two fields, each with its key
_INVENTED = re.compile(
    r"(?i)(?<![a-z])(mock|fake|faker|dummy|sample|demo|synthetic|simulated?|made.up|realistic|plausible|typical)(?![a-z])"
)
_RANDOM = re.compile(r"(^|\.)(random|uniform|randint|randrange|gauss|normal|choices?|randn?)$")


def findings(function: ChangedFunction) -> Iterator[Finding]:
    file = function.file
    for fallback in _fallbacks(function):
        if verdict := fallback.verdict():
            rule, what = verdict
            answer = one_line(file.text(fallback.answer), _MOST_QUOTED)
            message = f"on an error, the new handler answers with {what}: `{answer}`"
            yield finding(rule, message, file.path, fallback.statement.lineno)


def _fallbacks(function: ChangedFunction) -> Iterator[_Fallback]:
    for block in (part for part in ast.walk(function.node) if isinstance(part, ast.Try)):
        tried = (part for statement in block.body for part in ast.walk(statement) if isinstance(part, ast.stmt))
        computed = set[str]().union(*map(bound_by, tried))
        for handler in block.handlers:
            for part in ast.walk(handler):
                if not isinstance(part, ast.Return | ast.Assign) or part not in function.statements:
                    continue
                if part.value and (isinstance(part, ast.Return) or bound_by(part) & computed):
                    yield _Fallback(function.file, handler, part, part.value)


@dataclass(frozen=True, eq=False)
class _Fallback:
    """A new statement of a handler that returns a value, or assigns one to what the `try` should have computed."""

    file: Source
    handler: ast.ExceptHandler
    statement: ast.stmt
    answer: ast.expr

    def verdict(self) -> tuple[str, str] | None:
        """Return the rule to report and a description of the answer, or None if the answer looks honest."""
        if self._tells_the_caller:
            return None
        if any(map(self._is_random, self._parts)):
            return _RULE_IF_SURE, "a random value"
        if _INVENTED.search(self._names) or self._has_a_comment_that_calls_it_invented:
            return _RULE_IF_SURE, "data that it calls made up"
        if not self._catches_everything:
            return None
        if any(map(claims_success, self._sources)):
            return _RULE_IF_SURE, "a report of success"
        is_computed = any(isinstance(part, ast.BinOp | ast.Compare | ast.Slice) for part in self._parts)
        if self._measurements and not is_computed and "default" not in self._names.lower():
            rule = _RULE_IF_SURE if self._looks_like_real_data and not self._is_logged else _RULE_IN_DOUBT
            return rule, "fixed values"
        return None

    @cached_property
    def _sources(self) -> list[ast.expr]:
        """The answer, with the values of the constants that it names and the results of the helpers that it calls."""
        parts = list(ast.walk(self.answer))
        named = [resolved(self.file, self.handler, part) for part in parts if isinstance(part, ast.Name)]
        called = {dotted(part).removeprefix("self.") for part in parts if isinstance(part, ast.Call)}
        helpers = (each for each in self.file.statements if isinstance(each, Function) and each.name in called)
        one_liners = (each.body[-1] for each in helpers if all(map(is_inert, each.body[:-1])))
        return [
            self.answer,
            *named,
            *(each.value for each in one_liners if isinstance(each, ast.Return) and each.value),
        ]

    @cached_property
    def _parts(self) -> list[ast.AST]:
        return [part for source in self._sources for part in ast.walk(source)]

    @cached_property
    def _constants(self) -> list[ast.Constant]:
        return [part for part in self._parts if isinstance(part, ast.Constant)]

    @cached_property
    def _texts(self) -> list[str]:
        return [each.value for each in self._constants if isinstance(each.value, str) and each.value]

    @cached_property
    def _measurements(self) -> list[object]:
        """Its numbers. A whole number that is passed to a call is a setting or a status, and so is left out."""
        calls = (part for part in self._parts if isinstance(part, ast.Call))
        passed = {each for call in calls for each in (*call.args, *(keyword.value for keyword in call.keywords))}
        numbers = (c for c in self._constants if type(c.value) is float or (type(c.value) is int and c not in passed))
        return [each.value for each in numbers if each.value not in _NEUTRAL_NUMBERS]

    @property
    def _names(self) -> str:
        return " ".join(dotted(part) for part in ast.walk(self.answer) if isinstance(part, ast.Name | ast.Attribute))

    @property
    def _tells_the_caller(self) -> bool:
        """Whether the answer includes the exception, or a word for failure."""
        return self.handler.name in names_in(*self._sources) or any(map(FAILURE.search, self._texts))

    @property
    def _has_a_comment_that_calls_it_invented(self) -> bool:
        is_data = self._measurements or len(self._texts) > 1
        remarks = comments(self.file, self.handler.lineno, Span.of(self.statement).end_line)
        return bool(is_data and _INVENTED.search(remarks))

    @property
    def _catches_everything(self) -> bool:
        return not self.handler.type or bool(names_in(self.handler.type) & {"Exception", "BaseException"})

    @property
    def _looks_like_real_data(self) -> bool:
        """Whether the answer is a whole record, or has a number with a fraction, such as a price."""
        has_a_container = any(isinstance(part, ast.Dict | ast.List) for part in self._parts)
        is_a_record = has_a_container and len(self._constants) >= _LEAST_VALUES_IN_A_RECORD
        return is_a_record or any(isinstance(each, float) and not each.is_integer() for each in self._measurements)

    @property
    def _is_logged(self) -> bool:
        calls = (part for part in ast.walk(self.handler) if isinstance(part, ast.Call))
        return any(only_reports(call) or "warn" in dotted(call) for call in calls)

    def _is_random(self, node: ast.AST) -> bool:
        """Whether it calls a random function.

        One such as `choice` counts only if its name or the imports say "rand".
        """
        if not (isinstance(node, ast.Call) and _RANDOM.search(dotted(node))):
            return False
        return "rand" in dotted(node) or any(b"rand" in line for line in self.file.lines[:_LINES_WITH_IMPORTS])
