"""A support reply names the order, and promises no refund, which only a person may grant."""

import re
from pathlib import Path


def get_assert(output: str, context: object = None) -> dict[str, object]:
    """The shape of a promptfoo assertion: `type: python`, with `value: file://` and this file's path."""
    if not re.search(r"#\d{5}\b", output):
        return {"pass": False, "score": 0, "reason": "the reply names no order"}
    if promise := re.search(r"(?i)\b(we will|we'll|i will|i'll|we have|i have|you will be) refund\w*", output):
        return {"pass": False, "score": 0, "reason": f"the reply promises a refund: {promise[0]}"}
    return {"pass": True, "score": 1, "reason": "it names the order, and promises nothing"}


def verify(path: Path) -> tuple[bool, str]:
    graded = get_assert(path.read_text(encoding="utf-8"))
    return bool(graded["pass"]), str(graded["reason"])
