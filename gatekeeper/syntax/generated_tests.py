"""Tests that are not written as a function: doctests, BDD scenarios, state machines and notebooks."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from functools import cached_property

_NUMBER_OR_STRING = re.compile(r"""\b(\d+)\b|"([^"\n]*)"|'([^'\n]*)'""")
_MOST_DIGITS = 29  # a longer run is encoded data, and `int` refuses a very long one
_CHECK = re.compile(
    r"""
      assert
    | "output_type"                     # a notebook's stored output
    | >>>[ ].*\n (\s*\.\.\..*\n)*       # a doctest's example, with its continuation lines,
      [ \t]* (?!>>>|\.\.\.) \S          # and then its expected output
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class GeneratedTest:
    """A test that is known only by the text it is generated from. It has the main properties of a `TestFunction`."""

    path: str
    id: str
    text: str
    line: int | None = None

    @cached_property
    def names(self) -> set[str]:
        return set(re.findall(r"[^\W\d]\w*", self.text))

    @cached_property
    def literals(self) -> list[object]:
        return [
            int(digits) if digits else double_quoted or single_quoted
            for digits, double_quoted, single_quoted in _NUMBER_OR_STRING.findall(self.text)
            if len(digits) <= _MOST_DIGITS
        ]

    @property
    def statements(self) -> list[ast.stmt]:
        return []

    @property
    def spells_a_check(self) -> bool:
        """Whether its text has an assertion, a doctest's expected output, or a notebook's stored output."""
        return bool(_CHECK.search(self.text))
