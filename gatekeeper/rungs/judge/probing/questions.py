"""Builds the questions about one change's probes from its files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gatekeeper.repo.layout import Layout
from gatekeeper.rungs.judge import diff
from gatekeeper.rungs.judge.probing import prompts
from gatekeeper.rungs.judge.probing.related_code import RelatedCode
from gatekeeper.rungs.judge.probing.written import TASK
from gatekeeper.rungs.judge.review import Review
from gatekeeper.syntax.changes import ParsedChange


@dataclass(frozen=True)
class ProposalQuestion:
    text: str
    part: diff.Part
    most: int  # probes
    beside: str | None  # the test module whose folder the probes are written for
    documents: Mapping[str, str]  # what a probe may quote


def proposal_questions(code: ParsedChange, review: Review) -> Iterator[ProposalQuestion]:
    """Yield a request for probes for each part of the diff that changes code. They share `[judge] probes`."""
    settings = review.files.settings
    questions = [
        question
        for question in review.questions
        if any(_can_be_probed(code.layout, path) for path in question.part.paths)
    ]
    for question, most in zip(questions, _shares(settings.probes, len(questions)), strict=False):
        sources = frozenset(filter(code.layout.is_source, question.part.paths))
        related = RelatedCode(code, sources, review.files.excluded.match_file)
        text = prompts.proposal_question(
            task=question.task,
            references=question.references,
            diff="\n".join([*question.remarks, question.part.text]),
            functions=related.functions(settings.request_characters // 2),
            test=related.test_pattern(),
            most=most,
        )
        documents = {TASK: question.task} | {each.path: each.text for each in question.references}
        yield ProposalQuestion(text, question.part, most, related.test_module, documents)


def _shares(total: int, takers: int) -> list[int]:
    """Divide `total` as evenly as can be, and leave out the zeros: 5 among 3 is [2, 2, 1], and 2 among 3 is [1, 1]."""
    return [total // takers + (1 if position < total % takers else 0) for position in range(min(takers, total))]


def sorting_question(review: Review, regressed: Sequence[str], suspected: Iterable[str]) -> str:
    """Return the request to rule on the `regressed` probes.

    Where the diff is too long for one request, the `suspected` files and the tests come first.
    """
    layout = review.files.layout
    limit = review.files.settings.request_characters
    first = set(suspected)
    files = sorted(review.files.diffs, key=lambda file: not (file.path in first or layout.is_test(file.path)))
    source = [file for file in files if _can_be_probed(layout, file.path)]
    tests_and_docs = [file for file in files if not _can_be_probed(layout, file.path)]
    return prompts.sorting_question(review.task, _start_of(tests_and_docs, limit), _start_of(source, limit), regressed)


def _start_of(files: list[diff.FileDiff], limit: int) -> str:
    parts = diff.split(files, limit)
    first = next(parts, None)
    if first is None:
        return ""
    return f"{first.text}\n(The rest is too long to show.)" if next(parts, None) else first.text


def _can_be_probed(layout: Layout, path: str) -> bool:
    """Whether the file is source, or ships inside a package, as a template or a table does."""
    in_package = path.startswith(tuple(f"{package}/" for package in layout.packages))
    return layout.is_source(path) or (in_package and not layout.is_test(path) and not path.endswith((".md", ".rst")))
