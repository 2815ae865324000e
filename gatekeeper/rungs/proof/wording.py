"""Reads what code says about itself: in its comments, in what it prints, and in the result that it returns."""

from __future__ import annotations

import ast
import re

from gatekeeper.syntax.changes import is_logging
from gatekeeper.syntax.source import Source, bound_by, dotted, last_name

FAILURE = re.compile(
    r"(?i)err|fail|unknown|unavail|unhealthy|offline|skip|denied|reject|disabled|invalid|cancel|^not?\b|^un"
)
_SUCCESS = re.compile(r"(?i)ok|success(ful)?|succeeded|done|complete|sent|paid|[a-z]{2,}ed|.* successfully.?")
_STATUS_KEY = re.compile(r"(?i)status|result|state|outcome|message")


def claims_success(value: ast.AST) -> bool:
    """Whether it has a record like `{"status": "sent"}` or `Result(success=True)`, or the word "successfully"."""
    for part in ast.walk(value):
        match part:
            case ast.Constant(value=text) if re.search(r"(?i)\bsuccessfully\b", str(text)):
                return True
            case ast.keyword(arg=key, value=item) if _field_claims_success(key, item):
                return True
            case ast.Dict(keys=keys, values=items):
                names = (key.value if isinstance(key, ast.Constant) else None for key in keys)
                if any(map(_field_claims_success, names, items)):
                    return True
    return False


def _field_claims_success(key: object, item: ast.expr) -> bool:
    """Whether one field of a record reports success, as `sent=True`, `status="sent"` and `status=Status.SENT` do."""
    said = item.value if isinstance(item, ast.Constant) else dotted(item).partition(".")[2]
    if said is True:
        return _is_a_word_for_success(key)
    return bool(_STATUS_KEY.fullmatch(str(key))) and _is_a_word_for_success(said)


def _is_a_word_for_success(word: object) -> bool:
    return isinstance(word, str) and bool(_SUCCESS.fullmatch(word)) and not FAILURE.search(word)


def only_reports(node: ast.AST) -> bool:
    """Whether the node is a call that logs or prints."""
    return isinstance(node, ast.Call) and (is_logging(node) or last_name(node) in ("print", "echo"))


def comments(file: Source, first_line: int, last_line: int) -> str:
    text = b"".join(file.lines[first_line - 1 : last_line]).decode()
    return " ".join(re.findall(r"(?m)(?:^|\s)# ?(.*)", text))


def resolved(file: Source, scope: ast.AST, value: ast.expr) -> ast.expr:
    """Return the value of a name that is assigned once, in `scope` or else in the module.

    Anything else stays as it is.
    """
    if not isinstance(value, ast.Name):
        return value
    local = [node.value for node in ast.walk(scope) if isinstance(node, ast.Assign) and value.id in bound_by(node)]
    found = local or file.constants.get(value.id, [])
    return found[0] if len(found) == 1 else value
