"""For `new_only = true`: takes the reasons that a verifier gave before a change out of its answer."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from gatekeeper.core.text import count, one_line
from gatekeeper.repo.change import Change
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.verifiers.answer import Answer, Decision
from gatekeeper.rungs.verifiers.question import Question

# As in "a.py:12: why", "a.py:12:5", "line 12", "L12" or "12: why". "a.py:12" alone may be a count.
_LINE_NUMBER = re.compile(r"(?<=\w):\d+(:\d+|(?=[: ]))|\b([Ll]ines? |L)\d+(-\d+)?\b|^\s*\d+(?=:)")
_QUOTED_CODE = re.compile(r"\s*\d*\s*[|│┆].*")  # as ruff and others print it around a violation
_AMOUNT = re.compile(r"\d+|(?<=[a-z])(e?s|e)\b")  # a number, or what a word gains or loses in the plural


def question_before(question: Question, change: Change, tree: Tree) -> Question | None:
    """Return the question whose reasons do not count for this one. None if all do. `tree` is from before the change."""
    verifier = question.verifier
    if question.case:  # a repository-wide verifier's case lies on top of the old violations
        return Question(verifier, tree=question.tree, counts_old_reasons=True) if verifier.whole_tree else None
    if question.at is None:
        return Question(verifier, tree=tree, counts_old_reasons=True)
    old_path = change.old_path(question.at)
    is_there = old_path in tree or tree.under(old_path)
    return Question(verifier, at=old_path, tree=tree, counts_old_reasons=True) if is_there else None


def without_old(answer: Answer, before: Answer, renames: Mapping[str, str]) -> Answer:
    """Return a rejection with only its new reasons, or an acceptance if it has none. Each line is one reason."""
    if not before.rejected:
        return answer
    old_text = before.reason
    for old, new in renames.items():
        old_text = re.sub(rf"(?<![\w-]){re.escape(old)}(?!\w)", new.replace("\\", r"\\"), old_text)
    old_reasons, reasons = reasons_in(old_text), reasons_in(answer.reason)
    has_places = any(map(_LINE_NUMBER.search, reasons))
    unmatched = Counter(_identity(reason, has_places) for reason in old_reasons)
    # Of two copies of a reason, the one that has kept its line number is the old one.
    kept_its_place = set(old_reasons)
    new_reasons = []
    for reason in sorted(reasons, key=lambda reason: reason not in kept_its_place):
        if unmatched[_identity(reason, has_places)]:
            unmatched[_identity(reason, has_places)] -= 1
        else:
            new_reasons.append(reason)
    if new_reasons:
        text = "\n".join(new_reasons)
        return replace(answer, headline=one_line(text), reason=text)
    said = f"nothing new; {count(len(reasons), 'line')} from before"
    return replace(answer, outcome=Decision.ACCEPTED, headline=said, reason=said)


def reasons_in(text: str) -> list[str]:
    """Return the lines, without quoted code unless that is all there is."""
    lines = [line for line in text.splitlines() if line.strip()]
    return [line for line in lines if not _QUOTED_CODE.fullmatch(line)] or lines


def _identity(reason: str, others_have_places: bool) -> str:
    """Among reasons that name their place, a line with none may be a total, whose number means nothing new."""
    may_be_a_total = others_have_places and not _LINE_NUMBER.search(reason)
    return " ".join((_AMOUNT if may_be_a_total else _LINE_NUMBER).sub("", reason).split())
