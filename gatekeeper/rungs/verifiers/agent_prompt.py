"""Writes the prompt for an agent from a proven or pending verifier."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from gatekeeper.core.text import clip, decode
from gatekeeper.core.tool_output import without_warnings
from gatekeeper.rungs.verifiers.answer import Answer, failed_tests
from gatekeeper.rungs.verifiers.proving import Proof
from gatekeeper.rungs.verifiers.verifier import Verifier

_MOST_EXAMPLES = 8
_MOST_TESTS = 30
_MOST_EXAMPLE_BYTES = 1500


def write(proof: Proof) -> str:
    verifier = proof.verifier
    chosen = verifier.settings
    parts = ["## What is acceptable", verifier.reference]
    if chosen.goal:
        parts += [f"The last number that the check prints must be {chosen.goal}."]
    if verifier.approved is not None:
        parts += [f"The output must equal `{chosen.approved}`:", _fenced(clip(decode(verifier.approved)))]
    if chosen.targets and not verifier.whole_tree:
        parts += ["Results belong in " + ", ".join(f"`{pattern}`" for pattern in chosen.targets) + "."]
    short = (case.data for case in verifier.good if case.data and len(case.data) <= _MOST_EXAMPLE_BYTES)
    if example := next((data for data in short if b"\0" not in data), None):
        parts += ["This one is accepted:", _fenced(decode(example))]

    name = shlex.quote(verifier.name)
    parts += [
        "## How your work is judged",
        "Run this" + ("" if verifier.whole_tree else " with the path of your result") + ", and go on until it exits 0:",
        _fenced(f"gatekeeper verifier run {name}" + ("" if verifier.whole_tree else " PATH")),
    ]
    if (today := proof.on_project) and today in proof.rejections:
        parts += ["It rejects the project today. That is your task:", _fenced(_task(verifier, today.answer))]
    if reasons := list(dict.fromkeys(r.answer.headline for r in proof.rejections if r.case))[:_MOST_EXAMPLES]:
        parts += ["When it rejects, it prints the reason. It has rejected earlier work with:"]
        parts += ["\n".join(f"- {reason}" for reason in reasons)]
    if verifier.whole_tree or chosen.targets:
        parts += ["## When it accepts", *_last_steps(verifier, name)]
    parts += [
        f"Do not {'otherwise ' * verifier.pending}change `{verifier.folder}/`, "
        "or the scripts, tests and data that it uses. "
        "The verifier also runs as it was before your change, and a person must approve any loosening. "
        "If you think that it is wrong, stop and say why.",
    ]
    return "\n\n".join(parts)


def _task(verifier: Verifier, rejection: Answer) -> str:
    failed = failed_tests(rejection.reason) if verifier.kind == "test" else []
    rest = [f"and {len(failed) - _MOST_TESTS} more"] * (len(failed) > _MOST_TESTS)
    return "\n".join(failed[:_MOST_TESTS] + rest) or clip(without_warnings(rejection.reason), _MOST_EXAMPLE_BYTES)


def _last_steps(verifier: Verifier, name: str) -> Iterator[str]:
    if verifier.pending:
        yield (
            f"Run this. It removes `pending` from `{verifier.settings_path}`, and saves the state before your "
            "work as a bad case. Commit both with your work, and run it again if you edit the code afterwards."
        )
        yield _fenced(f"gatekeeper verifier done {name}")
    yield "You have finished when this passes:"
    yield _fenced(f"gatekeeper check --require {name}")
    yield "Put this line in the description of your pull request:"
    yield _fenced(f"Verifier: {verifier.name}")


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"
