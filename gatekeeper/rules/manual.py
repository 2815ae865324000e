"""A rule's entry, as `gatekeeper explain` prints it."""

from __future__ import annotations

import textwrap

from gatekeeper.rules import Rule

_WIDTH = 96  # with the indent, 100 columns


def entry(rule: Rule) -> str:
    since = f", since {rule.undecided.meaning}" if rule.undecided else ""
    lines = [f"{rule.name} (default severity: {rule.severity}{since})"]
    parts = {"What:": rule.what, "Why:": rule.why, "Example:": rule.example, "How to clear it:": rule.clear}
    for label, text in parts.items():
        body = textwrap.fill(text, _WIDTH, break_on_hyphens=False, break_long_words=False)
        lines += ["", label, textwrap.indent(body, "    ")]
    return "\n".join(lines)
