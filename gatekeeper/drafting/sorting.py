"""Lists the rules in a project's instruction files, each with what enforces it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from gatekeeper.drafting.requests import SORT_THE_RULES, SortedRule, SortedRules
from gatekeeper.drafting.shown import SETTINGS_OF_TOOLS, ShownProject
from gatekeeper.project import instructions
from gatekeeper.rungs.judge.prompt import Form, fenced
from gatekeeper.rungs.verifiers.verifier import Verifier

_LONGEST_FILE = 60_000  # characters of an instruction file
_LONGEST_REFERENCE = 300


class Standing(StrEnum):
    BY_A_VERIFIER = "Enforced by a verifier"
    BY_A_TOOL = "Enforced by a tool, as the model reads the settings"
    CHECKABLE = "Checkable, but not enforced"
    JUDGEMENT = "A matter of judgement"
    UNSORTED = "Not sorted, since no model is configured under [judge]"


_STANDING_OF = {"enforced": Standing.BY_A_TOOL, "checkable": Standing.CHECKABLE, "judgement": Standing.JUDGEMENT}
Ask = Callable[[Form[SortedRules], str], SortedRules]


class HouseRule(NamedTuple):
    path: str
    sentence: str
    standing: Standing
    by: str = ""


def rules_of(project: ShownProject, verifiers: Iterable[Verifier], ask: Ask | None) -> Iterator[HouseRule]:
    """A sentence that the model quotes and the file lacks is dropped. A file that may not be shown is not sorted."""
    tree, active = project.layout.tree, [each for each in verifiers if each.runnable and not each.pending]
    for path in instructions.files(tree):
        found: Iterable[SortedRule | str] = instructions.demands_in(tree.text(path))
        if ask and path in project.paths:
            answer = ask(SORT_THE_RULES, _question(project, path, active))
            found = (rule for rule in answer.rules if instructions.says(tree, path, rule.sentence))
        remembered = (each.settings.sentence for each in active if each.settings.sentence_file == path)
        rules = [_house_rule(path, each, active) for each in found]
        for sentence in filter(None, remembered):
            if instructions.says(tree, path, sentence) and not any(
                _is_part_of(sentence, each.sentence) for each in rules
            ):
                rules.append(_house_rule(path, sentence, active))
        yield from rules


def _house_rule(path: str, rule: SortedRule | str, verifiers: list[Verifier]) -> HouseRule:
    sentence = rule if isinstance(rule, str) else rule.sentence
    for verifier in verifiers:
        is_named = isinstance(rule, SortedRule) and rule.kind == "enforced" and verifier.title in rule.by
        if is_named or _is_part_of(verifier.settings.sentence or "", sentence):
            return HouseRule(path, sentence, Standing.BY_A_VERIFIER, verifier.name)
    if isinstance(rule, str):
        return HouseRule(path, sentence, Standing.UNSORTED)
    return HouseRule(path, sentence, _STANDING_OF[rule.kind], rule.by if rule.kind == "enforced" else "")


def _is_part_of(sentence: str, longer: str) -> bool:
    return bool(sentence) and instructions.plain(sentence) in instructions.plain(longer)


def _question(project: ShownProject, path: str, verifiers: list[Verifier]) -> str:
    references = (f"{each.title}: {each.reference[:_LONGEST_REFERENCE]}" for each in verifiers)
    of_verifiers = f"# Verifiers\n\n{fenced('verifiers', *references)}" if verifiers else ""
    sections = [
        project.files(SETTINGS_OF_TOOLS),
        of_verifiers,
        "The instruction file follows.",
        project.files([path], _LONGEST_FILE),
    ]
    return "\n\n".join(filter(None, sections))
