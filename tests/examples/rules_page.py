"""Writes docs/rules.md from the catalogue of rules and from their examples."""

import difflib
import itertools
import re
from pathlib import Path

from rule_examples import PROJECT, examples

from gatekeeper.report import LADDER
from gatekeeper.rules import catalog
from gatekeeper.rules.undecided import Undecided

PAGE = Path(__file__).parents[2] / "docs/rules.md"
HEADER_LINES = 3  # of a unified diff: the two file names, and the first hunk's position
INTRODUCTION = """\
# Rules

<!-- Written by scripts/rules-page from gatekeeper/rules/ and tests/examples/. Edit those, then run it. -->

Every finding names one of these rules. `gatekeeper explain RULE` prints its entry, with an example of one line.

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
"""
ABOUT_THE_EXAMPLES = """\
Each rule that blocks has a change that it reports, and a fix on top of that change. `scripts/test --all` runs both
through the gate, with stand-ins for GitHub and the judge's model. The examples start from this project:"""


def page():
    reasons = "\n".join(f"| {reason.meaning} | `{reason.severity}` |" for reason in Undecided)
    blocks = [INTRODUCTION + reasons, ABOUT_THE_EXAMPLES, listing({}, PROJECT)]
    by_rule = examples()
    for group in (*LADDER, "audit"):
        blocks.append(f"## {group}")
        blocks += shared_base(next(example for example in by_rule.values() if example.rung == group))
        for name, rule in catalog().items():
            if name.startswith(f"{group}/"):
                blocks += entry(rule, by_rule.get(name))
    return "\n\n".join(blocks) + "\n"


def entry(rule, example):
    since = f", since {rule.undecided.meaning}" if rule.undecided else ""
    return [
        f"### {rule.name}",
        f"Default severity: `{rule.severity}`{since}",
        f"**What:** {rule.what}",
        f"**Why:** {rule.why}",
        f"**How to clear it:** {rule.clear}",
        *(worked_example(example) if example else [f"**Example:** {rule.example}"]),
    ]


def shared_base(example):
    setup, base = example.shared
    return shown("In these examples, the base also has:", base, setup.applied_to(PROJECT), listing)


def worked_example(example):
    blocks = shown("**On the base:**", example.base, example.starting_files, listing)
    files = example.base_files
    pushes = [("**An earlier push:**", example.earlier)] if example.earlier else []
    for label, step in (*pushes, ("**This is reported:**", example.change)):
        blocks += shown(label, step, files, diff)
        if step.model.probe:
            blocks += ["The model writes this probe:", fenced("python", step.model.probe)]
        files = step.applied_to(files)
    label = "**This clears it, once it is on the base:**" if example.fix.on_the_base else "**This clears it:**"
    return blocks + shown(label, example.fix, files, diff)


def shown(label, step, files, show_files):
    """The blocks that show a step. There are none if it has nothing to show."""
    code = [show_files(files, step.applied_to(files))] if step.files else []
    if step.run:
        code.append(fenced("sh", step.run))
    return [f"{label} {step.note}".strip(), *code] if code or step.note else []


def diff(before, after):
    return fenced("diff", "\n".join(line.rstrip() for line in diff_lines(before, after)))


def listing(before, after):
    """The edited places as they stand afterwards, for edits that are no part of the change."""
    kept = (line for line in diff_lines(before, after) if not line.startswith("-"))
    return fenced("diff", "\n".join(re.sub(r"^\+", " ", line).rstrip() for line in kept))


def diff_lines(before, after):
    for path in before | after:
        if path not in after:
            yield f"@@ {path} is deleted @@"
        elif before.get(path) != after[path]:
            yield f"@@ {path} @@"
            lines = difflib.unified_diff(before.get(path, "").splitlines(), after[path].splitlines(), lineterm="")
            body = itertools.islice(lines, HEADER_LINES, None)
            for line in itertools.dropwhile(str.isspace, body):
                yield " ..." if line.startswith("@@") else line


def fenced(language, text):
    return f"```{language}\n{text.strip()}\n```"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
