"""Builds the questions about one change's probes from its files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gatekeeper.rungs.context import Context
from gatekeeper.rungs.judge import diff
from gatekeeper.rungs.judge.probing import prompts
from gatekeeper.rungs.judge.probing.related_code import RelatedCode
from gatekeeper.rungs.judge.probing.written import TASK
from gatekeeper.rungs.judge.review import Review


@dataclass(frozen=True)
class ProposalQuestion:
    text: str
    part: diff.Part
    most: int  # probes
    beside: str | None  # the test module whose folder the probes are written for
    documents: Mapping[str, str]  # what a probe may quote


def proposal_questions(context: Context, review: Review) -> Iterator[ProposalQuestion]:
    """One for each part of the diff that changes what the project's code does. They share `[judge] probes`."""
    settings = context.config.judge
    questions = [q for q in review.questions if any(_is_product(context, path) for path, _ in q.part.places)]
    for index, question in enumerate(questions[: settings.probes]):
        most = len(range(index, settings.probes, len(questions)))
        paths = frozenset(path for path, _ in question.part.places if context.layout.is_source(path))
        related = RelatedCode(context.code, paths, review.files.excluded.match_file)
        text = prompts.proposal_question(
            question.task,
            question.references,
            "\n".join([*question.remarks, question.part.text]),
            related.functions(settings.request_characters // 2),
            related.test_pattern(),
            most,
        )
        documents = {TASK: question.task} | {each.path: each.text for each in question.references}
        yield ProposalQuestion(text, question.part, most, related.test_module, documents)


def sorting_question(context: Context, review: Review, regressed: Sequence[str], suspected: Iterable[str]) -> str:
    """Where the diff is too long for one request, the `suspected` files and the tests come first."""
    limit, first = context.config.judge.request_characters, set(suspected)
    files = sorted(review.files.diffs, key=lambda file: not (file.path in first or context.layout.is_test(file.path)))

    def text(is_code: bool) -> str:
        parts = diff.split((file for file in files if _is_product(context, file.path) == is_code), limit)
        shown = next(parts, None)
        return (shown.text if shown else "") + ("\n(The rest is too long to show.)" if next(parts, None) else "")

    return prompts.sorting_question(context.options.task or "", text(is_code=False), text(is_code=True), regressed)


def _is_product(context: Context, path: str) -> bool:
    """Source, or a file that ships inside a package, such as a template or a table."""
    layout = context.layout
    in_package = path.startswith(tuple(f"{package}/" for package in layout.packages))
    return layout.is_source(path) or (in_package and not layout.is_test(path) and not path.endswith((".md", ".rst")))
