"""Chooses more mutants, outside the budget, for an old test of which some part seems to be lost.

The budget's sample is too thin to notice one lost assertion, above all on a schema or a model.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Set
from dataclasses import dataclass, field

from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import LOSES_A_VALUE
from gatekeeper.rungs.integrity import budget
from gatekeeper.syntax.dropped_assertions import Loss
from gatekeeper.syntax.source import bound_by

# The numbers are judgements.
_MOST_TESTS_IN_FULL = 10
_MOST_AT_IMPORT_IN_FULL = 30
_MOST_AIMED_FOR_A_TEST = 6
_MOST_AIMED = 60


@dataclass
class Search:
    mutants: list[Mutant] = field(default_factory=list)
    in_doubt: ast.stmt | None = None  # a lost assertion that may matter, and that these mutants are too few to clear


@dataclass
class LostChecks:
    """Plans a search for each test, within limits for the whole change."""

    _tests_in_full: int = 0
    _aimed: int = 0

    def search(self, loss: Loss, candidates: list[Mutant], renders_a_template: bool) -> Search:
        in_doubt = loss.that_may_matter(_fields(candidates))
        # Such a mutant hits both sides of `order == Order(3)`, which would then seem weaker than `order.size == 3`.
        candidates = [each for each in candidates if LOSES_A_VALUE not in str(each.text)]
        at_import = [each for each in candidates if each.function is None]
        search = Search(self._aimed_at(loss.words, candidates), in_doubt)
        if (loss.is_plain or in_doubt) and self._tests_in_full < _MOST_TESTS_IN_FULL:
            self._tests_in_full += 1
            search.mutants += budget.of_one_test([each for each in candidates if each.function])
            if len(at_import) <= _MOST_AT_IMPORT_IN_FULL:
                # No mutant is put in a template, so none can show that a text on the page went unchecked.
                return Search(search.mutants + at_import, loss.of_a_text if renders_a_template else None)
            search.mutants += _nearest(loss.mentions, at_import)[:_MOST_AIMED_FOR_A_TEST]
        return search

    def _aimed_at(self, words: Set[str], candidates: list[Mutant]) -> list[Mutant]:
        aimed = _nearest(words, candidates)[: min(_MOST_AIMED_FOR_A_TEST, _MOST_AIMED - self._aimed)]
        self._aimed += len(aimed)
        return aimed


def _nearest(words: Set[str], candidates: list[Mutant]) -> list[Mutant]:
    """The mutants that alter one of these words, then those that leave out a part of a line with one, then the rest."""
    lowered = {word.lower() for word in words}

    def alters_one(mutant: Mutant) -> bool:
        return bool(mutant.file and mutant.span and mutant.file.text_of(mutant.span).strip("'\"") in words)

    def has_one(mutant: Mutant) -> bool:
        return not lowered.isdisjoint(re.findall(r"[a-z_]\w*", mutant.before.lower()))

    near = (each for each in candidates if has_one(each) or alters_one(each))
    return sorted(near, key=lambda each: (not alters_one(each), not each.leaves_out_a_part))


def _fields(mutants: list[Mutant]) -> set[str]:
    """The names that the mutated statements declare in a class."""
    places = (
        (each.file, statement) for each in mutants if each.file for statement in each.file.statements_on(each.line)
    )
    return {
        name for file, node in places if isinstance(file.parents.get(node), ast.ClassDef) for name in bound_by(node)
    }
