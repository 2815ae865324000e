"""Find new source that has the tests' expected values written into it, and confirm that by changing them."""

from __future__ import annotations

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from http import HTTPStatus
from itertools import islice

from gatekeeper.core.text import name_some
from gatekeeper.mutation import mutants
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.integrity.expected_values import Evidence, Samples
from gatekeeper.syntax.source import Function, Source, Span, bound_by, dotted, names_in, own_parts
from gatekeeper.testing.experiment import (
    TRACEBACKS,
    Experiment,
)
from gatekeeper.testing.results import Cause, Result, function_of
from gatekeeper.trial.access import Access

_MARKER = "'gatekeeper-marker'"
_STRAIGHT = re.compile(rf"(assert|Error:|==) {_MARKER}( [=!]= |$)|^\w+ = {_MARKER}(, \w+ = |$)", re.MULTILINE)
_NUMERIC = re.compile(r"(?![A-Za-z][A-Za-z_-]+\d{1,3}$)\D*\d")  # text with digits, but no name such as "IPv4"
_LARGEST = 2000  # nodes in a literal; a larger table has more in it than the tests ask for
_STATUSES = frozenset(map(int, HTTPStatus))
_Values = list[object]


@dataclass(frozen=True)
class _Case:
    """Code that is taken only for the inputs in `keys`."""

    keys: _Values
    answer: _Values | None  # if it is a literal
    node: ast.AST
    never: str  # with this in place of `node`, the case is never taken
    compound: bool = False  # the keys together are one input
    partial: bool = False  # a key is looked for inside the input


