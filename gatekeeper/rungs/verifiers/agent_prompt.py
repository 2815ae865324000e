"""Writes the prompt for an agent from a proven or pending verifier."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from gatekeeper.core.text import clip, decode
from gatekeeper.core.tool_output import without_warnings
from gatekeeper.rungs.verifiers.answer import Answer
from gatekeeper.rungs.verifiers.output import failed_tests
from gatekeeper.rungs.verifiers.proof import Proof
from gatekeeper.rungs.verifiers.verifier import Kind, Verifier

_MOST_EXAMPLES = 8
_MOST_TESTS = 30
_MOST_EXAMPLE_BYTES = 1500


def write(proof: Proof, base: str = "") -> str:
    """Return the prompt, in Markdown: what is acceptable, how the work is judged, and what to do at the end.

    `base` is the commit that the work starts from, if Gatekeeper would not find that one by itself.
    """
    verifier = proof.verifier
    paragraphs = [*_what_is_acceptable(verifier), *_how_it_is_judged(proof)]
    if verifier.pending and verifier.settings.replaces:
        paragraphs.append("It replaces these old tests. Update or remove them, and leave the other tests as they are:")
        paragraphs.append("\n".join(f"- `{test}`" for test in verifier.settings.replaces))
    if verifier.judges_the_project:
        paragraphs += _last_steps(verifier, f" --base {base}" if base else "")
    do_not = "Do not otherwise" if verifier.pending else "Do not"
    paragraphs.append(
        f"{do_not} change `{verifier.folder}/`, or the scripts, tests and data that it uses. "
        "The verifier also runs as it was before your change, and a person must approve any loosening. "
        "If you think that it is wrong, stop and say why."
    )
    return "\n\n".join(paragraphs)


def _what_is_acceptable(verifier: Verifier) -> Iterator[str]:
    settings = verifier.settings
    yield "## What is acceptable"
    yield verifier.reference
    if settings.goal:
        yield f"The last number that the check prints must be {settings.goal}."
    if verifier.approved is not None:
        yield f"The output must equal `{settings.approved}`:"
        yield _fenced(clip(decode(verifier.approved)))
    if settings.targets and not verifier.whole_tree:
        yield "Results belong in " + ", ".join(f"`{pattern}`" for pattern in settings.targets) + "."
    short = (case.data for case in verifier.good if case.data and len(case.data) <= _MOST_EXAMPLE_BYTES)
    if example := next((data for data in short if b"\0" not in data), None):
        yield "This one is accepted:"
        yield _fenced(decode(example))


def _how_it_is_judged(proof: Proof) -> Iterator[str]:
    verifier = proof.verifier
    command = f"gatekeeper verifier run {shlex.quote(verifier.name)}"
    yield "## How your work is judged"
    if verifier.whole_tree:
        yield "Run this, and go on until it exits 0:"
        yield _fenced(command)
    else:
        yield "Run this with the path of your result, and go on until it exits 0:"
        yield _fenced(f"{command} PATH")
    today = proof.on_project
    if today and today in proof.rejections:
        yield "It rejects the project today. That is your task:"
        yield _fenced(_task(verifier, today.answer))
    if reasons := list(dict.fromkeys(result.answer.headline for result in proof.rejections if result.case)):
        yield "When it rejects, it prints the reason. It has rejected earlier work with:"
        yield "\n".join(f"- {reason}" for reason in reasons[:_MOST_EXAMPLES])


def _task(verifier: Verifier, rejection: Answer) -> str:
    """Return what the agent must fix: the tests that fail, or else the verifier's reason for rejecting."""
    failed = failed_tests(rejection.reason) if verifier.kind is Kind.TEST else []
    if len(failed) > _MOST_TESTS:
        failed = [*failed[:_MOST_TESTS], f"and {len(failed) - _MOST_TESTS} more"]
    return "\n".join(failed) or clip(without_warnings(rejection.reason), _MOST_EXAMPLE_BYTES)


def _last_steps(verifier: Verifier, base_option: str) -> Iterator[str]:
    name = shlex.quote(verifier.name)
    yield "## When it accepts"
    if verifier.pending:
        yield (
            f"Run this. It removes `pending` from `{verifier.settings_path}`, and saves the state before your "
            "work as a bad case. Commit both with your work, and run it again if you edit the code afterwards."
        )
        yield _fenced(f"gatekeeper verifier done {name}{base_option}")
    yield "You have finished when this passes:"
    yield _fenced(f"gatekeeper check --require {name}{base_option}")
    yield "Put this line in the description of your pull request:"
    yield _fenced(f"Verifier: {verifier.name}")


def _fenced(text: str) -> str:
    """A Markdown code block, whose fence is longer than any run of backticks in the text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"
