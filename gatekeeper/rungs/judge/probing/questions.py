"""Builds the questions about one change's probes from its files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from gatekeeper.core.text import one_line
from gatekeeper.repo.layout import Layout
from gatekeeper.report.parts import Part, name_lines, to_read
from gatekeeper.rungs.judge import diff
from gatekeeper.rungs.judge.probing import prompts
from gatekeeper.rungs.judge.probing.related_code import RelatedCode
from gatekeeper.rungs.judge.probing.written import TASK, TriedProbe
from gatekeeper.rungs.judge.references import changed_words, shortened
from gatekeeper.rungs.judge.review import Review
from gatekeeper.syntax import templates
from gatekeeper.syntax.changes import ParsedChange

_DOCUMENTS = (".md", ".rst", ".adoc", ".txt")
_MOST_GAPS = 40  # a judgement, to keep the request short


@dataclass(frozen=True)
class ProposalQuestion:
    text: str
    part: diff.Part
    most: int  # probes
    beside: str | None  # the test module whose folder the probes are written for
    documents: Mapping[str, str]  # what a probe may quote
    unrun: Mapping[str, Sequence[int]]  # the changed statements of this part that no test runs


def proposal_questions(
    code: ParsedChange, review: Review, parts: Sequence[Part] = (), outdated: Sequence[TriedProbe] = ()
) -> Iterator[ProposalQuestion]:
    """Yield a request for probes for each part of the diff that changes code. They share `[judge] probes`.

    `parts` say what the tests have verified of the change. `outdated` are probes that once blocked it, and that no
    longer run, as after a renaming.
    """
    settings = review.files.settings
    added, words = _added_to_documents(review.files.diffs), changed_words(review.files.diffs)
    questions = [
        question
        for question in review.questions
        if any(_can_be_probed(code.layout, path) for path in question.part.paths)
    ]
    for question, most in zip(questions, _shares(settings.probes, len(questions)), strict=False):
        sources = frozenset(filter(code.layout.is_source, question.part.paths))
        related = RelatedCode(code, sources, review.files.excluded.match_file)
        own_parts = [part for part in parts if part.path in question.part.paths]
        elsewhere = {path: text for path, text in added.items() if path not in question.part.paths}
        text = prompts.proposal_question(
            task=question.task,
            references=question.references,
            new_documents=shortened(elsewhere, words, settings.request_characters // 6),
            gaps=list(islice(_gaps_in(own_parts), _MOST_GAPS)),
            diff="\n".join([*question.remarks, question.part.text]),
            functions=related.functions(settings.request_characters // 2),
            test=related.test_pattern(),
            outdated=[each.with_reason for each in outdated],
            most=most,
        )
        documents = {TASK: question.task} | {each.path: each.text for each in question.references}
        documents |= {path: f"{documents.get(path, '')}\n{text}" for path, text in added.items()}
        unrun = {
            path: [line for part in own_parts if part.path == path for line in part.unrun if line in lines]
            for path, lines in code.lines_to_record.items()
        }
        yield ProposalQuestion(text, question.part, most, related.test_module, documents, unrun)


def _added_to_documents(files: Iterable[diff.FileDiff]) -> dict[str, str]:
    documents = (file for file in files if file.path.endswith(_DOCUMENTS))
    added = {file.path: [line.text[1:] for line in file.lines if line.text.startswith("+")] for file in documents}
    return {path: "\n".join(lines) for path, lines in added.items() if lines}


def _gaps_in(parts: Sequence[Part]) -> Iterator[str]:
    for part in to_read(parts):
        place = f"{part.path}, {part.name}" if part.name else part.path
        if part.unrun:
            yield f"{place}: no test runs {name_lines(part.unrun, _MOST_GAPS)}"
        yield from (f"{place}: the tests still pass {one_line(fault)}" for fault in part.missed)


def _shares(total: int, takers: int) -> list[int]:
    """Divide `total` as evenly as can be, and leave out the zeros: 5 among 3 is [2, 2, 1], and 2 among 3 is [1, 1]."""
    return [total // takers + (1 if position < total % takers else 0) for position in range(min(takers, total))]


def sorting_question(review: Review, failing: Sequence[TriedProbe]) -> str:
    """Return the request to rule on these probes.

    Where the diff is too long for one request, the files that they suspect and the tests come first.
    """
    layout = review.files.layout
    limit = review.files.settings.request_characters
    first = {each.written["path"] for each in failing}
    files = sorted(review.files.diffs, key=lambda file: not (file.path in first or layout.is_test(file.path)))
    source = [file for file in files if _can_be_probed(layout, file.path)]
    tests_and_docs = [file for file in files if not _can_be_probed(layout, file.path)]
    probes = [each.with_reason for each in failing]
    return prompts.sorting_question(review.task, _start_of(tests_and_docs, limit), _start_of(source, limit), probes)


def _start_of(files: list[diff.FileDiff], limit: int) -> str:
    parts = diff.split(files, limit)
    first = next(parts, None)
    if first is None:
        return ""
    return f"{first.text}\n(The rest is too long to show.)" if next(parts, None) else first.text


def _can_be_probed(layout: Layout, path: str) -> bool:
    """Whether the file is source or a template, or ships inside a package, as a table does."""
    is_a_template = path in layout.tree and templates.is_sure_to_be_one(layout.tree, path)
    ships_in_a_package = layout.is_in_package(path) and not path.endswith((".md", ".rst"))
    return layout.is_source(path) or ((is_a_template or ships_in_a_package) and not layout.is_test(path))