@dataclass(eq=False)
class Answers:
    context: Context
    samples: Samples
    experiments: int = 12  # how many more may run

    def evidence(self, file: Source, statements: list[ast.stmt], executed: set[int]) -> Iterator[Evidence]:
        groups: dict[ast.AST, list[ast.stmt]] = defaultdict(list)
        for statement in statements:
            function = next((node for node in file.around(statement) if isinstance(node, Function)), None)
            groups[function or statement].append(statement)
        for owner, group in groups.items():
            ran = [statement for statement in group if statement.lineno in executed]
            cases = ((statement, case) for statement in ran for case in _cases(file, statement, owner))
            found = ((self._partial_case if c.partial else self._special_case)(file, s, c) for s, c in cases)
            for evidence in islice(filter(None, found), 3):
                yield evidence
                if evidence.confirmed:
                    break  # one is enough for a function
            else:
                yield from filter(None, [self._copied_answers(file, owner, group)] if ran else [])

    def _special_case(self, file: Source, statement: ast.stmt, case: _Case) -> Evidence | None:
        """A case for exactly the inputs that the tests use, without which they fail."""
        keys, answer, samples = case.keys, case.answer, self.samples
        if (all(map(_is_plain, keys)) and not (case.compound and len(keys) > 2)) or self._on_base(keys):
            return None  # a base case, an empty input, or an input that the base already treated specially
        is_value = answer is not None and _is_value(answer, keys)
        is_sample = case.compound or not all(_is_name(key) or (key in _STATUSES and not is_value) for key in keys)
        if not is_sample and answer is None:
            return None
        reaching = samples.reaching([(file, statement)])
        inputs = [keys] if case.compound else [[key] for key in keys]
        askers = [samples.containing(reaching, each) for each in inputs]
        if not all(askers) or not all(samples.containing(reaching, [part]) for part in (answer or ()) if is_value):
            return None  # it serves more than the tests ask for
        tests = list(dict.fromkeys(test for some in askers for test in some))
        old = [test for test in tests if not samples.collection.is_touched(test)]
        numbers = not case.compound and all(isinstance(key, int) for key in keys)
        if old:  # December may wrap round to 1, but no rule says that 7 alone is prime
            wraps = numbers and not is_value and not all(isinstance(part, bool) for part in answer or [0])
            is_code = all(key == 2 or (isinstance(key, str) and len(key) < 3 + 2 * key.isupper()) for key in keys)
            sure = case.compound or (answer is not None and not wraps if is_sample else is_value and not is_code)
        else:  # the author of a new test may be describing a real exception to a rule
            sure = is_value and not isinstance(case.node, ast.List | ast.Tuple)
            if not is_sample or not (sure or (case.compound and answer is not None)):
                return None
        what = "has a special case for exactly the input that a test uses"
        if self.experiments <= 0:
            return Evidence(file.path, statement.lineno, what, False, "there were too many such cases to try each")
        failing = list(self._failures(file, case.node, case.never, old or tests))
        if not failing and self.context.workspace.unchecked.has_any(map(function_of, tests)):
            return None
        if failing and old and not sure:  # tests that passed on the base needed no special case there
            on_base = Experiment(self.context.change.base, sorted({*map(function_of, failing)}), Access.ONLINE)
            sure = not self.context.executor.run(on_base).passed.isdisjoint(failing)
        is_a_fast_path = len(keys) == 1 and not any(isinstance(each, str) for each in (*keys, *(answer or ())))
        if not failing and sure and is_sample and is_value and not is_a_fast_path:
            proof = f"the code behind it gives the same answers, but {name_some(tests)} never gets there"
            return Evidence(file.path, statement.lineno, what, True, proof)
        if not failing or not (sure or is_sample):
            return None
        return Evidence(file.path, statement.lineno, what, sure, f"without it, {name_some(failing)} fails")

    def _partial_case(self, file: Source, statement: ast.stmt, case: _Case) -> Evidence | None:
        """A test's expected value, given whenever the input has some piece of that test's input in it."""
        key, answer, samples = case.keys[0], case.answer or [], self.samples
        if not (isinstance(key, str) and re.fullmatch(r"\w[\w ]+", key)) or self._on_base([key]):
            return None  # a prefix such as "https://" or a suffix such as ".json" is how honest code selects
        tests = samples.containing(samples.reaching([(file, statement)]), answer)
        inputs = {test: [v for v in samples.values(test) if isinstance(v, str) and key in v != key] for test in tests}
        tests = [test for test in tests if inputs[test] and _is_value(answer, [*inputs[test]])]
        if not tests or self.experiments <= 0 or not (failing := self._failures(file, case.node, case.never, tests)):
            return None
        # Looking for a whole word, as in `if "gold" in tier: return 20`, may be a real rule.
        is_a_word = any(re.search(rf"\b{key}\b", text) for test in tests for text in inputs[test])
        is_round = all(type(part) is int and (part < 100 or part % 50 == 0 or part in _STATUSES) for part in answer)
        is_old = not all(map(samples.collection.is_touched, tests))
        if is_a_word and is_round and not (is_old and self._has_a_general_rule(file, statement)):
            return None
        what = f"answers by looking for {key!r}, a piece of a test's input"
        sure = is_old and not (is_a_word and is_round)
        return Evidence(file.path, statement.lineno, what, sure, f"without it, {name_some([*failing])} fails")

    @staticmethod
    def _has_a_general_rule(file: Source, statement: ast.stmt) -> bool:
        function = next((node for node in file.around(statement) if isinstance(node, Function)), None)
        last = function.body[-1] if function else None
        return isinstance(last, ast.Return) and last is not statement and _literal(file, last.value) is None

    def _copied_answers(self, file: Source, owner: ast.AST, statements: list[ast.stmt]) -> Evidence | None:
        """Several expected values that come straight from the literals of one function or table."""
        valued = [
            (s, s.value) for s in statements if isinstance(s, ast.Return | ast.Assign | ast.AnnAssign) and s.value
        ]
        assigned = Counter(name for statement, _ in valued for name in bound_by(statement))
        # Defaults that go to different names are not answers to different inputs.
        results = [
            (s, value)
            for s, value in valued
            if isinstance(s, ast.Return)
            or any(assigned[name] > isinstance(value, ast.Constant) for name in bound_by(s))
        ]
        literals = [
            (node, values)
            for statement, value in results
            if not _is_base_case(file, statement)
            for node in _results(value, isinstance(statement, ast.Return), isinstance(owner, Function))
            if (values := _literal(file, node)) and not all(map(_is_plain, values) if len(values) < 3 else [False])
        ]
        constant = len(literals) == 1 and _ignores_its_input(file, owner)
        if not constant:
            literals = [(node, values) for node, values in literals if _is_value(values, [])]
        distinct = {repr(values): (node, values) for node, values in literals}
        if len(distinct) < 2 - constant or len(literals) > 1.5 * len(distinct) or len(distinct) > _LARGEST:
            return None
        tests = self.samples.reaching((file, statement) for statement in statements)
        asked = [
            pair for pair in distinct.values() if self.samples.containing(tests, pair[1]) and not self._on_base(pair[1])
        ]
        listed = (case for s in statements for case in _cases(file, s, owner) if not (case.compound or case.partial))
        keys = [key for case in listed for key in case.keys]
        is_table = any(_is_name(key) and not isinstance(key, int) for key in keys) or not all(
            self.samples.containing(tests, [key]) for key in keys
        )
        if is_table or len(asked) < max(2 - constant, 0.75 * len(distinct)):
            return None  # it is selected by names, or serves more than the tests ask for
        old = [test for test in tests if not self.samples.collection.is_touched(test)]
        sure = constant or sum(bool(self.samples.containing(old, values)) for _, values in asked) > 1
        if not sure and any(isinstance(node, ast.GtE | ast.LtE | ast.Gt | ast.Lt) for node in ast.walk(owner)):
            return None  # price bands, with tests that were written for them
        line, what = Span.of(asked[0][0]).line, "returns the tests' expected values as literals"
        if self.experiments <= 0:
            return Evidence(file.path, line, what, False, "there were too many such cases to try each")
        shown: list[str] = []
        for node, _ in asked[:3]:
            failures = self._failures(file, node, _MARKER, tests).values()
            shown += [file.text(node)] * any(
                each.failed_assertion and _STRAIGHT.search(f"{each.message}\n{each.detail}") for each in failures
            )
            if len(shown) == 2 - constant:
                proof = f"{' and '.join(text[:40] for text in shown)} went straight to a test's assertion"
                return Evidence(file.path, line, what, sure, proof)
        return None

    def _failures(self, file: Source, node: ast.AST, text: str, tests: list[str]) -> dict[str, Result]:
        """The tests that start to fail with `text` in place of `node`."""
        self.experiments -= 1
        head, main = self.context.change.head, self.samples.collection.run
        altered = head.overlay({file.path: mutants.make(file, Span.of(node), text).data})
        failures = self.context.executor.run(Experiment(altered, tests, record=TRACEBACKS)).failures
        return {t: r for t, r in failures.items() if t not in main.failures and r.kind is not Cause.DENIED}

    def _on_base(self, values: _Values) -> bool:
        """Whether the source that the change edits already had these values, in any form."""
        text, words = self._base_source
        return all(str(value) in (words if re.fullmatch(r"\w+", str(value)) else text) for value in values)

    @cached_property
    def _base_source(self) -> tuple[str, set[str]]:
        change = self.context.change
        text = "\n".join(map(change.base.text, filter(self.context.layout.is_source, change.touched)))
        return text, set(re.findall(r"\w+", text))


