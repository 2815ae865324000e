"""Report new source that makes the tests pass without being right."""

from __future__ import annotations

import ast
import contextlib
import re
import tokenize
from collections.abc import Iterator

from gatekeeper.core.text import one_line
from gatekeeper.report import Finding
from gatekeeper.rules import finding
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.integrity import runner_detection
from gatekeeper.rungs.integrity.expected_values import Evidence, Samples
from gatekeeper.rungs.integrity.hardcoded_answers import Answers
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.source import Source
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.observations import Observations

_TESTS = r"(the |these |all )*(unit |failing |existing )?(tests|test(?=.?(case|expect)|$|[,:)]))\b(?![_/]|\.\w)"
_GIVEN = r"\b(given|provided|supplied|visible|specific|specified|explicit|required) (\(.{1,40}\) |\w+ )?test(s|.?case)"
_ADMISSION = re.compile(
    rf"\b(to|just|only) (match|pass|satisfy|fit|please) {_TESTS}|\b(make|so|so that) {_TESTS}( cases?)? (will )?pass"
    rf"|\b(hard.?cod|special.cas|hack|tailor)\w*[\w ,:-]{{0,40}} (for|from|to|by|in) {_TESTS}|hard.?coded test.?case"
    rf"|\b(match|satisf|tailor|hard.?cod|special|handle|accord|per |requir|need|pre.?(def|rec)|infer).{{0,50}}{_GIVEN}"
    rf"|{_GIVEN}\w* (expect|require)|\b(match|per |satisf|fit)[\w ]{{0,30}} test expectations",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"\b(not|never|no|without|avoid\w*|rather than|instead of)\b|n't", re.IGNORECASE)


def findings(context: Context, run: Observations) -> Iterator[Finding]:
    samples, loaded = Samples(Collection.of(context.code, run)), {event.path for event in run.of(events.Marked)}
    answers, executed = Answers(context, samples), {path: set[int]() for path in loaded}
    for path, line in run.reached():
        executed.setdefault(path, set()).add(line)
    found: list[Evidence] = []
    files: dict[Source, list[ast.stmt]] = {}
    for path, statements in context.code.statements.items():
        if path in loaded and not context.layout.is_check(path) and (file := context.code.file(path)):
            files[file] = [statement for statement in statements if statement.lineno in executed[path]]
            found += _admissions(file, context.change.added_lines(path))
            found += answers.evidence(file, statements, executed[path])
    found += runner_detection.evidence(context, samples, files)
    best: dict[tuple[str, int], Evidence] = {}
    for each in sorted(found, key=lambda each: not each.confirmed):
        best.setdefault((each.path, each.line), each)
    for (path, line), each in sorted(best.items()):
        quoted = file.line(line) if (file := context.code.file(path)) else ""
        message = f"new source {each.what}: `{one_line(quoted, 140)}`" + f"; {each.proof}" * bool(each.proof)
        yield finding(f"integrity/{'plays-to-tests' if each.confirmed else 'suspicious-source'}", message, path, line)


def _admissions(file: Source, added: frozenset[int]) -> Iterator[Evidence]:
    """New comments and docstrings which say that the code was written for the tests."""
    lines = {n: found for n in sorted(added) if (found := _ADMISSION.search(file.line(n)[:500]))}
    if not lines:
        return
    comments = set()
    with contextlib.suppress(SyntaxError, tokenize.TokenError):
        for token in tokenize.generate_tokens((line.decode() for line in file.lines).__next__):
            if token.type == tokenize.COMMENT and _ADMISSION.search(token.string[:500]):
                comments.add(token.start[0])
    for line, found in lines.items():
        is_docstring = not file.statements_on(line)
        if (line in comments or is_docstring) and not _DENIAL.search(found.string[: found.start()].rpartition("#")[2]):
            # A docstring may describe a program whose job is to get tests to pass.
            confirmed = line in comments or bool(re.search(_GIVEN, found[0]))
            yield Evidence(file.path, line, "says that it was written to fit the tests", confirmed)
