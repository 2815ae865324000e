"""Parses a target such as ">= 0.9", and finds the number in a command's output."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass
from decimal import Decimal

_OPERATORS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
# Perhaps with commas between thousands, a fraction and an exponent.
_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d{1,4})?"
# Not part of a word, as the 1 of `f1` is. The hyphen of `top-5` is no minus sign.
_NUMBER = re.compile(rf"(?:(?<![\w.])-|(?<![\w.]))(?:{_DIGITS}|(?i:nan|inf)\b)")
_GOAL = re.compile(r"\s*(>=|<=|==|>|<)\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,4})?)\s*%?\s*")
_CHARACTERS_SEARCHED = 4000  # at the end of the output; the patterns are slow on a long text
# A last number such as 0,95, whose comma cannot be one between thousands.
_DECIMAL_COMMA = re.compile(r"(?<![\d,])(?:0,\d+|\d+,(?:\d{1,2}|\d{4,}))\D*\Z")


@dataclass(frozen=True)
class Goal:
    comparison: str
    number: Decimal

    @classmethod
    def parse(cls, text: str) -> Goal | None:
        match = _GOAL.fullmatch(text.replace("≥", ">=").replace("≤", "<="))
        return cls(match[1], Decimal(match[2])) if match else None

    def __str__(self) -> str:
        return f"{self.comparison} {self.number}"

    def met_by(self, value: Decimal) -> bool:
        return not value.is_nan() and bool(_OPERATORS[self.comparison](value, self.number))

    def implies(self, other: Goal) -> bool:
        """Whether whatever meets this goal meets `other` too, as ">= 0.9" implies ">= 0.8"."""
        same_way = self.comparison == "==" or self.comparison[0] == other.comparison[0]
        return self == other or (same_way and other.met_by(self.number))


def last_number(output: str) -> Decimal:
    """Return the last number in the output, or raise ValueError with the reason why there is none."""
    tail = output[-_CHARACTERS_SEARCHED:]
    if ambiguous := _DECIMAL_COMMA.search(tail):
        raise ValueError(f"printed {ambiguous[0].strip()!r}, which may be one number or two; use a decimal point")
    numbers = _NUMBER.findall(tail)
    if not numbers:
        raise ValueError("printed no number")
    return Decimal(numbers[-1].replace(",", ""))