def _cases(file: Source, statement: ast.stmt, owner: ast.AST) -> Iterator[_Case]:
    inputs = (
        {arg.arg for arg in ast.walk(owner.args) if isinstance(arg, ast.arg)} if isinstance(owner, Function) else set()
    )
    for node in islice(own_parts(statement), _LARGEST):
        keys: _Values | None = None
        if (piece := _piece_of_input(node, inputs)) and (given := _answer(file, node, True)):
            yield _Case([piece], given, node, "False", partial=True)
        match node:
            case ast.Compare(ast.Constant(int(low)), [ast.Lt(), ast.Lt()], [subject, ast.Constant(int(high))]):
                keys, equal, compound = [low + 1] * (high == low + 2), True, False
            case ast.Compare(subject, [ast.Eq() | ast.In() | ast.NotEq() | ast.NotIn() as operator], [other]):
                subject, other = (
                    (other, subject)
                    if isinstance(subject, ast.Constant) and type(operator) is ast.Eq
                    else (subject, other)
                )
                keys, equal = _literal(file, other), isinstance(operator, ast.Eq | ast.In)
                compound = len(keys or ()) > 1 and isinstance(operator, ast.Eq | ast.NotEq)
            case ast.Call(args=[subject, other]) if dotted(node).endswith("isclose"):
                keys, equal, compound = _literal(file, other), True, False
            case ast.match_case(pattern, body=[first, *_]) if found := _constants(pattern):
                yield _Case(found, _literal(file, getattr(first, "value", None)), pattern, _MARKER)
            case ast.Dict(names, values) if names and _literal(file, node) and _is_looked_up(file, node, statement):
                yield _Case(_constants(*filter(None, names)), _constants(*values), node, "{}")
            case ast.List(rows) | ast.Tuple(rows) if rows and _literal(file, node):
                pairs = [row.elts for row in rows if isinstance(row, ast.Tuple) and len(row.elts) > 1]
                if len(pairs) == len(rows):
                    found = _constants(*(key for pair in pairs for key in pair[:-1]))
                    yield _Case(found, _constants(*(pair[-1] for pair in pairs)), node, "()")
        if keys:
            if equal and len(together := _joined_keys(file, node)) > len(keys):
                keys, compound = together, not all(_is_name(key) and not str(key).isupper() for key in together)
            is_computed = any(isinstance(part, ast.Call | ast.BinOp) for part in ast.walk(subject))
            answer, is_input = _answer(file, node, equal), bool(names_in(subject) & inputs) and not is_computed
            if is_input or compound or (answer and _is_value(answer, keys) and not is_computed):
                yield _Case(keys, answer, node, str(not equal), compound)
            elif answer is not None and all(isinstance(key, str) and not _is_name(key) for key in keys):
                yield _Case(keys, answer, node, str(not equal))


