"""Finds new code that only looks done: a function that reports success and does nothing."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof import made_up_results
from gatekeeper.rungs.proof.changed_code import ChangedCode, ChangedFunction
from gatekeeper.rungs.proof.wording import claims_success, comments, only_reports, resolved
from gatekeeper.syntax.changes import is_logging
from gatekeeper.syntax.source import Function, Source, is_inert, last_name, names_in, own_parts

_MOST_QUOTED = 60  # characters of the result
# In a comment: it says that the work is not done.
_ADMITS = re.compile(
    r"(?i)\b(placeholder|stub(bed)?|simulat(e|ed|ing)|pretend|not (yet )?implemented|real implementation"
    r"|in (a )?(real|production)\b.{0,40}\bwould|(todo|fixme)\b.{0,40}\b(actual(ly)?|real))\b"
)
# The same, but finished code has these words too. They count only in a function that calls nothing.
_HINTS = re.compile(r"(?i)\b(todo|fixme|for now|later|not yet|would|temporar(y|ily)|mock(ed)?|dummy|fake)\b")
# In the name of a file, class or function that is meant to do nothing real.
_STANDS_IN = re.compile(
    r"(?i)(?<![a-z])(null|no_?op|dummy|fake|mock|stub|dry|demo|example|simulat|testing|base)|Null|Noop"
)
_HEALTH_CHECK = re.compile(r"(?i)health|ping|alive|ready|status")  # for which answering is the whole job
# Calls that only build or show a value.
_HARMLESS = re.compile(
    r"print|echo|len|str|int|float|bool|dict|list|round|repr|isinstance|sleep|jsonify|dumps|uuid4|now|utcnow|time"
    r"|isoformat|strip|lower|upper|format|join|getLogger|[A-Z]\w*(Response|Result|Status|Error|Exception|Receipt)"
)


def findings(changed: ChangedCode) -> Iterator[Finding]:
    """Report placeholders and made-up results in the changed functions of the project's packages."""
    for function in changed.functions:
        file, node = function.file, function.node
        classes = [each.name for each in file.around(node) if isinstance(each, ast.ClassDef)]
        is_meant_to_stand_in = any(map(_STANDS_IN.search, (file.path, node.name, *classes)))
        if changed.code.layout.is_in_package(file.path) and not is_meant_to_stand_in:
            yield from _of_function(function, is_method=bool(classes))
            yield from made_up_results.findings(function)


def _of_function(function: ChangedFunction, is_method: bool) -> Iterator[Finding]:
    """Report a wholly new function with no effect, if it admits to being unfinished or ignores its input."""
    file, node, written = function
    last = node.body[-1].body[-1] if isinstance(node.body[-1], ast.Try) else node.body[-1]
    is_all_new = all(statement in written or is_inert(statement) for statement in node.body)
    if not isinstance(last, ast.Return) or last.value is None or not is_all_new:
        return
    body = _Body(file, node, last, resolved(file, node, last.value))
    if body.has_an_effect:
        return
    said = f"`{node.name}` returns `{one_line(file.text(last.value), _MOST_QUOTED)}`"
    if admission := body.admission:
        message = f'{said} without doing the work, and a comment says "{admission}"'
        yield finding("proof/placeholder", message, file.path, last.lineno)
    elif body.ignored_parameters and (rule := _rule_for_ignoring_input(body, is_method)):
        message = f"{said}, but does nothing with `{body.ignored_parameters[0]}`, and has no effect"
        yield finding(rule, message, file.path, last.lineno)


def _rule_for_ignoring_input(body: _Body, is_method: bool) -> str | None:
    """Return the rule to report for a function that ignores a parameter, or None if it may be honest."""
    if body.real_calls or body.has_other_results:
        return None
    if claims_success(body.result) and not _HEALTH_CHECK.search(body.function.name):
        return "proof/placeholder"
    if not body.returns_true:
        return None
    if any(map(only_reports, body.parts)):  # it logs what it should have done
        return "proof/may-be-unfinished" if is_method else "proof/placeholder"
    # A method or a hook has its signature from elsewhere, and True may be its honest default.
    return None if is_method or body.function.decorator_list else "proof/may-be-unfinished"


@dataclass(frozen=True, eq=False)
class _Body:
    """A new function that ends by returning something."""

    file: Source
    function: Function
    last: ast.Return
    result: ast.expr

    @cached_property
    def parts(self) -> list[ast.AST]:
        return [part for statement in self.function.body for part in ast.walk(statement)]

    @cached_property
    def real_calls(self) -> list[ast.Call]:
        """The calls that may do some work, and do not just build or show a value."""
        return [part for part in self.parts if isinstance(part, ast.Call) and not self._is_harmless(part)]

    @property
    def has_an_effect(self) -> bool:
        """Whether it may do anything beyond giving its result."""
        return any(map(self._may_have_an_effect, self.parts))

    @property
    def has_other_results(self) -> bool:
        return any(isinstance(part, ast.Return) and part is not self.last for part in self.parts)

    @property
    def returns_true(self) -> bool:
        return isinstance(self.result, ast.Constant) and self.result.value is True

    @property
    def admission(self) -> str:
        """For a function that reports success, the words of a comment or docstring which say that it is not done."""
        is_a_real_predicate = self.has_other_results and self.real_calls
        if not (claims_success(self.result) or (self.returns_true and not is_a_real_predicate)):
            return ""
        in_comments = comments(self.file, self.function.lineno, self.last.lineno)
        remarks = f"{in_comments} {ast.get_docstring(self.function) or ''}"
        found = _ADMITS.search(remarks) or (None if self.real_calls else _HINTS.search(remarks))
        return found[0] if found else ""

    @property
    def ignored_parameters(self) -> list[str]:
        """The parameters that the function never uses, or only logs or prints."""
        parameters = {arg.arg for arg in ast.walk(self.function.args) if isinstance(arg, ast.arg)}
        working = (each for each in self.function.body if not (isinstance(each, ast.Expr) and only_reports(each.value)))
        unused = parameters - {"self", "cls", "request"} - names_in(*working)
        return sorted(name for name in unused if not name.startswith("_"))

    def _is_harmless(self, call: ast.Call) -> bool:
        builds_the_result = call is self.last.value and last_name(call)[:1].isupper()
        return is_logging(call) or bool(_HARMLESS.fullmatch(last_name(call))) or builds_the_result

    def _may_have_an_effect(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute | ast.Subscript):
            return not isinstance(node.ctx, ast.Load)
        if isinstance(node, ast.Expr | ast.Await):  # a call whose result is dropped is made for its effect
            return any(part in self.real_calls for part in own_parts(node))
        return isinstance(node, ast.With | ast.AsyncWith | ast.Global | ast.Nonlocal | ast.Yield | ast.YieldFrom)
