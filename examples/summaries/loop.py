"""Produce, verify, feed the reason back; stop at a pass or after a set number of turns.

Run it from this folder: python loop.py [TURNS]
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import gatekeeper

NOTES = [
    "The importer reads CSV.",
    "The importer reads CSV.",
    "Dates keep their time zone.",
    "Empty rows are skipped.",
    "Errors name the line.",
    "Start-up is faster.",
    "The logo is new.",
]


def stand_in(draft: str, feedback: str) -> str:
    """Takes the place of a model, so that the example runs anywhere. It fixes only what it is told about."""
    bullets = draft.splitlines() or [f"- {note}" for note in NOTES]
    if "at most 5" in feedback:
        bullets = bullets[:5]
    if "repeats" in feedback:
        bullets = list(dict.fromkeys(bullets))
    return "\n".join(bullets) + "\n"


def loop(produce: Callable[[str, str], str], turns: int) -> str | None:
    draft = feedback = ""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "summary.md")
        for turn in range(1, turns + 1):
            draft = produce(draft, feedback)
            path.write_text(draft, encoding="utf-8")
            result = gatekeeper.verify("summary", path, directory=Path(__file__).parent)
            print(f"turn {turn}: {result.verdict} {result.feedback}".rstrip())
            if result.passed:
                return draft
            if result.verdict is gatekeeper.Verdict.ERROR:  # the verifier is broken; another draft will not help
                break
            feedback = result.feedback
    return None


if __name__ == "__main__":
    summary = loop(stand_in, turns=int(sys.argv[1]) if len(sys.argv) > 1 else 5)
    if summary is None:
        sys.exit("no acceptable summary; a person should look")
    print(summary, end="")
