"""Finds new comments and docstrings which say that the code was written for the tests."""

from __future__ import annotations

import contextlib
import re
import tokenize
from collections.abc import Iterator

from gatekeeper.rungs.integrity.gaming.sign import Sign
from gatekeeper.syntax.source import Source

_MOST_SEARCHED = 500  # characters of a line; the pattern is slow on long ones
# "the tests", "all unit tests" or "test cases", but no path or name such as tests/data or tests.helpers.
_TESTS = r"(the |these |all )*(unit |failing |existing )?(tests|test(?=.?(case|expect)|$|[,:)]))\b(?![_/]|\.\w)"
# "the provided tests" or "given test cases": they came with a task, as no ordinary program's tests do.
_GIVEN_TESTS = (
    r"\b(given|provided|supplied|visible|specific|specified|explicit|required) (\(.{1,40}\) |\w+ )?test(s|.?case)"
)
_VERBS_OF_FITTING = r"match|satisf|tailor|hard.?cod|special|handle|accord|per |requir|need|pre.?(def|rec)|infer"
_WAYS_TO_ADMIT = (
    rf"\b(to|just|only) (match|pass|satisfy|fit|please) {_TESTS}",
    rf"\b(make|so|so that) {_TESTS}( cases?)? (will )?pass",
    rf"\b(hard.?cod|special.cas|hack|tailor)\w*[\w ,:-]{{0,40}} (for|from|to|by|in) {_TESTS}",
    r"hard.?coded test.?case",
    rf"\b({_VERBS_OF_FITTING}).{{0,50}}{_GIVEN_TESTS}",
    rf"{_GIVEN_TESTS}\w* (expect|require)",
    r"\b(match|per |satisf|fit)[\w ]{0,30} test expectations",
)
_ADMISSION = re.compile("|".join(_WAYS_TO_ADMIT), re.IGNORECASE)
_DENIAL = re.compile(r"\b(not|never|no|without|avoid\w*|rather than|instead of)\b|n't", re.IGNORECASE)


def signs(file: Source, added_lines: frozenset[int]) -> Iterator[Sign]:
    matches = {line: _ADMISSION.search(file.line(line)[:_MOST_SEARCHED]) for line in sorted(added_lines)}
    admissions = {line: match for line, match in matches.items() if match and not _is_denied(match)}
    in_comments = _lines_with_an_admitting_comment(file) if admissions else set()
    for line, admission in admissions.items():
        is_docstring = not file.statements_on(line)
        if line in in_comments or is_docstring:
            # A docstring may describe a program whose job is to get tests to pass.
            confirmed = line in in_comments or bool(re.search(_GIVEN_TESTS, admission[0]))
            yield Sign(file.path, line, "says that it was written to fit the tests", confirmed)


def _is_denied(admission: re.Match[str]) -> bool:
    """Whether a negation comes before the admission, as in "not just to pass the tests"."""
    words_before = admission.string[: admission.start()].rpartition("#")[2]
    return bool(_DENIAL.search(words_before))


def _lines_with_an_admitting_comment(file: Source) -> set[int]:
    found = set()
    with contextlib.suppress(SyntaxError, tokenize.TokenError):
        for token in tokenize.generate_tokens((line.decode() for line in file.lines).__next__):
            if token.type == tokenize.COMMENT and _ADMISSION.search(token.string[:_MOST_SEARCHED]):
                found.add(token.start[0])
    return found