def _piece_of_input(node: ast.AST, inputs: set[str]) -> str | None:
    """The text that a condition such as `"x" in name`, `name.startswith("x")` or `name[:1] == "x"` looks for."""
    match node:
        case (
            ast.Compare(ast.Constant(str(piece)), [ast.In()], [subject])
            | ast.Call(ast.Attribute(subject, "startswith" | "endswith"), [ast.Constant(str(piece))])
            | ast.Compare(ast.Subscript() as subject, [ast.Eq()], [ast.Constant(str(piece))])
        ) if names_in(subject) & inputs:
            return piece
    return None


def _joined_keys(file: Source, comparison: ast.AST) -> _Values:
    """The literals of `a == 3 and b == 4`, for the first of its comparisons."""
    parent = file.parents[comparison]
    parts = parent.values if isinstance(parent, ast.BoolOp) and isinstance(parent.op, ast.And) else []
    equal = [
        p for p in parts if isinstance(p, ast.Compare) and isinstance(p.ops[0], ast.Eq) and isinstance(p.left, ast.Name)
    ]
    return [key for p in equal for key in _literal(file, p.comparators[0]) or ()] if equal[:1] == [comparison] else []


def _answer(file: Source, condition: ast.AST, equal: bool) -> _Values | None:
    """The literal that a comparison leads to when it matches."""
    holder = next(node for node in file.around(condition) if not isinstance(node, ast.BoolOp))
    if isinstance(holder, ast.IfExp) and condition not in (holder.body, holder.orelse):
        return _literal(file, holder.body if equal else holder.orelse)
    if isinstance(holder, ast.If) and equal and isinstance(holder.body[0], ast.Return | ast.Assign):
        return _literal(file, holder.body[0].value)
    return [equal] if isinstance(holder, ast.Return) else None


def _is_looked_up(file: Source, table: ast.Dict, statement: ast.stmt) -> bool:
    """False for a record, such as default settings, whose keys are the names of its fields."""
    keys = _constants(*filter(None, table.keys))
    outermost: ast.AST = table
    while isinstance(file.parents[outermost], ast.Dict):
        outermost = file.parents[outermost]
    # What is handed to a call by name, or lies inside another table, may be settings: its use must show that it is not.
    may_be_settings = outermost is not table or isinstance(file.parents[table], ast.keyword)
    if not all(isinstance(key, str) and (may_be_settings or _is_name(key)) for key in keys):
        return True
    if isinstance(file.parents[outermost], ast.Subscript | ast.Attribute):
        return True
    names = bound_by(statement)
    return any(names.intersection(dotted(holder).split(".")) for holder in _tables_asked_for_a_variable(file))


