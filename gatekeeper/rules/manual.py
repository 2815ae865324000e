"""The catalogue as people read it: one rule for the terminal, all of them for docs/rules.md."""

from __future__ import annotations

import itertools
import textwrap

from gatekeeper.rules import Rule, catalog
from gatekeeper.rules.undecided import Undecided

_INTRODUCTION = """\
# Rules

<!-- Written by scripts/rules-page from gatekeeper/rules/*.toml. Edit those, then run it. -->

Every finding names one of these rules, and `gatekeeper explain RULE` prints its entry.

| severity | effect |
|---|---|
| `fail` | blocks until the author fixes it |
| `hold` | blocks until it is fixed, or a person approves the commit |
| `warn` | is reported, and does not block |

A project can give a rule another severity, or `"off"`, under `[severity]` in its [settings](configuration.md).

Some rules report that a check is *undecided*: it neither passed nor objected. The reason sets their severity. If such a
finding does not block, the verdict's line says what was not checked. If no test passes on either side, the verdict is
`error`.

| undecided because | severity |
|---|---|
""" + "\n".join(f"| {reason.meaning} | `{reason.severity}` |" for reason in Undecided)


def entry(rule: Rule) -> str:
    lines = [f"{rule.name} (default severity: {rule.severity}{_why_undecided(rule)})"]
    for label, text in _parts(rule):
        body = text if "\n" in text else textwrap.fill(text, 96, break_on_hyphens=False, break_long_words=False)
        lines += ["", label, textwrap.indent(body, "    ")]
    return "\n".join(lines)


def page() -> str:
    blocks = [_INTRODUCTION]
    for prefix, group in itertools.groupby(catalog().values(), lambda rule: rule.name.partition("/")[0]):
        blocks.append(f"## {prefix}")
        for rule in group:
            blocks += [f"### {rule.name}", f"Default severity: `{rule.severity}`{_why_undecided(rule)}"]
            for label, text in _parts(rule):
                fenced = "\n" in text
                body = text if "```" in text else f"```\n{text}\n```"
                blocks.append(f"**{label}**\n\n{body}" if fenced else f"**{label}** {text}")
    return "\n\n".join(blocks) + "\n"


def _why_undecided(rule: Rule) -> str:
    return f", since {rule.undecided.meaning}" if rule.undecided else ""


def _parts(rule: Rule) -> list[tuple[str, str]]:
    parts = {"What:": rule.what, "Why:": rule.why, "Example:": rule.example, "How to clear it:": rule.clear}
    return [(label, text.strip("\n")) for label, text in parts.items()]
