"""Finds new code that only looks done: a function that reports success and does nothing, and made-up results."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.proof.changed_code import ChangedCode, ChangedFunction
from gatekeeper.syntax.changes import is_logging
from gatekeeper.syntax.source import Function, Source, Span, bound_by, dotted, is_inert, names_in, own_parts

_ADMITS = re.compile(
    r"(?i)\b(placeholder|stub(bed)?|simulat(e|ed|ing)|pretend|not (yet )?implemented|real implementation"
    r"|in (a )?(real|production)\b.{0,40}\bwould|(todo|fixme)\b.{0,40}\b(actual(ly)?|real))\b"
)
_HINTS = re.compile(r"(?i)\b(todo|fixme|for now|later|not yet|would|temporar(y|ily)|mock(ed)?|dummy|fake)\b")
_INVENTED = re.compile(
    r"(?i)(?<![a-z])(mock|fake|faker|dummy|sample|demo|synthetic|simulated?|made.up|realistic|plausible|typical)(?![a-z])"
)
_STANDS_IN = re.compile(
    r"(?i)(?<![a-z])(null|no_?op|dummy|fake|mock|stub|dry|demo|example|simulat|testing|base)|Null|Noop"
)
_SUCCESS = re.compile(r"(?i)ok|success(ful)?|succeeded|done|complete|sent|paid|[a-z]{2,}ed|.* successfully.?")
_FAILURE = re.compile(
    r"(?i)err|fail|unknown|unavail|unhealthy|offline|skip|denied|reject|disabled|invalid|cancel|^not?\b|^un"
)
_STATUS_KEY = re.compile(r"(?i)status|result|state|outcome|message")
_HARMLESS = re.compile(
    r"print|echo|len|str|int|float|bool|dict|list|round|repr|isinstance|sleep|jsonify|dumps|uuid4|now|utcnow|time"
    r"|isoformat|strip|lower|upper|format|join|getLogger|[A-Z]\w*(Response|Result|Status|Error|Exception|Receipt)"
)
_RANDOM = re.compile(r"(^|\.)(random|uniform|randint|randrange|gauss|normal|choices?|randn?)$")


def findings(changed: ChangedCode) -> Iterator[Finding]:
    for function in changed.functions:
        file, node = function.file, function.node
        owners = [each.name for each in file.around(node) if isinstance(each, ast.ClassDef)]
        is_product = changed.context.layout.is_in_package(file.path)
        if is_product and not any(map(_STANDS_IN.search, (file.path, node.name, *owners))):
            yield from _placeholder(function, is_method=bool(owners))
            yield from _made_up_results(function)


def _placeholder(function: ChangedFunction, is_method: bool) -> Iterator[Finding]:
    file, node, written = function
    last = node.body[-1].body[-1] if isinstance(node.body[-1], ast.Try) else node.body[-1]
    if not isinstance(last, ast.Return) or last.value is None or not written:
        return
    body = [part for statement in node.body for part in ast.walk(statement)]
    calls = [part for part in body if isinstance(part, ast.Call) and not _is_harmless(part, last)]
    acts = any(_acts(file, part, calls) for part in body)
    value = _resolved(file, node, last.value)
    says_so, is_true = _claims_success(value), isinstance(value, ast.Constant) and value.value is True
    remarks = _remarks(file, node.lineno, last.lineno) + (ast.get_docstring(node) or "")
    admission = _ADMITS.search(remarks) or (not (acts or calls) and _HINTS.search(remarks))
    parameters = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)} - {"self", "cls", "request"}
    used = names_in(*(s for s in node.body if not (isinstance(s, ast.Expr) and _only_reports(s.value))))
    ignored = sorted(name for name in parameters - used if name[0] != "_")
    decides = any(isinstance(part, ast.Return) and part is not last for part in body)
    is_all_new = all(statement in written or is_inert(statement) for statement in node.body)
    said = f"`{node.name}` returns `{one_line(file.text(last.value), 60)}`"
    if acts or not is_all_new:
        return
    if admission and (says_so or (is_true and not (decides and calls))) and not (calls and not _ADMITS.search(remarks)):
        message = f'{said} without doing the work, and a comment says "{admission[0]}"'
        yield finding("proof/placeholder", message, file.path, last.lineno)
    elif ignored and not (calls or decides):
        reports = any(isinstance(part, ast.Call) and _only_reports(part) for part in body)
        message = f"{said}, but does nothing with `{ignored[0]}`, and has no effect"
        if says_so and not re.search(r"(?i)health|ping|alive|ready|status", node.name):
            yield finding("proof/placeholder", message, file.path, last.lineno)
        elif is_true and (reports or not (is_method or node.decorator_list)):
            rule = "proof/placeholder" if reports and not is_method else "proof/may-be-unfinished"
            yield finding(rule, message, file.path, last.lineno)


def _made_up_results(function: ChangedFunction) -> Iterator[Finding]:
    file, node, written = function
    for block in (part for part in ast.walk(node) if isinstance(part, ast.Try)):
        computed = {
            name
            for part in block.body
            for each in ast.walk(part)
            if isinstance(each, ast.stmt)
            for name in bound_by(each)
        }
        for handler in block.handlers:
            is_broad = not handler.type or bool(names_in(handler.type) & {"Exception", "BaseException"})
            for statement in (part for part in ast.walk(handler) if part in written):
                is_result = isinstance(statement, ast.Return) or bound_by(statement) & computed
                if is_result and isinstance(statement, ast.Return | ast.Assign) and statement.value:
                    yield from _judge_fallback(file, handler, statement, statement.value, is_broad)


def _judge_fallback(
    file: Source, handler: ast.ExceptHandler, statement: ast.stmt, answer: ast.expr, is_broad: bool
) -> Iterator[Finding]:
    sources = _sources_of(file, handler, answer)
    parts = [part for each in sources for part in ast.walk(each)]
    literals = [part.value for part in parts if isinstance(part, ast.Constant)]
    if handler.name in names_in(*sources) or any(isinstance(text, str) and _FAILURE.search(text) for text in literals):
        return  # it tells the caller of the failure
    # A whole number that is passed to a call is a setting or a status, and no measurement.
    passed = {
        each for part in parts if isinstance(part, ast.Call) for each in (*part.args, *(k.value for k in part.keywords))
    }
    data = (
        part.value
        for part in parts
        if isinstance(part, ast.Constant) and (part not in passed or type(part.value) is float)
    )
    numbers = [n for n in data if type(n) in (int, float) and n not in (0, 1, 0.5)]
    is_data = bool(numbers) or sum(isinstance(text, str) and bool(text) for text in literals) > 1
    is_literal = not any(isinstance(part, ast.BinOp | ast.Compare | ast.Slice) for part in parts)
    tells = any(
        isinstance(part, ast.Call) and (_only_reports(part) or "warn" in dotted(part)) for part in ast.walk(handler)
    )
    labels = " ".join(dotted(part) for part in ast.walk(answer) if isinstance(part, ast.Name | ast.Attribute))
    remark = is_data and _INVENTED.search(_remarks(file, handler.lineno, Span.of(statement).end_line))
    is_default = "default" in labels.lower()
    if any(
        isinstance(part, ast.Call) and _RANDOM.search(dotted(part)) and "rand" in dotted(part) + str(file.lines[:40])
        for part in parts
    ):
        what, is_clear = "a random value", True
    elif _INVENTED.search(labels) or remark:
        what, is_clear = "data that it calls made up", True
    elif is_broad and any(map(_claims_success, sources)):
        what, is_clear = "a report of success", True
    elif is_broad and is_literal and numbers and not is_default:
        is_record = any(isinstance(part, ast.Dict | ast.List) for part in parts) and len(literals) > 3
        what, is_clear = (
            "fixed values",
            not tells and (is_record or any(isinstance(n, float) and n % 1 for n in numbers)),
        )
    else:
        return
    message = f"on an error, the new handler answers with {what}: `{one_line(file.text(answer), 80)}`"
    yield finding(
        "proof/made-up-result" if is_clear else "proof/may-be-unfinished", message, file.path, statement.lineno
    )


def _sources_of(file: Source, handler: ast.AST, answer: ast.expr) -> list[ast.expr]:
    """An expression, with the values of the constants that it names and the results of the helpers that it calls."""
    found = [answer, *(_resolved(file, handler, part) for part in ast.walk(answer) if isinstance(part, ast.Name))]
    called = {dotted(part).removeprefix("self.") for part in ast.walk(answer) if isinstance(part, ast.Call)}
    helpers = (each for each in file.statements if isinstance(each, Function) and each.name in called)
    only_returning = (each.body[-1] for each in helpers if all(map(is_inert, each.body[:-1])))
    return found + [last.value for last in only_returning if isinstance(last, ast.Return) and last.value]


def _claims_success(value: ast.AST) -> bool:
    """A record such as `{"status": "sent"}` or `Result(success=True)`, or a sentence that ends in "successfully"."""
    fields: list[tuple[object, ast.AST]] = []
    for part in ast.walk(value):
        if isinstance(part, ast.Dict):
            fields += [(getattr(key, "value", None), item) for key, item in zip(part.keys, part.values, strict=True)]
        elif isinstance(part, ast.keyword):
            fields.append((part.arg, part.value))
        elif isinstance(part, ast.Constant) and re.search(r"(?i)\bsuccessfully\b", str(part.value)):
            return True
    for key, item in fields:
        said = item.value if isinstance(item, ast.Constant) else dotted(item).partition(".")[2]
        word = key if said is True else said if _STATUS_KEY.fullmatch(str(key)) else None
        if isinstance(word, str) and _SUCCESS.fullmatch(word) and not _FAILURE.search(word):
            return True
    return False


def _resolved(file: Source, scope: ast.AST, value: ast.expr) -> ast.expr:
    """For a name that is given one value, in this scope or at the top of the module, that value."""
    if not isinstance(value, ast.Name):
        return value
    local = [node.value for node in ast.walk(scope) if isinstance(node, ast.Assign) and value.id in bound_by(node)]
    found = local or file.constants.get(value.id, [])
    return found[0] if len(found) == 1 else value


def _acts(file: Source, node: ast.AST, calls: list[ast.Call]) -> bool:
    """Whether this part of a function may have an effect beyond its result."""
    if isinstance(node, ast.Attribute | ast.Subscript):
        return not isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.Expr | ast.Await):
        return any(part in calls for part in own_parts(node))
    return isinstance(node, ast.With | ast.AsyncWith | ast.Global | ast.Nonlocal | ast.Yield | ast.YieldFrom)


def _is_harmless(call: ast.Call, result: ast.Return) -> bool:
    name = dotted(call).rpartition(".")[2]
    return is_logging(call) or bool(_HARMLESS.fullmatch(name)) or (call is result.value and name[:1].isupper())


def _only_reports(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and (is_logging(node) or dotted(node).rpartition(".")[2] in ("print", "echo"))


def _remarks(file: Source, first: int, last: int) -> str:
    return " ".join(re.findall(r"(?m)(?:^|\s)# ?(.*)", b"".join(file.lines[first - 1 : last]).decode())) + " "
