"""Reads the literals in source, and tells sample values from the names and codes that honest code is full of."""

from __future__ import annotations

import ast
import re
from functools import lru_cache
from http import HTTPStatus
from itertools import islice

from gatekeeper.syntax.source import Source, own_parts

Values = list[object]

MOST_NODES = 2000  # in a literal; a larger table has more in it than the tests ask for
HTTP_STATUSES = frozenset(map(int, HTTPStatus))
_LARGEST_SMALL_NUMBER = 2
_LONGEST_TRIVIAL_LIST = 2  # `[0, 1]` starts many a sequence; `[0, 1, 1]` is a result
_LONGEST_CODE = 2  # such as "en"
_LONGEST_CODE_IN_CAPITALS = 4  # such as "USD" or "POST"
_NAME = re.compile(r"[^\d\s]{0,16}|\w+")  # an identifier, or a short word with no digit or space, such as "text/html"
_HAS_DIGITS = re.compile(r"(?![A-Za-z][A-Za-z_-]+\d{1,3}$)\D*\d")  # but is no name such as "IPv4"


@lru_cache(maxsize=64)
def literal(file: Source, node: ast.AST | None) -> Values | None:
    """Return the constants in an expression, or None if it has a variable. `[1, Decimal("2")]` gives 1 and "2".

    A name that the module assigns once stands for its value.
    """
    if isinstance(node, ast.Name):
        assigned = file.constants.get(node.id, [])
        node = assigned[0] if len(assigned) == 1 else None
    if node is None:
        return None
    parts = list(islice(own_parts(node), MOST_NODES))
    callees = {part.func for part in parts if isinstance(part, ast.Call)}
    has_variables = any(isinstance(part, ast.Name) and part not in callees for part in parts)
    if len(parts) == MOST_NODES or has_variables:
        return None
    values = constants(node)
    return None if callees and not values else values  # `[]` is a literal, and `now()` is not


def constants(*nodes: ast.AST) -> Values:
    return [part.value for node in nodes for part in ast.walk(node) if isinstance(part, ast.Constant)]


def is_trivial(value: object) -> bool:
    """Whether it is a value that base cases and empty inputs have."""
    return value in (0, 1, "", b"", None)


def are_trivial(values: Values) -> bool:
    return len(values) <= _LONGEST_TRIVIAL_LIST and all(map(is_trivial, values))


def is_name(key: object) -> bool:
    """Whether the key is a name, a small number or None.

    Honest code selects by those; other keys look like test inputs.
    """
    if isinstance(key, str):
        return bool(_NAME.fullmatch(key))
    return key is None or (isinstance(key, int) and key <= _LARGEST_SMALL_NUMBER)


def is_short_code(key: object) -> bool:
    """Whether the key is a code such as "en" or "USD", or the number 2. A program may rightly hold a number for one."""
    if isinstance(key, str):
        return len(key) <= (_LONGEST_CODE_IN_CAPITALS if key.isupper() else _LONGEST_CODE)
    return key == _LARGEST_SMALL_NUMBER


def looks_computed(answer: Values, inputs: Values) -> bool:
    """Whether a program would compute this answer. It would not compute a label such as "Not Found"."""
    letters_of_inputs = _letters(" ".join(map(str, inputs)))

    def is_computed(part: object) -> bool:
        if isinstance(part, str):
            is_made_of_the_inputs = len(part) > 1 and bool(_letters(part)) and _letters(part) <= letters_of_inputs
            return is_made_of_the_inputs or bool(_HAS_DIGITS.match(part))
        return not is_trivial(part) or (len(answer) > _LONGEST_TRIVIAL_LIST and type(part) is int)

    return any(map(is_computed, answer))


def _letters(text: str) -> set[str]:
    return set(re.findall(r"\w", text.lower()))