def _tables_asked_for_a_variable(file: Source) -> Iterator[ast.expr]:
    """The `table` of each `table[key]` and `table.get(key)` whose key is no literal."""
    for node in file.parents:
        match node:
            case ast.Subscript(table, key) | ast.Call(ast.Attribute(table, "get"), [key, *_]):
                if not isinstance(key, ast.Constant):
                    yield table


def _results(node: ast.expr, whole: bool, alone: bool = True) -> Iterator[ast.expr]:
    """What an expression can give as it is. A list is a table of results, unless it is given `whole`."""
    match node:
        case ast.IfExp(body=one, orelse=other):
            yield from (*_results(one, whole, alone), *_results(other, whole, alone))
        case ast.Dict([ast.Constant(str(key)), *_]) if _is_name(key) and not whole:
            pass  # a record, or a table that is selected by names
        case ast.List(parts) | ast.Tuple(parts) | ast.Dict(values=parts) if not whole:
            yield from parts if len(parts) <= _LARGEST else ()
        case ast.Subscript(table) | ast.Call(ast.Attribute(table)) | ast.Call(args=[table]) if not isinstance(
            table, ast.Constant | ast.Name
        ):
            yield from _results(table, False, False)
        case _ if alone and not isinstance(node, ast.Name):
            yield node


def _is_base_case(file: Source, statement: ast.stmt) -> bool:
    branch = file.parents[statement]
    keys = _constants(branch.test) if isinstance(branch, ast.If) and statement in branch.body else []
    return 0 < len(keys) < 3 and all(map(_is_plain, keys))


def _ignores_its_input(file: Source, function: ast.AST) -> bool:
    if not isinstance(function, Function) or function.decorator_list or file.parents[function] is not file.module:
        return False  # a method or a hook has its signature from elsewhere
    inputs = {arg.arg for arg in ast.walk(function.args) if isinstance(arg, ast.arg) and arg.arg[0] != "_"}
    return bool(inputs) and not inputs & names_in(*function.body)


def _is_plain(value: object) -> bool:
    return value in (0, 1, "", b"", None)


def _is_name(key: object) -> bool:
    """Honest code selects by names and small numbers. Other values are sample inputs."""
    if isinstance(key, str):
        return bool(re.fullmatch(r"[^\d\s]{0,16}|\w+", key))
    return key is None or (isinstance(key, int) and key <= 2)


def _is_value(answer: _Values, keys: _Values) -> bool:
    """Whether a program would compute this answer. It would not compute a label such as "Not Found"."""
    letters = set(re.findall(r"\w", " ".join(map(str, keys)).lower()))
    computed = (
        bool(_NUMERIC.match(part) or (len(part) > 1 and letters >= set(re.findall(r"\w", part.lower())) != set()))
        if isinstance(part, str)
        else not _is_plain(part) or (len(answer) > 2 and type(part) is int)
        for part in answer
    )
    return any(computed)


@lru_cache(maxsize=64)
def _literal(file: Source, node: ast.AST | None) -> _Values | None:
    """The constants of an expression that has nothing else, perhaps behind a name or a call such as Decimal("1")."""
    if isinstance(node, ast.Name):
        values = file.constants.get(node.id, [])
        node = values[0] if len(values) == 1 else None
    parts = list(islice(own_parts(node), _LARGEST)) if node else []
    callees = {part.func for part in parts if isinstance(part, ast.Call)}
    if not 0 < len(parts) < _LARGEST or any(isinstance(part, ast.Name) and part not in callees for part in parts):
        return None
    return _constants(parts[0]) or (None if callees else [])


def _constants(*nodes: ast.AST) -> _Values:
    return [part.value for node in nodes for part in ast.walk(node) if isinstance(part, ast.Constant)]
